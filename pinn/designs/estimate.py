"""The error of a design at the worst values of its ranges."""

import dataclasses
import functools
from collections.abc import Mapping

import jax
import numpy as np

from ..core.chunks import in_chunks
from ..estimate.maps import ErrorMap, modulo, sample
from ..problem.sweeps import values_at
from ..results.evaluation import outputs_at
from ..results.result import Result
from ..spaces.morph import Morph
from .grid import Grid, Index, Place, at_level

Members = Mapping[Index, Result]
POINTS = 4096
LEAST_SPREAD = 1e-3  # of the largest over the ranges


@dataclasses.dataclass(frozen=True)
class Estimate:
    """Each error is over the field's spread at the same values, and the largest over the ranges."""

    errors: np.ndarray  # by field
    terms: np.ndarray  # by term of the frontier: its part in the error of interpolating
    members: np.ndarray  # by member: its part in the members' errors
    interpolation: float
    solves: float  # the members' errors, together

    @property
    def worst(self) -> float:
        return float(np.where(np.isnan(self.errors), np.inf, self.errors).max())


def estimate(
    grid: Grid,
    members: Members,
    misses: Mapping[Index, np.ndarray],
    tests: Mapping[Place, np.ndarray],
    fields: list[str],
) -> Estimate:
    """`misses` has the surpluses of the grid, and `tests` those of solves that are not in it."""
    own = [members[index] for index in grid.indices]
    spreads = np.array([[each.stats["spreads"][name] for name in fields] for each in own])
    errors = spreads * [[each.error_estimates[name] for name in fields] for each in own]
    least = np.maximum(spreads.min(axis=0), LEAST_SPREAD * spreads.max(axis=0))
    terms = grid.terms(np.vstack([*tests, grid.trials]))
    shares = terms @ grid.combination
    units = np.maximum(shares @ spreads, least)[:, None]  # [place, 1, field]

    frontier = terms[:, [grid.indices.index(index) for index in grid.frontier], None]
    by_term = np.abs(frontier) * [_envelope(index, misses) for index in grid.frontier] / units
    between = np.linalg.norm(by_term, axis=1)
    for test, unit in zip(tests.values(), units, strict=False):
        between = np.maximum(between, test / unit)
    # Members with like boxes err alike, and others do so independently.
    by_member = shares[..., None] * errors / units
    solves = np.maximum(np.linalg.norm(by_member, axis=1), np.abs(by_member.sum(axis=1)))
    parts = by_term.max(axis=(0, 2)), np.abs(by_member).max(axis=(0, 2))
    return Estimate((between + solves).max(axis=0), *parts, between.max(), solves.max())


def _envelope(index: Index, misses: Mapping[Index, np.ndarray]) -> np.ndarray:
    """A surplus, or what the last few before it would have fallen to at their mean rate.

    If the solution is rough near one end of a range, only every fourth point or so shows it.
    """
    found = misses[index]
    for axis, level in enumerate(index):
        if level > 2:
            line = np.array([misses[at_level(index, axis, k)] for k in range(level, 0, -1)])
            rate = (line[0] / (line.max(axis=0) + 1e-300)) ** (1 / (level - 1))
            found = np.max([found, *(own * rate**k for k, own in enumerate(line[:4]))], axis=0)
    return found


def doubts(grid: Grid, misses: Mapping[Index, np.ndarray]) -> np.ndarray:
    """[2, term]: multiples of the terms, whose sums are each like the error of interpolating.

    The first is the frontier. Since a quantity may not feel that by chance, the second is the
    terms just below it, at its size.
    """
    found = np.zeros((2, len(grid.indices)))
    for index in grid.frontier:
        found[0, grid.indices.index(index)], axis = 1, int(np.argmax(index))
        if index[axis] > 1 and misses.keys() >= set(grid.indices):
            below = at_level(index, axis, index[axis] - 1)
            ratio = _envelope(index, misses) / (misses[below] + 1e-300)
            found[1, grid.indices.index(below)] = min(ratio.max(), 1)
    return found


def miss(
    grid: Grid, members: Members, morph: Morph, place: Place, target: Result, fields: list[str]
) -> np.ndarray:
    """By field: how far the solution at a place is from what `Design` makes of a grid's members."""
    problem, found = target.problem, {}
    if not grid.indices:
        return np.full(len(fields), np.inf)
    shares = grid.terms(np.array([place]))[0] @ grid.combination
    values, free = list(values_at(grid.ranges, np.array(place)).values()), map_of(target).free
    for domain in problem.outputs_by_domain:
        points, levels = sample(domain, free)
        points = points if free else domain.interior().spread(POINTS, len(domain.axes))[0]
        starts = np.hstack([points, np.tile(values, (len(points), 1))])
        ends = (np.tile(list(grid.values(own).values()), (len(points), 1)) for own in grid.indices)
        images = [carried(morph, starts, own) for own in ends]
        shift = points - np.tensordot(shares, images, 1)
        gap = outputs_at(target.network, points)
        for index, share, image in zip(grid.indices, shares, images, strict=True):
            gap = gap - share * outputs_at(members[index].network, image + shift)
        gap = modulo(gap, free, levels)
        for name in (name for name in fields if problem.domain_of(name) is domain):
            own = gap[:, problem.columns[name].ravel()]
            power = 1 if name in target.stats["norms"] else 2
            found[name] = np.mean(np.linalg.norm(own, axis=1) ** power) ** (1 / power)
    return np.array([found[name] for name in fields])


def map_of(member: Result) -> ErrorMap:
    assert isinstance(member._error_map, ErrorMap)
    return member._error_map


def carried(morph: Morph, points: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.asarray(in_chunks(functools.partial(_carried, morph), points, values))


@jax.jit
def _carried(morph: Morph, points: jax.Array, values: jax.Array) -> jax.Array:
    return jax.vmap(morph)(points, values)
