"""Weak rows for an obstacle problem, min(a, b) = 0.

Inside a cell the residual is min(a, c b), and the faces have the terms of a alone. That is the
augmented Lagrangian method with the multiplier a put in (Burman, Hansbo, Larson and Stenberg,
2017). The exact solution satisfies the rows for any c, and they are stable if c b is stiffer than a
is for any of the cell's features. So c grows as boxes shrink, and leaves no error of its own where
the field lies on a smooth obstacle.
"""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from ..notation.expression import LAPLACIAN, Order
from .assembly import Assembler, Batch, tested
from .basis import jets_of
from .forms import Form, Product, Rows, Side
from .linearisation import Jacobian, State
from .matrix import Matrix
from .mesh import RICHER, Tiles
from .smoothness import Smoothness

LIFT = 0.3  # of a cell's finest weights: about the error of the richer solution where contact ends


@dataclasses.dataclass(frozen=True, eq=False)
class Contact(Assembler):
    """The points that touch are those where `pivot` does, so the rows are smooth in the weights."""

    chosen: list[Batch]  # whose rows it assembles
    pivot: np.ndarray  # weights, by the plain features
    extra: int  # degrees, of the space that is solved in

    @classmethod
    def at(cls, assemble: Assembler, pivot: State, extra: int) -> "Contact":
        given = assemble.plan, assemble.mesh, assemble.rule, assemble.watch, assemble.batches
        return cls(*given, assemble.mesh.plain(pivot.weights), extra)

    @functools.cached_property
    def batches(self) -> list[Batch]:
        return self.chosen

    def only(self, is_inside: bool) -> "Contact":
        """With the rows inside the cells, or those on their faces."""
        chosen = [own for own in self.chosen if isinstance(own.held, int) == is_inside]
        return dataclasses.replace(self, chosen=chosen)

    def complete(self, matrix: Matrix) -> None:
        """Left to whoever adds up the parts."""

    def lifted(self, lifts: np.ndarray) -> np.ndarray:
        """The rows' change if the obstacles were moved by so much [cell, output]."""
        form, found = self.plan.form, np.zeros(self.pivot.shape)
        for batch in self.only(is_inside=True).batches:
            outputs = form.materials.outputs[batch.materials[0]]
            for tiles, (table,), rows in self.rows(form, batch, self.pivot):
                cells, slopes = tiles.cells[:, 0], rows.own[0].slopes
                is_gap = np.asarray(~slopes[..., 1:].any(axis=(2, 3)))  # it has no derivative
                own = lifts[cells][:, outputs].repeat(tiles.rows.shape[1], axis=0)
                force = slopes[..., 0] @ own[..., None] * is_gap[..., None]
                places = cells[:, None, None], np.arange(table.shape[3])[:, None], outputs
                np.add.at(found, places, tested(force, table, tiles.weights))
        return self.mesh.mixed(found)

    def rows(
        self, form: Form, batch: Batch, weights: np.ndarray
    ) -> Iterator[tuple[Tiles, list[np.ndarray], Rows]]:
        if not isinstance(batch.held, int):
            yield from super().rows(form, batch, weights)
            return
        orders = batch.orders(form)
        for tiles, (table,) in self.tables(batch, orders):
            cells = tiles.cells[:, 0]
            side, pivot = (
                self.side(batch, tiles, 0, jets_of(table, own[cells]))
                for own in (weights, self.pivot)
            )
            # The most that a slope can exceed the value, with what the cell's cut adds to that.
            degrees = self.mesh.degrees[cells]
            rates = self.mesh.traces[cells] * ((degrees + self.extra) / (degrees + 2)) ** 2
            rates = rates.repeat(tiles.rows.shape[1])[:, None] / side.sizes
            yield tiles, [table], self._inside(form, orders, side, pivot, rates)

    def _inside(
        self, form: Form, orders: tuple[Order, ...], side: Side, pivot: Side, rates: np.ndarray
    ) -> Rows:
        g, space = side.material, list(form.materials.domain.space)
        outputs = form.materials.outputs[g]

        def branches(side: Side) -> tuple[np.ndarray, np.ndarray]:
            """[branch, point, row, ...]"""
            given = self.plan.obstacles[g], orders, side.points, side.normals, side.jets
            rows, slopes = (
                own.reshape(len(own), -1, len(outputs), *own.shape[2:]).swapaxes(0, 1)
                for own in form.pointwise.rows(*given)
            )
            return rows, slopes[..., outputs, :]

        there, slopes = branches(pivot)
        sizes = [
            (rates[:, space] ** 2).sum(axis=1) if o == LAPLACIAN else rates[:, o].prod(axis=1)
            for o in orders
        ]
        # Each gap is set against the output that it holds most.
        held = np.abs(slopes[1::2, ..., 0])
        stiffness = np.einsum("prio,op->pri", np.abs(slopes[0]), np.array(sizes))
        factors = np.nan_to_num((held * stiffness).sum(axis=3) / (held**2).sum(axis=3))
        here = (there, slopes) if np.array_equal(side.jets, pivot.jets) else branches(side)
        deciding, rows, slopes = there[0], here[0][0], here[1][0]
        for k, factor in zip(range(1, len(there), 2), factors, strict=True):
            touches = there[k + 1] * (factor * there[k] - deciding) < 0
            deciding = np.where(touches, factor * there[k], deciding)
            rows = np.where(touches, factor * here[0][k], rows)
            slopes = np.where(
                touches[..., None, None], factor[..., None, None] * here[1][k], slopes
            )
        tests = np.broadcast_to(np.eye(rows.shape[1])[:, :, None], (*slopes.shape[:3], 1))
        return Rows([rows[:, :, None]], [Product(tests, slopes)], [], {g: rows})


