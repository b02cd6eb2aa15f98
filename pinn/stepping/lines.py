"""The method of lines: the rows of the cells in space, at several times at once.

Weights are an array [cell, feature, level, time, output], where a *level* is a derivative in time.
"""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..local.assembly import Assembler, Batch, add_slopes, join
from ..local.basis import with_value
from ..local.conservation import Reading
from ..local.forms import Form, Product, Rows, Side, applied
from ..local.matrix import Matrix
from ..local.mesh import Mesh, Rule, Tiles
from ..local.walls import slips_of
from ..local.weak import Weak
from ..notation.expression import Order
from ..spaces.local import feature_count
from . import kernels
from .crossings import passed_over
from .growth import fastest_hump, growth_rates, symbol
from .plan import Evolution
from .tables import Table

BUSY = 15_000  # sites times outputs, from which an ensemble's programs are optimised
KERNELS = 2_000  # the same, from which kernels repay their tracing


class Patch(NamedTuple):
    """Some tiles of a batch, with all of them that no time changes. Lists are by side."""

    batch: Batch
    tiles: Tiles
    tables: list[Table]
    sides: list[Side]  # without their jets
    sums: list[tuple[np.ndarray, Any]]  # the distinct cells, and sparse [cell, tile]
    levels: np.ndarray  # by order
    copies: np.ndarray  # [added order, order of the rows]: whether they are the same


class Residual(NamedTuple):
    rows: np.ndarray  # [cell, feature, time, output]
    squares: dict[int, np.ndarray]  # by group, the terms' mean squares [time, row]
    stiffness: np.ndarray  # [cell, time, row, level]: the size of the equations' slopes


