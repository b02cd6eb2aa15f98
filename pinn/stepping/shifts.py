"""The linear systems of a Radau step: Σ Jₖ Dᵏ, where Jₖ is by the k-th level, and D takes the
derivative of the stages. In the eigenvectors of D they decouple, with complex *shifts* for D.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.banded import lu_of, sparse_of
from ..core.condensed import Condensed, Polynomial
from ..core.frontal import Front, dissection, entries
from ..core.radau import Radau
from ..local.limits import MOST_BESIDE
from ..local.matrix import Matrix
from ..local.mesh import Mesh
from ..local.newton import require_room

NEAR = 1.6  # the ratio within which the factors for one real shift serve another
MOST_ITERATIONS = 60  # of GMRES
PRICE = 10  # by stage: the solves with real factors that cost as much as those for all the shifts
SLOW_SHARE = 0.5  # of a mode's response that is its inertia, at which GMRES is exact at once

Solve = Callable[[np.ndarray], np.ndarray]  # of [shift, unknown]
Allowed = Callable[[float], float]  # the error of a solution, from its size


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
        self._real: tuple[float, Condensed] | None = None
        self._size, self._spent = 0.0, 0  # of the last step; and the iterations for steps like it

    @np.errstate(all="ignore")
    def solve(self, shifts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[shift, weight]. A singular matrix gives NaN."""
        if not self._last or not np.allclose(self._last[0], shifts, 1e-9, 0):
            self._last = self._real = None  # to free their memory first
            way = self._together if self.mesh.cells.dimension == 1 else self._each
            self._last = shifts, way(shifts)
        return self._last[1](rows)

    def is_direct(self, stages: int, size: float, is_wave: bool) -> bool:
        """Whether steps of this size should have factors for every shift.

        In a plane they do once iterating has cost as much, which for waves it soon would.
        """
        if not math.isclose(size, self._size):
            self._size, self._spent = size, 0
        if (dimension := self.mesh.cells.dimension) != 2:
            return dimension == 1
        is_worth = is_wave or self._spent > PRICE * stages
        return is_worth and stages * self._entries <= MOST_BESIDE / 2

    @np.errstate(all="ignore")
    def iterated(
        self, rule: Radau, size: float, rows: np.ndarray, units: np.ndarray, allowed: Allowed
    ) -> np.ndarray:
        """[weight, stage], by GMRES. Errors and sizes are measured in the `units`.

        The factors for one real shift precondition all the stages, and serve other steps too.
        """
        wanted = float(np.mean(1 / np.abs(rule.modes[0])) / size)
        if not self._real or not 1 / NEAR < wanted / self._real[0] < NEAR:
            self._last = self._real = None
            self._real = wanted, self._factors(wanted)
        (real, factors), same = self._real, np.eye(rule.stages)
        gaps = [
            np.linalg.matrix_power(rule.slopes.T / size, k) - real**k * same
            for k in range(1, len(self.matrices))
        ]
        balance = np.linalg.inv(same + SLOW_SHARE * gaps[-1] / real ** len(gaps))

        def times(x: np.ndarray) -> np.ndarray:
            self.watch()
            self._spent += 1
            x = x * units
            loads = sum(self._polynomial.times(k, x @ own) for k, own in enumerate(gaps, 1))
            return np.asarray((x + factors.solve(np.asarray(loads))) @ balance / units)

        return _gmres(times, factors.solve(rows) @ balance / units, allowed) * units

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

        def solve(b: np.ndarray) -> np.ndarray:
            with_joints = np.zeros((len(shifts), size), complex)
            with_joints[:, : b.shape[1]] = b
            found = lu.solve(with_joints.ravel() * scales) if lu else with_joints * np.nan
            return np.asarray(found.reshape(len(b), -1)[:, : b.shape[1]])

        return solve

    def _each(self, shifts: np.ndarray) -> Solve:
        factors = list(map(self._factors, shifts))
        return lambda b: np.hstack(list(map(Condensed.solve, factors, b[:, :, None]))).T

    def _factors(self, shift: complex) -> Condensed:
        require_room(self.mesh, 3 * self._entries, MOST_BESIDE)
        return self._polynomial.at(shift, self._fronts, self.watch)

    def _sparse(self, level: int) -> Any:
        return sparse_of(self.matrices[level].blocks, self._sizes)

    @functools.cached_property
    def _rates(self) -> list[Any]:
        return list(map(self._sparse, range(1, len(self.matrices))))

    @functools.cached_property
    def _polynomial(self) -> Polynomial:
        blocks = [own.blocks for own in self.matrices]
        return Polynomial.of(blocks, self._sizes, len(self.mesh.cells))

    @functools.cached_property
    def _fronts(self) -> list[Front]:
        """Each cell counts as one of its joints, so that several cells share a front."""
        pairs, sizes = np.array(self.matrices[0].pairs, int).reshape(-1, 2), self._sizes.copy()
        sizes[: len(self.mesh.cells)] = sizes[-1]
        return dissection(pairs, self.mesh.cells.frames.mean(axis=1), sizes)

    @functools.cached_property
    def _entries(self) -> int:
        """Of the factors for one shift."""
        own = sum(stack.blocks[0].size + stack.right.size for stack in self._polynomial.stacks)
        return own + entries(self._fronts, self._polynomial.sizes)


def _gmres(
    times: Callable[[np.ndarray], np.ndarray], b: np.ndarray, allowed: Allowed
) -> np.ndarray:
    """For a map near the identity, so that the last residual is worth adding (Saad, 2011)."""
    if not allowed(size := float(np.linalg.norm(b))) < size < np.inf:
        return b
    basis, matrix = [b / size], np.zeros((MOST_ITERATIONS + 1, MOST_ITERATIONS))
    for count in range(1, MOST_ITERATIONS + 1):
        new, known = times(basis[-1]), matrix[: count + 1, :count]
        for k, own in enumerate(basis):
            known[k, -1] = np.vdot(own, new)
            new -= known[k, -1] * own
        known[-1, -1] = np.linalg.norm(new)
        if not np.isfinite(known[-1, -1]):
            return b * np.nan
        basis.append(new / (known[-1, -1] + 1e-300))
        shares = np.linalg.lstsq(known, first := np.eye(count + 1)[0])[0]
        if np.linalg.norm(left := first - known @ shares) <= allowed(size) / size:
            break
    left[:-1] += shares
    return np.asarray(sum(map(np.multiply, size * left, basis)))
