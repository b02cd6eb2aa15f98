"""The matrix of the rows on one mesh, as a polynomial T(z) = T(1) + Σ (zᵏ − 1) Cₖ.

Weak rows answer a face's residuals by defects, in a way that depends on the terms. That way is kept
as it is for z = 1. A true mode has no such residuals, so it still meets the rows.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..core.krylov import by_parts
from ..local.assembly import Assembler, Batch, Piece, add_slopes, join
from ..local.forms import Form, Product, Rows, Side
from ..local.linearisation import Jacobian
from ..local.matrix import Matrix
from ..local.mesh import RICHER
from ..local.newton import fronts_of
from ..local.weak import Weak
from .eigenproblem import Eigenproblem

Map = Callable[[np.ndarray], np.ndarray]  # of columns, each the live weights of some fields


@dataclasses.dataclass(frozen=True, eq=False)
class Pencil:
    stated: Eigenproblem
    assemble: Assembler
    base: Matrix
    parts: list[Matrix]

    @classmethod
    def of(cls, stated: Eigenproblem, assemble: Assembler) -> "Pencil":
        form, mesh = assemble.plan.form, assemble.mesh
        base = assemble(np.zeros(mesh.live(0).shape), np.zeros(0), with_slopes=True).matrix
        values = ({**form.pointwise.parameters, stated.name: np.array(v)} for v in stated.nodes)
        others = [
            dataclasses.replace(form, pointwise=dataclasses.replace(form.pointwise, parameters=own))
            for own in values
        ]
        batches = [
            own
            for own in assemble.batches
            if own.has_rows and (stated.reaches_faces or isinstance(own.held, int))
        ]
        parts = [dataclasses.replace(assemble.blank(), means={}) for _ in others]
        for part, shares in zip(parts, stated.shares, strict=True):
            for batch in batches:
                join(part, _pieces(assemble, part, batch, list(zip(shares, others, strict=True))))
        return cls(stated, assemble, base, parts)

    def inverse(self, z: complex, extra: int) -> tuple[Map, Map]:
        """T(z)⁻¹ and its transpose, in the space with so many more degrees."""
        matrix = self.base
        for part, factor in zip(self.parts, self.stated.growth(np.array(z)), strict=True):
            matrix = matrix.plus(part, factor)
        factors = Jacobian.of(
            self.assemble, matrix, fronts_of(self.assemble.mesh, matrix), extra
        ).factors

        def solved(solve: Map, rows: np.ndarray) -> np.ndarray:
            self.assemble.watch()
            padded = np.pad(rows, [(0, len(factors.scales) - len(rows)), (0, 0)])
            found = solve(padded + 0j) if np.iscomplexobj(z) else by_parts(solve, padded)
            return found[: len(rows)]

        both = factors.solve, factors.solve_transposed
        return functools.partial(solved, both[0]), functools.partial(solved, both[1])

    def rows(self, z: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """T(z) x in the richer space, with a z for each column."""
        varied = self.combined([columns * own for own in self.stated.growth(z).T], RICHER)
        return np.asarray(by_parts(functools.partial(self.base.times, RICHER), columns) + varied)

    def slopes(self, z: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """T′(z) x, likewise."""
        return self.combined([k * z ** (k - 1) * columns for k in self._powers], RICHER)

    def taylor(self, z: complex, columns: Sequence[np.ndarray], extra: int) -> np.ndarray:
        """Σ Tₘ xₘ, where T(z + δ) = T(z) + Σ δᵐ Tₘ."""
        each = (
            sum(math.comb(k, m) * z ** (k - m) * own for m, own in enumerate(columns[:k], 1))
            for k in self._powers
        )
        return self.combined(list(map(np.asarray, each)), extra)

    def combined(self, columns: Sequence[np.ndarray], extra: int) -> np.ndarray:
        """Σ Cₖ xₖ"""
        pairs = zip(self.parts, columns, strict=True)
        return np.sum([by_parts(functools.partial(c.times, extra), x) for c, x in pairs], axis=0)

    def units(self, extra: int) -> np.ndarray:
        """Factors that make a column's length the RMS of its fields, over their scales."""
        mesh, scale = self.assemble.mesh, self.assemble.plan.structure.scales.scale
        each = np.sqrt(mesh.shares[:, None]) / scale
        return np.broadcast_to(each, mesh.live(extra).shape)[mesh.live(extra)][:, None]

    @property
    def _powers(self) -> range:
        return range(1, len(self.parts) + 1)


def _pieces(
    assemble: Assembler, matrix: Matrix, batch: Batch, others: list[tuple[float, Form]]
) -> Iterator[Piece]:
    """Of Σ share × (the rows of another form − those of the plan's), with the plan's tests."""
    form = assemble.plan.form
    orders = batch.orders(form)
    for tiles, tables in assemble.tables(batch, orders):
        jets = np.zeros(
            (tiles.rows.size, len(orders), len(assemble.plan.structure.problem.outputs))
        )
        sides = [assemble.side(batch, tiles, k, jets) for k in range(len(tables))]
        with np.errstate(all="ignore"):
            rows = _stated(form, batch, sides)
            changes = [(share, _stated(other, batch, sides)) for share, other in others]
            slopes = [
                np.sum([share * (own[k] - base) for share, own in changes], axis=0)
                for k, base in enumerate(rows)
            ]
        if any(own.any() for own in slopes):
            tables = list(map(assemble.mesh.mix, tables, tiles.cells.T))
            yield from add_slopes(matrix, tiles, tables, _tested(form, batch, sides, slopes))


def _stated(form: Form, batch: Batch, sides: list[Side]) -> list[np.ndarray]:
    """By side, the slopes of the residuals that the rows are made of."""
    if isinstance(form, Weak) and not isinstance(batch.held, int):
        return form.face_slopes(sides, batch.held)
    return [own.slopes for own in batch.rows_of(form, sides).own]


def _tested(form: Form, batch: Batch, sides: list[Side], slopes: list[np.ndarray]) -> Rows:
    if not isinstance(form, Weak) or isinstance(batch.held, int):
        rows = batch.rows_of(form, sides)
        return rows._replace(own=[Product(rows.own[0].tests, slopes[0])])
    products = list(map(Product, form.face_tests(sides, batch.held), slopes))
    if len(sides) == 1:
        return Rows([], products, [], {})
    none = [Product(0 * own[:, :1], 0 * own[:, :1]) for own in slopes]
    return Rows([], none, products, {})
