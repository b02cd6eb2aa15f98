"""The conserved amounts on a grid: the cells' first state, and the totals."""

import functools
import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from ..core.chunks import in_chunks
from ..core.quick_compile import quick_jit
from .grid import Grid
from .law import Law
from .waves import State, Waves

CHUNK = 2**13  # points
SITES = {1: 8, 2: 3, 3: 2}  # along each axis of a cell, for its first mean; by the dimension


class Amounts:
    def __init__(self, law: Law, waves: Waves, first: Callable[[np.ndarray], np.ndarray]) -> None:
        """`first` gives the initial state at points."""

        def fields(*given: State) -> jax.Array:
            return jnp.stack(waves.floored(waves.fields(*given)))

        self._law, self._signs, self._first = law, waves.spectrum.signs, first
        self._amounts, self._fields = (
            functools.partial(in_chunks, quick_jit(jax.vmap(own)), size=CHUNK)
            for own in (law.fluxes[law.time], fields)
        )

    def means(self, grid: Grid) -> list[np.ndarray]:
        """By output, the fields of cells that hold the right amounts at first."""
        is_inside, count = grid.is_inside[grid.core], SITES[len(grid.counts)]
        amounts, states = np.zeros((2, is_inside.sum(), len(self._signs)))
        for shares in itertools.product(np.arange(0.5, count) / count, repeat=len(grid.counts)):
            pairs = enumerate(zip(grid.inner, shares, strict=True))
            places = [grid.along(k, own[:-1] + share * np.diff(own)) for k, (own, share) in pairs]
            points = grid.points(places)[is_inside]
            states += (own := self._first(points)) / count ** len(shares)
            amounts += self._amounts(points, own) / count ** len(shares)
        states = self._fields(grid.points(grid.centres)[grid.core][is_inside], amounts, states)
        found = np.broadcast_to(states[0], (*is_inside.shape, states.shape[1])).copy()
        found[is_inside] = states
        return [grid.extended(own) for own in np.moveaxis(found, -1, 0)]

    def held(self, grid: Grid, state: np.ndarray, time: float) -> np.ndarray:
        """By row, the total of U."""
        is_inside = grid.is_inside[grid.core]
        points = grid.points(grid.centres)[grid.core][is_inside]
        points[:, self._law.time] = time
        amounts = self._amounts(points, state[:, is_inside].T)
        return np.asarray(grid.volumes[grid.core][is_inside] @ amounts * self._signs)
