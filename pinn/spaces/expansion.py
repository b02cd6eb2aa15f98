"""The answer to a fractional problem: a series in space on each of some cells of time."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..core.arrays import Array
from ..core.trainable import PartlyFixed
from ..geometry.convex import Convex
from .model import Model

Pair = tuple[jax.Array, jax.Array]
ON_WALL = 1e-150  # the gap there: its powers are next to zero, and their slopes next to infinite


class Expansion(PartlyFixed):
    """From a point to fields, in the problem's units.

    A unit is a product over the axes of Legendre polynomials, or of waves where an axis repeats.
    Each output is multiplied by a power of the gaps to the walls, which is its `exponent`.
    """

    start: jax.Array  # of time
    edges: jax.Array  # of the cells, in the time since then
    centre: jax.Array  # this and the next three are those of a `Convex`
    half: jax.Array
    walls: jax.Array | None
    middle: jax.Array
    weights: jax.Array  # [cell, unit of time, *unit along each axis of space, output]
    exponents: jax.Array
    time: int | None = eqx.field(static=True)  # the axis; all others are of space
    periodic: tuple[int, ...] = eqx.field(static=True)  # among those of space
    fixed_fields = ("start", "edges", "centre", "half", "walls", "middle")

    def __call__(self, point: jax.Array) -> jax.Array:
        values, place = self.weights[0, 0], point
        if self.time is not None:
            elapsed, place = point[self.time] - self.start, jnp.delete(point, self.time)
            cell = jnp.sum(elapsed > self.edges[1:-1])
            lower, upper = self.edges[cell], self.edges[cell + 1]
            # A point within rounding of the start may be many first cells before it.
            z = 2 * jnp.where(elapsed < 0, 0, elapsed - lower) / (upper - lower) - 1
            units = _legendre(z, self.weights.shape[1])
            values = (units * self.weights[cell].T).sum(axis=-1).T
        z = (place - self.centre) / self.half
        for axis in range(len(z)):
            table = _waves if axis in self.periodic else _legendre
            values = jnp.tensordot(table(z[axis], len(values)), values, 1)
        return values * self._gates(z) if len(z) else values

    def _gates(self, z: jax.Array) -> jax.Array:
        gaps = Convex(self.centre, self.half, self.walls, self.middle).gaps(z)  # type: ignore[arg-type]
        rounding = 8 * jnp.finfo(z.dtype).eps * (1 + jnp.abs(self.centre / self.half).max())
        gate = gaps.prod()
        gate = jnp.where(
            gaps.min() > rounding, gate, ON_WALL + (gate - jax.lax.stop_gradient(gate))
        )
        return jnp.where(self.exponents > 0, gate, 1) ** self.exponents


def _legendre(z: jax.Array, count: int) -> jax.Array:
    """Orthonormal on [−1, 1]. A loop, since there may be hundreds."""

    def step(pair: Pair, k: Array) -> tuple[Pair, jax.Array]:
        before, last = pair
        return (last, ((2 * k + 1) * z * last - k * before) / (k + 1)), last

    degrees = np.arange(count, dtype=z.dtype)
    return jax.lax.scan(step, (0 * z, 0 * z + 1), degrees)[1] * np.sqrt(2 * degrees + 1)


def _waves(z: jax.Array, count: int) -> jax.Array:
    rates, phases = waves(count)
    return jnp.cos(rates * z + phases)


def waves(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rates and phases with which a cosine is 1, cos πz, sin πz, cos 2πz and so on."""
    k = np.arange(count)
    return np.pi * ((k + 1) // 2), np.where((k > 0) & (k % 2 == 0), -np.pi / 2, 0)


def is_expansion(model: Model) -> bool:
    return isinstance(getattr(model.branches[0].network, "network", None), Expansion)
