"""Models of successive stretches of time, as one function."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..notation.expression import Order
from .architectures import padded, width_of
from .model import Branch, Model


class Windows(eqx.Module):
    """Called as a `Model` is. Its leaves are stacked, so its program does not grow with them."""

    edges: jax.Array  # the times between windows, and the two ends
    stacked: Model
    axis: int = eqx.field(static=True)  # of time

    def __hash__(self) -> int:
        return id(self)  # as for a `Model`

    @classmethod
    def of(cls, models: Sequence[Model], edges: Sequence[float], axis: int) -> "Windows":
        """The models have the solver's own networks, of any widths."""
        width = max(width_of(branch.network) for model in models for branch in model.branches)

        def equalled(model: Model) -> Model:
            branches = [
                dataclasses.replace(b, network=padded(b.network, width)) for b in model.branches
            ]
            return dataclasses.replace(model, branches=tuple(branches))

        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *map(equalled, models))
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
