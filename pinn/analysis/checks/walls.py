"""Walls with no condition, which finite elements would take to be insulated or free."""

import numpy as np

from ...geometry.regions import low_discrepancy
from ...notation.expression import LAPLACIAN, Order, degree_of
from ..structure import Structure
from .dependence import probe_at
from .excess import OVERLAP
from .sides import holds_at, opposite_points

DIRECTIONS = 16  # in which the equations are tried for ellipticity
NAMED = 48  # bare points, whose parts are looked up
INSET = 1e-6  # of the domain: how far inside a wall its coefficients are looked at again
SWEPT = 30.0  # a Péclet number from which an outflow's condition shapes only a thin layer


@np.errstate(all="ignore")
def bare_wall(structure: Structure) -> str | None:
    """What says that equations of the second order, elliptic in space, lack a wall's condition."""
    problem, domain, system = structure.problem, structure.problem.domain, structure.system
    is_ordinary = len(domain.space) + (domain.time is not None) < 2
    if is_ordinary or system.is_divided or structure.formulas or not _is_local(structure):
        return None
    points, normals = opposite_points(domain)
    counts = np.zeros(len(points), int)
    for group in system.groups:
        if group.kind in ("boundary", "section"):
            counts += len(group.rows) * holds_at(group, points, normals)
    repeats = sorted(set[int]().union(*problem.periodic.values()))
    is_wall = normals[:, list(domain.space)].any(axis=1) & (np.abs(normals[:, repeats]) < 1).all(1)
    is_bare = is_wall & (counts == 0)
    # Extra conditions on one wall may stand in for those of another, as in a Cauchy problem.
    if not is_bare.any() or (counts[is_wall] > len(problem.outputs)).any():
        return None
    is_bare &= domain.boundary().holds(points, normals)  # no test can tell of a very thin slit
    if (is_bare := is_bare & _needs_condition(structure, points, normals)).sum() < OVERLAP:
        return None
    some = np.random.default_rng(0).permutation(np.flatnonzero(is_bare))[:NAMED]
    places = zip(points[some], normals[some], strict=True)
    names = sorted({name for own in places for name in domain.parts_at(*own)[:1]})
    return (
        f"No condition holds on all or some of {', '.join(names[:8]) or 'the boundary'}, such as "
        f"at {domain.describe(points[is_bare][0])}, so many solutions fit. A wall is not insulated "
        f"or free unless you say so: add Neumann(..., {problem.fields[0].name}=0.0) for no flux, "
        "Boundary for a traction, or Dirichlet. Data may take their place."
    )


def _is_local(structure: Structure) -> bool:
    """Whether each condition is of one place, on a wall or at one moment."""
    time = structure.problem.domain.time
    return all(
        group.kind == "periodic"
        or (group.expression.is_local and (group.kind != "section" or time in group.region.fixed))
        for group in structure.system.groups
    )


def _needs_condition(structure: Structure, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """By point of a wall. A coefficient that vanishes or is infinite there acts as a condition.

    Rounding may hide the one on the wall itself, and a guard the other, but not just inside it.
    """
    domain = structure.problem.domain
    inside = points - INSET * normals * (domain.upper - domain.lower)
    on, near = (_diffusions(structure, own, normals) for own in (points, inside))
    return np.asarray(((on > near / 2) & (near > 0)).all(axis=1))


def _diffusions(structure: Structure, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """[point, row], along the normals. Zero unless they are elliptic, and outweigh the drift."""
    domain, scales = structure.problem.domain, structure.scales
    orders, widths = structure.system.groups[0].expression.orders, domain.upper - domain.lower
    probe = probe_at(structure.probe, {0: (points, normals)})
    jet = probe.jet(0, scales.offset, scales.scale)
    slopes = probe.response(0, jet, structure.varied_parameters(0.3)).by_jet[:, :, 0]
    if slopes.shape[1] != slopes.shape[3] or max(map(degree_of, orders)) != 2:
        return np.zeros((len(points), 1))

    def symbol(directions: np.ndarray, degree: int) -> np.ndarray:
        """[point, row, output], of the derivatives of that degree in space."""

        def part(order: Order) -> np.ndarray:
            if degree_of(order) != degree or not set(order) <= {*domain.space, *LAPLACIAN}:
                return np.zeros(len(points))
            waves = directions**2 if order == LAPLACIAN else directions[:, list(order)]
            return np.asarray(waves.sum(axis=1) if order == LAPLACIAN else waves.prod(axis=1))

        return np.asarray(np.einsum("proj,op->prj", slopes, list(map(part, orders))))

    is_space = np.isin(range(len(widths)), domain.space)
    others = np.vstack(
        [np.eye(len(widths))[is_space], low_discrepancy(DIRECTIONS, len(widths)) - 0.5]
    )
    directions = [normals, *(0 * normals + own * is_space / widths for own in others)]
    signs = np.array([np.linalg.slogdet(np.nan_to_num(symbol(own, 2)))[0] for own in directions])
    is_elliptic = (signs == signs[0]).all(axis=0) & (signs[0] != 0)
    drift, spread = (np.abs(symbol(normals, degree)) @ scales.scale for degree in (1, 2))
    across = (np.abs(normals) @ widths)[:, None]
    is_firm = (drift * across < SWEPT * spread).all(axis=1)
    is_firm &= is_elliptic & np.isfinite(slopes).all(axis=(1, 2, 3))
    return np.where(is_firm[:, None], spread, 0)
