"""Weak rows for elliptic equations: the hybridised interior penalty method, from the strong form.

Each cell's residual is tested against its own features. On its faces, the fields and their normal
derivatives are corrected by *defects* δ, and Green's formula adds what those would change. For
∇·F(u) = f, with the principal part A:

    ∫ v (∇·F − f) + ∮ v δ(F·n) − ∮ (∇v·A·n) δu = 0,    where δ(∂ₙu) = σ δu.

The defects are those with which the face's own rows hold: the user's conditions on a wall or an
interface, and between cells the continuity of u and F·n. One small linear system at each point
thus serves Dirichlet, Robin, traction and mixed conditions alike. The corrected flux is the same on
both sides, and v = 1 is a test, so every cell balances. See Cockburn, Gopalakrishnan and Lazarov
(2009), and for walls Juntunen and Stenberg (2009).
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from ..notation.expression import Order, degree_of
from .basis import orders_up_to
from .fluxes import Fluxes, Traces
from .forms import (
    Defects,
    Form,
    Product,
    Rows,
    Side,
    applied,
    combined,
    normal_derivatives,
    normal_parts,
)
from .limits import Unsuited

PENALTY = 2.0  # times the least that is stable
SHEAR_PENALTY = 0.25  # times its cube, on the values in an equation of the fourth order


@dataclasses.dataclass(frozen=True, eq=False)
class Weak(Form):
    fluxes: Sequence[Fluxes]  # by material
    thinnest: float  # of the layers that the equations make at a face
    # What is too thin or too fast for a cell is skipped, in a richer space too, and only leaves a
    # jump. With this set, rows give the squared error that their jumps stand for.
    counts_losses: bool = dataclasses.field(default=False, kw_only=True)

    @property
    def half_order(self) -> int:
        return len(self.fluxes[0].levels)

    @functools.cached_property
    def face_orders(self) -> tuple[Order, ...]:
        system, top = self.materials.system, 2 * self.half_order
        every = orders_up_to(len(system.problem.inputs), top - 1)
        orders = [order for order in every if set(order) <= set(self.materials.axes)]
        # Only in a nonlinear equation can the slope of a flux depend on the highest derivatives.
        terms = [g.expression for g in system.groups] + [f.expression for f in self.fluxes]
        read = [
            o for term in terms for o in term.orders if degree_of(o) < top or not self.is_linear
        ]
        return tuple(dict.fromkeys(orders + read))

    def inside(self, side: Side, g: int, orders: tuple[Order, ...]) -> Rows:
        rows, slopes = self.term(g, orders, side)
        slopes = slopes[:, :, self.materials.outputs[side.material]]
        tests = np.broadcast_to(np.eye(rows.shape[1])[:, :, None], (*slopes.shape[:3], 1))
        return Rows([rows[:, :, None]], [Product(tests, slopes)], [], {g: rows})

    def on_face(self, sides: Sequence[Side], held: np.ndarray) -> Rows:
        traces = [self._traces(side, len(sides) == 1) for side in sides]
        terms: dict[int, np.ndarray] = {}
        if goes_on := self.goes_on(sides):
            rows, slopes = self._continuity(sides, traces)
        else:
            rows, slopes, terms = self.conditions(sides, held)
        lifts, tests = zip(*map(self._defects, sides, traces), strict=True)
        first, size = tests[0].shape[1], sum(test.shape[1] for test in tests)
        unmet: np.ndarray | float = 0.0
        if len(sides) == 1:
            rows, slopes[0], unmet = self.restated(sides[0], traces[0], lifts[0], rows, slopes[0])
        if rows.shape[1] != size:
            place = self.materials.domain.describe(sides[0].points[0])
            raise Unsuited(f"it has {rows.shape[1]} condition(s) at {place}, and needs {size}")
        inverse = self._answers(sides, slopes, lifts)
        defects = np.split((inverse @ rows[..., None])[..., 0], [first], axis=1)
        forces = list(map(applied, defects, tests))
        widths = list(map(self._widths, sides, traces)) if self.counts_losses else []
        lost = [own + unmet for own in map(self._in_layer, sides, widths, defects)]
        if len(sides) == 1:
            by_jet = combined(inverse, slopes[0])
            wall = Defects(defects[0], self._each(sides[0], lifts[0].mT), by_jet)
            found = Rows(forces, [Product(tests[0], by_jet)], [], terms, lost=lost, defects=[wall])
            return found._replace(widths=widths[0]) if widths else found

        # The sides share the corrected values, which are alike on both if the fields go on.
        values = [self._lower(side, self.half_order) for side in sides]
        own = [Product(test, -value) for test, value in zip(tests, values, strict=True)]
        shared = [combined(inverse[:, : first if goes_on else size], each) for each in slopes]
        shared[0][:, :first] += values[0]
        if goes_on:
            signs = np.resize((-1.0) ** np.arange(self.half_order), first)
            loads = [tests[0], tests[1] * signs[:, None, None]]
        else:
            shared[1][:, first:] += values[1]
            units = np.split(np.eye(size), [first], axis=1)
            loads = [np.einsum("rs,psio->prio", *pair) for pair in zip(units, tests, strict=True)]
        found = Rows(forces, own, list(map(Product, loads, shared)), terms, lost=lost)
        if sides[0].material == sides[1].material:
            return found
        moves = (self._each(side, lift.mT) for side, lift in zip(sides, lifts, strict=True))
        return found._replace(defects=list(map(Defects, defects, moves)))

    def face_slopes(self, sides: Sequence[Side], held: np.ndarray) -> list[np.ndarray]:
        """By side, those of the face's own residuals: its conditions, or its jumps."""
        if self.goes_on(sides):
            return self._continuity(sides, [self._traces(side, False) for side in sides])[1]
        return self.conditions(sides, held)[1]

    def face_tests(self, sides: Sequence[Side], held: np.ndarray) -> list[np.ndarray]:
        """By side, what each of those residuals is tested with, by way of the defects."""
        traces = [self._traces(side, len(sides) == 1) for side in sides]
        lifts, tests = zip(*map(self._defects, sides, traces), strict=True)
        answers = self._answers(sides, self.face_slopes(sides, held), lifts)
        return list(map(combined, np.split(answers.mT, [tests[0].shape[1]], axis=2), tests))

    def corrected(self, side: Side) -> np.ndarray | slice:
        """The material's outputs that have defects."""
        return slice(None)

    def conserved(self, side: Side) -> np.ndarray | slice:
        """The rows whose fluxes must be made continuous, once those outputs are."""
        return slice(None)

    def restated(
        self, side: Side, traces: Traces, lift: np.ndarray, rows: np.ndarray, slopes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | float]:
        """A wall's conditions and their slopes as defects can meet them, and what is then lost."""
        return rows, slopes, 0.0

    def _answers(
        self, sides: Sequence[Side], slopes: Sequence[np.ndarray], lifts: Sequence[np.ndarray]
    ) -> np.ndarray:
        """[point, defect, residual]: the defects of both sides that remove a face's residuals."""
        by_defect = [
            times(own[:, :, self.corrected(side)], lift).reshape(*own.shape[:2], -1)
            for side, own, lift in zip(sides, slopes, lifts, strict=True)
        ]
        return -inverse_of(np.concatenate(by_defect, axis=2))

    def _widths(self, side: Side, traces: Traces) -> np.ndarray:
        """[point, output]: of the layer that a jump of the value would be spread over. It is
        negative where the flow comes in, which makes none on this side.
        """
        along = normal_parts(self.face_orders, side.normals, 2).mT
        speeds, diffusions = times(combined(traces.slopes[0], traces.by_jet[0]), along).T
        rates, inner = (
            self._rates(side, depth) for depth in (0 * side.penalties, 1 / side.penalties)
        )
        widths = layer_widths(np.abs(diffusions), np.abs(speeds), rates)
        # A stream that is at rest on the wall thins the layer by its shear (Lévêque, 1928).
        shears = (inner - rates).clip(0) * side.penalties
        widths = np.fmin(widths, layer_widths(np.abs(diffusions), 0 * speeds, shears) ** (2 / 3))
        return np.asarray(widths * np.where((speeds * diffusions).sum(axis=1) > 0, -1, 1)).T

    def _rates(self, side: Side, depths: np.ndarray) -> np.ndarray:
        """[output, row, point]: at which other terms make a layer decay, so far behind a face."""
        orders, moves, jets = self.face_orders, -depths[:, None] * side.normals, side.jets.copy()
        firsts = [orders.index((axis,)) for axis in self.materials.domain.space]
        jets[:, 0] += np.einsum(
            "pa,pao->po", moves[:, list(self.materials.domain.space)], jets[:, firsts]
        )
        points = self.materials.inset(side.points, side.normals) + moves
        slopes = self.term(side.material, orders, side._replace(points=points, jets=jets))[1]
        slopes = slopes[:, :, self.materials.outputs[side.material]]
        return np.asarray(np.abs(slopes) @ self.materials.decay_rates(orders)).T

    def _in_layer(self, side: Side, widths: np.ndarray, defects: np.ndarray) -> np.ndarray:
        """[point, output]: the square of a defect of the value, times the width of its layer."""
        lengths = np.nan_to_num(np.abs(widths) / 2 / (1 + (widths * side.penalties[:, None]) ** 4))
        return np.asarray(defects**2 @ np.eye(widths.shape[1])[self.corrected(side)] * lengths)

    def _lower(self, side: Side, count: int) -> np.ndarray:
        """[point, output and k, output, order]: each output's k-th derivative along the normal."""
        return self._each(side, normal_derivatives(self.face_orders, side.normals, count))

    def _each(self, side: Side, alike: np.ndarray) -> np.ndarray:
        """From [point, k, order] to [point, output and k, output, order]."""
        size = len(self.materials.outputs[side.material])
        found = np.eye(size)[self.corrected(side), None, :, None] * alike[:, None, :, None]
        return np.asarray(found.reshape(len(alike), -1, size, alike.shape[2]))

    def _traces(self, side: Side, is_wall: bool) -> Traces:
        switches = self.materials.switches
        is_inset = is_wall or bool(switches.planes or switches.curved)
        points = self.materials.inset(side.points, side.normals) if is_inset else side.points
        given = points, side.normals, side.jets
        fluxes, outputs = self.fluxes[side.material], self.materials.outputs[side.material]
        return self.pointwise.traces(fluxes, self.face_orders, outputs, *given)

    def _continuity(
        self, sides: Sequence[Side], traces: Sequence[Traces]
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """The jumps of the lower normal derivatives and of the fluxes, and their slopes by side."""
        outputs, count = self.materials.outputs[sides[0].material], self.half_order
        # A field that has other equations beyond the face is smooth across it.
        is_alike = sides[0].material == sides[1].material
        lower = self._lower(sides[0], count * (2 - is_alike))
        rows = [np.einsum("prio,poi->pr", lower, (sides[0].jets - sides[1].jets)[:, :, outputs])]
        slopes = [[lower], [-lower]]
        for level, factor in enumerate(traces[0].slopes if is_alike else ()):
            factor = factor[:, self.conserved(sides[0])]
            jump = traces[0].operands[level] - traces[1].operands[level]
            rows.append((factor @ jump[..., None])[..., 0])
            for own, each, sign in zip(slopes, traces, (1, -1), strict=True):
                own.append(combined(sign * factor, each.by_jet[level]))
        return np.hstack(rows), [np.concatenate(own, axis=1) for own in slopes]

    def _defects(self, side: Side, traces: Traces) -> tuple[np.ndarray, np.ndarray]:
        """For the defect of each lower normal derivative k: how it moves the jet [point, order, k],
        and what Green's formula tests it with [point, output and k, row, order].
        """
        count, orders = self.half_order, self.face_orders
        along = normal_parts(orders, side.normals, 2 * count)
        moved = self.corrected(side)
        slopes = list(map(combined, traces.slopes, (own[:, :, moved] for own in traces.by_jet)))
        penalty = PENALTY * side.penalties
        if count == 1:  # with the speed across the face, so that convection is taken from upwind
            speeds, diffusions = np.abs(times(slopes[0], along.mT)).transpose(3, 0, 1, 2)
            most = diffusions.max(axis=1, keepdims=True)
            penalty = penalty + (speeds * (diffusions == most) / most).max(axis=(1, 2))
        factors = [penalty] if count == 1 else [-SHEAR_PENALTY * penalty**3, penalty]
        lift = (along[:, :count] + np.transpose(factors)[..., None] * along[:, : count - 1 : -1]).mT
        normal = normal_derivatives(orders, side.normals, count)
        tests = np.stack(
            [-((-1) ** k) * dual[:, moved] for k, dual in enumerate(traces.duals)], axis=2
        )
        for level, own in enumerate(slopes):
            change = times(own, lift).transpose(0, 2, 3, 1)
            tests += (-1) ** level * change[..., None] * normal[:, level, None, None, None]
        return lift, tests.reshape(len(tests), -1, *tests.shape[3:])


def layer_widths(diffusions: np.ndarray, speeds: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """[output, point], from the sizes of the slopes [output, row, point] in each one's own row."""
    own = diffusions.argmax(axis=1, keepdims=True)
    a, b, c = (np.take_along_axis(each, own, 1)[:, 0] for each in (diffusions, speeds, rates))
    return np.asarray(np.fmin(np.sqrt(a / c), a / b))


def inverse_of(matrices: np.ndarray) -> np.ndarray:
    scales = 1 / np.abs(matrices).max(axis=2)  # since the rows are in any units
    try:
        return np.linalg.inv(matrices * scales[:, :, None]) * scales[:, None]
    except np.linalg.LinAlgError:
        raise Unsuited("its conditions do not fix the fields or their fluxes") from None


def times(slopes: np.ndarray, lift: np.ndarray) -> np.ndarray:
    """[point, row, output, order] by [point, order, k]."""
    return (slopes.reshape(len(slopes), -1, slopes.shape[3]) @ lift).reshape(*slopes.shape[:3], -1)
