"""Arrays from whatever holds a column, and the limits on their size."""

import datetime
import decimal
import math
import numbers
from typing import NamedTuple

import numpy as np

from ...core.errors import ProblemError

MOST_ROWS = 200_000
MOST_BYTES = 100_000_000  # of a file, and of what it unpacks to

Start = datetime.datetime | datetime.timedelta  # a date, or a time of day


class Column(NamedTuple):
    values: np.ndarray
    header: str | None = ""  # None for a number that the program gives to all rows
    unit: str = ""  # as the table spells it
    start: Start | None = None  # for dates and times, which are held as seconds after this
    is_unit_in_cells: bool = False


def check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise ProblemError(
            f"it takes {size / 1e6:,.0f} MB or more, past the limit of {MOST_BYTES / 1e6:,.0f} MB. "
            "Save only the rows and columns that you need."
        )


def floats(label: str, column: object, or_complex: bool = False) -> np.ndarray:
    """A copy in double precision, with NaN for what is masked, None or NA."""
    try:
        if hasattr(column, "isna"):  # pandas has several kinds of missing value
            array = np.ma.array(np.asarray(column), mask=np.asarray(column.isna()))
        elif isinstance(column, list | tuple):
            array = np.ma.array(column)
        else:
            mask = column.mask if isinstance(column, np.ma.MaskedArray) else False
            array = np.ma.array(np.asarray(column), mask=mask)
    except ValueError:
        raise ProblemError(f"{label} has rows of different lengths. Pad them with NaN.") from None
    if array.dtype.kind == "O":
        entries = array.filled(math.nan).ravel().tolist()
        for i, entry in enumerate(entries):
            if entry is None or type(entry).__name__ == "NAType":
                entries[i] = math.nan
            elif not isinstance(entry, numbers.Real | decimal.Decimal):
                row = np.unravel_index(i, array.shape or (1,))[0]
                raise ProblemError(
                    f"{label} has {entry!r:.60} in row {row}, not a real number. Convert it."
                )
        return np.array(entries, float).reshape(array.shape)
    if array.dtype.kind == "c" and or_complex:
        return np.array(np.ma.filled(array.astype(complex), math.nan))
    if array.dtype.kind not in "biuf":
        times = "Give the columns as a dict, as in Data({'t': ts, 'u': us}, units={'t': 's'})."
        advice = {
            "c": "Give the real and imaginary parts as two columns.",
            "M": times,
            "m": times,
        }.get(array.dtype.kind, "Convert it.")
        raise ProblemError(f"{label} holds {array.dtype}, not real numbers. {advice}")
    return np.array(np.ma.filled(array.astype(float), math.nan))
