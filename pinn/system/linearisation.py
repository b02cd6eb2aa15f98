"""The residuals as a linear function of a change of the weights: r + Jδ.

Training's step, the error estimate, the error bars and the null space are all least-squares
solutions with J, and all come from here. Each form writes δ = Bc, and factors a square matrix for
the coefficients c by Cholesky's method. That squares the condition number, so changes that move the
residuals less than about 1e-8 as much as the strongest are held back by the damping. See Björck,
*Numerical Methods for Least Squares Problems* (1996), chapter 2.

Residuals are [piece, ..., row], to match the pieces of J; see `core.least_squares`.
"""

import abc
import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import equinox as eqx
import numpy as np
import scipy.linalg

from ..core import least_squares
from ..core.arrays import Array
from ..core.devices import on_cpu
from ..core.memory import device_memory
from ..core.precision import precision


class Room(NamedTuple):
    side: int  # of a matrix to factor
    kept: int  # entries of a Jacobian that is kept to save differentiating again
    entries: int  # of one that the kernel form cannot do without
    sketch: int  # columns


def room() -> Room:
    if on_cpu():
        return Room(12_000, 2**24, 2**28, 3000)
    # Factoring holds about four matrices, which get half of the memory. The kernel form holds J
    # twice, in a third. On a large card the limit is the time of a step.
    numbers = device_memory() // 8
    side = min(20_000, math.isqrt(numbers // 8))
    return Room(side, min(2**28, numbers // 16), min(2**30, numbers // 6), side // 2)


class Linearisation(eqx.Module):
    """J at one state. All but `damped` and `image` need the factor that `damped` makes."""

    matrix: Array
    pieces: list[Array]  # of J; none if it is too large to keep, and then `transpose` applies Jᵀ
    transpose: Callable[[Array], Array] | None = eqx.field(static=True, default=None, kw_only=True)
    damping: Array | float = eqx.field(default=0.0, kw_only=True)
    factor: Array | None = eqx.field(default=None, kw_only=True)

    @abc.abstractmethod
    def slope(self, rows: Array) -> Array:
        """The right-hand side for these residuals."""

    @abc.abstractmethod
    def expand(self, coefficients: Array) -> Array:
        """The change of the weights."""

    def damped(self, damping: Array | float) -> Self:
        """Factored, to minimise ‖r + Jδ‖² + damping ‖δ‖². See `is_factored`."""
        factor = least_squares.cholesky(self.matrix, damping)
        return dataclasses.replace(self, damping=damping, factor=factor)

    @property
    def is_factored(self) -> Array:
        """False if rounding has left the damped matrix indefinite."""
        return self._factor.__array_namespace__().isfinite(self._factor[-1, -1])

    def corrected(self, coefficients: Array, rows: Array) -> Array:
        """Better coefficients, given the residuals that these left."""
        return coefficients - self._solve(self.slope(rows) + self.damping * coefficients)

    def step(self, rows: Array) -> Array:
        """The change of the weights that best cancels these residuals."""
        return self.expand(-self._solve(self.slope(rows)))

    def image(self, change: Array) -> list[Array]:
        """Jδ, by piece."""
        return [least_squares.times(piece, change) for piece in self.pieces]

    @property
    def _factor(self) -> Array:
        assert self.factor is not None
        return self.factor

    def _solve(self, slope: Array) -> Array:
        return least_squares.inverse_times(self._factor, slope)

    def _transposed(self, rows: Array) -> Array:
        if self.pieces or self.transpose is None:
            return least_squares.transposed_times(self.pieces, rows)
        return self.transpose(rows)


class Gram(Linearisation):
    """The normal equations: the matrix is JᵀJ, and the coefficients are the change itself."""

    def slope(self, rows: Array) -> Array:
        return self._transposed(rows)

    def expand(self, coefficients: Array) -> Array:
        return coefficients

    def leverages(self, noise: np.ndarray, pieces: Iterable[Array]) -> list[Array]:
        """How far the fit rests on each row, up to a factor, from some vectors of white noise.

        This is the randomised estimate of Drineas et al. (2012).
        """
        probes = [least_squares.root_inverse_times(self._factor, z) for z in noise]
        squares = ([least_squares.times(piece, z) ** 2 for z in probes] for piece in pieces)
        return [functools.reduce(operator.add, each) for each in squares]


class Kernel(Linearisation):
    """For fewer rows than weights: the matrix is JJᵀ, and the coefficients weigh the rows of J."""

    def slope(self, rows: Array) -> Array:
        return rows.ravel()

    def expand(self, coefficients: Array) -> Array:
        return self._transposed(coefficients.reshape(len(self.pieces), *self.pieces[0].shape[:-1]))


class Sketch(Linearisation):
    """Each coefficient moves a group of weights, with random signs, so a step gains less.

    This is the count sketch of Clarkson and Woodruff (2013).
    """

    signs: Array

    def slope(self, rows: Array) -> Array:
        return _folded(self._transposed(rows), self.signs, len(self.matrix))

    def expand(self, coefficients: Array) -> Array:
        return coefficients[np.arange(len(self.signs)) % len(coefficients)] * self.signs


class Selection(Linearisation):
    """The normal equations for some of the weights, whose columns alone the pieces hold."""

    is_kept: np.ndarray  # by weight

    @classmethod
    def of(cls, pieces: Iterable[Array], is_kept: np.ndarray) -> "Selection":
        """In float64, whatever the precision of the pieces."""
        columns = np.flatnonzero(is_kept)
        kept = [piece if is_kept.all() else piece.take(columns, axis=1) for piece in pieces]
        with precision("float64"):
            kept = [piece if piece.dtype == float else piece.astype(float) for piece in kept]
            return cls(least_squares.gram(kept), kept, is_kept)

    def slope(self, rows: Array) -> Array:
        return self._transposed(rows)

    def expand(self, coefficients: Array) -> np.ndarray:
        change = np.zeros(len(self.is_kept))
        change[self.is_kept] = coefficients
        return change

    def image(self, change: Array) -> list[Array]:
        return super().image(change[self.is_kept])

    def step_for(self, slope: np.ndarray) -> np.ndarray:
        """The `step` for residuals of which only Jᵀr is known, by all the weights."""
        return self.expand(-self._solve(slope[self.is_kept]))

    def adjoint(self, gradient: np.ndarray) -> list[Array]:
        """How much a quantity, with this gradient by the weights, loses in a step per residual."""
        return super().image(self._solve(gradient[self.is_kept]))

    def extended(self, columns: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """With further columns [piece, row, column], for the residuals that a step has left: their
        coefficients, the change of the weights that goes with those, and what is left then.
        """
        matrix, factor = np.vstack(self.pieces), np.asarray(self._factor)
        sizes = np.linalg.norm(columns := columns.reshape(len(matrix), -1), axis=0)
        units = np.linalg.norm(matrix) / math.sqrt(len(factor)) / np.where(sizes > 0, sizes, np.inf)
        columns = columns * units
        taken = scipy.linalg.cho_solve((factor, True), matrix.T @ columns, check_finite=False)
        rest, root = columns - matrix @ taken, math.sqrt(self.damping)
        damped = np.nan_to_num(np.vstack([rest, root * taken, root * np.eye(len(units))]))
        side = np.nan_to_num(np.pad(-rows.ravel(), (0, len(damped) - rows.size)))
        upper = scipy.linalg.qr(np.column_stack([damped, side]), mode="r")[0][: len(units)]
        found = scipy.linalg.solve_triangular(upper[:, :-1], upper[:, -1])
        return found * units, self.expand(-taken @ found), rows + (rest @ found).reshape(rows.shape)

    def null_vector(self, random: np.random.Generator) -> np.ndarray:
        """A random change of the kind that only damping holds back, worth a unit of residual."""
        white = random.normal(size=len(self.matrix))
        noise = least_squares.root_inverse_times(self._factor, white)
        return self.expand(self.damping * self._solve(noise))


def form_for(rows: int, weights: int) -> type[Linearisation]:
    """Forming and factoring a matrix cost least on the smaller side of J."""
    if rows < weights and rows <= room().side and rows * weights <= room().entries:
        return Kernel
    return Gram if weights <= room().side else Sketch


def linearise(
    pieces: Iterable[Array], rows: int, weights: int, random: np.random.Generator
) -> Linearisation:
    """In the cheapest form that fits in memory."""
    form = form_for(rows, weights)
    kept = list(pieces) if form is Kernel or rows * weights <= room().kept else []
    if form is Kernel:
        return Kernel(least_squares.kernel(kept), kept)
    if form is Gram:
        return Gram(least_squares.gram(kept or pieces), kept)
    signs = random.choice(np.array([-1, 1], "int8"), weights)
    folded = (_folded(piece, signs, room().sketch) for piece in kept or pieces)
    return Sketch(least_squares.gram(folded), kept, signs)


def _folded(array: Array, signs: Array, size: int) -> Array:
    """Sums every so many columns, signed."""
    xp = array.__array_namespace__()
    signed = array * signs
    whole = len(signs) // size * size
    total = signed[..., :whole].reshape(*array.shape[:-1], -1, size).sum(axis=-2)
    rest = len(signs) - whole
    return xp.concatenate([total[..., :rest] + signed[..., whole:], total[..., rest:]], axis=-1)
