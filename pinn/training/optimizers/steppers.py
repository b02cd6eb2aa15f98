"""Where the work of a Gauss–Newton step is done: on the host, or on devices."""

import abc
import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...core import least_squares
from ...core.devices import Devices, on_cpu
from ...core.trainable import Skeleton
from ...system.blocks import block_pull, block_residuals, device_jacobian
from ...system.evaluator import Evaluator
from ...system.objective import Objective
from ...system.sampling import Batch, blocks_of
from .base import Limit
from .damping import Landscape, Progress, damped_step, python_loop
from .tangent import Tangent


class Stepper(abc.ABC):
    """Steps on one batch."""

    evaluator: Evaluator

    @abc.abstractmethod
    def placed(self, progress: Progress) -> Progress:
        """With the residuals on these points."""

    @abc.abstractmethod
    def jacobians(self, vector: Any, spares: list[Any]) -> Iterator[Any]:
        """The pieces of J. Those of the last step are `spares`, and may be written over."""

    @abc.abstractmethod
    def step(self, progress: Progress, tangent: Tangent) -> Progress: ...

    @abc.abstractmethod
    def is_over(self, progress: Progress, limit: Limit) -> bool:
        """Whether to end the round early."""

    @abc.abstractmethod
    def gathered(self, turns: list[Any]) -> np.ndarray:
        """[block, residual] on the host, from an array for each piece of J."""


def stepper_for(evaluator: Evaluator, batch: Batch, devices: Devices) -> Stepper:
    if on_cpu() and devices.mesh is None:
        return _OnHost(evaluator, batch)
    return _OnDevices(evaluator, batch, devices)


class _OnHost(Stepper):
    """Compiled code gives one block at a time, and BLAS and Python do the rest."""

    def __init__(self, evaluator: Evaluator, batch: Batch) -> None:
        self.evaluator, self.firm = evaluator, ~evaluator.soft[evaluator.row_numbers]
        self.blocks = jax.device_put(blocks_of(batch))

    def placed(self, progress: Progress) -> Progress:
        return progress._replace(rows=self._residuals(progress.vector))

    def _residuals(self, vector: Any) -> np.ndarray:
        return np.stack(self.evaluator.residuals(vector, self.blocks))

    def jacobians(self, vector: Any, spares: list[Any]) -> Iterator[Any]:
        return self.evaluator.jacobians(vector, self.blocks, spares)

    def step(self, progress: Progress, tangent: Tangent) -> Progress:
        def pull(rows: np.ndarray) -> Any:
            if tangent.pieces:
                return least_squares.transposed_times(tangent.pieces, rows)
            given = self.evaluator.objective, self.evaluator.skeleton, progress.vector
            return sum(
                np.asarray(block_pull(*given, pair)) for pair in zip(self.blocks, rows, strict=True)
            )

        landscape = Landscape(self._residuals, pull, self.firm)
        return damped_step(progress, tangent, landscape, python_loop)

    def is_over(self, progress: Progress, limit: Limit) -> bool:
        return bool(progress.is_stuck) or limit.seconds <= 0

    def gathered(self, turns: list[Any]) -> np.ndarray:
        return np.stack(turns)


class _OnDevices(Stepper):
    """A whole round is queued, and the host reads nothing until it ends."""

    def __init__(self, evaluator: Evaluator, batch: Batch, devices: Devices) -> None:
        self.evaluator, self.devices = evaluator, devices
        self.firm = devices.shared(~evaluator.soft[evaluator.row_numbers])
        self.fixed = devices.shared((evaluator.objective, evaluator.skeleton))
        self.batch = jax.device_put(batch) if devices.mesh is None else devices.dealt(batch)
        self.blocks = _turns(self.batch)

    def placed(self, progress: Progress) -> Progress:
        progress, residuals = self.devices.shared(progress._replace(rows=None)), block_residuals
        rows = [self.devices.each(residuals)(*self.fixed, progress.vector, b) for b in self.blocks]
        return progress._replace(rows=jnp.stack(rows))

    def jacobians(self, vector: Any, spares: list[Any]) -> Iterator[Any]:
        jacobian = self.devices.each(device_jacobian)
        return (jacobian(*self.fixed, vector, block) for block in self.blocks)

    def step(self, progress: Progress, tangent: Tangent) -> Progress:
        return _device_step(self.devices, *self.fixed, self.batch, self.firm, tangent, progress)

    def is_over(self, progress: Progress, limit: Limit) -> bool:
        return False

    def gathered(self, turns: list[Any]) -> np.ndarray:
        whole = np.asarray(self.devices.shared(jnp.stack(turns)))
        return whole.reshape(-1, whole.shape[-1])[: self.evaluator.plan.blocks]


_turns = jax.jit(blocks_of)


@functools.partial(jax.jit, static_argnums=0)
def _device_step(
    devices: Devices,
    objective: Objective,
    skeleton: Skeleton,
    batch: Batch,
    firm: jax.Array,
    tangent: Tangent,
    start: Progress,
) -> Progress:
    def over_turns(function: Any, vector: jax.Array, turns: Any) -> jax.Array:
        """All at once where memory is ample, as it is if J was kept."""
        one = functools.partial(devices.each(function), objective, skeleton, vector)
        return jax.vmap(one)(turns) if tangent.pieces else jax.lax.map(one, turns)

    def pull(rows: jax.Array) -> jax.Array:
        if tangent.pieces:
            return least_squares.transposed_times(tangent.pieces, rows)
        parts = over_turns(block_pull, start.vector, (batch, rows))
        return parts.reshape(-1, start.vector.size).sum(axis=0)

    landscape = Landscape(lambda vector: over_turns(block_residuals, vector, batch), pull, firm)
    end = damped_step(start, tangent, landscape, jax.lax.while_loop)
    if devices.mesh is None:
        return end
    return devices.shared(end._replace(rows=None))._replace(rows=devices.split(end.rows, axis=1))
