"""The settings of a solve, checked, and the context in which it runs."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

import jax
import numpy as np
from jax.typing import DTypeLike

from .core.cache import cached_compilation
from .core.devices import Devices, memory_advice
from .core.errors import ProblemError, require_count, require_positive
from .core.precision import dtype_name, precision
from .core.quick_compile import quick_start
from .results.goals import Goal
from .results.log import Log
from .solution import Solution, solution_of
from .spaces.local import Local
from .system.sampling import Sampler
from .training.bars import ProgressBar
from .training.checkpoints import Checkpoint
from .training.optimizers import Optimizer, Stage, stages_of
from .training.watchers import Watchers

_TRAINING = "optimizer", "sampler", "devices"
Goals = Mapping[str, Goal] | None
Networks = Local | Callable[..., object] | Mapping[str, Callable[..., object]] | None
# Optax's are tuples of functions.
Optimizers = Optimizer[Any] | Stage | Sequence[object] | None


class Options(TypedDict, total=False):
    """The keywords of `solve`, for type checkers."""

    tol: float | None
    max_time: float | None
    max_steps: int | None
    network: Networks
    optimizer: Optimizers
    sampler: Sampler | None
    start: Solution | Sequence[Solution | None] | None
    seed: int
    dtype: DTypeLike
    progress: bool
    callbacks: Sequence[Callable[[Any], Any]]
    checkpoint: str | os.PathLike[str] | None
    devices: Sequence[jax.Device] | None
    goals: Goals | Sequence[Goals]


@dataclasses.dataclass(frozen=True)
class Settings:
    tol: float | None
    seconds: float
    steps: float
    progress: bool
    network: Networks = None  # not `Local()`, which `is_local` stands for
    is_local: bool = False
    stages: Sequence[Stage] = ()
    start: Any = None
    seed: int = 0
    dtype: str = "float64"
    callbacks: Sequence[Callable[[Any], Any]] = ()
    checkpoint: str | os.PathLike[str] | None = None
    team: Devices = dataclasses.field(default_factory=lambda: Devices.of(None))
    goals: Any = None
    training: tuple[str, ...] = ()  # the settings that ask for a network to be trained

    @classmethod
    def of(cls, options: Options) -> "Settings":
        """From all the keywords of `solve`."""
        dtype, tol, network = dtype_name(options["dtype"]), options["tol"], options["network"]
        asks = {f"{name}=": options.get(name) is not None for name in _TRAINING}
        asks |= {"tol=None": tol is None, "dtype='float32'": dtype != "float64"}
        require_count("seed", options["seed"], least=0)
        found = cls(
            None if tol is None else require_positive("tol", tol),
            *budget_of(options["max_time"], options["max_steps"]),
            options["progress"],
            None if isinstance(network, Local) else network,
            isinstance(network, Local),
            stages_of(options["optimizer"], options["sampler"]),
            options["start"],
            options["seed"],
            dtype,
            _checked_callbacks(options["callbacks"]),
            options["checkpoint"],
            Devices.of(options["devices"]),
            options["goals"],
            tuple(filter(asks.__getitem__, asks)),
        )
        if tol is None and found.seconds == found._planned == math.inf and not found.callbacks:
            raise ProblemError(
                "With tol=None nothing would end the solve. Give max_time or max_steps."
            )
        for setting in found.training if found.is_local else ():
            raise ProblemError(
                f"network=Local() does not go with {setting}. Leave one of them out."
            )
        return found

    def local_tol(self, subject: str, *refused: str) -> float:
        """For a subject that only local networks solve, and without the `refused` settings."""
        given = (f"{name}=" for name in ("network", *refused) if getattr(self, name) is not None)
        for setting in (*self.training, *given):
            raise ProblemError(f"{subject} does not go with {setting}. Leave one of them out.")
        assert self.tol is not None
        return self.tol

    def budget(self, log: Log) -> tuple[float, float]:
        """The most steps, and the deadline."""
        return self.steps, log.started + self.seconds

    def stops(self, present: Callable[[], object]) -> bool:
        """Whether a callback stops the solve."""
        if not self.callbacks:
            return False
        shown = present()
        answers = [callback(shown) for callback in self.callbacks]
        stops = any(np.ndim(answer) == 0 and answer == True for answer in answers)  # noqa: E712
        return bool(self.team.agreed(stops))

    @contextlib.contextmanager
    def running(self) -> Iterator[Watchers]:
        path, speaks = self.checkpoint, self.team.speaks
        with self.team.failing_together():
            file = Checkpoint(path) if path is not None and speaks else None
        is_shown = self.progress and speaks
        bar = ProgressBar(self.tol, self.seconds, self._planned) if is_shown else None
        with (
            precision(self.dtype),
            memory_advice(),
            cached_compilation(),
            quick_start(),
            Log() as log,
            contextlib.closing(bar) if bar else contextlib.nullcontext(),
        ):
            yield Watchers(log, bar, file, lambda draft: self.stops(lambda: solution_of(draft())))

    @property
    def _planned(self) -> float:
        """The most steps, by the stages too."""
        return min(self.steps, sum(stage.steps or math.inf for stage in self.stages) or math.inf)


def budget_of(max_time: float | None, max_steps: int | None) -> tuple[float, float]:
    """In seconds, and in steps."""
    if max_steps is not None:
        require_count("max_steps", max_steps, least=0)
    unlimited = max_time is None or max_time == math.inf
    seconds = math.inf if unlimited else require_positive("max_time", max_time)
    return seconds, math.inf if max_steps is None else max_steps


def _checked_callbacks(callbacks: Any) -> list[Callable[[Any], Any]]:
    listed = list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks]
    if not all(map(callable, listed)):
        raise ProblemError("callbacks must be functions, each taking the present Solution.")
    return listed
