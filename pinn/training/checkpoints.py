"""`solve(checkpoint=path)`.

A solve is a fixed sequence of loops, such as a training or the march over time windows. The file
has a record for each that has begun: its last state, with the steps, history and random state of
that moment. A loop that is noted again drops the records after its own, which began inside it.

Those records suit only the version that wrote them. So the file begins with the present solution,
in the format that every later version opens.
"""

import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from ..core import haste
from ..core.errors import ProblemError, warn
from ..core.version import version
from ..output.files import container
from ..output.files.codec import Unstorable
from ..output.files.container import Path
from ..output.files.functions import NAMED
from ..output.files.solutions import encoded
from ..solution import Solution
from .fingerprints import fingerprint
from .optimizers import Stage
from .run import Run
from .snapshots import Snapshots
from .state import State

WORK_PER_WRITE = 20  # so that at most about a twentieth of the time goes to writing
INSTEAD = (
    "pinn.load(path) still opens its solution. To go on from that, pass it as start=, and give the "
    "checkpoint another path."
)


class Checkpoint:
    def __init__(self, path: Path) -> None:
        """Refuses a path that cannot be written, or that holds anything else."""
        container.check_path(path)
        self._path = path
        self._fingerprint: dict[str, Any] = {}
        self._records: list[tuple[Any, list[bytes]]] = []
        self._begun = 0  # loops
        self._due = 0.0  # the time of the next write
        self._lasting: list[Any] = [NAMED]  # what may turn up in a loop only later
        self._solution: tuple[Any, list[bytes]] | None = None
        self._present: Callable[[], Solution] | None = None  # if that is out of date
        if os.path.exists(path) and os.path.getsize(path):
            self._read()

    def _read(self) -> None:
        tree, data = container.read(self._path, "checkpoint")
        if (writer := tree.get("version")) != version():
            raise self._of_another_version(f"{writer!s:.40}, and this is {version()}")
        try:
            self._fingerprint = dict(tree["fingerprint"])
            start = len(data) - sum(size for _, size in tree["records"])
            self._solution = tree["solution"], [data[:start]]
            for record, size in tree["records"]:
                self._records.append((record, [data[start : (start := start + size)]]))
        except (KeyError, TypeError, ValueError):
            raise container.damaged(self._path, "its parts are not a checkpoint's") from None

    def _of_another_version(self, sign: object) -> ProblemError:
        return ProblemError(
            f"{self._path} was written by another version of pinn ({sign}), so it cannot be "
            f"resumed. {INSTEAD}"
        )

    def attach(
        self, run: Run, state: State, first: Callable[[], Solution], **settings: Any
    ) -> None:
        """To the solve that begins with this state and solution. Refuses any other's file."""
        if run.devices.are_in_several_processes:
            raise ProblemError(
                "checkpoint= cannot serve devices in several processes. Save from a callback, "
                "and go on with start=."
            )
        ours = fingerprint(state, run.stages, **settings)
        for name in ours if self._records else ():
            if self._fingerprint.get(name) != ours[name]:
                raise ProblemError(
                    f"{self._path} is the checkpoint of a solve with another {name}. Delete it to "
                    f"start afresh. Or keep it: {INSTEAD}"
                )
        self._fingerprint, run.resume = ours, self._resume
        self._present = None if self._records else first
        self._lasting += _of_optimizers(run.stages, state.evaluator.skeleton.split(state.vector))

    def offer(self, present: Callable[[], Solution]) -> None:
        """How to make the solution for the next write."""
        self._present = present

    def conclude(self, solution: Solution) -> None:
        """Write the solve's result in place of its last draft."""
        self.offer(lambda: solution)
        self._write()

    def _resume(self, run: Run, loop: Any) -> Callable[[bool], None]:
        """Put a loop that is about to begin where it was last noted, if it was.

        Returns the function that notes it, whose argument says if that cannot wait.
        """
        snapshots, place = Snapshots([vars(loop), run.random, self._lasting]), self._begun
        self._begun += 1
        if is_noted := place < len(self._records):
            tree, blocks = self._records[place]
            try:
                parts, run.step, random, history, left = snapshots.read(tree, b"".join(blocks))
                if parts.keys() != vars(loop).keys():
                    raise ValueError("its loop has other parts")
                run.random.bit_generator.state = random
                rows = zip(*(column.tolist() for column in history.values()), strict=True)
                run.log.resume([dict(zip(history, row, strict=True)) for row in rows])
                haste.spend(haste.left() - left)
            except Exception as error:
                raise self._of_another_version(error) from error
            vars(loop).update(parts)

        def note(is_urgent: bool) -> None:
            nonlocal is_noted
            if is_noted:  # it is where its record has it, and the later records still hold
                is_noted = False
                return
            now = time.perf_counter()
            if not (is_urgent or now >= self._due or place == len(self._records)):
                return
            random, begun = run.random.bit_generator.state, run.log.times["run_time"]
            present = vars(loop), run.step, random, run.log.history, haste.left()
            try:
                self._records[place:], self._begun = [snapshots.write(present)], place + 1
                self._write()
            except Unstorable as error:
                raise ProblemError(f"checkpoint: cannot save this solve: {error}.") from None
            cost = run.log.times["run_time"] - begun  # less compiling, which will not recur
            self._due = now + (1 + WORK_PER_WRITE) * cost

        return note

    def _write(self) -> None:
        if self._present:
            self._solution, self._present = encoded(self._present()), None
        assert self._solution is not None
        tree = {
            "solution": self._solution[0],
            "version": version(),
            "fingerprint": self._fingerprint,
            "records": [(tree, sum(map(len, blocks))) for tree, blocks in self._records],
        }
        data = [block for _, blocks in (self._solution, *self._records) for block in blocks]
        try:
            container.write(self._path, "checkpoint", tree, data)
        except ProblemError as error:  # a full disk must not cost the training too
            warn(f"The solve goes on, but its checkpoint is not up to date: {error}")


def _of_optimizers(stages: list[Stage], arrays: list[np.ndarray]) -> Iterator[Any]:
    """Each stage's trainer, and a blank of the state of any Optax transformation in it."""

    def is_optax(node: Any) -> bool:
        return hasattr(node, "init") and hasattr(node, "update")  # Optax is slow to import

    for stage in stages:
        yield (trainer := stage.optimizer.start(np.random.default_rng(0)))
        for transformation in filter(is_optax, jax.tree.leaves(vars(trainer), is_leaf=is_optax)):
            yield jax.eval_shape(transformation.init, arrays)
