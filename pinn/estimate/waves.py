"""Plane waves that are added to the fields, so that the error is sought beyond a network's reach.

They are random Fourier features (Rahimi and Recht, 2007), with wavelengths spread evenly in the
logarithm, from the domain's width down to what so many can resolve.
"""

import math
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..analysis.checks import shortage
from ..core import clock
from ..core.arrays import Array
from ..core.precision import cast
from ..core.quick_compile import quickly_compiled
from ..core.trainable import Skeleton
from ..notation.expression import LAPLACIAN, Order
from ..spaces.space import Residuals
from ..system.objective import Objective
from ..system.sampling import Block
from ..system.setup import Setup
from ..system.state import State

COLUMNS, FEWEST = 256, 32  # for all the outputs together, and for each
TRIED = 64  # of which the longer half are held against a residual


class Waves(eqx.Module):
    """Each is amplitude × sin(vector · (point − middle) + phase)."""

    vectors: Any  # [wave, output, axis]
    middle: Any
    phases: Any  # [wave, output]
    amplitudes: Any

    @classmethod
    def of(cls, setup: Setup) -> "Waves":
        random = np.random.default_rng(0)
        problem, dimension = setup.problem, len(setup.problem.inputs)
        count, vectors = max(COLUMNS // len(problem.outputs), FEWEST), []
        for field in problem.fields:
            domain, axes = problem.domain_of(field.name), problem.axes[field.name]
            own = random.normal(size=(count, field.size, dimension)) * np.isin(
                range(dimension), axes
            )
            turns = np.geomspace(0.2, max(count ** (1 / len(axes)) / 3, 1), count)[:, None, None]
            own *= turns / np.linalg.norm(own, axis=2, keepdims=True)
            own = np.where(
                np.isin(range(dimension), [*problem.periodic[field.name]]), own.round(), own
            )
            vectors.append(2 * np.pi * own / (domain.upper - domain.lower))
        phases = random.uniform(0, 2 * np.pi, (count, len(problem.outputs)))
        # A wave would break the conditions that only the network holds.
        is_plain = all(space.holds_conditions == "no" for space in setup.spaces)
        sizes = setup.scales.scale * (is_plain or not shortage(setup.structure))
        found = cls(np.hstack(vectors), problem.domain.middle, phases, sizes + 0 * phases)
        return cast(found, setup.dtype)

    def jet(self, point: jax.Array, order: Order, space: Sequence[int]) -> jax.Array:
        """[wave, output]"""
        angles = self.vectors @ (point - self.middle) + self.phases
        if order == LAPLACIAN:
            return (
                -self.amplitudes
                * (self.vectors[..., np.array(space)] ** 2).sum(2)
                * jnp.sin(angles)
            )
        factor = math.prod(self.vectors[..., axis] for axis in order) * (-1) ** (len(order) // 2)
        return self.amplitudes * factor * (jnp.cos if len(order) % 2 else jnp.sin)(angles)

    def fields(self, coefficients: np.ndarray, points: np.ndarray) -> np.ndarray | float:
        """[point, output]"""
        if not coefficients.any():
            return 0.0
        sizes = np.asarray(self.amplitudes) * coefficients.reshape(self.phases.shape)
        return np.asarray(np.einsum("pwo,wo->po", self._sines(points), sizes))

    def share_of(self, residuals: Residuals) -> float:
        """Of their squares, that the longer waves can follow."""
        (points, weights, rows), step = residuals, max(self.phases.size // TRIED, 1)
        table = self._sines(points, np.s_[: len(self.phases) // 2 : step]).reshape(len(points), -1)
        basis = np.linalg.qr(table * weights[:, None])[0]
        return float(np.sum((basis.T @ rows) ** 2) / (np.sum(rows**2) or 1))

    def _sines(self, points: np.ndarray, chosen: slice = np.s_[:]) -> np.ndarray:
        vectors, phases = (np.asarray(own, float)[chosen] for own in (self.vectors, self.phases))
        return np.asarray(
            np.sin(np.tensordot(points - np.asarray(self.middle), vectors, (1, 2)) + phases)
        )

    def slopes(self, state: State, blocks: Sequence[Block]) -> np.ndarray:
        """[block, residual, coefficient]"""
        given = state.evaluator.objective, state.evaluator.skeleton, state.vector, self
        program = quickly_compiled(_slopes)
        return np.array([program(*given, block) for block in clock.checked(blocks)], float)


class _Sum(eqx.Module):
    """What an `Objective` needs of a model."""

    model: Any
    waves: Waves
    coefficients: jax.Array

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self.model.parameters)

    def jet(self, point: jax.Array, orders: Sequence[Order]) -> list[jax.Array]:
        space = getattr(self.model, "stacked", self.model).space
        added = (
            (self.waves.jet(point, order, space) * self.coefficients).sum(0) for order in orders
        )
        return [own + more for own, more in zip(self.model.jet(point, orders), added, strict=True)]


@jax.jit
def _slopes(
    objective: Objective, skeleton: Skeleton, vector: Array, waves: Waves, block: Block
) -> jax.Array:
    model, found = skeleton.rebuild(vector), []
    for g, (points, tags, weights) in enumerate(block):

        def rows(
            coefficients: jax.Array, point: jax.Array, tag: jax.Array, g: int = g
        ) -> jax.Array:
            return objective.at(g, _Sum(model, waves, coefficients), point, tag)  # type: ignore[arg-type]

        slopes = jax.vmap(jax.jacrev(rows), (None, 0, 0))(0 * waves.phases, points, tags)
        found.append((slopes * weights[:, None, None, None]).reshape(-1, waves.phases.size))
    return jnp.concatenate(found)
