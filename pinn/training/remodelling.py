"""Changes to the space, the points and the weights of the terms, in the middle of a solve."""

import dataclasses
import math

import numpy as np

from ..estimate import Estimate
from ..spaces import changes
from ..system.state import State

ROWS_PER_WEIGHT, MOST_ROWS_PER_WEIGHT, MOST_ROWS = 2.5, 10, 60_000
MORE_ROWS = 1.5
REWEIGHING = 4.0  # the factor of one change of a weight
LIGHTEST_DATA = 1e-4


def can_enrich(state: State) -> bool:
    return state.vector.size <= max(space.most_weights for space in state.setup.spaces)


def enriched(state: State, random: np.random.Generator) -> State:
    """The same fields in a richer space, with points to match."""
    model = changes.enriched(state.model, state.setup.spaces, state.residuals, random)
    return with_enough_rows(State.of(state.setup, model, state.plan, random))


def with_enough_rows(state: State) -> State:
    return _with_rows(state, ROWS_PER_WEIGHT * state.vector.size)


def with_more_rows(state: State) -> State:
    return _with_rows(state, MORE_ROWS * state.plan.equation_rows)


def _with_rows(state: State, rows: float) -> State:
    """With more points, within the limits, unless the user set their number."""
    plan, weights = state.plan, state.vector.size
    rows = min(rows, max(MOST_ROWS_PER_WEIGHT * weights, 6000), MOST_ROWS)
    if plan.sampler.interior is not None or rows <= plan.equation_rows:
        return state
    return state.with_plan(plan.with_equation_rows(rows))


def with_conditions_weighed(state: State, times: int, random: np.random.Generator) -> State:
    """Heavier by so many steps; lighter if that is negative."""
    weight = state.setup.condition_weight * REWEIGHING**times
    setup = dataclasses.replace(state.setup, condition_weight=weight)
    return State.of(setup, state.model, state.plan, random)


def can_lighten(state: State, estimate: Estimate) -> bool:
    """Not below what the network lacks in the equations, which would draw it off the data."""
    fit = state.setup.data_fit
    misfit = math.sqrt(state.validation.squares[fit.fitted].sum())
    lack = estimate.residual * math.sqrt(1 - estimate.explained)
    return fit.level > LIGHTEST_DATA and misfit > REWEIGHING * lack


def with_lighter_data(state: State, estimate: Estimate, random: np.random.Generator) -> State:
    """The bias that fitted rows cause falls with the square of their weight."""
    old, found = state.setup.data_fit, estimate.uncertainty
    noise = found.noise if found else old.noise
    fit = dataclasses.replace(old, level=old.level / REWEIGHING, noise=noise)
    return State.of(dataclasses.replace(state.setup, data_fit=fit), state.model, state.plan, random)
