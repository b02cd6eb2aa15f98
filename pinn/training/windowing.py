"""Solving window by window in time, each as long as its network can manage.

A window's error has two parts: its own, and what it inherits. The second is found by estimating
once more, against the start that the window before would hand over if its own error were mended.
"""

import dataclasses
import math
import os

import numpy as np

from ..estimate import Estimate
from ..laws import arrays_of
from ..nn.architectures import Automatic
from ..preparation import Setup, set_up
from ..state import State
from .coach import UNRESOLVED, Liberty
from .loop import Training, plan_of
from .remodelling import ROWS_PER_WEIGHT, can_widen, transplanted, wider, with_rows
from .run import Run
from .splitting import EARLIER, Earlier, window_problem
from .window import Window, nearest, pooled

E = lambda n, v: float(os.environ.get(n, v))
SHORTEST = 2.0**-10  # of the interval
OWN_SHARE = E("OWN", 1.0)  # of the tolerance, at first, for the error that a window adds
EASY_STEPS = E("EASY", 40)
HALVING_GAIN, WIDENING_GAIN = E("HG", 3.0), 1.5
PASSES = 3


@dataclasses.dataclass
class Attempt:
    """The window being worked on, and what has been tried on it."""

    window: Window
    shift: float = 0.0  # of its model, in time
    first_step: int = 0
    remedy: str = ""  # the last
    error: float = math.inf  # before that
    failures: int = 0  # remedies in a row that did not help


