"""When to add points, rescale, restart, widen, or give up. It never looks at the clock."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from ..model import Model
from ..nn.architectures import Automatic
from ..optimizers import Round
from ..optimizers.gauss_newton import MOST_ENTRIES
from ..preparation import Setup
from ..state import State
from .remodelling import measured_scales, rescaled, wider
from .starts import fitted_to_guesses

OVERFIT = 3.0  # fresh residual over trained residual
ROWS_PER_WEIGHT, MOST_ROWS_PER_WEIGHT = 2.5, 10
WIDENING, MOST_WEIGHTS = 1.4, 6000
UNRESOLVED = 0.1  # an error at which the fields have not even the right shape
RESTART_FREQUENCIES = (6.0, 18.0, 0.7)
RESCALINGS = 4


def levelled(values: Sequence[float], gain: float, least: int) -> bool:
    """Whether the later half of a falling series gained less than a factor on the earlier half."""
    half = len(values) // 2
    return len(values) >= least and not min(values[half:]) * gain < min(values[:half])


@dataclasses.dataclass
class Coach:
    """Guides Gauss–Newton. A *phase* is the rounds since the model was last changed."""

    random: np.random.Generator
    may_restart: bool
    residuals: list[float] = dataclasses.field(default_factory=list)  # in this phase
    errors: list[float] = dataclasses.field(default_factory=list)
    overfits: int = 0  # rounds in a row
    rescalings: int = 0
    restarts: int = 0
    frequency: float = Automatic().frequency
    runner_up: tuple[State, float] | None = None  # the best start given up, and its frequency
    before_widening: tuple[float, float] = (math.inf, math.inf)  # residual and error

    def observe(self, state: State, done: Round) -> None:
        self.residuals.append(math.sqrt(state.loss))
        self.errors.append(math.inf if state.estimate is None else state.estimate.worst)
        self.overfits = self.overfits + 1 if state.loss > OVERFIT**2 * done.loss else 0

    def stalled(self, state: State) -> bool:
        if not self._can_widen(state) or UNRESOLVED < min(self.errors) < math.inf:
            gain, least = 1.3, 6
        else:
            gain, least = 2.5, 6
        return levelled(self.residuals, gain, least) and levelled(self.errors, gain, least)

    def adjusted(self, state: State) -> State:
        """The state to go on from, while there is progress."""
        if state.estimate and self.rescalings < RESCALINGS and (scales := measured_scales(state)):
            self.rescalings += 1
            self.runner_up, self.before_widening = None, (math.inf, math.inf)
            return self._begin(state, *rescaled(state, scales))
        if self.overfits >= 2:
            self.overfits = 0
            return self._with_rows(state, 1.5 * state.plan.equation_rows)
        return state

    def remedy(self, state: State) -> State | None:
        """The state to go on from after a stall; None if nothing is left to try."""
        residual, error = min(self.residuals), min(self.errors)
        own = all(map(Automatic.made, state.model.networks.values()))
        if UNRESOLVED < error and residual > 1e-3 and own and self.may_restart:
            if self.runner_up is None or state.loss < self.runner_up[0].loss:
                self.runner_up = state, self.frequency
            if self.restarts < len(RESTART_FREQUENCIES):
                self.frequency = RESTART_FREQUENCIES[self.restarts]
                self.restarts += 1
                model = state.setup.model(self.random, Automatic(frequency=self.frequency))
                return self._begin(
                    state, state.setup, fitted_to_guesses(state.setup, model, self.random)
                )
            state, self.frequency = self.runner_up
        self.may_restart = False
        helped = 1.2 * residual < self.before_widening[0] or 1.5 * error < self.before_widening[1]
        rounding = residual < 1e3 * np.finfo(state.vector.dtype).eps
        if rounding or not helped or not self._can_widen(state):
            return None
        self.before_widening = residual, error
        architecture = Automatic(
            round(WIDENING * _width(state.model)), frequency=2 * self.frequency
        )
        state = self._begin(state, state.setup, wider(state, architecture, self.random))
        return self._with_rows(state, ROWS_PER_WEIGHT * state.vector.size)

    def _can_widen(self, state: State) -> bool:
        weights = WIDENING**2 * state.vector.size
        fits = weights <= MOST_WEIGHTS and weights * state.plan.rows <= MOST_ENTRIES / 2
        return fits and _width(state.model) > 0

    def _begin(self, state: State, setup: Setup, model: Model) -> State:
        self.residuals, self.errors, self.overfits = [], [], 0
        return State.of(setup, model, state.plan, self.random)

    @staticmethod
    def _with_rows(state: State, rows: float) -> State:
        """With more points, within the limits, unless the user set their number."""
        plan, weights = state.plan, state.vector.size
        room = MOST_ENTRIES / 4 / weights * plan.equation_rows / plan.rows
        rows = min(rows, max(MOST_ROWS_PER_WEIGHT * weights, 6000), room)
        if plan.sampler.interior is not None or rows <= plan.equation_rows:
            return state
        return state.with_plan(plan.with_equation_rows(rows))


def _width(model: Model) -> int:
    """Of the solver's own networks; zero if there are none."""
    own = filter(Automatic.made, model.networks.values())
    return max((len(network.layers[0].weight) for network in own), default=0)
