"""The a posteriori estimate of a model's error, which needs no reference solution.

An almost undamped Gauss–Newton step on fresh points solves the linearised equation for the error,
among the changes that the weights can make and some hundreds of plane waves. How far it would move
the fields is the estimate. This is the implicit residual method of finite elements (Ainsworth and
Oden, 2000). The same factors show whether some change of the fields costs no residual at all.

It is an estimate and no bound. It misses a feature that no point has hit, and it is only an order
of magnitude far from the solution of a nonlinear problem.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..analysis.scales import balancing_scale
from ..system.evaluator import Validation
from ..system.setup import Setup
from ..system.state import State
from .equation import ErrorEquation
from .findings import Estimate
from .leftovers import initial_defect, scattered, without_spikes
from .maps import DIRECTIONS, field_changes, modulo, sample, unknown_changes
from .uncertainty import from_noise

ROUNDING = 1e-11  # of a scaled residual
LOOSE = 100  # spreads moved per unit of residual, from which a field may be free
NEARLY_CONSTANT, CONSTANT_SPREAD = 1e-4, 0.1  # of a field's scale


@np.errstate(all="ignore")  # a failed factorisation gives an infinite estimate
def estimate_error(
    equation: ErrorEquation, random: np.random.Generator, validation: Validation | None = None
) -> Estimate:
    """Of the equation's state. A `validation` gives other residuals on the same points."""
    state, setup, fitted = equation.state, equation.state.setup, equation.fitted
    residuals = equation.listed(validation or state.validation)
    step, left = equation.solve_misfit(residuals)
    # To first order in their weight, this is how far fitted rows draw the fields off the equations.
    bias, traded = equation.solve_misfit(left * fitted) if fitted.any() else (0 * step, 0 * left)
    # Data keep their noise, and a penalty its value; all else that is left is unexplained.
    coefficients, along, rest = equation.enriched(reducible := (left - traded) * ~fitted)
    removed = without_spikes(equation, residuals - left + reducible - rest)
    removed += _norm(traded[~fitted]) ** 2
    unexplained = _norm(rest[~fitted]) ** 2 + (scatter := equation.scatter[~fitted].sum())
    explained = max(removed / (removed + unexplained), 1e-12) if unexplained else 1.0
    # What the step cannot remove is taken to cause error at the same rate as what it can.
    step = step / math.sqrt(explained) + initial_defect(equation, rest, random)
    nulls = [equation.null_vector(random) for _ in range(DIRECTIONS - 2)]
    directions = np.stack([step + along / math.sqrt(explained), bias, *nulls])
    added = functools.partial(equation.waves.fields, coefficients / math.sqrt(explained))
    means, deviations, sizes = _statistics(state, directions, added)
    if coefficients.any():
        # Maps and later windows take changes of the weights alone, so that one is brought to size.
        own = _statistics(state, np.stack([step] * DIRECTIONS))[2][0]
        step = step * _norm(sizes[0] / setup.scales.scale) / (_norm(own / setup.scales.scale) or 1)
    if (sizes[2:] / np.maximum(deviations, CONSTANT_SPREAD * setup.scales.scale)).max() > LOOSE:
        # Much rests on the null vectors now, and two are too few to tell their size.
        more = np.stack([equation.null_vector(random) for _ in range(DIRECTIONS)])
        directions = np.vstack([directions, more])
        sizes = np.vstack([sizes, _statistics(state, more)[2]])

    output_errors = np.hypot(sizes[0], sizes[1])
    scales = _scales_as_found(setup, means, deviations, output_errors)
    # A field that is flat only because the network has not found its detail leaves a residual.
    residual = math.hypot(_norm(residuals[~fitted]), math.sqrt(scatter))
    is_solved = residual < 10 * NEARLY_CONSTANT * _forcing(state)
    greatest_gain = _greatest_gain(setup, equation.damping)
    rounding = float(np.finfo(setup.dtype).eps) / 2

    def measure(
        moves: np.ndarray, values: np.ndarray, deviation: np.ndarray, unit: np.ndarray
    ) -> _Measure:
        """`moves` is [direction, component]."""
        moves, spread, scale = np.linalg.norm(moves, axis=1), _norm(deviation), _norm(unit)
        gain = _norm(moves[2:]) / math.sqrt(len(moves) - 2)
        sensitivity = gain / max(spread, CONSTANT_SPREAD * scale)
        error = float(np.nan_to_num(_norm([*moves[:2], rounding * _norm(values)]), nan=np.inf))
        unresolved = spread < min(3 * error, NEARLY_CONSTANT * scale)
        if is_flat := (unresolved and is_solved) or spread < 1e-12 * scale:
            spread = CONSTANT_SPREAD * scale
        return _Measure(
            error, spread, float(moves[1]) / spread, sensitivity / greatest_gain, is_flat
        )

    measures, entry_errors = {}, {}
    for name, columns in setup.problem.columns.items():
        i = columns.ravel()
        measures[name] = measure(
            sizes[:, i], np.hypot(means, deviations)[i], deviations[i], scales[i]
        )
    if setup.problem.unknowns:
        found, shifts = unknown_changes(state.evaluator.skeleton, state.vector, directions)
    for name in setup.problem.unknowns:
        moves = np.asarray(shifts[name], float).reshape(len(directions), -1, 1).swapaxes(0, 1)
        value, scale = np.asarray(found[name]), np.ravel(setup.scales.unknowns[name])
        entries = list(map(measure, moves, value.ravel(), value.ravel(), scale))
        measures[name] = _worst(entries)
        entry_errors[name] = np.reshape([entry.error for entry in entries], value.shape)
    is_plain = all(space.holds_conditions == "no" for space in setup.spaces)
    rigid, free = setup.structure.free_slopes * is_plain, setup.structure.free_parts
    worst = max(measures[name].error / measures[name].spread for name in setup.problem.columns)
    uncertainty = None
    if setup.data_fit.observed.any():
        # The step is one signed change. It holds neither the bias nor the places of what it does
        # not explain, and a fit that stops near the noise has much of both.
        unplaced = math.sqrt(1 - explained) * output_errors
        spread = _sized(state, scattered(equation, rest * ~fitted, random), unplaced)
        uncertainty = from_noise(equation, left, worst, random).with_changes([bias, *spread])
    return Estimate(
        errors={name: each.error for name, each in measures.items()},
        spreads={name: each.spread for name, each in measures.items()},
        undetermined=[n for n, each in measures.items() if each.freedom > 1 or n in rigid],
        flat=[name for name, each in measures.items() if each.is_flat],
        residual=residual,
        explained=explained,
        outputs={
            name: [output for output in columns.ravel().tolist() if output not in free]
            for name, columns in setup.problem.columns.items()
        },
        means=means,
        deviations=deviations,
        output_errors=output_errors,
        scales=scales,
        entry_errors=entry_errors,
        step=step,
        bias=max(each.bias for each in measures.values()),
        uncertainty=uncertainty,
    )


