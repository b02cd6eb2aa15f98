"""The dense algebra of damped least squares.

NumPy arrays go to BLAS, which uses a Gram matrix's symmetry as XLA does not. JAX arrays stay on
their devices, and nothing here waits for them. A Jacobian is a list of *pieces* [..., row, column],
and residuals are [piece, ..., row], where the dots stand for an axis of devices, if there is one.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import blas, lapack

from . import clock
from .arrays import Array


def gram(pieces: Iterable[Array]) -> Array:
    """JᵀJ, holding one piece at a time. On the host only its lower triangle is filled."""
    total = None
    for piece in clock.checked(pieces):
        if not isinstance(piece, np.ndarray):
            total = _add_gram(total, piece)
            continue
        # A transposed view is in Fortran order, which BLAS takes without a copy.
        more = {} if total is None else {"beta": 1.0, "c": total, "overwrite_c": True}
        total = _blas("syrk", piece)(1.0, piece.T, lower=True, **more)
    assert total is not None
    return total.sum(axis=0) if total.ndim == 3 else total  # the one exchange between devices


def kernel(pieces: Sequence[Array]) -> Array:
    """JJᵀ."""
    if not isinstance(pieces[0], np.ndarray):
        return _kernel(pieces)
    ends = np.cumsum([len(piece) for piece in pieces])
    matrix = np.zeros((ends[-1], ends[-1]), pieces[0].dtype, "F")
    spans = [slice(end - len(piece), end) for piece, end in zip(pieces, ends, strict=True)]
    for i, piece in enumerate(clock.checked(pieces)):
        matrix[spans[i], spans[i]] = _blas("syrk", piece)(1.0, piece.T, trans=True, lower=True)
        for span, other in zip(spans, pieces[:i], strict=False):
            matrix[spans[i], span] = _blas("gemm", piece)(1.0, piece.T, other.T, trans_a=True)
    return matrix


def cholesky(matrix: Array, damping: Array | float) -> Array:
    """The lower factor of matrix + damping; NaN at its end if rounding has left that indefinite."""
    if not isinstance(matrix, np.ndarray):
        return _cholesky(matrix, damping)
    factor = matrix.copy("F")
    factor[np.diag_indices(len(factor))] += damping
    potrf = lapack.get_lapack_funcs("potrf", [factor])
    factor, info = potrf(factor, lower=True, overwrite_a=True, clean=False)
    if info:
        factor[-1, -1] = np.nan
    return factor


def inverse_times(factor: Array, vector: Array) -> Array:
    if not isinstance(factor, np.ndarray):
        return _inverse_times(factor, vector)
    return root_inverse_times(factor, _blas("trsv", factor)(factor, vector, lower=True))


def root_inverse_times(factor: Array, vector: Array) -> Array:
    """Takes white noise to noise whose covariance is the inverse of the factored matrix."""
    if not isinstance(factor, np.ndarray):
        return jax.scipy.linalg.solve_triangular(factor, vector, lower=True, trans=1)
    return _blas("trsv", factor)(factor, vector, lower=True, trans=1)


def times(piece: Array, vector: Array) -> Array:
    if not isinstance(piece, np.ndarray):
        return piece @ vector
    return _blas("gemv", piece)(1.0, piece.T, vector, trans=1)


def transposed_times(pieces: Sequence[Array], rows: Array) -> Array:
    if not isinstance(pieces[0], np.ndarray):
        return _transposed_times(pieces, rows)
    gemv = _blas("gemv", pieces[0])
    parts = (gemv(1.0, piece.T, part) for piece, part in zip(pieces, rows, strict=True))
    return functools.reduce(np.add, parts)


def _blas(name: str, like: Array) -> Any:
    """SciPy's throughout, since NumPy has a BLAS of its own whose threads would compete."""
    return blas.get_blas_funcs(name, [like])


@functools.partial(jax.jit, donate_argnums=0)
def _add_gram(total: jax.Array | None, piece: jax.Array) -> jax.Array:
    product = jnp.einsum("...rp,...rq->...pq", piece, piece)
    return product if total is None else total + product


@jax.jit
def _kernel(pieces: Sequence[jax.Array]) -> jax.Array:
    matrix = jnp.stack(pieces).reshape(-1, pieces[0].shape[-1])
    return matrix @ matrix.T


@jax.jit
def _cholesky(matrix: jax.Array, damping: Array | float) -> jax.Array:
    damped = matrix + damping * jnp.eye(len(matrix), dtype=matrix.dtype)
    return jax.lax.linalg.cholesky(damped, symmetrize_input=False)


@jax.jit
def _inverse_times(factor: jax.Array, vector: jax.Array) -> jax.Array:
    return jax.scipy.linalg.cho_solve((factor, True), vector)


@jax.jit
def _transposed_times(pieces: Sequence[jax.Array], rows: jax.Array) -> jax.Array:
    parts = [jnp.einsum("...rp,...r->...p", piece, rows[i]) for i, piece in enumerate(pieces)]
    return functools.reduce(jnp.add, parts).reshape(-1, pieces[0].shape[-1]).sum(axis=0)
