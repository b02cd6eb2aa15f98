"""Weak rows for an initial-value problem: boxes in space and time, each fed by those before it.

Fields that jump by j across a face in time have a derivative j δ there, a second derivative
j δ′ + j′ δ, and so on. The later cell tests these along with its residual. For an equation of the
first order that is the discontinuous Galerkin method in time (Lesaint and Raviart, 1974), and for
higher orders its ultra-weak form (Cheng and Shu, 2008). At the start, the jumps are those from the
state that meets the initial conditions.

The method damps whatever is too fast for its boxes, and so does a richer space, which then shows no
error. But that loss is in the jumps. Each counts as an error for as long as it would have lasted.
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from ..notation.expression import Order
from .forms import Defects, Product, Rows, Side, applied, combined, normal_parts
from .limits import Unsuited
from .weak import Weak, inverse_of

RESOLVED = 10.0  # radians, that a cell can follow


@dataclasses.dataclass(frozen=True, eq=False)
class Evolving(Weak):
    rates: np.ndarray  # by output: the highest derivative in time

    @property
    def half_order(self) -> int:
        return len(self.fluxes[0].levels) if self.fluxes else 1

    @functools.cached_property
    def face_orders(self) -> tuple[Order, ...]:
        in_time = [(self._time,) * k for k in range(self.rates.max() + 1)]
        read = (o for group in self.materials.system.equations for o in group.expression.orders)
        return tuple(dict.fromkeys([*super().face_orders, *in_time, *read]))

    def on_face(self, sides: Sequence[Side], held: np.ndarray) -> Rows:
        heading = self.materials.way * sides[0].normals[0, self._time]
        if abs(heading) < 1:
            return super().on_face(sides, held)
        if len(sides) == 2 and not self.goes_on(sides):
            raise Unsuited("a field begins or ends during the time")
        if len(sides) == 2 and heading < 0:  # time runs back, so the first side is the later
            back = self.on_face(sides[::-1], held)
            turned = back.forces[::-1], back.own[::-1], back.shared[::-1]
            return Rows(*turned, {}, lost=back.lost[::-1])
        later = sides[-1]
        points = self.materials.inset(later.points, later.normals)
        by_jet = self.term(later.material, self.face_orders, later._replace(points=points))[1]
        by_jet = by_jet[:, :, self.materials.outputs[later.material]]
        state, tests = self._state(later), self._tests(later, by_jet)
        if len(sides) == 2:
            changes = (later.jets - sides[0].jets)[:, :, self.materials.outputs[later.material]]
            force = applied(jumps := np.einsum("prio,poi->pr", state, changes), tests)
            lost = self._lost(later, by_jet, jumps)
            own = [Product(0 * tests[:, :1], 0 * state[:, :1]), Product(tests, state)]
            shared = [Product(0 * tests, -state), Product(tests, 0 * state)]
            return Rows(
                [0 * force, force], own, shared, {}, lost=[0 * each for each in lost] + lost
            )
        rows, (slopes,), terms = self.conditions(sides, held)
        if rows.shape[1] != (size := state.shape[1] * (heading < 0)):
            place = self.materials.domain.describe(later.points[0])
            raise Unsuited(f"it has {rows.shape[1]} condition(s) at {place}, and needs {size}")
        inverse = inverse_of(np.einsum("prio,psio->prs", slopes, state))
        force = applied(jumps := (inverse @ rows[..., None])[..., 0], tests)
        own = [Product(tests, combined(inverse, slopes))]
        lost, defects = self._lost(later, by_jet, jumps), Defects(jumps, -state, own[0].slopes)
        return Rows([force], own, [], terms, lost=lost, defects=[defects])

    @property
    def _time(self) -> int:
        return self.materials.domain.time or 0

    def _entries(self, side: Side) -> list[tuple[int, int, int]]:
        """Of the state: the output among the material's, the derivative, and the highest one."""
        rates = self.rates[self.materials.outputs[side.material]].tolist()
        return [(i, k, rate) for i, rate in enumerate(rates) for k in range(rate)]

    def _blank(self, side: Side) -> np.ndarray:
        size = len(self.materials.outputs[side.material])
        return np.zeros((len(side.points), len(self._entries(side)), size, len(self.face_orders)))

    def _place(self, count: int) -> int:
        return self.face_orders.index((self._time,) * count)

    def _state(self, side: Side) -> np.ndarray:
        """[point, entry, output, order]: what takes a jet to the state."""
        found = self._blank(side)
        for entry, (output, k, _) in enumerate(self._entries(side)):
            found[:, entry, output, self._place(k)] = 1
        return found

    def _tests(self, side: Side, by_jet: np.ndarray) -> np.ndarray:
        """[point, entry, row, order]: what a jump of that entry is tested with."""
        found = self._blank(side)
        for entry, (output, k, rate) in enumerate(self._entries(side)):
            for n in range(rate - k):
                own = by_jet[:, :, output, self._place(k + 1 + n)]
                found[:, entry, :, self._place(n)] = (-1) ** n * self.materials.way * own
        return found

    def _lost(self, side: Side, by_jet: np.ndarray, jumps: np.ndarray) -> list[np.ndarray]:
        """[point, output]: the square of each jump as one of the value, times how long it lasts."""
        if not self.counts_losses:
            return []
        domain, found = self.materials.domain, np.zeros(by_jet.shape[:3:2])
        # What a cell cannot follow turns through a radian in less than this time.
        radian = side.sizes[:, self._time] / RESOLVED
        for (output, k, _), jump in zip(self._entries(side), jumps.T, strict=True):
            found[:, output] += (jump * radian**k) ** 2
        end = (domain.upper if self.materials.way > 0 else domain.lower)[self._time]
        lasts = np.abs(end - side.points[:, self._time])
        if self.fluxes and self.rates.max() == 1:
            lasts = np.fmin(lasts, self._lifetimes(side, by_jet))
        return [found * lasts[:, None]]

    def _lifetimes(self, side: Side, by_jet: np.ndarray) -> np.ndarray:
        """Of the square of a wave as long as the cell, which is infinite unless it diffuses."""
        space, top = list(self.materials.domain.space), 2 * self.half_order
        waves = np.eye(side.sizes.shape[1])[space]
        symbols = by_jet @ normal_parts(self.face_orders, waves, top + 1)[:, top].T
        symbols *= (-1) ** self.half_order * (2 * np.pi / side.sizes[:, None, None, space]) ** top
        times = inverse_of(np.moveaxis(symbols, 3, 1).reshape(-1, *symbols.shape[1:3]))
        times = np.nan_to_num(times @ by_jet[..., self._place(1)].repeat(len(space), axis=0))
        times = times * self.materials.way
        times = times[..., 0] if times.shape[1] == 1 else np.linalg.eigvals(times)
        lives = np.where(times == 0, 0, np.abs(times) ** 2 / (2 * times.real).clip(0))
        return np.asarray(lives.reshape(len(by_jet), -1).max(axis=1))
