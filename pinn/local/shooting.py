"""Rows for ordinary equations in time that are fitted to data: the limit of multiple shooting.

Each cell continues the one before it, and the first starts from any state (Bock and Plitt, 1984).
That state is found with the unknowns, and the conditions are exact rows of the `Fit`.

The rows then have many solutions. Those from given initial values may grow so fast that they are
all alike in floating point. So a step is the least one that makes the rows hold, and the free
changes are orthonormal over all of the time.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ..analysis.structure import Structure
from ..core.banded import LineFactors
from ..core.frontal import Blocks
from .forms import Product, Rows, Side
from .materials import Materials
from .tau import Tau

DIAGONAL = 1e-6  # of a saddle-point system, whose condition is squared if this is one (Björck)
SPARE = 4  # random changes beyond those needed, so that they span the free ones well


@dataclasses.dataclass(frozen=True, eq=False)
class Shooting(Tau):
    @staticmethod
    def _first(structure: Structure, materials: Materials, order: int) -> int:
        return order

    def on_face(self, sides: Sequence[Side], held: np.ndarray) -> Rows:
        if len(sides) == 2:
            return super().on_face(sides, held)
        none = np.zeros((len(sides[0].points), 1, *self._state.shape[1:]))
        return Rows([none[:, 0]], [Product(none, none)], [], {})


@dataclasses.dataclass(frozen=True)
class LeastFactors:
    """The pseudo-inverse of a matrix with some empty rows. Used as `frontal.Factors` is."""

    saddle: LineFactors
    scales: np.ndarray  # of the rows; zero for an empty one
    units: np.ndarray  # of the columns, in which a solution is least

    @classmethod
    def of(cls, blocks: Blocks, sizes: np.ndarray, units: np.ndarray) -> "LeastFactors":
        count, own = len(sizes), np.split(units, np.cumsum(sizes)[:-1])
        scaled = {
            (i, j): block[: sizes[i], : sizes[j]] * own[j] for (i, j), block in blocks.items()
        }
        squares = [np.zeros(size) for size in sizes]
        for (i, _), block in scaled.items():
            squares[i] += (block**2).sum(axis=1)
        scales, saddle = [np.where(each == 0, 0, each**-0.5) for each in squares], {}
        for (i, j), block in scaled.items():
            saddle[count + i, j] = scales[i][:, None] * block
            saddle[j, count + i] = saddle[count + i, j].T
        for i, size in enumerate(sizes):
            saddle[i, i] = DIAGONAL * np.eye(size)
            saddle[count + i, count + i] = np.diag(1.0 * (scales[i] == 0))
        return cls(LineFactors.of(saddle, np.tile(sizes, 2)), np.concatenate(scales), units)

    def solve(self, b: np.ndarray) -> np.ndarray:
        return self.units * self.saddle.solve(np.r_[0 * b, self.scales * b])[: len(b)]

    def solve_transposed(self, b: np.ndarray) -> np.ndarray:
        return self.scales * self.saddle.solve(np.r_[self.units * b, 0 * b])[len(b) :]

    def kernel(self) -> np.ndarray:
        """[change, column]: those that no row notices, from the projections of random ones."""
        size, count = len(self.units), np.count_nonzero(self.scales == 0)
        loads = np.random.default_rng(0).normal(size=(size, count + SPARE))
        found = self.saddle.solve(np.vstack([loads, 0 * loads]))[:size]
        return np.linalg.svd(np.nan_to_num(found), full_matrices=False)[0].T[:count] * self.units
