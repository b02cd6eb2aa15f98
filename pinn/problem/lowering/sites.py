"""Where an expression reads its fields, in numbers."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import ProblemError
from ...core.precision import cast, precision
from ...geometry.regions import SLACK
from ...notation.expression import Expression, Read
from ...notation.interpreter import at_points
from ..problem import Problem
from .system import Group

TRIALS = 256  # points of a region, and as many again at its corners
INSET = 1e-9  # of an axis, since equations are never evaluated on the boundary itself
AT_ONCE = 2**20  # sites


def require_inside(
    problem: Problem,
    expression: Expression,
    points: np.ndarray,
    tags: Array,
    parameters: Mapping[str, Any],
) -> None:
    for field, origins, sites in _located(expression, points, tags, parameters):
        domain = problem.domain_of(field)
        rounding = 4 * np.finfo(sites.dtype).eps * np.abs(sites)
        gaps = np.maximum(domain.lower - sites, sites - domain.upper) - rounding
        own = np.isin(np.arange(len(domain.axes)), problem.axes[field])
        gaps = np.where(own & ~np.isnan(gaps), gaps / (domain.upper - domain.lower), 0)
        point, site, axis = np.unravel_index(gaps.argmax(), gaps.shape)
        if gaps[point, site, axis] <= SLACK:
            if not domain.is_box and own[list(domain.space)].all():
                _require_in_shape(problem, field, origins, sites)
            continue
        value, label = sites[point, site, axis], domain.labels[axis]
        fix = f"Keep the point inside, as jnp.clip does, or add Periodic({label!r})."
        if axis == domain.time and value < domain.lower[axis]:
            fix = f"Give its past with History({field}=...)."
        raise ProblemError(
            f"at the point {domain.describe(origins[point].round(8))} it reads {field} at {label} "
            f"= {value:.6g}, which is outside the domain ({domain}). {fix}"
        )


def _require_in_shape(problem: Problem, field: str, origins: np.ndarray, sites: np.ndarray) -> None:
    domain, flat = problem.domain_of(field), sites.reshape(-1, sites.shape[-1]).astype(float)
    for row in np.flatnonzero(~domain.body.contains(flat) & np.isfinite(flat).all(axis=1))[:1]:
        raise ProblemError(
            f"at the point {domain.describe(origins[row // sites.shape[1]].round(8))} it reads "
            f"{field} at {domain.describe(flat[row])}, which is outside the domain ({domain}). "
            "Keep the point inside."
        )


def reads_ahead(problem: Problem, group: Group, parameters: Mapping[str, Any], sign: float) -> bool:
    """Whether a group reads a field at a later time than its own, or with `sign` < 0 an earlier."""
    time, domain = problem.domain.time, problem.domain
    slack = SLACK * (domain.upper - domain.lower)[time]
    located = _located(group.expression, *trial_points(problem, group), parameters)
    return any(
        (sign * (sites[..., time] - origins[:, None, time]) > slack).any()
        for field, origins, sites in located
        if time in problem.axes[field]
    )


def trial_points(problem: Problem, group: Group) -> tuple[np.ndarray, np.ndarray]:
    """Points and tags of a group, its corners included, where sites tend to lie farthest out."""
    region, dimension = group.region, len(problem.inputs)
    points, tags = region.spread(region.count or TRIALS, dimension)
    if region.count:
        return points, tags
    random = np.random.default_rng(0)
    corners = region.place(random.random(TRIALS), random.choice([INSET, 1 - INSET], points.shape))
    return np.concatenate([points, corners[0]]), np.concatenate([tags, corners[1]])


def sites_at(
    expression: Expression, points: np.ndarray, parameters: Mapping[str, Any]
) -> np.ndarray:
    """[point, site, axis], for an expression that reads no tag."""
    return np.asarray(at_points(_sites, (expression, parameters), points, points, size=TRIALS))


def _located(
    expression: Expression, points: np.ndarray, tags: Array, parameters: Mapping[str, Any]
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """In chunks: a field, points, and the sites [point, site, axis] at which each reads it."""
    if expression.is_local:
        return
    reads = [node for node in expression.nodes if isinstance(node.source, Read)]
    pairs = dict.fromkeys((node.source.field, node.inputs) for node in reads)  # type: ignore[union-attr]
    dtype, size = expression.nodes[reads[0].inputs[0]].dtype.name, 2 * TRIALS
    size = min(size, max(1, AT_ONCE // expression.count))
    for start in range(0, len(points), size):
        rows = slice(start, start + size)
        with precision(dtype):
            shared = expression, cast(dict(parameters), dtype)
            sites = at_points(_sites, shared, points[rows], np.asarray(tags[rows]), size=size)
        for field, site in pairs:
            yield field, points[rows], sites[:, expression.spans[site]]


def _sites(
    expression: Expression, parameters: Mapping[str, Any], point: Array, tag: Array
) -> Array:
    return expression.locate(point, tag, parameters)
