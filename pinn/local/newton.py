"""The solution on one mesh, by Newton's method with block-sparse factors."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.frontal import Factors, Front, dissection, entries
from .assembly import Assembled, Assembler
from .limits import MOST_ENTRIES, TooLarge, Unsuited
from .mesh import Mesh

MOST_STEPS, SHORTEST = 40, 1 / 256
SETTLED = 1e-7  # a relative step that may fail to shrink through rounding alone


@dataclasses.dataclass(frozen=True, eq=False)
class Jacobian:
    """Factorised, by the weights that cells have with some degrees more."""

    live: np.ndarray
    factors: Factors

    @classmethod
    def of(
        cls, mesh: Mesh, found: Assembled, fronts: list[Front], extra: int, watch: Callable[[], None]
    ) -> "Jacobian":
        live = mesh.live(extra)
        with np.errstate(all="ignore"):
            return cls(live, Factors.of(found.blocks, fronts, live.sum(axis=(1, 2)), watch))

    def solve(self, rows: np.ndarray, transposed: bool = False) -> np.ndarray:
        solve = self.factors.solve_transposed if transposed else self.factors.solve
        found = np.zeros_like(rows)
        with np.errstate(all="ignore"):
            found[self.live] = solve(rows[self.live])
        return found


class Settled(NamedTuple):
    weights: np.ndarray
    at: Assembled  # the rows there, with the blocks of the last step
    jacobian: Jacobian
    steps: int


@dataclasses.dataclass(frozen=True, eq=False)
class Newton:
    assemble: Assembler
    scales: np.ndarray  # by output

    @functools.cached_property
    def fronts(self) -> list[Front]:
        """Refuses a mesh whose factors would pass the limit, before any are made."""
        mesh, pairs = self.assemble.mesh, self.assemble.rule.faces.cells
        pairs = pairs[np.diff(pairs, axis=0, prepend=-2).any(axis=1) & (pairs[:, 1] >= 0)]
        pairs, sizes = np.unique(pairs, axis=0), mesh.sizes
        fronts = dissection(pairs, mesh.cells.frames.mean(axis=1), sizes)
        blocks = sizes @ sizes + 2 * sizes[pairs].prod(axis=1).sum()
        if blocks + 1.3 * entries(fronts, sizes) > MOST_ENTRIES:
            raise TooLarge(
                f"the next {len(sizes):,} boxes would need more than {MOST_ENTRIES * 8e-9:g} GB"
            )
        return fronts

    def jacobian(self, found: Assembled, extra: int) -> Jacobian:
        return Jacobian.of(self.assemble.mesh, found, self.fronts, extra, self.assemble.watch)

    def settle(self, weights: np.ndarray, tol: float, most_steps: float) -> Settled:
        """Steps are shortened until the next, by the same factors, is smaller (Deuflhard, 2004)."""
        assert self.fronts
        for steps in range(1, MOST_STEPS):
            found = self.assemble(weights)
            jacobian = self.jacobian(found, 0)
            step, share = -jacobian.solve(found.residual), 1.0
            if not np.isfinite(size := self._size(step, weights + step)):
                raise Unsuited("its terms are not finite at the start, or have no slope there")
            if most_steps < 1:
                return Settled(weights, found, jacobian, 0)
            while True:
                there = self.assemble(moved := weights + share * step, with_blocks=False)
                left = self._size(-jacobian.solve(there.residual), weights + step)
                is_exact = self.assemble.form.is_linear or size < SETTLED
                if is_exact or left <= (1 - share / 4) * size:
                    break
                if (share := share / 2) < SHORTEST:
                    raise Unsuited("Newton's method found no solution near the start")
            weights = moved
            if is_exact or left < tol / 100 and size < 0.1 or steps >= most_steps:
                return Settled(weights, there._replace(blocks=found.blocks), jacobian, steps)
        raise Unsuited(f"Newton's method did not settle in {MOST_STEPS} steps")

    def _size(self, step: np.ndarray, weights: np.ndarray) -> float:
        """Over the spread of the fields, or a little of their scale if they have none."""
        mesh = self.assemble.mesh
        with np.errstate(all="ignore"):
            sizes = np.maximum(mesh.deviations(weights), 1e-3 * self.scales)
            return float(np.linalg.norm(mesh.norms(step) / sizes))
