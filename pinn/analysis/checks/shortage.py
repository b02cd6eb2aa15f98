"""Too few conditions to single out a solution."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...problem.lowering.orders import ABSENT
from ...problem.terms import Optimality
from ..probe import POINTS
from ..structure import Structure
from .dependence import (
    by_degree,
    matching,
    nodes_by_term,
    probe_at,
    rank,
    reads,
    trials,
)
from .outlets import short_side
from .walls import bare_wall


class _Row(NamedTuple):
    """Of a condition."""

    outputs: np.ndarray  # whether it may depend on each
    sides: set[tuple[int, int]]  # (axis, sign); a sign of zero is a place that a section fixes


def shortage(structure: Structure) -> str | None:
    """What says that the problem has too few conditions, if it does."""
    system = structure.system
    if any(isinstance(term, Optimality) for term in structure.problem.equations):
        return None  # each condition that the fields lack has become one on the adjoints
    # Data stand in for conditions, and so may an equation that has them built in.
    if structure.has_fitted_terms or not all(
        g.expression.orders and g.expression.is_local for g in system.equations
    ):
        return None
    found = (m for e in range(len(system.equations)) for m in _shortages(structure, e))
    return next(found, None) or short_side(structure) or bare_wall(structure)


def _shortages(structure: Structure, e: int) -> Iterator[str]:
    """Of the equations in group `e`."""
    problem, domain, groups = structure.problem, structure.problem.domain, structure.system.groups
    enters = [
        np.any([(np.nan_to_num(r.by_jet) != 0).any(axis=(0, 2, 3)) for r in responses], axis=0)
        for responses in trials(structure, structure.probe)
    ]
    rows = [
        _Row(outputs | ~outputs.any(), _sides(structure, g))
        for g, group in enumerate(groups)
        if group.kind in ("boundary", "interface", "section")
        for outputs in enters[g]
    ]
    fields = [field.name for field in problem.fields for _ in range(field.size)]
    for equations, outputs in _systems(structure, e):
        equations = equations & enters[e].any(axis=1)
        if equations.sum() != len(outputs):
            continue
        own = [row for row in rows if row.outputs[outputs].any()]
        bare = np.array([not any(row.outputs[output] for row in own) for output in outputs])
        terms = ", ".join(dict.fromkeys(np.array(groups[e].rows)[equations]))
        axes = [] if domain.time is None or _is_sideways(own, outputs) else [domain.time]
        for axis in axes + list(domain.space) * bool(bare.any()):
            if any(axis in problem.periodic[fields[output]] for output in outputs):
                continue
            given = [row for row in own for along, _ in row.sides if along == axis]
            orders = _short_orders(structure, e, axis, enters[e], equations, outputs, len(given))
            if orders is None:
                continue
            label = domain.labels[axis]
            if axis == domain.time:
                counts = [sum(row.outputs[output] for row in given) for output in outputs]
                k = np.argmax(orders - counts)
                field = fields[outputs[k]]
                keys = (f"{field}_{label * n}" if n else field for n in range(orders[k]))
                yield (
                    f"{terms}: too few initial conditions. It takes {orders.sum()} and has "
                    f"{len(given)}, since {problem.outputs[outputs[k]]} is of order {orders[k]} "
                    f"in {label}. Give Initial({', '.join(f'{key}=...' for key in keys)}), or else "
                    "Final, Point, Periodic or Data in their place."
                )
            elif (lacking := bare & (orders >= (1 if bare.all() else 2))).any():
                k = lacking.argmax()
                yield (
                    f"{terms}: {problem.outputs[outputs[k]]} is of order {orders[k]} in {label} "
                    f"but has no condition along it, so many solutions fit. Add one, such as "
                    f"Dirichlet({fields[outputs[k]]}=...), Neumann or Periodic, or give Data."
                )


def _systems(structure: Structure, e: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows of the equations and the outputs, for each set of coupled fields."""
    group, columns = structure.system.groups[e], structure.problem.columns
    used = {name: {r.field for r in reads(nodes)} for name, nodes in nodes_by_term(group).items()}
    systems: list[set[str]] = []
    for fields in filter(None, used.values()):
        joined = fields.union(*(system for system in systems if system & fields))
        systems = [system for system in systems if not system & fields] + [joined]
    return [
        (
            np.array([bool(used[name] & system) for name in group.rows]),
            np.sort(np.concatenate([columns[field].ravel() for field in system])),
        )
        for system in systems
    ]


def _sides(structure: Structure, g: int) -> set[tuple[int, int]]:
    group, normals = structure.system.groups[g], structure.probe.samples[g][1]
    if group.kind == "interface":  # it faces both ways
        return {(a, sign) for a in np.flatnonzero(normals.any(axis=0)).tolist() for sign in (-1, 1)}
    if group.kind == "boundary":
        return {(a, int(np.sign(normals[i, a]))) for i, a in np.argwhere(normals).tolist()}
    return {(axis, 0) for axis in group.region.fixed}


def _is_sideways(rows: list[_Row], outputs: np.ndarray) -> bool:
    """Whether a lone field is marched in space, from two conditions on one side."""
    sides = [side for row in rows for side in row.sides]
    one_sided = (sides.count((a, sign)) > 1 and (a, -sign) not in sides for a, sign in sides)
    return len(outputs) == 1 and any(one_sided)


def _short_orders(
    structure: Structure,
    e: int,
    axis: int,
    enters: np.ndarray,
    equations: np.ndarray,
    outputs: np.ndarray,
    given: int,
) -> np.ndarray | None:
    """The order of each output along an axis, if their sum is surely more than `given`."""
    slopes = _slopes(structure, e, axis)[:, equations][..., outputs]
    # A coefficient that vanishes or blows up, as at the centre of a sphere, acts as a condition.
    least = 1e-9 * np.abs(slopes).max(axis=0)
    firm = (slopes > least).all(axis=0) | (slopes < -least).all(axis=0)
    orders = (firm * np.arange(firm.shape[1])[:, None]).max(axis=1)
    orders = np.where(enters[equations][:, outputs], orders, ABSENT)
    highest = orders.max(axis=0).clip(0)
    if highest.sum() <= given or (matched := matching(orders)) is None or matched.sum() <= given:
        return None
    # If the highest derivatives cancel between equations, the true order is lower than it looks.
    leading = np.nan_to_num(slopes[-1][:, highest, np.arange(len(outputs))]) * (highest > 0)
    return matched if rank(leading) >= np.count_nonzero(matched) else None


def _slopes(structure: Structure, e: int, axis: int) -> np.ndarray:
    """[point, row, degree, output] of the equations for one jet, out to both ends of the axis."""
    group, scales = structure.system.groups[e], structure.scales
    domain = group.domain
    points, tags = (array.copy() for array in structure.probe.samples[e])
    points[: POINTS // 4, axis] = np.resize([domain.lower[axis], domain.upper[axis]], POINTS // 4)
    probe = probe_at(structure.probe, {e: (points, tags)})
    jets = probe.jets(scales.offset + scales.scale / 2, scales.scale / 4)
    jets[e] = np.broadcast_to(jets[e][0], jets[e].shape)
    slopes = probe(jets, structure.varied_parameters(0.3))[e].by_jet[:, :, 0]
    slopes = slopes * probe.units(group, scales.scale)
    return by_degree(structure.problem, group.expression.orders, slopes, axis)
