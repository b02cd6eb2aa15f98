"""The weight of the conditions against the equations, which is the setup's *firmness*."""

import dataclasses

import numpy as np

from ..system.setup import CONDITIONS, usual_firmness
from .state import State

FIRMING, MOST_FIRMNESS = 4.0, 16.0
EASED = FIRMING**-4  # of the usual firmness
DOMINANT = 0.6  # the misfit over the field's scale, against the error over its spread
QUANTILE = 0.75  # leaves out the misfit at a jump or a kink, which no weight would mend


def eased(state: State, random: np.random.Generator) -> State:
    """With light conditions, a fit moves among exact solutions, as shooting does.

    That passes by local minima in which the conditions hold and the equations do not.
    """
    return _with_firmness(state, EASED * usual_firmness(state.setup.problem), random)


def is_eased(state: State) -> bool:
    return state.setup.firmness < usual_firmness(state.setup.problem)


def firmed(state: State, random: np.random.Generator) -> State:
    return _with_firmness(state, FIRMING * state.setup.firmness, random)


def is_too_slack(state: State) -> bool:
    """Whether the misfit of given values is what the estimated error comes from.

    Such a misfit is an error of its own size. A residual of the equations causes far less if it
    is finely grained, as it is around a small hole.
    """
    domain = state.setup.problem.domain
    if state.estimate is None or state.setup.firmness >= MOST_FIRMNESS:
        return False
    # At a re-entrant corner the equations are light already, and the fit would give way there.
    has_corners = not domain.is_box and len(domain.body.corners) > 0
    return not has_corners and value_misfit(state) > DOMINANT * state.estimate.worst


def value_misfit(state: State) -> float:
    """The worst, over the rows of conditions that involve no derivative, of the usual misfit."""
    setup, (sample, residuals), worst = state.setup, state.survey, 0.0
    for g, group in enumerate(setup.system.groups):
        if group.kind not in CONDITIONS:
            continue
        used = (setup.structure.responses[g].by_jet != 0).any(axis=(0, 2, 4))  # [row, order]
        has_derivative = used[:, np.flatnonzero(list(map(len, group.expression.orders)))].any(1)
        weights = sample.batch[g].weights.ravel()
        rows, weights = residuals[g].reshape(len(weights), -1)[weights > 0], weights[weights > 0]
        chosen = np.sqrt([setup.problem.terms[name].weight for name in group.rows])
        misfits = np.abs(rows) / weights[:, None] / chosen
        usual = np.quantile(misfits, QUANTILE, axis=0, weights=weights**2, method="inverted_cdf")
        worst = usual[~has_derivative].max(initial=worst)
    return float(worst) / setup.firmness


def _with_firmness(state: State, firmness: float, random: np.random.Generator) -> State:
    setup = dataclasses.replace(state.setup, firmness=firmness)
    return State.of(setup, state.model, state.plan, random)
