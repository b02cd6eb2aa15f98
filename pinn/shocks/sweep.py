"""The part of a step that moves the amounts along one axis, by MUSCL–Hancock (van Leer, 1984).

Each cell has limited slopes, and is advanced half a step by itself. The states at its ends then
give the fluxes between cells. Arrays that are *wide* have one more cell at each end of the axis.
"""

from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from ..core.arrays import Array
from .grid import Grid
from .plan import Plan
from .riemann import Riemann, fastest
from .waves import Speeds, State, stored

Values = TypeVar("Values", bound=Array)


class Sweep:
    def __init__(self, plan: Plan, grid: Grid, k: int, is_convex: bool) -> None:
        """`k` is the axis of the grid."""
        self._plan, self._grid, self._k, self._waves = plan, grid, k, plan.waves
        self._axis = plan.materials.axes[k]
        self._riemann = Riemann(plan.waves, self._axis, is_convex)
        # The domain's own boundary is apart from the walls where there is a margin.
        self._walls, self._gates = grid.faces(k, grid.is_inside), grid.faces(k, grid.volumes > 0)
        self._holds = plan.holds(self._walls)
        edges, step = grid.edges[k], plan.materials.step[self._axis]
        ends = (grid.inset(k, own) for own in (edges[:-1] + step, edges[1:] - step))
        self._centres, *self._ends = map(self._wide, (grid.centres[k], *ends))
        has_slope, openness = grid.is_inside.copy(), self._wide(grid.is_inside / grid.widths[k])
        nearness = np.maximum(*self._pair(openness))
        has_slope[self._walls.cells] = nearness[self._walls.places] = 0
        share = self._wide(grid.is_inside / len(grid.edges))  # of the source
        self._has_slope, self._nearness = _thin(self._wide(has_slope)), _thin(nearness)
        self._cells: list[Array] = [self._centres, _thin(openness), _thin(share)]

    def __call__(
        self, time: Array, size: Array, w: State, speeds: Speeds, is_flat: Array
    ) -> tuple[State, jax.Array, jax.Array]:
        """The new fields; the rates at which each amount enters, leaves and is made; and the most
        cells that a wave crosses in a unit of time.
        """
        waves, middle = self._waves, time + size / 2
        start = time + size * (self._k > 0)  # U may vary with the time, and does so once a step

        def advanced(share: float, cells: State, w: State, *rates: State) -> State:
            """By the fluxes below and above each cell, and the source."""
            centres, openness, source_share = cells
            each = zip(waves.amounts(self.point(start, centres), w), *rates, strict=True)
            amounts = [
                own + share * size * ((below - above) * openness + source * source_share)
                for own, below, above, source in each
            ]
            point = self.point(start + share * (time + size - start), centres)
            return stored(waves.floored(waves.fields(point, amounts, w)))

        def at_ends(w: State) -> list[State]:
            return [[a + sign * b for a, b in zip(w, slopes, strict=True)] for sign in (-1, 1)]

        wider, both = [self._wide(own, 2) for own in w], list(map(self._wide, speeds))
        drift = size * jnp.abs(both[0] + both[1]) / 2 * self._cells[1] if len(w) > 1 else 0 * size
        slopes, wide = self._slopes(wider, self._wide(is_flat), drift), self._narrow(wider)
        points = (self.point(time, own) for own in self._ends)
        fluxes = map(waves.fluxes[self._axis], points, at_ends(wide))
        source = waves.source(self.point(time, self._centres), wide)
        lower, upper = at_ends(half := advanced(0.5, self._cells, wide, *fluxes, source))

        sides = [self.point(middle, *own) for own in self._sides(self._ends[1:], self._ends[:1])]
        bounds = self._riemann.bounds(sides[0], *self._sides(wide, wide), self._sides(both, both))
        flux = self._riemann.flux(sides, *self._sides(upper, lower), bounds)
        flux, crossed = self._with_walls(middle, half := self._narrow(half), flux)
        source = waves.source(self.point(middle), half)
        new = advanced(1, self._narrow(self._cells), w, *self._sides(flux, flux), source)
        return new, self._totals(flux, source), jnp.fmax(crossed, fastest(bounds, self._nearness))

    def point(self, time: Array, places: Array | None = None) -> State:
        """The cells' centres, or else other places along this axis."""
        found: list[Array] = list(self._grid.centres)
        found[self._k] = found[self._k] if places is None else places
        found.insert(self._plan.law.time, time)
        return found

    def speeds(self, time: Array, w: State) -> Speeds:
        return self._waves.speeds(self._axis, self.point(time), w)

    def _slopes(self, w: State, is_flat: Array, drift: Array) -> State:
        """Half of each field's change over a cell. Its ends stay between the neighbours' values,
        also once the flow has moved them by the `drift`.

        The steepest limiter, superbee, is safe only for a field that is merely carried. A flux that
        is not convex takes the flattest, minmod, or else it may converge to a shock that should
        open (Kurganov, Petrova and Popov, 2007). The rest take van Leer's monotonised central one.
        """
        found, has_slope, room = [], self._has_slope & ~is_flat, 1 / (1 + drift)
        for own, is_carried in zip(w, self._waves.spectrum.is_carried[self._k], strict=True):
            a, b = self._pair(jnp.diff(own, axis=self._k))
            least, most = jnp.minimum(abs(a), abs(b)), jnp.maximum(abs(a), abs(b))
            aim = most if is_carried else (least + most) / 2
            size = jnp.minimum(least * room, aim / 2) if self._riemann.is_convex else least / 2
            found.append(jnp.where(a * b > 0, jnp.copysign(size, a), 0))
        for i in self._waves.spectrum.floors:  # near a vacuum, a ratio of fields may be anything
            has_slope = stored(has_slope & (2 * abs(found[i]) <= self._narrow(w)[i]))
        return stored([jnp.where(has_slope, own, 0) for own in found])

    def _with_walls(self, time: Array, w: State, flux: State) -> tuple[State, Array | float]:
        if not len((faces := self._walls).signs):
            return stored(flux), 0.0
        point = list(self._plan.materials.inset(faces.points, faces.normals).T)
        point[self._plan.law.time], inner = time, stored([own[faces.cells] for own in w])
        found, bounds = self._riemann.through(faces, point, self._plan.boundary, self._holds, inner)
        flux = [jnp.asarray(a).at[faces.places].set(b) for a, b in zip(flux, found, strict=True)]
        return flux, fastest(bounds, 1 / self._grid.widths[self._k].ravel()[faces.cells[self._k]])

    def _totals(self, flux: State, source: State) -> jax.Array:
        faces, signs = self._gates, self._waves.spectrum.signs
        out = jnp.stack([own[faces.places] for own in flux]) * np.outer(
            signs, faces.signs * faces.areas
        )
        volumes = self._grid.volumes / len(self._grid.edges)
        each = zip(source, self._waves.source.vanishes, strict=True)
        made = jnp.array([0.0 if is_none else (own * volumes).sum() for own, is_none in each])
        return jnp.stack([(-out).clip(0).sum(axis=1), out.clip(0).sum(axis=1), made * signs])

    def _cut(self, values: Values, start: int, stop: int | None) -> Values:
        return values[(slice(None),) * self._k + (slice(start, stop),)]  # type: ignore[return-value]

    def _pair(self, values: Values) -> tuple[Values, Values]:
        """Without the last, and without the first."""
        return self._cut(values, 0, -1), self._cut(values, 1, None)

    def _sides(self, below: State, above: State) -> tuple[State, State]:
        return [self._pair(own)[0] for own in below], [self._pair(own)[1] for own in above]

    def _wide(self, values: Values, count: int = 1) -> Values:
        """It wraps around, which a wall overrules."""
        parts = self._cut(values, -count, None), values, self._cut(values, 0, count)
        return (np if isinstance(values, np.ndarray) else jnp).concatenate(parts, self._k)  # type: ignore[no-any-return]

    def _narrow(self, arrays: State) -> State:
        return [self._cut(own, 1, -1) if own.shape[self._k] > 1 else own for own in arrays]


def _thin(values: np.ndarray) -> np.ndarray:
    """With a length of one along each axis where it does not vary."""
    for axis in range(values.ndim):
        first = values.take([0], axis)
        values = first if np.allclose(values, first, 1e-13, 0) else values
    return values
