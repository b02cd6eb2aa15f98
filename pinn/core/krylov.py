"""The largest eigenvalues of a linear map, by a block Arnoldi method with thick restarts.

A single Krylov sequence holds one vector of each eigenspace, and so can miss a repeated eigenvalue.
A block of them finds as many copies as it has columns (Saad, 2011).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

BLOCKS, LEAST_BASIS = 6, 40  # at which the basis is cut back to two blocks
PATIENCE = 8  # steps in which the residual must halve, or else rounding has set its floor
NOTHING = 1e-11  # of the largest eigenvalue: one that is zero


class Ritz(NamedTuple):
    """The largest first."""

    values: np.ndarray
    vectors: np.ndarray  # [entry, value], of length one
    residuals: np.ndarray  # over the values


def dominant(
    apply: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    needed: int,
    accuracy: float,
    most_steps: int = 100,
) -> Ritz:
    """Up to as many as `start` has columns, of which those `needed` are sought to the `accuracy`.

    A real map must have a real start.
    """
    size, basis = start.shape[1], _orthonormal(apply(start), start[:, :0])
    images, worst = apply(basis), list[float]()
    while True:
        values, shares = np.linalg.eig(basis.conj().T @ images)
        order = np.argsort(-np.abs(values), kind="stable")
        order = order[np.abs(values[order]) > NOTHING * np.abs(values).max()]
        values, shares = values[order[:size]], shares[:, order]
        # One more product removes what the map hardly sees, as the smallest cells' errors.
        vectors = _times(images, shares[:, :size] / values)
        rests = vectors - _times(basis, shares[:, :size])
        residuals = np.linalg.norm(rests, axis=0)
        worst.append(residuals[:needed].max())
        is_level = len(worst) > PATIENCE and min(worst[-PATIENCE:]) > min(worst[:-PATIENCE]) / 2
        if basis.shape[1] + size > max(BLOCKS * size, LEAST_BASIS):
            kept = _orthonormal(shares[:, : 2 * size], np.zeros((len(shares), 0), basis.dtype))
            basis, images = basis @ kept, images @ kept
        is_done = worst[-1] <= accuracy or is_level or len(worst) >= most_steps
        if is_done or not (new := _orthonormal(rests[:, residuals > accuracy], basis)).size:
            return Ritz(values, vectors / np.linalg.norm(vectors, axis=0), residuals)
        basis, images = np.hstack([basis, new]), np.hstack([images, apply(new)])


def by_parts(linear: Callable[[np.ndarray], np.ndarray], columns: np.ndarray) -> np.ndarray:
    """A real linear map of columns that may be complex."""
    if not np.iscomplexobj(columns):
        return linear(columns)
    return np.ascontiguousarray(linear(np.ascontiguousarray(columns).view(float))).view(complex)


def _times(basis: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return basis @ shares if np.iscomplexobj(basis) else by_parts(basis.__matmul__, shares)


def _orthonormal(columns: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A basis of what they add to the orthonormal `others`, which is real if those are."""
    if np.iscomplexobj(columns) and not np.iscomplexobj(others):
        columns = np.hstack([columns.real, columns.imag])
    sizes = np.linalg.norm(columns, axis=0)
    columns = columns[:, sizes > 0] / sizes[sizes > 0]
    for least in (1e-13, 1e-2):  # the second sweep mends the rounding of the first
        columns = columns - others @ (others.conj().T @ columns)
        squares, turns = np.linalg.eigh(columns.conj().T @ columns)
        columns = columns @ (turns[:, squares > least] / np.sqrt(squares[squares > least]))
    return columns
