"""Sets of points that can be sampled directly and integrated over.

A region turns uniform random numbers into points, with NumPy on the host or with JAX on the
device. Each point carries a *tag*: the outward normal on a boundary, the observed values in data.
"""

import abc
import dataclasses
from collections.abc import Mapping
from typing import TypeVar

import jax
import numpy as np

from ..core.arrays import Array
from .rules import composite

SLACK = 1e-6  # of an axis' length: how far outside a point may lie, to allow for rounding
GAUSS_ORDER = 8
PANELS = {1: 512, 2: 64, 3: 12}  # per axis, by the dimension of a patch
SCATTERED_NODES = 2**17

Numbers = TypeVar("Numbers", np.ndarray, jax.Array)  # points are made where the numbers are


def low_discrepancy(count: int, dimension: int) -> np.ndarray:
    """Evenly spread points of the unit cube: Roberts' additive recurrence."""
    if dimension > 10:  # its steps along neighbouring axes are then too alike; chance does better
        return np.random.default_rng(0).random((count, dimension))
    root = 2.0
    for _ in range(60):
        root = (1 + root) ** (1 / (dimension + 1))
    return (0.5 + np.outer(np.arange(1, count + 1), root ** -np.arange(1.0, dimension + 1))) % 1


def stratified(count: int) -> np.ndarray:
    """A number in each of `count` equal steps; their middles could resonate with a pool."""
    return (np.arange(count) + np.random.default_rng(0).uniform(0.01, 0.99, count)) / count


class Region(abc.ABC):
    @property
    @abc.abstractmethod
    def count(self) -> int | None:
        """The number of points, if the region is a finite set to be used whole."""

    @abc.abstractmethod
    def place(self, pick: Array, uniform: Numbers) -> tuple[Numbers, Numbers]:
        """Points and tags for numbers in [0, 1): `pick` chooses a piece, `uniform` a spot in it."""

    @property
    def pieces(self) -> int:
        """How many faces share its points."""
        return 1

    @property
    @abc.abstractmethod
    def active(self) -> tuple[bool, ...]:
        """Which of the random numbers, the pick first, move its points."""

    @property
    def fixed(self) -> dict[int, float]:
        """The axes along which it is known not to extend, and its place on each."""
        return {}

    def favour(self, pick: Array, uniform: Numbers) -> tuple[Numbers, Numbers, Numbers | float]:
        """As `place`, but with more points where a shape needs them, and weights to undo that."""
        points, tags = self.place(pick, uniform)
        return points, tags, 1.0

    def section(self, fixed: Mapping[int, float]) -> "Region":
        """What is left when some axes take given values."""
        raise NotImplementedError

    def quadrature(self) -> tuple[np.ndarray, ...]:
        """Nodes, normals and weights."""
        raise NotImplementedError

    def spread(self, count: int, dimension: int) -> tuple[np.ndarray, np.ndarray]:
        """A fixed, even sample."""
        return self.place((np.arange(count) + 0.5) / count, low_discrepancy(count, dimension))


@dataclasses.dataclass(frozen=True, eq=False)
class Patches(Region):
    """Axis-aligned boxes, one per row, each flat along the axes where its bounds agree."""

    lower: np.ndarray
    upper: np.ndarray
    normals: np.ndarray
    logarithmic: tuple[int, ...] = ()  # the axes along which points are spread by ratio

    @property
    def count(self) -> int | None:
        return len(self.lower) if np.array_equal(self.lower, self.upper) else None

    @property
    def pieces(self) -> int:
        return len(self.lower)

    @property
    def active(self) -> tuple[bool, ...]:
        return (len(self.lower) > 1, *map(bool, np.max(self.upper - self.lower, axis=0)))

    @property
    def fixed(self) -> dict[int, float]:
        flat = self.lower.min(axis=0) == self.upper.max(axis=0)
        return {axis: float(self.lower[0, axis]) for axis in np.flatnonzero(flat).tolist()}

    def holds(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Whether each point of the boundary, with its normal, lies on these faces."""
        return (normals @ self.normals.T > 0.5).any(axis=1)

    def place(self, pick: Array, uniform: Numbers) -> tuple[Numbers, Numbers]:
        xp = uniform.__array_namespace__()
        lower, size, normals = (
            xp.asarray(array, dtype=uniform.dtype)
            for array in (self.lower, self.upper - self.lower, self.normals)
        )
        # The faces of a box are equally large once it is scaled to a cube.
        patch = xp.minimum((pick * len(lower)).astype("int32"), len(lower) - 1)
        points = lower[patch] + uniform * size[patch]
        if self.logarithmic:
            mask = np.isin(np.arange(lower.shape[1]), self.logarithmic)
            ratio = 1 + size * mask / xp.where(mask, lower, 1)
            points = xp.where(mask, lower[patch] * ratio[patch] ** uniform, points)
        return points, normals[patch]

    def subset(self, keep: np.ndarray | list[int]) -> "Patches":
        return Patches(self.lower[keep], self.upper[keep], self.normals[keep], self.logarithmic)

    def section(self, fixed: Mapping[int, float]) -> "Patches":
        lower, upper = self.lower.copy(), self.upper.copy()
        keep = np.ones(len(lower), bool)
        for axis, value in fixed.items():
            keep &= self.normals[:, axis] == 0
            lower[:, axis] = upper[:, axis] = value
        return Patches(lower, upper, self.normals, self.logarithmic).subset(keep)

    def quadrature(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Nodes, normals and weights: composite Gauss–Legendre, scattered past 3 dimensions."""
        rules = []
        for lower, upper, normal in zip(self.lower, self.upper, self.normals, strict=True):
            free = upper > lower
            nodes, weights = _unit_rule(int(free.sum()))
            points = np.tile(lower, (len(nodes), 1))
            points[:, free] += nodes * (upper - lower)[free]
            normals = np.broadcast_to(normal, (len(nodes), len(normal)))
            rules.append((points, normals, weights * np.prod((upper - lower)[free])))
        points, normals, weights = map(np.concatenate, zip(*rules, strict=True))
        return points, normals, weights


@dataclasses.dataclass(frozen=True, eq=False)
class Pool(Region):
    """Listed points: observations, used `whole`, or a dense stand-in for an irregular part."""

    points: np.ndarray
    tags: np.ndarray
    whole: bool = False

    @property
    def count(self) -> int | None:
        return len(self.points) if self.whole else None

    @property
    def active(self) -> tuple[bool, ...]:
        return (True, *[False] * self.points.shape[1])

    def place(self, pick: Array, uniform: Numbers) -> tuple[Numbers, Numbers]:
        xp = uniform.__array_namespace__()
        points, tags = (xp.asarray(a, dtype=uniform.dtype) for a in (self.points, self.tags))
        index = xp.minimum((pick * len(points)).astype("int32"), len(points) - 1)
        return points[index], tags[index]


def _unit_rule(dimension: int) -> tuple[np.ndarray, np.ndarray]:
    if dimension == 0:
        return np.zeros((1, 0)), np.ones(1)
    if dimension not in PANELS:
        nodes = low_discrepancy(SCATTERED_NODES, dimension)
        return nodes, np.full(len(nodes), 1 / len(nodes))
    nodes, weights = composite(GAUSS_ORDER, PANELS[dimension])
    index = np.indices((len(nodes),) * dimension).reshape(dimension, -1).T
    return nodes[index], weights[index].prod(axis=1)
