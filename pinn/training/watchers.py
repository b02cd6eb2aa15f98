"""Those who watch a solve: its log, the bar, callbacks and a checkpoint."""

import dataclasses
from collections.abc import Callable

from ..results.log import Log
from ..results.result import Result
from .bars import ProgressBar
from .checkpoints import Checkpoint


@dataclasses.dataclass(frozen=True)
class Watchers:
    log: Log
    bar: ProgressBar | None
    checkpoint: Checkpoint | None
    stops: Callable[[Callable[[], Result]], bool]  # shows the callbacks the present solution

    def note(self, steps: int, losses: dict[str, float], error: float) -> None:
        self.log.note(steps, losses, error)
        if self.bar:
            self.bar.show(self.log.elapsed, steps, sum(losses.values()), error)
