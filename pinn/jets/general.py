"""The general engine: nested forward mode, through any function."""

import functools
from collections.abc import Callable, Sequence

import jax
import numpy as np

from ..notation.expression import LAPLACIAN, Order

Function = Callable[[jax.Array], jax.Array]


def general_jet(
    function: Function, point: jax.Array, orders: Sequence[Order], space: Sequence[int]
) -> list[jax.Array]:
    """One array per order. Derivatives of equal degree share a trace, under `vmap`."""
    pieces = {o: [(axis, axis) for axis in space] if o == LAPLACIAN else [o] for o in orders}
    plain = sorted({piece for group in pieces.values() for piece in group})
    unit = np.eye(len(point), dtype=point.dtype)
    found: dict[Order, jax.Array] = {(): function(point)} if () in plain else {}
    for degree in sorted({len(order) for order in plain} - {0}):
        batch = [order for order in plain if len(order) == degree]
        results = jax.vmap(functools.partial(_along, function, point))(unit[np.array(batch)])
        found.update(zip(batch, results, strict=True))
    return [functools.reduce(jax.lax.add, (found[p] for p in pieces[order])) for order in orders]


def _along(function: Function, point: jax.Array, directions: jax.Array) -> jax.Array:
    if not len(directions):
        return function(point)
    return jax.jvp(lambda x: _along(function, x, directions[1:]), (point,), (directions[0],))[1]
