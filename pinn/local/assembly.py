"""The rows of all the cells, and their Jacobian as blocks."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..notation.expression import Order
from .basis import jets_of, with_value
from .forms import Form, Rows, Side, combined
from .limits import Unsuited
from .materials import end_of
from .matrix import Matrix
from .mesh import Mesh, Rule, Tiles, widths
from .plan import Plan
from .rules import STRAY, Sites
from .weak import Weak

Piece = tuple[tuple[int, int], list[np.ndarray]]  # two cells; the tests of each, and the slopes


class Assembled(NamedTuple):
    residual: np.ndarray  # shaped as the weights
    matrix: Matrix  # a cell's unknowns are its weights, feature by feature
    squares: dict[int, np.ndarray]  # by group: the mean square of each row
    loss: float  # of least squares


class Batch(NamedTuple):
    """Sites at which the same rows hold."""

    sites: Sites
    rows: np.ndarray
    materials: tuple[int, ...]  # by side
    held: np.ndarray | int  # on a face, its conditions; inside, a group
    has_rows: bool = True

    @property
    def is_on_wall(self) -> bool:
        return len(self.materials) == 1 and not isinstance(self.held, int)

    def orders(self, form: Form) -> tuple[Order, ...]:
        """Of the jets that its rows take."""
        if isinstance(self.held, int):
            return with_value(form.materials.system.groups[self.held].expression)
        return form.face_orders

    def rows_of(self, form: Form, sides: Sequence[Side]) -> Rows:
        if isinstance(self.held, int):
            return form.inside(sides[0], self.held, self.orders(form))
        return form.on_face(sides, self.held)


@dataclasses.dataclass(frozen=True, eq=False)
class Assembler:
    plan: Plan
    mesh: Mesh
    rule: Rule
    watch: Callable[[], None]  # called now and then, and may raise

    @functools.cached_property
    def batches(self) -> list[Batch]:
        (inside, faces), materials = self.rule, self.plan.form.materials
        kinds, sides = map(self.mesh.cells.kinds_at, (inside, faces))
        found = [Batch(inside, rows, key, key[0]) for key, rows in _grouped(kinds)]
        held = np.zeros((len(sides), len(materials.system.groups)), np.int8)
        own = np.flatnonzero(sides[:, 0] != sides[:, 1])
        held[own] = materials.conditions(
            faces.points[own, 0], faces.normals[own], sides[own, 1] < 0, materials.system.groups
        )
        areas = np.bincount(faces.cells[:, 0], faces.weights)
        in_time = np.arange(len(materials.step)) == materials.domain.time
        headings = np.trunc(faces.normals @ in_time).astype(int)  # of a face at one time
        for key, rows in _grouped(np.column_stack([sides, headings, held])):
            both, conditions = tuple(each for each in key[:2] if each >= 0), np.array(key[3:])
            shares = np.bincount(faces.cells[rows, 0], faces.weights[rows], len(areas))
            is_bare = not conditions.any() and (len(both) == 1 or not materials.share_fields(*both))
            is_end = len(both) == 1 and key[2] * materials.way > 0  # of time
            is_needed = isinstance(self.plan.form, Weak) and any(shares > STRAY * areas)
            found.append(
                Batch(faces, rows, both, conditions, not is_bare or is_needed and not is_end)
            )
        for group, is_held in zip(materials.system.groups, (held != 0).sum(axis=0), strict=True):
            is_on_end = (end := end_of(group)) and end[0] in materials.axes
            if not is_held and (group.kind in ("boundary", "interface") or is_on_end):
                raise Unsuited(f"{group.names[0]} holds on no face of its boxes")
        return found + list(map(self._at_point, self.plan.points))

    def _at_point(self, g: int) -> Batch:
        """A `Point` among the rows weighs as much as its cell."""
        cells, structure = self.mesh.cells, self.plan.structure
        points = structure.system.groups[g].region.spread(1, len(structure.problem.inputs))[0]
        reads = structure.responses[g].by_jet.any(axis=(0, 1, 2, 3))
        own = cells.locate(points, self.mesh.live(0)[:, 0, reads.argmax()])
        sites = Sites(own[:, None], points[:, None], self.mesh.volumes[own], 0 * points)
        return Batch(sites, np.arange(1), (cells.kinds[own[0]],), g)

    def __call__(
        self, weights: np.ndarray, positions: np.ndarray, with_slopes: bool = False
    ) -> Assembled:
        mesh, residual, form, loss = (
            self.mesh,
            np.zeros_like(weights),
            self.plan.form_at(positions),
            0.0,
        )
        matrix = self.blank()
        squares, measures = dict[int, Any](), collections.defaultdict[int, float](float)

        plain = mesh.plain(weights)

        def pieces(batch: Batch) -> Iterator[Piece]:
            nonlocal loss
            for tiles, tables, rows in self.rows(form, batch, plain):
                for k, (table, force) in enumerate(zip(tables, rows.forces, strict=True)):
                    features = np.arange(table.shape[3])[:, None]
                    outputs = form.materials.outputs[batch.materials[k]]
                    places = tiles.cells[:, k, None, None], features, outputs
                    np.add.at(residual, places, tested(force, rows.tested_by(table), tiles.weights))
                loss += (tiles.weights.ravel() * rows.loss).sum()
                for g, own in rows.terms.items():
                    squares[g] = squares.get(g, 0) + tiles.weights.ravel() @ own**2
                    measures[g] += tiles.weights.sum()
                if with_slopes:
                    tables = list(map(mesh.mix, tables, tiles.cells.T))
                    yield from add_slopes(matrix, tiles, tables, rows)

        with np.errstate(all="ignore"):
            for batch in (batch for batch in self.batches if batch.has_rows):
                join(matrix, pieces(batch))
        if with_slopes:
            self.complete(matrix)
        return Assembled(
            mesh.mixed(residual), matrix, {g: own / measures[g] for g, own in squares.items()}, loss
        )

    def blank(self) -> Matrix:
        mesh, structure, means = self.mesh, self.plan.structure, dict[int, Any]()
        for g, own in enumerate(structure.saddles if self.plan.is_flow else ()):
            outputs = self.plan.form.materials.outputs[g]
            places = np.flatnonzero(own.constraints), np.flatnonzero(own.multipliers[outputs])
            cells = np.flatnonzero((mesh.cells.kinds == g) & own.constraints.any())
            means |= dict.fromkeys(cells.tolist(), places)
        return Matrix(mesh.live(0).sum(axis=(1, 2)).tolist(), mesh.sizes.tolist(), means)

    def complete(self, matrix: Matrix) -> None:
        """Makes it regular where the rows leave a weight free."""
        for cell in self.mesh.mixes:
            matrix.fill(cell)
        plan, mesh = self.plan, self.mesh
        for output in {*plan.structure.free_parts, *np.flatnonzero(plan.floating).tolist()}:
            cell = int(mesh.shares[:, output].argmax())
            if plan.floating[output] and plan.is_flow:
                matrix.pin_pressure(cell, int(mesh.live(0)[cell, 0, :output].sum()))
            else:
                matrix.pin(cell, output)

    @np.errstate(all="ignore")
    def lost(self, weights: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """[cell, output]: the integral of the squared error that jumps stand for."""
        form, mesh, found = self.plan.form_at(positions), self.mesh, np.zeros(weights.shape[::2])
        if not isinstance(form, Weak):
            return found
        form, plain = dataclasses.replace(form, counts_losses=True), mesh.plain(weights)
        domain, has_layers = form.materials.domain, mesh.has_layers(form.thinnest)
        for batch in (own for own in self.batches if own.has_rows and own.sites is self.rule.faces):
            is_in_time = not batch.sites.normals[batch.rows[0], list(domain.space)].any()
            for tiles, _, rows in self.rows(form, batch, plain) if is_in_time or has_layers else ():
                for k, own in enumerate(rows.lost):
                    each = tiles.weights[..., None] * own.reshape(*tiles.weights.shape, -1)
                    places = tiles.cells[:, k, None], form.materials.outputs[batch.materials[k]]
                    np.add.at(found, places, each.sum(axis=1))
        return found

    def rows(
        self, form: Form, batch: Batch, weights: np.ndarray
    ) -> Iterator[tuple[Tiles, list[np.ndarray], Rows]]:
        orders = batch.orders(form)
        for tiles, tables in self.tables(batch, orders):
            jets = map(jets_of, tables, weights[tiles.cells.T])
            sides = [self.side(batch, tiles, k, own) for k, own in enumerate(jets)]
            yield tiles, tables, batch.rows_of(form, sides)

    def tables(
        self, batch: Batch, orders: tuple[Order, ...]
    ) -> Iterator[tuple[Tiles, list[np.ndarray]]]:
        """Of the plain features, by side."""
        outputs, sides = self.plan.form.materials.outputs, range(len(batch.materials))
        breadth = len(orders) + len(outputs[batch.materials[0]]) ** 2
        for tiles in self.mesh.tiles(batch.sites, batch.rows, breadth):
            self.watch()
            yield tiles, [self.mesh.table(batch.sites, tiles, k, orders) for k in sides]

    def side(self, batch: Batch, tiles: Tiles, k: int, jets: np.ndarray) -> Side:
        cells, rows = tiles.cells[:, k].repeat(tiles.rows.shape[1]), tiles.rows.ravel()
        sizes, penalties = np.diff(self.mesh.cells.frames[cells], axis=1)[:, 0], np.zeros(0)
        normals = (1 - 2 * k) * batch.sites.normals[rows] + 0.0
        if not isinstance(batch.held, int):
            penalties = self.mesh.traces[cells] / widths(sizes, normals)
        points = batch.sites.points[rows, k]
        return Side(batch.materials[k], points, normals, jets, sizes, penalties)


def tested(force: np.ndarray, table: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[tile, feature, output]"""
    (count, _, _, size), (_, outputs, orders) = table.shape, force.shape
    weighed = (force * weights.reshape(-1, 1, 1)).mT.reshape(count, -1, outputs)
    return table[:, :, :orders].reshape(count, -1, size).mT @ weighed


