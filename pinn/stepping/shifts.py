"""The linear systems of a Radau step: Σ Jₖ λᵏ for some complex λ, where Jₖ is by the k-th level."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.banded import lu_of, sparse_of
from ..core.frontal import Factors, Front
from ..local.matrix import Matrix
from ..local.mesh import Mesh
from ..local.newton import fronts_of

NEAR = 2.0  # the ratio within which the factors for one real shift serve another
RESIDUAL, MOST_ITERATIONS = 1e-6, 60  # of GMRES

Solve = Callable[[np.ndarray], np.ndarray]  # of [shift, unknown]


@dataclasses.dataclass(eq=False)
class Pencil:
    """In the space with `extra` degrees more."""

    mesh: Mesh
    matrices: list[Matrix]  # by level
    extra: int
    watch: Callable[[], None]

    def __post_init__(self) -> None:
        self._sizes = np.array(self.matrices[0].richer if self.extra else self.matrices[0].coarse)
        self._last: tuple[np.ndarray, Solve] | None = None
        self._real: tuple[float, Factors] | None = None

    @np.errstate(all="ignore")
    def solve(self, shifts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[shift, weight]. A singular matrix gives NaN."""
        if not self._last or not np.allclose(self._last[0], shifts, 1e-9, 0):
            self._last = None  # to free its memory first
            ways = {1: self._together, 2: self._each, 3: self._iterated}
            self._last = shifts, ways[self.mesh.cells.dimension](shifts)
        with_joints = np.zeros((len(shifts), self._sizes.sum()), complex)
        with_joints[:, : rows.shape[1]] = rows
        return self._last[1](with_joints)[:, : rows.shape[1]]

    def _together(self, shifts: np.ndarray) -> Solve:
        """All the shifts in one sparse matrix, since on a line calls cost more than arithmetic."""
        from scipy import sparse  # slow to import

        parts, size = [self._sparse(0), *self._rates], self._sizes.sum()
        values = np.hstack([np.outer(shifts**k, own.data) for k, own in enumerate(parts)]).ravel()
        places = np.hstack([(own.row, own.col) for own in parts])[:, None]
        rows, columns = (places + size * np.arange(len(shifts))[:, None]).reshape(2, -1)
        # Rows differ by powers of the step and by their units, which would mislead the pivoting.
        scales = 1 / np.bincount(rows, np.abs(values), size * len(shifts))
        lu = lu_of(sparse.csc_array((values * scales[rows], (rows, columns)), (len(scales),) * 2))
        return lambda b: lu.solve(b.ravel() * scales).reshape(b.shape) if lu else b * np.nan

    def _each(self, shifts: np.ndarray) -> Solve:
        factors = list(map(self._factors, shifts))
        return lambda b: np.array([own.solve(row) for own, row in zip(factors, b, strict=True)])

    def _iterated(self, shifts: np.ndarray) -> Solve:
        """In a solid factors cost most, so those for one real shift precondition all of them."""
        from scipy.sparse.linalg import LinearOperator, gmres  # slow to import

        wanted = float(np.abs(shifts).mean() * np.sign(shifts.real.sum()))
        if not self._real or not 1 / NEAR < wanted / self._real[0] < NEAR:
            self._real = None
            self._real = wanted, self._factors(wanted)
        real, factors = self._real
        rates = [(own.tocsr(), shifts**k - real**k) for k, own in enumerate(self._rates, 1)]

        def inverse(b: np.ndarray) -> np.ndarray:
            self.watch()
            return factors.solve(np.ascontiguousarray(b).view(float)).copy("C").view(complex)

        def times(x: np.ndarray) -> np.ndarray:
            x = x.reshape(-1, len(shifts))
            return (x + inverse(np.sum([own @ x * gaps for own, gaps in rates], axis=0))).ravel()

        def solve(b: np.ndarray) -> np.ndarray:
            operator = LinearOperator((b.size, b.size), times, dtype=complex)
            given = {"rtol": RESIDUAL, "restart": MOST_ITERATIONS, "maxiter": 1}
            return np.asarray(
                gmres(operator, inverse(b.T).ravel(), **given)[0].reshape(b.T.shape).T
            )

        return solve

    def _factors(self, shift: complex) -> Factors:
        blocks = dict(self.matrices[0].blocks)
        for level, matrix in enumerate(self.matrices[1:], 1):
            blocks |= {key: blocks[key] + shift**level * own for key, own in matrix.blocks.items()}
        return Factors.of(blocks, self._fronts, self._sizes, self.watch)

    def _sparse(self, level: int) -> Any:
        return sparse_of(self.matrices[level].blocks, self._sizes)

    @functools.cached_property
    def _rates(self) -> list[Any]:
        return list(map(self._sparse, range(1, len(self.matrices))))

    @functools.cached_property
    def _fronts(self) -> list[Front]:
        return fronts_of(self.mesh, self.matrices[0])
