"""A solve by local networks, marched or all at once, joined to those who watch it."""

import contextlib
import copy
import dataclasses
import functools
import math
from typing import Any

from ..core.errors import ProblemError
from ..local import loop, outcome
from ..local.limits import Exhausted, Unsuited
from ..local.loop import STOPPED
from ..local.passes import Carried, Pass
from ..local.plan import Plan, Targets, plans
from ..local.smoothness import Record
from ..local.tree import Tree
from ..output.files.codec import Form, Reader, Writer
from ..results.decisions import Row
from ..results.result import Result
from ..results.verdict import RUNNING
from ..shocks import loop as shocks
from ..shocks import outcome as captured
from ..shocks.answer import Answer
from ..shocks.estimate import Level
from ..shocks.history import Tiling
from ..shocks.law import is_first_order
from ..shocks.suitability import Refused
from ..spaces.model import Model
from ..stepping import loop as marching
from ..stepping import outcome as marched
from ..stepping.assessment import assess
from ..stepping.estimate import Estimate
from ..stepping.march import Marcher
from ..stepping.plan import Evolution, evolution_of
from ..stepping.records import Front, March, Step
from ..system.checks import check_ends
from ..system.setup import Setup
from .fingerprints import LOCAL, MARCHED, SHOCKS, local_fingerprint, settings
from .records import Encoded, forms_of
from .watchers import Watchers

FORMS = forms_of([loop.Progress, Tree, Row, Carried, Record])
MARCH_FORMS = forms_of([marching.Progress, Tree, Row, March, Front, Step])
SHOCK_FORMS = forms_of([shocks.Progress, Tree, Row, Level, Answer, Tiling])


