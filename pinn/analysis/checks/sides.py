"""What the conditions say at pairs of points on the sides of the domain, the ends of time too."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ...geometry import Domain
from ...geometry.regions import low_discrepancy
from ...notation.expression import Order
from ...problem.lowering import Group
from ..probe import POINTS
from ..structure import Structure
from .dependence import probe_at
from .jumps import KINKS, nodes_can_jump

PAIRS = POINTS // 2  # point i is paired with point i + PAIRS
Side = tuple[int, int]  # an axis, and the sign of the outward normal


@dataclasses.dataclass(frozen=True)
class Condition:
    """One row of a term. It says nothing at the points where the term does not hold."""

    term: str
    kind: str
    orders: tuple[Order, ...]
    slopes: np.ndarray  # [point, order, output], for typical changes of the jet
    # For each derivative of an output that the row alone fixes, its value by point, or else NaN.
    values: dict[tuple[Order, int], np.ndarray]


def on_sides(domain: Domain, sides: Sequence[Side]) -> tuple[np.ndarray, np.ndarray]:
    """Points of the unit cube, with their normals. Those of a pair agree along the other axes."""
    unit = np.tile(low_discrepancy(PAIRS, len(domain.axes)), (2, 1))
    axes, signs = np.transpose(sides)
    normals = np.eye(len(domain.axes))[axes] * signs[:, None]
    return np.where(normals == 0, unit, normals > 0), normals


def opposite_points(domain: Domain) -> tuple[np.ndarray, np.ndarray]:
    """Pairs that face each other across a box, with their normals. A shape's are in no order."""
    axes = np.resize(time_first(domain), PAIRS)
    unit, normals = on_sides(domain, [(axis, sign) for sign in (-1, 1) for axis in axes])
    points = placed(domain, unit)
    if domain.is_box:
        return points, normals
    space, on_wall = np.array(domain.space), np.tile(axes != domain.time, 2)
    for rows, region in ((on_wall, domain.boundary()), (~on_wall, domain.interior())):
        if rows.any() and region.pieces:
            found = region.spread(rows.sum(), len(domain.axes))
            points[np.ix_(rows, space)], normals[np.ix_(rows, space)] = (a[:, space] for a in found)
    return points, normals


def time_first(domain: Domain) -> list[int]:
    """The axes with sides, in the order that matters if there are too many to try them all."""
    return [*([] if domain.time is None else [domain.time]), *domain.space]


def placed(domain: Domain, unit: np.ndarray) -> np.ndarray:
    return domain.lower * (1 - unit) + domain.upper * unit


def conditions(
    structure: Structure,
    points: np.ndarray,
    normals: np.ndarray,
    selected_at: np.ndarray | None = None,
) -> list[Condition]:
    """Predicates are tried at `selected_at`, if that is given, in place of the points."""
    groups = {
        g: group
        for g, group in enumerate(structure.system.groups)
        if group.kind in ("boundary", "section")
        and group.expression.orders
        and group.expression.is_local
    }
    probe = probe_at(structure.probe, dict.fromkeys(groups, (points, normals)))
    offset, scale = structure.scales.offset, structure.scales.scale
    jets = probe.jets(offset, scale), probe.jets(offset, -scale / 2)
    responses = (
        probe(jets[0], structure.problem.values),
        probe(jets[1], structure.varied_parameters(0.3)),
    )
    found = []
    for g, group in groups.items():
        holds = holds_at(group, points if selected_at is None else selected_at, normals)
        orders, units = group.expression.orders, probe.units(group, scale)
        for row, term in enumerate(group.rows):
            slopes = np.array([r[g].by_jet[:, row, 0] for r in responses])
            residuals = np.array([r[g].residual[:, row] for r in responses])
            usable = holds & np.isfinite(slopes).all(axis=(0, 2, 3))
            slopes = np.where(usable[:, None, None], slopes, 0)
            linear = np.allclose(slopes[0], slopes[1], rtol=1e-9, atol=0)
            if not linear and nodes_can_jump(group.expression, KINKS):
                continue  # perhaps an inequality, which fixes nothing
            alone = linear & (np.count_nonzero(slopes[0], axis=(1, 2)) == 1)
            values = {}
            for o, output in np.argwhere(slopes[0, alone].any(axis=0)).tolist():
                entries = np.array([jet[g][:, 0, o, output] for jet in jets])
                first, second = entries - residuals / slopes[:, :, o, output]
                fixed = alone & (np.abs(first - second) < 1e-6 * units[o, output])
                values[orders[o], output] = np.where(fixed, first, np.nan)
            found.append(Condition(term, group.kind, orders, slopes[0] * units, values))
    return found


def rivals(
    found: Sequence[Condition],
) -> Iterator[tuple[Condition, Condition, tuple[Order, int]]]:
    """Pairs of conditions, either way round and each with itself, that fix the same quantity."""
    fixing: dict[tuple[Order, int], list[Condition]] = {}
    for condition in found:
        for quantity in condition.values:
            fixing.setdefault(quantity, []).append(condition)
    for quantity, some in fixing.items():
        yield from ((a, b, quantity) for a, b in itertools.product(some, repeat=2))


def holds_at(group: Group, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    if group.selection is not None:
        return group.selection.holds(points, normals)
    fixed = group.region.fixed
    is_across = ((normals != 0) == np.isin(range(points.shape[1]), list(fixed))).all(axis=1)
    is_across &= group.domain.contains(points)
    return is_across & (points[:, list(fixed)] == list(fixed.values())).all(axis=1)
