"""Optimisers that need only the gradient: any of Optax's, many steps to a dispatch."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...core.devices import Devices
from ...core.errors import require_count
from ...core.trainable import Skeleton
from ...system.batch_loss import batch_gradient, batch_loss
from ...system.evaluator import Evaluator
from ...system.objective import Objective
from ...system.sampling import Batch, Plan, device_uniforms, host_uniforms
from . import broyden
from .base import Limit, Optimizer, Round, Trainer

if TYPE_CHECKING:
    import optax  # slow to import, so that waits for its first use

ROUND = 250
SECONDS = 1.0  # the longest dispatch, so that Ctrl-C and max_time are heard


@dataclasses.dataclass(frozen=True)
class Gradient(Optimizer):
    """An Optax transformation."""

    transformation: "optax.GradientTransformation"

    def start(self, random: np.random.Generator) -> Trainer:
        return _Trainer(_Method(self.transformation, False), random)


@dataclasses.dataclass(frozen=True)
class LBFGS(Optimizer):
    """Limited-memory BFGS with a line search, remembering `memory` steps since the last redraw."""

    memory: int = 50

    def __post_init__(self) -> None:
        require_count("LBFGS: memory", self.memory)

    def start(self, random: np.random.Generator) -> Trainer:
        return _Trainer(_Method(_lbfgs(self.memory), True), random)


@dataclasses.dataclass(frozen=True)
class SSBroyden(Optimizer):
    """The self-scaled Broyden method: a dense quasi-Newton matrix, for up to 10,000 weights."""

    def start(self, random: np.random.Generator) -> Trainer:
        return _Trainer(_Method(broyden.self_scaled_broyden(), True, broyden.carried_over), random)


@functools.cache  # the same object finds its compiled code again
def _lbfgs(memory: int) -> "optax.GradientTransformation":
    import optax

    return optax.lbfgs(memory_size=memory)


class _Method(NamedTuple):
    transformation: "optax.GradientTransformation"
    searches: bool  # its state holds the loss and curvature on the present points
    carried_over: Callable[[Any, Any], Any] | None = None  # from (fresh, old) states, at a redraw
    devices: Devices = Devices()

    def period(self, plan: Plan) -> int:
        return plan.sampler.period(4 * ROUND if self.searches else 1)


class _Carry(NamedTuple):
    arrays: list[jax.Array]
    state: Any
    batch: Batch
    loss: Any


class _Trainer(Trainer):
    def __init__(self, method: _Method, random: np.random.Generator) -> None:
        self._method, self._random = method, random
        self._seed = random.integers(2**32, size=2, dtype="uint32")
        self._carry: _Carry | None = None
        self._step = 0
        self._length = 1.0  # of each update, against what the transformation asks for
        self._dispatch = 1

    def retreat(self) -> None:
        self._carry, self._length = None, self._length / 4

    def advance(self, evaluator: Evaluator, vector: np.ndarray, limit: Limit) -> Round:
        skeleton, plan, devices = evaluator.skeleton, evaluator.plan, limit.devices
        self._method = self._method._replace(devices=devices)
        arrays = devices.shared(skeleton.split(vector))
        if self._carry is None:
            batch: Batch = ()  # points that serve one step are not kept
            if self._method.period(plan) > 1:
                batch = plan.draw(host_uniforms(self._random, vector.dtype)).batch
            state = _start(self._method, arrays)
            self._carry = _Carry(arrays, state, batch, np.zeros((), vector.dtype))
        carry = devices.shared(self._carry._replace(arrays=arrays))
        fixed = devices.shared((evaluator.objective, skeleton, plan, self._seed))
        first, end = self._step, self._step + min(ROUND, limit.steps)
        while self._step < end and (self._step == first or limit.seconds > 0):
            # Points depend on the step's number alone, so the length of a dispatch changes nothing.
            count, begun = min(self._dispatch, end - self._step), time.perf_counter()
            span = np.array([self._step, self._step + count], "int32")
            length = np.asarray(self._length, vector.dtype)
            carry = jax.block_until_ready(_run(self._method, *fixed, length, span, carry))
            self._step += count
            rate = devices.agreed(count / (time.perf_counter() - begun))
            self._dispatch = max(1, math.floor(rate * min(SECONDS, limit.seconds)))
        self._carry = carry
        vector = np.concatenate([np.asarray(array).ravel() for array in carry.arrays])
        return Round(vector, self._step - first, float(carry.loss))


@functools.partial(jax.jit, static_argnums=0)
def _start(method: _Method, arrays: list[jax.Array]) -> Any:
    # Without weak types, which would change after a step and compile the loop again.
    return jax.tree.map(lambda x: jnp.asarray(x, x.dtype), method.transformation.init(arrays))


@functools.partial(jax.jit, static_argnums=0)
def _run(
    method: _Method,
    objective: Objective,
    skeleton: Skeleton,
    plan: Plan,
    seed: jax.Array,
    length: jax.Array,
    span: jax.Array,
    carry: _Carry,
) -> _Carry:
    import optax

    transformation = optax.with_extra_args_support(method.transformation)
    key, period = jax.random.wrap_key_data(seed, impl="threefry2x32"), method.period(plan)

    def redraw(number: jax.Array, carry: _Carry) -> _Carry:
        batch = plan.draw(device_uniforms(jax.random.fold_in(key, number), length.dtype)).batch
        state = _start(method, carry.arrays) if method.searches else carry.state
        state = method.carried_over(state, carry.state) if method.carried_over else state
        return carry._replace(batch=batch, state=state)

    def step(number: jax.Array, carry: _Carry) -> _Carry:
        if period == 1:
            carry = redraw(number, carry)
        else:
            carry = jax.lax.cond(number % period == 0, redraw, lambda _, c: c, number, carry)

        def loss_of(arrays: list[jax.Array]) -> jax.Array:
            return batch_loss(objective, skeleton.join(arrays), carry.batch, method.devices)

        if method.searches:
            loss, slopes = optax.value_and_grad_from_state(loss_of)(carry.arrays, state=carry.state)
        else:
            noise = jax.random.fold_in(jax.random.fold_in(key, 2**32 - 1), number)
            loss, slopes = batch_gradient(
                objective, skeleton, carry.arrays, carry.batch, noise, method.devices
            )
        updates, state = transformation.update(
            slopes, carry.state, carry.arrays, value=loss, grad=slopes, value_fn=loss_of
        )
        updates = updates if method.searches else [length * update for update in updates]
        # After a NaN the weights stay as they were, so that they show which term caused it.
        loss = loss + 0 * (carry.loss + sum(update.sum() for update in updates))
        updates = [jnp.where(jnp.isfinite(loss), update, 0) for update in updates]
        batch = () if period == 1 else carry.batch
        return _Carry(optax.apply_updates(carry.arrays, updates), state, batch, loss)

    return method.devices.shared(jax.lax.fori_loop(span[0], span[1], step, carry))
