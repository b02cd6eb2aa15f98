"""What the solves that train nothing share: the log, the checkpoint, and going on from a start."""

import copy
import dataclasses
import functools
from typing import Any

from ..local.limits import Unsuited
from ..local.plan import Targets
from ..output.files.codec import Form, Reader, Writer
from ..results.decisions import Row
from ..results.result import Result
from ..spaces.model import Model
from ..system.setup import Setup
from .fingerprints import MARCHED, local_fingerprint, settings
from .records import Encoded
from .watchers import Watchers


@dataclasses.dataclass(frozen=True)
class JoinedRun:
    setup: Setup
    start: Result | None
    tol: float
    budget: tuple[float, float]  # the most steps, and the deadline
    watchers: Watchers
    seed: int
    targets: Targets

    def _ended(self, result: Result, forms: list[Form], progress: Any) -> Result:
        log, file = self.watchers.log, self.watchers.checkpoint
        if file:
            file.save(lambda: (result, encoded(forms, progress, log.history)), log, True)
        is_cut = result.status not in ("converged", "unconverged", "stalled")
        unfinished = (self._identity, progress) if is_cut else None
        return dataclasses.replace(result, stats=result.stats | log.times, _unfinished=unfinished)

    def _continued(self, kind: type[Any], method: str) -> Any:
        """The progress of the start, if that is of this kind and this very problem."""
        identity, progress = self.start and self.start._unfinished or (None, None)
        if not isinstance(progress, kind) or identity != self._identity:
            return None
        reason = f"{method} on from an earlier solution"
        progress = copy.deepcopy(progress)
        progress.steps, progress.decisions = 0, [Row(0, "start", reason)]
        return progress

    @property
    def _earlier(self) -> Model | None:
        return self.start.network if self.start else None

    @functools.cached_property
    def _identity(self) -> dict[str, str]:
        """Of the problem and its goals."""
        return local_fingerprint(MARCHED, self.setup, None, **settings(None, 0, self.targets))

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


def encoded(forms: list[Form], progress: Any, history: dict[str, Any]) -> Encoded:
    writer = Writer(forms)
    return Encoded(writer((progress, history)), b"".join(writer.blocks))
