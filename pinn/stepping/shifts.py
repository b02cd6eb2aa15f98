"""The linear systems of a Radau step: Σ Jₖ λᵏ for some complex λ, where Jₖ is by the k-th level."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ..core.banded import lu_of, sparse_of
from ..core.frontal import Factors, Front
from ..local.matrix import Matrix
from ..local.mesh import Mesh
from ..local.newton import fronts_of

Solve = Callable[[np.ndarray], np.ndarray]  # of [shift, weight]


@dataclasses.dataclass(frozen=True, eq=False)
class Pencil:
    mesh: Mesh
    matrices: list[Matrix]  # by level
    watch: Callable[[], None]
    _sparse: dict[int, list[Any]] = dataclasses.field(default_factory=dict)

    @np.errstate(all="ignore")
    def factorised(self, extra: int, shifts: np.ndarray) -> Solve:
        """In the space with so many degrees more. A singular matrix gives NaN."""
        sizes = np.array(self.matrices[0].richer if extra else self.matrices[0].coarse)
        is_line = self.mesh.cells.dimension < 2
        solve = self._on_line(extra, sizes, shifts) if is_line else self._by_fronts(sizes, shifts)

        def with_joints(rows: np.ndarray) -> np.ndarray:
            padded = np.zeros((len(shifts), sizes.sum()), complex)
            padded[:, : rows.shape[1]] = rows
            return solve(padded)[:, : rows.shape[1]]

        return with_joints

    def _on_line(self, extra: int, sizes: np.ndarray, shifts: np.ndarray) -> Solve:
        """All the shifts in one sparse matrix, since calls cost more than arithmetic here."""
        if extra not in self._sparse:
            self._sparse[extra] = [sparse_of(own.blocks, sizes) for own in self.matrices]
        parts, size = self._sparse[extra], sizes.sum()
        values = np.hstack([np.outer(shifts**k, own.data) for k, own in enumerate(parts)]).ravel()
        starts = size * np.arange(len(shifts))[:, None]
        rows, columns = (
            (starts + np.hstack(own)).ravel()
            for own in zip(*((p.row, p.col) for p in parts), strict=True)
        )
        # Rows differ by powers of the step and by their units, which would mislead the pivoting.
        scales = 1 / np.bincount(rows, np.abs(values), size * len(shifts))
        lu = lu_of(sparse.csc_array((values * scales[rows], (rows, columns)), (len(scales),) * 2))
        return lambda b: lu.solve(b.ravel() * scales).reshape(b.shape) if lu else b * np.nan

    def _by_fronts(self, sizes: np.ndarray, shifts: np.ndarray) -> Solve:
        factors = []
        for shift in shifts:
            blocks = dict(self.matrices[0].blocks)
            for level, matrix in enumerate(self.matrices[1:], 1):
                blocks |= {
                    key: blocks[key] + shift**level * own for key, own in matrix.blocks.items()
                }
            factors.append(Factors.of(blocks, self._fronts, sizes, self.watch))
        return lambda b: np.array([own.solve(row) for own, row in zip(factors, b, strict=True)])

    @functools.cached_property
    def _fronts(self) -> list[Front]:
        return fronts_of(self.mesh, self.matrices[0])
