"""Rows that summarise the others, found by their arithmetic and so in any language.

A row is suspect if its label is the first of its kind, and its numbers are one statistic of the
rows beside it. A probe midway between two others may do that by chance, so a suspect is left out
only if chance is ruled out. Otherwise the user decides.
"""

import functools
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np

from ...core.errors import ProblemError
from .cells import is_missing, is_number, last_place, likely_mark, number_or_nan
from .rows import Row
from .times import is_time

EDGE = 12  # rows at each end of the table, where summaries gather
MOST_INSIDE = 40  # other rows that are tested, each at the cost of a pass over the table
MOST_COLUMNS = 12
WORD = re.compile(r"[^\W\d_]{2,}|[^\x00-\x7f\s\u2212\u2013\u2019]|^[,;\t]")
LETTER = re.compile(r'\s*"?([A-Za-z])"?[,;|\s]')
PICKS = ("minimum", "maximum", "median", "count")  # which an observation repeats most easily
Statistics = dict[str, np.ndarray]


def find_summaries(
    labels: Mapping[int, str],
    read: Callable[[Collection[int]], Iterable[Row]],
    numeric: Sequence[int],
    decimal: str | None,
    keep: Collection[int],
) -> list[int]:
    """The lines to leave out. `labels` has the `label_of` each line, and `read` cuts lines up."""
    lines = list(labels)
    down, up = _newcomers(lines, labels), _newcomers(lines[::-1], labels)
    inside = sorted(i for i in down if i < len(lines) - EDGE)[:MOST_INSIDE]
    tested = [*inside, *sorted(i for i in down if i >= len(lines) - EDGE)]
    top = sorted(i for i in up if i >= len(lines) - EDGE and len(lines) > 3)
    if not numeric or not (tested or top):
        return []
    near = {lines[i - back] for i in tested for back in (0, 1)} | set(lines[: EDGE + 1])
    cells = {row.line: row.cells for row in read(near | set(lines[-EDGE:]))}
    columns = numeric[:MOST_COLUMNS]
    mark = decimal or likely_mark(c for row in cells.values() for c in _picked(row, columns))
    numbers = (number_or_nan(c, mark) for row in read(labels) for c in _picked(row.cells, columns))
    values = np.fromiter(numbers, float).reshape(len(lines), len(columns))

    found = _Search(lines, cells, columns, values, down, keep).run(tested, labels)
    if rest := len(lines) - len(found):
        shifted = {i - len(found) for i in up}
        search = _Search(lines[:rest][::-1], cells, columns, values[:rest][::-1], shifted, keep)
        tested = [i - len(found) for i in top if i - len(found) > 2]
        found += search.run([i for i in tested if search.is_last(i)], labels)
    return sorted(found)


def label_of(line: str, above: str) -> str:
    """Its words. Digits count through a series, and so does D below C, but not n below D."""
    words = WORD.findall(line)
    if (letter := LETTER.match(line)) and letter[1] not in "Aa":
        before = LETTER.match(above)
        if not before or ord(letter[1]) - ord(before[1]) not in (0, 1):
            words.insert(0, letter[1])
    return " ".join(word for word in words if not is_missing(word) and not is_number(word))


