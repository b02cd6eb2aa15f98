"""Rounds of training, until the estimate meets the tolerance or something else ends them."""

import contextlib
import dataclasses
import math
import time

import numpy as np

from ..spaces.model import Model
from ..system.checks import first_bad_point
from ..system.sampling import Plan
from ..system.setup import Setup
from .coach import UNRESOLVED, Coach, Liberty, levelled
from .optimizers import GaussNewton, Limit, Stage
from .optimizers.base import Trainer
from .run import Run
from .state import State, gradient_plan, plan_for

RETREATS = 5
REFUTING = 10  # an estimate this much worse than the best has the best looked at again
# An estimate has its own error, so aim below tol, but settle for it after this many rounds.
AIM, PATIENCE = 0.5, 6
DOUBTFUL = 0.1  # of tol


def plan_of(stage: Stage, setup: Setup, model: Model) -> Plan:
    assert stage.sampler is not None
    if isinstance(stage.optimizer, GaussNewton):
        return plan_for(setup, stage.sampler)
    return gradient_plan(setup, stage.sampler, model)


def _error(state: State, yardstick: State) -> float:
    assert state.estimate is not None and yardstick.estimate is not None
    error, own = state.estimate.against(yardstick.estimate), state.estimate.worst
    # Fields without the right shape may be far too small, and their estimated errors with them.
    return error if own < UNRESOLVED else max(error, min(own, 1.0))


def _work(state: State) -> float:
    """Of a Gauss–Newton step, which is mostly its Gram matrix."""
    rows, weights = state.plan.rows, state.vector.size
    return float(rows * weights * min(rows, weights))


@dataclasses.dataclass
class Leg:
    """A stage under way."""

    index: int
    end: float  # the step
    trainer: Trainer
    coach: Coach
    safest: State  # where to go back to after a NaN
    retreats: float = 0.0


