"""What the solver asks of an optimiser."""

import abc
import time
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ...core.devices import Devices
from ...spaces.model import Model
from ...system.evaluator import Evaluator
from ...system.sampling import Evidence, Plan, Sampler
from ...system.setup import Setup

Memory = TypeVar("Memory")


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


class Optimizer(abc.ABC, Generic[Memory]):
    """It holds its settings alone. What it learns is a `Memory`: a record of numbers and arrays."""

    @abc.abstractmethod
    def init(self, random: np.random.Generator) -> Memory: ...

    @abc.abstractmethod
    def advance(
        self,
        memory: Memory,
        evaluator: Evaluator,
        vector: np.ndarray,
        limit: Limit,
        random: np.random.Generator,
    ) -> tuple[Round, Memory]:
        """Take at most a round of steps. Raises `TimeoutError` if the clock allows none."""

    @abc.abstractmethod
    def retreat(self, memory: Memory) -> Memory:
        """The last round ended in NaN and is discarded: go on more carefully."""

    @abc.abstractmethod
    def plan(self, setup: Setup, sampler: Sampler, model: Model) -> Plan:
        """Points in blocks of a size that suits it."""

    @abc.abstractmethod
    def check(self, weights: int) -> None:
        """Before any stage trains, refuse a network that is too large, or settings that fail."""
