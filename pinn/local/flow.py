"""Weak rows for equations with a constraint, as those of an incompressible flow have.

The pressure has no defect, and no row of its own on a face. It is part of the flux of momentum, so
its jumps move the corrected velocity, which lets it have as many features as that has (Cockburn,
Gopalakrishnan, Nguyen, Peraire and Sayas, 2011). The constraint's flux is that velocity's, so mass
is conserved in every cell.
"""

import dataclasses
import functools

import numpy as np

from ..notation.expression import Order
from .fluxes import Traces
from .forms import Product, Rows, Side, applied, combined, normal_derivatives, normal_parts
from .weak import Weak, inverse_of, times


@dataclasses.dataclass(frozen=True, eq=False)
class Flow(Weak):
    def corrected(self, side: Side) -> np.ndarray:
        return ~self._multipliers[side.material]

    def conserved(self, side: Side) -> np.ndarray:
        return ~self.materials.structure.saddles[side.material].constraints

    def inside(self, side: Side, g: int, orders: tuple[Order, ...]) -> Rows:
        """A `Point` that fixes the level of the pressure is a source of mass until it holds."""
        if g == side.material:
            return super().inside(side, g, orders)
        structure, (rows, slopes) = self.materials.structure, self.term(g, orders, side)
        sizes = structure.usual_sizes(side.material) * ~self.conserved(side)
        shares = (self._lengths / side.sizes)[:, self.materials.is_spanned].prod(axis=1)
        tests = np.outer(shares, sizes / structure.usual_sizes(g))[:, None, :, None]
        slopes = slopes[:, :, self.materials.outputs[side.material]]
        return Rows([applied(rows, tests)], [Product(tests, slopes)], [], {g: rows})

    def restated(
        self, side: Side, traces: Traces, lift: np.ndarray, rows: np.ndarray, slopes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | float]:
        """No defect moves the pressure, so a condition on that alone cannot be met as it is.

        It becomes one on p − μ div u, which is a part of the traction. If it is one too many, it
        only pushes fluid through the wall, and what is left of it counts as error.
        """
        moved, kept = self.corrected(side), self.conserved(side)
        is_idle = ~slopes[:, :, moved].any(axis=(0, 2, 3))
        if not is_idle.any() or moved.all():
            return rows, slopes, 0.0
        along = normal_parts(self.face_orders, side.normals, 2).mT
        flux = times(combined(traces.slopes[0], traces.by_jet[0]), along)
        # The normal slopes of the velocity that have the traction of a unit of pressure.
        strains = inverse_of(flux[:, kept][:, :, moved, 1]) @ flux[:, kept][:, :, ~moved, 0]
        by_level = slopes[:, is_idle][:, :, ~moved, 0]
        if (~is_idle).sum() < moved.sum():
            factors = by_level @ inverse_of(flux[:, ~kept][:, :, moved, 0] @ strains)
            inset = side._replace(points=self.materials.inset(side.points, side.normals))
            terms, by_jet = self.term(side.material, self.face_orders, inset)
            by_jet = by_jet[:, ~kept][:, :, self.materials.outputs[side.material]]
            rows, slopes = rows.copy(), slopes.copy()
            rows[:, is_idle] += (factors @ terms[:, ~kept, None])[..., 0]
            slopes[:, is_idle] += combined(factors, by_jet)
            return rows, slopes, 0.0
        sigmas = normal_derivatives(self.face_orders, side.normals, 2)[:, 1:] @ lift
        inverse, by_defect = np.linalg.pinv(by_level), times(slopes[:, ~is_idle], lift)[..., 0]
        factors = by_defect[:, :, moved] @ strains / sigmas @ inverse
        unmet = (inverse @ rows[:, is_idle, None])[..., 0] ** 2 @ np.eye(len(moved))[~moved]
        # A disturbance of the wall fades within about this length (Saint-Venant's principle).
        reach = self._lengths[self.materials.is_spanned].min() / (4 * np.pi)
        return (
            rows[:, ~is_idle] + (factors @ rows[:, is_idle, None])[..., 0],
            slopes[:, ~is_idle] + combined(factors, slopes[:, is_idle]),
            unmet * reach,
        )

    @functools.cached_property
    def _multipliers(self) -> list[np.ndarray]:
        """By material, for each of its outputs."""
        return [self.materials.structure.multipliers[own] for own in self.materials.outputs]

    @property
    def _lengths(self) -> np.ndarray:
        return np.asarray(self.materials.domain.upper - self.materials.domain.lower)
