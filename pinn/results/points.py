"""From coordinates by name, as users give them, to checked points and their normals."""

from collections.abc import Collection, Mapping
from typing import Any

import jax
import numpy as np

from ..core.errors import ProblemError
from ..geometry import Domain
from ..geometry.regions import SLACK
from ..problem.problem import Problem


def gather_points(
    problem: Problem,
    given: Mapping[str, Any],
    fields: Collection[str],
    beyond: str = "call solution.network to extrapolate",
) -> tuple[np.ndarray, tuple[int, ...]]:
    """Points [n, input] in the domain, and their shape. Other coordinates take their middle."""
    domain = problem.domain
    arrays = {name: _coordinate(name, v, domain.index(name).shape) for name, v in given.items()}
    try:
        shape = np.broadcast_shapes(*(array.shape[:-1] for array in arrays.values()))
    except ValueError:
        shapes = ", ".join(f"{name} {np.shape(value)}" for name, value in given.items())
        raise ProblemError(
            f"the shapes of the coordinates do not broadcast: {shapes}. For a grid, give each "
            "its own axis, as in x=xs[:, None], t=ts."
        ) from None
    points = np.tile(domain.middle, (*shape, 1))
    for name, array in arrays.items():
        points[..., domain.index(name).ravel()] = array
    points = points.reshape(-1, len(domain.axes))
    if problem.sweeps:
        points = problem.sweeps[0].wrapped(points, sorted(periodic_axes(problem, fields)))
    outside = domain.outside(points)
    for axis in periodic_axes(problem, fields):
        lower, upper = domain.lower[axis], domain.upper[axis]
        wraps = outside[:, axis] & np.isfinite(points[:, axis])
        points[wraps, axis] = lower + (points[wraps, axis] - lower) % (upper - lower)
        outside[wraps, axis] = False
    if outside.any():
        row, axis = np.argwhere(outside)[0]
        raise ProblemError(
            f"{domain.labels[axis]} = {points[row, axis]:.9g} is outside the domain ({domain}), "
            f"at the point {domain.describe(points[row])}. The error estimate says nothing there. "
            f"Move the point inside, or {beyond}."
        )
    if not domain.is_box and set(domain.space) <= axes_of(domain, given):
        for row in np.flatnonzero(~domain.contains(points))[:1]:
            raise ProblemError(
                f"the point {domain.describe(points[row])} is outside the domain ({domain}). The "
                "error estimate says nothing there. Keep the points for which "
                f"problem.domain.contains is true, or {beyond}."
            )
    return points, shape


def _coordinate(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    """With its components, of which a scalar coordinate has one, along the last axis."""
    try:
        array = np.asarray(value)
    except jax.errors.TracerArrayConversionError:
        raise ProblemError(
            "it returns NumPy arrays, so JAX cannot trace it. Use solution.network under jit, "
            "vmap and grad."
        ) from None
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "iuf":
        raise ProblemError(f"{name} must be a real number or an array of them, not {value!r}.")
    if shape and array.ndim and array.shape[-1:] != shape:
        raise ProblemError(
            f"{name} is a vector, so its last axis must have length {shape[0]}, but its shape is "
            f"{array.shape}. Stack the components last."
        )
    return array if shape and array.ndim else array[..., None]


def axes_of(domain: Domain, names: Collection[str]) -> set[int]:
    return {int(axis) for name in names for axis in domain.index(name).flat}


def require_coordinates(domain: Domain, given: Collection[str], needed: Collection[int]) -> None:
    missing = sorted(set(needed) - axes_of(domain, given))
    if names := list(dict.fromkeys(domain.axes[axis].coordinate for axis in missing)):
        keywords = ", ".join(f"{name}=..." for name in names)
        raise ProblemError(f"the result depends on {' and '.join(names)}. Pass {keywords}")


def periodic_axes(problem: Problem, fields: Collection[str] = ()) -> set[int]:
    """The axes along which these fields, or else all of them, repeat."""
    bounded = (set(problem.axes[f]) - problem.periodic[f] for f in fields or problem.axes)
    return set().union(*problem.periodic.values()).difference(*bounded)


def normals_at(domain: Domain, points: np.ndarray) -> np.ndarray:
    """Outward. At a corner, that of the face on which all the points lie."""
    normals = _box_normals(domain, points) if domain.is_box else domain.body.normals(points)
    if (unclear := ~(np.abs(np.linalg.norm(normals, axis=1) - 1) < 0.1)).any():
        raise ProblemError(
            f"there is no normal at {domain.describe(points[unclear][0])}, which is inside or at "
            "a corner. Give points on one face, or use integrate(fn, where)."
        )
    return normals


def _box_normals(domain: Domain, points: np.ndarray) -> np.ndarray:
    position = (points - domain.lower) / (domain.upper - domain.lower)
    normals = (position >= 1 - SLACK).astype(float) - (position <= SLACK)
    normals *= np.isin(range(len(domain.axes)), domain.space)
    shared = ((normals == normals[:1]) & (normals != 0)).all(axis=0)
    if shared.sum() == 1:
        normals *= shared
    return normals
