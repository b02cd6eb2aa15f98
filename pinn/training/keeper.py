"""Between rounds, a solve's progress goes to its checkpoint, and to its other processes.

Each process of a solve runs the same loop, but their hosts may round differently. One that then
decided otherwise would leave the others waiting. So the first one's progress replaces theirs.
"""

import dataclasses
import json
from collections.abc import Callable

from ..core import quick_compile
from ..core.devices import Devices
from ..results.log import Log
from ..results.result import Result
from .checkpoints import Checkpoint
from .progress import Progress, Task
from .records import Encoded, decode, encode


@dataclasses.dataclass(frozen=True)
class Keeper:
    task: Task
    devices: Devices
    log: Log
    checkpoint: Checkpoint | None  # only the first process has it
    draft: Callable[[Progress], Result]

    def resumed(self, progress: Progress, fingerprint: Callable[[], dict[str, str]]) -> Progress:
        """Where the checkpoint has the solve that begins so."""
        with self.devices.failing_together():
            if self.checkpoint and (saved := self.checkpoint.resume(fingerprint())):
                try:
                    progress = self._decoded(saved, progress)
                except (KeyError, TypeError, ValueError) as error:
                    raise self.checkpoint.of_another_version(error) from error
        return self.shared(progress)

    def keep(self, progress: Progress, is_urgent: bool) -> Progress:
        def present() -> tuple[Result, Encoded]:
            return self.draft(progress), self._encoded(progress)

        if self.checkpoint:
            self.checkpoint.save(present, self.log, is_urgent)
        return self.shared(progress)

    def shared(self, progress: Progress) -> Progress:
        """The first process's."""
        if not self.devices.are_in_several_processes:
            return progress
        tree, data = self._encoded(progress)
        text = json.dumps(tree).encode()
        text, data = self.devices.broadcast(text), self.devices.broadcast(data)
        if self.devices.speaks:
            return progress
        return self._decoded(Encoded(json.loads(text), data), progress)

    def _encoded(self, progress: Progress) -> Encoded:
        random = self.task.random.bit_generator.state
        return encode(progress, (random, self.log.history, quick_compile.left()))

    def _decoded(self, encoded: Encoded, like: Progress) -> Progress:
        progress, (random, history, left) = decode(encoded, self.task, like)
        self.task.random.bit_generator.state = random
        self.log.resume(history)
        quick_compile.spend(quick_compile.left() - left)
        return progress
