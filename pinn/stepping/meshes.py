"""The boxes of a march, which are split where the fields have detail, and merged when it goes."""

import dataclasses
import functools

import numpy as np

from ..local import outline
from ..local.beginning import feature_marks, first_tree
from ..local.limits import Exhausted
from ..local.mesh import RICHER, Mesh
from ..local.refinement import LEADING, SMALLEST
from ..local.rules import Cells
from ..local.tree import Tree
from ..spaces.local import powers
from .plan import Evolution

FIRST_BOXES = {0: 1, 1: 4, 2: 4, 3: 2}  # along the longest side, by the dimension of space
MOST_BOXES = {0: 1, 1: 4000, 2: 4000, 3: 1000}
MOST_GAIN = 2.0**8  # by which a merge is expected to enlarge a weight; the rest may be noise


@dataclasses.dataclass(frozen=True, eq=False)
class Mesher:
    plan: Evolution
    degree: int

    @functools.cached_property
    def first(self) -> Tree:
        """Its nodes are never merged."""
        domain, materials = self.plan.problem.domain, self.plan.materials
        tree = first_tree(materials, Tree.root(domain.lower, domain.upper, self.degree))
        return outline.graded(tree, [], *self._limits)

    def mesh(self, tree: Tree) -> Mesh:
        if len(tree.leaves) > (most := MOST_BOXES[len(self.plan.materials.axes)]):
            raise Exhausted(f"it would need more than {most:,} boxes at one time")
        return Mesh(Cells.of(self.plan.materials, tree))

    def graded(self, tree: Tree, times: tuple[float, float]) -> Tree:
        """Towards the narrow features that the terms have between these times."""
        marks = self._marks(times)
        return outline.graded(tree, marks, *self._limits) if marks else tree

    def refined(self, mesh: Mesh, parts: np.ndarray, left: float) -> Tree:
        """With the fewest cells halved that leave so much of the `parts` [cell, feature]."""
        cells, tree, totals = mesh.cells, mesh.cells.tree, parts.sum(axis=1)
        order = np.argsort(totals, kind="stable")
        marked = order[np.cumsum(totals[order]) > max(left, 0.01 * totals.sum())]
        each = self._powers
        along = parts[marked] @ (each / each.sum(axis=1, keepdims=True).clip(1)) ** 2
        nodes, which = np.unique(cells.leaves[marked], return_inverse=True)
        np.add.at(by_node := np.zeros((len(nodes), each.shape[1])), which, along)
        axes = (
            by_node >= LEADING * by_node.max(axis=1, keepdims=True)
        ) & cells.materials.is_spanned
        axes &= tree.sizes[nodes] > SMALLEST * cells.materials.step
        return tree.divided(nodes, np.where(axes, (tree.lower + tree.upper)[nodes] / 2, np.nan))

    def mergers(
        self, mesh: Mesh, squares: np.ndarray, most: float, times: tuple[float, float]
    ) -> np.ndarray:
        """The nodes whose two leaves, as one, would seem to have at `most` in the finest features.

        `squares` [cell, feature] are of the weights.
        """
        tree = mesh.cells.tree
        pairs = np.arange(len(self.first), len(tree)).reshape(-1, 2)
        pairs = pairs[np.isin(pairs, tree.leaves).all(axis=1)]
        nodes = tree.parents[pairs[:, 0]]
        gains = np.minimum(2.0**self._powers, MOST_GAIN) ** 2 * self.is_fine[:, None]
        np.add.at(by_leaf := np.zeros(tree.lower.shape), mesh.cells.leaves, squares @ gains)
        expected = by_leaf[pairs, tree.branches()[0][nodes, None]].sum(axis=1)
        nodes = nodes[expected <= most]
        return nodes[~outline.is_wide(tree, nodes, self._marks(times), *self._limits).any(axis=1)]

    @functools.cached_property
    def is_fine(self) -> np.ndarray:
        """By feature: whether only the richer space has it."""
        return np.asarray(self._powers.sum(axis=1) > self.degree)

    @functools.cached_property
    def _powers(self) -> np.ndarray:
        """[feature, axis], time included."""
        axes = list(self.plan.materials.axes)
        return powers(len(axes), self.degree + RICHER) @ np.eye(len(axes) + 1, dtype=int)[axes]

    @functools.cached_property
    def _limits(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        domain, materials = self.plan.problem.domain, self.plan.materials
        sizes, in_space = domain.upper - domain.lower, materials.is_spanned
        widest = (sizes * in_space).max() / FIRST_BOXES[len(materials.axes)]
        return np.where(in_space, widest, sizes), in_space, materials.step

    def _marks(self, times: tuple[float, float]) -> list[outline.Mark]:
        lower, upper, _ = self.plan.materials.uncut
        first, last = lower[:, self.plan.time], upper[:, self.plan.time]
        is_near = (2 * first - last <= max(times)) & (min(times) <= 2 * last - first)
        return feature_marks(self.plan.materials, is_near & (last - first < self.plan.span))


@dataclasses.dataclass(frozen=True, eq=False)
class Transfer:
    """The projection from one mesh to another, of whose leaves each lies within or around."""

    old: Mesh
    new: Mesh

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        """[cell, feature, ..., output]"""
        olds, news, blocks = self._overlaps
        return _projected(self.old, self.new, olds, news, blocks, weights)

    def loss(self, weights: np.ndarray) -> np.ndarray:
        """What an old cell has that the new ones cannot hold."""
        olds, news, blocks = self._overlaps
        return weights - _projected(self.new, self.old, news, olds, blocks.mT, self(weights))

    def cost(self, series: np.ndarray, is_fine: np.ndarray) -> np.ndarray:
        """[old cell, output]: its part of the mean square that is lost, or is in fine features."""
        olds, news, blocks = self._overlaps
        coarse = self(series) * ~is_fine[:, None, None]
        gaps = series - _projected(self.new, self.old, news, olds, blocks.mT, coarse)
        return np.asarray((gaps**2).sum(axis=(1, 2)) * self.old.shares)

    @functools.cached_property
    def _overlaps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pairs of cells, with the integrals [pair, new feature, old feature]."""
        news, olds, is_same = _holders(self.new, self.old)
        width = self.new.live(0).shape[1]
        found = [
            (
                olds[is_same],
                news[is_same],
                self.new.volumes[news[is_same], None, None] * np.eye(width),
            )
        ]
        news, olds = news[~is_same], olds[~is_same]
        found.append((olds, news, _products(self.new, news, self.old, olds)))
        olds, news, is_same = _holders(self.old, self.new)
        olds, news = olds[~is_same], news[~is_same]
        found.append((olds, news, _products(self.old, olds, self.new, news).mT))
        olds, news, blocks = map(np.concatenate, zip(*found, strict=True))
        return olds, news, blocks


def _holders(inner: Mesh, outer: Mesh) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cells whose leaves lie within one of the other mesh, its cells, and which are alike."""
    own, other = inner.cells, outer.cells
    leaves = other.tree.locate((own.tree.lower + own.tree.upper)[own.leaves] / 2)
    sizes, around = own.tree.sizes[own.leaves], other.tree.sizes[leaves]
    cells = np.flatnonzero((sizes <= around).all(axis=1))
    holders = other.find(leaves[cells], own.labels[cells])
    is_same = (sizes == around).all(axis=1)[cells] & (holders >= 0)
    for i in np.flatnonzero(holders < 0):  # a sliver that the other's rule missed
        gaps = np.linalg.norm((other.frames - own.frames[cells[i]]) / sizes[cells[i]], axis=(1, 2))
        holders[i] = np.where(other.kinds == own.kinds[cells[i]], gaps, np.inf).argmin()
    return cells, holders, is_same


def _products(inner: Mesh, cells: np.ndarray, outer: Mesh, holders: np.ndarray) -> np.ndarray:
    """[pair, feature, the holder's feature], integrated over the cells."""
    sites, width = inner.rule.inside, inner.live(0).shape[1]
    found, rows = np.zeros((len(cells), width, width)), np.flatnonzero(np.isin(sites.cells, cells))
    for tiles in inner.tiles(sites, rows, 2) if len(rows) else ():
        pairs, points = cells.searchsorted(tiles.cells[:, 0]), sites.points[tiles.rows, 0]
        own, other = (
            mesh.mix(mesh.units(points, each[pairs], tiles.degree)[:, :, 0], each[pairs])
            for mesh, each in ((inner, cells), (outer, holders))
        )
        np.add.at(found, pairs, own.mT @ (other * tiles.weights[..., None]))
    return found


def _projected(
    old: Mesh,
    new: Mesh,
    olds: np.ndarray,
    news: np.ndarray,
    blocks: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """About the means, so that a large level does not enlarge the errors of the rules."""
    width, is_level = weights.shape[1], np.arange(weights.shape[1]) == 0
    flat = weights.reshape(len(weights), width, -1, weights.shape[-1])
    means = (old.shares[:, None] * flat[:, 0]).sum(axis=0) * is_level[:, None, None]
    parts = blocks[:, :width, :width] @ (flat - means)[olds].reshape(len(olds), width, -1)
    np.add.at(found := np.zeros((len(new.cells), *parts.shape[1:])), news, parts)
    found = (found / new.volumes[:, None, None]).reshape(-1, *means.shape) + means
    return (found * new.live(RICHER)[:, :width, None]).reshape(-1, *weights.shape[1:])
