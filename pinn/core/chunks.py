"""Running a compiled function of one point at any number of points, with one compilation."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

CHUNK = 2048


def in_chunks(program: Callable[..., Any], *batches: np.ndarray, size: int = CHUNK) -> Any:
    """`program(*chunks)` gives a pytree of arrays with a row for each point, and so does this."""
    count = len(batches[0])
    if not count:  # a stand-in point, to learn the results' shapes
        batches = tuple(np.zeros((1, *batch.shape[1:]), batch.dtype) for batch in batches)
    results: list[np.ndarray] = []
    for start in range(0, count or 1, size):
        rows = np.arange(start, start + size)
        chunks = (batch.take(rows, axis=0, mode="clip") for batch in batches)
        values, structure = jax.tree.flatten(program(*chunks))
        results = results or [np.empty((count, *v.shape[1:]), v.dtype) for v in values]
        for result, value in zip(results, values, strict=True):
            result[start : start + size] = np.asarray(value)[: count - start]
    return jax.tree.unflatten(structure, results)
