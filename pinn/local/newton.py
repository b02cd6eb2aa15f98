"""The solution on one mesh, by Newton's method with block-sparse factors."""

import dataclasses
from typing import NamedTuple

import numpy as np

from ..core.frontal import Factors, Front, dissection, entries
from .assembly import Assembled, Assembler
from .limits import MOST_ENTRIES, TooLarge, Unsuited
from .matrix import Matrix

MOST_STEPS, SHORTEST = 40, 1 / 256
SETTLED = 1e-7  # a relative step that may fail to shrink through rounding alone


@dataclasses.dataclass(frozen=True, eq=False)
class Jacobian:
    """Factorised, by the weights that cells have with some degrees more."""

    live: np.ndarray
    factors: Factors

    @classmethod
    def of(cls, assemble: Assembler, matrix: Matrix, fronts: list[Front], extra: int) -> "Jacobian":
        sizes = np.array(matrix.richer if extra else matrix.coarse)
        with np.errstate(all="ignore"):
            factors = Factors.of(matrix.blocks, fronts, sizes, assemble.watch)
        return cls(assemble.mesh.live(extra), factors)

    def solve(self, rows: np.ndarray, transposed: bool = False) -> np.ndarray:
        solve = self.factors.solve_transposed if transposed else self.factors.solve
        found, given = np.zeros_like(rows), rows[self.live]
        with np.errstate(all="ignore"):
            padded = np.pad(given, (0, len(self.factors.scales) - len(given)))
            found[self.live] = solve(padded)[: len(given)]
        return found


class Settled(NamedTuple):
    weights: np.ndarray
    at: Assembled  # the rows there, with the slopes of the last step
    fronts: list[Front]
    jacobian: Jacobian
    steps: int


@dataclasses.dataclass(frozen=True, eq=False)
class Newton:
    assemble: Assembler
    scales: np.ndarray  # by output

    def fronts(self, matrix: Matrix) -> list[Front]:
        """Refuses a mesh whose factors would pass the limit, before any are made."""
        sizes, pairs = np.array(matrix.richer), np.array(matrix.pairs, int).reshape(-1, 2)
        fronts = dissection(pairs, self.assemble.mesh.cells.frames.mean(axis=1), sizes)
        held = sum(block.size for block in matrix.blocks.values())
        self._require_room(held + entries(fronts, sizes) + entries(fronts, np.array(matrix.coarse)))
        return fronts

    def _require_room(self, count: int) -> None:
        if count > MOST_ENTRIES:
            boxes = len(self.assemble.mesh.cells)
            raise TooLarge(f"{boxes:,} boxes would need more than {MOST_ENTRIES * 8e-9:g} GB")

    def settle(self, weights: np.ndarray, tol: float, most_steps: float) -> Settled:
        """Steps are shortened until the next, by the same factors, is smaller (Deuflhard, 2004)."""
        sizes = self.assemble.mesh.sizes
        self._require_room(4 * sizes @ sizes)
        for steps in range(1, MOST_STEPS):
            found = self.assemble(weights)
            jacobian = Jacobian.of(
                self.assemble, found.matrix, fronts := self.fronts(found.matrix), 0
            )
            step, share = -jacobian.solve(found.residual), 1.0
            if not np.isfinite(size := self._size(step, weights + step)):
                raise Unsuited("its terms are not finite at the start, or have no slope there")
            if most_steps < 1:
                return Settled(weights, found, fronts, jacobian, 0)
            while True:
                there = self.assemble(moved := weights + share * step, with_slopes=False)
                left = self._size(-jacobian.solve(there.residual), weights + step)
                is_exact = self.assemble.form.is_linear or size < SETTLED
                if is_exact or left <= (1 - share / 4) * size:
                    break
                if (share := share / 2) < SHORTEST:
                    raise Unsuited("Newton's method found no solution near the start")
            weights = moved
            if is_exact or left < tol / 100 and size < 0.1 or steps >= most_steps:
                return Settled(
                    weights, there._replace(matrix=found.matrix), fronts, jacobian, steps
                )
        raise Unsuited(f"Newton's method did not settle in {MOST_STEPS} steps")

    def _size(self, step: np.ndarray, weights: np.ndarray) -> float:
        """Over the spread of the fields, or a little of their scale if they have none."""
        mesh = self.assemble.mesh
        with np.errstate(all="ignore"):
            sizes = np.maximum(mesh.deviations(weights), 1e-3 * self.scales)
            return float(np.linalg.norm(mesh.norms(step) / sizes))
