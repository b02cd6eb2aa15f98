"""Where the work of a Gauss–Newton step is done: on the host, or on devices."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np

from ...core.arrays import Array
from ...core.devices import Devices, on_cpu
from ...core.trainable import Skeleton
from ...system.blocks import block_residuals, block_transpose, device_jacobian
from ...system.evaluator import Evaluator
from ...system.linearisation import Linearisation
from ...system.objective import Objective
from ...system.sampling import Batch, blocks_of
from .base import Limit
from .damping import Iterate, Landscape, damped_step, python_loop


class Stepper(abc.ABC):
    """Steps on one batch."""

    evaluator: Evaluator

    @abc.abstractmethod
    def placed(self, iterate: Iterate) -> Iterate:
        """With the residuals on these points."""

    @abc.abstractmethod
    def jacobians(self, vector: Array, spares: list[Array]) -> Iterator[Array]:
        """The pieces of J. Those of the last step are `spares`, and may be written over."""

    @abc.abstractmethod
    def step(self, iterate: Iterate, linear: Linearisation) -> Iterate: ...

    @abc.abstractmethod
    def is_over(self, iterate: Iterate, limit: Limit) -> bool:
        """Whether to end the round early."""

    @abc.abstractmethod
    def gathered(self, turns: list[Array]) -> np.ndarray:
        """[block, residual] on the host, from an array for each piece of J."""


def stepper_for(evaluator: Evaluator, batch: Batch, devices: Devices) -> Stepper:
    if on_cpu() and devices.mesh is None:
        return _OnHost(evaluator, batch)
    return _OnDevices(evaluator, batch, devices)


class _OnHost(Stepper):
    """Compiled code gives one block at a time, and BLAS and Python do the rest."""

    def __init__(self, evaluator: Evaluator, batch: Batch) -> None:
        self.evaluator, self.vanishing = evaluator, ~evaluator.fitted[evaluator.row_numbers]
        self.blocks = jax.device_put(blocks_of(batch))

    def placed(self, iterate: Iterate) -> Iterate:
        return iterate._replace(rows=self._residuals(iterate.vector))

    def _residuals(self, vector: Array) -> np.ndarray:
        return np.stack(self.evaluator.residuals(vector, self.blocks))

    def jacobians(self, vector: Array, spares: list[Array]) -> Iterator[Array]:
        return self.evaluator.jacobians(vector, self.blocks, spares)

    def step(self, iterate: Iterate, linear: Linearisation) -> Iterate:
        def transpose(rows: Array) -> Array:
            given = self.evaluator.objective, self.evaluator.skeleton, iterate.vector
            pairs = zip(self.blocks, rows, strict=True)
            return np.sum([block_transpose(*given, pair) for pair in pairs], axis=0)

        linear = dataclasses.replace(linear, transpose=transpose)
        landscape = Landscape(self._residuals, self.vanishing)
        return damped_step(iterate, linear, landscape, python_loop)

    def is_over(self, iterate: Iterate, limit: Limit) -> bool:
        return bool(iterate.is_stuck) or limit.seconds <= 0

    def gathered(self, turns: list[Array]) -> np.ndarray:
        return np.stack(turns)


class _OnDevices(Stepper):
    """A whole round is queued, and the host reads nothing until it ends."""

    def __init__(self, evaluator: Evaluator, batch: Batch, devices: Devices) -> None:
        self.evaluator, self.devices = evaluator, devices
        self.vanishing = devices.shared(~evaluator.fitted[evaluator.row_numbers])
        self.fixed = devices.shared((evaluator.objective, evaluator.skeleton))
        self.batch = jax.device_put(batch) if devices.mesh is None else devices.dealt(batch)
        self.blocks = _turns(self.batch)

    def placed(self, iterate: Iterate) -> Iterate:
        iterate = self.devices.shared(iterate._replace(rows=np.zeros(0)))
        residuals = self.devices.each(block_residuals)
        rows = [residuals(*self.fixed, iterate.vector, b) for b in self.blocks]
        return iterate._replace(rows=jnp.stack(rows))

    def jacobians(self, vector: Array, spares: list[Array]) -> Iterator[Array]:
        jacobian = self.devices.each(device_jacobian)
        return (jacobian(*self.fixed, vector, block) for block in self.blocks)

    def step(self, iterate: Iterate, linear: Linearisation) -> Iterate:
        return _device_step(self.devices, *self.fixed, self.batch, self.vanishing, linear, iterate)

    def is_over(self, iterate: Iterate, limit: Limit) -> bool:
        return False

    def gathered(self, turns: list[Array]) -> np.ndarray:
        whole = np.asarray(self.devices.shared(jnp.stack(turns)))
        return whole.reshape(-1, whole.shape[-1])[: self.evaluator.plan.blocks]


_turns = jax.jit(blocks_of)


@functools.partial(jax.jit, static_argnums=0)
def _device_step(
    devices: Devices,
    objective: Objective,
    skeleton: Skeleton,
    batch: Batch,
    vanishing: jax.Array,
    linear: Linearisation,
    start: Iterate,
) -> Iterate:
    def over_turns(function: Callable[..., jax.Array], vector: Array, turns: object) -> jax.Array:
        """All at once where memory is ample, as it is if J was kept."""
        one = functools.partial(devices.each(function), objective, skeleton, vector)
        return jax.vmap(one)(turns) if linear.pieces else jax.lax.map(one, turns)

    def transpose(rows: Array) -> jax.Array:
        parts = over_turns(block_transpose, start.vector, (batch, rows))
        return parts.reshape(-1, start.vector.size).sum(axis=0)

    landscape = Landscape(lambda vector: over_turns(block_residuals, vector, batch), vanishing)
    linear = dataclasses.replace(linear, transpose=transpose)
    end = damped_step(start, linear, landscape, jax.lax.while_loop)
    if devices.mesh is None:
        return end
    rows = devices.split(end.rows, axis=1)
    return devices.shared(end._replace(rows=jnp.zeros(0)))._replace(rows=rows)
