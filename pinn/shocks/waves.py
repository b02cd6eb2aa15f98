"""A law on whole grids: its fluxes, the fields that hold given amounts, and the speeds of waves."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from ..core.arrays import Array
from .algebra import eliminated
from .entrywise import Entrywise
from .law import Law
from .spectrum import Spectrum

State = Sequence[Array]  # an array for each output, or for each coordinate of a point
Speeds = tuple[Array, Array]  # the least and the greatest

VACUUM = 1e-9  # of the largest density
SETTLED, MOST_ITERATIONS = 1e-12, 30  # of Newton's method, where U is not linear in each field
COMPLEX = 1e-9  # of the squared speeds: a negative variance that is more than rounding

stored = jax.lax.optimization_barrier  # or else XLA computes a value again for each use


class Waves:
    def __init__(self, law: Law, spectrum: Spectrum) -> None:
        self._law, self.spectrum, problem = law, spectrum, law.structure.problem
        sizes = len(problem.inputs), len(problem.outputs)

        def on_grids(function: Callable[..., jax.Array], *given: int) -> Entrywise:
            return Entrywise(functools.partial(function, *given), *sizes)

        self.fluxes, self.source = list(map(on_grids, law.fluxes)), on_grids(law.source)
        self.amounts, self.stiffness = self.fluxes[law.time], on_grids(self._stiffness)
        self._moments = {axis: on_grids(self._spread, axis) for axis in problem.domain.space}
        self._step = Entrywise(self._towards, *sizes, sizes[1])

    def speeds(self, axis: int, point: State, w: State) -> Speeds:
        """Bounds on the eigenvalues from their mean and variance (Laguerre, 1880), which are exact
        for one or two fields. They are NaN for a state that cannot be.
        """
        mean, variance = self._moments[axis](point, w)
        if len(w) == 1:
            return mean, mean
        reach = jnp.sqrt((len(w) - 1) * (variance + COMPLEX * mean**2))
        return mean - reach, mean + reach

    def fields(self, point: State, amounts: State, guess: State) -> State:
        """The w that has these U, or NaN."""
        if self.spectrum.is_direct:
            return self._step(point, guess, amounts)
        scales = self._law.structure.scales.scale

        def improved(carry: tuple[int, State, Array]) -> tuple[int, State, Array]:
            new = self._step(point, carry[1], amounts)
            each = zip(new, carry[1], scales, strict=True)
            changes = [jnp.abs(a - b) / (jnp.abs(a) + scale) for a, b, scale in each]
            return carry[0] + 1, new, functools.reduce(jnp.maximum, changes)

        def goes_on(carry: tuple[int, State, Array]) -> Array:
            return (carry[0] < MOST_ITERATIONS) & jnp.any(carry[2] > SETTLED)

        _, found, change = jax.lax.while_loop(goes_on, improved, improved((0, guess, guess[0])))
        return [jnp.where(change <= SETTLED, own, jnp.nan) for own in found]

    def floored(self, w: State) -> State:
        """A field that must be positive is NaN if it is negative by more than rounding."""
        found = list(w)
        for i, floor in self.spectrum.floors.items():
            found[i] = jnp.where(w[i] < -floor, jnp.nan, jnp.maximum(w[i], floor))
        return found

    def _by_mass(self, point: jax.Array, w: jax.Array, right: jax.Array) -> jax.Array:
        """(∂U/∂w)⁻¹ right"""
        rows, columns = np.eye(len(w))[self.spectrum.rows], np.eye(len(w))[:, self.spectrum.columns]
        masses = self._law.jacobians[self._law.time](point, w)
        return jnp.dot(columns, eliminated(rows @ masses @ columns, rows @ right))

    def _spread(self, axis: int, point: jax.Array, w: jax.Array) -> jax.Array:
        matrix, unit = self._by_mass(point, w, self._law.jacobians[axis](point, w)), np.eye(len(w))
        mean = (matrix * unit).sum() * (1 / len(w))
        matrix -= mean * unit
        return jnp.stack([mean, (matrix * matrix.T).sum() * (1 / len(w))])

    def _stiffness(self, point: jax.Array, w: jax.Array) -> jax.Array:
        """About the square of the fastest rate at which the source changes the fields."""
        matrix = self._by_mass(point, w, jax.jacfwd(self._law.source, 1)(point, w))
        return (matrix * matrix.T).sum()

    def _towards(self, point: jax.Array, w: jax.Array, amounts: jax.Array) -> jax.Array:
        """One field after another if U allows it, and otherwise a step of Newton's method."""
        law, facts, units = self._law, self.spectrum, np.eye(len(w))
        held, masses = law.fluxes[law.time], law.jacobians[law.time]
        if not facts.is_direct:
            return w + self._by_mass(point, w, (amounts - held(point, w))[:, None])[:, 0]
        for i, j, usual in zip(facts.rows, facts.columns, facts.pivots.T, strict=True):
            pivot = masses(point, w := w * (1 - units[j]))[i, j]
            # A velocity falls to zero with the density (Kurganov and Petrova, 2007).
            least = VACUUM * np.abs(usual).max() * bool(np.ptp(usual))
            w += units[j] * (amounts - held(point, w))[i] * (pivot / (pivot * pivot + least**2))
        return w
