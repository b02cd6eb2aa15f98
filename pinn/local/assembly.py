"""The rows of all the cells, and their Jacobian as blocks."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..notation.expression import Expression
from .forms import Form, Rows, Side
from .mesh import Mesh, Rule, Tiles
from .pointwise import Pointwise
from .rules import Sites

STRAY = 1e-6  # of a cell's faces: a share with no condition that is only rounding


class Assembled(NamedTuple):
    residual: np.ndarray  # shaped as the weights
    blocks: dict[tuple[int, int], np.ndarray]  # [feature and output] of one cell by the other's
    squares: dict[int, np.ndarray]  # by group: the mean square of each row


class Batch(NamedTuple):
    """Sites at which the same rows hold."""

    sites: Sites
    rows: np.ndarray
    materials: tuple[int, ...]  # by side
    held: np.ndarray | None  # on a face, its conditions


@dataclasses.dataclass(frozen=True, eq=False)
class Assembler:
    form: Form
    mesh: Mesh
    rule: Rule
    watch: Callable[[], None]  # called now and then, and may raise

    @functools.cached_property
    def batches(self) -> list[Batch]:
        (inside, faces), kinds = self.rule, self.mesh.cells.kinds
        found = [Batch(inside, rows, key, None) for key, rows in _grouped(kinds[inside.cells])]
        sides = np.where(faces.cells < 0, -1, kinds[faces.cells])
        held = np.zeros((len(sides), len(self.form.materials.system.groups)), int)
        own = np.flatnonzero(sides[:, 0] != sides[:, 1])
        given = faces.points[own, 0], faces.normals[own], sides[own, 1] < 0
        held[own] = self.form.materials.conditions(*given)
        areas = np.bincount(faces.cells[:, 0], faces.weights)
        for key, rows in _grouped(np.hstack([sides, held])):
            materials = tuple(each for each in key[:2] if each >= 0)
            shares = np.bincount(faces.cells[rows, 0], faces.weights[rows], len(areas))
            if any(key[2:]) or len(materials) == 2 or (shares > STRAY * areas).any():
                found.append(Batch(faces, rows, materials, np.array(key[2:])))
        return found

    def __call__(self, weights: np.ndarray, with_blocks: bool = True) -> Assembled:
        found = Assembled(np.zeros_like(weights), {}, {})
        measures: dict[int, float] = collections.defaultdict(float)
        for batch in self.batches:
            group = self.form.materials.system.equations[batch.materials[0]]
            inner = (*dict.fromkeys([(), *group.expression.orders]),)
            orders = inner if batch.held is None else self.form.face_orders
            breadth = len(orders) + len(self.form.materials.outputs[batch.materials[0]]) ** 2
            for tiles in self.mesh.tiles(batch.sites, batch.rows, breadth):
                self.watch()
                tables = [self.mesh.table(batch.sites, tiles, k, orders) for k in range(len(batch.materials))]
                sides = [self._side(batch, tiles, k, table, weights) for k, table in enumerate(tables)]
                with np.errstate(all="ignore"):
                    if batch.held is None:
                        rows = self.form.inside(sides[0], orders)
                    else:
                        rows = self.form.on_face(sides, batch.held)
                    self._add(found, batch, tiles, tables, rows, with_blocks)
                    for g, own in rows.terms.items():
                        found.squares[g] = found.squares.get(g, 0) + tiles.weights.ravel() @ own**2
                        measures[g] += tiles.weights.sum()
        return found._replace(squares={g: own / measures[g] for g, own in found.squares.items()})

    def _side(self, batch: Batch, tiles: Tiles, k: int, table: np.ndarray, weights: np.ndarray) -> Side:
        cells, rows, (count, length, orders, size) = tiles.cells[:, k], tiles.rows.ravel(), table.shape
        jets = table.reshape(count, -1, size) @ weights[cells, :size]
        cells, normals = cells.repeat(length), (1 - 2 * k) * batch.sites.normals[rows] + 0.0
        frames, penalties = self.mesh.cells.frames[cells], np.zeros(0)
        if batch.held is not None:
            penalties = self.mesh.traces[cells] / self.mesh.widths(cells, normals)
        jets, sizes = jets.reshape(len(rows), orders, -1), frames[:, 1] - frames[:, 0]
        return Side(batch.materials[k], batch.sites.points[rows, k], normals, jets, sizes, penalties)

    def _add(
        self,
        found: Assembled,
        batch: Batch,
        tiles: Tiles,
        tables: list[np.ndarray],
        rows: Rows,
        with_blocks: bool,
    ) -> None:
        count, size = len(tiles.cells), tables[0].shape[-1]
        weighed = rows.residuals * tiles.weights.reshape(-1, 1)
        for k, (table, tests) in enumerate(zip(tables, rows.tests, strict=True)):
            forces = np.einsum("pr,prio->poi", weighed, tests).reshape(count, -1, tests.shape[2])
            outputs = self.form.materials.outputs[batch.materials[k]]
            places = tiles.cells[:, k, None, None], np.arange(size)[:, None], outputs
            np.add.at(found.residual, places, table.reshape(count, -1, size).mT @ forces)
        if not with_blocks:
            return
        lefts = [_by_weights(tests * tiles.weights.reshape(-1, 1, 1, 1), table) for tests, table in zip(rows.tests, tables, strict=True)]
        rights = list(map(_by_weights, rows.slopes, tables))
        counts = self.mesh.counts[tiles.cells].T.tolist()
        for a, b in np.ndindex(len(tables), len(tables)):
            shape = count, lefts[a].shape[2] // size, size, rights[b].shape[2] // size, size
            products = (lefts[a].mT @ rights[b]).reshape(shape).transpose(0, 2, 1, 4, 3)
            pairs = zip(*tiles.cells[:, [a, b]].T.tolist(), strict=True)
            for pair, product, m, n in zip(pairs, products, counts[a], counts[b], strict=True):
                own = product[:m, :, :n]
                if pair in found.blocks:
                    found.blocks[pair].reshape(own.shape)[...] += own
                else:
                    found.blocks[pair] = own.copy().reshape(m * shape[1], -1)


def projected(pointwise: Pointwise, mesh: Mesh, expression: Expression, weights: np.ndarray) -> np.ndarray:
    """The weights of an expression of the fields."""
    orders = (*dict.fromkeys([(), *expression.orders]),)

    def values(cells: np.ndarray, points: np.ndarray, table: np.ndarray) -> np.ndarray:
        jets = table.reshape(len(cells), -1, table.shape[3]) @ weights[cells, : table.shape[3]]
        flat, jets = points.reshape(-1, points.shape[2]), jets.reshape(-1, len(orders), jets.shape[2])
        return pointwise.rows(expression, orders, flat, flat, jets)[0].reshape(*points.shape[:2], -1)

    return mesh.projected(values, orders)


def _by_weights(by_jet: np.ndarray, table: np.ndarray) -> np.ndarray:
    """[tile, site and row, output and feature], by the chain rule from slopes by the jet."""
    count, length, orders, size = table.shape
    product = by_jet.reshape(count, length, -1, orders) @ table
    return product.reshape(count, -1, by_jet.shape[2] * size)


def _grouped(keys: np.ndarray) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """Each distinct row, and where it is."""
    changes = np.flatnonzero(np.diff(keys, axis=0, prepend=keys[:1] - 1).any(axis=1))
    distinct, which = np.unique(keys[changes], axis=0, return_inverse=True)
    which = which.repeat(np.diff(changes, append=len(keys)))
    return ((tuple(key), np.flatnonzero(which == k)) for k, key in enumerate(distinct.tolist()))
