"""The method of lines: a grid supplies the jets, which leaves an implicit system in time."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..core.arrays import Array
from ..notation.expression import Expression
from ..problem.lowering import Layout
from .evolution import Evolution, derivatives
from .grids import Grid


class Block(eqx.Module):
    """An expression, collocated at some points."""

    expression: Expression
    levels: tuple[int, ...] = eqx.field(static=True)  # of each entry of the jet
    points: np.ndarray
    tags: np.ndarray
    matrices: list[np.ndarray]  # for each entry of the jet, [point, output, state]


class Lines(eqx.Module):
    """F(progress, y) = 0, where y[level, state] holds a state and its derivatives in progress.

    Boundary conditions are rows of F like any other, so they may be nonlinear or vary in time.
    """

    layout: Layout = eqx.field(static=True)
    levels: int = eqx.field(static=True)
    blocks: list[Block]
    parameters: dict[str, Any]
    heading: np.ndarray  # how a point moves with progress
    values: np.ndarray  # [point, output, state], at the equations' points
    orders: np.ndarray  # in time, by output
    state_orders: np.ndarray  # the same, for each coefficient

    @classmethod
    def of(cls, evolution: Evolution, grid: Grid) -> "Lines":
        problem, span = evolution.problem, evolution.span
        inside = grid.rule()[0]
        places = [(evolution.equations, inside, 0 * evolution.points(inside)), *evolution.sides]
        blocks = []
        for expression, x, tags in places:
            orders = derivatives(expression, evolution.time, evolution.space)
            matrices = [grid.matrix(x, across) / span**level for level, across in orders]
            levels = tuple(level for level, _ in orders)
            blocks.append(Block(expression, levels, evolution.points(x), tags, matrices))
        return cls(
            Layout.of(problem),
            1 + max(level for block in blocks for level in block.levels),
            blocks,
            problem.values,
            span * np.eye(len(problem.inputs))[evolution.time],
            grid.matrix(inside),
            evolution.time_orders,
            np.repeat(evolution.time_orders, grid.sizes),
        )

    def residual(self, progress: jax.Array, y: jax.Array, change: jax.Array) -> jax.Array:
        """At y + change. They are differentiated apart, so that y's rounding stays the same."""
        parts = []
        for block in self.blocks:
            jets = _jets(block, y) + _jets(block, change)
            rows = jax.vmap(self._rows, (None, None, 0, 0, 0))
            parts.append(rows(block, progress, block.points, block.tags, jets).ravel())
        return jnp.concatenate(parts)

    def jacobian(self, progress: jax.Array, y: jax.Array) -> jax.Array:
        """[level, row, state]"""
        parts = []
        for block in self.blocks:
            by_jet = jax.vmap(jax.jacfwd(self._rows, 4), (None, None, 0, 0, 0))
            slopes = by_jet(block, progress, block.points, block.tags, _jets(block, y))
            slopes = jnp.where(jnp.isfinite(slopes), slopes, 0)  # such as a square root's at zero
            sums = [jnp.zeros((*slopes.shape[:2], y.shape[1]))] * self.levels
            for i, (level, matrix) in enumerate(zip(block.levels, block.matrices, strict=True)):
                sums[level] += slopes[:, :, i] @ matrix
            parts.append(jnp.stack(sums).reshape(self.levels, -1, y.shape[1]))
        return jnp.concatenate(parts, axis=1)

    def _rows(
        self, block: Block, progress: Array, point: Array, tag: Array, jet: Array
    ) -> jax.Array:
        point = point + progress * self.heading
        return self.layout.rows(block.expression, point, tag, self.parameters, [jet])


def _jets(block: Block, y: jax.Array) -> jax.Array:
    pairs = zip(block.levels, block.matrices, strict=True)
    return jnp.stack([matrix @ y[level] for level, matrix in pairs], axis=1)
