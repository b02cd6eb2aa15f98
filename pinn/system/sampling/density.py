"""A density on the unit cube that follows weighted points, and can be sampled exactly.

It works with NumPy on the host and with JAX on the device.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from ...core.arrays import Array

THINNEST = 0.1  # of a cell: the least that a cut leaves on either side


class Density(NamedTuple):
    """The cells of a k-d tree, each with its probability spread evenly over it."""

    cuts: tuple[tuple[Array, Array], ...]  # by level: each cell's axis and position
    lower: Array  # [cell, axis]
    size: Array
    probability: Array

    @classmethod
    def fit(cls, points: Array, mass: Array, active: Array, depth: int, even: float) -> "Density":
        """Cells of about equal mass, cut across the `active` axes.

        The share `even` of the probability ignores the points, and all of it if they have no mass.
        """
        xp, dtype = points.__array_namespace__(), points.dtype
        lower, size = (xp.full((1, points.shape[1]), value, dtype=dtype) for value in (0, 1))
        cell, cuts = xp.zeros(len(points), dtype="int32"), []
        for _ in range(depth):
            axis, share = _best_cuts((points - lower[cell]) / size[cell], mass, cell, size, active)
            across = axis[:, None] == xp.arange(points.shape[1])
            below = xp.where(across, share[:, None] * size, 0)
            cuts.append((axis, xp.sum(across * (lower + below), axis=1)))
            cell = _descend(points, cell, *cuts[-1])
            lower = _interleave(lower, lower + below)
            size = _interleave(xp.where(across, below, size), size - below)
        found, volume = _sum_by(cell, mass, len(lower)), size.prod(axis=1)
        followed = xp.where(found.any(), found, volume)
        return cls((*cuts,), lower, size, (1 - even) * followed / followed.sum() + even * volume)

    def place(self, pick: Array, unit: Array) -> Array:
        """Points for numbers in [0, 1): `pick` chooses a cell, and `unit` a spot in it."""
        xp = unit.__array_namespace__()
        cell = xp.searchsorted(xp.cumsum(self.probability)[:-1], pick)
        return xp.asarray(self.lower)[cell] + unit * xp.asarray(self.size)[cell]

    def at(self, points: Array) -> Array:
        xp = points.__array_namespace__()
        cell = xp.zeros(len(points), dtype="int32")
        for axis, position in self.cuts:
            cell = _descend(points, cell, xp.asarray(axis), xp.asarray(position))
        return xp.asarray(self.probability / self.size.prod(axis=1))[cell]


def _best_cuts(
    local: Array, mass: Array, cell: Array, size: Array, active: Array
) -> tuple[Array, Array]:
    """Each cell is cut at its centre of mass, across the axis where the mass is least even."""
    xp, cells = local.__array_namespace__(), len(size)
    total = _sum_by(cell, mass, cells)

    def mean(values: Array) -> Array:
        index = cell[:, None] * values.shape[1] + xp.arange(values.shape[1])
        sums = _sum_by(index.ravel(), (mass[:, None] * values).ravel(), size.size)
        return sums.reshape(size.shape) / xp.where(total > 0, total, 1)[:, None]

    # The first two Legendre moments, which vanish for even mass; then the longest side decides.
    tilt, bulge = mean(2 * local - 1), mean(6 * local * (local - 1) + 1)
    length = size * active
    merit = 3 * tilt**2 + 5 * bulge**2 + 0.03 * length / length.max(axis=1, keepdims=True)
    axis = xp.argmax(merit * active, axis=1).astype("int32")
    return axis, xp.clip((1 + tilt[xp.arange(cells), axis]) / 2, THINNEST, 1 - THINNEST)


def _descend(points: Array, cell: Array, axis: Array, position: Array) -> Array:
    return 2 * cell + (points[np.arange(len(points)), axis[cell]] >= position[cell])


def _interleave(first: Array, second: Array) -> Array:
    return first.__array_namespace__().stack([first, second], axis=1).reshape(-1, first.shape[1])


def _sum_by(index: Array, values: Array, length: int) -> Array:
    if isinstance(values, np.ndarray):
        return np.bincount(index, values, length).astype(values.dtype)
    return jnp.bincount(index, values, length=length)
