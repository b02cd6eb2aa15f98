"""What a solve is given, and how far it has got. Progress is never changed, only replaced."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from ..estimate import Estimate
from ..spaces.model import Model
from ..system.sampling import Plan
from ..system.setup import Setup
from ..system.state import State
from .history import History
from .optimizers import Stage


@dataclasses.dataclass(frozen=True)
class Task:
    setup: Setup  # of the whole problem, as it was at the start
    stages: list[Stage]
    random: np.random.Generator

    def state(self, stage: int, setup: Setup, model: Model, old: Plan | None = None) -> State:
        """With the points that this stage begins with, drawn where the `old` ones were."""
        plan = self.stages[stage].optimizer.plan(setup, self.stages[stage].sampler, model)
        plan = dataclasses.replace(plan, densities=(old or plan).densities)
        return State.of(setup, model, plan, self.random)


class Candidate(NamedTuple):
    state: State
    estimate: Estimate  # in a time window, of its own error
    total: Estimate  # with the error that it inherits


class Window(NamedTuple):
    start: float  # the end that was known first
    end: float
    model: Model
    estimate: Estimate | None = None  # with the error that it inherits

    @property
    def length(self) -> float:
        return abs(self.end - self.start)

    @property
    def span(self) -> list[float]:
        return sorted([self.start, self.end])


class March(NamedTuple):
    splits: bool  # whether each window has a network of its own
    guides: tuple[Window, ...]  # an earlier answer for all of the time
    trusts_guides: bool  # as starting points
    fallback: tuple[Window, ...] = ()  # the best earlier answer that has estimates
    done: tuple[Window, ...] = ()
    window: Window | None = None  # in training, with the model that it began from


class Progress(NamedTuple):
    history: History
    state: State
    memory: object  # the optimiser's
    safest: State  # to go back to after a NaN
    stage: int = 0
    stage_end: float = math.inf  # the step
    estimate: Estimate | None = None  # of the state, if it has one
    best: Candidate | None = None  # of the states with an estimate
    lowest: State | None = None  # in loss, since the last estimate
    march: March | None = None
    fault: str = ""  # where the last NaN was