@dataclasses.dataclass(frozen=True, eq=False)
class Touch:
    """What the cells that touch add to the estimate.

    Where contact ends, the fields leave the obstacle too high or too low by about their finest
    weights, and that error spreads. The richer solution has one too, which may be the same by
    chance. So it counts as the response to moving the obstacle by a share of those weights.
    """

    contact: Contact
    fine: np.ndarray  # the weights that only the richer solution has
    load: np.ndarray  # the rows' change by that move

    @classmethod
    def of(cls, contact: Contact, richer: np.ndarray) -> "Touch":
        fine = richer * ~contact.mesh.live(0)
        largest = np.take_along_axis(fine, np.abs(fine).argmax(axis=1)[:, None], 1)[:, 0]
        sizes = np.linalg.norm(fine, axis=1) + 1e-150
        return cls(contact, fine, contact.lifted(np.copysign(LIFT * sizes, largest)))

    @property
    def cells(self) -> np.ndarray:
        return np.asarray(self.load.any(axis=(1, 2)))

    @property
    def gain(self) -> float:
        """The true error over the step to the richer solution.

        Wiggles that touch can only lift the fields, which leaves an error that falls as 1/p².
        """
        if not len(degrees := self.contact.mesh.degrees[self.cells]):
            return 1.0
        return float(1 / (1 - ((degrees + 1) / (degrees + 1 + RICHER)).mean() ** 2))

    def smoothness(self, found: Smoothness) -> Smoothness:
        """A free boundary is neither a wave nor a singular point."""
        is_free = ~self.cells
        return found._replace(
            is_wavy=found.is_wavy & is_free,
            is_singular=found.is_singular & is_free,
            hidden=found.hidden * is_free,
        )

    def charged(
        self, parts: np.ndarray, jacobian: Jacobian, error: np.ndarray, units: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The estimate's `parts`, with others for these cells, whose residuals are large and
        cancel; and by cell and output, the squared error that they add.
        """
        mesh, change = self.contact.mesh, jacobian.solve(self.load)
        far, own = (
            np.abs(
                (self.load * jacobian.solve(mesh.shares[:, None] * each / units**2, True)).sum(
                    axis=(1, 2)
                )
            )
            for each in (error, change)
        )
        finest = ((self.fine / units) ** 2 * mesh.shares[:, None]).sum(axis=2)
        new = finest + (far / (finest.sum(axis=1) + 1e-300))[:, None] * finest
        doubts = np.outer(own / (own.sum() + 1e-300), mesh.norms(change) ** 2)
        return np.where(self.cells[:, None], new, parts), doubts
