"""Numbers as people write them. A mark that could mean two things is never guessed at."""

import math
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ...core.errors import ProblemError

MISSING = {"", "-", "--", "?", ".", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"}
SPELLINGS = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")
SPELLINGS |= {ord(letter) + 0xFEE0: ord(letter) for letter in "0123456789+-.,eE"}  # full width
WITH_UNIT = re.compile(r"([-+\u2212]?[0-9.,]*[0-9](?:[eE][+-]?[0-9]+)?)\s*((?:[^\W\d]|[°%℃]).*)")


def _number(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}([{group} '])[0-9]{{3}}(?:\1[0-9]{{3}})*"
    digits = rf"(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return re.compile(rf"[+-]?(?:(?:{digits})(?:[ed][+-]?[0-9]+)?|inf|infinity)")


OTHER = {".": ",", ",": "."}
NUMBER = {decimal: _number(decimal, group) for decimal, group in OTHER.items()}
PLAIN = {mark: str.maketrans(f"{mark}d", ".e", f"{OTHER[mark]} '") for mark in OTHER}


def _tidy(cell: str) -> str:
    cell = (cell if cell.isascii() else cell.translate(SPELLINGS)).lower()
    return "-" + cell[:-1] if cell.endswith("-") and cell[0].isdigit() else cell


def is_missing(cell: str) -> bool:
    return _tidy(cell) in MISSING


def is_number(cell: str) -> bool:
    cell = _tidy(cell)
    return bool(NUMBER["."].fullmatch(cell) or NUMBER[","].fullmatch(cell))


def likely_mark(cells: Iterable[str]) -> str:
    """The decimal mark, for a look at numbers that do not become observations."""
    fitting = [[mark for mark in OTHER if NUMBER[mark].fullmatch(_tidy(cell))] for cell in cells]
    return "," if fitting.count([","]) > fitting.count(["."]) else "."


def number_or_nan(cell: str, mark: str) -> float:
    cell = _tidy(cell)
    return float(cell.translate(PLAIN[mark])) if NUMBER[mark].fullmatch(cell) else math.nan


def last_place(cell: str) -> float:
    """The worth of a number's last digit: 0.01 for 2.35."""
    found = re.search(r"(?:[.,]([0-9]*))?(?:[ed]([+-]?[0-9]{1,3}))?$", _tidy(cell))
    assert found
    return float(f"1e{int(found[2] or 0) - len(found[1] or '')}")


def split_units(cells: Sequence[str]) -> tuple[Sequence[str], list[str]]:
    """The numbers, and the different units after them, if every cell is like `0.5 mm`."""
    numbers, units = [], {}
    for cell in cells:
        if is_missing(cell):
            numbers.append(cell)
        elif not is_number(cell) and (found := WITH_UNIT.fullmatch(cell)):
            numbers.append(found[1])
            units[found[2]] = True
        else:
            return cells, []
    return numbers, list(units)


def parse(
    cells: Sequence[str], decimal: str | None, usual: str | None, place: Callable[[int], str]
) -> np.ndarray:
    """`decimal` is the mark that the user stated; `usual` is taken if nothing speaks against it."""
    tidy = ["" if cell in MISSING else cell for cell in map(_tidy, cells)]

    def shown(i: int) -> str:
        return f"{place(i)} has {cells[i]!r:.60}"

    def misfit(mark: str) -> int | None:
        fits = NUMBER[mark].fullmatch
        return next((i for i, cell in enumerate(tidy) if cell and not fits(cell)), None)

    misfits = {mark: misfit(mark) for mark in decimal or OTHER}
    marks = [mark for mark, i in misfits.items() if i is None]
    if not marks:
        for i in (i for i, cell in enumerate(tidy) if cell and not is_number(cell)):
            raise ProblemError(
                f"{shown(i)}, which is not a number. Correct it, empty the cell, or start the "
                "line with # to skip it."
            )
        first, *second = sorted(i for i in misfits.values() if i is not None)
        raise ProblemError(
            f"{shown(first)}, but {shown(second[0])}. Use one decimal mark throughout."
            if second
            else f"{shown(first)}, which does not fit decimal={decimal!r}. Change either."
        )
    mark = marks[0]
    if decimal is None:
        # 1,234 is in doubt, unless a cell such as 1,234.5 shows that thousands are marked, or
        # one such as 0,5 shows that decimals are.
        suspects = OTHER[mark] if len(marks) == 1 or usual == mark else ".,"
        doubtful = [i for i, cell in enumerate(tidy) if suspects[0] in cell or suspects[-1] in cell]
        if doubtful and all(NUMBER[m].fullmatch(tidy[i]) for i in doubtful for m in OTHER):
            raise ProblemError(
                f"{shown(doubtful[0])}, where the mark may set off decimals or thousands. Say "
                "which mark the file uses for decimals, with decimal='.' or decimal=','."
            )
    return np.array([float(cell.translate(PLAIN[mark]) or "nan") for cell in tidy])
