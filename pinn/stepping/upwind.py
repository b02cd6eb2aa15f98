"""Rows in space for transport and other hyperbolic systems, M ∂ₜu + Σ Aₐ ∂ₐu = f.

They are those of the discontinuous Galerkin method (Reed and Hill, 1973). A cell's residual is
tested against its own features, and on a face ∮ v Aₙ (u* − u) is added. Between cells u* is by the
flux of Rusanov (1961). On a wall it meets the conditions by a change of the waves that come in.
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from ..local.forms import Defects, Product, Rows, Side, combined
from ..local.limits import Exhausted, Unsuited
from ..local.weak import Weak, inverse_of
from ..notation.expression import Order

STILL = 1e-6  # of the domain's width over its time: a speed that is none
# A shock is forming once a wave's speed falls by its own size within this share of the width, on a
# line and otherwise, and the time that is left is so many times what that slope needs to break.
FRONT, WIDE_FRONT, BREAKING = 1 / 100, 1 / 12, 3.0


@dataclasses.dataclass(frozen=True, eq=False)
class Upwind(Weak):
    scales: np.ndarray  # by output
    origin: float  # the time from which the march goes

    @functools.cached_property
    def face_orders(self) -> tuple[Order, ...]:
        return (), *((axis,) for axis in range(len(self.materials.step)))

    def on_face(self, sides: Sequence[Side], held: np.ndarray) -> Rows:
        masses, flows, speeds = zip(
            *(self._matrices(own, sides[0].normals) for own in sides), strict=True
        )
        if len(sides) == 1:
            return self._on_wall(sides[0], held, flows[0], speeds[0])
        fastest = np.abs(_eigenvalues(np.array(speeds))).max(axis=(0, 2))[:, None, None]
        if self.counts_losses and not self.is_linear:
            self._require_unbroken(sides[0], speeds[0])
        flow, damping = sum(flows) / 4, fastest * sum(masses) / 4
        tests = [(damping - flow).mT[..., None], (-damping - flow).mT[..., None]]
        jumps = sides[0].jets[:, 0] - sides[1].jets[:, 0]
        forces = [np.einsum("pr,prio->pio", jumps, own) for own in tests]
        unit = np.broadcast_to(np.eye(jumps.shape[1])[..., None], tests[0].shape)
        none, shared = Product(0 * unit[:, :1], 0 * unit[:, :1]), map(Product, tests, (unit, -unit))
        # These rows alone need not give a shock its speed, so one must never pass for resolved.
        lost = [self._lasting(jumps / self.scales) * (not self.is_linear)] * 2
        return Rows(forces, [none, none], list(shared), {}, lost=lost)

    def _require_unbroken(self, side: Side, speeds: np.ndarray) -> None:
        """A system in a plane is not judged, since its speeds vary as much in a steady vortex."""
        domain, is_line = self.materials.domain, len(self.materials.axes) == 1
        if not is_line and len(self.scales) > 1:
            return
        step, jets = STILL * self._width, side.jets.copy()
        jets[:, 0] += step * np.einsum("pa,pao->po", side.normals, jets[:, 1:])
        ahead = self._matrices(side._replace(jets=jets), side.normals)[2]
        here, there = (np.sort(_eigenvalues(own).real) for own in (speeds, ahead))
        slopes, times = (here - there).max(axis=1) / step, side.points[:, domain.time]
        is_steep = slopes * self._width * (FRONT if is_line else WIDE_FRONT) > np.abs(here).max()
        left = (domain.upper[domain.time] - times) * (times >= self.origin)
        if (is_steep & (slopes * left > BREAKING)).any():
            raise Exhausted("a wave is about to break")

    def _on_wall(self, side: Side, held: np.ndarray, flow: np.ndarray, speeds: np.ndarray) -> Rows:
        rows, (slopes,), terms = self.conditions([side], held)
        values, vectors = np.linalg.eig(np.nan_to_num(speeds * self.scales / self.scales[:, None]))
        lengths = self.materials.domain.upper - self.materials.domain.lower
        still = STILL * self._width / lengths[self.materials.domain.time]
        waves = vectors * (comes_in := values.real < -still)[:, None]
        sizes = np.linalg.norm(given := slopes[..., 0] * self.scales, axis=2, keepdims=True)
        effects = np.nan_to_num(given / sizes) @ waves
        inverse = np.linalg.pinv(effects, rtol=1e-8)
        mend = -self.scales[:, None] * (waves @ inverse).real / sizes.mT
        changes = (mend @ rows[..., None])[..., 0]
        if self.counts_losses:
            is_open = comes_in & (np.einsum("pir,pri->pi", inverse, effects).real < 0.99)
            for point in side.points[(is_open & (values.real < -1e3 * still)).any(axis=1)][:1]:
                place = self.materials.domain.describe(point)
                raise Unsuited(f"a wave comes in at {place}, where no condition gives it")
        # A condition on what goes out cannot be met.
        unmet = (rows + (slopes[..., 0] @ changes[..., None])[..., 0]) / sizes[..., 0]
        lost = self._lasting(np.linalg.norm(unmet, axis=1, keepdims=True))
        own = Product(flow.mT[..., None], combined(mend, slopes[..., :1]))
        lifts = np.broadcast_to(np.eye(len(self.scales))[..., None], own.tests.shape)
        defects = [Defects(changes, lifts, own.slopes)]
        return Rows([flow @ changes[..., None]], [own], [], terms, lost=[lost], defects=defects)

    def _matrices(self, side: Side, normals: np.ndarray) -> tuple[np.ndarray, ...]:
        """[point, row, output]: M, with the sign of the way that time runs; Aₙ; and M⁻¹ Aₙ."""
        time = self.materials.domain.time or 0
        points = self.materials.inset(side.points, side.normals)
        slopes = self.term(side.material, self.face_orders, side._replace(points=points))[1][
            ..., 1:
        ]
        masses = slopes[..., time] * np.where(points[:, time] < self.origin, -1, 1)[:, None, None]
        flows = (slopes @ normals[:, None, :, None])[..., 0]
        return masses, flows, inverse_of(masses) @ flows

    def _lasting(self, misfits: np.ndarray) -> np.ndarray:
        """What misfits over the scales count as: nothing if small, and no less in a small cell."""
        return np.asarray(misfits**4 * self.scales**2 * self._width)

    @property
    def _width(self) -> float:
        domain = self.materials.domain
        return float((domain.upper - domain.lower)[self.materials.is_spanned].max())


def _eigenvalues(matrices: np.ndarray) -> np.ndarray:
    return (
        matrices[..., 0] if matrices.shape[-1] == 1 else np.linalg.eigvals(np.nan_to_num(matrices))
    )
