"""What the solver asks of an optimiser."""

import abc
import time
from typing import NamedTuple

import numpy as np

from ...core.devices import Devices
from ...system.evaluator import Evaluator
from ...system.sampling import Evidence


class Limit(NamedTuple):
    """What a round may use."""

    steps: int
    deadline: float  # on the clock of `time.perf_counter`
    devices: Devices = Devices()

    @property
    def seconds(self) -> float:
        return self.devices.agreed(self.deadline - time.perf_counter())


class Round(NamedTuple):
    vector: np.ndarray
    steps: int
    loss: float  # on the points last trained on
    evidence: tuple[Evidence, ...] = ()  # of where more points are needed


class Trainer(abc.ABC):
    """An optimiser at work, with its state."""

    @abc.abstractmethod
    def advance(self, evaluator: Evaluator, vector: np.ndarray, limit: Limit) -> Round:
        """Take at least one step and at most a round of them."""

    @abc.abstractmethod
    def retreat(self) -> None:
        """The last round ended in NaN and is discarded: go on more carefully."""


class Optimizer(abc.ABC):
    @abc.abstractmethod
    def start(self, random: np.random.Generator) -> Trainer: ...
