"""LU factors of a block-sparse matrix whose cells lie on a line, with pivots sought anywhere."""

import dataclasses
from typing import Any

import numpy as np

from .frontal import Blocks


@dataclasses.dataclass(frozen=True)
class LineFactors:
    """Used as `frontal.Factors` is."""

    matrix: Any
    lu: Any  # None if the matrix is singular
    scales: np.ndarray  # of the rows, which are taken as they come

    @classmethod
    def of(cls, blocks: Blocks, sizes: np.ndarray) -> "LineFactors":
        matrix = sparse_of(blocks, sizes).tocsc()
        return cls(matrix, lu_of(matrix), np.ones(sizes.sum()))

    def solve(self, b: np.ndarray) -> np.ndarray:
        return self._refined(self.matrix, b, "N")

    def solve_transposed(self, b: np.ndarray) -> np.ndarray:
        return self._refined(self.matrix.T, b, "T")

    def _refined(self, matrix: Any, b: np.ndarray, side: str) -> np.ndarray:
        """Rows of very different sizes mislead the pivots, and one more step mends that."""
        if not self.lu:
            return b * np.nan
        found = self.lu.solve(b, side)
        return np.asarray(found + self.lu.solve(b - matrix @ found, side))


def sparse_of(blocks: Blocks, sizes: np.ndarray) -> Any:
    """In coordinate form. Of a larger block, the leading `sizes` rows and columns are taken."""
    from scipy import sparse  # slow to import

    starts, size = np.cumsum(sizes) - sizes, sizes.tolist()
    nodes = np.reshape(list(blocks), (-1, 2)).astype(int)
    values = np.concatenate(
        [[], *(own[: size[i], : size[j]].ravel() for (i, j), own in blocks.items())]
    )
    counts, kept = sizes[nodes].prod(axis=1), np.flatnonzero(values)
    which = np.arange(len(nodes)).repeat(counts)[kept]
    within = np.divmod(kept - (np.cumsum(counts) - counts)[which], sizes[nodes[which, 1]])
    return sparse.coo_array((values[kept], starts[nodes[which]].T + within), (sizes.sum(),) * 2)


def lu_of(matrix: Any) -> Any:
    """None if it is singular."""
    from scipy.sparse.linalg import splu  # slow to import

    try:
        return splu(matrix.tocsc()) if np.isfinite(matrix.data).all() else None
    except RuntimeError:
        return None
