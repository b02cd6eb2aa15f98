"""JAX's operations that only move entries about, or make unit vectors, in NumPy."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np


def _broadcast(x: np.ndarray, shape: tuple[int, ...], broadcast_dimensions: Any, **_: Any) -> Any:
    new = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return np.broadcast_to(np.expand_dims(x, new), shape)


def _slice(x: np.ndarray, start_indices: Any, limit_indices: Any, strides: Any) -> np.ndarray:
    return x[tuple(map(slice, start_indices, limit_indices, strides or itertools.repeat(1)))]


# What NumPy can do as well with the names of entries as with numbers.
MOVES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "squeeze": lambda x, dimensions: x.squeeze(dimensions),
    "reshape": lambda x, new_sizes, dimensions, **_: x.transpose(
        dimensions or range(x.ndim)
    ).reshape(new_sizes),
    "transpose": lambda x, permutation: x.transpose(permutation),
    "concatenate": lambda *xs, dimension: np.concatenate(xs, dimension),
    "stack": lambda *xs, axis: np.stack(xs, axis),
    "split": lambda x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
    "unstack": lambda x, axis: list(np.moveaxis(x, axis, 0)),
    "iota": lambda shape, dimension, dtype, **_: np.indices(shape, dtype)[dimension],
}
# And what it can do with numbers, which is enough for the unit vectors of a Jacobian.
FOLDS: dict[str, Callable[..., Any]] = {
    "eq": np.equal,
    "convert_element_type": lambda x, new_dtype, **_: np.asarray(x).astype(new_dtype)[()],
}
