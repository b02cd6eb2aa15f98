"""The error of a model, estimated with no reference solution.

An almost undamped Gauss–Newton step on fresh points solves the linearised equation for the error,
in the space of the changes that the weights can make. How far it would move the fields is the
estimate. The same factors show whether some change of the fields costs no residual at all.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from ..analysis.scales import balancing_scale
from ..spaces.architectures import Architecture
from ..system.evaluator import Evaluator, Survey
from ..system.setup import Setup
from .findings import Estimate
from .leftovers import beyond_reach, lingering, without_spikes
from .linearised import Linearised
from .moves import DIRECTIONS, field_moves, modulo, sample, unknown_moves
from .uncertainty import from_noise

ROUNDING = 1e-11  # of a scaled residual
SENSITIVE = 300  # spreads moved per unit of residual
NEARLY_CONSTANT, CONSTANT_SPREAD = 1e-4, 0.1  # of a field's scale


@np.errstate(all="ignore")  # a failed factorisation gives an infinite estimate
def estimate_error(
    setup: Setup,
    evaluator: Evaluator,
    vector: np.ndarray,
    survey: Survey,
    random: np.random.Generator,
) -> Estimate:
    """The `survey` is of `vector` on a `fresh_plan`."""
    system = Linearised(setup, evaluator, vector, survey, random)
    step, left = system.step(system.residuals)
    # To first order in their weight, this is how far soft rows bend the fit off the equations.
    pull, bend = system.step(left * system.soft) if system.soft.any() else (0 * step, 0 * left)
    # Data keep their noise, and a penalty its value; all else that is left is unexplained.
    removed = without_spikes(setup, system, system.residuals - left)
    removed += _norm(bend[~system.soft]) ** 2
    unexplained = _norm((left - bend)[~system.soft]) ** 2
    explained = max(removed / (removed + unexplained), 1e-12) if unexplained else 1.0
    # What the step cannot remove is taken to cause error at the same rate as what it can.
    step = step / math.sqrt(explained) + lingering(setup, system, left, random)
    unmended = beyond_reach(setup, system, left - bend)
    directions = np.stack([step, pull, *(system.blind_change() for _ in range(DIRECTIONS - 2))])
    free = setup.structure.free_parts
    means, deviations, sizes = _statistics(setup, evaluator, vector, directions, free)
    gains = sizes[2:] / np.maximum(deviations, CONSTANT_SPREAD * setup.scales.scale)
    if gains.max() > SENSITIVE / 3:
        # Much rests on these probes now, and two are too few to tell their size.
        more = np.stack([system.blind_change() for _ in range(DIRECTIONS)])
        directions = np.vstack([directions, more])
        sizes = np.vstack([sizes, _statistics(setup, evaluator, vector, more, free)[2]])

    output_errors = np.hypot(sizes[0], sizes[1])
    scales = _scales_as_found(setup, means, deviations, output_errors)
    # A field that is flat only because the network has not found its detail leaves a residual.
    residual = _norm(system.residuals[~system.soft])
    is_solved = residual < 10 * NEARLY_CONSTANT * _drive(setup, evaluator)
    greatest_gain = _greatest_gain(setup, system)
    rounding = float(np.finfo(vector.dtype).eps) / 2

    def measure(moves: np.ndarray, size: Any, spread: Any, scale: Any) -> _Measure:
        """`moves` is [direction, component]."""
        moves, spread, scale = np.linalg.norm(moves, axis=1), _norm(spread), _norm(scale)
        gain = _norm(moves[2:]) / math.sqrt(len(moves) - 2)
        blind = gain / max(spread, CONSTANT_SPREAD * scale)
        # Where a problem is very sensitive, what the step leaves can drive changes that it misses.
        missed = gain * math.sqrt(unexplained) if SENSITIVE < blind < greatest_gain else 0.0
        missed = max(missed, scale * unmended)
        error = float(
            np.nan_to_num(_norm([*moves[:2], missed, rounding * _norm(size)]), nan=np.inf)
        )
        unresolved = spread < min(3 * error, NEARLY_CONSTANT * scale)
        if is_flat := (unresolved and is_solved) or spread < 1e-12 * scale:
            spread = CONSTANT_SPREAD * scale
        return _Measure(error, spread, float(moves[1]) / spread, blind / greatest_gain, is_flat)

    measures, entry_errors = {}, {}
    for name, columns in setup.problem.columns.items():
        i = columns.ravel()
        measures[name] = measure(
            sizes[:, i], np.hypot(means, deviations)[i], deviations[i], scales[i]
        )
    if setup.problem.unknowns:
        found, shifts = unknown_moves(evaluator.skeleton, vector, directions)
    for name in setup.problem.unknowns:
        moves = np.asarray(shifts[name], float).reshape(len(directions), -1, 1).swapaxes(0, 1)
        value, scale = np.asarray(found[name]), np.ravel(setup.scales.unknowns[name])
        entries = list(map(measure, moves, value.ravel(), value.ravel(), scale))
        measures[name] = _worst(entries)
        entry_errors[name] = np.reshape([entry.error for entry in entries], value.shape)
    is_plain = all(isinstance(b.source, Architecture | None) for b in setup.blueprints)
    sliding, uncertainty = setup.structure.free_slopes * is_plain, None
    if setup.softness.observed.any():
        uncertainty = from_noise(setup, evaluator.skeleton, vector, system, left, random)
    return Estimate(
        errors={name: each.error for name, each in measures.items()},
        spreads={name: each.spread for name, each in measures.items()},
        loose=[name for name, each in measures.items() if each.slack > 1 or name in sliding],
        flat=[name for name, each in measures.items() if each.is_flat],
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
        pull=max(each.pull for each in measures.values()),
        uncertainty=uncertainty,
    )


def _drive(setup: Setup, evaluator: Evaluator) -> float:
    """The residual of constant fields, which is about one unless the scales are overrated."""
    responses = setup.structure.probe(
        setup.structure.probe.jets(setup.scales.offset, 0 * setup.scales.scale),
        setup.scales.parameters,
    )
    pairs = zip(responses, evaluator.objective.weights, strict=False)
    size = _norm([_norm(r.residual * np.asarray(w)) / math.sqrt(len(r.residual)) for r, w in pairs])
    return size if ROUNDING < size < 1 else 1.0


def _statistics(
    setup: Setup,
    evaluator: Evaluator,
    vector: np.ndarray,
    directions: np.ndarray,
    free: dict[int, str],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Over each output's own subdomain: its mean, its deviation, and its move in each direction."""
    found = np.zeros((2 + len(directions), len(setup.problem.outputs)))
    for domain, outputs in setup.problem.outputs_by_domain.items():
        points, levels = sample(domain, free)
        points = horizon.confine(points) if (horizon := evaluator.plan.horizon) else points
        values, changes = field_moves(evaluator.skeleton, vector, directions, points)
        means = values.mean(axis=0)
        values, changes = modulo(values, free, levels), modulo(changes, free, levels)
        sizes = np.sqrt(np.mean(changes**2, axis=1))
        found[:, outputs] = np.vstack([means, values.std(axis=0), sizes])[:, outputs]
    return found[0], found[1], found[2:]