@dataclasses.dataclass(frozen=True)
class LocalRun:
    setup: Setup
    start: Result | None
    tol: float
    budget: tuple[float, float]  # the most steps, and the deadline
    watchers: Watchers
    seed: int
    targets: Targets

    def solve(self, is_forced: bool) -> Result:
        """Raises `Unsuited`, with the history and the checkpoint left as if it had not begun."""
        structure, file, failures = self.setup.structure, self.watchers.checkpoint, []
        saved = file and file.network
        is_history = structure.initial_time is not None and not structure.problem.unknowns
        law = shocks.Plan(structure, self.targets) if is_first_order(structure) else None
        if law and is_history and saved in (None, SHOCKS) and (found := self._if_it_jumps(law)):
            return found
        if law:
            check_ends(self.setup)
        if saved not in (None, LOCAL, MARCHED, SHOCKS) and not is_forced:
            raise Unsuited("the checkpoint is of another network")
        try:
            if is_history and saved != LOCAL:
                return self._marched(evolution_of(structure, self.targets))
        except Unsuited as error:
            failures.append(self._forgotten(error))
            if law and isinstance(error, Exhausted) and (found := self._after_all(law, error)):
                return found
        try:
            for plan in plans(structure, is_forced, self.targets):
                try:
                    return self._adapted(plan)
                except Unsuited as error:
                    if self.watchers.log.rows:
                        raise
                    failures.append(self._forgotten(error))
        except Unsuited as error:
            failures.append(self._forgotten(error))
        raise failures[-1 if is_forced else 0]

    def _if_it_jumps(self, plan: shocks.Plan) -> Result | None:
        """A linear law cannot make a jump of its own, so smooth data spare it the trial."""
        try:
            if plan.structure.is_linear and not plan.may_start_with_jumps:
                return None
            return self._captured(plan, may_leave=True)
        except Unsuited as error:
            if isinstance(error, Refused) and not plan.structure.is_linear:
                with contextlib.suppress(Unsuited):
                    if plan.starts_with_jumps:
                        raise ProblemError(f"The data of this problem jump, but {error}") from None
            self._forgotten(error)
            return None

    def _after_all(self, plan: shocks.Plan, ending: Exhausted) -> Result | None:
        """Where the march has met a jump that coarse grids did not show."""
        try:
            if plan.structure.is_linear and not plan.may_start_with_jumps:
                return None
            return self._captured(plan, may_leave=False)
        except Refused as error:
            raise ProblemError(f"The solution seems to jump ({ending}), but {error}") from None
        except Unsuited as error:
            self._forgotten(error)
            return None

    def _captured(self, plan: shocks.Plan, may_leave: bool) -> Result:
        """By finite volumes. A solve that goes on repeats the grid that it was cut short on."""
        log, file, tol = self.watchers.log, self.watchers.checkpoint, self.tol
        is_judged = self._earlier and not self.budget[0]
        budget = (math.inf, self.budget[1]) if is_judged else self.budget
        progress = self._resumed(SHOCKS, SHOCK_FORMS) or self._continued(shocks.Progress)
        if not progress and may_leave:
            progress = shocks.scouted(plan, budget[1])
        if not progress or progress.steps > budget[0]:
            progress = shocks.begin(plan)
        if self._earlier and is_judged:
            stop = shocks.solve(plan, progress, tol, shocks.Watch(budget), False)
            return captured.judged(plan, progress, self._earlier, log, tol, stop)

        def report(progress: shocks.Progress) -> bool:
            assert progress.answer is not None
            self._note(progress.steps, captured.losses(plan, progress), progress.answer.worst)
            draft = functools.partial(captured.result, plan, progress, log, tol, None)
            if file:
                file.save(lambda: (draft(), _encoded(SHOCK_FORMS, progress, log.history)), log, False)
            return self.watchers.stops(draft)

        def show(steps: int) -> None:
            if bar := self.watchers.bar:
                error = progress.answer.worst if progress.answer else math.nan
                bar.show(log.elapsed, steps, error**2, error)

        stop = STOPPED if progress.answer and not log.rows and report(progress) else None
        stop = stop or shocks.solve(plan, progress, tol, shocks.Watch(budget, report, show), may_leave)
        if not log.rows:
            log.note(progress.steps, captured.losses(plan, progress), 1.0)
        result = captured.result(plan, progress, log, tol, stop)
        return self._ended(result, SHOCK_FORMS, progress)

    def _marched(self, plan: Evolution) -> Result:
        """A start serves only if it is this very march, cut short."""
        log, file, tol = self.watchers.log, self.watchers.checkpoint, self.tol
        if self._earlier and not self.budget[0]:
            return assess(plan, self._earlier, tol, log, self.budget[1])
        progress = self._resumed(MARCHED, MARCH_FORMS) or self._continued(marching.Progress)
        progress = progress or marching.begin(plan, tol)

        def report(marcher: Marcher, best: Estimate | None) -> bool:
            self._note(progress.steps, marched.losses(marcher), best.worst if best else math.nan)

            def draft() -> Result:
                found = best or Estimate.of(marcher)
                return marched.result(found, progress, log, "running", RUNNING)

            if file:
                marcher.forget()
                file.save(
                    lambda: (draft(), _encoded(MARCH_FORMS, progress, log.history)), log, False
                )
            return self.watchers.stops(draft)

        ending = marching.solve(plan, progress, tol, self.budget, report)
        if not log.rows or log.rows[-1]["error_estimate"] != ending.found.worst:
            log.note(progress.steps, marched.losses(ending.found.marcher), ending.found.worst)
        result = marched.result(ending.found, progress, log, *marched.verdict(ending, tol))
        progress.decisions.pop()
        return self._ended(result, MARCH_FORMS, progress)

    def _ended(self, result: Result, forms: list[Form], progress: Any) -> Result:
        log, file = self.watchers.log, self.watchers.checkpoint
        if file:
            file.save(lambda: (result, _encoded(forms, progress, log.history)), log, True)
        is_cut = result.status not in ("converged", "unconverged", "stalled")
        unfinished = (self._identity, progress) if is_cut else None
        return dataclasses.replace(result, stats=result.stats | log.times, _unfinished=unfinished)

    def _continued(self, kind: type) -> Any:
        """The progress of the start, if that is of this kind and this very problem."""
        identity, progress = self.start and self.start._unfinished or (None, None)
        if not isinstance(progress, kind) or identity != self._identity:
            return None
        reason = "local networks, marched on from an earlier solution"
        progress = copy.deepcopy(progress)
        progress.steps, progress.decisions = 0, [Row(0, "start", reason)]
        return progress

    def _adapted(self, plan: Plan) -> Result:
        """A checkpoint holds what the last pass began from, so resuming repeats that pass."""
        log, file, tol = self.watchers.log, self.watchers.checkpoint, self.tol
        progress = self._resumed(LOCAL, FORMS) or loop.begin(plan, self._earlier)

        def report(last: Pass, before: loop.Progress, after: loop.Progress) -> bool:
            if not log.rows and last.steps:
                log.note(0, outcome.losses(plan, last.first, last.misfits))
            history, error = log.history, last.estimate.worst
            self._note(after.steps, outcome.losses(plan, last.squares, last.misfits), error)
            draft = functools.partial(outcome.result, plan, last, after, log, "running", RUNNING)
            if file:
                is_urgent = error <= tol or after.steps >= self.budget[0]
                file.save(lambda: (draft(), _encoded(FORMS, before, history)), log, is_urgent)
            return self.watchers.stops(draft)

        ending = loop.adapt(plan, progress, self._earlier, tol, self.budget, report)
        verdict = outcome.verdict(plan, ending, tol)
        result = outcome.result(plan, ending.last, ending.progress, log, *verdict)
        return dataclasses.replace(result, stats=result.stats | log.times)

    @property
    def _earlier(self) -> Model | None:
        return self.start.network if self.start else None

    @functools.cached_property
    def _identity(self) -> dict[str, str]:
        """Of the problem and its goals."""
        return local_fingerprint(MARCHED, self.setup, None, **settings(None, 0, self.targets))

    def _note(self, steps: int, losses: dict[str, float], error: float) -> None:
        self.watchers.log.note(steps, losses, error)
        if bar := self.watchers.bar:
            bar.show(self.watchers.log.elapsed, steps, sum(losses.values()), error)

    def _resumed(self, kind: str, forms: list[Form]) -> Any:
        """The progress that the checkpoint holds, if any. The log goes on from its history."""
        if not (file := self.watchers.checkpoint):
            return None
        given = settings(self.tol, self.seed, self.targets)
        if not (saved := file.resume(local_fingerprint(kind, self.setup, self._earlier, **given))):
            return None
        try:
            progress, history = Reader(forms, saved.data)(saved.tree)
        except (KeyError, TypeError, ValueError) as error:
            raise file.of_another_version(error) from error
        if history:
            self.watchers.log.resume(history)
        return progress

    def _forgotten(self, error: Unsuited) -> Unsuited:
        self.watchers.log.rows.clear()
        if file := self.watchers.checkpoint:
            file.forget()
        return error


def _encoded(forms: list[Form], progress: Any, history: dict[str, Any]) -> Encoded:
    writer = Writer(forms)
    return Encoded(writer((progress, history)), b"".join(writer.blocks))
