"""Parameters that terms receive as their value at the point, and sums of waves as such."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import ProblemError
from .laws import arrays_of


class AtPoint(eqx.Module):
    """A function of some coordinates, which stands for its value."""

    of: tuple[str, ...] = eqx.field(static=True)
    function: Callable[..., Any]  # takes them in that order

    def __call__(self, *values: Any) -> Any:
        return self.function(*values)


class Waves(eqx.Module):
    """A member of a `RandomFunction`: a sum of products of a cosine or sine along each axis.

    It is called with its coordinates, in order or by name. They broadcast, and JAX can trace them.
    """

    of: tuple[str, ...] = eqx.field(static=True)
    origins: np.ndarray  # by axis
    steps: np.ndarray  # the lowest wavenumber
    weights: np.ndarray  # along each axis: a constant, n cosines and n sines

    def __call__(self, /, *values: ArrayLike, **named: ArrayLike) -> Any:
        given = dict(zip(self.of, values, strict=False)) | named
        if set(given) != set(self.of) or len(values) + len(named) != len(self.of):
            raise ProblemError(f"This function takes {', '.join(self.of)}. Give each once.")
        leaves = jax.tree.leaves((given, self))
        xp = jnp if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves) else np
        *rest, last = self._along([xp.asarray(given[name]) for name in self.of], xp)
        found = xp.tensordot(last, xp.asarray(self.weights), (-1, -1))
        for count, table in reversed(list(enumerate(rest))):
            found = (found * table.reshape(*table.shape[:-1], *[1] * count, -1)).sum(axis=-1)
        return found

    def table(self, points: np.ndarray) -> np.ndarray:
        """[point, flat weight], at points [point, axis]."""

        def times(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            return (a[:, :, None] * b[:, None]).reshape(len(points), -1)

        return functools.reduce(times, self._along(list(points.T), np))

    def with_weights(self, weights: np.ndarray) -> "Waves":
        return Waves(self.of, self.origins, self.steps, weights.reshape(self.weights.shape))

    def is_like(self, other: object) -> bool:
        """Whether that is a sum of the same waves."""
        if not isinstance(other, Waves) or other.weights.shape != self.weights.shape:
            return False
        pairs = zip(arrays_of(self)[:2], arrays_of(other), strict=False)
        return self.of == other.of and all(np.array_equal(a, b) for a, b in pairs)

    def _along(self, values: Sequence[Any], xp: Any) -> list[Any]:
        tables = []
        for axis, count in enumerate(self.weights.shape):
            phases = (values[axis] - self.origins[axis]) * self.steps[axis]
            angles = phases[..., None] * np.arange(count // 2 + 1.0)
            tables.append(xp.concatenate([xp.cos(angles), xp.sin(angles[..., 1:])], axis=-1))
        return tables

    def __repr__(self) -> str:
        return f"<a function of {', '.join(self.of)}: {self.weights.size} waves>"
