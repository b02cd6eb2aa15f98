"""The columns of a `Data` term, checked and laid out as a region."""

from typing import Any

import numpy as np

from ..errors import ProblemError, choices
from ..geometry import Pool
from ..problem import Problem
from ..terms import Data

MOST_ROWS = 100_000


def observed_fields(problem: Problem, data: Data) -> list[str]:
    return [name for name in data.columns if name in problem.axes]


def observations(problem: Problem, data: Data) -> Pool:
    """Each point is tagged with its observed values, then with 1 or 0 for present or missing."""
    domain = problem.domain
    known = [*domain.coordinates, *([] if data.fn else problem.axes)]
    for name in data.columns:
        if name not in known:
            raise ProblemError(f"the column {name!r} cannot be used. {choices(name, known)}")
    if missing := [name for name in domain.coordinates if name not in data.columns]:
        raise ProblemError(f"it does not say at which {missing[0]} it was taken. Add that column.")
    sizes = {name: index.size for name, index in (domain.coordinates | problem.columns).items()}
    tables = {name: _table(name, column, sizes[name]) for name, column in data.columns.items()}
    if data.fn:
        tables["values"] = _table("values", data.values, None)
    observed = ["values"] if data.fn else observed_fields(problem, data)
    if not observed:
        raise ProblemError("it observes no field. Add a column, as in Data(x=xs, u=us).")

    lengths = {name: len(tables[name]) for name, column in data.columns.items() if np.ndim(column)}
    lengths |= {name: len(tables[name]) for name in observed}
    if len(set(lengths.values())) > 1:
        raise ProblemError(f"its columns differ in length: {lengths}. Give one entry per row.")
    rows = max(lengths.values())
    if rows > MOST_ROWS:
        raise ProblemError(f"it has {rows:,} rows, past the limit of {MOST_ROWS:,}. Thin them out.")

    points = np.hstack([np.broadcast_to(tables[n], (rows, sizes[n])) for n in domain.coordinates])
    for row, axis in np.argwhere(domain.outside(points))[:1]:
        raise ProblemError(
            f"row {row} has {domain.labels[axis]} = {points[row, axis]:g}, outside the domain "
            f"({domain}). Drop the row or widen the domain."
        )
    values = np.hstack([tables[name] for name in observed])
    present = ~np.isnan(values)
    if not present.any(axis=0).all() or not rows:
        raise ProblemError("a column has no value that is not missing. Leave it out.")
    return Pool(points, np.hstack([np.nan_to_num(values), present]), whole=True)


def _table(name: str, column: Any, size: int | None) -> np.ndarray:
    """One row per observation."""
    array = np.atleast_1d(column)
    if array.dtype.kind not in "biuf":
        raise ProblemError(f"the column {name!r} does not hold real numbers. Convert it.")
    table = array.astype(float).reshape(len(array), int(np.prod(array.shape[1:])))
    if size not in (None, table.shape[1]):
        raise ProblemError(
            f"the column {name!r} has shape {array.shape}, but needs {size} value(s) in each row. "
            "Flatten grids with ravel()."
        )
    for row, _ in np.argwhere(np.isinf(table))[:1]:
        raise ProblemError(f"row {row} of {name!r} is infinite. Drop it, or mark it NaN.")
    return table
