"""The solve of a problem with an unknown field, joined to those who watch it."""

import dataclasses
import functools

from ..core.threads import one_thread
from ..inversion import loop, outcome
from ..inversion.fit import Point
from ..inversion.plan import Plan
from ..local.limits import Unsuited
from ..results.decisions import Row
from ..results.result import Result
from ..system.setup import Setup
from ..system.unknown_fields import has_unknown_fields
from .joined_runs import JoinedRun, encoded
from .records import forms_of

FORMS = forms_of([loop.Progress, Point, Row])
PRIORS = "priors"  # in place of the digest of a network


def is_inversion(setup: Setup, start: Result | None) -> bool:
    """A start of another kind keeps its network."""
    return has_unknown_fields(setup.structure) and (start is None or "degrees" in start.stats)


class InversionRun(JoinedRun):
    def solve(self) -> Result:
        """Raises `Unsuited`, with the history and the checkpoint left as if it had not begun."""
        if (file := self.watchers.checkpoint) and file.network not in (None, PRIORS):
            raise Unsuited("the checkpoint is of another network")
        try:
            with one_thread():
                return self._adapted(Plan.of(self.setup))
        except Unsuited as error:
            raise self._forgotten(error) from None

    def _adapted(self, plan: Plan) -> Result:
        """A checkpoint holds what the last round began from, so resuming repeats that round."""
        log, file, tol = self.watchers.log, self.watchers.checkpoint, self.tol
        progress = self._resumed(PRIORS, FORMS) or self._continued(loop.Progress, "series")
        progress = progress or loop.begin(plan, self._earlier)

        def report(last: loop.Round, before: loop.Progress, after: loop.Progress) -> bool:
            history = log.history
            self.watchers.note(after.steps, last.fit.losses, max(last.figures.values()))
            draft = functools.partial(outcome.result, last, after, log, tol, {}, "running")
            if file:
                file.save(lambda: (draft(), encoded(FORMS, before, history)), log, True)
            return self.watchers.stops(draft)

        last, after, ending = loop.solve(plan, progress, tol, self.budget, self.seed, report)
        result = outcome.result(last, after, log, tol, self.targets, ending)
        is_cut = ending not in ("converged", "stalled")
        return dataclasses.replace(result, _unfinished=(self._identity, after) if is_cut else None)
