"""The facts about a law's waves, found on the host from its slopes at sample states."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from ..core.chunks import in_chunks
from ..core.quick_compile import quick_jit
from ..local.limits import Unsuited
from .algebra import pivots
from .law import Law
from .suitability import Refused

FLOOR = 1e-12  # of its largest value: the least of a field that must be positive
PAIRS, STATIONS = 24, 32  # of states between which convexity is tried; places between them
BENT = 1e-4  # of the speed: a change between two of those places that is one


class Spectrum:
    @np.errstate(all="ignore")
    def __init__(self, law: Law, points: np.ndarray, states: np.ndarray) -> None:
        """From the states [point, output] of the initial and boundary data."""
        self._law, self._scales = law, law.structure.scales.scale
        self._space, units = law.structure.problem.domain.space, np.eye(len(self._scales))
        program = quick_jit(jax.vmap(lambda *at: jnp.stack([own(*at) for own in law.jacobians])))
        self._slopes = functools.partial(in_chunks, program)  # [point, axis, row, output]
        # A little off the data, which may be at rest or dry.
        sizes = np.fmax(np.abs(states).max(axis=0), 1e-3 * self._scales)
        usual = states + np.random.default_rng(0).uniform(1e-6, 2e-6, states.shape) * sizes
        masses = self._slopes(points, usual)[:, law.time]
        if not (np.abs(np.linalg.det(masses)) > 0).all():
            raise Unsuited("its equations do not give the rate of every field")
        if not self._is_hyperbolic(points, usual):
            raise Refused(
                "the speeds of its waves are not real for some of its initial or boundary values. "
                "Check the signs of those, and of the terms."
            )
        # The pivots of ∂U/∂w, and whether U gives the fields one by one, each by a division.
        self.rows, self.columns, self.is_direct = pivots(masses * self._scales)
        self.pivots = masses[:, self.rows, self.columns]
        self.signs = np.sign(self.pivots[0])[np.argsort(self.rows)]  # by row
        for i, j in zip(self.rows, self.columns, strict=True):
            doubled = self._slopes(points, usual * (1 + units[j]))[:, law.time, i, j]
            self.is_direct &= np.allclose(doubled, masses[:, i, j], 1e-12, 0)
        # A field must be positive if there are no waves once it is zero, or negative.
        self.floors = {
            i: FLOOR * sizes[i]
            for i, unit in enumerate(units)
            if states[:, i].min() >= -FLOOR * sizes[i]
            and not all(self._is_hyperbolic(points, usual * (1 - k * unit)) for k in (1, 2))
        }
        self.is_carried = self._carried(points, usual + 0.1 * sizes)

    @np.errstate(all="ignore")
    def is_convex(self, points: np.ndarray, states: np.ndarray) -> bool:
        """Whether, between these states, each speed only rises or only falls along its own wave."""
        ends = np.random.default_rng(0).integers(len(states), size=(2, PAIRS))
        ends = np.hstack([ends, [states.argmin(axis=0), states.argmax(axis=0)]])
        first, way = states[ends[0], None], (states[ends[1]] - states[ends[0]])[:, None] / STATIONS
        between, at = first + way * np.arange(0.5, STATIONS)[:, None], points[ends[0], None]
        steps = np.linalg.norm(way / self._scales, axis=2)[..., None, None] * self._scales / 2
        for axis in self._space:
            speeds, waves = self._eigen(axis, at, between)
            turns = (waves[:, 1:] * waves[:, :-1]).sum(axis=3, keepdims=True)
            waves[:, 1:] *= np.cumprod(np.where(turns < 0, -1, 1), axis=1)
            ahead, behind = (
                np.diagonal(self._eigen(axis, at[:, None], between[:, :, None] + own)[0], 0, 2, 3)
                for own in (steps * waves, -steps * waves)
            )
            least = BENT * np.nan_to_num(np.abs(speeds)).max(axis=(1, 2), keepdims=True)
            if ((ahead - behind > least).any(axis=1) & (behind - ahead > least).any(axis=1)).any():
                return False
        return True

    def _carried(self, points: np.ndarray, w: np.ndarray) -> np.ndarray:
        """[axis of space, output]: whether a change of it alone is a wave, whose speed it leaves as
        it is. So is the density of a gas, at a contact. Any field of a linear law counts too.
        """
        units = np.eye(w.shape[1])
        found = np.full((len(self._space), len(units)), self._law.structure.is_linear)
        for k, j in np.argwhere(~found):
            each = (self._matrices(self._space[k], points, own) for own in (w, w * (1 + units[j])))
            before, after = (own[..., j] for own in each)
            slack = 1e-9 * np.abs(before).max()
            found[k, j] = np.allclose([before, after], before * units[j], 0, slack)
        return found

    def _is_hyperbolic(self, points: np.ndarray, w: np.ndarray) -> bool:
        return all(np.isfinite(self._eigen(axis, points, w)[0]).all() for axis in self._space)

    def _eigen(self, axis: int, points: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The speeds, rising and NaN unless real, and the waves [..., wave, output], scaled."""
        size, count = w.shape[-1], points.shape[-1]
        points = np.broadcast_to(points, (*w.shape[:-1], count)).reshape(-1, count)
        matrices = self._matrices(axis, points, w.reshape(-1, size))
        is_real = np.isfinite(matrices).all(axis=(1, 2))
        speeds, waves = np.linalg.eig(np.where(is_real[:, None, None], matrices, 0))
        is_real &= np.abs(speeds.imag).max(axis=1) <= 1e-4 * np.abs(speeds).max(axis=1)
        waves = np.take_along_axis(waves.real.mT, speeds.real.argsort(axis=1)[..., None], axis=1)
        speeds = np.where(is_real[:, None], np.sort(speeds.real), np.nan)
        return speeds.reshape(w.shape), waves.reshape(*w.shape, size)

    def _matrices(self, axis: int, points: np.ndarray, w: np.ndarray) -> np.ndarray:
        """(∂U/∂w)⁻¹ ∂F/∂w for the scaled fields, or NaN."""
        slopes = self._slopes(points, w) * self._scales
        masses = slopes[:, self._law.time]
        exists = np.abs(np.linalg.det(masses))[:, None, None] > 0
        found = np.linalg.solve(np.where(exists, masses, np.eye(w.shape[1])), slopes[:, axis])
        return np.where(exists, found, np.nan)
