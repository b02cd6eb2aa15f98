"""How many conditions the edges of subdomains take, and how many they have."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...geometry import Domain
from ..problem import Problem
from ..terms import Interface
from .placement import fields_here, trial_points
from .system import Group, System

CROSSINGS, HALVINGS = 256, 24
STEP = 1e-4  # of a line or an axis: past the slack that a domain leaves for rounding
STRAY = 0.02  # the share of crossings that may fall where three subdomains meet


class Gap(NamedTuple):
    """A place where fields end, with too few conditions."""

    point: np.ndarray
    fields: list[str]
    needed: int
    given: int
    is_sure: bool  # equations of the first order may need none, by the direction of their flow


def gaps(system: System) -> list[Gap]:
    domains = dict.fromkeys(system.problem.subdomains.values())
    return [gap for domain in domains for gap in _gaps_around(system, domain)]


def _gaps_around(system: System, domain: Domain) -> Iterator[Gap]:
    problem = system.problem
    inner, outer = _crossings(problem, domain)
    if not len(inner):
        return
    ends = problem.absent(inner) != problem.absent(outer)  # [crossing, output]
    sure, likely = _needed(system, domain, inner, outer, ends)
    given = sum((_given(problem, g, inner, outer, ends) for g in system.groups), 0 * sure)
    for needed, is_sure in ((sure, True), (likely, False)):
        if (short := given < needed).mean() > STRAY:
            i = np.flatnonzero(short)[short.sum() // 2]
            fields = [name for name, columns in problem.columns.items() if ends[i, columns].any()]
            yield Gap(inner[i], fields, int(needed[i]), int(given[i]), is_sure)
            return


def _crossings(problem: Problem, domain: Domain) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of points, just inside and just outside a subdomain, by bisection."""
    homes = [problem.domain, *problem.subdomains.values()]
    others = np.concatenate([trial_points(problem, home.interior()) for home in homes])
    others = others[~domain.contains(others)]
    if not len(others):
        return others, others
    random = np.random.default_rng(0)
    low = start = random.choice(trial_points(problem, domain.interior()), CROSSINGS)
    high = random.choice(others, CROSSINGS)
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        inside = domain.contains(middle)[:, None]
        low, high = np.where(inside, middle, low), np.where(inside, high, middle)
    low = low + 10 * STEP * (start - low)
    # A line may leave through the outer boundary, or graze the edge.
    beyond = high + (high - low) / 10
    kept = domain.contains(low) & problem.domain.contains(beyond) & ~domain.contains(beyond)
    return low[kept], beyond[kept]


def _needed(
    system: System, domain: Domain, inner: np.ndarray, outer: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Half the order of the equations on each side, along the axes that cross the edge."""
    problem, space = system.problem, system.problem.domain.space
    counts = np.zeros((2, len(inner), len(space)), int)
    in_space = [group.orders(problem)[..., space].clip(0) for group in system.equations]
    for side in (inner, outer):
        by_row = [
            group.domain.contains(side)[:, None, None, None] * own
            for group, own in zip(system.equations, in_space, strict=True)
        ]
        orders = np.concatenate(by_row, axis=1) * ends[:, None, :, None]  # [_, row, output, axis]
        rows, outputs = orders.max(axis=2), orders.max(axis=1)
        counts[0] += np.minimum((rows // 2).sum(axis=1), (outputs // 2).sum(axis=1))
        counts[1] += np.minimum(rows.sum(axis=1), outputs.sum(axis=1)) // 2
    steps = (np.eye(len(domain.axes)) * 100 * STEP * (domain.upper - domain.lower))[list(space)]
    crosses = np.transpose([domain.contains(outer + s) | domain.contains(outer - s) for s in steps])
    sure, likely = np.where(crosses, counts, counts.max()).min(axis=2) * crosses.any(axis=1)
    return sure, likely


def _given(
    problem: Problem, group: Group, inner: np.ndarray, outer: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """By crossing, the rows of a group that hold there and speak of a field that ends there."""
    count = np.zeros(len(inner), int)
    if group.kind not in ("interface", "section"):
        return count
    for name, expression in group.terms.items():
        if isinstance(term := problem.terms[name], Interface):
            a, b = problem.piece(term.a), problem.piece(term.b)
            holds = a.contains(inner) & b.contains(outer) | b.contains(inner) & a.contains(outer)
        else:  # a Point, whose slice may lie along the edge
            points, space = trial_points(problem, group.region), problem.domain.space
            fixed = [axis for axis in space if not np.ptp(points[:, axis])]
            between = (inner - points[0]) * (outer - points[0]) <= 0
            holds = between[:, fixed].all(axis=1) & bool(fixed)
        outputs = [i for f in fields_here(problem, expression) for i in problem.columns[f].flat]
        count += (holds & ends[:, outputs].any(axis=1)) * group.rows.count(name)
    return count