@dataclasses.dataclass
class Windowing:
    run: Run
    setup: Setup  # of the whole problem
    anchor: float
    tol: float
    guides: list[Window]  # an earlier answer, which covers all the time
    trusts_guides: bool  # as starting points
    length: float  # of the next window
    share: float = OWN_SHARE
    done: list[Window] = dataclasses.field(default_factory=list)
    attempt: Attempt | None = None
    passes: int = 0
    best: list[Window] | None = None  # of the finished passes
    has_fallen_short: bool = False  # some window of this pass missed its own tolerance
    ending: str | None = None  # once it is set, windows are only judged

    def solve(self) -> tuple[list[Window], str]:
        """The windows in the order of their solving, and why that ended."""
        note = self.run.resume(self.run, self)
        while True:
            while self._frontier() and not (self.ending and self.best):
                if not self.ending:
                    note(True)
                self._advance()
            if self._frontier() is None:
                error = pooled(self.done).worst
                if self.best is None or error < pooled(self.best).worst:
                    self.best = self.done
            assert self.best is not None
            self.passes += 1
            if pooled(self.best).meets(self.tol):
                return self.best, "converged"
            if self.ending or self.has_fallen_short or self.passes == PASSES:
                return self.best, self.ending or "stalled"
            # Errors grew on the way, so go over it again with less to begin with.
            self.share *= min(0.3, 0.3 * self.tol / error)
            self.guides, self.trusts_guides, self.done = self.done, True, []

    @property
    def _duration(self) -> float:
        domain = self.setup.problem.domain
        return float((domain.upper - domain.lower)[domain.time])

    def _frontier(self) -> tuple[float, float, Window | None] | None:
        """Where the next window starts, the end of time that it heads for, and the one before."""
        domain = self.setup.problem.domain
        for goal in (domain.upper[domain.time], domain.lower[domain.time]):
            side = [w for w in self.done if (w.end - w.start) * (goal - self.anchor) > 0]
            start = side[-1].end if side else self.anchor
            if start != goal:
                return start, float(goal), (side[-1:] or self.done[:1] or [None])[0]
        return None

    def _advance(self) -> None:
        """One training of one window."""
        frontier, run = self._frontier(), self.run
        assert frontier is not None
        self.ending = self.ending or run.spent
        if self.attempt is None or (self.ending and self.attempt.error > UNRESOLVED):
            self.attempt = self._opening(*frontier)
        attempt, before = self.attempt, frontier[2]
        state = self._state(attempt, before)
        if not self.ending:
            solved = sum(window.length for window in self.done) / self._duration
            liberty = Liberty(may_restart=False, may_march=False, most_weights=0, lost_rounds=2)
            run.backdrop = [*self.done, *self.guides]
            training = Training(run, state, self._own_tol(), liberty, solved)
            ending = training.train()
            state = training.result()
            if os.environ.get("TRACE"):
                print(
                    f"  [{attempt.window.start:.4g},{attempt.window.end:.4g}] P={state.vector.size} R={state.plan.rows} {ending} step {run.step} own {state.estimate.worst:.1e} t={run.log.elapsed:.0f} ({run.log.times['compile_time']:.0f})",
                    flush=True,
                )
            if ending in ("stalled", "diverged", "undetermined"):
                if self._remedied(attempt, state.estimated(run.random)):
                    return
            elif ending != "converged":
                self.ending = ending
            self.length = attempt.window.length * self._growth(attempt)
        window = attempt.window._replace(model=state.model, estimate=self._total(state, before))
        self.done, self.attempt = [*self.done, window], None

    def _opening(self, start: float, goal: float, before: Window | None) -> Attempt:
        direction, left = math.copysign(1, goal - start), abs(goal - start)
        guide = nearest(self.guides, start + direction * 1e-6 * left)
        reach = max(direction * (time - start) for time in guide.span)
        followed = reach > 1e-6 * left and (self.ending is not None or len(self.guides) > 1)
        length = reach if followed else left if self.ending else self.length
        if not followed and length < left:
            length = left / math.ceil(left / length - 0.25)  # leaves no sliver at the end
        end = start + direction * length if length < left * (1 - 1e-6) else goal
        if followed or self.ending or before is None or (self.trusts_guides and E("GUIDE", 0)):
            return Attempt(Window(start, end, guide.model), 0.0, self.run.step)
        shift = (before.end - before.start) * E("SHIFT", 0) * (before.end == start)
        return Attempt(Window(start, end, before.model), shift, self.run.step)

    def _state(self, attempt: Attempt, before: Window | None) -> State:
        start, end, model, _ = attempt.window
        earlier = before and Earlier.of(before.model)
        problem = window_problem(self.setup, start, end, earlier)
        setup, random = set_up(problem, None, self.setup.dtype), self.run.random
        if before is None and not (self.trusts_guides or self.ending or attempt.error < UNRESOLVED):
            model = setup.model(random)
        else:
            model = transplanted(setup, model, random, attempt.shift)
        state = State.of(setup, model, plan_of(self.run.stages[-1], setup, model), random)
        if attempt.remedy == "widen":
            return wider(state, 2 * Automatic().frequency, random)
        return with_rows(state, ROWS_PER_WEIGHT * state.vector.size)

    def _own_tol(self) -> float:
        """Against the window's own spreads, which after a decay are far below the whole's."""
        assert self.attempt is not None
        tol = self.share * self.tol * math.sqrt(self.attempt.window.length / self._duration)
        if not self.done:
            return tol
        whole, last = pooled(self.done).spreads, self.done[-1].estimate
        assert last is not None
        ratio = min(whole[name] / spread for name, spread in last.spreads.items())
        return tol * float(np.clip(ratio, 1, max(1, 1e-3 / self.tol)))

    def _remedied(self, attempt: Attempt, state: State) -> bool:
        """Shorten the window or widen its network; False if neither helps any more."""
        assert state.estimate is not None
        (start, end, *_), error = attempt.window, state.estimate.worst
        if state.estimate.meets(self._own_tol()):
            return False
        is_lost, can_halve = not error < UNRESOLVED, abs(end - start) > SHORTEST * self._duration
        gain = attempt.error / error
        helped = gain > WIDENING_GAIN or not attempt.remedy or (is_lost and can_halve)
        attempt.failures = 0 if helped else attempt.failures + 1
        halves = can_halve and (is_lost or attempt.remedy != "halve" or gain > HALVING_GAIN)
        if attempt.failures >= 2 or not (halves or can_widen(state)):
            self.has_fallen_short = True
            self.ending = "stalled" if is_lost else None
            return False
        if not is_lost:
            attempt.window, attempt.shift = attempt.window._replace(model=state.model), 0.0
        cut = 4 if is_lost and not self.done else 2
        attempt.window = attempt.window._replace(end=start + (end - start) / cut if halves else end)
        attempt.remedy, attempt.error = "halve" if halves else "widen", error
        return True

    def _growth(self, attempt: Attempt) -> float:
        steps = self.run.step - attempt.first_step
        return (
            2.0
            if steps <= EASY_STEPS / 2 or attempt.failures
            else 1.4
            if steps <= EASY_STEPS
            else 1.0
        )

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
        if os.environ.get("TRACE"):
            print(
                f"     total {estimate.worst:.1e} explained {estimate.explained:.2f} {estimate.loose}",
                flush=True,
            )
        return estimate