@dataclasses.dataclass(frozen=True, eq=False)
class Lines:
    plan: Evolution
    mesh: Mesh
    rule: Rule
    extra: int  # degrees
    watch: Callable[[], None]
    is_single: bool = False  # a march of one problem, whose terms have their own parameters

    @functools.cached_property
    def width(self) -> int:
        """The features of a cell."""
        return feature_count(self.mesh.cells.dimension, self.mesh.degrees[0] + self.extra)

    @functools.cached_property
    def form(self) -> Form:
        form = self.plan.form
        busy = dataclasses.replace(form.pointwise, is_busy=True)
        is_busy = self._entries > BUSY and not self.is_single
        return dataclasses.replace(form, pointwise=busy) if is_busy else form

    @property
    def _entries(self) -> int:
        return len(self.rule.inside.weights) * len(self.plan.rates)

    @functools.cached_property
    def live(self) -> np.ndarray:
        return self.mesh.live(self.extra)[:, : self.width]

    @functools.cached_property
    def assembler(self) -> Assembler:
        return Assembler(self.plan, self.mesh, self.rule, self.watch)

    @functools.cached_property
    def _patches(self) -> list[Patch]:
        return self.patches([batch for batch in self.assembler.batches if batch.has_rows])

    @functools.cached_property
    def _samples(self) -> dict[int, Patch]:
        """By the identity of each patch inside the cells, a few sites of each of its tiles."""
        return {id(own): _few(own) for own in self._patches if own.batch.sites is self.rule.inside}

    def patches(self, batches: Sequence[Batch], more: tuple[Order, ...] = ()) -> list[Patch]:
        """Their tables end with `more` orders."""
        found = []
        for batch in batches:
            orders = (*(first := batch.orders(self.form)), *more)
            copies = np.reshape([float(a == b) for a in more for b in first], (-1, len(first)))
            levels = np.array([order.count(self.plan.time) for order in orders])
            # A condition at the start may read what no row in space does.
            levels = levels.clip(0, self.plan.rates.max())
            each = range(len(batch.materials))
            for tiles in self.mesh.tiles(batch.sites, batch.rows, 1):
                self.watch()
                tables = [
                    Table.of(self.mesh, batch.sites, tiles, k, orders, self.width) for k in each
                ]
                sides = [self.assembler.side(batch, tiles, k, np.zeros(0)) for k in each]
                sums = [_sum_by(tiles.cells[:, k]) for k in each]
                found.append(Patch(batch, tiles, tables, sides, sums, levels, copies))
        return found

    @np.errstate(all="ignore")
    def residual(self, times: np.ndarray, weights: np.ndarray) -> Residual:
        found, form = np.zeros(weights[:, :, 0].shape), self.form
        stiffness = np.zeros((*found.shape[::2], *weights.shape[:1:-2]))
        squares, measures = dict[int, Any](), collections.defaultdict[int, float](float)
        for patch in self._patches:
            shares = patch.tiles.weights
            if self.is_single and self._entries > KERNELS and kernels.has_kernel(form, patch.batch):
                self.watch()
                rows = kernels.forces(form, patch.batch, self._sides(patch, times, weights, True))
                if few := self._samples.get(id(patch)):
                    self._measure(stiffness, few, self._rows(form, few, times, weights))
            else:
                self._measure(stiffness, patch, rows := self._rows(form, patch, times, weights))
            self._add(found, patch, rows)
            for g, own in rows.terms.items():
                total = shares.ravel() @ (own**2).reshape(shares.size, -1)
                squares[g] = squares.get(g, 0) + total.reshape(len(times), -1)
                measures[g] += shares.sum()
        return Residual(found, {g: own / measures[g] for g, own in squares.items()}, stiffness)

    @np.errstate(all="ignore")
    def slopes(self, time: float, weights: np.ndarray) -> tuple[list[Matrix], np.ndarray]:
        """By level, at one time, where only the values couple the cells; and the stiffness."""
        stiffness = np.zeros((len(weights), 1, *weights.shape[:1:-2]))
        matrices = [self.assembler.blank() for _ in range(weights.shape[2])]

        def pieces(patch: Patch) -> Iterator[Any]:
            rows = self._rows(self.form, patch, np.array([time]), weights)
            self._measure(stiffness, patch, rows)
            tables = [own.whole for own in patch.tables]
            for level, matrix in enumerate(matrices):
                own, shared = (
                    [_of_level(each, patch.levels == level) for each in part]
                    for part in (rows.own, () if level else rows.shared)
                )
                if not level or any(each.slopes.any() for each in own):
                    part = rows._replace(own=own, shared=shared)
                    yield from add_slopes(matrix, patch.tiles, tables, part)

        join(matrices[0], (piece for patch in self._patches for piece in pieces(patch)))
        self.assembler.complete(matrices[0])
        return matrices, stiffness

    @np.errstate(all="ignore")
    def skipped(self, times: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[cell, time, output]: the mean squared error in layers that are too thin to show."""
        form, mesh, found = self.form, self.mesh, np.zeros(weights[:, 0, 0].shape)
        if not isinstance(form, Weak) or not mesh.has_layers(form.thinnest):
            return found
        form = dataclasses.replace(form, counts_losses=True)
        for patch in (own for own in self._patches if own.batch.sites is self.rule.faces):
            shares = patch.tiles.weights
            for k, own in enumerate(self._rows(form, patch, times, weights).lost):
                own = (shares[:, None] @ own.reshape(*shares.shape, -1))[:, 0]
                self._collect(found, patch, k, own)
        return found / mesh.volumes[:, None, None]

    @np.errstate(all="ignore")
    def has_jump(
        self, times: np.ndarray, weights: np.ndarray, units: np.ndarray, is_sudden: bool
    ) -> bool:
        """Of a velocity on a wall. Just after a sudden change there is no boundary layer yet."""
        for patch in (own for own in self._patches if own.batch.is_on_wall):
            (side,) = self._sides(patch, times, weights)
            (defects,) = patch.batch.rows_of(self.form, [side]).defects
            slips, is_small = slips_of(self.plan, side.material, side.sizes, defects, units)
            if (slips & (is_small | is_sudden)).any():
                return True
        return False

    @np.errstate(all="ignore")
    def growth(self, times: np.ndarray, weights: np.ndarray, way: float) -> float:
        plan, found = self.plan, np.full((2, len(weights), len(times)), np.inf)
        for patch in self._samples.values():
            slopes = _sampled(patch, self._rows(self.form, patch, times, weights))
            side, orders = patch.sides[0], patch.batch.orders(plan.form)
            waves = np.multiply.outer([0, np.pi], 1 / side.sizes[:: patch.tiles.rows.shape[1]])
            symbols = np.stack([symbol(own, waves, plan.materials.is_spanned) for own in orders], 2)
            by_level = symbols[..., None] * (patch.levels[:, None] == np.arange(weights.shape[2]))
            outputs = plan.materials.outputs[side.material]
            constraints, multipliers, velocities = plan.structure.saddles[side.material]
            slopes = slopes[..., ~constraints, :, :][..., (kept := ~multipliers[outputs]), :]
            given = plan.rates[outputs[kept]], way, velocities[outputs[kept]]
            each = growth_rates(slopes @ by_level[:, :, None, None, None], *given).min(axis=2)
            np.minimum.at(found.swapaxes(0, 1), patch.tiles.cells[:, 0], each.swapaxes(0, 1))
        return fastest_hump(self.mesh.cells, *found)

    @np.errstate(all="ignore")
    def readings(
        self, patch: Patch, times: np.ndarray, durations: np.ndarray, weights: np.ndarray
    ) -> Iterator[tuple[Reading, np.ndarray]]:
        """By side, in the orders that were added to the patch; and the jets without the defects."""
        form, batch = self.form, patch.batch
        sides, count = self._sides(patch, times, weights), len(batch.orders(form))
        defects: Sequence[Any] = ()
        if batch.has_rows and not isinstance(batch.held, int):
            cut = [side._replace(jets=side.jets[:, :count]) for side in sides]
            defects = batch.rows_of(form, cut).defects
        for k, (material, points, normals, jets, *_) in enumerate(sides):
            plain, outputs = jets[:, count:], form.materials.outputs[material]
            corrected = plain.copy()
            if defects:
                change = np.einsum("pe,peio->poi", defects[k].values, defects[k].lifts)
                corrected[:, :, outputs] += patch.copies[:, : change.shape[1]] @ change
            shares = np.outer(patch.tiles.weights, durations).ravel()
            points = form.materials.inset(points, normals)
            yield Reading(material, points, normals, shares, corrected), plain

    @np.errstate(all="ignore")
    def passed_over(self, times: np.ndarray, weights: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """The rows of what happens between the times. `gaps` weigh that after each."""
        found, form = np.zeros(weights[:, :, 0].shape), self.form
        for patch in (own for own in self._patches if own.batch.sites is self.rule.inside):
            (side,) = self._sides(patch, times, weights)
            terms = passed_over(self.plan, side, patch.batch.orders(form), len(times))
            if terms.any():
                rows = patch.batch.rows_of(form, [side])
                terms = (terms * gaps[:, None]).reshape(len(side.points), -1)
                self._add(found, patch, rows._replace(forces=[applied(terms, rows.own[0].tests)]))
        return found

    def _add(self, found: np.ndarray, patch: Patch, rows: Rows) -> None:
        """Their forces, tested by the features."""
        shares = patch.tiles.weights
        for k, force in enumerate(rows.forces):
            force = force.reshape(*shares.shape, -1, force.shape[2]).transpose(0, 3, 1, 2)
            force = np.multiply(force, shares[:, None, :, None], order="C")
            own = force.sum(axis=2) if rows.are_own_rows else patch.tables[k].tested(force)
            missing = self.width - own.shape[1]
            self._collect(
                found, patch, k, np.pad(own, [(0, 0), (0, missing), (0, 0)]) if missing else own
            )

    def _collect(self, found: np.ndarray, patch: Patch, side: int, by_tile: np.ndarray) -> None:
        """Adds it to [cell, ..., output]."""
        outputs = self.plan.materials.outputs[patch.batch.materials[side]]
        cells, sums = patch.sums[side]
        own = (sums @ by_tile.reshape(len(by_tile), -1)).reshape(
            -1, *found.shape[1:-1], len(outputs)
        )
        if len(outputs) < found.shape[-1]:
            own = own @ np.eye(found.shape[-1])[outputs]
        found[cells] += own

    def _measure(self, stiffness: np.ndarray, patch: Patch, rows: Rows) -> None:
        """Notes the stiffness of the patch's cells, from a few of their points."""
        if patch.batch.sites is not self.rule.inside:
            return
        outputs = self.plan.materials.outputs[material := patch.batch.materials[0]]
        sizes = np.abs(_sampled(patch, rows)).max(axis=1)
        places = patch.tiles.cells[:, :1], slice(None), outputs
        stiffness[places] = np.tensordot(sizes, self._units[material], 2).swapaxes(1, 2)

    @functools.cached_property
    def _units(self) -> list[np.ndarray]:
        """By material, [output, order, level]: the usual size of each derivative in space."""
        plan, found = self.plan, []
        for group, outputs in zip(
            plan.structure.system.equations, plan.materials.outputs, strict=True
        ):
            orders = with_value(group.expression)
            in_space = [tuple(axis for axis in order if axis != plan.time) for order in orders]
            sizes = plan.structure.probe.units_of(in_space, plan.structure.scales.scale)
            levels = np.array([[order.count(plan.time)] for order in orders])
            found.append(sizes.T[outputs, :, None] * (levels == np.arange(plan.rates.max() + 1)))
        return found

    def _rows(self, form: Form, patch: Patch, times: np.ndarray, weights: np.ndarray) -> Rows:
        self.watch()
        return patch.batch.rows_of(form, self._sides(patch, times, weights))

    def _sides(
        self, patch: Patch, times: np.ndarray, weights: np.ndarray, is_lean: bool = False
    ) -> list[Side]:
        """Their points run through the times fastest. If lean, they have only what kernels read."""
        found, count, columns = [], len(times), weights.reshape(*weights.shape[:3], -1)
        names = ["normals", "penalties"] * (not is_lean or len(patch.sides) > 1)
        names += ["sizes"] * (not is_lean)
        for table, cells, side in zip(patch.tables, patch.tiles.cells.T, patch.sides, strict=False):
            points = side.points.repeat(count, axis=0)
            points.reshape(-1, count, points.shape[1])[..., self.plan.time] = times
            jets = table.jets(columns, cells, patch.levels)
            jets = jets.reshape(len(jets), len(points), -1).swapaxes(0, 1)
            rest = {name: getattr(side, name).repeat(count, axis=0) for name in names}
            found.append(side._replace(points=points, jets=jets, **rest))
        return found


def _sampled(patch: Patch, rows: Rows) -> np.ndarray:
    """[tile, site, time, row, output, order]: the equations' slopes at a few of the sites."""
    slopes, (count, sites) = rows.own[0].slopes, patch.tiles.rows.shape
    return slopes.reshape(count, sites, -1, *slopes.shape[1:])[:, _spread(sites)]


def _few(patch: Patch) -> Patch:
    (cells, rows, weights, degree), (side,), (table,) = patch.tiles, patch.sides, patch.tables
    chosen = _spread(rows.shape[1])
    places = np.arange(rows.size).reshape(rows.shape)[:, chosen].ravel()
    side = side._replace(
        points=side.points[places], normals=side.normals[places], sizes=side.sizes[places]
    )
    tiles = Tiles(cells, rows[:, chosen], weights[:, chosen], degree)
    return patch._replace(
        tiles=tiles, tables=[Table(table.distinct[:, :, chosen], table.kinds)], sides=[side]
    )


@functools.cache
def _spread(sites: int) -> np.ndarray:
    return np.linspace(0, sites - 1, 4, dtype=int)


def _of_level(product: Product, is_own: np.ndarray) -> Product:
    return product._replace(slopes=product.slopes * is_own[: product.slopes.shape[3]])


def _sum_by(cells: np.ndarray) -> tuple[np.ndarray, Any]:
    from scipy import sparse  # slow to import

    distinct, places = np.unique(cells, return_inverse=True)
    return distinct, sparse.csc_array((np.ones(len(cells)), places, np.arange(len(cells) + 1)))
