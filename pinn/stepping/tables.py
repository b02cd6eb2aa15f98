"""The features at the sites of some tiles, kept once for all the tiles that are alike.

A tree has few shapes of box, so that the tables of a large mesh stay in the cache.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np

from ..local.mesh import Mesh, Tiles
from ..local.rules import Sites
from ..notation.expression import Order

ALIKE = 2.0**-42  # of a box: places and sizes that differ by no more than rounding
MANY = 6  # tiles that are worth a product of their own


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    distinct: np.ndarray  # [kind, order, site, feature], of the orthonormal features
    kinds: np.ndarray  # by tile

    @classmethod
    def of(
        cls, mesh: Mesh, sites: Sites, tiles: Tiles, side: int, orders: Sequence[Order], width: int
    ) -> "Table":
        cells, axes = tiles.cells[:, side], list(mesh.cells.materials.axes)
        lower, upper = mesh.cells.frames[cells][:, :, None, axes].swapaxes(0, 1)
        places = (sites.points[tiles.rows, side][..., axes] - lower) / (upper - lower)
        keys = np.rint(np.hstack([places, np.log2(upper - lower)]) / ALIKE).astype(np.int64)
        keys = np.c_[np.where(mesh.cells.is_mixed[cells], cells, -1), keys.reshape(len(keys), -1)]
        keys = np.ascontiguousarray(keys).view(f"V{8 * keys.shape[1]}").ravel()
        _, first, kinds = np.unique(keys, return_index=True, return_inverse=True)
        some = tiles._replace(cells=tiles.cells[first], rows=tiles.rows[first])
        table = mesh.mix(mesh.table(sites, some, side, orders), cells[first])
        return cls(np.ascontiguousarray(table[..., :width].swapaxes(1, 2)), kinds)

    @property
    def whole(self) -> np.ndarray:
        """[tile, site, order, feature]"""
        return self.distinct[self.kinds].swapaxes(1, 2)

    def jets(self, weights: np.ndarray, cells: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """[order, tile, site, column], from [cell, feature, level, column] at these `levels`."""
        _, orders, sites, width = self.distinct.shape
        found = np.empty((orders, len(cells), sites, weights.shape[3]))
        ends = np.flatnonzero(np.diff(levels, prepend=-1, append=-1)).tolist()
        for tiles, table in self._groups:
            own = weights[cells[tiles]]
            for first, last in itertools.pairwise(ends):
                jets = (
                    table[:, first:last].reshape(len(table), -1, width) @ own[:, :, levels[first]]
                )
                found[first:last, tiles] = jets.reshape(len(own), last - first, sites, -1).swapaxes(
                    0, 1
                )
        return found

    def tested(self, forces: np.ndarray) -> np.ndarray:
        """[tile, feature, column], from [tile, order, site, column] for the first orders."""
        count, orders, _, columns = forces.shape
        found = np.empty((count, width := self.distinct.shape[3], columns))
        for tiles, table in self._groups:
            tests = table[:, :orders].reshape(len(table), -1, width).mT
            found[tiles] = tests @ forces[tiles].reshape(-1, tests.shape[2], columns)
        return found

    @functools.cached_property
    def _groups(self) -> list[tuple[np.ndarray | slice, np.ndarray]]:
        """Tiles, with one table for all of them or one for each."""
        is_common = np.bincount(self.kinds) >= MANY
        found = [(self.kinds == k, self.distinct[k, None]) for k in np.flatnonzero(is_common)]
        if (is_rare := ~is_common[self.kinds]).any():
            found.append((is_rare, self.distinct[self.kinds[is_rare]]))
        return [(_as_slice(np.flatnonzero(tiles)), table) for tiles, table in found]


def _as_slice(rows: np.ndarray) -> np.ndarray | slice:
    """If they follow each other, since then nothing is copied."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows
