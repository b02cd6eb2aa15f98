"""Models of successive stretches of time, as one function."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..notation.expression import Order
from .model import Branch, Model
from .space import Network, Space


class Windows(eqx.Module):
    """Called as a `Model` is. Its leaves are stacked, so its program does not grow with them."""

    edges: jax.Array  # the times between windows, and the two ends
    stacked: Model
    axis: int = eqx.field(static=True)  # of time

    def __hash__(self) -> int:
        return id(self)  # as for a `Model`

    def __eq__(self, other: object) -> bool:
        return self is other or bool(super().__eq__(other))

    @classmethod
    def of(
        cls, models: Sequence[Model], edges: Sequence[float], axis: int, spaces: Sequence[Space]
    ) -> "Windows":
        columns = [
            space.aligned([model.branches[b].network for model in models])
            for b, space in enumerate(spaces)
        ]

        def aligned(model: Model, *networks: Network) -> Model:
            pairs = zip(model.branches, networks, strict=True)
            branches = tuple(dataclasses.replace(b, network=network) for b, network in pairs)
            return dataclasses.replace(model, branches=branches)

        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *map(aligned, models, *columns))
        dtype = stacked.branches[0].inputs.offset.dtype
        return cls(jax.device_put(np.asarray(edges, dtype)), jax.device_put(stacked), axis)

    @property
    def models(self) -> list[Model]:
        """One for each window, in the order of time."""
        leaves, structure = jax.tree.flatten(self.stacked)
        by_window = zip(*map(np.asarray, leaves), strict=True)
        return [jax.tree.unflatten(structure, jax.device_put(each)) for each in by_window]

    @property
    def branches(self) -> tuple[Branch, ...]:
        return self.stacked.branches

    @property
    def parameters(self) -> dict[str, Any]:
        return {}  # a problem with unknowns is never split

    @property
    def engine(self) -> str:
        return self.stacked.engine

    def __call__(self, point: Any) -> jax.Array:
        point = jnp.atleast_1d(jnp.asarray(point, self.edges.dtype))
        return self._at(point)(point)

    def jet(self, point: jax.Array, orders: Sequence[Order]) -> list[jax.Array]:
        return self._at(point).jet(point, orders)

    def _at(self, point: jax.Array) -> Model:
        index = jnp.sum(point.ravel()[self.axis] >= self.edges[1:-1])
        return jax.tree.map(lambda leaf: leaf[index], self.stacked)
