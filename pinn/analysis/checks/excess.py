"""Conditions that contradict each other, or are more than the equations can take."""

import numpy as np

from ...core.errors import ProblemError
from ...notation.expression import LAPLACIAN, degree_of
from ..structure import Structure
from .dependence import by_degree, matching, rank
from .sides import Condition, conditions, opposite_points, rivals

AGREEMENT = 1e-4  # of a quantity's typical size
OVERLAP = 2  # points; a single one may lie in the slack that a predicate leaves for rounding
WHERE = "A condition with no `where` holds on the whole boundary."


def check_excess(structure: Structure) -> None:
    problem, domain = structure.problem, structure.problem.domain
    points, normals = opposite_points(domain)
    found = conditions(structure, points, normals)
    _check_agreement(structure, found, points, normals)
    # An unknown, or a field of fewer coordinates, is rightly found from extra conditions.
    partial = any(len(own) < len(domain.axes) for own in problem.axes.values())
    if problem.unknowns or problem.laws or partial or structure.system.is_divided:
        return
    boundary = [condition for condition in found if condition.kind == "boundary"]
    if len(boundary) > 1:
        (_check_counts if domain.is_box else _check_walls)(structure, boundary, points, normals)


def _check_agreement(
    structure: Structure, found: list[Condition], points: np.ndarray, normals: np.ndarray
) -> None:
    problem, domain = structure.problem, structure.problem.domain
    for a, b, (order, output) in rivals(found):
        first, second = a.values[order, output], b.values[order, output]
        rate = 2 / (domain.upper - domain.lower)[list(order)]
        typical = structure.scales.scale[output] * rate.prod()
        gap = np.nan_to_num(np.abs(first - second) / (typical + 1e-2 * np.abs(first)))
        if (gap > AGREEMENT).sum() >= OVERLAP:
            i = gap.argmax()
            name = problem.outputs[output]
            what = f"the same derivative of {name}" if order else name
            fix = f"{WHERE} Give each its own part." if "boundary" in (a.kind, b.kind) else ""
            place = place_of(structure, points[i], normals[i])
            raise ProblemError(
                f"{a.term} and {b.term} both prescribe {what} {place}, with "
                f"different values: {_shown(first[i], typical)} and {_shown(second[i], typical)} "
                f"at {domain.describe(points[i])}. {fix or 'Remove one of them.'}"
            )


def _check_counts(
    structure: Structure, found: list[Condition], points: np.ndarray, normals: np.ndarray
) -> None:
    problem, domain = structure.problem, structure.problem.domain
    covered = np.any([condition.slopes.any(axis=(1, 2)) for condition in found], axis=0)
    walled = [a for a in domain.space if not any(a in own for own in problem.periodic.values())]
    for axis in domain.space:
        here = np.flatnonzero(normals[:, axis])
        # Counting by degree makes u = 0 and its derivative along the side one condition.
        parts = [by_degree(problem, c.orders, c.slopes[here], axis) for c in found]
        slopes = np.zeros(
            (len(here), len(parts), max(p.shape[1] for p in parts), len(problem.outputs))
        )
        for row, part in enumerate(parts):
            slopes[:, row, : part.shape[1]] = part
        enters = slopes.any(axis=2)
        alone = enters & (enters.sum(axis=2, keepdims=True) == 1)
        for output in np.flatnonzero((alone.sum(axis=1) > 1).any(axis=0)):
            orders = structure.orders[0][..., axis]
            order = max(orders[:, output].max(), 0)
            count = rank(slopes[..., output] * alone[:, :, output, None])
            crowded = (count > max(1, (order + 1) // 2)) & (_both_ends(count) > order)
            if crowded.sum() < OVERLAP or (matched := matching(orders)) is None:
                continue
            crowded &= _both_ends(rank(slopes.reshape(*slopes.shape[:2], -1))) > matched.sum()
            # Two conditions on some sides may stand in for none on another: a Cauchy problem.
            bare = ~covered & normals[:, [a for a in walled if a != axis]].any(axis=1)
            if crowded.sum() >= OVERLAP and bare.sum() < OVERLAP:
                i, name = crowded.argmax(), problem.outputs[output]
                terms = dict.fromkeys(
                    found[row].term for row in np.flatnonzero(alone[i, :, output])
                )
                place = place_of(structure, points[here[i]], normals[here[i]])
                raise ProblemError(
                    f"{' and '.join(terms)}: {name} has too many conditions "
                    f"{place}. At {domain.describe(points[here[i]])} it "
                    f"has {count[i]}, which makes {_both_ends(count)[i]} with the opposite side, "
                    f"but its order in {domain.labels[axis]} is {order}. {WHERE} Give each its "
                    "own part, or remove one. To fix a free constant, use Point."
                )


def _check_walls(
    structure: Structure, found: list[Condition], points: np.ndarray, normals: np.ndarray
) -> None:
    """A shape has no opposite sides to count over, so only a lone field's excess is sure."""
    problem, domain = structure.problem, structure.problem.domain
    if len(problem.outputs) > 1:
        return
    order = max(structure.orders[0][..., axis].max() for axis in domain.space)
    orders = list(dict.fromkeys(o for condition in found for o in condition.orders))
    slopes = np.zeros((len(points), len(found), len(orders)))
    for row, condition in enumerate(found):
        slopes[:, row, [orders.index(o) for o in condition.orders]] = condition.slopes[..., 0]
    # A derivative along the wall says nothing new, so count the degrees across it.
    across = [
        normals[:, list(o)].prod(axis=1) if o != LAPLACIAN else 1 + 0 * normals[:, 0]
        for o in orders
    ]
    degrees = np.array([degree_of(o) for o in orders])
    symbols = (slopes * np.transpose(across)[:, None]) @ (degrees[:, None] == np.unique(degrees))
    symbols *= np.abs(symbols) > 1e-6 * np.abs(slopes).max(axis=2, keepdims=True)
    count = rank(symbols)[on_wall := normals[:, list(domain.space)].any(axis=1)]
    crowded = count > max(1, (order + 1) // 2)
    if crowded.sum() >= OVERLAP and count.all():
        i = np.flatnonzero(on_wall)[crowded.argmax()]
        terms = dict.fromkeys(found[row].term for row in np.flatnonzero(symbols[i].any(axis=1)))
        raise ProblemError(
            f"{' and '.join(terms)}: {problem.outputs[0]} has too many conditions "
            f"{place_of(structure, points[i], normals[i])}. At {domain.describe(points[i])} it has "
            f"{count[crowded.argmax()]}, but its order is {order}. {WHERE} Give each its own "
            "part, or remove one. To fix a free constant, use Point."
        )


def _both_ends(count: np.ndarray) -> np.ndarray:
    return count + np.roll(count, len(count) // 2)


def place_of(structure: Structure, point: np.ndarray, normal: np.ndarray) -> str:
    domain = structure.problem.domain
    if not normal[list(domain.space)].any():
        return f"at the {'start' if normal.sum() < 0 else 'end'}"
    return f"on {[*domain.parts_at(point, normal), 'the boundary'][0]}"


def _shown(value: float, typical: float) -> str:
    return f"{value if abs(value) > 1e-9 * typical else 0:.6g}"
