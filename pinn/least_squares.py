"""Damped linear least squares, by Cholesky on the smaller of JᵀJ and JJᵀ."""

import abc
import functools
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import blas, lapack


class LeastSquares(abc.ABC):
    """Holds J. After `factor(λ)`, `solve(r)` minimises |r + Jv|² + λ|v|² over v."""

    wide: bool  # more columns than rows
    trace: float

    @abc.abstractmethod
    def factor(self, damping: float) -> bool:
        """False if rounding has left the matrix indefinite."""

    @abc.abstractmethod
    def times(self, vector: Any) -> Any: ...

    @abc.abstractmethod
    def transposed_times(self, rows: Any) -> Any: ...

    @abc.abstractmethod
    def inverse_times(self, vector: Any) -> Any:
        """Applies the inverse of the factored matrix."""

    @abc.abstractmethod
    def root_inverse_times(self, vector: Any) -> Any:
        """Takes white noise to noise whose covariance is that inverse."""

    @abc.abstractmethod
    def join(self, blocks: Iterable[Any]) -> Any:
        """Blocks of residuals as one vector, where this solver works."""

    def solve(self, rows: Any) -> Any:
        if self.wide:
            return -self.transposed_times(self.inverse_times(rows))
        return -self.inverse_times(self.transposed_times(rows))


class OnHost(LeastSquares):
    """For a CPU, where BLAS uses the Gram matrix's symmetry and XLA does not."""

    def __init__(self, blocks: Iterable[Any], dtype: Any = None) -> None:
        pieces = [np.asarray(block, dtype) for block in list(blocks) if len(block)]
        self.wide = sum(map(len, pieces)) < pieces[0].shape[1]
        # Transposed views are in Fortran order, which BLAS takes without a copy.
        self._pieces = [np.concatenate(pieces).T] if self.wide else [p.T for p in pieces]
        syrk, self._gemv = blas.get_blas_funcs(("syrk", "gemv"), pieces[:1])
        self._potrf, self._trsv = (
            lapack.get_lapack_funcs("potrf", pieces[:1]),
            blas.get_blas_funcs("trsv", pieces[:1]),
        )
        self._gram = syrk(1.0, self._pieces[0], trans=self.wide, lower=True)
        for piece in self._pieces[1:]:
            self._gram = syrk(1.0, piece, beta=1.0, c=self._gram, lower=True, overwrite_c=True)
        self.trace = float(self._gram.trace())
        self._factor = np.empty_like(self._gram)

    def factor(self, damping: float) -> bool:
        self._factor[:] = self._gram
        self._factor[np.diag_indices(len(self._gram))] += damping
        self._factor, info = self._potrf(self._factor, lower=True, overwrite_a=True, clean=False)
        return info == 0 and bool(np.isfinite(self.trace))

    def times(self, vector: Any) -> np.ndarray:
        return np.concatenate([self._gemv(1.0, p, vector, trans=1) for p in self._pieces])

    def transposed_times(self, rows: Any) -> np.ndarray:
        parts = np.split(rows, np.cumsum([piece.shape[1] for piece in self._pieces])[:-1])
        pairs = zip(self._pieces, parts, strict=True)
        return np.sum([self._gemv(1.0, piece, part) for piece, part in pairs], axis=0)

    def inverse_times(self, vector: Any) -> np.ndarray:
        return self.root_inverse_times(self._trsv(self._factor, vector, lower=True))

    def root_inverse_times(self, vector: Any) -> np.ndarray:
        return self._trsv(self._factor, vector, lower=True, trans=1)

    def join(self, blocks: Iterable[Any]) -> np.ndarray:
        return np.concatenate([np.asarray(block, self._gram.dtype) for block in blocks])


class OnDevice(LeastSquares):
    def __init__(self, blocks: Iterable[Any], dtype: Any = None) -> None:
        self._matrix = jnp.concatenate(list(blocks), dtype=dtype)
        self.wide = self._matrix.shape[0] < self._matrix.shape[1]
        self._gram = _gram(self._matrix, self.wide)
        self.trace = float(jnp.trace(self._gram))

    def factor(self, damping: float) -> bool:
        self._factor = _cholesky(self._gram, damping)
        return bool(jnp.isfinite(self._factor[-1, -1]))

    def times(self, vector: Any) -> jax.Array:
        return self._matrix @ vector

    def transposed_times(self, rows: Any) -> jax.Array:
        return rows @ self._matrix

    def inverse_times(self, vector: Any) -> jax.Array:
        return jax.scipy.linalg.cho_solve((self._factor, True), vector)

    def root_inverse_times(self, vector: Any) -> jax.Array:
        return jax.scipy.linalg.solve_triangular(self._factor, vector, lower=True, trans=1)

    def join(self, blocks: Iterable[Any]) -> jax.Array:
        return jnp.concatenate(list(blocks), dtype=self._matrix.dtype)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def least_squares(blocks: Iterable[Any], dtype: Any = None) -> LeastSquares:
    return (OnHost if on_cpu() else OnDevice)(blocks, dtype)


@functools.partial(jax.jit, static_argnums=1)
def _gram(matrix: jax.Array, wide: bool) -> jax.Array:
    return matrix @ matrix.T if wide else matrix.T @ matrix


@jax.jit
def _cholesky(gram: jax.Array, damping: float) -> jax.Array:
    return jnp.linalg.cholesky(gram + damping * jnp.eye(len(gram), dtype=gram.dtype))
