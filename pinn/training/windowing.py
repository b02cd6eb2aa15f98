"""Solving window by window in time, each as long as its network can manage.

A window's error has two parts: its own, and what it inherits. The second is found by estimating
once more, against the start that the window before would hand over if its own error were mended.
"""

import dataclasses
import math

import numpy as np

from ..estimate import Estimate
from ..problem.laws import arrays_of
from ..spaces.architectures import Automatic, width_of
from ..spaces.model import Model
from ..system.setup import Setup
from .coach import UNRESOLVED, Liberty
from .loop import Training, plan_of
from .remodelling import (
    ROWS_PER_WEIGHT,
    attuned,
    can_widen,
    is_at_rounding,
    transplanted,
    wider,
    with_rows,
)
from .run import Run
from .splitting import EARLIER, Earlier, window_problem
from .state import State
from .stitching import Window, nearest, pooled

SHORTEST = 2.0**-10  # of the interval
EASY_STEPS = 40  # a window that took no more is followed by a longer one
HALVING_GAIN = 3.0  # in error, for a window to be halved again rather than widened
LEAST_GAIN = 1.5  # for a remedy to count as having helped
PASSES = 3
IN_A_WINDOW = Liberty(may_restart=False, may_march=False, most_weights=0, lost_rounds=2)


@dataclasses.dataclass
class Attempt:
    """The window being worked on, and what has been tried on it."""

    window: Window
    first_step: int
    remedy: str = ""  # the last: "shorten" or "widen"
    error: float = math.inf  # before that
    failures: int = 0  # remedies in a row that did not help


