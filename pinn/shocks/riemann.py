"""The flux between two states, by Harten, Lax and van Leer (1983), and that through a wall."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from ..core.arrays import Array
from .conditions import Conditions
from .grid import Faces
from .waves import Speeds, State, Waves, stored

BETWEEN = 0.25, 0.5, 0.75  # of a jump: where the speeds of a flux that is not convex are tried
STILL = 1e-6  # of the speed of sound: a flow through a wall that is none
TINY = 1e-100  # speed


@dataclasses.dataclass(frozen=True, eq=False)
class Riemann:
    waves: Waves
    axis: int
    is_convex: bool

    def bounds(self, point: State, left: State, right: State, ends: Iterable[State]) -> Speeds:
        """On zero and on the speeds of the waves between two states, given those at the `ends`."""
        each: list[State] = list(ends)
        for share in () if self.is_convex else BETWEEN:
            state = [a + share * (b - a) for a, b in zip(left, right, strict=True)]
            each.append(self.waves.speeds(self.axis, point, state))
        least, most = (list(own) for own in zip(*each, (-TINY, TINY), strict=True))
        return stored((functools.reduce(jnp.minimum, least), functools.reduce(jnp.maximum, most)))

    def flux(self, points: Sequence[State], left: State, right: State, bounds: Speeds) -> State:
        """Each side has its own point, since a coefficient may jump between them."""
        (least, most), amounts = bounds, functools.partial(self.waves.amounts, points[0])
        share, fluxes = (
            most / (most - least),
            map(self.waves.fluxes[self.axis], points, (left, right)),
        )
        return [
            g + share * (f - g + least * (b - a))
            for f, g, a, b in zip(*fluxes, amounts(left), amounts(right), strict=True)
        ]

    def through(
        self, faces: Faces, point: State, conditions: Conditions, holds: np.ndarray, inner: State
    ) -> tuple[State, Speeds]:
        """The flux from the state that meets the conditions, so that those on outgoing waves have
        no effect (Dubois and LeFloch, 1988). If that is at rest, a mirror image lets nothing by.
        """

        def speeds(w: State) -> Speeds:
            return stored(self.waves.speeds(self.axis, point, w))

        outer, fixed = conditions.met(point, list(faces.normals.T), list(holds), inner)
        if not holds.any():
            outer = inner
        elif len(inner) > 1:
            least, most = speeds(outer := stored(self.waves.floored(outer)))
            image = self.waves.floored([2 * a - b for a, b in zip(outer, inner, strict=True)])
            is_wall = (jnp.abs(least + most) < STILL * (most - least)) & (fixed < len(inner) - 0.5)
            outer = _chosen(is_wall & jnp.isfinite(speeds(image)[1]), image, outer)
        bounds = self.bounds(point, inner, outer, map(speeds, (inner, outer)))
        left, right = _chosen(faces.signs > 0, inner, outer), _chosen(faces.signs > 0, outer, inner)
        return self.flux((point, point), left, right, bounds), bounds


def fastest(bounds: Speeds, nearness: Array) -> jax.Array:
    """The most cells that a wave crosses in a unit of time."""
    return jnp.max(jnp.maximum(-bounds[0], bounds[1]) * nearness)


def _chosen(condition: Array, first: State, second: State) -> State:
    return stored([jnp.where(condition, a, b) for a, b in zip(first, second, strict=True)])
