"""A model as it would be after a small change of its weights, to first order in that change."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.interpolate import RegularGridInterpolator

from ..core.trainable import Skeleton
from ..notation.expression import Order
from ..notation.jets import general_jet
from ..spaces.model import Branch, Model


class Level(eqx.Module):
    """The part of a change of some outputs that the problem leaves free."""

    grid: tuple[jax.Array, ...]
    table: jax.Array  # [*grid, output]
    axes: tuple[int, ...] = eqx.field(static=True)  # along which it varies

    def __call__(self, point: jax.Array) -> jax.Array:
        if not self.axes:
            return self.table
        table = RegularGridInterpolator(self.grid, self.table, fill_value=None)
        return table(point[None, np.array(self.axes)])[0]


class Change(eqx.Module):
    """Of a model's fields and parameters, when its flat vector moves by `direction`."""

    model: Model
    direction: jax.Array
    levels: tuple[Level, ...]

    def of(self, function: Callable[[Model], Any]) -> Any:
        arrays, skeleton = Skeleton.of(self.model)
        moves = skeleton.split(self.direction)
        return slope(lambda arrays: function(skeleton.join(arrays)), arrays, moves)

    def jet(self, point: jax.Array, orders: Sequence[Order]) -> list[jax.Array]:
        found = self.of(lambda model: model.jet(point, orders))
        for level in self.levels:
            free = general_jet(level, point, orders, self.model.space)
            found = list(map(jnp.subtract, found, free))
        return found


class WindowedChange(eqx.Module):
    """One for each window of time. Those of one shape are stacked, and share a program."""

    edges: jax.Array  # between the windows
    stacks: tuple[Change, ...]
    places: jax.Array  # [stack, window]: where it is in that stack, or −1
    axis: int = eqx.field(static=True)

    @classmethod
    def joining(cls, changes: Sequence[Change], edges: np.ndarray, axis: int) -> "WindowedChange":
        kinds = [(jax.tree.structure(own), *map(np.shape, jax.tree.leaves(own))) for own in changes]
        members = np.array([[own == kind for own in kinds] for kind in dict.fromkeys(kinds)])
        alike = (list(itertools.compress(changes, row)) for row in members)
        stacks = tuple(jax.tree.map(lambda *leaves: np.stack(leaves), *own) for own in alike)
        places = (members * members.cumsum(axis=1) - 1).astype(np.int32)
        return jax.device_put(cls(edges, stacks, places, axis))  # type: ignore[arg-type]

    def jet(self, point: jax.Array, orders: Sequence[Order]) -> list[jax.Array]:
        def jet(stack: Change, place: jax.Array) -> list[jax.Array]:
            found = jax.tree.map(lambda leaf: leaf[place], stack).jet(point, orders)
            return [jnp.where(place < 0, 0, part) for part in found]

        places = self.places[:, jnp.sum(point[self.axis] >= self.edges)]
        return jax.tree.map(lambda *parts: sum(parts), *map(jet, self.stacks, places))


class Variant(eqx.Module):
    """Read as a `Model` is, by its jets and its parameters."""

    model: Model
    change: Change | WindowedChange

    @property
    def branches(self) -> tuple[Branch, ...]:
        return self.model.branches

    @property
    def parameters(self) -> dict[str, Any]:
        return self.model.parameters

    def jet(self, point: jax.Array, orders: Sequence[Order]) -> list[jax.Array]:
        return list(map(jnp.add, self.model.jet(point, orders), self.change.jet(point, orders)))

    def with_parameters(self, function: Callable[[dict[str, Any]], list[Any]]) -> list[Any]:
        """A function of the parameters, at their changed values. A law, like a network, is far
        from linear in its weights over a step that changes its values little.
        """
        if not isinstance(change := self.change, Change):
            return function(self.parameters)
        moves = change.of(lambda model: model.values)
        values = jax.tree.map(jnp.add, self.model.values, moves)
        found = function(self.model.laws | values)
        if not self.model.laws:
            return found
        moves = change.of(lambda model: [own * 1.0 for own in function(model.laws | values)])
        return [(own + move).astype(own.dtype) for own, move in zip(found, moves, strict=True)]


def slope(function: Callable[[Any], Any], at: Any, direction: Any) -> Any:
    """By reverse mode twice, since a user's module may have a `custom_vjp`."""
    values, backward = jax.vjp(function, at)
    return jax.vjp(backward, values)[1]((direction,))[0]
