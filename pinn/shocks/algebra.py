"""Small linear systems, written out so that a whole grid of them is plain arithmetic."""

import jax
import jax.numpy as jnp
import numpy as np

from ..core.arrays import Array


def eliminated(matrix: Array, right: Array) -> jax.Array:
    """matrix⁻¹ right, by Gauss–Jordan elimination with the pivots on the diagonal."""
    size = len(matrix)
    both = jnp.hstack([matrix, right])
    for k, unit in enumerate(np.eye(size)):
        row = both[k] * (1 / both[k, k]) * (np.arange(both.shape[1]) > k)
        both = (both - both[:, k, None] * row) * (1 - unit[:, None]) + unit[:, None] * row
    return both[:, size:]


def pivots(matrices: np.ndarray) -> tuple[list[int], list[int], bool]:
    """An order of the rows and one of the columns of [sample, row, column], and whether these
    make it lower triangular. Otherwise they are those of complete pivoting.
    """
    is_used, rest = np.array(matrices.any(axis=0)), matrices[0].copy()
    rows, columns, is_triangular = list[int](), list[int](), True
    for _ in is_used:
        is_alone = is_used & (is_used.sum(axis=1, keepdims=True) == 1)
        is_triangular &= bool(is_alone.any())
        i, j = divmod(int((is_alone if is_alone.any() else np.abs(rest)).argmax()), len(rest))
        rest -= np.outer(rest[:, j], rest[i]) / rest[i, j]
        is_used[i] = is_used[:, j] = False
        rows, columns = [*rows, i], [*columns, j]
    return rows, columns, is_triangular
