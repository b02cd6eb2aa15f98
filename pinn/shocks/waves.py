"""A law on whole grids: its fluxes, the fields that hold given amounts, and the speeds of waves.

Points and states are lists, with an array for each coordinate or output.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from ..core.arrays import Array
from ..core.chunks import in_chunks
from ..core.quick_compile import quick_jit
from ..local.limits import Unsuited
from .algebra import eliminated, pivots
from .entrywise import Entrywise
from .law import Law

State = Sequence[Array]

# Of a field's largest value: the least of one that must be positive, and one that is a vacuum.
FLOOR, VACUUM = 1e-12, 1e-9
SETTLED, MOST_ITERATIONS = 1e-12, 30  # of Newton's method, where U is not linear in each field
COMPLEX = 1e-9  # of the squared speeds: a negative variance that is more than rounding
PAIRS, STATIONS = 24, 32  # of states between which convexity is tried; places between them
BENT = 1e-4  # of the speed: a change between two of those places that is one


class Waves:
    @np.errstate(all="ignore")
    def __init__(self, law: Law, points: np.ndarray, states: np.ndarray) -> None:
        """From the states [point, output] of the initial and boundary data."""
        self.law, self.space = law, law.structure.problem.domain.space
        self._sizes, self.scales = (points.shape[1], states.shape[1]), law.structure.scales.scale
        self._jacobians = [jax.jit(jax.jacfwd(flux, 1)) for flux in law.fluxes]
        self._sampled = quick_jit(jax.vmap(self._everything))
        # Off the data, which may be at rest or dry.
        shifts = np.random.default_rng(0).uniform(1e-3, 2e-3, states.shape)
        sizes = np.fmax(np.abs(states).max(axis=0), 1e-3 * self.scales)
        usual = states + shifts * sizes
        masses = in_chunks(self._sampled, points, usual)[0][:, law.time]
        if not (np.abs(np.linalg.det(masses)) > 0).all():
            raise Unsuited("its equations do not give the rate of every field")
        self._rows, self._columns, is_triangular = pivots(masses * self.scales)
        self._pivots = masses[:, self._rows, self._columns]
        self.signs = np.sign(self._pivots[0])[np.argsort(self._rows)]  # by row
        self._is_direct = is_triangular and self._is_linear_in_each(points, usual, masses)
        if not self._is_hyperbolic(points, usual).all():
            raise Unsuited("the speeds of its waves are not real")
        self.floors = {
            i: FLOOR * sizes[i]
            for i, unit in enumerate(np.eye(len(sizes)))
            if states[:, i].min() >= -FLOOR * sizes[i]
            and not all(self._is_hyperbolic(points, usual * (1 - k * unit)).all() for k in (1, 2))
        }
        self.is_carried = self._carried(points, usual)
        self.fluxes = [self._on_grids(flux) for flux in law.fluxes]
        self.amounts, self.source = self.fluxes[law.time], self._on_grids(law.source)
        self._moments = {a: self._on_grids(functools.partial(self._spread, a)) for a in self.space}
        self.stiffness = self._on_grids(self._stiffness)
        self._step = Entrywise(self._towards, *self._sizes, len(sizes))

    def speeds(self, axis: int, point: State, w: State) -> tuple[jax.Array, jax.Array]:
        """Bounds on the eigenvalues from their mean and variance (Laguerre, 1880), which are exact
        for one or two fields. They are NaN for a state that cannot be.
        """
        mean, variance = self._moments[axis](point, w)
        if len(w) == 1:
            return mean, mean
        reach = jnp.sqrt((len(w) - 1) * (variance + COMPLEX * mean**2))
        return mean - reach, mean + reach

    def fields(self, point: State, amounts: State, guess: State) -> list[jax.Array]:
        """The w that has these U, or NaN."""
        if self._is_direct:
            return self._step(point, guess, amounts)

        def improved(carry: tuple[int, list[jax.Array], jax.Array]) -> tuple[object, ...]:
            new = self._step(point, carry[1], amounts)
            each = zip(new, carry[1], self.scales, strict=True)
            return carry[0] + 1, new, sum(jnp.abs(a - b) / (jnp.abs(a) + s) for a, b, s in each)

        def goes_on(carry: tuple[int, list[jax.Array], jax.Array]) -> jax.Array:
            return (carry[0] < MOST_ITERATIONS) & (carry[2] > SETTLED).any()

        first = 0, list(jnp.broadcast_arrays(*guess, *amounts)[: len(guess)]), 1 + 0 * amounts[0]
        _, found, change = jax.lax.while_loop(goes_on, improved, first)  # type: ignore[arg-type]
        return [jnp.where(change <= SETTLED, own, jnp.nan) for own in found]

    def floored(self, w: State) -> list[Array]:
        """A field that must be positive is NaN if it is negative by more than rounding."""
        found = list(w)
        for i, floor in self.floors.items():
            found[i] = jnp.where(w[i] < -floor, jnp.nan, jnp.maximum(w[i], floor))
        return found

    @np.errstate(all="ignore")
    def is_convex(self, points: np.ndarray, states: np.ndarray) -> bool:
        """Whether, between these states, each speed only rises or only falls along its own wave."""
        ends = np.random.default_rng(0).integers(len(states), size=(2, PAIRS))
        ends = np.hstack([ends, [states.argmin(axis=0), states.argmax(axis=0)]])
        first, way = states[ends[0], None], (states[ends[1]] - states[ends[0]])[:, None] / STATIONS
        between, at = first + way * np.arange(0.5, STATIONS)[:, None], points[ends[0], None]
        steps = np.linalg.norm(way / self.scales, axis=2)[..., None, None] / 2 * self.scales[:, None]
        for k in range(len(self.space)):
            speeds, vectors = self._eigen(k, at, between)
            turns = np.sign((vectors[:, 1:] * vectors[:, :-1]).sum(axis=2, keepdims=True))
            vectors[:, 1:] *= np.cumprod(np.where(turns < 0, -1, 1), axis=1)
            ahead, behind = (
                np.diagonal(self._eigen(k, at[:, None], between[:, :, None] + own.mT)[0], 0, 2, 3)
                for own in (steps * vectors, -steps * vectors)
            )
            least = BENT * np.nan_to_num(np.abs(speeds)).max(axis=(1, 2), keepdims=True)
            if ((ahead - behind > least).any(axis=1) & (behind - ahead > least).any(axis=1)).any():
                return False
        return True

    def _carried(self, points: np.ndarray, w: np.ndarray) -> np.ndarray:
        """[axis of space, output]: whether a change of it alone is a wave, whose speed it leaves as
        it is. So is the density of a gas, at a contact, and any field of a linear law.
        """
        units = np.eye(w.shape[1])
        found = np.full((len(self.space), len(units)), self.law.structure.is_linear)
        for k, j in np.argwhere(~found):
            matrices = (self._matrices(k, points, own)[0] for own in (w, w * (1 + units[j])))
            before, after = np.array(list(matrices))[..., j]
            slack = 1e-9 * np.abs(before).max()
            found[k, j] = np.allclose([before, after], before * units[j], 0, slack)
        return found

    def _matrices(self, k: int, points: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(∂U/∂w)⁻¹ ∂F/∂w along an axis of space, for the scaled fields, and whether it exists."""
        slopes, is_finite = in_chunks(self._sampled, points, w)
        is_finite &= np.abs(np.linalg.det(slopes[:, self.law.time])) > 0
        slopes = np.where(is_finite[:, None, None, None], slopes, np.eye(w.shape[1])) * self.scales
        matrices = np.linalg.solve(slopes[:, self.law.time], slopes[:, self.space[k]])
        return np.nan_to_num(matrices), is_finite

    def _eigen(self, k: int, points: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, ...]:
        """The speeds along an axis of space, rising and NaN unless real, and the scaled waves."""
        shape, size = states.shape[:-1], states.shape[-1]
        points = np.broadcast_to(points, (*shape, points.shape[-1])).reshape(-1, points.shape[-1])
        matrices, is_finite = self._matrices(k, points, states.reshape(-1, size))
        speeds, vectors = np.linalg.eig(matrices)
        is_real = (np.abs(speeds.imag) <= 1e-4 * np.abs(speeds).max(axis=1, keepdims=True)).all(1)
        order = speeds.real.argsort(axis=1)
        speeds = np.where((is_real & is_finite)[:, None], np.sort(speeds.real), np.nan)
        vectors = np.take_along_axis(vectors.real, order[:, None], axis=2)
        return speeds.reshape(states.shape), vectors.reshape(*states.shape, size)

    def _is_hyperbolic(self, points: np.ndarray, states: np.ndarray) -> np.ndarray:
        return np.isfinite([self._eigen(k, points, states)[0] for k in range(len(self.space))])

    def _is_linear_in_each(self, points: np.ndarray, w: np.ndarray, masses: np.ndarray) -> bool:
        """Whether each pivot is free of its own field."""
        for i, j in zip(self._rows, self._columns, strict=True):
            moved = in_chunks(self._sampled, points, w * (1 + (np.arange(w.shape[1]) == j)))[0]
            if not np.allclose(moved[:, self.law.time, i, j], masses[:, i, j], 1e-12, 0):
                return False
        return True

    def _everything(self, point: jax.Array, w: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The slopes of all fluxes [axis, row, output], and whether they are finite."""
        slopes = jnp.stack([jacobian(point, w) for jacobian in self._jacobians])
        return slopes, jnp.isfinite(slopes).all()

    def _on_grids(self, function: Callable[..., jax.Array]) -> Entrywise:
        return Entrywise(function, *self._sizes)

    def _by_mass(self, point: jax.Array, w: jax.Array, right: jax.Array) -> jax.Array:
        """(∂U/∂w)⁻¹ right"""
        rows, columns = np.eye(len(w))[self._rows], np.eye(len(w))[:, self._columns]
        masses = self._jacobians[self.law.time](point, w)
        return columns @ eliminated(rows @ masses @ columns, rows @ right)

    def _spread(self, axis: int, point: jax.Array, w: jax.Array) -> jax.Array:
        matrix, unit = self._by_mass(point, w, self._jacobians[axis](point, w)), np.eye(len(w))
        mean = (matrix * unit).sum() * (1 / len(w))
        matrix -= mean * unit
        return jnp.stack([mean, (matrix * matrix.T).sum() * (1 / len(w))])

    def _stiffness(self, point: jax.Array, w: jax.Array) -> jax.Array:
        """About the square of the fastest rate at which the source changes the fields."""
        matrix = self._by_mass(point, w, jax.jacfwd(self.law.source, 1)(point, w))
        return (matrix * matrix.T).sum()

    def _towards(self, point: jax.Array, w: jax.Array, amounts: jax.Array) -> jax.Array:
        """One field after another if U allows it, and otherwise a step of Newton's method."""
        held, units = self.law.fluxes[self.law.time], np.eye(len(w))
        if not self._is_direct:
            return w + self._by_mass(point, w, (amounts - held(point, w))[:, None])[:, 0]
        for i, j, usual in zip(self._rows, self._columns, self._pivots.T, strict=True):
            w *= 1 - units[j]
            pivot = self._jacobians[self.law.time](point, w)[i, j]
            # A velocity falls to zero with the density (Kurganov and Petrova, 2007).
            least = VACUUM * np.abs(usual).max() * bool(np.ptp(usual))
            w += units[j] * (amounts - held(point, w))[i] * (pivot / (pivot * pivot + least**2))
        return w
