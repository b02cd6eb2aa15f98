"""What is told of a solve's progress: the history, the bar, and the solution so far."""

import dataclasses
import math

from ..core.clock import Clock
from ..results.decisions import Decisions, Row
from ..results.log import Log
from ..results.result import Result
from ..results.verdict import RUNNING, Answer, describe, judge
from ..spaces.windows import Windows
from ..system.state import State
from . import marching
from .bars import ProgressBar
from .history import Action, Decision, History
from .progress import Progress, Task
from .stalls import has_long_been_level

EARLIER_PASS = "This is an earlier attempt at all of the time, and its estimate covers all of it."


@dataclasses.dataclass(frozen=True)
class Reporter:
    task: Task
    log: Log
    bar: ProgressBar | None

    def note_start(self, state: State) -> None:
        self._note(0, state)

    def note(self, progress: Progress) -> bool:
        """False, and nothing is noted, if the round was undone."""
        now, march, estimate = progress.history.now, progress.march, progress.estimate
        if not math.isfinite(now.loss):
            return False
        error = math.nan if march or estimate is None else estimate.worst
        self._note(
            now.step, progress.state, error, march and marching.solved(march, self.task.setup)
        )
        return True

    def draft(self, progress: Progress) -> Result:
        """The present state, which during a march stands for all of the time."""
        state, march, history = progress.state, progress.march, progress.history
        answer = Answer(state, None if march else progress.estimate)
        fields = describe(answer, self.log, history.now.step)
        fields["decisions"] = _rows(history)
        if march:
            network = marching.draft(march, self.task.setup, state.model)
            fields |= {"problem": self.task.setup.problem, "network": network}
            fields["stats"]["windows"] = len(network.models) if isinstance(network, Windows) else 1
        return Result(**fields, status="running", message=RUNNING)

    def result(
        self, progress: Progress, stop: Decision, tol: float | None, clock: Clock, reach: str
    ) -> tuple[Result, State]:
        """With the state that it was judged in. Training may have gone below the user's `tol`.

        `reach` says how far in time a march had got.
        """
        history, best, march = progress.history, progress.best, progress.march
        step, ending = history.now.step, stop.status
        answer = Answer(*best[:2]) if best else Answer(progress.lowest or progress.state)
        decisions = _rows(history if history.last(Action.STOP) else history.decided(stop))
        if march:
            with clock.until(clock.closing):
                windows = marching.best_pass(self.task, march, best)
            if not windows:
                draft = self.draft(progress._replace(state=answer.state))
                status, message = judge(Answer(answer.state), tol, ending, reach)
                told = dataclasses.replace(draft, status=status, message=message)
                return dataclasses.replace(told, decisions=decisions), answer.state
            answer = marching.answer(self.task, windows)
            reach = EARLIER_PASS if reach and windows is march.fallback else reach
        if march and answer.estimate:
            error = self.log.rows[-1]["error_estimate"] = answer.estimate.worst
            if self.bar:
                self.bar.show(self.log.elapsed, step, self.log.rows[-1]["loss"], error)
        ending = "finished" if tol is None and ending in ("max_steps", "max_time") else ending
        fault = f"A step was undone because of a NaN or an infinity: {progress.fault}."
        detail = f"{fault * bool(progress.fault)} {reach}".strip()
        status, message = judge(answer, tol, ending, detail, has_long_been_level(history))
        fields = describe(answer, self.log, step)
        return Result(**fields, status=status, message=message, decisions=decisions), answer.state

    def _note(
        self, step: int, state: State, error: float = math.nan, solved: float | None = None
    ) -> None:
        self.log.note(step, state.losses, error)
        if self.bar:
            self.bar.show(self.log.elapsed, step, state.loss, error, solved)


def _rows(history: History) -> Decisions:
    return Decisions(Row(each.step, each.action.value, each.reason) for each in history.decisions)
