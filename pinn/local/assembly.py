"""The rows of all the cells, and their Jacobian as blocks."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..notation.expression import Expression
from .forms import Form, Rows, Side
from .matrix import Matrix
from .mesh import RICHER, Mesh, Rule, Tiles
from .pointwise import Pointwise
from .rules import Sites

STRAY = 1e-6  # of a cell's faces: a share with no condition that is only rounding

Piece = tuple[tuple[int, int], list[np.ndarray]]  # two cells; the tests of each, and the slopes


class Assembled(NamedTuple):
    residual: np.ndarray  # shaped as the weights
    matrix: Matrix  # a cell's unknowns are its weights, feature by feature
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

    def __call__(self, weights: np.ndarray, with_slopes: bool = True) -> Assembled:
        mesh, residual = self.mesh, np.zeros_like(weights)
        matrix = Matrix(*(mesh.live(extra).sum(axis=(1, 2)).tolist() for extra in (0, RICHER)))
        squares, measures = dict[int, Any](), collections.defaultdict[int, float](float)

        def pieces(batch: Batch) -> Iterator[Piece]:
            for tiles, tables, rows in self._rows(batch, weights):
                for k, (table, force) in enumerate(zip(tables, rows.forces, strict=True)):
                    outputs = self.form.materials.outputs[batch.materials[k]]
                    places = (
                        tiles.cells[:, k, None, None],
                        np.arange(table.shape[3])[:, None],
                        outputs,
                    )
                    np.add.at(residual, places, _tested(force, table, tiles.weights))
                for g, own in rows.terms.items():
                    squares[g] = squares.get(g, 0) + tiles.weights.ravel() @ own**2
                    measures[g] += tiles.weights.sum()
                if with_slopes:
                    yield from _slopes(matrix, tiles, tables, rows)

        with np.errstate(all="ignore"):
            for batch in self.batches:
                for cells, group in itertools.groupby(pieces(batch), lambda piece: piece[0]):
                    parts = [
                        np.concatenate(own)
                        for own in zip(*(piece[1] for piece in group), strict=True)
                    ]
                    matrix.join(cells, parts[:2], parts[2:])
        return Assembled(residual, matrix, {g: own / measures[g] for g, own in squares.items()})

    def _rows(
        self, batch: Batch, weights: np.ndarray
    ) -> Iterator[tuple[Tiles, list[np.ndarray], Rows]]:
        materials, sides = self.form.materials, range(len(batch.materials))
        inner = (
            *dict.fromkeys([(), *materials.system.equations[batch.materials[0]].expression.orders]),
        )
        orders = inner if batch.held is None else self.form.face_orders
        breadth = len(orders) + len(materials.outputs[batch.materials[0]]) ** 2
        for tiles in self.mesh.tiles(batch.sites, batch.rows, breadth):
            self.watch()
            tables = [self.mesh.table(batch.sites, tiles, k, orders) for k in sides]
            found = [self._side(batch, tiles, k, tables[k], weights) for k in sides]
            if batch.held is None:
                yield tiles, tables, self.form.inside(found[0], orders)
            else:
                yield tiles, tables, self.form.on_face(found, batch.held)

    def _side(
        self, batch: Batch, tiles: Tiles, k: int, table: np.ndarray, weights: np.ndarray
    ) -> Side:
        cells, rows, (count, length, orders, size) = (
            tiles.cells[:, k],
            tiles.rows.ravel(),
            table.shape,
        )
        jets = table.reshape(count, -1, size) @ weights[cells, :size]
        cells, normals = cells.repeat(length), (1 - 2 * k) * batch.sites.normals[rows] + 0.0
        frames, penalties = self.mesh.cells.frames[cells], np.zeros(0)
        if batch.held is not None:
            penalties = self.mesh.traces[cells] / self.mesh.widths(cells, normals)
        jets, sizes = jets.reshape(len(rows), orders, -1), frames[:, 1] - frames[:, 0]
        return Side(
            batch.materials[k], batch.sites.points[rows, k], normals, jets, sizes, penalties
        )


def _tested(force: np.ndarray, table: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[tile, feature, output]"""
    (count, _, _, size), (_, outputs, orders) = table.shape, force.shape
    weighed = (force * weights.reshape(-1, 1, 1)).mT.reshape(count, -1, outputs)
    return table[:, :, :orders].reshape(count, -1, size).mT @ weighed


def _slopes(matrix: Matrix, tiles: Tiles, tables: list[np.ndarray], rows: Rows) -> Iterator[Piece]:
    """Adds each cell's own block, and yields what the two cells of each tile share."""
    weights, cells = tiles.weights.reshape(-1, 1, 1, 1), tiles.cells.tolist()
    for k, (table, (tests, slopes)) in enumerate(zip(tables, rows.own, strict=True)):
        blocks = _by_weights(tests * weights, table).mT @ _by_weights(slopes, table)
        for pair, block in zip(cells, blocks, strict=True):
            size = matrix.richer[pair[k]]
            matrix.add(pair[k], pair[k], block[:size, :size])
    if not rows.shared:
        return
    roots = np.sqrt(weights)
    both = [(own.tests * roots, table) for own, table in zip(rows.shared, tables, strict=True)]
    both += [(own.slopes * roots, table) for own, table in zip(rows.shared, tables, strict=True)]
    parts = list(itertools.starmap(_by_weights, both))
    for tile, (a, b) in enumerate(cells):
        sizes = matrix.richer[a], matrix.richer[b]
        yield (a, b), [part[tile, :, :size] for part, size in zip(parts, 2 * sizes, strict=True)]


def projected(
    pointwise: Pointwise, mesh: Mesh, expression: Expression, weights: np.ndarray
) -> np.ndarray:
    """The weights of an expression of the fields."""
    orders = (*dict.fromkeys([(), *expression.orders]),)

    def values(cells: np.ndarray, points: np.ndarray, table: np.ndarray) -> np.ndarray:
        jets = table.reshape(len(cells), -1, table.shape[3]) @ weights[cells, : table.shape[3]]
        flat, jets = (
            points.reshape(-1, points.shape[2]),
            jets.reshape(-1, len(orders), jets.shape[2]),
        )
        return pointwise.rows(expression, orders, flat, flat, jets)[0].reshape(
            *points.shape[:2], -1
        )

    return mesh.projected(values, orders)


def _by_weights(by_jet: np.ndarray, table: np.ndarray) -> np.ndarray:
    """[tile, site and row, feature and output], by the chain rule from slopes by the jet."""
    (count, length, _, size), (_, rows, outputs, orders) = table.shape, by_jet.shape
    if outputs == 1:
        product = by_jet.reshape(count, length, rows, orders) @ table[:, :, :orders]
    else:
        slopes = by_jet.reshape(count, length, rows, outputs, orders).mT
        product = table[:, :, None, :orders].mT @ slopes
    return product.reshape(count, length * rows, size * outputs)


def _grouped(keys: np.ndarray) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """Each distinct row, and where it is."""
    changes = np.flatnonzero(np.diff(keys, axis=0, prepend=keys[:1] - 1).any(axis=1))
    distinct, which = np.unique(keys[changes], axis=0, return_inverse=True)
    which = which.repeat(np.diff(changes, append=len(keys)))
    return ((tuple(key), np.flatnonzero(which == k)) for k, key in enumerate(distinct.tolist()))
