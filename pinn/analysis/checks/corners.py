"""Given values that disagree where two sides meet, so that no smooth field has them all."""

import itertools

import numpy as np

from ...core.errors import warn
from ...geometry import Domain
from ..structure import Structure
from .sides import PAIRS, conditions, on_sides, placed, rivals, time_first

MISMATCH = 1e-2  # of the field's scale
# Of an axis' length, from the corner. A value is taken as a limit, and a predicate is tried past
# any slack that it leaves for rounding.
VALUE_AT, SELECTED_AT = 1e-12, 1e-4


def check_corners(structure: Structure) -> None:
    problem, domain = structure.problem, structure.problem.domain
    if (found := _of_box(domain) if domain.is_box else _of_shape(domain)) is None:
        return
    corners, away, normals = found
    points, selected_at = (corners + gap * away for gap in (VALUE_AT, SELECTED_AT))
    # The lid of a cavity is meant as it is, and the solution's message tells of it.
    warned = {i for own in structure.saddles for i in np.flatnonzero(own.velocities).tolist()}
    for a, b, (order, output) in rivals(conditions(structure, points, normals, selected_at)):
        first, second = a.values[order, output][:PAIRS], b.values[order, output][PAIRS:]
        gap = np.nan_to_num(np.abs(first - second)) / structure.scales.scale[output]
        if order or output in warned or gap.max() <= MISMATCH:
            continue
        warned.add(output)
        i = gap.argmax()
        shown = [
            v if abs(v) > 1e-6 * abs(first[i] - second[i]) else 0 for v in (first[i], second[i])
        ]
        warn(
            f"{' and '.join(dict.fromkeys([a.term, b.term]))}: the values of "
            f"{problem.outputs[output]} disagree at the corner "
            f"{domain.describe(corners[i])}, where they are {shown[0]:.6g} and "
            f"{shown[1]:.6g}. The solution jumps there, so it will be less accurate nearby. If the "
            "jump is not meant, make the values agree, or blend one into the other."
        )


def _of_box(domain: Domain) -> tuple[np.ndarray, ...] | None:
    """In pairs: a corner, the way along one of its sides, and the normal of that side."""
    corners = (
        ((a, p), (b, q))
        for a, b in itertools.combinations(time_first(domain), 2)
        for p, q in itertools.product((-1, 1), repeat=2)
    )
    pairs = list(itertools.islice(itertools.cycle(corners), PAIRS))
    if not pairs:
        return None
    unit, normals = on_sides(domain, [pair[k] for k in (0, 1) for pair in pairs])
    towards = np.roll(normals, PAIRS, axis=0)
    unit = np.where(towards == 0, unit, towards > 0)
    return placed(domain, unit), -towards * (domain.upper - domain.lower), normals


def _of_shape(domain: Domain) -> tuple[np.ndarray, ...] | None:
    """Where the walls meet the ends of time and, in the plane, each other."""
    if not (walls := domain.boundary()).pieces:
        return None
    size, pairs = domain.upper - domain.lower, []
    points, normals = walls.spread(PAIRS, len(size))
    if (time := domain.time) is not None:
        sign = np.outer(np.resize([-1, 1], PAIRS), np.arange(len(size)) == time)
        ends = np.where(sign == 0, points, placed(domain, sign > 0))
        pairs.append([(ends, -sign * size, normals), (ends, -normals * size, sign)])
    if len(domain.space) == 2:
        ends, away, normals = domain.body.ends
        ends = np.where(np.isin(range(len(size)), domain.space), ends, domain.middle)
        order = np.lexsort((ends / size).round(8).T)
        meet = (np.abs(np.diff(ends[order], axis=0)) < 1e-8 * size).all(axis=1)
        pairs.append([(ends[i], away[i], normals[i]) for i in (order[:-1][meet], order[1:][meet])])
    if not (count := sum(len(pair[0][0]) for pair in pairs)):
        return None
    chosen = np.resize(np.random.default_rng(0).permutation(count), PAIRS)
    sides = [
        [np.concatenate(a)[chosen] for a in zip(*side, strict=True)]
        for side in zip(*pairs, strict=True)
    ]
    return tuple(map(np.concatenate, zip(*sides, strict=True)))
