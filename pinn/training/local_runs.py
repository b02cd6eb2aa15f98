"""A solve by local networks, marched or all at once, joined to those who watch it."""

import dataclasses
import functools
import math

from ..analysis.obstacles import has_obstacles
from ..local import loop, outcome
from ..local.intake import check_intake
from ..local.limits import Exhausted, Unsuited
from ..local.passes import Carried, Pass
from ..local.plan import Plan
from ..local.planning import plans
from ..local.smoothness import Record
from ..local.tree import Tree
from ..results.decisions import Row
from ..results.result import Result
from ..results.verdict import RUNNING
from ..shocks.law import is_first_order
from ..shocks.plan import Plan as Conserved
from ..stepping import loop as marching
from ..stepping import outcome as marched
from ..stepping.assessment import assess
from ..stepping.estimate import Estimate
from ..stepping.march import Marcher
from ..stepping.plan import Evolution, evolution_of
from ..stepping.records import Front, March, Step
from ..system.checks import check_ends
from .fingerprints import LOCAL, MARCHED, SHOCKS
from .joined_runs import JoinedRun, encoded
from .records import forms_of
from .shock_runs import ShockRun

FORMS = forms_of([loop.Progress, Tree, Row, Carried, Record])
MARCH_FORMS = forms_of([marching.Progress, Tree, Row, March, Front, Step])


class LocalRun(JoinedRun):
    def solve(self, is_forced: bool) -> Result:
        """Raises `Unsuited`, with the history and the checkpoint left as if it had not begun."""
        structure, file, failures = self.setup.structure, self.watchers.checkpoint, []
        saved = file and file.network
        is_history = structure.initial_time is not None and not structure.problem.unknowns
        law = Conserved(structure, self.targets) if is_first_order(structure) else None
        shocks = ShockRun(*(getattr(self, own.name) for own in dataclasses.fields(self)))
        if law and is_history and saved in (None, SHOCKS) and (found := shocks.if_it_jumps(law)):
            return found
        if law:
            check_ends(self.setup)
        if saved not in (None, LOCAL, MARCHED, SHOCKS) and not is_forced:
            raise Unsuited("the checkpoint is of another network")
        try:
            if is_history and saved != LOCAL and not has_obstacles(structure):
                return self._marched(evolution_of(structure, self.targets))
        except Unsuited as error:
            failures.append(self._forgotten(error))
            if law and isinstance(error, Exhausted) and (found := shocks.after_all(law, error)):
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

    def _marched(self, plan: Evolution) -> Result:
        """A start serves only if it is this very march, cut short."""
        log, file, tol = self.watchers.log, self.watchers.checkpoint, self.tol
        check_intake(plan, tol)
        if self._earlier and not self.budget[0]:
            return assess(plan, self._earlier, tol, log, self.budget[1])
        progress = self._resumed(MARCHED, MARCH_FORMS) or self._continued(
            marching.Progress, "local networks, marched"
        )
        progress = progress or marching.begin(plan, tol)

        def report(marcher: Marcher, best: Estimate | None) -> bool:
            self.watchers.note(
                progress.steps, marched.losses(marcher), best.worst if best else math.nan
            )

            def draft() -> Result:
                found = best or Estimate.of(marcher)
                return marched.result(found, progress, log, "running", RUNNING)

            if file:
                marcher.forget()
                file.save(
                    lambda: (draft(), encoded(MARCH_FORMS, progress, log.history)), log, False
                )
            return self.watchers.stops(draft)

        ending = marching.solve(plan, progress, tol, self.budget, report)
        if not log.rows or log.rows[-1]["error_estimate"] != ending.found.worst:
            log.note(progress.steps, marched.losses(ending.found.marcher), ending.found.worst)
        result = marched.result(ending.found, progress, log, *marched.verdict(ending, tol))
        progress.decisions.pop()
        return self._ended(result, MARCH_FORMS, progress)

    def _adapted(self, plan: Plan) -> Result:
        """A checkpoint holds what the last pass began from, so resuming repeats that pass."""
        log, file, tol = self.watchers.log, self.watchers.checkpoint, self.tol
        check_intake(plan, tol)
        progress = self._resumed(LOCAL, FORMS) or loop.begin(plan, self._earlier)

        def report(last: Pass, before: loop.Progress, after: loop.Progress) -> bool:
            if not log.rows and last.steps:
                log.note(0, outcome.losses(plan, last.first, last.misfits))
            history, error = log.history, last.estimate.worst
            self.watchers.note(after.steps, outcome.losses(plan, last.squares, last.misfits), error)
            draft = functools.partial(outcome.result, plan, last, after, log, "running", RUNNING)
            if file:
                is_urgent = error <= tol or after.steps >= self.budget[0]
                file.save(lambda: (draft(), encoded(FORMS, before, history)), log, is_urgent)
            return self.watchers.stops(draft)

        ending = loop.adapt(plan, progress, self._earlier, tol, self.budget, report)
        verdict = outcome.verdict(plan, ending, tol)
        result = outcome.result(plan, ending.last, ending.progress, log, *verdict)
        return dataclasses.replace(result, stats=result.stats | log.times)
