"""Changes to a model in the middle of a solve."""

import dataclasses
import itertools
import math
from typing import Any

import equinox as eqx
import jax
import numpy as np

from ..analysis.scales import Scales
from ..core.precision import cast
from ..core.trainable import pack
from ..problem.laws import arrays_of
from ..spaces.architectures import Automatic, widened, width_of
from ..spaces.assembly import field_units, inferred
from ..spaces.layers import Dense
from ..spaces.model import Branch, Model
from ..system.setup import Setup
from .spectrum import tuned
from .starts import fitted_to_guesses
from .state import State

ROWS_PER_WEIGHT, MOST_ROWS_PER_WEIGHT, MOST_ROWS = 2.5, 10, 60_000
WIDENING, MOST_WEIGHTS = 1.4, 6000
MISMATCH = 8.0  # between a scale and what was measured, before it is corrected


def restarted(state: State, architecture: Automatic, random: np.random.Generator) -> State:
    model = state.setup.model(random, architecture)
    return State.of(state.setup, fitted_to_guesses(state.setup, model, random), state.plan, random)


def attuned(state: State, random: np.random.Generator) -> State:
    """A random start, with sines for the fast waves in the problem's data."""
    if not any(state.setup.owns):
        return state
    # Derivatives of random weights have waves of their own, which would drown the data's.
    silent = state.moved(pack(_silenced(state))[0], random)
    model = tuned(silent, state.model, 0, random)
    return state if model is state.model else State.of(state.setup, model, state.plan, random)


def _silenced(state: State) -> Model:
    """The solver's own networks give zero."""

    def silent(branch: Branch) -> Branch:
        zeros = jax.tree.map(np.zeros_like, branch.network.layers[-1])
        return eqx.tree_at(lambda b: b.network.layers[-1], branch, zeros)

    pairs = zip(state.model.branches, state.setup.owns, strict=True)
    return dataclasses.replace(
        state.model, branches=tuple(silent(b) if own else b for b, own in pairs)
    )


def softened(state: State, random: np.random.Generator) -> State:
    """With less weight on the soft rows, whose pull at the equations then falls sixteenfold."""
    assert state.estimate is not None
    old, found = state.setup.softness, state.estimate.uncertainty
    softness = dataclasses.replace(
        old, level=old.level / 4, noise=found.noise if found else old.noise
    )
    setup = dataclasses.replace(state.setup, softness=softness)
    return State.of(setup, state.model, state.plan, random)


def with_rows(state: State, rows: float) -> State:
    """With more points, within the limits, unless the user set their number."""
    plan, weights = state.plan, state.vector.size
    rows = min(rows, max(MOST_ROWS_PER_WEIGHT * weights, 6000), MOST_ROWS)
    if plan.sampler.interior is not None or rows <= plan.equation_rows:
        return state
    return state.with_plan(plan.with_equation_rows(rows))


def is_at_rounding(state: State) -> bool:
    return bool(math.sqrt(state.firm_loss) < 1e3 * np.finfo(state.vector.dtype).eps)


def can_widen(state: State, most: float = math.inf) -> bool:
    return WIDENING**2 * state.vector.size <= min(most, MOST_WEIGHTS) and _width(state) > 0


def wider(state: State, frequency: float, random: np.random.Generator) -> State:
    """The same fields, from wider networks where they are the solver's own."""
    width = round(WIDENING * _width(state))
    fresh = state.setup.model(random, Automatic(width, frequency=frequency))
    branches = [
        dataclasses.replace(old, network=widened(old.network, new.network)) if own else old
        for old, new, own in zip(
            state.model.branches, fresh.branches, state.setup.owns, strict=True
        )
    ]
    model = dataclasses.replace(state.model, branches=tuple(branches))
    state = State.of(state.setup, tuned(state, model, _width(state), random), state.plan, random)
    return with_rows(state, ROWS_PER_WEIGHT * state.vector.size)


def _width(state: State) -> int:
    """Of the solver's own networks; zero if there are none."""
    own = itertools.compress(state.model.branches, state.setup.owns)
    return max((width_of(branch.network) for branch in own), default=0)


