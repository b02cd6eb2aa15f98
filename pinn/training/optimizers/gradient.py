"""Optimisers that need only the gradient: any of Optax's, many steps to a dispatch."""

import abc
import dataclasses
import functools
import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...core import clock
from ...core.arrays import Array
from ...core.devices import Devices
from ...core.errors import require_count
from ...core.trainable import Skeleton
from ...spaces.model import Model
from ...system.batch_loss import batch_gradient, batch_loss
from ...system.evaluator import Evaluator
from ...system.objective import Objective
from ...system.sampling import Batch, Plan, Sampler, device_uniforms, host_uniforms
from ...system.setup import Setup
from ...system.state import gradient_plan
from . import broyden, conventions
from .base import Limit, Optimizer, Round

if TYPE_CHECKING:
    import optax  # slow to import, so that waits for its first use

ROUND = 250
SECONDS = 1.0  # the longest dispatch, so that Ctrl-C and max_time are heard


class GradientMemory(NamedTuple):
    seed: np.ndarray
    step: int = 0
    length: float = 1.0  # of each update, against what the transformation asks for
    dispatch: int = 1  # steps
    carry: "Carry | None" = None  # with the transformation's state as a list of its leaves


class _Method(NamedTuple):
    transformation: "optax.GradientTransformation"
    searches: bool  # its state holds the loss and curvature on the present points
    carried_over: Callable[[Any, Any], Any] | None = None  # from (fresh, old) states, at a redraw
    devices: Devices = Devices()

    def period(self, plan: Plan) -> int:
        return plan.sampler.period(4 * ROUND if self.searches else 1)


class Carry(NamedTuple):
    arrays: list[jax.Array]  # where the gradient is taken, which may not be the answer
    state: "optax.OptState"
    batch: Batch
    loss: Array


class FirstOrder(Optimizer[GradientMemory]):
    @property
    @abc.abstractmethod
    def _method(self) -> _Method: ...

    def init(self, random: np.random.Generator) -> GradientMemory:
        return GradientMemory(random.integers(2**32, size=2, dtype="uint32"))

    def retreat(self, memory: GradientMemory) -> GradientMemory:
        return memory._replace(carry=None, length=memory.length / 4)

    def plan(self, setup: Setup, sampler: Sampler, model: Model) -> Plan:
        return gradient_plan(setup, sampler, model)

    def check(self, weights: int) -> None:
        pass

    def advance(
        self,
        memory: GradientMemory,
        evaluator: Evaluator,
        vector: np.ndarray,
        limit: Limit,
        random: np.random.Generator,
    ) -> tuple[Round, GradientMemory]:
        seed, first, length, dispatch, carry = memory
        plan, devices, dtype = evaluator.plan, limit.devices, vector.dtype
        method = self._method._replace(devices=devices)
        if carry is None:
            batch: Batch = ()  # points that serve one step are not kept
            if method.period(plan) > 1:
                batch = plan.draw(host_uniforms(random, dtype)).batch
            arrays = devices.shared(evaluator.skeleton.split(vector))
            carry = Carry(arrays, _start(method, arrays), batch, np.zeros((), dtype))
        else:
            structure = jax.tree.structure(_start.eval_shape(method, carry.arrays))
            carry = carry._replace(state=jax.tree.unflatten(structure, carry.state))
        carry = devices.shared(carry)
        fixed = devices.shared((evaluator.objective, evaluator.skeleton, plan, seed))
        step, end = first, first + min(ROUND, limit.steps)
        while step < end and (step == first or limit.seconds > 0):
            # Points depend on the step's number alone, so the length of a dispatch changes nothing.
            count, begun = min(dispatch, end - step), time.perf_counter()
            span = np.array([step, step := step + count], "int32")
            carry = jax.block_until_ready(
                _run(method, *fixed, np.asarray(length, dtype), span, carry)
            )
            clock.note()
            rate = devices.agreed(count / (time.perf_counter() - begun))
            dispatch = max(1, math.floor(rate * min(SECONDS, limit.seconds)))
        arrays = carry.arrays
        if math.isfinite(carry.loss):  # or else these show which term caused the NaN
            arrays = devices.shared(conventions.answer(method.transformation, carry.state, arrays))
        vector = np.concatenate([np.asarray(array).ravel() for array in arrays])
        kept = carry._replace(state=jax.tree.leaves(carry.state))
        done = Round(vector, step - first, float(carry.loss))
        return done, GradientMemory(seed, step, length, dispatch, kept)


@dataclasses.dataclass(frozen=True)
class Gradient(FirstOrder):
    """An Optax transformation, made `conventional`."""

    transformation: "optax.GradientTransformationExtraArgs"

    def check(self, weights: int) -> None:
        conventions.check(self.transformation)

    @property
    def _method(self) -> _Method:
        return _Method(self.transformation, False)


@dataclasses.dataclass(frozen=True)
class LBFGS(FirstOrder):
    """Limited-memory BFGS with a line search, for `solve(optimizer=...)`.

    Args:
        memory: How many past steps it remembers. It forgets them when the points are redrawn.
    """

    memory: int = 50

    def __post_init__(self) -> None:
        require_count("LBFGS: memory", self.memory)

    @property
    def _method(self) -> _Method:
        return _Method(_lbfgs(self.memory), True)


@dataclasses.dataclass(frozen=True)
class SSBroyden(FirstOrder):
    """The self-scaled Broyden method with a line search, for `solve(optimizer=...)`.

    It keeps a dense quasi-Newton matrix, so it takes up to 10,000 weights.
    """

    @property
    def _method(self) -> _Method:
        return _Method(broyden.self_scaled_broyden(), True, broyden.carried_over)

    def check(self, weights: int) -> None:
        broyden.check_weights(weights)


@functools.cache  # the same object finds its compiled code again
def _lbfgs(memory: int) -> "optax.GradientTransformation":
    import optax

    return optax.lbfgs(memory_size=memory)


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
    carry: Carry,
) -> Carry:
    import optax

    transformation = optax.with_extra_args_support(method.transformation)
    key, period = jax.random.wrap_key_data(seed, impl="threefry2x32"), method.period(plan)

    def redraw(number: jax.Array, carry: Carry) -> Carry:
        batch = plan.draw(device_uniforms(jax.random.fold_in(key, number), length.dtype)).batch
        state = _start(method, carry.arrays) if method.searches else carry.state
        state = method.carried_over(state, carry.state) if method.carried_over else state
        return carry._replace(batch=batch, state=state)

    def step(number: jax.Array, carry: Carry) -> Carry:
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
        if not method.searches:
            updates = [length * update for update in updates]
            state = conventions.shortened(carry.state, state, length)
        # After a NaN the weights stay as they were, so that they show which term caused it.
        loss = loss + 0 * (carry.loss + sum(update.sum() for update in updates))
        updates = [jnp.where(jnp.isfinite(loss), update, 0) for update in updates]
        batch = () if period == 1 else carry.batch
        return Carry(optax.apply_updates(carry.arrays, updates), state, batch, loss)

    return method.devices.shared(jax.lax.fori_loop(span[0], span[1], step, carry))
