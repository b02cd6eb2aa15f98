"""What is told of a solve's progress: the history, the bar, and the solution so far."""

import dataclasses
import math

from ..results.decisions import Decisions, Row
from ..results.log import Log
from ..results.result import Result
from ..results.verdict import REASONS, RUNNING, Answer, describe, judge
from ..system.state import State
from . import marching
from .bars import ProgressBar
from .history import Action, Decision, History
from .progress import Progress, Task
from .stalls import has_long_been_level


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
        return Result(**fields, status="running", message=RUNNING)

    def result(self, progress: Progress, stop: Decision, tol: float | None) -> tuple[Result, State]:
        """With the state that it was judged in. Training may have gone below the user's `tol`."""
        history, best, march = progress.history, progress.best, progress.march
        step, ending = history.now.step, stop.status
        if best and march:
            answer = marching.answer(self.task, march, best)
        elif march:  # interrupted twice
            draft = self.draft(progress)
            return dataclasses.replace(
                draft, status=ending, message=REASONS[ending]
            ), progress.state
        else:
            answer = Answer(*best[:2]) if best else Answer(progress.lowest or progress.state)
        if march and answer.estimate:
            error = self.log.rows[-1]["error_estimate"] = answer.estimate.worst
            if self.bar:
                self.bar.show(self.log.elapsed, step, self.log.rows[-1]["loss"], error)
        ending = "finished" if tol is None and ending in ("max_steps", "max_time") else ending
        fault = f"A step was undone because of a NaN or an infinity: {progress.fault}."
        detail = fault * bool(progress.fault)
        status, message = judge(answer, tol, ending, detail, has_long_been_level(history))
        decisions = _rows(history if history.last(Action.STOP) else history.decided(stop))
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
