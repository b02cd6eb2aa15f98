"""What all the training of one solve shares: its settings, its budget and its count of steps."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.devices import Devices
from .log import Log
from .optimizers import Stage
from .state import State
from .stitching import Window


@dataclasses.dataclass
class Run:
    stages: list[Stage]
    max_steps: float
    deadline: float
    devices: Devices
    log: Log
    random: np.random.Generator
    wants_to_stop: Callable[["Run", State], bool]
    # Puts a loop where a checkpoint has it, and returns the function that notes it there.
    resume: Callable[["Run", Any], Callable[[bool], None]] = lambda *_: lambda _: None
    step: int = 0
    # While a time window is trained, what stands for the rest of the time.
    backdrop: list[Window] = dataclasses.field(default_factory=list)

    @property
    def spent(self) -> str | None:
        """The budget that has run out, if any."""
        if self.step >= self.max_steps:
            return "max_steps"
        return "max_time" if self.devices.agreed(self.deadline - time.perf_counter()) <= 0 else None
