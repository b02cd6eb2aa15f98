"""The compiled programs of Gauss–Newton: residuals and their Jacobian on one block of points."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from ..core.arrays import Array
from ..core.devices import on_cpu
from ..core.quick_compile import quick_at_first, spend
from ..core.trainable import Skeleton
from .objective import Objective
from .sampling import Block


@jax.jit
def block_residuals(objective: Objective, skeleton: Skeleton, vector: Array, block: Block) -> Array:
    residuals = objective.residuals(skeleton.rebuild(vector), block)
    return jnp.concatenate([residual.ravel() for residual in residuals])


@jax.jit
def block_transpose(
    objective: Objective, skeleton: Skeleton, vector: Array, pair: tuple[Block, Array]
) -> Array:
    """Jᵀ times some rows, for a pair of a block and those rows."""
    block, rows = pair
    return jax.vjp(lambda v: block_residuals(objective, skeleton, v, block), vector)[1](rows)[0]


def block_jacobian(
    objective: Objective,
    skeleton: Skeleton,
    vector: Array,
    block: Block,
    spare: Array | None = None,
) -> Array:
    """On the host if the device is a CPU, and then written over a `spare` one, if given."""
    if not on_cpu():
        return device_jacobian(objective, skeleton, vector, block)
    groups = quick_at_first(_tiles)(objective, skeleton, vector, block)
    # XLA would take longer to reshape and join the tiles than to compute them.
    rows = [[_as_matrix(np.asarray(tile)) for tile in tiles] for tiles in groups]
    ends = np.cumsum([len(row[0]) for row in rows])
    matrix = np.empty((ends[-1], vector.size), vector.dtype) if spare is None else spare
    for row, part in zip(rows, np.split(matrix, ends[:-1]), strict=True):
        np.concatenate(row, axis=1, out=part)
    spend(matrix.size)
    return matrix


@jax.jit
def device_jacobian(objective: Objective, skeleton: Skeleton, vector: Array, block: Block) -> Array:
    return jnp.block(jax.tree.map(_as_matrix, _tiles(objective, skeleton, vector, block)))


@jax.jit
def _tiles(
    objective: Objective, skeleton: Skeleton, vector: Array, block: Block
) -> list[list[jax.Array]]:
    """The Jacobian [point, row, ...], by group and array of weights.

    A row involves one point, so reverse mode under `vmap` is cheap.
    """

    def rows(g: int, point: jax.Array, tag: jax.Array, weight: jax.Array) -> list[jax.Array]:
        def residual(arrays: list[jax.Array]) -> jax.Array:
            return objective.at(g, skeleton.join(arrays), point, tag) * weight

        return jax.jacrev(residual)(skeleton.split(vector))

    return [jax.vmap(functools.partial(rows, g))(*points) for g, points in enumerate(block)]


def _as_matrix(tile: Array) -> Array:
    return tile.reshape(tile.shape[0] * tile.shape[1], -1)
