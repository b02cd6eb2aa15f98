"""The loss on a batch that is drawn on the device, for use inside compiled code."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ..core.devices import Devices, on_cpu
from ..core.memory import device_memory
from ..core.precision import precision
from ..core.trainable import Skeleton
from ..notation.expression import LAPLACIAN, Expression
from ..notation.jets.sampled import DIRECTIONS, MOST_EXACT, Sampled
from ..spaces.model import Model
from .objective import Objective
from .sampling import Batch, Plan, Points, device_uniforms, residual_evidence

CPU_CHUNK, DEVICE_CHUNK = 2**18, 2**28  # bytes of one layer's values and derivatives
LEAST_CHUNK = 8  # points
ALONE = Devices()


def device_batch(objective: Objective, model: Model, plan: Plan, key: jax.Array) -> Batch:
    """Adaptive sampling has no memory here, so it looks at the residual first."""
    dtype = objective.weights[0].dtype
    if plan.sampler.adaptive:
        key, first = jax.random.split(key)
        sample = plan.draw(device_uniforms(first, dtype))
        arrays, skeleton = Skeleton.of(model)
        still = skeleton.join(jax.lax.stop_gradient(arrays))
        residuals = jax.lax.map(lambda block: objective.residuals(still, block), sample.batch)
        plan = plan.adapted(residual_evidence(sample, residuals))
    return plan.draw(device_uniforms(key, dtype)).batch


def batch_loss(
    objective: Objective, model: Model, batch: Batch, devices: Devices = ALONE
) -> jax.Array:
    """Differentiating this takes the gradient chunk by chunk, as `batch_gradient` does."""
    arrays, skeleton = Skeleton.of(model)

    @jax.custom_jvp
    def total(arrays: list[jax.Array], context: Any) -> jax.Array:
        objective, skeleton, batch = context
        model = skeleton.join(arrays)
        sizes = _chunk_sizes(objective, arrays, model.space, batch, False)

        def squares(g: int, chunk: Points, _: jax.Array) -> jax.Array:
            return (_rows(objective, g, model, chunk) ** 2).sum()

        return _shared_sum(
            squares, batch, sizes, jnp.zeros((), objective.weights[0].dtype), devices
        )

    @total.defjvp
    @precision(objective.weights[0].dtype.name)  # JAX may call this after the caller's has ended
    def _(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
        arrays, (objective, skeleton, batch) = primals
        loss, slopes = batch_gradient(objective, skeleton, arrays, batch, devices=devices)
        changes = [
            jnp.vdot(slope, tangent) for slope, tangent in zip(slopes, tangents[0], strict=True)
        ]
        return loss, sum(changes, jnp.zeros_like(loss))

    return total(arrays, (objective, skeleton, batch))


def batch_gradient(
    objective: Objective,
    skeleton: Skeleton,
    arrays: list[jax.Array],
    batch: Batch,
    key: jax.Array | None = None,
    devices: Devices = ALONE,
) -> tuple[jax.Array, list[jax.Array]]:
    """The loss and its gradient; given a key, in very many dimensions, unbiased estimates."""
    space = skeleton.join(arrays).space

    def loss(arrays: list[jax.Array], g: int, chunk: Points, number: jax.Array) -> jax.Array:
        model = skeleton.join(arrays)
        if key is None or not _is_sampled(objective.expressions[g], space):
            return (_rows(objective, g, model, chunk) ** 2).sum()

        def estimate(key: jax.Array) -> jax.Array:
            return _rows(objective, g, Sampled.of(model, chunk.points, key), chunk)

        keys = jax.random.split(jax.random.fold_in(key, number * len(batch) + g))
        first, second = jax.vmap(estimate)(keys)
        return (first * second).sum()

    sizes = _chunk_sizes(objective, arrays, space, batch, key is not None)
    nothing = (jnp.zeros((), objective.weights[0].dtype), [jnp.zeros_like(a) for a in arrays])
    term = functools.partial(jax.value_and_grad(loss), arrays)
    return _shared_sum(term, batch, sizes, nothing, devices)


def _rows(objective: Objective, g: int, model: Any, chunk: Points) -> jax.Array:
    at = functools.partial(objective.at, g, model)
    return jax.vmap(at)(chunk.points, chunk.tags) * chunk.weights[:, None]


def _is_sampled(expression: Expression, space: Sequence[int]) -> bool:
    return len(space) > MOST_EXACT and LAPLACIAN in expression.orders


def _chunk_sizes(
    objective: Objective, arrays: list[jax.Array], space: Sequence[int], batch: Batch, noisy: bool
) -> list[int]:
    """By group, the most points whose derivatives in one layer fit a chunk."""
    width = max((len(array) for array in arrays if array.ndim == 2), default=16)
    chunk = CPU_CHUNK if on_cpu() else min(DEVICE_CHUNK, device_memory() // 64)
    room = chunk // (width * batch[0].weights.dtype.itemsize)
    sizes = []
    for expression in objective.expressions:
        axes = 4 * DIRECTIONS if noisy and _is_sampled(expression, space) else len(space)
        orders = (1 + axes if order == LAPLACIAN else len(order) for order in expression.orders)
        sizes.append(max(LEAST_CHUNK, room // ((1 + sum(orders)) * max(expression.count, 1))))
    return sizes


def _shared_sum(
    term: Callable[..., Any], batch: Batch, sizes: Sequence[int], zero: Any, devices: Devices
) -> Any:
    """`_summed`, with the points dealt out, so that only each device's total is communicated."""
    if devices.mesh is None:
        return _summed(term, batch, sizes, zero)

    def share(batch: Batch, device: jax.Array) -> Any:
        def own(g: int, chunk: Points, number: jax.Array) -> Any:
            return term(g, chunk, number * devices.count + device)

        return _summed(own, batch, sizes, zero)

    singly = jax.tree.map(lambda a: a.reshape(a.shape[0] * a.shape[1], 1, *a.shape[2:]), batch)
    totals = jax.vmap(share, (1, 0))(devices.dealt(singly), jnp.arange(devices.count))
    return jax.tree.map(lambda total: total.sum(axis=0), devices.split(totals))


def _summed(term: Callable[..., Any], batch: Batch, sizes: Sequence[int], total: Any) -> Any:
    """Adds up `term(group, chunk, number)`, so that work stays in the cache and memory is flat."""

    def add(g: int, points: Points, size: int, total: Any, number: jax.Array) -> tuple[Any, None]:
        # The last chunk reaches back into the one before, whose points then have no weight.
        start = jnp.minimum(number * size, len(points.weights) - size)
        chunk = Points(*(jax.lax.dynamic_slice_in_dim(array, start, size) for array in points))
        chunk = chunk._replace(weights=chunk.weights * (start + jnp.arange(size) >= number * size))
        return jax.tree.map(jnp.add, total, term(g, chunk, number)), None

    for g, (blocks, most) in enumerate(zip(batch, sizes, strict=True)):
        count = blocks.weights.size
        points = Points(*(array.reshape(count, *array.shape[2:]) for array in blocks))
        chunks = math.ceil(count / most)
        step = functools.partial(add, g, points, math.ceil(count / chunks))
        total = jax.lax.scan(step, total, jnp.arange(chunks))[0]
    return total
