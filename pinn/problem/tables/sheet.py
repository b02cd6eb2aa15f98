"""Named columns from a file or a data frame, and finding the ones that a problem needs."""

import abc
import math
import numbers
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...core.errors import ProblemError, choices, require_count
from .columns import MOST_ROWS, Column
from .headers import bare, fold, resembles

Entry = str | int | float  # a header, a column's number, or a value for all rows
Pick = Entry | Sequence[Entry] | None
Picks = dict[str, list[int | float]]  # for each name: column numbers, or floats for all rows
Place = Callable[[int], str]  # what to call a row in a message
Taken = tuple[dict[str, list[Column]], Place]

FORMS = {
    "decimal": "be '.' or ','",
    "axes": "list coordinates, as in ('x', 't')",
    "sheet": "be the name of a sheet in an .xlsx workbook",
    "dayfirst": "be True or False",
    "keep": "be a dict of line numbers, as {7: False}",
    "units": "be a dict, as {'t': 'min'}",
}


class Options(NamedTuple):
    """What the user says about a table. `Data.read` describes each."""

    decimal: str | None = None
    every: int = 1
    axes: Sequence[str] | None = None
    sheet: str | None = None
    dayfirst: bool | None = None
    keep: Mapping[int, bool] = {}

    def check(self) -> None:
        require_count("every", self.every)
        are_lines = isinstance(self.keep, Mapping) and all(
            isinstance(line, numbers.Integral) and isinstance(choice, bool)
            for line, choice in self.keep.items()
        )
        checks = {
            "decimal": self.decimal in (None, ".", ","),
            "axes": isinstance(self.axes, list | tuple | None),
            "sheet": isinstance(self.sheet, str | None),
            "dayfirst": isinstance(self.dayfirst, bool | None),
            "keep": are_lines,
        }
        for name in (name for name, is_right in checks.items() if not is_right):
            raise misused(name, getattr(self, name))


class Sheet(abc.ABC):
    headers: Sequence[str]  # blank where a column has no name
    notes: Sequence[str] = ()  # what was left out
    every = 1
    is_workbook = False

    @abc.abstractmethod
    def take(self, picks: Picks, sizes: Mapping[str, int], coordinates: Collection[str]) -> Taken:
        """The picked columns, by row. `sizes` counts the values in a row, where that is known."""

    def match(
        self, given: Mapping[str, object], needed: Collection[str], optional: Collection[str] = ()
    ) -> Picks:
        """The columns that the user gave, and those whose headers match the other names."""
        entries = {key: _entries(key, pick) for key, pick in given.items() if pick is not None}
        picks: Picks = {key: [self._pick(key, e) for e in each] for key, each in entries.items()}
        names = [*needed, *optional]
        rest = [name for name in names if name not in given]
        for name in rest:
            # With both t and T in the problem, letter case is all that tells them apart.
            cased = sum(fold(other) == fold(name) for other in names) > 1
            if found := self._named(name, self._free(picks), cased):
                picks[name] = [self._only(name, name, found)]
        self._check_numbers(entries, picks)
        for name in needed:
            if name not in picks:
                raise ProblemError(
                    f"no column gives {name}. {self._advice(name)} Or give one value for all "
                    f"rows, as in {name}=0.0."
                )
        for name in (name for name in rest if name not in picks):
            for i in (i for i in self._free(picks) if resembles(self.headers[i], name)):
                raise ProblemError(
                    f"the column {self.headers[i]!r} may hold the field {name}. Write "
                    f"{name}={self.headers[i]!r} to use it, or {name}=None to leave {name} out."
                )
        if optional and not set(optional) & set(picks):
            raise ProblemError(f"no column gives a field. {self._advice(next(iter(optional)))}")
        return picks

    def _pick(self, key: str, entry: Entry) -> int | float:
        if isinstance(entry, str):
            if found := self._named(entry, range(len(self.headers))):
                return self._only(key, entry, found)
            raise ProblemError(f"there is no column {entry!r}. {self._advice(key, entry)}")
        if isinstance(entry, int) and not 0 <= entry < len(self.headers):
            raise ProblemError(
                f"{key}={entry} picks a column, but they are numbered 0 to "
                f"{len(self.headers) - 1}. For one value in all rows, write {entry}.0."
            )
        return entry

    def _free(self, picks: Picks) -> list[int]:
        used = {i for each in picks.values() for i in each if isinstance(i, int)}
        return [i for i in range(len(self.headers)) if i not in used]

    def _named(self, name: str, among: Sequence[int], cased: bool = False) -> list[int]:
        """The columns that match in the strictest way in which any does."""
        tests: list[Callable[[str], object]] = [
            lambda header: header == name,
            lambda header: bare(header) == name,
            lambda header: fold(header) == fold(name),
            lambda header: fold(bare(header)) == fold(name),
            # A letter in a legacy code page, such as the degree sign, was decoded as U+FFFD.
            lambda header: (
                header.strip("\ufffd")
                and re.fullmatch(re.escape(header).replace("\ufffd", r"[^\x00-\x7f]"), name)
            ),
        ]
        found = ([i for i in among if test(self.headers[i])] for test in tests[: 2 if cased else 5])
        return next(filter(None, found), []) if name else []

    def _only(self, key: str, name: str, found: list[int]) -> int:
        if len(found) > 1:
            shown = ", ".join(f"{i} ({self.headers[i]!r})" for i in found[:6])
            raise ProblemError(
                f"{name!r} matches the columns {shown}. Pick one for {key} by its full header or "
                "its number, or list the components of a vector."
            )
        return found[0]

    def _check_numbers(self, entries: Mapping[str, list[Entry]], picks: Picks) -> None:
        """`t=0` picks a column, which is refused wherever it may have meant the value zero."""
        columns = [i for each in picks.values() for i in each if isinstance(i, int)]
        numbered = [(k, e) for k, each in entries.items() for e in each if isinstance(e, int)]
        for key, i in reversed(numbered):
            if len(numbered) < len(columns) or columns.count(i) > 1:
                raise ProblemError(
                    f"{key}={i} may be column {i} or the value {i}. Write {i}.0 for a value in "
                    "all rows. For columns, pick all by header, or each by a number of its own."
                )

    def _advice(self, key: str, wanted: str | None = None) -> str:
        if not any(self.headers):
            return (
                f"No header names each of its {len(self.headers)} column(s), so pick them by "
                f"number, as in {key}=0."
            )
        known = choices(wanted or key, filter(None, self.headers))
        return known if wanted else f"Give its header, as in {key}='...'. {known}"


def misused(option: str, value: object) -> ProblemError:
    return ProblemError(f"{option} must {FORMS[option]}, not {value!r:.60}.")


def too_many(rows: int, every: int = 1) -> ProblemError:
    return ProblemError(
        f"it has about {rows:,} rows, past the limit of {MOST_ROWS:,}. Keep some of them, as in "
        f"Data.read(path, every={every * math.ceil(rows / MOST_ROWS)})."
    )


def _entries(key: str, pick: object) -> list[Entry]:
    entries: list[Entry] = []
    for entry in pick if isinstance(pick, list | tuple) else [pick]:
        number = np.asarray(entry).item() if getattr(entry, "shape", None) == () else entry
        if isinstance(number, bool) or not isinstance(number, str | numbers.Real):
            entries = []
            break
        entries.append(number if isinstance(number, str | int) else float(number))
    if not entries:
        raise ProblemError(
            f"{key} must be a header, a column's number, a float for all rows, or a list of "
            f"these, not {pick!r:.60}."
        )
    return entries
