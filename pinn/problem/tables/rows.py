"""Cutting lines of text into cells."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...core.errors import ProblemError
from .cells import is_missing, is_number
from .times import is_time

SPACE = " "  # as a delimiter, any run of white space
COMMENT = re.compile(r"\s*(?:#(?!N/A|[A-Z/0]+[!?])|%|//|!)+ ?")  # but not a spreadsheet's errors
RULE = re.compile(r"[\s|+,;]*[-=_*]{3}[-=_*\s|+,;:]*")
WORD = re.compile(r'"([^"]*)"|(\S+)')


class Row(NamedTuple):
    line: int
    cells: list[str]
    mark: str = ""  # what makes it look like a comment, with any space after that

    @property
    def is_numbered(self) -> bool:
        """Whether it starts as `#1` or `#2b` does."""
        return self.mark.strip() == "#" and bool(
            re.fullmatch(r"[0-9]+\w?", "".join(self.cells[:1]))
        )

    def labelled(self) -> "Row":
        """With its mark as a part of the first cell."""
        return Row(self.line, [self.mark + self.cells[0], *self.cells[1:]]) if self.mark else self

    @property
    def width(self) -> int:
        """Not counting blank cells at the end."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)


def rows(lines: Iterable[tuple[int, str]], delimiter: str) -> Iterator[Row]:
    """Numbered lines cut into cells, less the blank ones."""
    lines = iter(lines)
    for number, line in lines:
        if not line.strip() or RULE.fullmatch(line):
            continue
        if comment := COMMENT.match(line):
            yield Row(number, _cells(line[comment.end() :], delimiter), comment[0].lstrip())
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
    lines = [line for line in lines if re.search("[0-9]", line)]
    plain = [line for line in lines if not COMMENT.match(line) or re.match(r"# ?[0-9]", line)]
    lines = [line.lstrip("#") for line in plain or lines]
    counts = {}
    for delimiter in ["\t", ";", "|", SPACE, ","]:
        cut = [cells for line in lines if len(cells := _cells(line[:10_000], delimiter)) > 1]
        if delimiter == SPACE:  # notes have spaces too, so here every cell must be a number
            cut = [cells for cells in cut if all(map(_is_entry, cells))]
        counts[delimiter] = sum(any(map(is_number, cells)) for cells in cut)
    most = max(counts.values())
    best = next((delimiter for delimiter, count in counts.items() if 2 * count > most), SPACE)
    spaced = sum(len(cells := line.split()) > 1 and any(map(is_number, cells)) for line in lines)
    return SPACE if spaced > 2 * most else best


def _is_entry(cell: str) -> bool:
    return is_number(cell) or is_missing(cell) or is_time(cell)