class _Measure(NamedTuple):
    error: float
    spread: float
    pull: float  # relative
    slack: float  # over 1 if changes that the step cannot see move it freely
    is_flat: bool = False


def _greatest_gain(setup: Setup, system: Linearised) -> float:
    """Spreads moved per unit of residual, past which a change counts as free.

    A free change that the network can make exactly has a gain near 0.03 / √damping, and one that
    it can only imitate much less. That overlaps with the gains of sensitive problems, such as a
    slender beam, so the problem's form decides where the line is drawn.
    """
    usual = float(np.clip(2e-3 / math.sqrt(system.damping), 300, 1e4))
    if any(group.kind in ("data", "penalty") for group in setup.system.groups):
        return usual
    order = setup.structure.bare_order if len(setup.problem.inputs) > 1 else 0
    return 100.0 if order > 1 else usual if order == 1 else 4 * usual


def _worst(entries: list[_Measure]) -> _Measure:
    """An array's entries may differ in size, so its error is the worst of their relative ones."""
    errors, spreads, pulls, slacks, _ = np.transpose(entries)
    spread = _norm(spreads)
    return _Measure(float(np.max(errors / spreads)) * spread, spread, max(pulls), max(slacks))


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


def _norm(values: Any) -> float:
    return float(np.linalg.norm(np.asarray(values, float).ravel()))
