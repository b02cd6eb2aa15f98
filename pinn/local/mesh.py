"""The networks of a tree's cells, made orthonormal, with the tables that integrals need.

Weights are an array [cell, feature, output]. Each cell has the features of its degree, in which
the solution is sought, and those of the next two degrees, in which its error is.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from ..geometry.casting import ranges
from ..notation.expression import LAPLACIAN, Order
from ..spaces.local import feature_count, powers
from .basis import tabulate
from .rules import Cells, Sites

RICHER = 2  # degrees; with one, an even or an odd error would not show
RIDGE = 1e-8  # the smallest share of its size in the frame that a feature keeps in a cut cell
ENTRIES = 2**19  # of the tables that are held at once
FINE_POINTS = 2**15  # of a fine rule, at least


class Tiles(NamedTuple):
    """Equal runs of sites, each with the same cells throughout. Padding has no weight."""

    cells: np.ndarray  # [tile, side]
    rows: np.ndarray  # [tile, site]: among the sites
    weights: np.ndarray
    degree: int  # the highest of the cells'


class Rule(NamedTuple):
    inside: Sites
    faces: Sites


def widths(sizes: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Of boxes with these sizes [..., axis], across a surface."""
    return 1 / np.linalg.norm(normals / sizes, axis=-1)


@dataclasses.dataclass(frozen=True, eq=False)
class Mesh:
    cells: Cells

    @functools.cached_property
    def degrees(self) -> np.ndarray:
        return self.cells.tree.degrees[self.cells.leaves]

    def live(self, extra: int) -> np.ndarray:
        """Which weights each cell has, with so many degrees more."""
        return self._beyond <= extra

    @functools.cached_property
    def _beyond(self) -> np.ndarray:
        materials, dimension = self.cells.materials, self.cells.dimension
        totals = powers(dimension, self.degrees.max() + RICHER).sum(axis=1)
        outputs = np.arange(len(materials.system.problem.outputs))
        present = np.array([np.isin(outputs, own) for own in materials.outputs])[self.cells.kinds]
        beyond = (totals - self.degrees[:, None]).astype(np.int8)
        return np.where(present[:, None], beyond[:, :, None], RICHER + 1)

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """Of each cell's weights, the richer ones included."""
        return self.live(RICHER).sum(axis=(1, 2))

    @functools.cached_property
    def rule(self) -> Rule:
        return self.gauss_rule(RICHER + 1)

    def gauss_rule(self, extra: int | np.integer | np.ndarray) -> Rule:
        """With so many more points along each axis than a leaf's degree, for all or by node."""
        tree = self.cells.tree
        counts = (tree.degrees + extra)[:, None].repeat(tree.lower.shape[1], axis=1)
        return Rule(self.cells.inside(counts), self.cells.faces(counts))

    def fine_rule(self, least: int = FINE_POINTS, density: float = 1.0) -> Rule:
        """Other and more points, which show what those of `rule` miss."""
        tree, dimension = self.cells.tree, self.cells.dimension
        ring = (domain := self.cells.materials.domain).circumference(domain.middle)
        share = max(self.volumes.sum() / ring / tree.sizes[0].prod(), 0.1)
        spacing = (share / least) ** (1 / dimension)
        counts = np.ceil(tree.sizes / tree.sizes[0] / spacing).astype(int)
        fewest = (tree.degrees[:, None] + RICHER + 2) * (1 if dimension > 1 else 4)
        counts = np.maximum(counts, np.ceil(density * fewest).astype(int))
        return Rule(self.cells.inside(counts), self.cells.faces(counts))

    @functools.cached_property
    def volumes(self) -> np.ndarray:
        sites = self.rule.inside
        return np.bincount(sites.cells[:, 0], sites.weights, len(self.cells))

    @functools.cached_property
    def mixes(self) -> dict[int, np.ndarray]:
        """For each cut cell, the triangular matrix that makes its features orthonormal over it.

        In a sliver some are all but sums of the others. Their columns are zero.
        """
        sites, found = self.rule.inside, {}
        for cell, rows in self._of_cut_cells(sites.cells[:, 0]):
            table = self._plain(cell, sites.points[rows, 0])
            table *= np.sqrt(sites.weights[rows] / self.volumes[cell])[:, None]
            upper = np.linalg.qr(np.vstack([table, RIDGE * np.eye(table.shape[1])]), "r")
            mix = scipy.linalg.lapack.dtrtri(upper * np.sign(np.diag(upper))[:, None])[0]
            found[cell] = mix * (RIDGE * np.linalg.norm(mix, axis=0) < 0.5)
        return found

    @functools.cached_property
    def traces(self) -> np.ndarray:
        """By cell: the most that a slope's square, over the faces and times the cell's `widths`
        there, can exceed its square inside. Penalties must be larger (Warburton and
        Hesthaven, 2003).
        """
        found, sites = (self.degrees + RICHER) * (self.degrees + RICHER + 1.0), self.rule.faces
        for cell, places in self._of_cut_cells(sites.cells.ravel()):
            rows, sides = np.divmod(places, 2)
            count = feature_count(self.cells.dimension, self.degrees[cell] + RICHER - 1)
            table = self._plain(cell, sites.points[rows, sides]) @ self.mixes[cell][:, :count]
            weights = sites.weights[rows] * widths(
                np.diff(self.cells.frames[cell], axis=0), sites.normals[rows]
            )
            square = (table.T * weights) @ table / self.volumes[cell]
            found[cell] = max(found[cell], np.linalg.eigvalsh(square)[-1])
        return found

    def has_layers(self, thinnest: float) -> bool:
        """Whether some cell is too wide to show a boundary layer of this width."""
        sizes = np.diff(self.cells.frames, axis=1)[:, 0, list(self.cells.materials.domain.space)]
        return bool((sizes > thinnest * self.traces[:, None] / 3).any())

    def _of_cut_cells(self, cells: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        rows = np.flatnonzero(self.cells.is_mixed[cells] & (cells >= 0))
        rows = rows[np.argsort(cells[rows], kind="stable")]
        distinct, starts = np.unique(cells[rows], return_index=True)
        return zip(distinct.tolist(), np.split(rows, starts[1:]), strict=False)

    def _plain(self, cell: int, points: np.ndarray) -> np.ndarray:
        return self.units(points[None], np.array([cell]), self.degrees[cell] + RICHER)[0, :, 0]

    def units(
        self, points: np.ndarray, cells: np.ndarray, degree: int, orders: Sequence[Order] = ((),)
    ) -> np.ndarray:
        """[cell, point, order, plain feature]. A derivative along another axis is passed over."""
        axes, space = list(self.cells.materials.axes), self.cells.materials.domain.space
        *orders, space = (
            own if own == LAPLACIAN else tuple(axes.index(a) for a in own if a in axes)
            for own in (*orders, tuple(space))
        )
        frames = self.cells.frames[cells][..., axes]
        return tabulate(points[..., axes], frames, degree, orders, space)

    def tiles(self, sites: Sites, rows: np.ndarray, breadth: int) -> Iterator[Tiles]:
        """Of some of the sites, in batches. A site takes `breadth` numbers for each feature."""
        cells, dimension = sites.cells[rows], self.cells.dimension
        order = np.lexsort(cells.T)
        rows, cells = rows[order], cells[order]
        starts = np.flatnonzero(np.diff(cells, axis=0, prepend=-2).any(axis=1))
        ends, cells = np.r_[starts[1:], len(rows)], cells[starts]
        degrees = np.where(cells < 0, 0, self.degrees[cells]).max(axis=1) + RICHER
        for degree in np.unique(degrees).tolist():
            own = np.flatnonzero(degrees == degree)
            lengths = ends[own] - starts[own]
            size = min((degree + 1) ** (dimension + 1 - sites.cells.shape[1]), int(lengths.max()))
            large = max(size, ENTRIES // 8 // breadth // feature_count(dimension, degree))
            for chosen, length in ((lengths <= 4 * size, size), (lengths > 4 * size, None)):
                if not chosen.any():
                    continue
                length = length or int(np.clip(np.median(lengths[chosen]) // 4, size, large))
                runs, steps = ranges(-(-lengths[chosen] // length))
                runs = own[chosen][runs]
                places = (starts[runs] + steps * length)[:, None] + np.arange(length)
                index = rows[np.minimum(places, ends[runs, None] - 1)]
                weights = sites.weights[index] * (places < ends[runs, None])
                batch = max(1, ENTRIES // (length * breadth * feature_count(dimension, degree)))
                for i in range(0, len(runs), batch):
                    part = slice(i, i + batch)
                    yield Tiles(cells[runs[part]], index[part], weights[part], degree)

    def table(self, sites: Sites, tiles: Tiles, side: int, orders: Sequence[Order]) -> np.ndarray:
        """[tile, site, order, feature], of the plain features."""
        points = sites.points[tiles.rows, side]
        return self.units(points, tiles.cells[:, side], tiles.degree, orders)

    def mix(self, table: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """In place: a table [cell, ..., plain feature] becomes one of the orthonormal features."""
        for i in np.flatnonzero(self.cells.is_mixed[cells]).tolist():
            mix, flat = self.mixes[cells[i]], table[i].reshape(-1, table.shape[-1])
            flat[:, : len(mix)] = flat[:, : len(mix)] @ mix
        return table

    def mixed(self, tested: np.ndarray) -> np.ndarray:
        """Integrals against the plain features, as those against the orthonormal ones."""
        return self.mix(tested.mT.copy(), np.arange(len(tested))).mT

    def projected(
        self,
        values: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
        orders: Sequence[Order] = ((),),
        sites: Sites | None = None,
    ) -> np.ndarray:
        """The richer weights nearest to `values(cells, points, table)` [tile, site, output].

        The value is the first of the orders.
        """
        sites, weights = sites or self.rule.inside, np.zeros(0)
        live = self.live(RICHER).any(axis=2, keepdims=True)
        for tiles in self.tiles(sites, np.arange(len(sites.weights)), 1 + len(orders)):
            cells, table = tiles.cells[:, 0], self.table(sites, tiles, 0, orders)
            found = values(cells, sites.points[tiles.rows, 0], table)
            weights = weights if weights.size else np.zeros((*live.shape[:2], found.shape[2]))
            sums = table[:, :, 0].mT @ (found * tiles.weights[..., None])
            np.add.at(weights[:, : table.shape[-1]], cells, sums)
        return np.where(live, self.mixed(weights) / self.volumes[:, None, None], 0)

    @functools.cached_property
    def shares(self) -> np.ndarray:
        """[cell, output]: of the output's subdomain."""
        volumes = self.volumes[:, None] * self.live(0)[:, 0]
        return volumes / volumes.sum(axis=0)

    def even(self, levels: np.ndarray) -> np.ndarray:
        """The weights of fields that have these values everywhere."""
        found = np.zeros(self.live(0).shape)
        found[:, 0] = levels * self.live(0)[:, 0]
        return found

    def norms(self, weights: np.ndarray) -> np.ndarray:
        """By output, the root mean square."""
        return np.sqrt((self.shares * (weights**2).sum(axis=1)).sum(axis=0))

    def deviations(self, weights: np.ndarray) -> np.ndarray:
        return self.norms(self.centred(weights))

    def centred(self, weights: np.ndarray, chosen: np.ndarray | bool = True) -> np.ndarray:
        """[cell, feature, ..., output], less the means of the chosen outputs."""
        found, shares = weights.copy(), self.shares * chosen
        means = np.einsum("co,c...o->...o", shares, weights[:, 0])
        found[:, 0] -= np.einsum("co,...o->c...o", shares > 0, means)
        return found

    def plain(self, weights: np.ndarray) -> np.ndarray:
        """The same functions, by the Legendre features of the frames."""
        weights = weights.copy()
        for cell, mix in self.mixes.items():
            weights[cell, : len(mix)] = mix @ weights[cell, : len(mix)]
        return weights
