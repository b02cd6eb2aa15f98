"""The part of a step that moves the amounts along one axis."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..core.arrays import Array
from .grid import Faces, Grid
from .plan import Plan
from .waves import State, Waves

Speeds = tuple[Array, Array]  # the least and the greatest

BETWEEN = np.arange(1, 4) / 4  # of a jump: where the speeds of a flux that is not convex are tried
STILL = 1e-6  # of the speed of sound: a flow through a wall that is none


@dataclasses.dataclass(eq=False)
class Sweep:
    plan: Plan
    grid: Grid
    k: int  # the axis of the grid
    is_convex: bool

    def __post_init__(self) -> None:
        plan, grid, k = self.plan, self.grid, self.k
        self._waves, self._axis = plan.waves, plan.waves.space[k]
        # The domain's own boundary is apart from the walls where there is a margin.
        self._walls, self._gates = grid.faces(k, grid.is_inside), grid.faces(k, grid.volumes > 0)
        self._holds = plan.holds(self._walls)
        edges, step = grid.edges[k], plan.materials.step[self._axis]
        ends = (grid.inset(k, own) for own in (edges[:-1] + step, edges[1:] - step))
        has_slope, openness = grid.is_inside.copy(), grid.is_inside / grid.widths[k]
        nearness = np.maximum(*self._pair(self._padded(openness, 1)))
        has_slope[self._walls.cells] = nearness[self._walls.index] = 0
        self._nearness, self._source_share = _thin(nearness), _thin(grid.is_inside / len(grid.edges))
        # These have one more cell at each end.
        self._centres, *self._ends = (self._padded(own, 1) for own in (grid.centres[k], *ends))
        self._has_slope, self._openness = (_thin(self._padded(own, 1)) for own in (has_slope, openness))

    def __call__(
        self, time: Array, size: Array, w: State, speeds: Speeds, is_flat: Array
    ) -> tuple[list[Array], jax.Array, jax.Array]:
        """The new fields; the rates at which each amount enters, leaves and is made; and the cells
        that the fastest wave crosses in a unit of time.
        """
        waves, middle, inner = self._waves, time + size / 2, self._inner
        start = time + size * (self.k > 0)  # U may vary with the time, and does so once a step

        def advanced(share: float, places: Array, w: State, *rates: State) -> list[Array]:
            """By the fluxes below and above each cell, and the source."""
            wide = (lambda own: own) if share < 1 else inner
            openness, source_share = wide(self._openness), self._source_share
            source_share = self._padded(source_share, 1) if share < 1 and source_share.shape[self.k] > 1 else source_share
            each = zip(waves.amounts(self.point(start, places), w), *rates, strict=True)
            amounts = [
                own + share * size * ((a - b) * openness + s * source_share)
                for own, a, b, s in each
            ]
            point = self.point(start + share * (time + size - start), places)
            return stored(waves.floored(waves.fields(point, amounts, w)))

        def at_ends(w: State) -> list[list[Array]]:
            return [[a + sign * b for a, b in zip(w, slopes, strict=True)] for sign in (-1, 1)]

        wider = [self._padded(own, 2) for own in w]
        slopes, wide = stored(self._slopes(wider, self._padded(is_flat, 1))), list(map(inner, wider))
        fluxes = map(self._flux, (self.point(time, own) for own in self._ends), at_ends(wide))
        source = waves.source(self.point(time, self._centres), wide)
        half = advanced(0.5, self._centres, wide, *fluxes, source)
        flux, crossed = self._between(middle, *at_ends(half), wide, speeds)
        half = list(map(inner, half))
        if len(self._walls.signs):
            own, at_walls = self._through_walls(middle, half)
            flux = [a.at[self._walls.index].set(b) for a, b in zip(flux, own, strict=True)]
            crossed = jnp.maximum(crossed, at_walls)
        source, flux = waves.source(self.point(middle), half), stored(flux)
        below, above = zip(*map(self._pair, flux), strict=True)
        new = advanced(1, self.grid.centres[self.k], w, below, above, source)
        return new, self._totals(flux, source), crossed

    def point(self, time: Array, places: Array | None = None) -> list[Array]:
        """The cells' centres, or else other places along this axis."""
        found: list[Array] = list(self.grid.centres)
        found[self.k] = found[self.k] if places is None else places
        found.insert(self.plan.law.time, time)
        return found

    def speeds(self, time: Array, w: State) -> Speeds:
        return self._waves.speeds(self._axis, self.point(time), w)

    def _slopes(self, w: State, is_flat: Array) -> list[jax.Array]:
        """Half of each field's change over each cell.

        The steepest limiter, superbee, is safe only for a linear law. A flux that is not convex
        takes the flattest, minmod, or else it may converge to a shock that should open (Kurganov,
        Petrova and Popov, 2007). The rest take van Leer's monotonised central one.
        """
        found, has_slope = [], self._has_slope & ~is_flat
        for own, is_carried in zip(w, self._waves.is_carried[self.k], strict=True):
            a, b = self._pair(jnp.diff(own, axis=self.k))
            least, most = jnp.minimum(abs(a), abs(b)), jnp.maximum(abs(a), abs(b))
            aim = most if is_carried else (least + most) / 2
            size = jnp.minimum(least, aim / 2) if self.is_convex else least / 2
            found.append(jnp.where(a * b > 0, jnp.copysign(size, a), 0))
        for i in self._waves.floors:  # beside a vacuum, a ratio of two slopes may be anything
            has_slope &= 2 * abs(found[i]) <= self._inner(w[i])
        return [jnp.where(has_slope, own, 0) for own in found]

    def _between(
        self, time: Array, lower: State, upper: State, w: State, speeds: Speeds
    ) -> tuple[list[jax.Array], jax.Array]:
        """On each face, from the states at the lower and the upper end of each cell."""

        def sides(below: State, above: State) -> tuple[list[Array], list[Array]]:
            return [self._pair(own)[0] for own in below], [self._pair(own)[1] for own in above]

        points = [self.point(time, *own) for own in sides(self._ends[1:], self._ends[:1])]
        wide = [self._padded(own, 1) for own in speeds]
        bounds = self._bounds(points[0], *sides(w, w), sides(wide, wide))
        crossed = largest(jnp.maximum(-bounds[0], bounds[1]) * self._nearness)
        return self._riemann(points, *sides(upper, lower), bounds), crossed

    def _through_walls(self, time: Array, w: State) -> tuple[list[jax.Array], jax.Array]:
        """From the state that meets the conditions, so that those on outgoing waves have no effect
        (Dubois and LeFloch, 1988). If it is at rest, its mirror image lets nothing through.
        """
        faces, waves = self._walls, self._waves
        point = list(self.plan.materials.inset(faces.points, faces.normals).T)
        point[self.plan.law.time], inner = time, [own[faces.cells] for own in w]
        outer, fixed = self.plan.boundary.met(point, faces.normals.T, self._holds, inner)
        least, most = waves.speeds(self._axis, point, outer := waves.floored(outer))
        image = [2 * a - b for a, b in zip(outer, inner, strict=True)]
        is_wall = (abs(least + most) < STILL * (most - least)) & (fixed < len(w) - 0.5)
        is_wall &= jnp.isfinite(waves.speeds(self._axis, point, waves.floored(image))[1])
        outer = _chosen(is_wall, image, outer)
        bounds = [waves.speeds(self._axis, point, own) for own in (inner, outer)]
        bounds = self._bounds(point, inner, outer, bounds)
        left, right = _chosen(faces.signs > 0, inner, outer), _chosen(faces.signs > 0, outer, inner)
        widths = self.grid.widths[self.k].ravel()[faces.cells[self.k]]
        crossed = (jnp.maximum(-bounds[0], bounds[1]) / widths).max()
        return self._riemann((point, point), left, right, bounds), crossed

    def _bounds(self, point: State, left: State, right: State, ends: Sequence[Any]) -> Speeds:
        """On the speeds of the waves between two states, and on zero."""
        each = list(ends)
        for share in () if self.is_convex else BETWEEN:
            state = [a + share * (b - a) for a, b in zip(left, right, strict=True)]
            each.append(self._waves.speeds(self._axis, point, state))
        least, most = zip(*each, strict=True)
        tiny = np.finfo(float).tiny ** 0.25
        return functools.reduce(jnp.minimum, least, -tiny), functools.reduce(jnp.maximum, most, tiny)

    def _riemann(
        self, points: Sequence[State], left: State, right: State, bounds: Speeds
    ) -> list[jax.Array]:
        """Each side has its own point, since a coefficient may jump between them."""
        (least, most), amounts = bounds, functools.partial(self._waves.amounts, points[0])
        share = most / (most - least)
        fluxes = map(self._flux, points, (left, right))
        return [
            g + share * (f - g + least * (b - a))
            for f, g, a, b in zip(*fluxes, amounts(left), amounts(right), strict=True)
        ]

    def _totals(self, flux: State, source: State) -> jax.Array:
        faces, is_none = self._gates, self._waves.source.vanishes
        out = jnp.stack([own[faces.index] for own in flux]) * faces.signs * faces.areas
        volumes = self.grid.volumes / len(self.grid.edges)
        made = [0.0 if no else (own * volumes).sum() for own, no in zip(source, is_none, strict=True)]
        out *= self._waves.signs[:, None]
        parts = (-out).clip(0).sum(axis=1), out.clip(0).sum(axis=1)
        return jnp.stack([*parts, jnp.array(made) * self._waves.signs])

    def _flux(self, point: State, w: State) -> list[jax.Array]:
        return self._waves.fluxes[self._axis](point, w)

    def _cut(self, values: Array, start: int, stop: int | None) -> Array:
        return values[(slice(None),) * self.k + (slice(start, stop),)]

    def _pair(self, values: Array) -> tuple[Array, Array]:
        """Without the last, and without the first."""
        return self._cut(values, 0, -1), self._cut(values, 1, None)

    def _inner(self, values: Array) -> Array:
        return self._cut(values, 1, -1) if values.shape[self.k] > 1 else values

    def _padded(self, values: Any, count: int) -> Any:
        """It wraps around, which a wall overrules."""
        parts = self._cut(values, -count, None), values, self._cut(values, 0, count)
        return (np if isinstance(values, np.ndarray) else jnp).concatenate(parts, self.k)


stored = jax.lax.optimization_barrier


def largest(values: Array) -> jax.Array:
    return jnp.max(values)


def _chosen(condition: Array, first: State, second: State) -> list[jax.Array]:
    return [jnp.where(condition, a, b) for a, b in zip(first, second, strict=True)]


def _thin(values: np.ndarray) -> np.ndarray:
    """With a length of one along each axis where it does not vary."""
    for axis in range(values.ndim):
        values = first if (values == (first := values.take([0], axis))).all() else values
    return values
