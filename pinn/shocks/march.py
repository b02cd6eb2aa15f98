"""One march over all of the time on one grid, a block of its history at a time."""

import contextlib
import dataclasses
import math
from typing import Any

import jax
import numpy as np

from ..core.quick_compile import WITHOUT_MLIR
from ..local.limits import Exhausted
from .grid import BLOCK, Side
from .history import History, Tiling
from .scheme import COURANT, Flow, Scheme

# The steps between two states that are kept; and the most, where the source sets their length.
STEPS, STIFF_STEPS = 2, 16
ROOM = 0.96  # of a step's length, so that waves may speed up without needing one more
MOST_STEPS = 2000  # between two states
STIRRED = 1e-6  # of a field's spread: a change at a side that shows a wave has come
# XLA's older code generator is quicker on both counts here, and only so does it heed barriers.
OPTIONS = {"xla_disable_hlo_passes": "cse_barrier_expander"}


@dataclasses.dataclass(eq=False)
class March:
    scheme: Scheme
    spreads: np.ndarray  # by output

    def __post_init__(self) -> None:
        scheme, (start, self._end) = self.scheme, self.scheme.plan.ends
        self._count, self.flow = BLOCK[len(scheme.grid.counts)] // STEPS, scheme.begin()
        self.first = self.last = np.stack([own[scheme.grid.core] for own in self.flow.w])
        self.time, self.steps, self.speed = start, 0, 0.0
        self.stirred, self.steepest = set[Side](), self._differences(self.first)
        times = np.full(self._count, start + 1e-9 * (self._end - start))
        self._advance = _compiled(jax.jit(scheme.advance).lower(self.flow, times, 0))
        trial = self._advance(self.flow, times, 1)[0]  # which finds how long a step may be
        self.flow = self.flow._replace(crossings=trial.crossings, rate=trial.rate)
        self._history = History(scheme.grid, self.spreads, self._interval())

    @property
    def is_done(self) -> bool:
        return self.time == self._end

    def step(self, most_steps: float) -> bool:
        """False if a block would take more steps than that. Raises `Exhausted` if it is stuck."""
        blocks = math.ceil((self._end - self.time) / (self._count * self._interval()))
        end = self.time + (self._end - self.time) / blocks if blocks > 1 else self._end
        times = np.linspace(self.time, end, self._count + 1)
        limit = self.steps + int(min(most_steps, self._count * MOST_STEPS))
        flow, states = self._advance(self.flow, times[1:], limit)
        if float(flow.time) < end or (np.diff(times) <= 0).any():
            if int(flow.steps) - self.steps >= most_steps:
                return False
            raise Exhausted("its steps have shrunk to nothing")
        self._history.add(times, np.concatenate([self.last[None], states]).swapaxes(0, 1))
        self.flow, self.time, self.steps = flow, end, int(flow.steps)
        self._note(flow, np.asarray(states)[-1])
        return True

    def tiling(self) -> Tiling:
        """Any time that was not reached repeats the last state."""
        if not self.is_done:
            times = np.linspace(self.time, self._end, self._count + 1)
            self._history.add(times, self.last[:, None].repeat(len(times), axis=1))
        return self._history.tiling()

    def _interval(self) -> float:
        """Still fields have steps that shrink with the cells too, or no estimate would see them."""
        plan, grid = self.scheme.plan, self.scheme.grid
        longest = min(self._end - plan.ends[0], plan.outline.narrowest[plan.law.time] * 16)
        rates = float(self.flow.crossings) / STEPS, float(self.flow.rate) / STIFF_STEPS
        return 1 / max(max(rates) / (ROOM * COURANT), 16 * grid.fineness / longest)

    def _note(self, flow: Flow, state: np.ndarray) -> None:
        grid, self.last = self.scheme.grid, state
        self.steepest = np.maximum(self.steepest, self._differences(state))
        self.speed = max(self.speed, float(flow.crossings) * grid.spacing)
        for k, sign in self.scheme.plan.open_sides:
            now, before = (own.take(-(sign > 0), 1 + k) for own in (state, self.first))
            if (np.abs(now - before).T > STIRRED * self.spreads).any():
                self.stirred.add((k, sign))

    def _differences(self, state: np.ndarray) -> np.ndarray:
        """By output, the largest between two cells."""
        grid, found = self.scheme.grid, np.zeros(len(state))
        state = np.where(grid.is_inside[grid.core], state, np.nan)
        for k in range(state.ndim - 1):
            ends = {"append": state.take([0], 1 + k)} if grid.is_periodic(k) else {}
            each = np.abs(np.diff(state, axis=1 + k, **ends)).reshape(len(state), -1)
            found = np.fmax(found, np.fmax.reduce(each, axis=1))
        return found


def _compiled(lowered: jax.stages.Lowered) -> Any:
    for options in ({**OPTIONS, **WITHOUT_MLIR}, OPTIONS) * (jax.default_backend() == "cpu"):
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            return lowered.compile(dict(options))
    return lowered.compile()