def measured_scales(state: State) -> Scales | None:
    """The scales that the present fields have, if they are far from those assumed."""
    problem, old, estimate = state.setup.problem, state.setup.scales, state.estimate
    assert estimate is not None
    automatic = np.concatenate([[field.scale is None] * field.size for field in problem.fields])
    sizes = estimate.output_errors, estimate.deviations, estimate.scales
    errors, deviations, scales = map(problem.shared, sizes)
    known = automatic & (errors < 0.1 * deviations)
    scale = np.where(known, 2 * deviations, np.where(automatic, scales, old.scale))
    offset = np.where(known, estimate.means, old.offset)
    if _is_far_larger(state):
        scale = np.where(automatic, np.maximum(scale, 2 * errors), scale)
    if state.plan.horizon:  # the fields have yet to show all that they do
        scale, offset = np.maximum(scale, old.scale), old.offset
    ratios = [scale / old.scale, old.scale / scale, np.abs(offset - old.offset) / old.scale]
    parameters, unknowns = dict(old.parameters), dict(old.unknowns)
    parameters |= {name: arrays_of(law) for name, law in state.model.laws.items()}
    for name, unknown in state.model.unknowns.items():
        value = np.asarray(unknown.value, float)
        bounds = [bound for bound in problem.unknowns[name].bounds or () if bound is not None]
        gap = np.min([np.abs(value - bound) for bound in bounds or [0.0]], axis=0)
        settled = estimate.entry_errors[name] < 0.1 * gap
        # Without a bound it may be passing through zero, so its scale falls only by steps.
        size = gap if bounds else np.maximum(gap, old.unknowns[name] / 10)
        unknowns[name] = np.where(settled, size, old.unknowns[name])
        parameters[name] = value if np.all(gap > 0) else old.parameters[name]
        ratios += [unknowns[name] / old.unknowns[name], old.unknowns[name] / unknowns[name]]
    far = max(np.max(ratio) for ratio in ratios) > (2 if state.plan.horizon else MISMATCH)
    return Scales(offset, scale, parameters, unknowns) if far else None


def _is_far_larger(state: State) -> bool:
    """Than its scales, as a slender beam's deflection is. Training would only creep towards it.

    The estimate's step shows the size of the solution at once, if the problem is linear.
    """
    setup, estimate = state.setup, state.estimate
    assert estimate is not None
    is_sound = estimate.explained > 0.5 and not (estimate.loose or setup.softness.soft.any())
    excess = np.max(estimate.output_errors / setup.scales.scale)
    return is_sound and MISMATCH / 2 < excess < math.inf and setup.structure.is_linear


def rescaled(state: State, scales: Scales, random: np.random.Generator) -> State:
    """The same fields, with the terms weighted for these scales."""
    setup, model = dataclasses.replace(state.setup, scales=scales), state.model
    branches = tuple(_rescaled_branch(setup, branch) for branch in model.branches)
    unknowns = {
        name: inferred(setup.problem, name, scales)
        if np.array_equal(scales.parameters[name], unknown.value)
        else unknown
        for name, unknown in model.unknowns.items()
    }
    model = dataclasses.replace(model, branches=branches, unknowns=unknowns)
    return State.of(setup, cast(model, setup.dtype), state.plan, random)


def _rescaled_branch(setup: Setup, branch: Branch) -> Branch:
    """The last layer makes up for the new units, where it is ours and they are linear."""
    if not Automatic.made(branch.network) or any(units.bounds for units in branch.outputs):
        return branch
    outputs = tuple(field_units(setup.problem, name, setup.scales) for name in branch.fields)
    old, new = (
        np.concatenate([[units.offset, units.scale] for units in each], axis=1)
        for each in (branch.outputs, outputs)
    )
    last, ratio = branch.network.layers[-1], old[1] / new[1]
    weight: Any = np.asarray(last.weight) * ratio[:, None]
    bias: Any = np.asarray(last.bias) * ratio + (old[0] - new[0]) / new[1]
    network = eqx.tree_at(lambda n: n.layers[-1], branch.network, Dense(weight, bias))
    return dataclasses.replace(branch, network=network, outputs=outputs)


def transplanted(setup: Setup, model: Model, random: np.random.Generator) -> Model:
    """The solver's own networks of another time window, in this one's units."""
    axis, fresh = setup.problem.domain.time, setup.model(random)
    assert axis is not None

    def moved(old: Branch, new: Branch) -> Branch:
        old, column = _rescaled_branch(setup, old), old.plain_axes.index(axis)
        (a, b), (c, d) = (
            [np.asarray(x)[axis] for x in (branch.inputs.offset, branch.inputs.scale)]
            for branch in (old, new)
        )
        first = old.network.layers[0]
        weight: Any = np.array(first.weight)
        bias: Any = np.asarray(first.bias) + weight[:, column] * (c - a) / b
        weight[:, column] *= d / b
        network = eqx.tree_at(lambda n: n.layers[0], old.network, Dense(weight, bias))
        pins = [
            pin and dataclasses.replace(pin, level=was.level) if was else pin
            for pin, was in itertools.zip_longest(new.pins, old.pins[: len(new.pins)])
        ]
        return dataclasses.replace(new, network=network, outputs=old.outputs, pins=tuple(pins))

    branches = tuple(map(moved, model.branches, fresh.branches))
    return cast(dataclasses.replace(fresh, branches=branches), setup.dtype)