@dataclasses.dataclass
class Windowing:
    run: Run
    setup: Setup  # of the whole problem
    anchor: float
    tol: float
    guides: list[Window]  # an earlier answer
    trusts_guides: bool  # as starting points
    length: float  # of the next window
    tightening: float = 1.0  # of the guides' errors, when they are a pass that missed
    done: list[Window] = dataclasses.field(default_factory=list)
    attempt: Attempt | None = None
    passes: int = 0
    best: list[Window] | None = None  # of the finished passes
    has_fallen_short: bool = False  # some window missed its own tolerance
    ending: str | None = None  # once it is set, the rest of the time is only judged

    def solve(self) -> tuple[list[Window], str]:
        """The windows in the order of their solving, and why that ended."""
        note = self.run.resume(self.run, self)
        while True:
            while self._frontier() and not (self.ending and self.best):
                try:
                    if not self.ending:
                        note(True)
                    self._advance()
                except KeyboardInterrupt:
                    if self.ending == "interrupted":
                        raise
                    self.ending = "interrupted"
            if not self._frontier() and (
                self.best is None or _error(self.done) < _error(self.best)
            ):
                self.best = self.done
            assert self.best is not None
            self.passes += 1
            if pooled(self.best).meets(self.tol):
                return self.best, "converged"
            if self.ending or self.has_fallen_short or self.passes == PASSES:
                return self.best, self.ending or "stalled"
            # Errors grew on the way, so go over it again with less to begin with.
            self.tightening = min(1.0, self.tol / _error(self.done))
            self.guides, self.trusts_guides, self.done = self.done, True, []

    @property
    def _duration(self) -> float:
        domain = self.setup.problem.domain
        return float((domain.upper - domain.lower)[domain.time])

    def _frontier(self) -> tuple[float, float, Window | None] | None:
        """Where the next window starts, the end of time that it heads for, and the one before."""
        domain = self.setup.problem.domain
        for goal in (float(domain.upper[domain.time]), float(domain.lower[domain.time])):
            side = [w for w in self.done if (w.end - w.start) * (goal - self.anchor) > 0]
            start = side[-1].end if side else self.anchor
            if start != goal:
                return start, goal, next(iter(side[-1:] or self.done), None)
        return None

    def _advance(self) -> None:
        """One training of one window."""
        frontier, run = self._frontier(), self.run
        assert frontier is not None
        self.ending = self.ending or run.spent
        if self.attempt is None or (self.ending and self.attempt.error > UNRESOLVED):
            self.attempt = Attempt(self._opening(*frontier), run.step)
        attempt, before = self.attempt, frontier[2]
        state = self._state(attempt, before)
        if not self.ending:
            solved = sum(window.length for window in self.done) / self._duration
            run.backdrop = [*self.done, *self.guides]
            training = Training(run, state, self._own_tols(attempt.window)[0], IN_A_WINDOW, solved)
            ending, state = training.train(), training.result()
            if ending not in ("converged", "stalled", "diverged", "undetermined"):
                self.ending = ending
            elif ending != "converged" and self._remedied(attempt, state.estimated(run.random)):
                return
            self.length = attempt.window.length * _growth(run.step - attempt.first_step, attempt)
        window = attempt.window._replace(model=state.model, estimate=self._total(state, before))
        self.done, self.attempt = [*self.done, window], None

    def _opening(self, start: float, goal: float, before: Window | None) -> Window:
        """It follows the guides' windows if they are many, or are all that is left to go by."""
        direction, left = math.copysign(1, goal - start), abs(goal - start)
        guide = nearest(self.guides, start + direction * 1e-6 * left)
        reach = max(direction * (time - start) for time in guide.span)
        is_guided = reach > 1e-6 * left
        if is_guided and (self.ending or len(self.guides) > 1):
            length = reach
        else:  # leaves no sliver at the end
            length = left / (1 if self.ending else max(1, math.ceil(left / self.length - 0.25)))
        end = start + direction * length if length < left * (1 - 1e-6) else goal
        if before is None or self.ending:
            return Window(start, end, guide.model)
        # Otherwise the window before, read beyond its end, at least starts right.
        is_better = is_guided and self.trusts_guides and _width(guide.model) >= _width(before.model)
        return Window(start, end, guide.model if is_better else before.model)

    def _state(self, attempt: Attempt, before: Window | None) -> State:
        start, end, model, _ = attempt.window
        earlier = None if before is None else Earlier.of(before.model)
        problem = window_problem(self.setup, start, end, earlier)
        setup, random = Setup.of(problem, self.setup.blueprints, self.setup.dtype), self.run.random
        is_known = before or self.trusts_guides or self.ending or attempt.error < UNRESOLVED
        model = transplanted(setup, model, random) if is_known else setup.model(random)
        state = State.of(setup, model, plan_of(self.run.stages[-1], setup, model), random)
        state = state if is_known else attuned(state, random)
        if attempt.remedy == "widen" and not self.ending:
            return wider(state, 2 * Automatic().frequency, random)
        return with_rows(state, ROWS_PER_WEIGHT * state.vector.size)

    def _own_tols(self, window: Window) -> tuple[float, float]:
        """For the error that a window adds: what to aim for, and what to accept if it stalls."""
        if last := nearest(self.guides, (window.start + window.end) / 2).estimate:
            # The error must fall by one factor all along, also where it is still tiny.
            allowed = min(self.tightening * last.worst, self.tol)
            return 0.2 * allowed, 0.5 * allowed
        allowed = self.tol
        if self.done:
            # A window is judged against its own spreads, which a decay makes far smaller.
            whole, latest = pooled(self.done).spreads, pooled(self.done[-1:]).spreads
            ratio = min(whole[name] / spread for name, spread in latest.items())
            allowed *= float(np.clip(ratio, 1, max(1, 1e-3 / self.tol)))
        return 0.5 * allowed * math.sqrt(window.length / self._duration), 0.7 * allowed

    def _remedied(self, attempt: Attempt, state: State) -> bool:
        """Shorten the window or widen its network; False if neither is needed or helps any more."""
        assert state.estimate is not None
        (start, end, *_), error = attempt.window, state.estimate.worst
        if error <= self._own_tols(attempt.window)[1] and not state.estimate.loose:
            return False
        is_lost, can_shorten = not error < UNRESOLVED, abs(end - start) > SHORTEST * self._duration
        gain = attempt.error / error
        helped = gain > LEAST_GAIN or not attempt.remedy or (is_lost and can_shorten)
        attempt.failures = 0 if helped else attempt.failures + 1
        shortens = can_shorten and (is_lost or attempt.remedy != "shorten" or gain > HALVING_GAIN)
        if attempt.failures >= 2 or not (shortens or can_widen(state)) or is_at_rounding(state):
            self.has_fallen_short, self.ending = True, "stalled" if is_lost else None
            return False
        if shortens:
            end = start + (end - start) / (4 if is_lost and not self.done else 2)
        attempt.window = Window(start, end, attempt.window.model if is_lost else state.model)
        attempt.remedy, attempt.error = "shorten" if shortens else "widen", error
        return True

    def _total(self, state: State, before: Window | None) -> Estimate:
        if before is not None:
            assert before.estimate is not None
            mended = {EARLIER: arrays_of(Earlier.of(before.model, before.estimate.step))}
            scales = state.setup.scales
            scales = dataclasses.replace(scales, parameters=scales.parameters | mended)
            setup = dataclasses.replace(state.setup, scales=scales)
            state = State.of(setup, state.model, state.plan, self.run.random)
        estimate = state.estimated(self.run.random).estimate
        assert estimate is not None
        return estimate


def _growth(steps: int, attempt: Attempt) -> float:
    """Of the next window. Shortening that did not help is undone."""
    if steps <= EASY_STEPS / 2 or attempt.failures:
        return 2.0
    return 1.4 if steps <= EASY_STEPS else 1.0


def _error(windows: list[Window]) -> float:
    return pooled(windows).worst


def _width(model: Model) -> int:
    return width_of(model.branches[0].network)
