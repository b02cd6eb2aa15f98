"""Weights carried from one mesh of a march to the next."""

import dataclasses
import functools

import numpy as np

from ..local.mesh import RICHER, Mesh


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
