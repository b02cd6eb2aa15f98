"""When to add points, rescale, march, restart, widen, or give up. It never looks at the clock."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from ..nn.architectures import Automatic
from ..optimizers import Round
from ..state import State
from .march import March
from .remodelling import can_widen, measured_scales, rescaled, restarted, softened, wider, with_rows

OVERFIT = 3.0  # fresh residual over trained residual
UNRESOLVED = 0.1  # an error at which the fields have not even the right shape
RESTART_FREQUENCIES = (6.0, 18.0, 0.7)
RESCALINGS = 4
LEAST_SOFTNESS = 1e-4


def levelled(values: Sequence[float], gain: float, least: int) -> bool:
    """Whether the later half of a falling series gained less than a factor on the earlier half."""
    half = len(values) // 2
    return len(values) >= least and not min(values[half:]) * gain < min(values[:half])


@dataclasses.dataclass
class Coach:
    """Guides Gauss–Newton. A *phase* is the rounds since the model was last changed."""

    random: np.random.Generator
    may_restart: bool
    totals: list[float] = dataclasses.field(default_factory=list)  # in this phase, by round
    residuals: list[float] = dataclasses.field(default_factory=list)  # less the soft rows
    errors: list[float] = dataclasses.field(default_factory=list)
    overfits: int = 0  # rounds in a row
    rescalings: int = 0
    march: March | None = None
    may_march: bool = True
    starts: int = 0  # from random weights
    frequencies: tuple[float, ...] = RESTART_FREQUENCIES  # left to try
    frequency: float = Automatic().frequency
    runner_up: tuple[State, float] | None = None  # the best start given up, and its frequency
    before_widening: tuple[float, float] = (math.inf, math.inf)  # residual and error

    def observe(self, state: State, done: Round) -> None:
        self.totals.append(math.sqrt(state.loss))
        self.residuals.append(math.sqrt(state.firm_loss))
        self.errors.append(math.inf if state.estimate is None else state.estimate.worst)
        trained = done.loss - (state.loss - state.firm_loss)
        self.overfits = self.overfits + 1 if state.firm_loss > OVERFIT**2 * trained else 0

    def next(self, state: State, may_grow: bool) -> State | None:
        """The state to go on from; None if progress has stalled and nothing is left to try."""
        if self.overfits >= 2:
            self.overfits = 0
            state = with_rows(state, 1.5 * state.plan.equation_rows)
        if self.march:
            state = self.march.next(state)
            self.march = self.march if state.plan.horizon else None
            return self._begin(state)
        if self._is_bent(state):
            return self._begin(softened(state, self.random))
        if self._has_stalled(state):
            return self._remedy(state) if may_grow else None
        if state.estimate and self.rescalings < RESCALINGS and (scales := measured_scales(state)):
            self.rescalings += 1
            self.runner_up, self.before_widening = None, (math.inf, math.inf)
            return self._begin(rescaled(state, scales, self.random))
        return state

    @property
    def _is_lost(self) -> bool:
        """Whether the fields are still far off. Without an estimate, the residual must tell."""
        errors = [error for error in self.errors if error < math.inf]
        return errors[-1] > UNRESOLVED if errors else min(self.totals) > 1e-2

    def _is_bent(self, state: State) -> bool:
        """Whether the fit has settled, and most of its error is the soft rows' doing."""
        estimate, settled = state.estimate, levelled(self.totals[-2:], 1.1, 2)
        if estimate is None or not settled or state.setup.softness.level < LEAST_SOFTNESS:
            return False
        return estimate.is_bent

    def _has_stalled(self, state: State) -> bool:
        if self._is_lost and min(self.totals) > 1e-6:
            return levelled(self.totals, 1.05, 3) or levelled(self.totals, 1.3, 6)
        gain = 2.5 if can_widen(state) else 1.3
        return levelled(self.residuals, gain, 6) and levelled(self.errors, gain, 6)

    def _remedy(self, state: State) -> State | None:
        own = all(map(Automatic.made, state.model.networks.values()))
        if self._is_lost and self.may_march and (march := March.of(state, self.random)):
            self.march, self.may_march, self.may_restart = march, False, False
            return self._begin(march.start(self._restarted(state) if own else state))
        if self._is_lost and own and self.may_restart:
            if self.runner_up is None or state.loss < self.runner_up[0].loss:
                self.runner_up = state, self.frequency
            if self.frequencies:
                self.frequency, self.frequencies = self.frequencies[0], self.frequencies[1:]
                return self._begin(self._restarted(state))
            state, self.frequency = self.runner_up
        self.may_restart = False
        residual, error = min(self.residuals), min(self.errors)
        helped = 1.2 * residual < self.before_widening[0] or 1.5 * error < self.before_widening[1]
        rounding = residual < 1e3 * np.finfo(state.vector.dtype).eps
        if rounding or not helped or not can_widen(state):
            return None
        self.before_widening = residual, error
        return self._begin(wider(state, 2 * self.frequency, self.random))

    def _restarted(self, state: State) -> State:
        self.starts += 1
        return restarted(state, self.frequency, self.random)

    def _begin(self, state: State) -> State:
        self.totals, self.residuals, self.errors = [], [], []
        return state
