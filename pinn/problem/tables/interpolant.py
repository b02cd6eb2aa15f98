"""A smooth function through tabulated values."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from ...core.errors import ProblemError, warn
from . import conversion
from .columns import MOST_ROWS, floats
from .files import about, read
from .headers import bare
from .sheet import Options, misused

if TYPE_CHECKING:
    from scipy.interpolate import CubicSpline

Points = ArrayLike | Sequence[ArrayLike]
MOST_AXES = 3  # a cell has 4**axes coefficients
SHORT = 64  # knots, up to which comparing with all of them beats bisection


class Table:
    """A smooth function through tabulated values, such as a conductivity against temperature.

    It is a cubic spline, with two continuous derivatives, and takes one argument for each axis.
    Past each end it levels off within about one step of the table, so tabulate the whole range that
    the solution reaches.

    Args:
        points: A vector of points in any order, or a tuple of up to three vectors that span a grid.
        values: An array with an axis for each vector of points. Further axes make the result a
            vector.

    Example:
        ```python
        k = pinn.Table([300, 400, 600, 800], [14.9, 16.6, 19.8, 22.6])

        def conduction(T):
            return div(k(T) * grad(T))
        ```
    """

    _remarks: Sequence[str] = ()  # about the file that it was read from

    def __init__(self, points: Points, values: ArrayLike, /) -> None:
        from scipy.interpolate import CubicSpline  # slow to import, and seldom needed

        with about("Table"):
            self._knots, table = _checked(points, values)
        self._reaches = []
        pieces = table
        for k, knots in enumerate(self._knots):
            spline = CubicSpline(knots, table, axis=k)
            self._reaches.append([_reach(spline, *knots[ends]) for ends in ([0, 1], [-1, -2])])
            _check_sign(spline, table, k)
            # This axis becomes one of cells, and its four powers go last.
            pieces = np.moveaxis(CubicSpline(knots, pieces, axis=k).c, (0, 1), (-1, k))
        self._pieces = pieces

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        points: str | int,
        values: str | int,
        *,
        units: conversion.Units | None = None,
        decimal: str | None = None,
        dayfirst: bool | None = None,
        sheet: str | None = None,
        keep: Mapping[int, bool] | None = None,
    ) -> "Table":
        """Make a table from two columns of any file that `Data.read` takes.

        Args:
            path: The file to read.
            points: The column of points, by its header or by its number from 0.
            values: The column of values, likewise.
            units: The units to convert to, under the two headers or under "points" and "values".
            decimal: "." or ",", where the file leaves that in doubt.
            dayfirst: Whether 01/02/2026 is in February, where the file leaves that in doubt.
            sheet: The name of a workbook's sheet, if several hold numbers.
            keep: By line number from 1, whether a line belongs to the table, as `{7: False}`.
        """
        found = read(path, Options(decimal, sheet=sheet, dayfirst=dayfirst, keep=keep or {}))
        with about(str(path)):
            if not isinstance(units, Mapping | None):
                raise misused("units", units)
            if sheet is not None and not found.is_workbook:
                raise misused("sheet", sheet)
            given = {"points": points, "values": values}
            taken, place = found.take(found.match(given, given), {"points": 1}, ["points"])
            roles = {bare(each[0].header or ""): role for role, each in taken.items()}
            roles |= {pick: role for role, pick in given.items() if isinstance(pick, str)}
            conversion.check(units or {}, [*roles, *given])
            units = {roles.get(name, name): unit for name, unit in (units or {}).items()}
            both = {key: conversion.convert(key, taken[key], units, ["points"]) for key in given}
            for role, (column, _) in both.items():
                for row, _ in np.argwhere(~np.isfinite(column))[:1]:
                    raise ProblemError(f"{place(row)} lacks finite {role}. Fill it in or drop it.")
            table = cls(*(column for column, _ in both.values()))
        stated = (f"{role} {reading}" for role, (_, reading) in both.items() if reading.unit)
        table._remarks = [*stated, *found.notes]
        return table

    def __call__(self, *coordinates: ArrayLike) -> jax.Array:
        """The interpolated value, from one number or array for each axis. They broadcast."""
        if len(coordinates) != len(self._knots):
            raise ProblemError(
                f"this Table takes {len(self._knots)} argument(s), not {len(coordinates)}. Say "
                "what it depends on, as in lambda x: table(x)."
            )
        cells, offsets = [], []
        arrays = jnp.broadcast_arrays(*(jnp.asarray(c, float) for c in coordinates))
        for x, knots, (below, above) in zip(arrays, self._knots, self._reaches, strict=True):
            low, high = float(knots[0]), float(knots[-1])
            starts = jnp.asarray(knots[:-1], x.dtype)
            method = "compare_all" if len(knots) <= SHORT else "scan"
            cell = jnp.maximum(jnp.searchsorted(starts, x, side="right", method=method) - 1, 0)
            # tanh leaves the ends with slope 1 and no curvature, which keeps two derivatives.
            x = jnp.where(x < low, low + below * jnp.tanh((x - low) / below), x)
            x = jnp.where(x > high, high + above * jnp.tanh((x - high) / above), x)
            cells.append(cell)
            offsets.append(x - starts[cell])
        result = jnp.asarray(self._pieces, arrays[0].dtype)[tuple(cells)]
        for offset in reversed(offsets):
            s = offset.reshape(offset.shape + (1,) * (result.ndim - offset.ndim - 1))
            result = ((result[..., 0] * s + result[..., 1]) * s + result[..., 2]) * s + result[
                ..., 3
            ]
        return result

    def __repr__(self) -> str:
        spans = (f"{len(k)} points in [{k[0]:g}, {k[-1]:g}]" for k in self._knots)
        return f"Table({', '.join([' × '.join(spans), *self._remarks])})"


def _checked(points: Points, values: ArrayLike) -> tuple[list[np.ndarray], np.ndarray]:
    """Rising knots for each axis, and the values in that order."""
    listed = points if isinstance(points, list | tuple) else []
    vectors = listed if listed and np.size(listed[0]) > 1 else [points]
    axes = [floats("points", axis).squeeze() for axis in vectors]
    table = floats("values", values)
    table = table[:, 0] if len(axes) == 1 and table.shape[1:] == (1,) else table
    if len(axes) > MOST_AXES or any(axis.ndim > 1 for axis in axes):
        raise ProblemError(
            f"points must be a vector, or a tuple of up to {MOST_AXES} vectors that span a grid."
        )
    if (lengths := tuple(axis.size for axis in axes)) != table.shape[: len(axes)]:
        raise ProblemError(
            f"values has shape {table.shape}, but the points need {lengths}. Give one value for "
            "each point, with an axis for each vector of points, in their order."
        )
    if table.size > MOST_ROWS:
        raise ProblemError(f"it has {table.size:,} values, past {MOST_ROWS:,}. Thin them out.")
    for name, array in [*(("points", axis) for axis in axes), ("values", table)]:
        for row, *_ in np.argwhere(~np.isfinite(np.atleast_1d(array)))[:1]:
            raise ProblemError(f"row {row} of {name} is missing or infinite. Drop it.")
    for k, axis in enumerate(axes):
        knots, first, inverse = np.unique(np.ravel(axis), return_index=True, return_inverse=True)
        if len(knots) < 2:
            raise ProblemError("it needs two different points or more. Use a number instead.")
        distinct = table.take(first, k)
        for index in np.argwhere(distinct.take(inverse, k) != table)[:1]:
            raise ProblemError(
                f"the point {axis[index[k]]:g} is listed with different values. Average them, or "
                "write a jump as two tables joined by jnp.tanh."
            )
        axes[k], table = knots, distinct
    return axes, table


def _reach(spline: "CubicSpline", end: float, inner: float) -> float:
    """How far past an end to follow the spline: a step, or less if a value would change by half."""
    value, step = spline(end), end - inner
    for _ in range(10):
        changes = [np.abs(spline(end + share * step) - value) for share in (0.25, 0.5, 0.75, 1)]
        if ((np.max(changes, axis=0) <= np.abs(value) / 2) | (value == 0)).all():
            break
        step /= 2
    return float(abs(step))


def _check_sign(spline: "CubicSpline", table: np.ndarray, axis: int) -> None:
    """A conductivity that dips below zero between its points makes a problem ill-posed."""
    if not (table > 0).all():
        return
    between = np.linspace(spline.x[:-1], spline.x[1:], 9)[1:-1].ravel()
    for index in np.argwhere(spline(between) <= 0)[:1]:
        warn(
            f"Table: its values are positive, but change so abruptly that the spline falls below "
            f"zero near {between[index[axis]]:g}. Add points there, or tabulate the logarithm "
            "and use jnp.exp(table(x))."
        )
