"""What a march has made so far, as plain data."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from ..local.mesh import Mesh
from ..local.tree import Tree

# By the dimension of space: what is added to the digits that are wanted, the least and the most.
DEGREES = {0: (0, 0, 0), 1: (4, 6, 14), 2: (2, 4, 8), 3: (1, 3, 5)}
STAGES = {0: (3, 6, 12), 1: (3, 6, 12), 2: (0, 4, 6), 3: (-1, 4, 4)}
CARRIED = 2  # degrees more in a plane, if eddies or fronts cross many boxes
CROWDED = 2  # degrees fewer and stages more, where the geometry alone has made the boxes small
TIGHTEST, SMALLEST = 1e-14, 1e-120  # `level` and `small`


class Front(NamedTuple):
    """The state at one time."""

    time: float
    size: float  # of the next step, which is negative if it goes back
    tree: int  # among those of the march
    states: tuple[np.ndarray, np.ndarray]  # of the solution, and of the richer one
    lost: np.ndarray  # by output: the mean square of what both have dropped on the way


def moments(mesh: Mesh, series: np.ndarray) -> np.ndarray:
    """[2, output]: the mean and the standard deviation over a step."""
    flat = series.reshape(len(series), -1, series.shape[-1])
    return np.array([(mesh.shares * flat[:, 0]).sum(axis=0), mesh.deviations(flat)])


class Step(NamedTuple):
    lower: float
    upper: float
    tree: int
    weights: np.ndarray  # [cell, feature, unit of time, output]
    error: np.ndarray  # the same, in the richer space
    unseen: np.ndarray  # by output: the mean square of the error that neither space shows
    squares: dict[int, np.ndarray]  # by group, the mean square of each row
    moments: np.ndarray  # of the solution, of the richer one, and of the error

    @classmethod
    def of(
        cls,
        ends: tuple[float, float],
        tree: int,
        mesh: Mesh,
        weights: np.ndarray,
        error: np.ndarray,
        unseen: np.ndarray,
        squares: dict[int, np.ndarray],
    ) -> "Step":
        step = cls(min(ends), max(ends), tree, weights, error, unseen, squares, np.zeros(0))
        each = weights, step.widened + error, error
        return step._replace(moments=np.array([moments(mesh, own) for own in each]))

    @property
    def widened(self) -> np.ndarray:
        """Its weights, in the richer space."""
        found, (_, features, stages, _) = np.zeros_like(self.error), self.weights.shape
        found[:, :features, :stages] = self.weights
        return found


@dataclasses.dataclass
class March:
    level: float  # the error that a step may make, over the spreads
    spreads: np.ndarray  # by output, as they are expected to be
    dimension: int  # of space
    is_flow: bool = False
    small: float = 1e-4  # of its spread: down to this, an ordinary equation's error is relative
    is_crowded: bool = False
    has_fronts: bool = False  # smooth ones, as nonlinear equations make
    has_jump: bool = False  # of a velocity on a wall, so that the pressure has no bound
    trees: list[Tree] = dataclasses.field(default_factory=list)
    steps: list[Step] = dataclasses.field(default_factory=list)
    # At the origin, and as far as it has come in each direction.
    fronts: list[Front] = dataclasses.field(default_factory=list)

    @property
    def degree(self) -> int:
        more, least, most = DEGREES[self.dimension]
        more += CARRIED * (self.has_fronts or self.is_flow and self.dimension < 3)
        more -= CROWDED * self.is_crowded
        return self._by_digits(more, least, most)

    @property
    def stages(self) -> int:
        more, least, most = STAGES[self.dimension]
        return (count := self._by_digits(more + CROWDED * self.is_crowded, least, most)) + count % 2

    def tightened(self, factor: float, spreads: np.ndarray, was_lost: bool) -> "March":
        """A new one. The way may have been lost in a value that was tiny before it grew."""
        small = max(self.small**4, SMALLEST) if was_lost else self.small
        level = max(self.level * factor, TIGHTEST)
        # In a plane the next order costs no more, and so a level that is near it goes on to it.
        digits = -math.log10(level)
        if self.dimension == 2 and not self.is_crowded and factor < 1 and 0.1 < digits % 1 < 0.5:
            level = 10 ** -(digits // 1 + 0.51)
        kind = self.dimension, self.is_flow, small, self.is_crowded, self.has_fronts
        return March(level, spreads, *kind)

    def _by_digits(self, more: int, least: int, most: int) -> int:
        return min(max(round(-math.log10(self.level)) + more, least), most)
