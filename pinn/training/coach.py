"""When to add points, reweigh, march, restart, widen, or give up. It never looks at the clock."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..spaces.architectures import Automatic
from .balance import eased, firmed, is_eased, is_too_slack
from .march import March
from .optimizers import Round
from .remodelling import (
    can_widen,
    is_at_rounding,
    measured_scales,
    rescaled,
    restarted,
    softened,
    wider,
    with_rows,
)
from .state import State

OVERFIT = 3.0  # fresh residual over trained residual
SETBACK = 2.0  # fresh residual over the best so far
UNRESOLVED = 0.1  # an error at which the fields have not even the right shape
# Faster first layers find oscillations; louder starts land in other basins of a nonlinear problem.
RESTARTS = tuple(
    Automatic(frequency=frequency, amplitude=amplitude)
    for frequency, amplitude in [(6.0, 0.1), (0.7, 1.0), (18.0, 0.1), (0.7, 1.0), (2.0, 1.0)]
)
GENTLE = Automatic(frequency=0.7)  # for the first restart of a nonlinear problem
RESCALINGS = 4
LEAST_SOFTNESS = 1e-4


def levelled(values: Sequence[float], gain: float, least: int) -> bool:
    """Whether the later half of a falling series gained less than a factor on the earlier half."""
    half = len(values) // 2
    return len(values) >= least and not min(values[half:]) * gain < min(values[:half])


class Liberty(NamedTuple):
    """What a coach may do about a stall."""

    may_restart: bool
    may_march: bool = True
    most_weights: float = math.inf  # to widen to
    lost_rounds: float = math.inf  # to wait for the fields to take shape


@dataclasses.dataclass
class Coach:
    """Guides Gauss–Newton. A *phase* is the rounds since the model was last changed."""

    random: np.random.Generator
    liberty: Liberty
    tol: float | None
    totals: list[float] = dataclasses.field(default_factory=list)  # in this phase, by round
    residuals: list[float] = dataclasses.field(default_factory=list)  # less the soft rows
    errors: list[float] = dataclasses.field(default_factory=list)
    overfits: int = 0  # rounds in a row
    setbacks: int = 0  # rounds that left the residual far above its best
    is_below_noise: bool = False
    rescalings: int = 0
    march: March | None = None
    starts: int = 0  # from random weights
    untried: tuple[Automatic, ...] = RESTARTS
    architecture: Automatic = Automatic()
    before_softening: float = math.inf  # the error
    runner_up: tuple[State, Automatic] | None = None  # the best start given up
    before_widening: tuple[float, float] = (math.inf, math.inf)  # residual and error

    def observe(self, state: State, done: Round) -> None:
        self.totals.append(math.sqrt(state.loss))
        self.residuals.append(math.sqrt(state.firm_loss))
        self.errors.append(math.inf if state.estimate is None else state.estimate.worst)
        if state.estimate is not None:
            self.is_below_noise = state.estimate.is_below_noise
        trained = done.loss - (state.loss - state.firm_loss)
        self.overfits = self.overfits + 1 if state.firm_loss > OVERFIT**2 * trained else 0
        self.setbacks += self.residuals[-1] > SETBACK * min(self.residuals)

    def next(self, state: State, may_grow: bool) -> State | None:
        """The state to go on from; None if progress has stalled and nothing is left to try."""
        if self.overfits >= 2 or self.setbacks >= 2:
            self.overfits = self.setbacks = 0
            state = with_rows(state, 1.5 * state.plan.equation_rows)
        if self.march:
            state = self.march.next(state)
            self.march = self.march if state.plan.horizon else None
            return self._begin(state)
        if is_eased(state):
            return self._begin(firmed(state, self.random))
        if state.estimate and state.estimate.is_bent and levelled(self.totals[-2:], 1.1, 2):
            # Too light, data would let the fields drift to whatever the network represents best.
            helped = 1.5 * state.estimate.worst < self.before_softening
            if helped and state.setup.softness.level > LEAST_SOFTNESS:
                self.before_softening = state.estimate.worst
                return self._begin(softened(state, self.random))
            if self.is_below_noise:
                return None
        if self._has_stalled(state):
            return self._remedy(state) if may_grow else None
        if state.estimate and self.rescalings < RESCALINGS and (scales := measured_scales(state)):
            self.rescalings += 1
            self.runner_up, self.before_widening = None, (math.inf, math.inf)
            return self._begin(rescaled(state, scales, self.random))
        if not self._is_lost and is_too_slack(state):
            return self._begin(firmed(state, self.random))
        return state

    @property
    def _is_lost(self) -> bool:
        """Whether the fields are still far off. Without an estimate, the residual must tell."""
        errors = [error for error in self.errors if error < math.inf]
        return errors[-1] > UNRESOLVED if errors else min(self.totals) > 1e-2

    def _has_stalled(self, state: State) -> bool:
        if self._is_lost and min(self.totals) > 1e-6:
            waited = len(self.totals) >= self.liberty.lost_rounds
            return waited or levelled(self.totals, 1.05, 3) or levelled(self.totals, 1.3, 6)
        gain = 2.5 if can_widen(state) or self.is_below_noise else 1.3
        if can_widen(state) and self.tol and min(self.errors) < math.inf:
            # The further off the tolerance is, the sooner a larger network pays.
            gain = float(np.clip(min(self.errors) / self.tol, gain, 6))
        return levelled(self.residuals, gain, 6) and levelled(self.errors, gain, 6)

    def _remedy(self, state: State) -> State | None:
        if self._is_lost and (fresh := self._fresh_start(state)):
            return self._begin(fresh)
        if self.runner_up and self._is_lost:
            state, self.architecture = self.runner_up
        self.liberty, self.runner_up = self.liberty._replace(may_restart=False), None
        residual, error = min(self.residuals), min(self.errors)
        helped = 1.2 * residual < self.before_widening[0] or 1.5 * error < self.before_widening[1]
        room = can_widen(state, self.liberty.most_weights)
        room = room and not (self._is_lost and self.liberty.lost_rounds < math.inf)
        if is_at_rounding(state) or self.is_below_noise or not helped or not room:
            return None
        self.before_widening = residual, error
        return self._begin(wider(state, 2 * self.architecture.frequency, self.random))

    def _fresh_start(self, state: State) -> State | None:
        own = all(state.setup.owns)
        if self.liberty.may_march and (march := March.of(state, self.random)):
            self.march = march
            self.liberty = self.liberty._replace(may_march=False, may_restart=False)
            return march.start((own and self._restarted(state)) or state)
        if not (own and self.liberty.may_restart):
            return None
        if self.runner_up is None or state.loss < self.runner_up[0].loss:
            self.runner_up = state, self.architecture
        if not (self.starts or state.setup.system.guesses or state.setup.structure.is_linear):
            self.architecture = GENTLE
            if fresh := self._restarted(state):
                return eased(fresh, self.random)
        while self.untried:
            self.architecture, self.untried = self.untried[0], self.untried[1:]
            if fresh := self._restarted(state):
                return fresh
        return None

    def _restarted(self, state: State) -> State | None:
        self.starts += 1
        fresh = restarted(state, self.architecture, self.random)
        return fresh if np.isfinite(fresh.loss) else None

    def _begin(self, state: State) -> State:
        self.totals, self.residuals, self.errors = [], [], []
        return state