class _Search:
    """For summaries of the rows that come before them in `lines`."""

    def __init__(
        self,
        lines: Sequence[int],
        cells: Mapping[int, list[str]],
        columns: Sequence[int],
        values: np.ndarray,
        newcomers: Collection[int],
        keep: Collection[int],
    ) -> None:
        self._lines, self._cells, self._columns = lines, cells, columns
        self._values, self._newcomers, self._keep = values, newcomers, keep
        self._statistics = functools.cache(lambda end: _statistics(values[:end]))

    def is_last(self, i: int) -> bool:
        """Whether only rows with new labels follow."""
        return all(k in self._newcomers for k in range(i, len(self._lines)))

    def run(self, tested: Iterable[int], labels: Mapping[int, str]) -> list[int]:
        for i in (i for i in tested if self._lines[i] not in self._keep):
            # Rows with a statistic that is unknown here may stand between it and the table.
            ends = [end for end in range(i, max(i - 4, 2), -1) if self.is_last(end)] or [i]
            for end in ends:
                name = self._match(i, end)
                if name and (end == i or name not in PICKS) and self._stands_out(end):
                    return self._decide(i, end, name, labels)
        return []

    def _decide(self, i: int, end: int, name: str, labels: Mapping[int, str]) -> list[int]:
        lines, line = self._lines, self._lines[i]
        block = range(end, len(lines)) if self.is_last(i) and len(lines) - end <= EDGE else []
        names = {self._match(k, end) for k in block}
        if (
            block
            and end > 2
            and None not in names
            and not any(lines[k] in self._keep for k in block)
        ):
            pairs = zip(self._cells[line], self._cells[lines[i - 1]], strict=False)
            has_gap = any(_is_value(above) and not _is_value(own) for own, above in pairs)
            is_sum = has_gap and name not in PICKS and self._varying(i, end).sum() > 1
            if is_sum or len(names) > 1 and names - {"mean", *PICKS}:
                return [lines[k] for k in block]
        alike = [each for each in lines if labels[each] == labels[line]]
        doubtful = sorted({*alike, *(lines[k] for k in block)} - set(self._keep))
        drop, use = (dict.fromkeys(doubtful[:20], choice) for choice in (False, True))
        raise ProblemError(
            f"line {line} ({labels[line].strip()!r:.40}) has the {name} of other rows, so it may "
            f"be a summary. Write keep={drop} to leave out such lines, or keep={use} if they are "
            "observations."
        )

    def _stands_out(self, end: int) -> bool:
        """Where every row has a name of its own, half of those from `end` on must be statistics."""
        if not self.is_last(2):
            return True
        block = range(end, len(self._lines))
        matches = (self._match(k, end) is not None for k in block)
        return len(block) <= EDGE and 2 * sum(matches) >= len(block)

    def _rounding(self, row: Sequence[str]) -> np.ndarray:
        return np.array([*map(last_place, _picked(row, self._columns))]) / 2

    def _varying(self, i: int, end: int) -> np.ndarray:
        statistics = self._statistics(end)
        return (statistics["maximum"] > statistics["minimum"]) & ~np.isnan(self._values[i])

    def _match(self, i: int, end: int) -> str | None:
        """Which statistic of the rows before `end` row i is, if any."""
        row, above = (self._cells[self._lines[k]] for k in (i, i - 1))
        if any(is_time(own) and own != other for own, other in zip(row, above, strict=False)):
            return None
        values, varying = self._values[i], self._varying(i, end)
        is_prominent = self.is_last(i) and end == i and not _is_value(row[0])
        if varying.sum() < (1 if is_prominent else 2):
            return None
        with np.errstate(all="ignore"):
            following = 2 * self._values[i - 1] - self._values[i - 2]
            if np.isclose(values, following, rtol=1e-9, atol=0)[varying].all():
                return None  # 3 follows 1 and 2, and is not their sum
            statistics = self._statistics(end)
            own, usual = self._rounding(row), self._rounding(above)
            # A bare 0 or 1 is not taken for a rounded 0.4 or 0.9, beside numbers with more digits.
            slack = np.minimum(own, np.clip(usual, np.abs(values) / 20, np.abs(values) / 3))
            slack += 1e-9 * np.abs(values)
            fits = {name: np.abs(values - each) <= slack for name, each in statistics.items()}
        fits["total"] = fits["sum"] | fits["mean"]
        idle = np.isnan(values) | (~varying & (values == statistics["minimum"]))
        names = (name for name, fit in fits.items() if (fit | idle).all())
        return next((name for name in names if end > 2 or name not in PICKS), None)


def _newcomers(lines: Sequence[int], labels: Mapping[int, str]) -> set[int]:
    """The rows, after the first two, whose label no earlier row has."""
    first: dict[str, int] = {}
    for i, line in enumerate(lines):
        first.setdefault(labels[line], i)
    return {i for label, i in first.items() if label and i > 1}


def _statistics(values: np.ndarray) -> Statistics:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)  # a column may be empty so far
        count = (~np.isnan(values)).sum(axis=0)
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        variance = np.nanvar(values, axis=0, ddof=1)
        return {
            "mean": np.nanmean(values, axis=0),
            "sum": np.nansum(values, axis=0),
            "standard deviation": np.sqrt(variance),
            "population standard deviation": np.nanstd(values, axis=0),
            "standard error": np.sqrt(variance / count),
            "variance": variance,
            "population variance": np.nanvar(values, axis=0),
            "range": high - low,
            "minimum": low,
            "maximum": high,
            "median": np.nanmedian(values, axis=0),
            "count": count,
        }


def _picked(cells: Sequence[str], columns: Sequence[int]) -> list[str]:
    return [cells[i] if i < len(cells) else "" for i in columns]


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_time(cell)