@dataclasses.dataclass
class Training:
    run: Run
    state: State
    tol: float | None
    liberty: Liberty
    solved: float | None = None  # for a time window, the share of the time that came before it
    detail: str = ""  # for the message

    def __post_init__(self) -> None:
        self._best: State | None = None  # of those with an estimate
        self._candidate: State | None = self.state  # the least loss since the last estimate
        self._last: State | None = None  # the last with an estimate
        self._ending: str | None = None
        self._last_step = self._met = self._loose = 0
        self._estimating = self._pace = 0.0  # seconds for an estimate, and per unit of `_work`
        # A time window is trained as the last stage is.
        self._leg = self._begin(0 if self.solved is None else len(self.run.stages) - 1)

    def train(self) -> str:
        """Returns why it ended."""
        run, note = self.run, self.run.resume(self.run, self)
        try:
            while not self._ending:
                note(run.step >= run.max_steps)
                self._ending = self._following(self._round())
        except KeyboardInterrupt:
            return "interrupted"
        ending = self._ending
        if ending not in ("max_time", "stopped") and run.step < run.max_steps:
            note(True)  # it would end here under any budget
        spent = ending in ("max_steps", "max_time")
        return "finished" if spent and self.tol is None else ending

    def result(self) -> State:
        """The best state, with an estimate unless there is no tolerance."""
        if self.tol is not None and self._candidate is not None:
            with contextlib.suppress(KeyboardInterrupt):
                self._keep(self._estimated(self._candidate))
        return self._best or self._candidate or self.state

    @property
    def _is_newton(self) -> bool:
        return isinstance(self.run.stages[self._leg.index].optimizer, GaussNewton)

    @property
    def _is_last(self) -> bool:
        return self._leg.index == len(self.run.stages) - 1

    def _begin(self, index: int) -> Leg:
        run, stage = self.run, self.run.stages[index]
        end = run.step + (stage.steps or math.inf)
        coach = Coach(run.random, self.liberty, self.tol)
        return Leg(index, end, stage.optimizer.start(run.random), coach, self.state)

    def _following(self, ending: str | None) -> str | None:
        """Goes on to the next stage, if this one is over and there is one."""
        run = self.run
        if ending not in ("stalled", "max_steps") or self._is_last or run.step >= run.max_steps:
            return ending
        setup, model, index = self.state.setup, self.state.model, self._leg.index + 1
        plan = plan_of(run.stages[index], setup, model)
        plan = dataclasses.replace(plan, densities=self.state.plan.densities)
        self.state = State.of(setup, model, plan, run.random)
        self._leg = self._begin(index)
        return None

    def _round(self) -> str | None:
        """Why the stage ended, if it has."""
        run, leg, before, newton = self.run, self._leg, self.state, self._is_newton
        if run.step >= (end := min(leg.end, run.max_steps)):
            return "max_steps"
        # Time is kept back for the step under way and for the last estimate.
        reserve = 3 * self._pace * _work(before) if newton else self._estimating
        limit = Limit(int(min(end - run.step, 2**30)), run.deadline - reserve, run.devices)
        if limit.seconds <= 0:
            return "max_time"
        leg.safest = before if newton or before.loss < leg.safest.loss else leg.safest
        running = run.log.times["run_time"]
        done = leg.trainer.advance(before.evaluator, before.vector, limit)
        self._pace = (run.log.times["run_time"] - running) / done.steps / _work(before)
        run.step += done.steps
        state = before.moved(done.vector, run.random, done.evidence)
        if not np.isfinite([state.loss, done.loss]).all():
            self._blame(state)
            self.state, leg.retreats = leg.safest, leg.retreats + 1
            leg.trainer.retreat()
            return "diverged" if leg.retreats > RETREATS else None
        leg.retreats = max(leg.retreats - 0.25, 0)
        self.state = state = self._assessed(state, newton)
        run.log.note(run.step, state, self.solved)
        leg.coach.observe(state, done)
        if run.wants_to_stop(run, state):
            return "stopped"
        return self._settled(state) or self._coached(state)

    def _coached(self, state: State) -> str | None:
        leg, newton, starts = self._leg, self._is_newton, self._leg.coach.starts
        unlimited = min(leg.end, self.run.max_steps) == math.inf
        # A schedule may gain late, so given steps are all taken.
        gives_up = (self.tol is not None or not self._is_last) and (newton or unlimited)
        if not newton:
            return "stalled" if gives_up and levelled(leg.coach.totals, 1.1, 20) else None
        # A larger network is not worth its cost for the sake of the aim alone.
        best = self._best and self._best.estimate
        suffices = self._met >= 2 and best and self.tol and best.meets(self.tol)
        if (following := leg.coach.next(state, self._is_last and not suffices)) is None:
            return "converged" if suffices else "stalled" if gives_up else None
        self.state = following
        if leg.coach.starts > starts:  # random weights need the first damping again
            leg.trainer = self.run.stages[leg.index].optimizer.start(self.run.random)
        return None

    def _blame(self, state: State) -> None:
        survey = state.survey
        if place := first_bad_point(state.setup, survey.sample.batch, survey.residuals):
            self.detail = f"A step was undone because of a NaN or an infinity: {place}."

    def _assessed(self, state: State, newton: bool) -> State:
        """With an estimate if one is due, and remembered if it is the best."""
        if state.plan.horizon:  # it says nothing of the whole domain yet
            return state.estimated(self.run.random)
        if not self._is_due(state, newton):
            rival = self._candidate
            if rival is None or rival.setup is not state.setup or state.loss <= rival.loss:
                self._candidate = state
            return state
        begun = time.perf_counter()
        self._last = state = self._estimated(state)
        self._estimating, self._last_step = time.perf_counter() - begun, self.run.step
        self._keep(state)
        return state

    def _estimated(self, state: State) -> State:
        """Of many estimates, the one that ends a solve may be low by chance. So it is repeated."""
        state, random = state.estimated(self.run.random), self.run.random
        assert state.estimate is not None and self.tol is not None
        if not (state.estimate.meets(self.tol) and state.estimate.worst > DOUBTFUL * self.tol):
            return state
        again = state.moved(state.vector, random).estimated(random)
        return again if _error(again, state) > _error(state, state) else state

    def _is_due(self, state: State, newton: bool) -> bool:
        """An estimate costs two Gauss–Newton steps, or hundreds of gradient steps."""
        if self.tol is None:
            return False
        if self._last is None or self._last.estimate is None:
            return newton or state.firm_loss < (10 * self.tol) ** 2
        last = self._last.estimate
        expected = last.worst * math.sqrt(state.firm_loss / (self._last.firm_loss or 1.0))
        if not newton:
            return expected < self.tol or self.run.step >= 2 * self._last_step
        lost = last.worst > UNRESOLVED and self.liberty.lost_rounds < math.inf
        pending = self._loose > 0 or last.is_bent or lost  # a decision waits for the next one
        return pending or expected < 4 * self.tol or self.run.step >= self._last_step + 20

    def _keep(self, state: State) -> None:
        """Remember the better of this and the best state, both of which have estimates."""
        best, self._candidate = self._best, None
        if best is not None and REFUTING * _error(best, state) < min(_error(state, state), 1):
            # The newer points may have found something that the older estimate missed.
            plan = dataclasses.replace(best.plan, densities=state.plan.densities)
            again = (
                best.with_plan(plan).moved(best.vector, self.run.random).estimated(self.run.random)
            )
            best = again if _error(again, state) > 2 * _error(best, state) else best

        def rank(each: State) -> tuple[bool, bool, float]:
            assert each.estimate is not None and self.tol is not None
            is_shapeless = not each.estimate.worst < UNRESOLVED
            return not each.estimate.meets(self.tol), is_shapeless, _error(each, state)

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
