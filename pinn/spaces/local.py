"""Small networks on a tree of boxes, as one module.

Each has one hidden layer, whose units are fixed: the products of Legendre polynomials of the
coordinates, up to some total degree. That is a functional-link network (Pao, 1989). Only the
output layer trains, and a network gains units without changing those that it has.
"""

import dataclasses
import functools
import itertools
import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..core.trainable import PartlyFixed
from ..geometry.regions import SLACK
from ..notation.formula import Formula
from .model import Model
from .windows import Windows

NUDGES = 1e-13, 2 * SLACK  # of the domain's size: for a point on a wall, and one just beyond it
REACH = 1.5  # of a cell's half-width: how far out its network is followed


@dataclasses.dataclass(frozen=True)
class Local:
    """Small networks on an adaptive tree of boxes, for all the fields.

    Each box has one hidden layer of fixed polynomial units. Boxes are split, or gain units, where
    the error is largest. `solve` chooses this by itself for most problems. With `network=Local()`
    it is also tried on others, and one that it cannot take is an error rather than left to a deep
    network.
    """


def feature_count(dimension: int, degree: int) -> int:
    return math.comb(degree + dimension, dimension)


@functools.cache
def powers(dimension: int, degree: int) -> np.ndarray:
    """[feature, axis]: the degree along each axis. Those of a lower total degree come first."""
    every = np.array(list(itertools.product(range(degree + 1), repeat=dimension)), int)
    return every[np.argsort(every.sum(axis=1), kind="stable")[: feature_count(dimension, degree)]]


def features(z: jax.Array, degrees: np.ndarray) -> jax.Array:
    """The hidden layer at a point of [−1, 1]ᵈ, over which its units are orthonormal."""
    each, most = [jnp.ones_like(z), z], degrees.max()
    for k in range(1, most):
        each.append(((2 * k + 1) * z * each[k] - k * each[k - 1]) / (k + 1))
    table = jnp.stack(each[: most + 1]) * np.sqrt(2 * np.arange(most + 1.0) + 1)[:, None]
    return functools.reduce(jnp.multiply, (table[own, axis] for axis, own in enumerate(degrees.T)))


def nudges(dimension: int) -> np.ndarray:
    """Steps to try from a point in search of its cell, the shortest first."""
    corners = np.array(list(itertools.product((1, -1), repeat=dimension)))
    return np.vstack([0 * corners[:1], *(nudge * corners for nudge in NUDGES)])


class Mosaic(PartlyFixed):
    """From a point to fields, in the problem's units. A *cell* is a material's part of a box."""

    axes: jax.Array  # by node of the tree: the axis across which it is split
    cuts: jax.Array
    children: jax.Array  # [node, side]; both of a leaf's are the leaf
    cells: jax.Array  # [node, slot]: a leaf's cells, or else the nearest
    bounds: jax.Array  # [end, axis]: of the root
    frames: jax.Array  # [cell, end, axis]: a box around each cell
    sides: jax.Array  # [cell, switch]: whether that is positive there
    degrees: jax.Array  # by node
    weights: jax.Array  # [cell, feature, output]
    switches: Formula | None  # positive on one side of each curved surface where terms jump
    degree: int = eqx.field(static=True)  # that the weights have room for
    depth: int = eqx.field(static=True)
    periodic: tuple[int, ...] = eqx.field(static=True)
    fixed_fields = ("cuts", "bounds", "frames")

    def __call__(self, point: jax.Array) -> jax.Array:
        if self.periodic:
            turns = jnp.floor((point - self.bounds[0]) / (size := self.bounds[1] - self.bounds[0]))
            repeats = np.isin(np.arange(len(point)), self.periodic)
            point = point - jax.lax.stop_gradient(turns) * size * repeats
        cell = self.locate(jax.lax.stop_gradient(point))
        lower, upper = self.frames[cell]
        z = ((2 * point - lower - upper) / (upper - lower)).clip(-REACH, REACH)
        return features(z, self.powers) @ self.weights[cell]

    @property
    def width(self) -> int:
        """The units of each network."""
        return feature_count(self.bounds.shape[1], self.degree)

    @property
    def powers(self) -> np.ndarray:
        """[unit, axis]"""
        return powers(self.bounds.shape[1], self.degree)

    def locate(self, point: jax.Array) -> jax.Array:
        """The cell of a point. On a wall, the point's own leaf may be the empty one beyond it."""
        size = self.bounds[1] - self.bounds[0]
        nearby = point + nudges(len(point)).astype(point.dtype) * size

        def descend(_: int, nodes: jax.Array) -> jax.Array:
            is_above = nearby[np.arange(len(nearby)), self.axes[nodes]] >= self.cuts[nodes]
            return self.children[nodes, is_above.astype(nodes.dtype)]

        root = jnp.zeros(len(nearby), self.children.dtype)
        leaves = jax.lax.fori_loop(0, self.depth, descend, root)
        cells = self.cells[leaves].ravel()
        lower, upper = self.frames[cells].swapaxes(0, 1)
        misses = (jnp.maximum(lower - point, point - upper).clip(0) / size).sum(axis=1)
        if self.switches:
            misses += (self.sides[cells] != (self.switches(point)[0] > 0)).sum(axis=1)
        return cells[jnp.argmin(misses)]


class Slabs(Mosaic):
    """The boxes of a march, step by step. A unit is one of space times one of time."""

    time: int = eqx.field(static=True)  # the axis
    stages: int = eqx.field(static=True)  # the units of time

    @property
    def width(self) -> int:
        return feature_count(self.bounds.shape[1] - 1, self.degree) * self.stages

    @property
    def powers(self) -> np.ndarray:
        in_space = powers(self.bounds.shape[1] - 1, self.degree).repeat(self.stages, axis=0)
        return np.insert(in_space, self.time, np.arange(self.width) % self.stages, axis=1)


def mosaics(model: Model | Windows) -> list[Mosaic]:
    """Those of a model that local networks were solved for, and otherwise none."""
    found = (getattr(branch.network, "network", None) for branch in model.branches)
    return [each for each in found if isinstance(each, Mosaic)]
