"""From the units of a table to those of the problem."""

import datetime
import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...core.errors import ProblemError, choices
from . import times
from .columns import Column, Start
from .units import Scale, differ, is_unit, scale

# For each name the problem's unit, or the table's unit and the problem's.
Units = Mapping[str, str | tuple[str, str]]
SERIAL_DATES = 32_874, 73_051  # a spreadsheet's numbers for the years 1990 to 2099


class Reading(NamedTuple):
    """The units of one name."""

    source: str  # in the table; blank if it states none
    unit: str  # in the problem; blank if unknown
    factor: float = 1.0
    start: Start | None = None  # the timestamp that became zero
    is_start_given: bool = False

    def __str__(self) -> str:
        if self.start is not None:
            return f"in {self.unit} since {self.start}"
        if not self.source:
            return f"taken to be in {self.unit}" if self.unit else "without a unit"
        return f"in {self.unit}" + f" from {self.source}" * (self.source != self.unit)


def check(units: Units, known: Collection[str]) -> None:
    for name, entry in units.items():
        if name not in known:
            raise ProblemError(f"units= names {name!r}, which is unknown. {choices(name, known)}")
        pair = entry if isinstance(entry, tuple | list) and len(entry) == 2 else [entry]
        for text in pair:
            if not isinstance(text, str) or not is_unit(text.partition(" since ")[0]):
                raise ProblemError(
                    f"units= gives {name} the unit {text!r}, which is unknown. Write one as "
                    "'min', 'degC' or 'W/(m K)', or a pair (the table's, the problem's)."
                )


def convert(
    name: str, columns: Sequence[Column], units: Units, coordinates: Collection[str]
) -> tuple[np.ndarray, Reading]:
    """The columns of one name, side by side."""
    entry = units.get(name, "")
    stated, wanted = ("", entry) if isinstance(entry, str) else entry
    target, _, since = wanted.partition(" since ")
    parts, readings = [], []
    for column in columns:
        if column.header is None:  # a number from the program, so in the problem's units
            values, reading = column.values, None
        elif column.start is None:
            source = stated or _source(name, column, target, coordinates)
            values, reading = _numbers(name, column, source, target, since)
        elif name in coordinates:
            values, reading = _timestamps(name, column, target, since)
        else:
            raise ProblemError(
                f"the column {column.header!r} holds dates or times, but {name} is no coordinate. "
                f"Pick its column by header, as in {name}='...'."
            )
        parts.append(values)
        readings += [reading] if reading else []
    for first, second in itertools.combinations(dict.fromkeys(readings), 2):
        require_alike(name, first, second, "in another column")
    return np.hstack(parts), next(
        (r for r in readings if r.source), [*readings, Reading("", "")][0]
    )


def convert_noise(
    name: str, columns: Sequence[Column], reading: Reading, units: Units
) -> np.ndarray:
    """A deviation is a difference, so offsets play no part. Without a unit, it has its field's."""
    parts = []
    for column in columns:
        factor = 1.0 if column.header is None else reading.factor
        if column.start is not None:
            raise ProblemError(f"the noise of {name} holds dates or times. Pick another column.")
        if column.unit not in ("", reading.source) and reading.unit and is_unit(column.unit):
            between = scale(column.unit, reading.unit)
            if between and (name in units or Scale(between.factor).is_identity):
                factor = between.factor
            elif is_unit(reading.unit) and (between or column.unit != name):  # std(T): no teslas
                fix = f"Give units={{{name!r}: {reading.unit!r}}} to convert it."
                raise ProblemError(
                    f"{name} is in {reading.unit}, but its noise is in {column.unit}. "
                    + (fix if between else f"Give a standard deviation in {reading.unit}.")
                )
        parts.append(factor * column.values)
    return np.hstack(parts)


