"""The loss on a batch that is drawn on the device, for use inside compiled code."""

from typing import Any

import jax
import jax.numpy as jnp

from .model import Model
from .objective import Block, Objective
from .sampling import Batch, Plan, device_uniforms, residual_evidence
from .trainable import Skeleton


def device_batch(objective: Objective, model: Model, plan: Plan, key: jax.Array) -> Batch:
    """Adaptive sampling has no memory here, so it surveys the residual first."""
    dtype = objective.weights[0].dtype
    if plan.sampler.adaptive:
        key, first = jax.random.split(key)
        sample = plan.draw(device_uniforms(first, dtype))
        arrays, skeleton = Skeleton.of(model)
        still = skeleton.join(jax.lax.stop_gradient(arrays))
        residuals = jax.lax.map(lambda block: objective.residuals(still, block), sample.batch)
        plan = plan.adapted(residual_evidence(sample, residuals))
    return plan.draw(device_uniforms(key, dtype)).batch


def batch_loss(objective: Objective, model: Model, batch: Batch) -> jax.Array:
    """Differentiating this takes the gradient block by block, as `batch_gradient` does."""
    arrays, skeleton = Skeleton.of(model)

    @jax.custom_jvp
    def total(arrays: list[jax.Array], context: Any) -> jax.Array:
        objective, skeleton, batch = context
        model = skeleton.join(arrays)
        return jax.lax.map(lambda block: objective.squares(model, block), batch).sum()

    @total.defjvp
    def _(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
        arrays, (objective, skeleton, batch) = primals
        loss, slopes = batch_gradient(objective, skeleton, arrays, batch)
        changes = [
            jnp.vdot(slope, tangent) for slope, tangent in zip(slopes, tangents[0], strict=True)
        ]
        return loss, sum(changes, jnp.zeros_like(loss))

    return total(arrays, (objective, skeleton, batch))


def batch_gradient(
    objective: Objective, skeleton: Skeleton, arrays: list[jax.Array], batch: Batch
) -> tuple[jax.Array, list[jax.Array]]:
    """Summed block by block, so that a block's work stays in the cache and memory stays flat."""

    def loss(arrays: list[jax.Array], block: Block) -> jax.Array:
        return objective.squares(skeleton.join(arrays), block).sum()

    def add(total: Any, block: Block) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, jax.value_and_grad(loss)(arrays, block)), None

    nothing = (jnp.zeros((), objective.weights[0].dtype), [jnp.zeros_like(a) for a in arrays])
    return jax.lax.scan(add, nothing, batch)[0]
