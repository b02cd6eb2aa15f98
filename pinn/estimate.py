"""The error of a model, estimated with no reference solution.

An almost undamped Gauss–Newton step on fresh points solves the linearised equation for the error,
in the space of the changes that the weights can make. How far it would move the fields is the
estimate. The same factors show whether some change of the fields costs no residual at all.
"""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from .evaluator import Evaluator, Survey
from .freedom import FUNCTION_OF_TIME, free_parts
from .least_squares import least_squares
from .precision import precision
from .preparation import Setup
from .sampling import Adaptive, Plan, blocks_of
from .trainable import Skeleton

DAMPING = {"float64": 1e-15, "float32": 1e-13}  # of the trace of JᵀJ
COLUMNS = 1500  # past this many weights, a random choice of them spans the step
POINTS, CHUNK, TIME_LEVELS = 8192, 2048, 64
PROBES, MOST_SLACK = 2, 1e3
TRUSTED_SHARE = 0.25  # of the residual, that the step must remove to be taken at its word
NEARLY_CONSTANT, CONSTANT_SPREAD = 1e-4, 0.1  # of a field's scale


@dataclasses.dataclass(frozen=True)
class Estimate:
    """The dicts have an entry for each field and unknown, in its own units."""

    errors: dict[str, float]  # root mean square
    spreads: dict[str, float]  # what an error is measured against
    slack: dict[
        str, float
    ]  # spreads moved, per unit of residual, by changes that the step cannot see
    explained: float  # the share of the loss that the step removes
    means: np.ndarray  # by output
    deviations: np.ndarray
    output_errors: np.ndarray
    step: np.ndarray

    @property
    def relative(self) -> dict[str, float]:
        return {name: error / self.spreads[name] for name, error in self.errors.items()}

    @property
    def worst(self) -> float:
        return self.against(self)

    def against(self, other: "Estimate") -> float:
        """The worst error over the spreads that another estimate found, to compare the two."""
        return max(error / other.spreads[name] for name, error in self.errors.items())

    @property
    def loose(self) -> list[str]:
        """What can change at next to no cost in residual, so that nothing bounds its error."""
        return [name for name, slack in self.slack.items() if slack > MOST_SLACK]

    def meets(self, tol: float) -> bool:
        """A step that explains little must pass with a margin."""
        return self.worst <= tol * min(1.0, self.explained / TRUSTED_SHARE) and not self.loose


def fresh_plan(plan: Plan, weights: int) -> Plan:
    """The points for an estimate: twice those trained on, and enough to pin every column."""
    columns = _columns(plan, weights)
    rows = np.clip(2 * plan.equation_rows, max(3 * columns, 3000), max(12 * columns, 6000))
    return dataclasses.replace(plan, sampler=Adaptive()).with_equation_rows(rows)


def _columns(plan: Plan, weights: int) -> int:
    return min(weights, int(np.clip(plan.equation_rows / 2, COLUMNS, 4 * COLUMNS)))


def estimate_error(
    setup: Setup,
    evaluator: Evaluator,
    vector: np.ndarray,
    survey: Survey,
    random: np.random.Generator,
) -> Estimate:
    """The `survey` is of `vector` on a `fresh_plan`."""
    directions, explained = _directions(setup, evaluator, vector, survey, random)
    free = free_parts(setup)
    points, levels = _sample(setup, free)
    points = horizon.confine(points) if (horizon := evaluator.plan.horizon) else points
    values, changes = _moves(evaluator.skeleton, vector, directions, points)
    means = values.mean(axis=0)
    values, changes = _modulo(values, free, levels), _modulo(changes, free, levels)
    deviations, sizes = values.std(axis=0), np.sqrt(np.mean(changes**2, axis=1))

    errors, spreads, slack = {}, {}, {}
    rounding = float(np.finfo(vector.dtype).eps) / 2

    def note(name: str, moves: np.ndarray, size: Any, spread: Any, scale: Any) -> None:
        """`moves` is [direction, component]."""
        moves, spread, scale = np.linalg.norm(moves, axis=1), _norm(spread), _norm(scale)
        errors[name] = float(np.nan_to_num(np.hypot(moves[0], rounding * _norm(size)), nan=np.inf))
        constant = spread < min(3 * errors[name], NEARLY_CONSTANT * scale) or spread < 1e-12 * scale
        spreads[name] = CONSTANT_SPREAD * scale if constant else spread
        slack[name] = _norm(moves[1:]) / math.sqrt(PROBES) / max(spread, CONSTANT_SPREAD * scale)

    for name, columns in setup.problem.columns.items():
        i = columns.ravel()
        size = np.hypot(means[i], deviations[i])
        note(name, sizes[:, i], size, deviations[i], setup.scales.scale[i])
    if setup.problem.unknowns:
        found, shifts = _unknown_moves(evaluator.skeleton, vector, directions)
        for name in setup.problem.unknowns:
            moves = np.asarray(shifts[name], float).reshape(len(directions), -1)
            note(name, moves, found[name], found[name], setup.scales.unknowns[name])
    return Estimate(errors, spreads, slack, explained, means, deviations, sizes[0], directions[0])