def require_alike(name: str, first: Reading, second: Reading, elsewhere: str) -> None:
    if differ(first.unit, second.unit):
        raise ProblemError(
            f"{name} comes in {first.unit}, and in {second.unit} {elsewhere}. Say which the "
            f"problem uses, as in units={{{name!r}: {second.unit!r}}}, wherever {name} is read."
        )
    are_times = first.start is not None and second.start is not None
    are_given = first.is_start_given and second.is_start_given
    if are_times and first.start != second.start and not are_given:
        raise ProblemError(
            f"{name} counts from {first.start}, and from {second.start} {elsewhere}. Say when "
            f"{name} is 0, as in units={{{name!r}: '{second.unit} since {second.start}'}}, "
            f"wherever {name} is read."
        )


def _source(name: str, column: Column, target: str, coordinates: Collection[str]) -> str:
    """The unit that the table states, once nothing else may be meant."""
    header = column.header or ""
    pair = f"as in units={{{name!r}: ('...', {target!r})}}"
    if column.is_unit_in_cells and not target:
        raise ProblemError(
            f"the column {header!r} has {column.unit!r} after its numbers. Say which unit the "
            f"problem uses, as in units={{{name!r}: {column.unit!r}}}."
        )
    is_argument = f" ({column.unit})" not in header and f"({column.unit})" in header
    if is_argument and all(each.strip() in coordinates for each in column.unit.split(",")):
        return ""  # as in u(x, t)
    if column.unit or not target:
        return column.unit
    # x_mm is in millimetres, but x_in may be an inlet.
    for cut in re.finditer(r"^|[_/,\s]+", header if header != name else "?"):
        if (between := scale(header[cut.end() :], target)) and not between.is_identity:
            raise ProblemError(
                f"the header {header!r} may end in a unit. Give the table's unit too, {pair}."
            )
    known = column.values[~np.isnan(column.values)]
    is_serial = known.size and SERIAL_DATES[0] <= known.min() and known.max() < SERIAL_DATES[1]
    if is_serial and name in coordinates and scale(target, "s"):
        raise ProblemError(
            f"the column {header!r} has numbers such as {known[0]:g}, which may be a spreadsheet's "
            f"serial dates. Format them as dates, or give the table's unit too, {pair}."
        )
    return ""


def _numbers(
    name: str, column: Column, source: str, target: str, since: str
) -> tuple[np.ndarray, Reading]:
    if since or " since " in source and target:
        raise ProblemError(
            f"the column {column.header!r} holds numbers, and 'since' applies to dates and clock "
            f"times. Give plain units, as in units={{{name!r}: ('d', {target!r})}}."
        )
    if not source or not target:
        return column.values, Reading(source, target or source)
    between = scale(source, target)
    if between is None:
        reason = f"cannot be converted to {target}" if is_unit(source) else "is no known unit"
        raise ProblemError(
            f"the column {column.header!r} is in {source!r}, which {reason}. Correct either, or "
            f"give the table's unit too, as in units={{{name!r}: ('...', {target!r})}}."
        )
    return _scaled(column.values, between), Reading(source, target, between.factor)


def _timestamps(name: str, column: Column, target: str, since: str) -> tuple[np.ndarray, Reading]:
    between = scale("s", target) if target else None
    if between is None:
        raise ProblemError(
            f"the column {column.header!r} holds dates or times. Say which unit of time {name} "
            f"has, as in units={{{name!r}: 's'}}."
        )
    start, seconds = column.start, column.values
    if since:
        zero = times.parse([since.strip()], "hh:mm", None, lambda _: "units=")
        assert zero.start is not None and start is not None
        origin = zero.start + datetime.timedelta(seconds=zero.values[0])
        try:
            seconds = seconds + (start - origin) / datetime.timedelta(seconds=1)  # type: ignore[operator]
        except TypeError:
            raise ProblemError(
                f"{name} counts from {since!r}, but its column starts at {start}. Give both a "
                "date or neither, and both a time zone or neither."
            ) from None
        start = origin
    return _scaled(seconds, between), Reading("s", target, between.factor, start, bool(since))


def _scaled(values: np.ndarray, between: Scale) -> np.ndarray:
    """Dividing by 1000 is exact where multiplying by 0.001 is not: 700 mm stays inside 0.7 m."""
    divisor = round(1 / between.factor)
    if divisor > 1 and abs(divisor * between.factor - 1) < 1e-14:
        return values / divisor + between.offset
    return values * between.factor + between.offset
