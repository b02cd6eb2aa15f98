"""The states of a march, compressed as they come onto a tree of boxes in time and space.

Two boxes merge while the integral of their error stays under a share of what one cell would have at
a jump. So boxes are small along shocks alone, and what is lost falls with the cells' width.
"""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..local.limits import Exhausted
from ..local.tree import Tree
from .boxes import LEAF, OUTSIDE, Boxes
from .grid import Grid
from .outline import BLOCK

SHARE = {1: 0.2, 2: 3.0, 3: 10.0}  # by the dimension of space; each adds a tenth to the error
AT_ONCE = 2**19  # values, that are worked on together
MOST_WEIGHTS = 8 * 10**7  # of the leaves and the blocks


class Tiling(NamedTuple):
    """Linear fields on the leaves of a tree. A *cell* is a leaf inside the domain."""

    tree: Tree
    leaves: np.ndarray  # by cell
    weights: np.ndarray  # [cell, unit, output]: the mean, then the slope along each axis
    rest: np.ndarray  # [cell, output]: the root mean square of what the compression lost
    lags: np.ndarray  # [cell, output]: the part of the slope in time that was limited away

    @property
    def volumes(self) -> np.ndarray:
        return np.asarray(self.tree.sizes[self.leaves].prod(axis=1))

    @property
    def numbers(self) -> np.ndarray:
        """By node: its cell, or else the first."""
        found = np.zeros(len(self.tree), np.int32)
        found[self.leaves] = np.arange(len(self.leaves))
        return found

    def at(self, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        lower, upper = self.tree.lower[self.leaves[cells]], self.tree.upper[self.leaves[cells]]
        units, weights = (
            3**0.5 * (2 * points - lower - upper) / (upper - lower),
            self.weights[cells],
        )
        return np.asarray(weights[:, 0] + np.einsum("pa,pao->po", units, weights[:, 1:]))


@dataclasses.dataclass(eq=False)
class History:
    grid: Grid
    spreads: np.ndarray  # by output
    interval: float  # the usual time between two states

    def __post_init__(self) -> None:
        dimension = len(self.grid.counts)
        self._size = BLOCK[dimension]
        self._allowed = SHARE[dimension] * self.interval * self.grid.spacing**dimension
        self._is_outside = ~self.grid.is_inside[self.grid.core][*[np.s_[:: self._size]] * dimension]
        self._blocks = list[Boxes]()
        self._waiting = list[tuple[np.ndarray, np.ndarray, np.ndarray]]()  # number, place, values
        self._nodes, self._leaves = list[tuple[np.ndarray, ...]](), list[tuple[np.ndarray, ...]]()
        self._count = self._weights = self.in_blocks = 0

    def add(self, times: np.ndarray, states: np.ndarray) -> None:
        """[output, time, *cell], at even times. The first is the last of the call before."""
        count, size = states.shape[2], self._size
        width = size * max(AT_ONCE * count // states.size // size, 1)  # so that arrays stay small
        strips = [self._strip(times, states, start, width) for start in range(0, count, width)]
        blocks = Boxes.joined([own for own, *_ in strips], 1)
        self._blocks.append(blocks)
        self.in_blocks += blocks.weights.size
        self._spend(blocks.weights.size)
        is_rough = np.concatenate([own[1] for own in strips], 1)
        values = np.concatenate([own[2] for own in strips], -1)
        self._waiting.append((blocks.child, is_rough, values))
        if sum(own[2].size for own in self._waiting) > AT_ONCE:
            self._divide()

    def tiling(self) -> Tiling:
        """Children were numbered before their parents, so the order is turned round."""
        self._divide()
        blocks, self._blocks = Boxes.joined(self._blocks, 0), []
        self._keep((root := self._root(blocks)).at(np.ones(root.child.shape, bool)))
        lower, upper, child = (
            np.concatenate(own, -1)[..., ::-1] for own in zip(*self._nodes, strict=True)
        )
        weights, rest, lags = (
            np.concatenate(own, -1)[..., ::-1] for own in zip(*self._leaves, strict=True)
        )
        parents, split = np.full(self._count, -1), np.flatnonzero(child >= 0)
        parents[self._count - 1 - child[split]] = parents[self._count - 2 - child[split]] = split
        materials = self.grid.materials
        order = np.argsort([materials.domain.time or 0, *materials.axes])
        tree = Tree(
            lower[order].T.copy(), upper[order].T.copy(), parents, np.ones(self._count, int)
        )
        weights = np.moveaxis(weights[[0, *(1 + order)]], -1, 0).copy()
        return Tiling(tree, np.flatnonzero(child == LEAF), weights, np.sqrt(rest.T), lags.T)

    def _strip(
        self, times: np.ndarray, states: np.ndarray, start: int, width: int
    ) -> tuple[Boxes, np.ndarray, np.ndarray]:
        """The blocks of some rows of cells, which of them are rough, and the values in those."""
        (first, *others), size = self.grid.inner, self._size
        first, dimension = first[start : start + width + 1], len(self.grid.counts)
        rows = states[:, :, np.arange(start - 1, start + len(first)).clip(0, states.shape[2] - 1)]
        padded = np.pad(rows, [(0, 0)] * 3 + [(1, 1)] * len(others), "edge")
        edges = [own[:, None] for own in (times, first, *others)]
        blocks = Boxes.fitted(padded[..., None], edges, [len(times) - 1, *[size] * dimension])
        blocks.child[0, self._is_outside[start // size : (start + width) // size]] = OUTSIDE
        is_rough = (blocks.errors(self.spreads) > self._allowed) & (blocks.child == LEAF)
        windows = sliding_window_view(padded, [size + 2] * dimension, tuple(range(2, padded.ndim)))
        windows = np.moveaxis(windows, (0, 1), (dimension, dimension + 1))
        starts = tuple(size * own for own in np.nonzero(is_rough[0, ..., 0]))
        return blocks, is_rough, np.moveaxis(windows[starts], 0, -1)

    def _divide(self) -> None:
        """The blocks that are waiting, into boxes of one interval and two cells a side."""
        waiting, self._waiting = self._waiting, []
        counts = [own[2].shape[-1] for own in waiting]
        if not sum(counts):
            return
        values = np.concatenate([own[2] for own in waiting], -1)
        chosen = zip(self._blocks[-len(waiting) :], waiting, strict=True)
        blocks = Boxes.joined([own.at(is_rough) for own, (_, is_rough, _) in chosen], 0)
        sizes = [values.shape[1] - 1, *[self._size] * len(self.grid.counts)]
        edges = list(map(np.linspace, blocks.lower, blocks.upper, np.add(sizes, 1)))
        finest = Boxes.fitted(np.ascontiguousarray(values), edges, [1, *[2] * len(sizes[1:])])
        children = np.split(self._root(finest).child.ravel(), np.cumsum(counts)[:-1])
        for (child, is_rough, _), own in zip(waiting, children, strict=True):
            child[is_rough] = own

    def _root(self, boxes: Boxes) -> Boxes:
        """One box for each of the batch, by joining pairs along one axis after another."""
        axes = itertools.cycle(range(boxes.child.ndim - 1))
        while boxes.child[..., 0].size > 1:
            if (count := boxes.child.shape[axis := next(axes)]) == 1:
                continue
            below, above = (boxes.along(axis, slice(k, count - count % 2, 2)) for k in (0, 1))
            both = below.merged(above, axis)
            is_fit = (both.errors(self.spreads) <= self._allowed) & (below.child == LEAF)
            is_split = (below.child != above.child) | ~is_fit & (below.child != OUTSIDE)
            both.child[is_split] = self._count + 2 * np.arange(is_split.sum())
            pairs = zip(above.at(is_split), below.at(is_split), strict=True)
            self._keep(Boxes(*(np.stack(own, -1).reshape(*own[0].shape[:-1], -1) for own in pairs)))
            boxes = Boxes.joined([both, boxes.along(axis, np.s_[-1:])], axis) if count % 2 else both
        return boxes

    def _keep(self, nodes: Boxes) -> None:
        leaves = nodes.at(nodes.child == LEAF)
        self._nodes.append((nodes.lower, nodes.upper, nodes.child))
        limited = leaves.limited()
        self._leaves.append((limited, leaves.rest, leaves.weights[1] - limited[1]))
        self._count += len(nodes.child)
        self._spend(leaves.weights.size)

    def _spend(self, weights: int) -> None:
        self._weights += weights
        if self._weights > MOST_WEIGHTS:
            raise Exhausted(f"its history would need more than {MOST_WEIGHTS:,} weights")
