"""The number of conditions on each side of a flow, which must be that of its velocities."""

from collections.abc import Iterator

import numpy as np

from ..structure import Structure
from .dependence import rank
from .excess import OVERLAP, place_of
from .sides import conditions, opposite_points

TRACTION = "Boundary(..., lambda u, v, p, normal: mu * dn(jnp.array([u, v])) - p * normal)"


@np.errstate(all="ignore")
def short_side(structure: Structure) -> str | None:
    """What says that one has too few, unless those of another may stand in for them."""
    found = list(_counts(structure))
    for place, count, needed in found:
        if count < needed and all(own <= needed for _, own, _ in found):
            return (
                f"The flow has {count} condition(s) {place}, and needs {needed}, so many solutions "
                "fit. At an open end, give the pressure and the velocity along that end, as in "
                f"Dirichlet(..., p=0.0, v=0.0); or else the traction, as in {TRACTION}."
            )
    return None


@np.errstate(all="ignore")
def crowded_side(structure: Structure) -> str | None:
    """What says that one has more than a flow can meet, but by chance."""
    for place, count, needed in _counts(structure):
        if count > needed:
            return (
                f"The flow has {count} conditions {place}, and can meet only {needed}. Leave one "
                f"out, or at an open end give the traction alone, as in {TRACTION}."
            )
    return None


def _counts(structure: Structure) -> Iterator[tuple[str, int, int]]:
    """A place for each number of conditions that occurs, that number, and the one needed."""
    problem, domain = structure.problem, structure.problem.domain
    if structure.system.is_divided or not structure.multipliers.any():
        return
    _, multipliers, velocities = structure.saddles[0]
    points, normals = opposite_points(domain)
    found = conditions(structure, points, normals)
    rows = [own.slopes[..., velocities | multipliers] for own in found]
    orders = list(dict.fromkeys(order for own in found for order in own.orders))
    slopes = np.zeros((len(points), len(rows) + 1, len(orders) + 1, (velocities | multipliers).sum()))
    for k, (own, row) in enumerate(zip(found, rows, strict=True)):
        slopes[:, k, list(map(orders.index, own.orders))] = row
    counts = rank(slopes.reshape(*slopes.shape[:2], -1))
    repeats = sorted(set[int]().union(*problem.periodic.values()))
    is_wall = normals[:, list(domain.space)].any(axis=1) & (np.abs(normals[:, repeats]) < 1).all(1)
    for count in np.unique(counts[is_wall]).tolist():
        if len(here := np.flatnonzero(is_wall & (counts == count))) >= OVERLAP:
            yield place_of(structure, points[here[0]], normals[here[0]]), count, velocities.sum()
