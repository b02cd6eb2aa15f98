"""One Radau step, of the solution or of the richer one beside it.

A *state* is [cell, feature, level, output]: the fields, and their derivatives in time below the
highest. The unknowns are the changes of the fields from the state to each stage.
"""

import abc
import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.radau import Radau, radau
from ..local.mesh import Mesh
from .plan import Evolution

INSET = 1e-13  # of the span: a term may switch at the very end of a step
STALLED = 0.7  # a correction over the last, at which rounding has set in


class Span(NamedTuple):
    start: float
    size: float  # negative, if it goes back

    def times(self, plan: Evolution, nodes: np.ndarray) -> np.ndarray:
        inset = min(
            (INSET * plan.span + 2 * math.ulp(abs(self.start) + abs(self.size))) / abs(self.size),
            1e-3,
        )
        return np.asarray(self.start + self.size * nodes.clip(inset, 1 - inset))


class Stages(NamedTuple):
    weights: np.ndarray  # [cell, feature, level, stage, output]
    squares: dict[int, np.ndarray]  # by group, the mean square of each row
    iterations: int
    rate: float  # at which the last correction fell

    @property
    def start(self) -> np.ndarray:
        """The state from which its polynomials begin."""
        return np.asarray(radau(self.weights.shape[3]).at_start @ self.weights[:, :, :-1])

    @property
    def end(self) -> np.ndarray:
        return self.weights[:, :, :-1, -1]


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    extra: int  # degrees and stages
    span: Span
    state: np.ndarray
    guess: np.ndarray  # [cell, feature, stage, output]
    wanted: np.ndarray  # by output, the error of the iteration
    noise: np.ndarray  # a larger one, that will do if the iteration stalls
    is_first: bool  # so that a field with no rate may start far off
    rate: float = 1.0  # at which corrections are known to fall

    @property
    def rule(self) -> Radau:
        return radau(self.guess.shape[2])

    def levels(self, changes: np.ndarray) -> np.ndarray:
        found = [self.state[:, :, 0, None] + changes]
        for level in range(self.state.shape[2]):
            changes = found[level] - self.state[:, :, level, None] if level else changes
            found.append(self.rule.slopes / self.span.size @ changes)
        return np.stack(found, axis=2)

    def is_settled(self, sizes: np.ndarray, rate: float, has_stalled: bool) -> bool:
        """By the sizes of a correction, and the rate at which those fall."""
        is_small = np.linalg.norm(sizes / self.wanted) * min(1, 3 * rate) <= 1
        return bool(
            is_small or has_stalled and rate > STALLED and np.linalg.norm(sizes / self.noise) < 1
        )


@dataclasses.dataclass(eq=False)
class Stepper(abc.ABC):
    plan: Evolution
    mesh: Mesh
    watch: Callable[[], None]

    @abc.abstractmethod
    def __call__(self, task: Task) -> Stages | None:
        """None if the step is too long for the iteration."""

    @abc.abstractmethod
    def missed(self, task: Task, found: Stages) -> np.ndarray | None:
        """The change to the stages if a term has switched with the fields where none of them is."""

    @abc.abstractmethod
    def growth(self, task: Task, found: Stages) -> float:
        """The fastest rate at which a small change would grow."""

    def skipped(self, task: Task, found: Stages) -> np.ndarray:
        """[cell, output]: the mean squared error in layers that are too thin to show."""
        return np.zeros(self.mesh.shares.shape)

    def has_jump(self, task: Task, found: Stages, spreads: np.ndarray) -> bool:
        """Whether the velocity of a flow jumps on a wall, at either end of the step."""
        return False


def padded(weights: np.ndarray, width: int) -> np.ndarray:
    """With so many features."""
    found = np.zeros((len(weights), width, *weights.shape[2:]))
    found[:, : weights.shape[1]] = weights[:, :width]
    return found
