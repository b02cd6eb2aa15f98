"""Solving an initial-value problem over a growing share of its time.

Trained on all of its time at once, a network often settles on a steady state that meets the
equation but not the start. Each short extension of a solved stretch stays near the true solution.
"""

import dataclasses

import numpy as np

from ..estimate import CONSTANT_SPREAD
from ..problem.lowering.sites import reads_ahead
from ..spaces.architectures import Automatic
from ..system.sampling import Horizon
from .remodelling import can_widen, measured_scales, rescaled, wider
from .state import State

FIRST_STRIDE, LEAST_STRIDE = 1 / 8, 1 / 100
ROUNDS = 2  # for a stride, before it is halved
SETTLED = 0.01  # the error at which a stretch counts as solved


@dataclasses.dataclass
class March:
    reached: Horizon  # what is solved
    length: float
    random: np.random.Generator
    solved: State | None = None
    stride: float = FIRST_STRIDE
    rounds: int = 0

    @classmethod
    def of(cls, state: State, random: np.random.Generator) -> "March | None":
        """None unless every term that holds at one time holds at the same end of it."""
        domain, times = state.setup.problem.domain, set()
        if (axis := domain.time) is None or any(
            axis in a for a in state.setup.problem.periodic.values()
        ):
            return None
        for group in state.setup.system.groups:
            if group.kind in ("data", "penalty"):
                return None
            if axis in group.region.fixed:
                times.add(group.region.fixed[axis])
        if len(times) != 1 or not times < {domain.lower[axis], domain.upper[axis]}:
            return None
        problem, sign = state.setup.problem, 1 if domain.lower[axis] in times else -1
        parameters = problem.values | state.model.parameters
        if any(reads_ahead(problem, g, parameters, sign) for g in state.setup.system.groups):
            return None  # it would read what is not solved yet
        return cls(Horizon(axis, times.pop(), 0.0), domain.upper[axis] - domain.lower[axis], random)

    def start(self, state: State) -> State:
        self.solved = state
        return self._ahead(state)

    def next(self, state: State) -> State:
        """The state to go on from. It has no horizon once the march is over."""
        assert state.plan.horizon and self.solved
        self.rounds += 1
        if _is_settled(state):
            if state.plan.horizon.share == 1:
                return self._until(state, None)
            self.stride *= 1.5 if self.rounds == 1 else 1
            self.reached, scales = state.plan.horizon, measured_scales(state)
            self.solved = rescaled(state, scales, self.random) if scales else state
            growth = self.solved.setup.scales.scale / state.setup.scales.scale
            self.reached = self.reached.grown(self.length * self.reached.share, float(growth.max()))
        elif self.rounds < ROUNDS:
            return state
        elif self.stride > 2 * LEAST_STRIDE:
            self.stride /= 2
        elif can_widen(state) and self.reached.share:
            self.solved = wider(self.solved, 4 * Automatic().frequency, self.random)
        else:
            return self._until(self.solved, None)
        return self._ahead(self.solved)

    def _ahead(self, state: State) -> State:
        self.rounds, self.stride = 0, min(self.stride, 1 - self.reached.share)
        share = self.reached.share + self.stride
        return self._until(state, self.reached._replace(share=share if share < 0.999 else 1.0))

    def _until(self, state: State, horizon: Horizon | None) -> State:
        plan = dataclasses.replace(state.plan, horizon=horizon)
        return state.with_plan(plan).moved(state.vector, self.random)


def _is_settled(state: State) -> bool:
    estimate = state.estimate
    assert estimate is not None
    spreads = np.maximum(estimate.deviations, CONSTANT_SPREAD * state.setup.scales.scale)
    return bool((estimate.output_errors < SETTLED * spreads).all())
