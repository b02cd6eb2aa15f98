"""A binary tree of boxes."""

import dataclasses
import functools
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

THIN = 1e-9  # of the smaller box: an overlap of faces that is only rounding


class Contacts(NamedTuple):
    """The rectangles in which leaves meet across one axis. Beyond the root is leaf −1."""

    leaves: np.ndarray  # [contact, side]: the one below, and the one above
    lower: np.ndarray  # [contact, axis]
    upper: np.ndarray


@dataclasses.dataclass(frozen=True)
class Tree:
    """By node. Splitting appends nodes, so a node keeps its number."""

    lower: np.ndarray
    upper: np.ndarray
    parents: np.ndarray
    degrees: np.ndarray  # of a leaf's networks

    @classmethod
    def root(cls, lower: np.ndarray, upper: np.ndarray, degree: int) -> "Tree":
        return cls(lower[None], upper[None], np.array([-1]), np.array([degree]))

    def __len__(self) -> int:
        return len(self.parents)

    @functools.cached_property
    def leaves(self) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self)), self.parents)

    @property
    def sizes(self) -> np.ndarray:
        return self.upper - self.lower

    def split(self, nodes: np.ndarray, axes: np.ndarray, cuts: np.ndarray) -> "Tree":
        """Each node gets two children, the lower one first."""
        parents, first = nodes.repeat(2), 2 * np.arange(len(nodes))
        lower, upper = self.lower[parents], self.upper[parents]
        upper[first, axes] = lower[first + 1, axes] = cuts
        old = self.lower, self.upper, self.parents, self.degrees
        new = lower, upper, parents, self.degrees[parents]
        return Tree(*map(np.concatenate, zip(old, new, strict=True)))

    def divided(self, nodes: np.ndarray, cuts: np.ndarray) -> "Tree":
        """Each node split at its `cuts` [node, axis], along every axis where that is not NaN."""
        tree = self
        for axis in range(cuts.shape[1]):
            chosen, count = ~np.isnan(cuts[:, axis]), len(tree)
            tree = tree.split(nodes[chosen], np.full(chosen.sum(), axis), cuts[chosen, axis])
            nodes = np.concatenate([nodes[~chosen], np.arange(count, len(tree))])
            cuts = np.concatenate([cuts[~chosen], cuts[chosen].repeat(2, axis=0)])
        return tree

    def merged(self, nodes: np.ndarray) -> "Tree":
        """Without the children of these nodes, which must be leaves. Later nodes are renumbered."""
        kept = ~np.isin(self.parents, nodes)
        parents = np.where(self.parents < 0, -1, (np.cumsum(kept) - 1)[self.parents])
        return Tree(self.lower[kept], self.upper[kept], parents[kept], self.degrees[kept])

    def ancestors(self, nodes: np.ndarray, count: int) -> np.ndarray:
        """The leaves that held these nodes when the tree had so many."""
        while (late := nodes >= count).any():
            nodes = np.where(late, self.parents[nodes], nodes)
        return nodes

    def branches(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By node, the axis and the place of its split, and its children: for a leaf, itself."""
        axes, cuts = np.zeros(len(self), np.int32), np.zeros(len(self))
        children = np.arange(len(self), dtype=np.int32)[:, None].repeat(2, axis=1)
        pairs = np.arange(1, len(self)).reshape(-1, 2)
        parents = self.parents[pairs[:, 0]]
        axes[parents] = (self.lower[pairs[:, 0]] != self.lower[pairs[:, 1]]).argmax(axis=1)
        cuts[parents], children[parents] = self.lower[pairs[:, 1], axes[parents]], pairs
        return axes, cuts, children

    @property
    def depth(self) -> int:
        nodes, depth = self.leaves, 0
        while len(nodes := self.parents[nodes[nodes > 0]]):
            depth += 1
        return depth

    def locate(self, points: np.ndarray) -> np.ndarray:
        (axes, cuts, children), nodes = self.branches(), np.zeros(len(points), int)
        for _ in range(self.depth):
            nodes = children[
                nodes, 1 * (points[np.arange(len(points)), axes[nodes]] >= cuts[nodes])
            ]
        return nodes

    def contacts(self, axis: int, periodic: Collection[int]) -> Contacts:
        """Across a periodic end they lie at the upper one, with the leaves of the lower above."""
        leaves, others = self.leaves, np.arange(self.lower.shape[1]) != axis
        tops, bottoms = self.upper[leaves, axis], self.lower[leaves, axis]
        start, end = self.lower[0, axis], self.upper[0, axis]
        pairs = [np.zeros((0, 2), int)]
        if axis in periodic:
            bottoms = np.where(bottoms == start, end, bottoms)
        else:
            pairs.append(np.stack(np.broadcast_arrays(-1, leaves[bottoms == start]), axis=1))
            pairs.append(np.stack(np.broadcast_arrays(leaves[tops == end], -1), axis=1))
        lower, upper = self.lower[:, others], self.upper[:, others]
        for place in np.intersect1d(tops, bottoms):
            below, above = leaves[tops == place, None], leaves[None, bottoms == place]
            shared = np.minimum(upper[below], upper[above]) - np.maximum(lower[below], lower[above])
            least = np.minimum(upper[below] - lower[below], upper[above] - lower[above])
            i, j = np.nonzero((shared > THIN * least).all(axis=2))
            pairs.append(np.stack([below[i, 0], above[0, j]], axis=1))
        found = np.concatenate(pairs)
        both = np.where(found < 0, 0, found)
        lower, upper = self.lower[both].max(axis=1), self.upper[both].min(axis=1)
        lower[:, axis] = upper[:, axis] = np.where(
            found[:, 0] < 0, start, self.upper[both[:, 0], axis]
        )
        return Contacts(found, lower, upper)
