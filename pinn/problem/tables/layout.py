"""How a text table is laid out: its delimiter, its header, and where its numbers start."""

import csv
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...core.errors import ProblemError
from .cells import is_missing, is_number

SPACE = " "  # as a delimiter, any run of white space
COMMENT = re.compile(r"\s*(?:#(?!N/A|[A-Z/0]+[!?])|%|//|!)+")  # but not a spreadsheet's errors
RULE = re.compile(r"[\s|+,;]*[-=_*]{3}[-=_*\s|+,;:]*")
WORD = re.compile(r'"([^"]*)"|(\S+)')
TITLE = re.compile(r'"([^"]*)"|(\S+(?:\s+(?:\([^()]*\)|\[[^\[\]]*\]|@\s*\S+))*)')
UNIT = re.compile(
    r"[(\[].*[)\]]|\S*[/°%^²³\ufffd]\S*|-|units?|[kMGcmµμun]?(m|s|g|K|N|J|W|V|A|Pa|Hz|mol|bar)"
    r"|C|h|min|sec|rad|deg\w*|(met(er|re)|second|kelvin)s?"
)


class Row(NamedTuple):
    line: int
    cells: list[str]
    is_comment: bool = False

    @property
    def width(self) -> int:
        """Not counting blank cells at the end."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)


class Layout(NamedTuple):
    start: int  # the line of the first row of numbers
    headers: list[str]
    numeric: list[int]  # the columns that hold numbers


def rows(lines: Iterable[tuple[int, str]], delimiter: str) -> Iterator[Row]:
    """Numbered lines cut into cells, less the blank ones."""
    lines = iter(lines)
    for number, line in lines:
        if not line.strip() or RULE.fullmatch(line):
            continue
        if comment := COMMENT.match(line):
            yield Row(number, _cells(line[comment.end() :], delimiter), True)
            continue
        try:
            # A quoted cell may run on, in which case the reader takes further lines.
            cells = _cells(line, delimiter, (more for _, more in lines))
        except csv.Error as error:
            raise ProblemError(
                f"line {number} has a quotation mark that is not closed ({error}). Remove it."
            ) from None
        if any(cells):
            yield Row(number, cells)


def _cells(line: str, delimiter: str, more: Iterable[str] | None = None) -> list[str]:
    if delimiter == SPACE:
        line = re.split(r"\s[#%!]\s", line)[0]
        return [quoted or word for quoted, word in WORD.findall(line)]
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    text = (each + "\n" for each in itertools.chain([line], more or ()))
    cells = next(csv.reader(text, delimiter=delimiter, skipinitialspace=True))
    swallowed = (each for cell in cells for each in cell.split("\n")[1:])
    if more and any(not each or any(map(is_number, each.split(delimiter))) for each in swallowed):
        # A blank line is harmless, unless the file ends there.
        ends_open = cells[-1].endswith("\n")
        if ends_open or any(re.search(rf"\n.*\d\s*{re.escape(delimiter)}", c) for c in cells):
            raise csv.Error("it takes in the rows below")
    return [cell.strip() for cell in cells]


def find_delimiter(lines: Sequence[str]) -> str:
    """The first one that cuts numbers out of most lines. Commas come late: they may be decimal."""
    lines = [line for line in lines if re.search("[0-9]", line) and not COMMENT.match(line)]
    counts = {}
    for delimiter in ["\t", ";", "|", SPACE, ","]:
        cut = [cells for line in lines if len(cells := _cells(line[:10_000], delimiter)) > 1]
        if delimiter == SPACE:  # notes have spaces too, so here every cell must be a number
            cut = [cells for cells in cut if all(is_number(c) or is_missing(c) for c in cells)]
        counts[delimiter] = sum(any(map(is_number, cells)) for cells in cut)
    most = max(counts.values())
    best = next((delimiter for delimiter, count in counts.items() if 2 * count > most), SPACE)
    spaced = sum(len(cells := line.split()) > 1 and any(map(is_number, cells)) for line in lines)
    return SPACE if spaced > 2 * most else best


def find_layout(first: Sequence[Row], lines: Sequence[str], delimiter: str) -> Layout:
    """From the first rows of a file."""
    plain = [row for row in first if not row.is_comment]
    counted = [row for row in plain if any(map(is_number, row.cells))]
    if not counted:
        raise ProblemError(
            "it has no rows of numbers. Save it as a table, with commas, semicolons, tabs or "
            "spaces between the columns."
        )
    # Titles may hold numbers too, so the later rows say what a row of data looks like.
    later = counted[len(counted) // 2 :]
    width = max(statistics.multimode(len(row.cells) for row in later))
    columns = itertools.zip_longest(*(row.cells[:width] for row in later), fillvalue="")
    given = [[cell for cell in column if not is_missing(cell)] for column in columns]
    numeric = [i for i, cells in enumerate(given) if 2 * sum(map(is_number, cells)) > len(cells)]

    def kinds(row: Row) -> list[bool]:
        cells = [row.cells[i] for i in numeric if i < len(row.cells)]
        return [is_number(cell) for cell in cells if not is_missing(cell)]

    def is_data(row: Row) -> bool:
        return 2 * sum(kinds(row)) > len(numeric) and all(kinds(row))

    start = plain.index(next(filter(is_data, plain), counted[0]))
    # Early rows with gaps or a typing error are still data, and must not be skipped as titles.
    while start and 2 * sum(found := kinds(plain[start - 1])) >= len(found):
        if not found and len(plain[start - 1].cells) < width:
            break
        start -= 1
    above = [row for row in first if row.line < plain[start].line]
    if delimiter == SPACE:
        above = [row._replace(cells=_titles(lines[row.line - 1], width)) for row in above]
    needed = numeric[-1] + 1 if numeric else 1
    names = _header(above, width if delimiter == SPACE else needed, delimiter)
    return Layout(plain[start].line, names or [""] * width, numeric)


def _titles(line: str, width: int) -> list[str]:
    """The cells of a header among white space, where a name may have spaces of its own."""
    line = line[comment.end() :] if (comment := COMMENT.match(line)) else line
    wide = [cell.strip('"') for cell in re.split(r"\s{2,}|\t", line.strip())]
    joined = [quoted or word for quoted, word in TITLE.findall(line)]
    bracketed = line.lstrip().startswith(("(", "["))
    cuts = [wide, line.split() if bracketed else joined]
    return next((cells for cells in cuts if len(cells) == width), [])


def _header(above: Sequence[Row], needed: int, delimiter: str) -> list[str]:
    """The last row that names every column, unless that one gives their units."""
    named = [row for row in above if sum(map(bool, row.cells)) >= min(needed, 2)]
    fitting = [row for row in named if len(row.cells) >= needed]
    fitting = [row for row in fitting if not row.is_comment] or fitting
    if not fitting:
        for row in (row for row in named[-1:] if not row.is_comment):
            hint = " Decimal commas need quotes, or semicolons between cells." * (delimiter == ",")
            raise ProblemError(
                f"line {row.line} names {len(row.cells)} columns, but the rows below have "
                f"{needed}. Name every column, or start the line with # if it is no header.{hint}"
            )
        return []
    last = [cell for cell in fitting[-1].cells if cell]
    is_units = len(fitting) > 1 and 2 * sum(bool(UNIT.fullmatch(c)) for c in last) > len(last)
    return fitting[-2 if is_units else -1].cells
