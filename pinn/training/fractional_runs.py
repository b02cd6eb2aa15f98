"""The solve of a problem with fractional operators, joined to those who watch it."""

import functools

from ..core.errors import ProblemError
from ..core.threads import one_thread
from ..fractional import loop, outcome
from ..fractional.plan import Plan
from ..fractional.series import Resolution
from ..local.limits import Unsettled, Unsuited
from ..results.decisions import Row
from ..results.result import Result
from ..system.setup import Setup
from .joined_runs import JoinedRun, encoded
from .records import forms_of

FORMS = forms_of([loop.Progress, Resolution, Row])
SERIES = "series"  # in place of the digest of a network


def is_fractional(setup: Setup) -> bool:
    return any(group.fractional for group in setup.system.groups)


class FractionalRun(JoinedRun):
    def solve(self) -> Result:
        """No other space can hold such a solution, so what does not suit is refused."""
        try:
            with one_thread():
                return self._adapted(Plan.of(self.setup.structure))
        except Unsettled as error:
            raise ProblemError(
                f"No solution of this fractional problem was found, since {error}. Check that it "
                "has one, or give Field(guess=...)."
            ) from None
        except Unsuited as error:
            raise ProblemError(
                f"This problem with a fractional operator cannot be solved, since {error}."
            ) from None

    def _adapted(self, plan: Plan) -> Result:
        """A checkpoint holds what the last round began from, so resuming repeats that round."""
        log, file, tol = self.watchers.log, self.watchers.checkpoint, self.tol
        progress = self._resumed(SERIES, FORMS) or loop.begin(plan, tol, self.start)

        def report(best: outcome.Round, before: loop.Progress, after: loop.Progress) -> bool:
            history = log.history
            self.watchers.note(after.steps, outcome.losses(best), after.errors[-1])
            draft = functools.partial(
                outcome.result, best, after.steps, after.decisions, log, tol, None
            )
            if file:
                file.save(lambda: (draft(), encoded(FORMS, before, history)), log, True)
            return self.watchers.stops(draft)

        best, progress, stop = loop.solve(
            plan, progress, self._earlier, tol, self.budget, self.targets, report
        )
        return outcome.result(best, progress.steps, progress.decisions, log, tol, stop)
