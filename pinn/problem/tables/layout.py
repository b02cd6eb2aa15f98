"""How a text table is laid out: its header, its units, and where its numbers start."""

import itertools
import re
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from ...core.errors import ProblemError
from .cells import is_missing, is_number
from .headers import BRACKETS, plain_unit, unit_in
from .rows import COMMENT, SPACE, Row
from .times import is_date_and_clock
from .units import is_unit

TITLE = re.compile(rf'"([^"]*)"|(\S+(?:\s+(?:{BRACKETS}|@\s*\S+))*)')
UNIT = re.compile(
    r"[(\[].*[)\]]|\S*[/°%^²³\ufffd]\S*|-|units?|[kMGcmµμun]?(m|s|g|K|N|J|W|V|A|Pa|Hz|mol|bar)"
    r"|C|h|min|sec|rad|deg\w*|(met(er|re)|second|kelvin)s?"
)


class Layout(NamedTuple):
    top: int  # the last line of the header, or 0
    start: int  # the line of the first row of numbers that is not marked like a comment
    headers: list[str]
    units: list[list[str]]  # of each column: from its header, a row of units or COMSOL's preamble
    numeric: list[int]  # the columns that hold numbers


def find_layout(first: Sequence[Row], lines: Sequence[str], delimiter: str) -> Layout:
    """From the first rows of a file."""
    first = _unmarked(first)
    plain = [row for row in first if not row.mark]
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
        cells = plain[start - 1].cells
        if not found and (len(cells) < width or all(map(UNIT.fullmatch, filter(None, cells)))):
            break
        start -= 1
    above = [row for row in first if row.line < plain[start].line]
    above = [row for row in above if not (row.mark and is_data(row))]
    body = [row for row in counted if row.line >= plain[start].line]
    # A delimiter that ends each row leaves a blank column, which needs no name.
    unnamed = _unnamed(body, lines, delimiter) if any(row.width == width for row in body) else None
    cut = [_widened(row, lines[row.line - 1], delimiter, width, unnamed) for row in above]
    needed = numeric[-1] + 1 if numeric else 1
    header, units = _header(cut, width if delimiter == SPACE else needed, delimiter)
    names = header.cells or [""] * width
    sources = [[*map(unit_in, names)], [*map(plain_unit, units.cells)], _lengths(above, lines)]
    stated = [[each[i] for each in sources if i < len(each) and each[i]] for i in range(len(names))]
    return Layout(max(header.line, units.line), plain[start].line, names, stated, numeric)


def _unmarked(first: Sequence[Row]) -> Sequence[Row]:
    """If all the rows of the table start with #, that is a part of their labels."""
    counted = [row for row in first if any(map(is_number, row.cells[bool(row.mark) :]))]
    tight = [row for row in counted if row.is_numbered or row.mark == "#"]
    plain = [row for row in counted if not row.mark]
    are_titles = len(tight) > len(plain) and all(
        row.line < tight[0].line and row.width < tight[0].width and not is_number(row.cells[0])
        for row in plain
    )
    lines = {row.line for row in tight if are_titles}
    return [row.labelled() if row.line in lines else row for row in first]


def _unnamed(body: Sequence[Row], lines: Sequence[str], delimiter: str) -> int | None:
    """The column that a header may leave out: the clock after a date, or R's row names."""
    for i, pair in enumerate(itertools.pairwise(body[0].cells), 1):
        if delimiter == SPACE and is_date_and_clock(*pair):
            return i
    names = [row.cells[0] for row in body]
    are_quoted = all(lines[row.line - 1].startswith('"') for row in body)
    if delimiter == ",":  # where a surplus cell more often comes from a decimal comma
        return 0 if are_quoted and all(map(str.isdecimal, names)) else None
    counts = ([str(first + i) for i in range(len(names))] for first in (0, 1))
    return 0 if are_quoted or len(names) > 2 and names in counts else None


def _widened(row: Row, line: str, delimiter: str, width: int, unnamed: int | None) -> Row:
    """A line above the table, with a cell for each column if it can be cut so."""
    whole = _titles(line, width) if delimiter == SPACE else row.cells
    short = _titles(line, width - 1) if delimiter == SPACE else row.cells
    if unnamed is None or len(whole) == width or len(short) != width - 1:
        return row._replace(cells=whole)
    return row._replace(cells=[*short[:unnamed], "", *short[unnamed:]])


def _titles(line: str, width: int) -> list[str]:
    """The cells of a header among white space, where a name may have spaces of its own."""
    line = line[comment.end() :] if (comment := COMMENT.match(line)) else line
    wide = [cell.strip('"') for cell in re.split(r"\s{2,}|\t", line.strip())]
    joined = [quoted or word for quoted, word in TITLE.findall(line)]
    bracketed = line.lstrip().startswith(("(", "["))
    cuts = [wide, line.split() if bracketed else joined]
    return next((cells for cells in cuts if len(cells) == width), [])


def _header(above: Sequence[Row], needed: int, delimiter: str) -> tuple[Row, Row]:
    """The last row that names every column, unless that one gives their units; and the units."""
    none = Row(0, [])
    named = [row for row in above if sum(map(bool, row.cells)) >= min(needed, 2)]
    fitting = [row for row in named if len(row.cells) >= needed]
    fitting = [row for row in fitting if not row.mark] or fitting
    if not fitting:
        for row in (row for row in named[-1:] if not row.mark):
            hint = " Decimal commas need quotes, or semicolons between cells." * (delimiter == ",")
            raise ProblemError(
                f"line {row.line} names {len(row.cells)} columns, but the rows below have "
                f"{needed}. Name every column, or start the line with # if it is no header.{hint}"
            )
        return none, none
    if len(fitting) > 1 and _are_units(fitting[-1].cells, fitting[-2].cells):
        return fitting[-2], fitting[-1]
    header = fitting[-1]
    below = (row for row in above if row.line > header.line and len(row.cells) >= max(needed, 2))
    return header, next((row for row in below if _are_units(row.cells, header.cells)), none)


def _are_units(cells: Sequence[str], above: Sequence[str]) -> bool:
    given = [cell for cell in cells if cell]
    others = [cell for cell in given if not UNIT.fullmatch(cell)]
    if 2 * len(others) < len(given):
        return True
    # Pint knows the rarer ones, but it takes most single letters for units too.
    is_named = all(name for name, cell in itertools.zip_longest(above, cells) if cell)
    return is_named and all(len(cell) > 1 and cell.islower() and is_unit(cell) for cell in others)


def _lengths(above: Sequence[Row], lines: Sequence[str]) -> list[str]:
    """COMSOL states the unit of its coordinates once, above the header."""
    text = "\n".join(lines[row.line - 1] for row in above if row.mark.startswith("%"))
    dimension = re.search(r"% Dimension[:,]\s*([1-3])", text)
    unit = re.search(r"% Length unit[:,][ \t]*([^\s,]+)", text)
    return [plain_unit(unit[1])] * int(dimension[1]) if dimension and unit else []
