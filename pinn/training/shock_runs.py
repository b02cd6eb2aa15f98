"""A solve by finite volumes, for a conservation law that is found to jump."""

import contextlib
import functools

from ..core.errors import ProblemError
from ..local.endings import STOPPED
from ..local.limits import Exhausted, Unsuited
from ..local.tree import Tree
from ..results.decisions import Row
from ..results.result import Result
from ..shocks import loop, outcome
from ..shocks.answer import Answer, Progress
from ..shocks.assessment import assess
from ..shocks.estimate import Level
from ..shocks.history import Tiling
from ..shocks.plan import Plan
from ..shocks.suitability import Refused
from .fingerprints import SHOCKS
from .joined_runs import JoinedRun, encoded
from .records import forms_of

FORMS = forms_of([Progress, Tree, Row, Level, Answer, Tiling])


class ShockRun(JoinedRun):
    def if_it_jumps(self, plan: Plan) -> Result | None:
        """As coarse grids show."""
        if plan.structure.problem.domain.radius is not None:
            return None
        try:
            return self._captured(plan, may_leave=True) if plan.may_jump else None
        except Unsuited as error:
            with contextlib.suppress(Unsuited):
                if isinstance(error, Refused) and plan.samples.have_jumps:
                    raise ProblemError(f"The data of this problem jump, but {error}") from None
            self._forgotten(error)
            return None

    def after_all(self, plan: Plan, ending: Exhausted) -> Result | None:
        """Where the march has met a jump that coarse grids did not show."""
        if plan.structure.problem.domain.radius is not None:
            raise ProblemError(
                f"The solution seems to jump ({ending}), and shocks are not solved on an "
                "Axisymmetric domain. Add a viscosity, or write the law on the plain section."
            )
        try:
            return self._captured(plan, may_leave=False) if plan.may_jump else None
        except Refused as error:
            raise ProblemError(f"The solution seems to jump ({ending}), but {error}") from None
        except Unsuited as error:
            self._forgotten(error)
            return None

    def _captured(self, plan: Plan, may_leave: bool) -> Result:
        """A solve that goes on repeats the grid that it was cut short on."""
        log, file, tol = self.watchers.log, self.watchers.checkpoint, self.tol
        most_steps, deadline = self.budget
        progress = self._resumed(SHOCKS, FORMS) or self._continued(
            Progress, "finite volumes, going"
        )
        # The steps that choose the method count only if it is this one, and they fit.
        if is_scouted := not progress and may_leave:
            progress = loop.scouted(plan, deadline)
        if self._earlier and not most_steps:
            return assess(plan, progress or loop.begin(plan), self._earlier, tol, log, deadline)
        if not progress or is_scouted and progress.steps > most_steps:
            progress = loop.begin(plan)

        def report(progress: Progress) -> bool:
            self.watchers.note(progress.steps, outcome.losses(plan, progress), progress.error)
            draft = functools.partial(outcome.result, plan, progress, log, tol, None)
            if file:
                file.save(lambda: (draft(), encoded(FORMS, progress, log.history)), log, False)
            return self.watchers.stops(draft)

        def show(steps: int) -> None:
            if bar := self.watchers.bar:
                bar.show(log.elapsed, steps, progress.error**2, progress.error)

        is_stopped = progress.levels and not log.rows and report(progress)
        watch = loop.Watch(self.budget, report, show)
        stop = STOPPED if is_stopped else loop.solve(plan, progress, tol, watch, may_leave)
        if not log.rows:
            log.note(progress.steps, outcome.losses(plan, progress), progress.error)
        return self._ended(outcome.result(plan, progress, log, tol, stop), FORMS, progress)
