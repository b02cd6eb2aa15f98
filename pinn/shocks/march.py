"""One march over all of the time on one grid, a block of its history at a time."""

import contextlib
import dataclasses
import functools
import math
from typing import Any

import jax
import numpy as np

from ..core.quick_compile import UNOPTIMISED, WITHOUT_MLIR
from ..local.limits import Exhausted
from .grid import Side
from .history import History, Tiling
from .outline import BLOCK
from .scheme import COURANT, STIFF, Scheme

# The steps between two states that are kept; and the most, where the source sets their length.
STEPS, STIFF_STEPS = 2, 16
ROOM = 0.96  # of a step's length, so that waves may speed up without needing one more
FEWEST = 16  # intervals between states, on the first grid
MOST_STEPS = 2000  # between two states
STILL = 1e-10  # of a field's spread: a change that is none
# XLA's older code generator is quicker on both counts here, and only so does it heed barriers.
OPTIONS = {"xla_disable_hlo_passes": "cse_barrier_expander"}


@dataclasses.dataclass(eq=False)
class March:
    scheme: Scheme
    spreads: np.ndarray  # by output
    is_brief: bool  # so that optimising its code would take longer than it saves

    def __post_init__(self) -> None:
        scheme, (start, self._end) = self.scheme, self.scheme.plan.ends
        self._count, self.flow = BLOCK[len(scheme.grid.counts)] // STEPS, scheme.begin()
        self.first = self.last = np.stack([own[scheme.grid.core] for own in self.flow.w])
        self.time, self.steps, self._rates = start, 0, np.full(2, 1e-100)
        self._is_busy = np.zeros(scheme.grid.counts, bool)
        self.steepest = 0 * self.spreads  # the largest difference between two cells or states
        self._note(self.first[:, None].repeat(2, axis=1))
        times = np.full(self._count, start + 1e-9 * (self._end - start))
        self._advance = _compiled(jax.jit(scheme.advance).lower(self.flow, times, 0), self.is_brief)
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
        self._history.add(times, states := np.concatenate([self.last[None], states]).swapaxes(0, 1))
        self.flow, self.time, self.steps = flow, end, int(flow.steps)
        self._note(states)
        return True

    @property
    def speed(self) -> float:
        """Of the fastest wave."""
        return float(self._rates[0]) * self.scheme.grid.spacing

    @property
    def stiffness(self) -> float:
        """The time that a wave takes to cross a cell, over that in which the source acts."""
        return float(self._rates[1] / STIFF / self._rates[0])

    @property
    def blocks(self) -> int:
        """Their weights."""
        return self._history.in_blocks

    @property
    def totals(self) -> np.ndarray:
        """[kind, row], as in a `Balance`."""
        held = functools.partial(self.scheme.plan.amounts.held, self.scheme.grid)
        stored = held(self.last, self.time) - held(self.first, self.scheme.plan.ends[0])
        return np.vstack([self.flow.totals, stored])

    @functools.cached_property
    def tiling(self) -> Tiling:
        """Any time that was not reached repeats the last state."""
        if not self.is_done:
            times = np.linspace(self.time, self._end, self._count + 1)
            self._history.add(times, self.last[:, None].repeat(len(times), axis=1))
        return self._history.tiling()

    def _interval(self) -> float:
        """Still fields have steps that shrink with the cells too, or no estimate would see them."""
        plan, grid = self.scheme.plan, self.scheme.grid
        longest = min((self._end - plan.ends[0]) / FEWEST, plan.outline.narrowest[plan.law.time])
        rates = float(self.flow.crossings) / STEPS, float(self.flow.rate) / STIFF_STEPS
        return 1 / max(max(rates) / (ROOM * COURANT), grid.fineness / longest)

    @property
    def busy(self) -> np.ndarray:
        """[axis, end]: of a box around the cells that have ever differed from a neighbour, or
        from their first state.
        """
        found = []
        for k, edges in enumerate(self.scheme.grid.inner):
            rows = np.flatnonzero(
                np.moveaxis(self._is_busy, k, 0).reshape(len(edges) - 1, -1).any(1)
            )
            first, last = (rows[0] - 2, rows[-1] + 3) if len(rows) else (0, len(edges))
            found.append(edges.take([first, last], mode="clip"))
        return np.array(found)

    @property
    def stirred(self) -> list[Side]:
        """The open sides that a wave has reached."""
        sides = self.scheme.plan.open_sides
        return [(k, sign) for k, sign in sides if self._is_busy.take(-(sign > 0), k).any()]

    def _note(self, states: np.ndarray) -> None:
        """[output, time, *cell]"""
        grid, self.last = self.scheme.grid, states[:, -1]
        self._rates = np.maximum(self._rates, [self.flow.crossings, self.flow.rate])
        still, is_inside = (
            STILL * self.spreads.reshape(-1, *[1] * len(grid.counts)),
            grid.is_inside[grid.core],
        )
        state, each = (
            np.where(is_inside, self.last, np.nan),
            [np.abs(np.diff(states, axis=1)).max(1)],
        )
        for k in range(is_inside.ndim):
            each.append(np.abs(np.roll(state, 1, 1 + k) - state))
            each[-1][:, *[slice(None)] * k, 0] *= grid.is_periodic(k)
        for changes in each:
            self._is_busy |= (changes > still).any(axis=0)
            steepest = np.fmax.reduce(changes.reshape(len(state), -1), axis=1)
            self.steepest = np.fmax(self.steepest, steepest)


def _compiled(lowered: jax.stages.Lowered, is_brief: bool) -> jax.stages.Compiled:
    wanted: dict[str, Any] = {**OPTIONS, **(UNOPTIMISED if is_brief else {})}
    for options in ({**wanted, **WITHOUT_MLIR}, wanted) * (jax.default_backend() == "cpu"):
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            return lowered.compile(dict(options))
    return lowered.compile()
