"""Dates and clock times. The order of day and month is never guessed at."""

import datetime
import functools
import re
from collections.abc import Callable, Sequence

import numpy as np

from ...core.errors import ProblemError
from .cells import is_missing
from .columns import Column

CLOCK = (
    r"(?P<hours>\d{1,4}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d|60))?(?:[.,](?P<part>\d+))?"
    r"\s*(?P<half>[AP]M)?\s*(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?)?"
)
DATE = (
    r"(?P<date>\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?"
    r"|(?:[a-z]{3,9},? )?(?:\d\d?\.?[- ][a-z]{3,9}\.?[- ]|[a-z]{3,9}\.? \d\d?,? )\d\d(?:\d\d)?)"
)
TIME = re.compile(rf"(?=.)(?:{DATE}(?:$|[T_]|,?\s+))?(?:{CLOCK})?", re.I | re.A)
UNORDERED = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.](\d+)")
EPOCH = datetime.datetime(1970, 1, 1)
SECOND = 1_000_000  # whole microseconds keep the digits that seconds since 1970 would lose
DAY = 86_400 * SECOND


def is_time(cell: str) -> bool:
    return TIME.fullmatch(cell) is not None


def is_date_and_clock(first: str, second: str) -> bool:
    """Whether two cells are the halves of one timestamp."""
    return is_time(first) and ":" not in first and ":" in second and is_time(f"{first} {second}")


def parse(
    cells: Sequence[str], form: str, dayfirst: bool | None, place: Callable[[int], str]
) -> Column:
    """Seconds after the earliest. `form` is the header's unit, which may be `mm:ss` or `hh:mm`."""

    def refuse(i: int, reason: str) -> ProblemError:
        return ProblemError(f"{place(i)} has {cells[i]!r:.60}, {reason}")

    rows = [i for i, cell in enumerate(cells) if not is_missing(cell)]
    form, dates, clocks, kinds = form.lower(), [], [], {}
    for i in rows:
        found = TIME.fullmatch(cells[i].replace("\u202f", " "))
        if not found or (clock := _clock(found, form.startswith(("mm:", "min:")))) is None:
            raise refuse(i, "which is not a date or a time. Write it as 2026-03-01 08:00:00.")
        dates.append(found["date"])
        clocks.append(clock)
        is_short = not any(found.group("date", "seconds", "part", "half"))
        kinds[bool(found["date"]), bool(found["zone"]), is_short] = i
    if len(kinds) > 1:
        first, second, *_ = sorted(kinds.values())
        raise refuse(second, f"but {place(first)} has {cells[first]!r}. Write all times alike.")
    ((has_date, has_zone, is_short),) = kinds
    ticks = np.array(clocks)
    if has_date:
        ticks += DAY * _days(dates, dayfirst, lambda k, reason: refuse(rows[k], reason))
    elif is_short and ":" not in form and (ticks.min() < DAY / 24 or ticks.max() > DAY):
        raise refuse(
            rows[-1],
            "which may be hours and minutes, or minutes and seconds. End its header with (hh:mm) "
            "or (mm:ss).",
        )
    else:
        for k in np.flatnonzero(np.diff(ticks) < -DAY / 2)[:1]:
            raise refuse(
                rows[k + 1],
                "which may be on the next day. Add the dates, or sort the rows by time.",
            )
    # A stopwatch starts at zero even if its first reading is later.
    is_elapsed = not has_date and (ticks.min() < DAY / 24 or form.startswith(("mm:", "min:")))
    least = 0 if is_elapsed else int(ticks.min())
    seconds = np.full(len(cells), np.nan)
    seconds[rows] = (ticks - least) / SECOND
    start = datetime.timedelta(microseconds=least)
    if not has_date:
        return Column(seconds, unit="s", start=start)
    epoch = EPOCH.replace(tzinfo=datetime.UTC if has_zone else None)
    return Column(seconds, unit="s", start=epoch + start)


def from_numpy(array: np.ndarray) -> Column:
    """From datetime64 or timedelta64."""
    second = np.timedelta64(1, "s")
    if array.dtype.kind == "m":
        return Column(array / second, unit="s", start=datetime.timedelta(0))
    if np.isnat(array).all():
        return Column(np.full(array.shape, np.nan))
    least = array[~np.isnat(array)].min().astype("datetime64[us]")
    return Column((array - least) / second, unit="s", start=least.item())


def _clock(found: re.Match[str], in_minutes: bool) -> int | None:
    """Microseconds after midnight, in UTC if there is a zone."""
    if not found["hours"]:
        return 0
    hours, minutes, seconds = (int(n or 0) for n in found.group("hours", "minutes", "seconds"))
    if not found["seconds"] and not found["date"] and (in_minutes or found["part"]):
        hours, minutes, seconds = 0, hours, minutes
    if found["half"]:
        if hours > 12:
            return None
        hours = hours % 12 + 12 * (found["half"].upper() == "PM")
    if zone := re.search(r"([+-])(\d\d):?(\d*)", found["zone"] or ""):
        minutes -= int(zone[1] + "1") * (60 * int(zone[2]) + int(zone[3] or 0))
    part = round(float(f"0.{found['part'] or 0}") * SECOND)
    return (3600 * hours + 60 * minutes + seconds) * SECOND + part


def _days(
    dates: Sequence[str], dayfirst: bool | None, refuse: Callable[[int, str], ProblemError]
) -> np.ndarray:
    """Since 1970, in the one order of day and month that fits every row."""
    orders = [True, False] if dayfirst is None else [dayfirst]
    if dayfirst is None and all("." in date for date in dates):
        orders = [True]  # points come from countries that put the day first
    readings = [[_day(date, order) for date in dates] for order in orders]
    fitting = [days for days in readings if None not in days]
    if not fitting:
        k = max(days.index(None) for days in readings)
        raise refuse(k, "which is no date in the order of the others. Write it as 2026-03-01.")
    if dayfirst is None:
        for k, date in enumerate(dates):
            # With a year of two digits, 26/03/01 may also start with the year.
            is_short = re.fullmatch(r"\d\d?[-/]\d\d?[-/]\d\d", date)
            if is_short or fitting[0][k] != fitting[-1][k]:
                raise refuse(
                    k,
                    "where the order of day and month is in doubt. Say which, with dayfirst=True "
                    "or dayfirst=False, or write dates as 2026-03-01.",
                )
    return np.array(fitting[0])


@functools.lru_cache(maxsize=1000)
def _day(date: str, dayfirst: bool) -> int | None:
    from dateutil import parser  # seldom needed

    unordered = UNORDERED.fullmatch(date)
    try:
        day = parser.parse(date, dayfirst=dayfirst and bool(unordered))
    except ValueError:
        return None
    # dateutil swaps day and month where they do not fit, which one row must not do alone.
    if unordered and day.day != int(unordered[1 if dayfirst else 3]):
        return None
    return (day - EPOCH).days
