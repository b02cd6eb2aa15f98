"""LU factors of a block-sparse matrix whose cells lie on a line, with pivots sought anywhere."""

import dataclasses
from typing import Any

import numpy as np

from .frontal import Blocks


@dataclasses.dataclass(frozen=True)
class LineFactors:
    """Used as `frontal.Factors` is."""

    lu: Any  # None if the matrix is singular
    scales: np.ndarray  # of the rows, which are taken as they come

    @classmethod
    def of(cls, blocks: Blocks, sizes: np.ndarray) -> "LineFactors":
        from scipy import sparse  # slow to import
        from scipy.sparse.linalg import splu

        starts, parts = np.cumsum(sizes) - sizes, []
        for (i, j), block in blocks.items():
            rows, columns = np.nonzero(own := block[: sizes[i], : sizes[j]])
            parts.append((own[rows, columns], starts[i] + rows, starts[j] + columns))
        values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        matrix = sparse.csc_array((values, (rows, columns)), (sizes.sum(),) * 2)
        try:
            lu = splu(matrix) if np.isfinite(values).all() else None
        except RuntimeError:
            lu = None
        return cls(lu, np.ones(sizes.sum()))

    def solve(self, b: np.ndarray) -> np.ndarray:
        return self.lu.solve(b) if self.lu else b * np.nan

    def solve_transposed(self, b: np.ndarray) -> np.ndarray:
        return self.lu.solve(b, "T") if self.lu else b * np.nan
