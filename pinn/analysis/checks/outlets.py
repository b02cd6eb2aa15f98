"""The number of conditions on each side of a flow, which must be that of its velocities."""

from collections.abc import Iterator

import numpy as np

from ...core.errors import warn
from ...notation.expression import Order
from ..structure import Structure
from .dependence import rank
from .excess import OVERLAP, place_of
from .sides import conditions, opposite_points

TRACTION = "Boundary(..., lambda u, v, p, normal: mu * dn(jnp.array([u, v])) - p * normal)"


def check_outlets(structure: Structure) -> None:
    if not structure.has_fitted_terms and (place := loose_side(structure)):
        warn(
            f"Nothing holds the pressure or the velocity {place}. That leaves open how a flow "
            "divides between outlets, and only a deep network can solve it, which is far slower. "
            f"Add the pressure there, or give the traction, as in {TRACTION}."
        )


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


@np.errstate(all="ignore")
def loose_side(structure: Structure) -> str | None:
    """A place where nothing holds the pressure, nor the flow through the wall."""
    for points, normals, slopes, orders in _on_walls(structure):
        _, multipliers, velocities = structure.saddles[0]
        values = slopes[:, :, orders.index(())][..., velocities].any(axis=(1, 2))
        is_loose = ~values & ~slopes[..., multipliers].any(axis=(1, 2, 3))
        if (is_loose := is_loose & slopes.any(axis=(1, 2, 3))).sum() >= OVERLAP:
            return place_of(structure, points[is_loose][0], normals[is_loose][0])
    return None


def _counts(structure: Structure) -> Iterator[tuple[str, int, int]]:
    """A place for each number of conditions that occurs, that number, and the one needed."""
    for points, normals, slopes, _ in _on_walls(structure):
        counts, needed = rank(slopes.reshape(*slopes.shape[:2], -1)), structure.saddles[0][2].sum()
        for count in np.unique(counts).tolist():
            if len(here := np.flatnonzero(counts == count)) >= OVERLAP:
                yield place_of(structure, points[here[0]], normals[here[0]]), count, needed


def _on_walls(
    structure: Structure,
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, list[Order]]]:
    """If it is a flow: points, normals, the conditions' slopes [point, row, order, output] by its
    velocities and pressures, and their orders.
    """
    problem, domain = structure.problem, structure.problem.domain
    if structure.system.is_divided or not structure.multipliers.any():
        return
    points, normals = opposite_points(domain)
    found, (_, multipliers, velocities) = (
        conditions(structure, points, normals),
        structure.saddles[0],
    )
    orders = list(dict.fromkeys([(), *(order for own in found for order in own.orders)]))
    slopes = np.zeros((len(points), len(found) + 1, len(orders), len(velocities)))
    for k, own in enumerate(found):
        slopes[:, k, list(map(orders.index, own.orders))] = own.slopes * (velocities | multipliers)
    repeats = sorted(set[int]().union(*problem.periodic.values()))
    is_wall = normals[:, list(domain.space)].any(axis=1) & (np.abs(normals[:, repeats]) < 1).all(1)
    if is_wall.any():
        yield points[is_wall], normals[is_wall], slopes[is_wall], orders
