"""The general engine: nested forward mode, through any function."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..expression import LAPLACIAN, Order, degree_of

Function = Callable[[jax.Array], jax.Array]


def general_jet(
    function: Function, point: jax.Array, orders: Sequence[Order], space: Sequence[int]
) -> list[jax.Array]:
    """One array per order. Derivatives of equal degree share a trace, under `vmap`."""
    found: dict[Order, jax.Array] = {(): function(point)} if () in orders else {}
    for degree in sorted(set(map(degree_of, orders)) - {0}):
        plain = [order for order in orders if len(order) == degree and order != LAPLACIAN]
        diagonal = [(axis, axis) for axis in space] if degree == 2 and LAPLACIAN in orders else []
        batch = list(dict.fromkeys(diagonal + plain))
        directions = jax.nn.one_hot(np.array(batch), len(point), dtype=point.dtype)
        results = jax.vmap(functools.partial(along, function, point))(directions)
        if plain:
            found.update(zip(batch, jnp.unstack(results), strict=True))
        if diagonal:
            found[LAPLACIAN] = results[: len(diagonal)].sum(axis=0)
    return [found[order] for order in orders]


def along(function: Function, point: jax.Array, directions: Any) -> jax.Array:
    """The derivative along each of the directions in turn."""
    if not len(directions):
        return function(point)
    return jax.jvp(lambda x: along(function, x, directions[1:]), (point,), (directions[0],))[1]
