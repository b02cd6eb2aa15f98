"""What a problem's terms, by their form, leave free."""

import itertools
from collections.abc import Collection, Sequence

import numpy as np

from ..geometry import Domain
from ..notation.expression import degree_of
from ..problem.lowering import Group, System
from ..problem.lowering.interfaces import gaps
from ..problem.lowering.orders import order_along
from ..problem.problem import Problem
from .probe import Probe, Response

CONSTANT, FUNCTION_OF_TIME = "an added constant", "an added function of time"
FOR_EACH = ", for each value of the Range"


def free_parts(
    system: System, responses: Sequence[Response], apart: Collection[int] = ()
) -> dict[int, str]:
    """For each output that can be shifted without any residual changing, `apart` from those of
    some groups, by what.

    Outputs that an interface ties together are shifted together.
    """
    problem = system.problem
    time, space = problem.domain.time, problem.domain.space
    ranges = set(problem.domain.ranges)
    feelings = np.zeros((3, len(problem.outputs)), bool)
    feels_value, feels_time, feels_range = feelings
    tied = np.eye(len(problem.outputs), dtype=bool)
    for g, (group, response) in enumerate(zip(system.groups, responses, strict=False)):
        for k, order in enumerate(() if g in apart else group.expression.orders):
            if any(order_along(order, axis, space) for axis in space):
                continue
            # Summed over the sites, since a periodic condition subtracts one from the other.
            slopes = np.nan_to_num(response.by_jet[:, :, :, k], nan=1.0, posinf=1.0, neginf=1.0)
            feels = feels_range if ranges & set(order) else feels_time if order else feels_value
            felt = np.abs(slopes.sum(axis=2)) > 1e-9 * np.abs(slopes).sum(axis=2)
            if group.kind == "interface":
                rows = felt.any(axis=0)
                tied |= rows.T @ rows
                felt &= (np.abs(slopes.sum((2, 3))) > 1e-9 * np.abs(slopes).sum((2, 3)))[..., None]
            feels[felt.any((0, 1))] = True
    feelings |= feelings @ np.linalg.matrix_power(tied, len(tied))
    free = {}
    for field, columns in problem.columns.items():
        axes = set(problem.axes[field])
        for output in columns.ravel().tolist():
            if not feels_value[output]:
                drifts = time in axes and len(axes - ranges) > 1 and not feels_time[output]
                free[output] = FUNCTION_OF_TIME if drifts else CONSTANT
                free[output] += FOR_EACH * bool(axes & ranges and not feels_range[output])
    return free


def gauges(
    system: System, responses: Sequence[Response], multipliers: np.ndarray
) -> tuple[int, ...]:
    """The groups that hold one of these outputs at one place, and alone feel its level."""
    found, space = [], set(system.problem.domain.space)
    for g, (group, own) in enumerate(zip(system.groups, responses, strict=False)):
        is_point = group.kind == "section" and set(group.region.fixed) == space
        if not (is_point and len(group.rows) == 1 and group.expression.orders == ((),)):
            continue
        reads = np.flatnonzero(own.by_jet.any(axis=(0, 1, 2, 3)))
        if len(reads) == 1 and multipliers[reads[0]]:
            found += [g] * (reads[0] in free_parts(system, responses, [g]))
    return tuple(found)


def free_axes(domain: Domain, part: str) -> list[int]:
    """Those along which a free part can vary."""
    times = [domain.time or 0] * part.startswith(FUNCTION_OF_TIME)
    return times + list(domain.ranges) * part.endswith(FOR_EACH)


def bare_order(system: System, orders: Sequence[np.ndarray]) -> int:
    """The equations' highest order across a wall or an interface short of conditions, or zero."""
    periodic = _closed_axes(system.problem)
    across = [
        own[..., _bare_axes(group.domain, system.groups, periodic)].max(initial=0)
        for group, own in zip(system.equations, orders, strict=False)
    ]
    return int(max([*across, 2 * bool(gaps(system))]))


def bare_parts(system: System) -> list[str]:
    """The named parts of the boundary on which no condition holds."""
    domain, closed = system.problem.domain, sorted(_closed_axes(system.problem))

    def is_bare(name: str) -> bool:
        points, normals = domain.boundary([name]).spread(64, len(domain.axes))
        is_seam = np.abs(normals[:, closed]).max(initial=0) == 1
        return not is_seam and bool(_unheld(system.groups, points, normals).all())

    return list(filter(is_bare, domain.parts))