def _forcing(state: State) -> float:
    """The residual of constant fields, which is about one unless the scales are overrated."""
    probe, scales = state.setup.structure.probe, state.setup.scales
    responses = probe(probe.jets(scales.offset, 0 * scales.scale), scales.parameters)
    pairs = zip(responses, state.evaluator.objective.weights, strict=False)
    size = _norm([_norm(r.residual * np.asarray(w)) / math.sqrt(len(r.residual)) for r, w in pairs])
    return size if ROUNDING < size < 1 else 1.0


def _statistics(
    state: State, directions: np.ndarray, added: Callable[[np.ndarray], ArrayLike] | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Over each output's own subdomain: its mean, its deviation, and its move in each direction.

    `added` gives more of the first one's move, at points.
    """
    setup, free = state.setup, state.setup.structure.free_parts
    found = np.zeros((2 + len(directions), len(setup.problem.outputs)))
    for domain, outputs in setup.problem.outputs_by_domain.items():
        points, levels = sample(domain, free)
        values, changes = field_changes(state.evaluator.skeleton, state.vector, directions, points)
        means = values.mean(axis=0)
        changes[0] += added(points) if added else 0
        values, changes = modulo(values, free, levels), modulo(changes, free, levels)
        sizes = np.sqrt(np.mean(changes**2, axis=1))
        found[:, outputs] = np.vstack([means, values.std(axis=0), sizes])[:, outputs]
    return found[0], found[1], found[2:]


def _sized(state: State, changes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Scaled together, so that in quadrature they move the outputs about as far as is wanted."""
    batches, scale = np.split(changes, len(changes) // DIRECTIONS), state.setup.scales.scale
    size = _norm([_statistics(state, batch)[2] / scale for batch in batches])
    return changes * (_norm(wanted / scale) / (size or 1))


class _Measure(NamedTuple):
    error: float
    spread: float
    bias: float  # relative
    freedom: float  # over 1 if the null vectors move it freely
    is_flat: bool = False


def _greatest_gain(setup: Setup, damping: float) -> float:
    """Spreads moved per unit of residual, past which a change counts as free.

    A free change that the network can make exactly has a gain near 0.03 / √damping, and one that
    it can only imitate much less. That overlaps with the gains of sensitive problems, such as a
    slender beam, so the problem's form decides where the line is drawn.
    """
    usual = float(np.clip(2e-3 / math.sqrt(damping), 300, 1e4))
    if setup.structure.has_fitted_terms:
        return usual
    order = setup.structure.bare_order if len(setup.problem.inputs) > 1 else 0
    return 100.0 if order > 1 else usual if order == 1 else 4 * usual


def _worst(entries: list[_Measure]) -> _Measure:
    """An array's entries may differ in size, so its error is the worst of their relative ones."""
    errors, spreads, biases, freedoms, _ = np.transpose(entries)
    spread = _norm(spreads)
    return _Measure(float(np.max(errors / spreads)) * spread, spread, max(biases), max(freedoms))


def _scales_as_found(
    setup: Setup, means: np.ndarray, deviations: np.ndarray, errors: np.ndarray
) -> np.ndarray:
    """An overrated scale would pass a wrong field as nearly constant, so weigh it again."""
    scales, resolved = setup.scales.scale.copy(), errors < deviations / 3
    flat = deviations < NEARLY_CONSTANT * scales
    if resolved.any():
        found = dataclasses.replace(setup.scales, offset=means, scale=2 * deviations * resolved)
        for output in np.flatnonzero(flat).tolist():
            scales[output] = min(
                scales[output], 10 * balancing_scale(setup.structure.probe, found, output)
            )
    return scales


def _norm(values: ArrayLike) -> float:
    return float(np.linalg.norm(np.asarray(values, float).ravel()))
