"""Tables that are lines of text: CSV, TSV, white space, and what is rewritten as such."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from ...core.errors import ProblemError
from . import times
from .cells import is_missing, is_number, parse, split_units
from .columns import MOST_ROWS, Column
from .layout import find_layout
from .marked import sort_marked
from .rows import COMMENT, SPACE, Row, find_delimiter, rows
from .sheet import Options, Picks, Place, Sheet, Taken, too_many
from .summaries import find_summaries, label_of
from .units import differ, is_unit

SAMPLE = 1000  # lines, from which the layout is found
# The arithmetic of a summary fails if it is weighted, or if rows were deleted afterwards.
SUMMARY = re.compile(r"(grand |sub)?(total|sum|mean|average|avg|median|std|stdev)s?:?", re.I)


class Text(Sheet):
    """Only the lines are kept: cells take far more room, and only those in use must be numbers."""

    def __init__(
        self, lines: list[str], options: Options, delimiter: str = "", is_workbook: bool = False
    ) -> None:
        self._options, self.every, self.is_workbook = options, options.every, is_workbook
        self._lines = lines = lines or [""]
        for line, is_kept in options.keep.items():
            if not 0 < line <= len(lines):
                raise ProblemError(f"keep= names line {line}, but they run from 1 to {len(lines)}.")
            lines[line - 1] *= is_kept
        if stated := re.fullmatch(r'"?sep=(.)"?[,;\t]*', lines[0], re.I):
            lines[0] = ""
        self._delimiter = delimiter or (stated[1] if stated else find_delimiter(lines[:SAMPLE]))
        first = list(itertools.islice(self._cut(), SAMPLE))
        self._layout = layout = find_layout(first, lines, self._delimiter)
        self.headers = layout.headers

        # Lines are counted before rows, so that a large file is refused without being parsed.
        count = sum(map(bool, itertools.islice(lines, layout.start - 1, None)))
        if count > 2 * self.every * MOST_ROWS:
            raise too_many(count)
        self._rows = self._observations()[:: self.every]
        if len(self._rows) > MOST_ROWS:
            raise too_many(count)
        if not delimiter and self._rows[-1:] == [len(lines)]:  # so no line break ends the file
            self._check_end()

    def take(self, picks: Picks, sizes: Mapping[str, int], coordinates: Collection[str]) -> Taken:
        used = sorted({i for each in picks.values() for i in each if isinstance(i, int)})
        columns = self._parse(used)
        given = [~np.isnan(column.values) for column in columns.values()]
        kept = np.flatnonzero(np.any(given, axis=0))

        def column(pick: int | float) -> Column:
            if isinstance(pick, int):
                return columns[pick]._replace(values=columns[pick].values[kept, None])
            return Column(np.full((len(kept), 1), pick), None)

        taken = {key: [*map(column, each)] for key, each in picks.items()}
        return taken, lambda row: f"line {self._rows[kept[row]]}"

    def _cut(self) -> Iterator[Row]:
        return rows(enumerate(self._lines, 1), self._delimiter)

    def _read(self, lines: Collection[int]) -> Iterator[Row]:
        """Each from its own line on, since a quoted cell may take in further ones."""
        for line in sorted(lines):
            rest = ((k, self._lines[k - 1]) for k in range(line, len(self._lines) + 1))
            yield next(rows(rest, self._delimiter)).labelled()

    def _observations(self) -> list[int]:
        """The lines that hold one."""
        layout, keep = self._layout, self._options.keep
        labelled: set[int] = set()
        comments: list[int] = []
        if any(map(COMMENT.match, itertools.islice(self._lines, layout.top, None))):
            below = (row for row in self._cut() if row.line > layout.top)
            labelled, comments = sort_marked(below, layout, keep)
        found = (
            row.labelled()
            for row in self._cut()
            if row.line in labelled or not row.mark and row.line >= layout.start
        )
        labels, named, above = {}, {}, ""
        for row in self._body(found):
            labels[row.line] = label = label_of(self._lines[row.line - 1], above)
            above = self._lines[row.line - 1]
            for cell in row.cells[: max(layout.numeric, default=0)] if label else ():
                if SUMMARY.fullmatch(cell):
                    named[row.line] = cell
        summaries = find_summaries(labels, self._read, layout.numeric, self._options.decimal, keep)
        for line in sorted(named.keys() - {*summaries, *keep})[:1]:
            raise ProblemError(
                f"line {line} is labelled {named[line]!r}, so it may be a summary. Write "
                f"keep={{{line}: False}} to leave it out, or keep={{{line}: True}} to use it."
            )
        left_out = {"as commented out": comments, "as statistics of the other rows": summaries}
        self.notes = [f"{_listed(lines)} skipped {why}" for why, lines in left_out.items() if lines]
        for line in summaries:
            del labels[line]
        return list(labels)

    def _parse(self, used: Sequence[int]) -> dict[int, Column]:
        first = self._read(self._rows[:20])
        timed = {i for row in first for i, cell in enumerate(row.cells) if times.is_time(cell)}
        cells: dict[int, list[str]] = {i: [] for i in {*used, *(timed if timed & {*used} else ())}}
        for row in self._read(self._rows):
            for i, texts in cells.items():
                texts.append(row.cells[i] if i < len(row.cells) else "")

        columns, numbers = {}, {}
        for i in used:
            if stamps := _timestamps(cells, i):
                form = " ".join(self._layout.units[i])
                column = times.parse(stamps, form, self._options.dayfirst, self._place([i]))
            else:
                numbers[i], column = self._with_unit(i, cells[i])
            columns[i] = column._replace(header=self.headers[i] or str(i))
        # Semicolons come from countries that write a thousand as 1.000, and a workbook has its
        # true numbers without any mark.
        usual = None if self._delimiter == ";" or self.is_workbook else "."
        by_row = list(itertools.chain.from_iterable(zip(*numbers.values(), strict=True)))
        values = parse(by_row, self._options.decimal, usual, self._place(list(numbers)))
        for k, i in enumerate(numbers):
            columns[i] = columns[i]._replace(values=values[k :: len(numbers)])
        return columns

    def _place(self, columns: Sequence[int]) -> Place:
        """For the cells of these columns, row by row."""

        def place(k: int) -> str:
            row, i = k // len(columns), columns[k % len(columns)]
            return f"line {self._rows[row]}, column {self.headers[i] or i!r},"

        return place

    def _with_unit(self, i: int, cells: Sequence[str]) -> tuple[Sequence[str], Column]:
        """The numbers of a column, and the one unit that the table gives them."""
        numbers, typed = split_units(cells)
        if not all(map(is_unit, typed)):
            numbers, typed = cells, []
        stated = self._layout.units[i]
        units = list(dict.fromkeys([*stated, *typed]))
        if len(units) > 1:
            units = [*filter(is_unit, units)] or units
        for other in (other for other in units[1:] if differ(units[0], other)):
            raise ProblemError(
                f"the column {self.headers[i] or i!r} comes in {units[0]} and in {other}. Give "
                "it one unit."
            )
        unit = "".join(units[:1])
        is_typed = bool(typed) and unit not in stated
        return numbers, Column(np.empty(0), unit=unit, is_unit_in_cells=is_typed)

    def _body(self, found: Iterable[Row]) -> Iterator[Row]:
        """The rows of data, each known to have its cells in the right columns."""
        width, numeric = len(self.headers), self._layout.numeric
        least = width if self._delimiter == SPACE else max(numeric, default=0) + 1
        note = None  # a line of words, which is harmless if no data follow it
        for row in found:
            cells = row.cells
            if cells == self.headers or all(map(is_missing, cells)):
                continue
            if not re.search(r"\d", "".join(cells)):
                note = note or row
                continue
            if note:
                raise ProblemError(
                    f"line {note.line} has {' '.join(note.cells)!r:.60} among the numbers. Keep "
                    "one table in a file, or start the line with # to skip it."
                )
            # A stray delimiter can push a number into an empty last column.
            pushed = len(cells) > width and width - 1 not in numeric and is_number(cells[width - 1])
            if len(cells) < least or any(cells[width:]) or pushed:
                raise ProblemError(
                    f"line {row.line} has {len(cells)} cell(s), but the table has {width} "
                    "columns. Write NaN for a missing value, put quotes around a cell that holds "
                    "the delimiter, or start the line with # to skip it."
                )
            yield row

    def _check_end(self) -> None:
        """A copy that broke off inside its last number shows by the format of those above."""
        *above, last = self._read(self._rows[-20:])
        column = len(last.cells) - 1
        cells = [row.cells[column] for row in above if column < len(row.cells)]
        tails = {len(cell) - max(cell.rfind("."), cell.rfind(",")) for cell in cells}
        if column in self._layout.numeric and len(cells) > 4 and len(tails) == 1:
            end = re.fullmatch(r"[+-]?[0-9]+(.*)", last.cells[column])
            if end and all(re.search("[.,]..", c) for c in cells) and len(end[1]) < min(tails):
                raise ProblemError(
                    f"line {last.line} ends the file with {end[0]!r}, which looks cut short. "
                    "Delete the line, or add a line break after it if it is whole."
                )


def _timestamps(cells: Mapping[int, list[str]], i: int) -> list[str]:
    """The cells of a column of dates or times, with their other halves from another column."""
    row = next((k for k, cell in enumerate(cells[i]) if not is_missing(cell)), None)
    if row is None or not times.is_time(cells[i][row]):
        return []
    # A clock needs its date wherever that stands, but a far clock may be some duration.
    for halves in (i, i + 1), *((k, i) for k in sorted(cells, key=lambda k: abs(k + 0.5 - i))):
        dates, clocks = (cells.get(k, []) for k in halves)
        if dates and clocks and times.is_date_and_clock(dates[row], clocks[row]):
            pairs = zip(dates, clocks, strict=True)
            return ["" if any(map(is_missing, pair)) else " ".join(pair) for pair in pairs]
    return cells[i]


def _listed(lines: Sequence[int]) -> str:
    more = f" and {len(lines) - 6} more" * (len(lines) > 6)
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:6]))}{more}"