def has_free_corner(system: System, responses: Sequence[Response]) -> bool:
    """Whether two edges of a plate meet on which nothing holds the deflection or its slope.

    A force at that corner is then left open, unless a `Point` says that the plate is not twisted.
    """
    domain, held = system.problem.domain, []
    degrees = [
        np.array([degree_of(order) for order in group.expression.orders]) for group in system.groups
    ]
    if len(domain.space) < 2 or all(
        own.max(initial=0) < 4 for own in degrees[: len(system.equations)]
    ):
        return False
    for group, response, own in zip(system.groups, responses, degrees, strict=False):
        highest = (response.by_jet.any(axis=(0, 2, 4)) * own).max(axis=1, initial=0)
        held += [group] * bool((highest < 2).any())
    if len(domain.space) > 2:
        return bool(_unheld(held, *domain.boundary().spread(512, len(domain.axes))).any())
    ends, away, normals = domain.body.ends
    is_free = _unheld(held, ends + 1e-3 * away, normals)
    ends, normals = ends[is_free] / (domain.upper - domain.lower), normals[is_free]
    from scipy.spatial import KDTree  # slow to import, and seldom needed

    pairs = KDTree(ends).query_pairs(1e-8, output_type="ndarray")
    return bool(((normals[pairs[:, 0]] * normals[pairs[:, 1]]).sum(axis=1) < 1 - 1e-6).any())


def _closed_axes(problem: Problem) -> set[int]:
    """Those along which every field that reaches their ends is periodic."""
    repeats = problem.periodic.items()
    return {
        axis
        for axis in set().union(*problem.periodic.values())
        if all(axis in own or not problem.ends_reached(field, axis) for field, own in repeats)
    }


def _unheld(groups: Sequence[Group], points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """For each point of the boundary, whether no condition holds there."""
    bare = np.ones(len(points), bool)
    for group in groups:
        if group.selection:
            bare &= ~group.selection.holds(points, normals)
        elif group.kind == "section" and (fixed := group.region.fixed):
            bare &= (points[:, list(fixed)] != list(fixed.values())).any(axis=1)
    return bare


def _bare_axes(domain: Domain, groups: Sequence[Group], periodic: set[int]) -> list[int]:
    """Those that cross a part of the boundary on which no condition holds."""
    dimension, held = len(domain.axes), domain.axis_sides
    if not domain.is_box:
        if not (walls := domain.boundary(skip=periodic)).pieces:
            return []
        points, normals = walls.spread(512, dimension)
        bare = _unheld(groups, points, normals)
        return np.flatnonzero(normals[bare].any(axis=0)).tolist() if bare.mean() > 0.01 else []
    for group in groups:
        if group.kind in ("boundary", "section"):
            points = group.region.spread(max(256, 4 * dimension), dimension)[0]
            for sign, ends in ((-1, domain.lower), (1, domain.upper)):
                held |= {(axis, sign) for axis in np.flatnonzero((points == ends).any(0)).tolist()}
    return [a for a in domain.space if a not in periodic and not {(a, -1), (a, 1)} <= held]


def free_slopes(
    system: System, probe: Probe, responses: Sequence[Response], scale: np.ndarray
) -> list[str]:
    """The fields in some linear change that no term notices, such as a rigid rotation.

    The estimate finds most freedoms, but not one that a network with a very simple solution
    cannot make.
    """
    problem, groups, free = system.problem, system.groups, free_parts(system, responses)
    domain = problem.domain
    if not all(group.expression.is_local or group.kind == "periodic" for group in groups):
        return []
    changes = [
        (field, output, axis)
        for field, columns in problem.columns.items()
        for output in columns.ravel().tolist()
        for axis in (None, *sorted(set(problem.axes[field]) - problem.periodic[field]))
        if output not in free or axis not in (None, *free_axes(domain, free[output]))
    ]
    if not changes:
        return []
    effects, outputs = [], [output for _, output, _ in changes]
    columns = [0 if axis is None else 1 + axis for *_, axis in changes]
    with np.errstate(all="ignore"):
        for group, (points, _), response in zip(groups, probe.samples, responses, strict=False):
            every, sizes = probe.linear_effects(group, points, response, scale)
            effects.append(
                (every[:, :, outputs, columns] / sizes[..., None]).reshape(sizes.size, -1)
            )
    _, values, modes = np.linalg.svd(np.nan_to_num(np.concatenate(effects)), full_matrices=False)
    involved = (np.abs(modes[values < 1e-11]) > 1e-3).any(axis=0)
    return list(dict.fromkeys(change[0] for change in itertools.compress(changes, involved)))
