"""Least-squares rows, for what weak rows cannot take: time, flows and other mixed orders.

Each row is in the units of its own cell, so that a change of order one there changes it by about
one. Across a face the fields match, with their normal derivatives below the equations' order.
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from ..notation.expression import LAPLACIAN, Order
from .basis import orders_up_to
from .forms import Form, Product, Rows, Side, applied, normal_derivatives

RATE = 4.0  # how many times as fast as the cell's width a field is taken to vary
FACES = 4.0  # the weight of their rows


@dataclasses.dataclass(frozen=True, eq=False)
class Squares(Form):
    scales: np.ndarray  # by output
    reach: np.ndarray  # [output, axis]: the highest derivative in the equations

    @property
    def half_order(self) -> int:
        return max(1, int(self.reach.max()) // 2)

    @functools.cached_property
    def face_orders(self) -> tuple[Order, ...]:
        groups = self.materials.system.groups
        read = (o for group in groups if group.kind != "interior" for o in group.expression.orders)
        lower = orders_up_to(self.reach.shape[1], max(self.reach.max() - 1, 0))
        return tuple(dict.fromkeys([*lower, *read]))

    def inside(self, side: Side, g: int, orders: tuple[Order, ...]) -> Rows:
        rows, slopes = self.term(g, orders, side)
        own = [slopes[:, :, self.materials.outputs[side.material]]]
        return self._weighed([side], rows, own, orders, 1 / side.sizes.prod(axis=1), {g: rows})

    def on_face(self, sides: Sequence[Side], held: np.ndarray) -> Rows:
        terms: dict[int, np.ndarray] = {}
        if self.goes_on(sides):
            rows, slopes = self._continuity(*sides)
        else:
            rows, slopes, terms = self.conditions(sides, held)
        inverse_areas = [
            np.abs(side.normals) * side.sizes / side.sizes.prod(axis=1, keepdims=True)
            for side in sides
        ]
        weights = FACES * np.max(inverse_areas, axis=0).sum(axis=1)
        return self._weighed(sides, rows, slopes, self.face_orders, weights, terms)

    def _continuity(self, first: Side, second: Side) -> tuple[np.ndarray, list[np.ndarray]]:
        outputs, count = self.materials.outputs[first.material], self.reach.max()
        normal = normal_derivatives(self.face_orders, first.normals, count)
        reach = ((first.normals != 0)[:, None] * self.reach[outputs]).max(axis=2)
        own, k = np.nonzero(np.arange(count) < self.reach[outputs].max(axis=1, keepdims=True))
        is_matched = (k < reach[:, own])[..., None, None]
        slopes = is_matched * np.eye(len(outputs))[own, :, None] * normal[:, k, None]
        jumps = (first.jets - second.jets)[:, :, outputs]
        return np.einsum("prio,poi->pr", slopes, jumps), [slopes, -slopes]

    def _weighed(
        self,
        sides: Sequence[Side],
        rows: np.ndarray,
        slopes: list[np.ndarray],
        orders: Sequence[Order],
        weights: np.ndarray,
        terms: dict[int, np.ndarray],
    ) -> Rows:
        sizes = np.zeros(rows.shape)
        for side, own in zip(sides, slopes, strict=True):
            rates, space = RATE / side.sizes, list(self.materials.domain.space)
            each = [
                (rates[:, space] ** 2).sum(1) if o == LAPLACIAN else rates[:, o].prod(1)
                for o in orders
            ]
            units = (
                self.scales[self.materials.outputs[side.material], None]
                * np.stack(each, 1)[:, None]
            )
            sizes += ((own * units[:, None]) ** 2).sum(axis=(2, 3))
        factors = np.sqrt(weights[:, None] / np.where(sizes > 0, sizes, np.inf))
        rows, slopes = rows * factors, [own * factors[..., None, None] for own in slopes]
        forces, loss = [applied(rows, own) for own in slopes], (rows**2).sum(axis=1)
        if len(sides) == 1:
            return Rows(forces, [Product(slopes[0], slopes[0])], [], terms, loss)
        # With y = a − b, the normal equations of a + b are aᵀ(2a − y) and bᵀ(2b + y).
        a, b = slopes
        alone, shared = [Product(a, 2 * a), Product(b, 2 * b)], [Product(-a, a), Product(b, -b)]
        return Rows(forces, alone, shared, terms, loss)
