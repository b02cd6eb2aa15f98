"""What turns the jets at points into rows. Weak rows are one kind, and least squares another."""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..notation.expression import LAPLACIAN, Order, degree_of
from .fluxes import multiplicity
from .materials import Materials
from .pointwise import Pointwise


class Side(NamedTuple):
    """Points in cells of one material."""

    material: int
    points: np.ndarray
    normals: np.ndarray  # outward; zero inside
    jets: np.ndarray  # [point, order, output]
    sizes: np.ndarray  # [point, axis]: of the cell
    penalties: np.ndarray  # on a face: the most that a slope there can exceed those inside


class Product(NamedTuple):
    """Slopes by the jet [point, row, the material's output, order], for tests and for fields."""

    tests: np.ndarray
    slopes: np.ndarray


class Defects(NamedTuple):
    """By which the jet on one side of a wall or an interface is corrected."""

    values: np.ndarray  # [point, entry]
    lifts: np.ndarray  # [point, entry, the material's output, order]: how each moves the jet
    slopes: np.ndarray | None = None  # of the values by the jet, in that shape, on a wall


class Rows(NamedTuple):
    """By side. A cell's equation for the test function v is the integral of force · (jet of v).

    Its slope by the cell's own fields is Σ test × slope, over the rows of `own`. Two sides also
    share some unknowns, which are the sum of their slopes in `shared`, and enter by its tests.
    Where a test or a force has fewer orders than the jet, they are the first.
    """

    forces: list[np.ndarray]  # [point, the material's output, order]
    own: list[Product]
    shared: list[Product]
    terms: dict[int, np.ndarray]  # the residuals of the user's terms, by group
    loss: np.ndarray | float = 0.0  # by point, if the rows make a sum of squares least
    lost: Sequence[np.ndarray] = ()  # [point, output]: see `Weak.counts_losses`
    defects: Sequence[Defects] = ()
    widths: np.ndarray | None = None  # [point, output]: with `lost`, of the layers on a wall
    are_own_rows: bool = False  # the k-th order of a test then stands for the row of feature k

    def tested_by(self, table: np.ndarray) -> np.ndarray:
        """The jets of the test functions, given those of the features."""
        return (
            np.broadcast_to(np.eye(*table.shape[2:]), table.shape) if self.are_own_rows else table
        )


def applied(residuals: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """[point, row] and [point, row, output, order], summed over the rows."""
    return np.einsum("pr,prio->pio", residuals, tests)


def combined(matrix: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """[point, new row, row] times [point, row, output, order]."""
    flat = matrix @ slopes.reshape(*slopes.shape[:2], slopes.shape[2] * slopes.shape[3])
    return flat.reshape(*matrix.shape[:2], *slopes.shape[2:])


@dataclasses.dataclass(frozen=True, eq=False)
class Form(abc.ABC):
    materials: Materials
    pointwise: Pointwise
    is_linear: bool

    @property
    @abc.abstractmethod
    def half_order(self) -> int:
        """Of the equations."""

    @functools.cached_property
    @abc.abstractmethod
    def face_orders(self) -> tuple[Order, ...]:
        """Those that jets on faces have. The value is the first."""

    @abc.abstractmethod
    def inside(self, side: Side, g: int, orders: tuple[Order, ...]) -> Rows:
        """Those of a group. The value is the first of the orders."""

    @abc.abstractmethod
    def on_face(self, sides: Sequence[Side], held: np.ndarray) -> Rows:
        """A wall has one side. `held` is a row of `Materials.conditions`."""

    def term(self, g: int, orders: tuple[Order, ...], side: Side) -> tuple[np.ndarray, np.ndarray]:
        """The residuals of a group, and their slopes by the jets of all the outputs."""
        expression = self.materials.system.groups[g].expression
        return self.pointwise.rows(expression, orders, side.points, side.normals, side.jets)

    def goes_on(self, sides: Sequence[Side]) -> bool:
        """Whether a face has the same fields on both sides."""
        return len(sides) == 2 and self.materials.share_fields(sides[0].material, sides[1].material)

    def conditions(
        self, sides: Sequence[Side], held: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray], dict[int, np.ndarray]]:
        """On a wall or between two materials: the residuals, their slopes by side, the terms."""
        jets = np.sum([side.jets for side in sides], axis=0)
        found = {
            g: self.term(
                g, self.face_orders, sides[0]._replace(jets=jets, normals=sign * sides[0].normals)
            )
            for g, sign in enumerate(held.tolist())
            if sign
        }
        none = np.zeros((len(jets), 0)), np.zeros((len(jets), 0, *jets.shape[:0:-1]))
        rows, slopes = (
            np.concatenate(own, axis=1) for own in zip(none, *found.values(), strict=True)
        )
        by_side = [slopes[:, :, self.materials.outputs[side.material]] for side in sides]
        return rows, by_side, {g: own for g, (own, _) in found.items()}


def normal_parts(orders: Sequence[Order], normals: np.ndarray, count: int) -> np.ndarray:
    """[point, k, order]: the jet of a function with only a k-th derivative, along the normal."""
    found = np.zeros((len(normals), count, len(orders)))
    for i, order in enumerate(orders):
        if (k := degree_of(order)) < count:
            found[:, k, i] = 1 if order == LAPLACIAN else normals[:, order].prod(axis=1)
    return found


def normal_derivatives(orders: Sequence[Order], normals: np.ndarray, count: int) -> np.ndarray:
    """[point, k, order]: what takes a jet to the k-th derivative along the normal."""
    ways = [0 if order == LAPLACIAN else multiplicity(order) for order in orders]
    return normal_parts(orders, normals, count) * ways
