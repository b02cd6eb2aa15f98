"""A derivative taken across a jump. Its delta is lost, so a wrong answer has no residual."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...core.arrays import Array
from ...core.errors import ProblemError
from ...core.precision import precision
from ...core.quick_compile import UNOPTIMISED
from ...notation.expression import Expression
from ...problem.lowering import Group, Layout
from ...problem.lowering.scope import flat_residual
from ..search import Features
from ..structure import Structure
from .dependence import reads
from .jumps import STEPS, find_jumps, lines, magnitudes, nodes_can_jump
from .sides import conditions, opposite_points

LINES = 48  # for each operand
MOST_OPERANDS = 12  # with many axes, more would only be the same again
JUMP = 1e-4  # of the operand's size


class Crossing(NamedTuple):
    """A derivative that is taken across a jump."""

    term: str
    operand: Expression
    axis: int
    point: np.ndarray


@np.errstate(all="ignore")  # made-up fields may overflow
def check_coefficients(structure: Structure) -> None:
    domain = structure.problem.domain
    for term, _, axis, point in crossings(structure):
        label = domain.labels[axis]
        raise ProblemError(
            f"{term}: it takes a derivative along {label} of an expression that jumps at "
            f"{domain.describe(point)}. The derivative misses the jump, so a wrong answer "
            "would have no residual. Only a flux may jump, in a problem that local networks "
            "solve, so put all that jumps inside the one derivative of the flux, as in "
            f"d(k * d(u, {label}) - b, {label}). Otherwise give each material a "
            "Field(name, where=...), and join them with Interface. Or use the flux form: add a "
            f"field q for what is differentiated, as in q - k * d(u, {label}) and d(q, {label})."
        )


def crossings(structure: Structure, features: Features | None = None) -> Iterator[Crossing]:
    reached = functools.cache(lambda: _reached(structure))
    for group in structure.probe.groups[: len(structure.system.equations)]:
        written = dict.fromkeys(group.differentiated)
        suspects = [each for each in written if nodes_can_jump(each[1], STEPS)][:MOST_OPERANDS]
        for term, operand, axis in suspects:
            for starts, ends in _lines(features or structure.features, group, axis):
                for point in _jumps(structure, group, operand, axis, starts, ends, *reached()):
                    if not _is_joined(structure, operand, axis, point[axis]):
                        yield Crossing(term, operand, axis, point)


def _lines(features: Features, group: Group, axis: int) -> Iterator[tuple[np.ndarray, ...]]:
    """Their starts and ends: across the domain, and then across its narrow features."""
    yield (ends := lines(group.domain, [axis] * LINES))
    lower, upper, _ = features
    if len(rows := np.flatnonzero((upper - lower)[:, axis] < (ends[1] - ends[0])[0, axis] / 2)):
        rows = rows[np.arange(LINES) * len(rows) // LINES]
        shares = (np.array(ends) - group.domain.lower) / (group.domain.upper - group.domain.lower)
        shares[..., axis] = 3 * shares[..., axis] - 1
        yield tuple(lower[rows] + shares * (upper - lower)[rows])


def _jumps(
    structure: Structure,
    group: Group,
    operand: Expression,
    axis: int,
    starts: np.ndarray,
    ends: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> list[np.ndarray]:
    """Where an operand jumps, for made-up fields that rise from `low` to `high`."""
    problem, scales = structure.problem, structure.scales
    group = dataclasses.replace(group, expression=operand)
    # The same at every site, since two sites may be one place.
    pattern = np.random.default_rng(0).uniform(-1, 1, (LINES, 1, *structure.probe.shape(group)[1:]))
    jets = np.repeat(pattern * structure.probe.units(group, scales.scale), operand.count, axis=1)

    def measure(points: np.ndarray, line: np.ndarray) -> np.ndarray:
        jet = jets[line]
        if () in operand.orders:
            share = (points - starts[line])[:, axis] / (ends - starts)[line, axis]
            jet[:, :, operand.orders.index(())] = (low + share[:, None] * (high - low))[:, None]
        with precision("float64"):
            return np.asarray(_values(Layout.of(problem), operand, points, problem.values, jet))

    size = np.quantile(magnitudes(measure, starts, ends), 0.99, axis=0)
    least = np.where(size > 0, JUMP * size, np.finfo(float).tiny ** 0.5)
    points = np.reshape(
        [j.point for j in find_jumps(measure, starts, ends, least)], (-1, len(starts.T))
    )
    # A jump in a hole, or on its wall, is not crossed.
    step = 1e-4 * (ends - starts)[0]
    return list(points[group.domain.contains(points - step) & group.domain.contains(points + step)])


@functools.partial(jax.jit, compiler_options=UNOPTIMISED)
def _values(
    layout: Layout, operand: Expression, points: Array, parameters: Mapping[str, Any], jets: Array
) -> jax.Array:
    def one(point: Array, jet: Array) -> jax.Array:
        return flat_residual(layout.apply(operand, point, jnp.zeros_like(point), parameters, jet))

    return jax.vmap(one)(points, jets)


def _reached(structure: Structure) -> tuple[np.ndarray, np.ndarray]:
    """For each output, a range of values that the solution surely passes through."""
    given: list[list[float]] = [[] for _ in structure.problem.outputs]
    for condition in conditions(structure, *opposite_points(structure.problem.domain)):
        for (order, output), values in condition.values.items():
            given[output] += [] if order else values[np.isfinite(values)].tolist()
    # Where the given values are all one, any constant will do that does not blank the operand.
    spare = structure.scales.offset + structure.scales.scale / 3
    ranges = [
        (min(values), max(values)) if values and np.ptp(values) > 1e-6 * scale else (other, other)
        for values, other, scale in zip(given, spare, structure.scales.scale, strict=True)
    ]
    low, high = np.transpose(ranges)
    return low, high


def _is_joined(structure: Structure, operand: Expression, axis: int, place: float) -> bool:
    """Whether the operand switches from one field to another where a `Point` ties them."""
    domain = structure.problem.domain
    slack = 1e-6 * (domain.upper - domain.lower)[axis]
    switches = sum(
        structure.problem.columns[f].size for f in {r.field for r in reads(operand.nodes)}
    )
    return switches > 1 and any(
        group.kind == "section" and abs(group.region.fixed.get(axis, np.inf) - place) <= slack
        for group in structure.system.groups
    )
