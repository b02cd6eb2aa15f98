"""CSV, TSV and whitespace tables."""

import itertools
import json
import re
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from ...core.errors import ProblemError
from .cells import is_missing, is_number, parse
from .columns import MOST_ROWS
from .layout import SPACE, Row, find_delimiter, find_layout, rows
from .sheet import Picks, Place, Sheet, too_many

SAMPLE = 1000  # lines, from which the layout is found
MOST_LINES = 10_000_000
LONGEST_LINE = 100_000
SUMMARY = re.compile(r"(grand |sub)?(total|sum|mean|average|avg|median|std|stdev)s?:?", re.I)


class Text(Sheet):
    """Cells are kept as text, since only the columns in use have to hold numbers."""

    def __init__(self, content: bytes, decimal: str | None, every: int) -> None:
        lines = _lines(content)
        if stated := re.fullmatch(r'"?sep=(.)"?[,;\t]*', lines[0], re.I):
            lines[0] = ""
        self._delimiter = delimiter = stated[1] if stated else find_delimiter(lines[:SAMPLE])
        self._decimal = decimal
        remaining = rows(enumerate(lines, 1), delimiter)
        first = list(itertools.islice(remaining, SAMPLE))
        start, self.headers, self._numeric = find_layout(first, lines, delimiter)

        # Lines are counted before rows, so that a large file is refused without being parsed.
        count = sum(map(bool, itertools.islice(lines, start - 1, None)))
        if count > 2 * every * MOST_ROWS:
            raise too_many(count)
        body = self._body(row for row in itertools.chain(first, remaining) if row.line >= start)
        self._rows = list(itertools.islice(body, 0, None, every))
        if len(self._rows) > MOST_ROWS:
            raise too_many(count)
        if self._rows and self._rows[-1].line == len(lines):  # so no line break ends the file
            self._check_end()
        self._parsed: dict[tuple[int, ...], np.ndarray] = {}

    def take(
        self, picks: Picks, sizes: Mapping[str, int], coordinates: Collection[str]
    ) -> tuple[dict[str, np.ndarray], Place]:
        used = tuple(sorted({i for each in picks.values() for i in each if isinstance(i, int)}))
        if used not in self._parsed:
            self._parsed[used] = self._parse(used)
        kept = np.flatnonzero(~np.isnan(self._parsed[used]).all(axis=1))
        table = self._parsed[used][kept]

        def column(pick: int | float) -> np.ndarray:
            return table[:, used.index(pick)] if isinstance(pick, int) else np.full(len(kept), pick)

        columns = {key: np.column_stack([*map(column, each)]) for key, each in picks.items()}
        return columns, lambda row: f"line {self._rows[kept[row]].line}"

    def _parse(self, used: tuple[int, ...]) -> np.ndarray:
        def place(i: int) -> str:
            row, k = divmod(i, len(used))
            return f"line {self._rows[row].line}, column {self.headers[used[k]] or used[k]!r},"

        cells = [row.cells[i] if i < len(row.cells) else "" for row in self._rows for i in used]
        # Semicolons come from countries that write a thousand as 1.000.
        usual = None if self._delimiter == ";" else "."
        return parse(cells, self._decimal, usual, place).reshape(len(self._rows), len(used))

    def _body(self, found: Iterator[Row]) -> Iterator[Row]:
        """The rows of data, each known to have its cells in the right columns."""
        width = len(self.headers)
        least = width if self._delimiter == SPACE else max(self._numeric, default=0) + 1
        labels = [i for i in range(width) if i not in self._numeric]
        note = None  # a line of words, which is harmless if no data follow it
        for row in found:
            cells = row.cells
            if row.is_comment:
                if 0 in labels and len(cells) >= least and is_number(cells[least - 1]):
                    raise ProblemError(
                        f"line {row.line} may be a comment, or a row whose label starts like one. "
                        "Delete the line, or put the label in quotes."
                    )
                continue
            if cells == self.headers or all(map(is_missing, cells)):
                continue
            if not any(re.search("[0-9]", cell) for cell in cells):
                note = note or row
                continue
            if note:
                raise ProblemError(
                    f"line {note.line} has {' '.join(note.cells)!r:.60} among the numbers. Keep "
                    "one table in a file, or start the line with # to skip it."
                )
            # A stray delimiter can push a number into an empty last column.
            pushed = len(cells) > width and width - 1 in labels and is_number(cells[width - 1])
            if len(cells) < least or any(cells[width:]) or pushed:
                raise ProblemError(
                    f"line {row.line} has {len(cells)} cell(s), but the table has {width} "
                    "columns. Write NaN for a missing value, put quotes around a cell that holds "
                    "the delimiter, or start the line with # to skip it."
                )
            for i in (i for i in labels if i < len(cells) and SUMMARY.fullmatch(cells[i])):
                if i < least:
                    raise ProblemError(
                        f"line {row.line} is labelled {cells[i]!r}, so it may be a summary and no "
                        "observation. Delete the line, or change its label."
                    )
            yield row

    def _check_end(self) -> None:
        """A copy that broke off inside its last number shows by the format of those above."""
        *above, last = self._rows[-20:]
        column = len(last.cells) - 1
        cells = [row.cells[column] for row in above if column < len(row.cells)]
        tails = {len(cell) - max(cell.rfind("."), cell.rfind(",")) for cell in cells}
        if column in self._numeric and len(cells) > 4 and len(tails) == 1:
            end = re.fullmatch(r"[+-]?[0-9]+(.*)", last.cells[column])
            if end and all(re.search("[.,]..", c) for c in cells) and len(end[1]) < min(tails):
                raise ProblemError(
                    f"line {last.line} ends the file with {end[0]!r}, which looks cut short. "
                    "Delete the line, or add a line break after it if it is whole."
                )


def _lines(content: bytes) -> list[str]:
    # JSON's rule tells UTF-8, UTF-16 and UTF-32 apart. Other encodings agree on all the digits.
    text = content.decode(json.detect_encoding(content), "replace").rstrip("\0\x1a")
    if "\0" in text:
        raise ProblemError("it is not a text table. Save it as CSV, .npz or .mat.")
    if max(text.count("\n"), text.count("\r")) > MOST_LINES:
        raise ProblemError(f"it has more than {MOST_LINES:,} lines. Save a part of it.")
    lines = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if max(map(len, lines)) > LONGEST_LINE:
        raise ProblemError(
            f"a line has more than {LONGEST_LINE:,} characters. Put one observation on each line."
        )
    return lines
