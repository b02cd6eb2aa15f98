"""`solve(checkpoint=path)`.

A solve is a fixed sequence of loops, such as a training or the march over time windows. The file
has a record for each that has begun: its last state, with the steps, history and random state of
that moment. A loop that is noted again drops the records after its own, which began inside it.
"""

import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from ..errors import ProblemError, warn
from ..machine import haste
from ..optimizers import Stage
from ..training.run import Run
from ..training.state import State
from . import container
from .codec import Unstorable
from .container import Path
from .fingerprints import fingerprint
from .functions import NAMED
from .snapshots import Snapshots

WORK_PER_WRITE = 20  # so that at most about a twentieth of the time goes to writing
AFRESH = "Give another path, or delete the file to start afresh."


class Checkpoint:
    def __init__(self, path: Path) -> None:
        """Refuses a path that cannot be written, or that holds anything else."""
        container.check_path(path)
        self._path, self._fingerprint = path, {}
        self._records: list[tuple[Any, list[bytes]]] = []
        self._begun = 0  # loops
        self._due = 0.0  # the time of the next write
        self._lasting: list[Any] = [NAMED]  # what may turn up in a loop only later
        if os.path.exists(path) and os.path.getsize(path):
            tree, data = container.read(path, "checkpoint")
            try:
                self._fingerprint, start = dict(tree["fingerprint"]), 0
                for record, size in tree["records"]:
                    self._records.append((record, [data[start : (start := start + size)]]))
            except (KeyError, TypeError, ValueError):
                raise container.damaged(path, "its parts are not a checkpoint's") from None

    def attach(self, run: Run, state: State, **settings: Any) -> None:
        """To the solve that begins with this state. Refuses the checkpoint of any other."""
        if run.devices.are_in_several_processes:
            raise ProblemError(
                "checkpoint= cannot serve devices in several processes. Save from a callback, "
                "and go on with start=."
            )
        ours = fingerprint(state, run.stages, **settings)
        for name in ours if self._records else ():
            if self._fingerprint.get(name) != ours[name]:
                raise ProblemError(
                    f"{self._path} is the checkpoint of a solve with another {name}. {AFRESH}"
                )
        self._fingerprint, run.resume = ours, self._resume
        self._lasting += _of_optimizers(run.stages, state.evaluator.skeleton.split(state.vector))

    def _resume(self, run: Run, loop: Any) -> Callable[[bool], None]:
        """Put a loop that is about to begin where it was last noted, if it was.

        Returns the function that notes it, whose argument says if that cannot wait.
        """
        snapshots, place = Snapshots([vars(loop), run.random, self._lasting]), self._begun
        self._begun += 1
        if is_noted := place < len(self._records):
            tree, blocks = self._records[place]
            try:
                parts, run.step, random, rows, left = snapshots.read(tree, b"".join(blocks))
                if parts.keys() != vars(loop).keys():
                    raise ValueError("its loop has other parts")
                run.random.bit_generator.state = random
                run.log.resume(rows)
                haste.spend(haste.left() - left)
            except Exception as error:
                raise ProblemError(
                    f"{self._path} was written by another version of pinn ({error}). {AFRESH}"
                ) from error
            vars(loop).update(parts)

        def note(is_urgent: bool) -> None:
            nonlocal is_noted
            if is_noted:  # it is where its record has it, and the later records still hold
                is_noted = False
                return
            begun = time.perf_counter()
            if not (is_urgent or begun >= self._due or place == len(self._records)):
                return
            random = run.random.bit_generator.state
            present = vars(loop), run.step, random, run.log.rows, haste.left()
            try:
                self._records[place:], self._begun = [snapshots.write(present)], place + 1
            except Unstorable as error:
                raise ProblemError(f"checkpoint: cannot save this solve: {error}.") from None
            self._write()
            self._due = begun + (1 + WORK_PER_WRITE) * (time.perf_counter() - begun)

        return note

    def _write(self) -> None:
        records = [(tree, sum(map(len, blocks))) for tree, blocks in self._records]
        tree = {"fingerprint": self._fingerprint, "records": records}
        try:
            container.write(
                self._path, "checkpoint", tree, [b for r in self._records for b in r[1]]
            )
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
