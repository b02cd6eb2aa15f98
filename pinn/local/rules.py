"""The cells of a tree, and the points at which integrals over them and their faces are taken."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..geometry.trimming import OFF_CENTRE
from ..spaces.local import nudges
from .cutting import Boxes, nodes, placed
from .materials import Materials
from .tree import Tree

SURVEY = 5  # lines along each side of a cut leaf, from which its cells' frames are found
STRAY = 1e-6  # of a cell's faces: a share that is only rounding
MARGIN = 0.15  # of a frame, by which it may fall short


class Sites(NamedTuple):
    """On a face there are two sides. The normal points out of the first; the second may be −1."""

    cells: np.ndarray  # [site, side]
    points: np.ndarray  # [site, side, axis]; they differ across a periodic end
    weights: np.ndarray
    normals: np.ndarray

    def at(self, rows: np.ndarray) -> "Sites":
        return Sites(*(each[rows] for each in self))


@dataclasses.dataclass(frozen=True, eq=False)
class Cells:
    """A cell is the share of a leaf that has one label."""

    materials: Materials
    tree: Tree
    near: np.ndarray  # [node, surface]: whether it cuts that leaf
    leaves: np.ndarray  # by cell, in ascending order
    labels: np.ndarray
    frames: np.ndarray  # [cell, end, axis]

    @classmethod
    def of(cls, materials: Materials, tree: Tree) -> "Cells":
        cutter, leaves, dimension = materials.cutter, tree.leaves, tree.lower.shape[1]
        near = np.zeros((len(tree), len(cutter.surfaces)), bool)
        near[leaves] = cutter.near(tree.lower[leaves], tree.upper[leaves])
        cut, whole = leaves[near[leaves].any(axis=1)], leaves[~near[leaves].any(axis=1)]
        inner = tree.lower[whole] + OFF_CENTRE * tree.sizes[whole]
        found = [(whole, cutter.labels(inner), tree.lower[whole], tree.upper[whole])]
        counts = np.full((len(cut), dimension), SURVEY)
        boxes = Boxes(tree.lower[cut], tree.upper[cut], counts, near[cut])
        for axis, (lines, _, starts, ends, _), labels in cutter.scans(boxes):
            first, last = placed(lines.points, axis, starts), placed(lines.points, axis, ends)
            found.append((cut[lines.boxes], labels, first, last))
        owners, labels, lower, upper = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((labels, owners))
        owners, labels, lower, upper = owners[order], labels[order], lower[order], upper[order]
        first = np.flatnonzero(np.diff(owners, prepend=-1) | np.diff(labels, prepend=-2))
        frames = np.stack([np.minimum.reduceat(lower, first), np.maximum.reduceat(upper, first)], 1)
        frames = np.where(materials.is_spanned, frames, [tree.lower[0], tree.upper[0]])
        owners, labels = owners[first], labels[first]
        near[np.bincount(owners, minlength=len(tree)) < 2] = False
        kept = (labels >= 0) & (frames[:, 1] - frames[:, 0] > 1.5 * cutter.step).all(axis=1)
        return cls(materials, tree, near, owners[kept], labels[kept], frames[kept])

    def __len__(self) -> int:
        return len(self.leaves)

    @property
    def dimension(self) -> int:
        return len(self.materials.axes)

    @functools.cached_property
    def is_cut(self) -> np.ndarray:
        return self.near[self.leaves].any(axis=1)

    @functools.cached_property
    def is_mixed(self) -> np.ndarray:
        """Whether its plain features are not orthonormal by the weights of its sites."""
        return self.is_cut | (self.materials.domain.radius is not None)

    @functools.cached_property
    def kinds(self) -> np.ndarray:
        """The material of each."""
        return self.labels % len(self.materials.outputs)

    def kinds_at(self, sites: Sites) -> np.ndarray:
        """[site, side]: the material, or −1 beyond a wall."""
        return np.where(sites.cells < 0, -1, self.kinds[sites.cells])

    def find(self, leaves: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """−1 where there is none."""
        known = np.unique(self.labels)
        keys = self.leaves * len(known) + known.searchsorted(self.labels)
        found = keys.searchsorted(leaves * len(known) + known.searchsorted(labels))
        found = found.clip(0, len(self) - 1)
        return np.where((self.leaves[found] == leaves) & (self.labels[found] == labels), found, -1)

    def locate(self, points: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """For each point, one of the allowed cells that holds or touches it, or −1."""
        found, tree = np.full(len(points), -1), self.tree
        for nudge in nudges(points.shape[1]) * tree.sizes[0]:
            rows = np.flatnonzero(found < 0)
            nearby = points[rows] + nudge
            own = self.find(tree.locate(nearby), self.materials.labels(nearby))
            found[rows] = np.where(allowed[own], own, -1)
        return found

    def inside(self, counts: np.ndarray) -> Sites:
        """`counts` [node, axis] are the Gauss points along each side of a leaf."""
        tree, cutter, axes = self.tree, self.materials.cutter, self.materials.axes
        if not axes:
            return Sites(np.zeros((1, 1), int), self.frames[:, :1], np.ones(1), np.zeros((1, 1)))
        margin = MARGIN * np.diff(self.frames, axis=1)[:, 0]
        lower = np.maximum(self.frames[:, 0] - margin, tree.lower[self.leaves])
        upper = np.minimum(self.frames[:, 1] + margin, tree.upper[self.leaves])
        boxes = Boxes(lower, upper, counts[self.leaves], self.near[self.leaves])
        chords = cutter.chords(boxes, axes)
        kept = ~self.is_cut[chords.lines.boxes]
        labels = cutter.labels(chords.middles(axes[-1])[~kept])
        kept[~kept] = labels == self.labels[chords.lines.boxes[~kept]]
        cells, points, weights = nodes(boxes, chords.at(kept), axes[-1])[1]
        weights = weights * self.materials.domain.circumference(points)
        return Sites(cells[:, None], points[:, None], weights, np.broadcast_to(0.0, points.shape))

    def faces(self, counts: np.ndarray) -> Sites:
        size = self.frames.shape[2]
        none = np.zeros((0, 2), int), np.zeros((0, 2, size)), np.zeros(0), np.zeros((0, size))
        found = [Sites(*none), *(self._contacts(axis, counts) for axis in self.materials.axes)]
        found += self._surfaces(counts)
        sites = Sites(*map(np.concatenate, zip(*found, strict=True)))
        rings = (domain := self.materials.domain).circumference(sites.points[:, 0])
        if domain.has_axis:  # which is a face of no area
            rings *= sites.points[:, 0, domain.radius] > self.materials.step[domain.radius]
        sites = sites._replace(weights=sites.weights * rings)
        sites = sites.at((sites.cells.max(axis=1) >= 0) & (sites.weights > 0))
        turned = sites.cells[:, 0] < 0
        for each in (sites.cells, sites.points):
            each[turned] = each[turned, ::-1]
        sites.normals[turned] = 0.0 - sites.normals[turned]
        return sites

    def _surfaces(self, counts: np.ndarray) -> Iterator[Sites]:
        """Those that cut leaves."""
        cut = np.unique(self.leaves[self.is_cut])
        boxes = Boxes(self.tree.lower[cut], self.tree.upper[cut], counts[cut], self.near[cut])
        for axis, (lines, _, points, normals, *sides) in self.materials.cutter.crossings(boxes):
            cells = np.stack([self.find(cut[lines.boxes], labels) for labels in sides], axis=1)
            weights = lines.weights * normals[:, axis]
            yield Sites(cells, points[:, None].repeat(2, axis=1), weights, normals)

    def _contacts(self, axis: int, counts: np.ndarray) -> Sites:
        """The sides of the leaves, across one axis."""
        tree, cutter = self.tree, self.materials.cutter
        leaves, lower, upper = tree.contacts(axis, self.materials.periodic)
        kept = np.isin(leaves, self.leaves).any(axis=1)
        leaves, lower, upper = leaves[kept], lower[kept], upper[kept]
        known = np.where(leaves < 0, leaves[:, ::-1], leaves)
        boxes = Boxes(lower, upper, counts[known].max(axis=1), self.near[known].max(axis=1))
        others = [a for a in self.materials.axes if a != axis]
        if others:
            chords = cutter.chords(boxes, others)
            own, middles = chords.lines.boxes, chords.middles(others[-1])
            rows, (_, points, weights) = nodes(boxes, chords, others[-1])
        else:
            own = rows = np.arange(len(lower))
            middles, points, weights = lower, lower, np.ones(len(lower))
        places = np.stack([lower[own, axis], tree.lower[known[own, 1], axis]], axis=1)
        places[:, 1] = np.where(leaves[own].min(axis=1) < 0, places[:, 0], places[:, 1])
        cells = np.zeros((len(own), 2), int)
        for side, sign in enumerate((-1, 1)):
            leaf = leaves[own, side]
            labels = self.labels[self.leaves.searchsorted(leaf).clip(0, len(self) - 1)]
            is_cut = self.near[leaf].any(axis=1)
            beside = placed(middles, axis, places[:, side] + sign * cutter.step[axis])
            labels[is_cut] = cutter.labels(beside[is_cut])
            cells[:, side] = self.find(leaf, labels)
        points = points[:, None].repeat(2, axis=1)
        points[:, :, axis] = places[rows]
        normals = np.tile(np.eye(lower.shape[1])[axis], (len(rows), 1))
        return self._without_strays(Sites(cells[rows], points, weights, normals), others)

    def _without_strays(self, sites: Sites, across: list[int]) -> Sites:
        """A vertex on a leaf's side seems a wall there, on which the normal would be wrong."""
        cells, is_wall = sites.cells.max(axis=1), sites.cells.min(axis=1) < 0
        keys = (2 * cells + (sites.cells[:, 0] < 0)).clip(0)
        areas = np.bincount(keys, sites.weights * is_wall * (cells >= 0))[keys]
        sides = np.diff(self.frames[cells], axis=1)[:, 0, across].prod(axis=1)
        return sites.at(~(is_wall & self.is_cut[cells] & (areas < STRAY * sides)))
