"""Arrays from whatever holds a column, and the limits on their size."""

import decimal
import math
import numbers
from typing import Any

import numpy as np

from ...core.errors import ProblemError

MOST_ROWS = 200_000
MOST_BYTES = 100_000_000  # of a file, and of what it unpacks to


def floats(label: str, column: Any, or_complex: bool = False) -> np.ndarray:
    """A copy in double precision, with NaN for what is masked, None or NA."""
    try:
        if hasattr(column, "isna"):  # pandas has several kinds of missing value
            array = np.ma.array(np.asarray(column), mask=np.asarray(column.isna()))
        elif isinstance(column, list | tuple):
            array = np.ma.array(column)
        else:
            array = np.ma.array(np.asarray(column), mask=np.ma.getmask(column))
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
        advice = {
            "c": "Give the real and imaginary parts as two columns.",
            "M": "Subtract the start, and divide by a unit such as np.timedelta64(1, 's').",
            "m": "Divide it by a unit such as np.timedelta64(1, 's').",
        }.get(array.dtype.kind, "Convert it.")
        raise ProblemError(f"{label} holds {array.dtype}, not real numbers. {advice}")
    return np.array(np.ma.filled(array.astype(float), math.nan))