def add_slopes(
    matrix: Matrix, tiles: Tiles, tables: list[np.ndarray], rows: Rows
) -> Iterator[Piece]:
    """Adds each cell's own block, and yields what the two cells of each tile share."""
    weights, cells = tiles.weights.reshape(-1, 1, 1, 1), tiles.cells.tolist()
    for k, (table, (tests, slopes)) in enumerate(zip(tables, rows.own, strict=True)):
        blocks = _blocks(tests * weights, rows.tested_by(table), slopes, table)
        for pair, block in zip(cells, blocks, strict=True):
            size = matrix.richer[pair[k]]
            matrix.add(pair[k], pair[k], block[:size, :size])
    if not rows.shared:
        return
    roots = np.sqrt(weights)
    pairs = list(zip(rows.shared, tables, strict=True))
    both = [(own.tests * roots, rows.tested_by(table)) for own, table in pairs]
    both += [(own.slopes * roots, table) for own, table in pairs]
    parts = list(itertools.starmap(_by_weights, both))
    for tile, (a, b) in enumerate(cells):
        sizes = matrix.richer[a], matrix.richer[b]
        own = [part[tile, :, :size] for part, size in zip(parts, 2 * sizes, strict=True)]
        if rows.are_own_rows:
            matrix.couple((a, b), own[:2], own[2:])
        else:
            yield (a, b), own


def join(matrix: Matrix, pieces: Iterable[Piece]) -> None:
    """Those of the same two cells make one joint."""
    for cells, group in itertools.groupby(pieces, lambda piece: piece[0]):
        parts = list(map(np.concatenate, zip(*(own for _, own in group), strict=True)))
        matrix.join(cells, parts[:2], parts[2:])


def _blocks(
    tests: np.ndarray, by_test: np.ndarray, slopes: np.ndarray, table: np.ndarray
) -> np.ndarray:
    """[tile, row, weight]. Tests of the value alone, as inside a cell, are not spread out."""
    (count, length, _, size), (_, _, outputs, orders) = table.shape, slopes.shape
    if tests.shape[3] > 1 or outputs == 1:
        return np.asarray(_by_weights(tests, by_test).mT @ _by_weights(slopes, table))
    slopes = combined(tests[..., 0].mT, slopes).reshape(count, length, -1, orders)
    blocks = by_test[:, :, 0].mT @ (slopes @ table[:, :, :orders]).reshape(count, length, -1)
    return np.asarray(
        blocks.reshape(count, -1, outputs, size).mT.reshape(count, size * outputs, -1)
    )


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
