"""Rounds of training, until the estimate meets the tolerance or something else ends them."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from ..checks import first_bad_point
from ..log import Log
from ..model import Model
from ..optimizers import GaussNewton, Limit, Stage
from ..preparation import Setup
from ..sampling import Plan
from ..state import State, gradient_plan, plan_for
from .coach import Coach, levelled

RETREATS = 5
REFUTING = 10  # an estimate this much worse than the best has the best looked at again
# An estimate has its own error, so aim below tol, but settle for it after this many rounds.
AIM, PATIENCE = 0.5, 6


def plan_of(stage: Stage, setup: Setup, model: Model) -> Plan:
    assert stage.sampler is not None
    if isinstance(stage.optimizer, GaussNewton):
        return plan_for(setup, stage.sampler)
    return gradient_plan(setup, stage.sampler, model)


def _error(state: State, yardstick: State) -> float:
    assert state.estimate is not None and yardstick.estimate is not None
    return state.estimate.against(yardstick.estimate)


def _work(state: State) -> float:
    """Of a Gauss–Newton step, which is mostly its Gram matrix."""
    rows, weights = state.plan.rows, state.vector.size
    return float(rows * weights * min(rows, weights))


@dataclasses.dataclass
class Training:
    state: State
    tol: float | None
    max_steps: float
    deadline: float
    log: Log
    random: np.random.Generator
    may_restart: bool
    wants_to_stop: Callable[[int, State], bool]
    step: int = 0
    detail: str = ""  # for the message

    def __post_init__(self) -> None:
        self._best: State | None = None  # of those with an estimate
        self._candidate: State | None = self.state  # the least loss since the last estimate
        self._last: State | None = None  # the last with an estimate
        self._last_step = self._met = self._loose = 0
        self._estimating = self._pace = 0.0  # seconds for an estimate, and per unit of `_work`

    def run(self, stages: Sequence[Stage]) -> str:
        """Returns why it ended."""
        self.log.note(0, self.state)
        try:
            for stage in stages:
                if stage is not stages[0]:
                    self._replan(stage)
                ending = self._run_stage(stage, stage is stages[-1])
                if ending not in ("stalled", "max_steps") or self.step >= self.max_steps:
                    break
        except KeyboardInterrupt:
            return "interrupted"
        spent = ending in ("max_steps", "max_time")
        return "finished" if spent and self.tol is None else ending

    def result(self) -> State:
        """The best state, with an estimate unless there is no tolerance."""
        if self.tol is not None and self._candidate is not None:
            with contextlib.suppress(KeyboardInterrupt):
                self._keep(self._candidate.estimated(self.random))
        return self._best or self._candidate or self.state

    def _replan(self, stage: Stage) -> None:
        setup, model = self.state.setup, self.state.model
        plan = dataclasses.replace(
            plan_of(stage, setup, model), densities=self.state.plan.densities
        )
        self.state = State.of(setup, model, plan, self.random)

    def _run_stage(self, stage: Stage, is_last: bool) -> str:
        end = min(self.max_steps, self.step + (stage.steps or math.inf))
        newton = isinstance(stage.optimizer, GaussNewton)
        # A schedule may gain late, so given steps are all taken.
        gives_up = (self.tol is not None or not is_last) and (newton or end == math.inf)
        trainer, coach = stage.optimizer.start(self.random), Coach(self.random, self.may_restart)
        retreats, safest = 0.0, self.state  # where to go back to after a NaN
        while self.step < end:
            # Time is kept back for the step under way and for the last estimate.
            reserve = 3 * self._pace * _work(self.state) if newton else self._estimating
            limit = Limit(int(min(end - self.step, 2**30)), self.deadline - reserve)
            if limit.seconds <= 0:
                return "max_time"
            safest = self.state if newton or self.state.loss < safest.loss else safest
            before, starts, running = self.state, coach.starts, self.log.times["run_time"]
            done = trainer.advance(before.evaluator, before.vector, limit)
            self._pace = (self.log.times["run_time"] - running) / done.steps / _work(before)
            self.step += done.steps
            state = before.moved(done.vector, self.random, done.evidence)
            if not np.isfinite([state.loss, done.loss]).all():
                self._blame(state)
                if (retreats := retreats + 1) > RETREATS:
                    return "diverged"
                self.state = safest
                trainer.retreat()
                continue
            retreats = max(retreats - 0.25, 0)
            self.state = state = self._assessed(state, newton)
            self.log.note(self.step, state)
            coach.observe(state, done)
            if self.wants_to_stop(self.step, state):
                return "stopped"
            if ending := self._settled(state):
                return ending
            if not newton:
                if gives_up and levelled(coach.totals, 1.1, 20):
                    return "stalled"
            elif following := coach.next(state, may_grow=is_last):
                self.state = following
                if coach.starts > starts:  # random weights need the first damping again
                    trainer = stage.optimizer.start(self.random)
            elif gives_up:
                return "stalled"
        return "max_steps"

    def _blame(self, state: State) -> None:
        survey = state.survey
        if place := first_bad_point(state.setup, survey.sample.batch, survey.residuals):
            self.detail = f"A step was undone because of a NaN or an infinity: {place}."

    def _assessed(self, state: State, newton: bool) -> State:
        """With an estimate if one is due, and remembered if it is the best."""
        if state.plan.horizon:  # it says nothing of the whole domain yet
            return state.estimated(self.random)
        if not self._is_due(state, newton):
            rival = self._candidate
            if rival is None or rival.setup is not state.setup or state.loss <= rival.loss:
                self._candidate = state
            return state
        begun = time.perf_counter()
        self._last = state = state.estimated(self.random)
        self._estimating, self._last_step = time.perf_counter() - begun, self.step
        self._keep(state)
        return state

    def _is_due(self, state: State, newton: bool) -> bool:
        """An estimate costs two Gauss–Newton steps, or hundreds of gradient steps."""
        if self.tol is None:
            return False
        if self._last is None or self._last.estimate is None:
            return newton or state.firm_loss < (10 * self.tol) ** 2
        last = self._last.estimate
        expected = last.worst * math.sqrt(state.firm_loss / (self._last.firm_loss or 1.0))
        if not newton:
            return expected < self.tol or self.step >= 2 * self._last_step
        pending = self._loose > 0 or last.is_bent  # a decision waits for the next one
        return pending or expected < 4 * self.tol or self.step >= self._last_step + 20

    def _keep(self, state: State) -> None:
        """Remember the better of this and the best state, both of which have estimates."""
        best, self._candidate = self._best, None
        if best is not None and REFUTING * _error(best, state) < min(_error(state, state), 1):
            # The newer points may have found something that the older estimate missed.
            plan = dataclasses.replace(best.plan, densities=state.plan.densities)
            again = best.with_plan(plan).moved(best.vector, self.random).estimated(self.random)
            best = again if _error(again, state) > 2 * _error(best, state) else best

        def rank(each: State) -> tuple[bool, float]:
            assert each.estimate is not None and self.tol is not None
            return not each.estimate.meets(self.tol), _error(each, state)

        self._best = min([state, best or state], key=rank)

    def _settled(self, state: State) -> str | None:
        if (estimate := state.estimate) is None or self.tol is None or state.plan.horizon:
            return None
        self._met += estimate.meets(self.tol)
        self._loose = self._loose + 1 if state.is_undetermined else 0
        rest = [error for name, error in estimate.relative.items() if name not in estimate.loose]
        if self._loose >= 3 and max(rest, default=0.0) <= self.tol:
            self._best = state
            return "undetermined"
        settled = self._met >= PATIENCE and estimate.meets(self.tol)
        return "converged" if estimate.meets(AIM * self.tol) or settled else None
