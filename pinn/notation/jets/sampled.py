"""A Laplacian estimated from a few random directions, for very many dimensions."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..expression import LAPLACIAN, Order
from .general import along

MOST_EXACT = 256  # dimensions of space
DIRECTIONS = 16


@dataclasses.dataclass(frozen=True)
class Sampled:
    """Stands in for a model, with Hutchinson's estimate for each Laplacian.

    For random signs v, the mean of vᵀHv is the trace of H. The mean of its square is too large by
    its variance, so a loss must multiply two independent estimates instead of squaring one.
    """

    model: Any
    directions: jax.Array  # [direction, axis], the same at every point

    @classmethod
    def of(cls, model: Any, point: jax.Array, key: jax.Array) -> "Sampled":
        signs = jax.random.rademacher(key, (DIRECTIONS, point.shape[-1]), point.dtype)
        return cls(model, signs * np.isin(np.arange(point.shape[-1]), model.space))

    @property
    def parameters(self) -> dict[str, Any]:
        return self.model.parameters

    def jet(self, point: jax.Array, orders: Sequence[Order]) -> list[jax.Array]:
        found: dict[Order, jax.Array] = {}
        if LAPLACIAN in orders:
            bends = jax.vmap(lambda v: along(self.model, point, [v, v]))(self.directions)
            found[LAPLACIAN] = bends.mean(axis=0)
        if sum(len(order) == 1 for order in orders) > DIRECTIONS:  # one backward pass gives all
            slopes = jnp.unstack(jax.jacrev(lambda x: self.model(x))(point), axis=1)
            found |= {(axis,): slope for axis, slope in enumerate(slopes)}
        if rest := [order for order in orders if order not in found]:
            found.update(zip(rest, self.model.jet(point, rest), strict=True))
        return [found[order] for order in orders]
