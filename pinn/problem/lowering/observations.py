"""The columns of a `Data` term, checked and laid out as a region."""

import itertools
import math

import numpy as np

from ...core.errors import ProblemError, choices
from ...geometry import Pool
from ..data import Data, is_noise, noise_key
from ..problem import Problem
from ..tables.columns import MOST_ROWS
from ..tables.conversion import require_alike
from ..tables.sheet import Place


def observed_fields(problem: Problem, data: Data) -> list[str]:
    return [name for name in _columns(problem, data)[0] if name in problem.axes]


def observations(problem: Problem, data: Data) -> Pool:
    """Each point is tagged with its observed values, then with a factor for each one's misfit.

    A factor is 0 for a missing value, and otherwise the typical noise over this value's noise.
    """
    _check_units(problem, data)
    points, values, factors, _ = _laid_out(problem, data)
    return Pool(points, np.hstack([np.nan_to_num(values), factors]), whole=True)


def stated_noise(problem: Problem, data: Data) -> np.ndarray:
    """The typical noise of each observed value in a tag, or NaN where none is stated."""
    return _laid_out(problem, data)[3]


def _columns(problem: Problem, data: Data) -> tuple[dict[str, np.ndarray], Place]:
    return data.columns(*problem.sizes)


def _check_units(problem: Problem, data: Data) -> None:
    """A coordinate or a field has one unit in all tables. Each expression has its own."""
    own = data.readings(*problem.sizes)
    for label, term in itertools.takewhile(lambda item: item[1] is not data, problem.terms.items()):
        others = term.readings(*problem.sizes) if isinstance(term, Data) else {}
        for name in (name for name in own if name in others and name != "values"):
            require_alike(name, own[name], others[name], f"in {label}")


def _laid_out(problem: Problem, data: Data) -> tuple[np.ndarray, ...]:
    """Points, values, factors and typical noise."""
    domain = problem.domain
    columns, place = _columns(problem, data)
    observed = _observed(problem, columns)
    columns = {name: _in_parts(problem, name, column) for name, column in columns.items()}
    sizes = {name: index.size for name, index in (domain.coordinates | problem.columns).items()}
    tables = {name: _table(name, columns[name], sizes.get(name), place) for name in columns}
    lengths = {n: len(tables[n]) for n in columns if columns[n].ndim or n in observed}
    if len(set(lengths.values())) > 1:
        raise ProblemError(f"its columns differ in length: {lengths}. Give one entry per row.")
    rows = max(lengths.values())
    if rows > MOST_ROWS:
        raise ProblemError(
            f"it has {rows:,} rows, past the limit of {MOST_ROWS:,}. Thin each column out, as in "
            f"xs[::{math.ceil(rows / MOST_ROWS)}]."
        )

    points = np.hstack([np.broadcast_to(tables[n], (rows, sizes[n])) for n in domain.coordinates])
    for row, axis in np.argwhere(domain.outside(points))[:1]:
        found = f"{place(row)} has {domain.labels[axis]} = {points[row, axis]:.8g}"
        if np.isnan(points[row, axis]):
            raise ProblemError(f"{found}: a coordinate is missing. Fill it in or drop the row.")
        raise ProblemError(
            f"{found}, outside the domain ({domain}). Check the units, drop the row or widen the "
            "domain."
        )
    for row in np.flatnonzero(~domain.contains(points))[:1].tolist():
        raise ProblemError(
            f"{place(row)} has {domain.describe(points[row])}, outside the domain ({domain}). "
            "Check the units, or drop the row."
        )
    weighed = []
    for name in observed:
        present = ~np.isnan(tables[name])
        if not present.any(axis=0).all() or not present.size:
            raise ProblemError(f"the column {name!r} has no value that is not missing. Drop it.")
        noise = columns.get(noise_key(name), columns.get(noise_key()))
        weighed.append(_weighed(name, present, noise, place))
    factors, typical = map(np.hstack, zip(*weighed, strict=True))
    return points, np.hstack([tables[name] for name in observed]), factors, typical


def _observed(problem: Problem, columns: dict[str, np.ndarray]) -> list[str]:
    """The names of the observed columns, once nothing is known to be lacking."""
    coordinates = problem.domain.coordinates
    if missing := [name for name in coordinates if name not in columns]:
        raise ProblemError(f"it does not say at which {missing[0]} it was taken. Add that column.")
    observed = [name for name in columns if name not in coordinates and not is_noise(name)]
    if not observed:
        raise ProblemError("it observes no field. Add a column, as in Data(x=xs, u=us).")
    for key in filter(is_noise, columns):
        if key not in map(noise_key, ["", *observed]):
            of = key.split(" ")[-1]
            raise ProblemError(
                f"noise= names {of!r}, which is not observed. {choices(of, observed)}"
            )
    return observed


def _in_parts(problem: Problem, name: str, column: np.ndarray) -> np.ndarray:
    """Complex values as their real parts beside their imaginary parts, as residuals list them."""
    size = next((f.size for f in problem.fields if f.name == name and f.complex), None)
    if np.iscomplexobj(column) and not size and name != "values":
        fix = f"Declare Field({name!r}, complex=True), or give" if name in problem.axes else "Give"
        raise ProblemError(
            f"the column {name!r} has imaginary parts, but {name} is real. {fix} its real part."
        )
    width = math.prod(column.shape[1:])
    if not np.iscomplexobj(column) and size != 2 * width:
        return column
    table = column.reshape(-1, width)
    return np.where(np.tile(np.isnan(table), 2), np.nan, np.hstack([table.real, table.imag]))


def _table(name: str, column: np.ndarray, size: int | None, place: Place) -> np.ndarray:
    """One row per observation."""
    array = np.atleast_1d(column)
    table = array.reshape(len(array), math.prod(array.shape[1:]))
    if size not in (None, table.shape[1]):
        raise ProblemError(
            f"the column {name!r} has shape {array.shape}, but needs {size} value(s) in each row. "
            "Flatten grids with ravel(), and put the components of a vector side by side."
        )
    for row, _ in np.argwhere(np.isinf(table))[:1]:
        raise ProblemError(f"{place(row)} has an infinite {name!r}. Drop it, or mark it NaN.")
    return table


def _weighed(
    name: str, present: np.ndarray, noise: np.ndarray | None, place: Place
) -> tuple[np.ndarray, np.ndarray]:
    """The factors of one column, and the typical noise that gives them a mean square of 1."""
    rows, size = present.shape
    if noise is None or not noise.ndim:
        if noise is not None and not noise >= 0:
            raise ProblemError(
                f"the noise of {name!r} is {noise:g}. Give a positive standard deviation, 0 for "
                "exact data, or None to have it estimated."
            )
        return present.astype(float), np.full(size, np.nan if noise is None else noise)
    if noise.size not in (rows, rows * size):
        raise ProblemError(
            f"the noise of {name!r} has shape {noise.shape}. Give one entry per row, or per value."
        )
    noise = np.where(present, noise.reshape(rows, -1), np.inf)
    for row, k in np.argwhere(~(noise > 0))[:1]:
        raise ProblemError(
            f"{place(row)} has a noise of {noise[row, k]:g} for {name!r}. Give it a positive "
            "standard deviation, or put exact values in a Data of their own with noise=0.0."
        )
    least = noise.min(axis=0)  # keeps the squares in range, whatever the units
    typical = least / np.sqrt(((least / noise) ** 2).sum(axis=0) / present.sum(axis=0))
    return typical / noise, typical
