"""Rows for any system of equations on a line, with conditions at its two ends: the tau method.

In each cell the residual of an equation of order m is orthogonal to the m-th derivatives of the
features (Lanczos, 1938). That leaves m rows free, which join the fields' lower derivatives to the
neighbours' or hold the conditions. The method is as stable as Gauss collocation.

In a small cell a higher derivative is far below the rounding of the value. So the rows are kept
unmixed, and in the units of the whole domain, which gives each weight the right pivot.
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from ..analysis.structure import Structure
from ..notation.expression import LAPLACIAN, Order
from .forms import Form, Product, Rows, Side, applied
from .limits import Unsuited
from .materials import Materials
from .pointwise import Pointwise


@dataclasses.dataclass(frozen=True, eq=False)
class Tau(Form):
    rates: np.ndarray  # by output: the highest derivative
    pairing: np.ndarray  # [row, output]: one over the row's slope by that, for one output each
    scales: np.ndarray  # by output
    first: int  # the conditions at the lower end, and so the rows that a cell has for its own

    @classmethod
    def of(cls, structure: Structure, materials: Materials, pointwise: Pointwise) -> "Tau":
        from scipy.optimize import linear_sum_assignment  # slow to import

        degrees = _degrees(structure.system.groups[0].expression.orders, materials)
        slopes = np.nan_to_num(np.abs(structure.responses[0].by_jet[:, :, 0])).mean(axis=0)
        rates = (slopes.any(axis=0) * degrees[:, None]).max(axis=0)
        leading = (slopes * (degrees[:, None] == rates)).sum(axis=1)
        rows, outputs = linear_sum_assignment(np.log(leading + 1e-300), maximize=True)
        if len(leading) != len(rates) or not leading[rows, outputs].all() or not rates.any():
            raise Unsuited("its equations cannot be solved for the fields' highest derivatives")
        pairing = np.zeros(leading.shape)
        pairing[rows, outputs] = 1 / leading[rows, outputs]
        first = cls._first(structure, materials, int(rates.sum()))
        given = materials, pointwise, structure.is_linear
        return cls(*given, rates, pairing, structure.scales.scale, first)

    @staticmethod
    def _first(structure: Structure, materials: Materials, order: int) -> int:
        domain = structure.problem.domain
        normals = np.outer([-1.0, 1.0], materials.is_spanned) + 0.0
        ends = np.array([domain.lower, domain.upper]), normals, np.ones(2, bool)
        widths = [len(group.rows) for group in structure.system.groups]
        counts = materials.conditions(*ends, structure.system.groups).astype(int) @ widths
        if counts.sum() != (0 if materials.periodic else order):
            raise Unsuited(f"it has {counts.sum()} condition(s) at its ends, and needs {order}")
        return int(counts[0])

    @property
    def half_order(self) -> int:
        return max(1, int(self.rates.max()) // 2)

    @functools.cached_property
    def face_orders(self) -> tuple[Order, ...]:
        read = (o for group in self.materials.system.groups[1:] for o in group.expression.orders)
        return tuple(dict.fromkeys([*((self._axis,) * k for k in range(self.rates.max())), *read]))

    def inside(self, side: Side, g: int, orders: tuple[Order, ...]) -> Rows:
        rows, slopes = self.term(g, orders, side)
        degrees, widths = _degrees(orders, self.materials).tolist(), side.sizes[:, [self._axis]]
        highest = np.eye(len(orders))[[degrees.index(rate) for rate in self.rates]]
        sizes = (widths * self._length) ** self.rates / (widths * self.scales)
        tests = self.pairing[..., None] * highest * sizes[:, None, :, None]
        return Rows([applied(rows, tests)], [Product(tests, slopes)], [], {g: rows})

    def on_face(self, sides: Sequence[Side], held: np.ndarray) -> Rows:
        state = np.broadcast_to(self._state, (len(sides[0].points), *self._state.shape))
        tests = [state * self._hosts(side)[..., None, None] for side in sides]
        if len(sides) == 1:
            rows, (slopes,), terms = self.conditions(sides, held)
            own = tests[0][self._hosts(sides[0])].reshape(slopes.shape) / self._sizes(slopes)
            return Rows([applied(rows, own)], [Product(own, slopes)], [], terms, are_own_rows=True)
        state = state / self._sizes(state)
        jumps = np.einsum("prio,poi->pr", state, sides[0].jets - sides[1].jets)
        shared = [Product(tests[0], state), Product(tests[1], -state)]
        none = [Product(0 * state[:, :1], 0 * state[:, :1])] * 2
        return Rows([applied(jumps, own) for own in tests], none, shared, {}, are_own_rows=True)

    @functools.cached_property
    def _state(self) -> np.ndarray:
        """[entry, output, order]: what takes a jet to the derivatives below the highest."""
        is_entry = np.arange(len(self.face_orders)) < self.rates[:, None]
        return np.eye(is_entry.size)[is_entry.ravel()].reshape(-1, *is_entry.shape)

    def _hosts(self, side: Side) -> np.ndarray:
        """[point, entry]: whether its row belongs to this end of the cell."""
        is_lower = side.normals[:, [self._axis]] < 0
        return np.asarray((np.arange(len(self._state)) < self.first) == is_lower)

    @property
    def _axis(self) -> int:
        return self.materials.axes[0]

    @property
    def _length(self) -> float:
        return float((self.materials.domain.upper - self.materials.domain.lower)[self._axis])

    def _sizes(self, slopes: np.ndarray) -> np.ndarray:
        """Of rows, for fields that vary by their scales over the domain."""
        units = self.scales[:, None] / self._length ** _degrees(self.face_orders, self.materials)
        return np.asarray(np.abs(slopes * units).sum(axis=(2, 3), keepdims=True))


def _degrees(orders: Sequence[Order], materials: Materials) -> np.ndarray:
    """Of the derivatives along the line."""
    return np.array([2 if own == LAPLACIAN else own.count(materials.axes[0]) for own in orders])
