"""`solve(checkpoint=path)`.

The file holds a solve's progress, with the history and the random state of that moment. Those suit
only the version that wrote them. So it begins with the present solution, in the format that every
later version opens.
"""

import os
import time
from collections.abc import Callable
from typing import Any

from ..core.errors import ProblemError, warn
from ..core.version import version
from ..output.files import container
from ..output.files.codec import Unstorable
from ..output.files.container import Path
from ..output.files.solutions import encoded
from ..results.log import Log
from ..results.result import Result
from .records import Encoded

WORK_PER_WRITE = 20  # so that at most about a twentieth of the time goes to writing
INSTEAD = (
    "pinn.load(path) still opens its solution. To go on from that, pass it as start=, and give the "
    "checkpoint another path."
)


class Checkpoint:
    def __init__(self, path: Path) -> None:
        """Refuses a path that cannot be written, or that holds anything else."""
        container.check_path(path)
        self._path, self._due = path, 0.0  # the time of the next write
        self._fingerprint: dict[str, str] = {}
        self._progress: Encoded | None = None
        if os.path.exists(path) and os.path.getsize(path):
            self._read()

    def _read(self) -> None:
        tree, data = container.read(self._path, "checkpoint")
        if (writer := tree.get("version")) != version():
            raise self.of_another_version(f"{writer!s:.40}, and this is {version()}")
        try:
            self._fingerprint = dict(tree["fingerprint"])
            self._progress = Encoded(tree["progress"], data[len(data) - tree["size"] :])
        except (KeyError, TypeError, ValueError) as error:
            raise self.of_another_version(f"it lacks {error}") from None

    def of_another_version(self, sign: object) -> ProblemError:
        return ProblemError(
            f"{self._path} was written by another version of pinn ({sign}), so it cannot be "
            f"resumed. {INSTEAD}"
        )

    @property
    def network(self) -> str | None:
        """The digest of the network whose progress it holds, if it holds any."""
        return self._fingerprint.get("network") if self._progress else None

    def forget(self) -> None:
        """For a solve that starts again, in another space."""
        self._progress, self._due = None, 0.0

    def resume(self, fingerprint: dict[str, str]) -> Encoded | None:
        """The progress that the file holds, if any. Refuses any other solve's file."""
        for name in fingerprint if self._progress else ():
            if self._fingerprint.get(name) != fingerprint[name]:
                raise ProblemError(
                    f"{self._path} is the checkpoint of a solve with another {name}. Delete it to "
                    f"start afresh. Or keep it: {INSTEAD}"
                )
        self._fingerprint = fingerprint
        return self._progress

    def save(
        self, present: Callable[[], tuple[Result, Encoded]], log: Log, is_urgent: bool
    ) -> None:
        """Unless the last write was too recent."""
        if (now := time.perf_counter()) < self._due and not is_urgent:
            return
        begun = log.times["run_time"]
        try:
            solution, self._progress = present()
            self.write(solution)
        except Unstorable as error:
            raise ProblemError(f"checkpoint: cannot save this solve: {error}.") from None
        cost = log.times["run_time"] - begun  # less compiling, which will not recur
        self._due = now + (1 + WORK_PER_WRITE) * cost

    def write(self, solution: Result) -> None:
        """With the progress that was last saved."""
        assert self._progress is not None
        text, blocks = encoded(solution)
        tree: dict[str, Any] = {
            "solution": text,
            "version": version(),
            "fingerprint": self._fingerprint,
            "progress": self._progress.tree,
            "size": len(self._progress.data),
        }
        try:
            container.write(self._path, "checkpoint", tree, [*blocks, self._progress.data])
        except ProblemError as error:  # a full disk must not cost the training too
            warn(f"The solve goes on, but its checkpoint is not up to date: {error}")