def error_map(
    setup: Setup,
    skeleton: Skeleton,
    vector: np.ndarray,
    estimate: Estimate,
    points: np.ndarray,
) -> np.ndarray:
    """The estimated error of each output at the points."""
    directions = np.tile(estimate.step, (1 + PROBES, 1))
    free = free_parts(setup)
    sample, levels = _sample(setup, free)
    with precision(setup.dtype):
        changes = _moves(skeleton, vector, directions, np.concatenate([sample, points]))[1][0]
    known, wanted = changes[: len(sample)], changes[len(sample) :]
    shifts = known - _modulo(known, free, levels)
    time = setup.problem.domain.time or 0
    order = np.argsort(sample[:, time])
    for output in free:
        wanted[:, output] -= np.interp(points[:, time], sample[order, time], shifts[order, output])
    return np.abs(wanted)


def _directions(
    setup: Setup,
    evaluator: Evaluator,
    vector: np.ndarray,
    survey: Survey,
    random: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """The step, then random changes of the weights, of the kind to which the step is blind."""
    blocks = jax.device_put(blocks_of(survey.sample.batch))
    kept = _kept_columns(setup, vector.size, _columns(evaluator.plan, vector.size), random)
    jacobians = evaluator.jacobians(vector, blocks)
    pieces = [j if len(kept) == vector.size else np.asarray(j).take(kept, 1) for j in jacobians]
    residuals = evaluator.residuals(vector, blocks)

    directions = np.zeros((1 + PROBES, vector.size), vector.dtype)
    with precision("float64"), np.errstate(all="ignore"):  # JᵀJ squares the condition number
        model = least_squares(pieces, "float64")
        rows = model.join(residuals)
        dampings = (DAMPING[setup.dtype] * model.trace * 10.0 ** np.arange(6)).tolist()
        if not (damping := next(filter(model.factor, dampings), None)):
            return directions + np.nan, 0.0
        step = model.solve(rows)
        removed, loss = model.times(step), float(rows @ rows)
        explained = max(float(removed @ removed) / loss, 1e-12) if loss else 1.0
        # What the step cannot remove is taken to cause error at the same rate as what it can.
        directions[0, kept] = np.asarray(step) / math.sqrt(explained)
        for probe in directions[1:]:
            noise = model.root_inverse_times(random.normal(size=len(kept)))
            probe[kept] = damping * model.inverse_times(noise)  # keeps what only damping holds
    return directions, explained


def _kept_columns(setup: Setup, size: int, count: int, random: np.random.Generator) -> np.ndarray:
    unknowns = sum(unknown.guess.size for unknown in setup.problem.unknowns.values())
    weights = size - unknowns  # the unknowns come last in the vector
    chosen = np.sort(random.permutation(weights)[: max(count - unknowns, count // 2)])
    return np.concatenate([chosen, np.arange(weights, size)])


def _sample(setup: Setup, free: Mapping[int, str]) -> tuple[np.ndarray, np.ndarray]:
    """Even points, and for each its level: points of one level share their time if need be."""
    domain = setup.problem.domain
    points = domain.interior().spread(POINTS, len(domain.axes))[0]
    if FUNCTION_OF_TIME not in free.values():
        return points, np.zeros(POINTS, int)
    start, length = domain.lower[domain.time], (domain.upper - domain.lower)[domain.time]
    levels = np.arange(POINTS) % TIME_LEVELS
    # The same points in space at every level, so that their means compare.
    space = list(domain.space)
    points[:, space] = points[np.arange(POINTS) // TIME_LEVELS][:, space]
    points[:, domain.time] = start + (levels + 0.5) / TIME_LEVELS * length
    return points, levels


def _modulo(values: np.ndarray, free: Mapping[int, str], levels: np.ndarray) -> np.ndarray:
    """[..., point, output], less the parts that the problem leaves free."""
    values = values.copy()
    for output, kind in free.items():
        column = values[..., output]
        for level in np.unique(levels) if kind == FUNCTION_OF_TIME else [None]:
            part = slice(None) if level is None else levels == level
            column[..., part] -= column[..., part].mean(axis=-1, keepdims=True)
    return values


def _moves(
    skeleton: Skeleton, vector: np.ndarray, directions: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The fields [point, output], and their change [direction, point, output]."""
    count = len(points)
    chunks = np.resize(points.astype(vector.dtype), (-(-count // CHUNK), CHUNK, points.shape[1]))
    results = [_chunk_moves(skeleton, vector, directions, chunk) for chunk in chunks]
    values, changes = (np.concatenate(r, axis=-2, dtype=float) for r in zip(*results, strict=True))
    return values[:count], changes[:, :count]


@jax.jit
def _chunk_moves(skeleton: Skeleton, vector: Any, directions: Any, points: Any) -> Any:
    def fields(vector: Any) -> jax.Array:
        return jax.vmap(skeleton.rebuild(vector))(points)

    if skeleton.rebuild(vector).engine == "fused":
        return _along(fields, vector, directions)
    # Reverse mode twice, since a user's module may have a `custom_vjp`.
    values, pull = jax.vjp(fields, vector)
    push = jax.vjp(pull, values)[1]
    return values, jax.vmap(lambda direction: push((direction,))[0])(directions)


@jax.jit
def _unknown_moves(skeleton: Skeleton, vector: Any, directions: Any) -> Any:
    return _along(lambda v: skeleton.rebuild(v).values, vector, directions)


def _along(function: Any, vector: Any, directions: Any) -> Any:
    slope = functools.partial(jax.jvp, function, (vector,))
    return jax.vmap(lambda direction: slope((direction,)), out_axes=(None, 0))(directions)


def _norm(values: Any) -> float:
    return float(np.linalg.norm(np.asarray(values, float).ravel()))
