"""Where the work of a Gauss–Newton step is done: on the host, or on devices."""

import abc
import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...core.arrays import Array
from ...core.devices import Devices, on_cpu
from ...core.precision import Tree
from ...core.trainable import Skeleton
from ...system.blocks import block_residuals, block_transpose, device_jacobian
from ...system.evaluator import Evaluator
from ...system.linearisation import Kernel, Linearisation, form_for
from ...system.objective import Objective
from ...system.sampling import Batch, Plan, blocks_of
from ..remodelling import MOST_ROWS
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
    def is_over(self, iterate: Iterate) -> bool:
        """Whether to end the round early."""

    @abc.abstractmethod
    def gathered(self, turns: list[Array]) -> np.ndarray:
        """[block, residual] on the host, from an array for each piece of J."""


def is_on_host(devices: Devices) -> bool:
    return on_cpu() and devices.mesh is None


def stepper_for(evaluator: Evaluator, batch: Batch, devices: Devices) -> Stepper:
    if is_on_host(devices):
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

    def is_over(self, iterate: Iterate) -> bool:
        return bool(iterate.is_stuck)

    def gathered(self, turns: list[Array]) -> np.ndarray:
        return np.stack(turns)


class _OnDevices(Stepper):
    """A whole round is queued, and the host reads nothing until it ends.

    The batch has spare turns, which the loops never reach, so adding points compiles nothing.
    """

    def __init__(self, evaluator: Evaluator, batch: Batch, devices: Devices) -> None:
        self.evaluator, self.devices = evaluator, devices
        self.vanishing = devices.shared(~evaluator.fitted[evaluator.row_numbers])
        self.is_kernel = form_for(evaluator.plan.rows, evaluator.skeleton.size) is Kernel
        # The kernel's matrix grows with the points, so no spare turns would help it.
        batch = batch if self.is_kernel else _padded(batch, _most_blocks(evaluator.plan))
        batch = jax.device_put(batch) if devices.mesh is None else devices.dealt(batch)
        turns = math.ceil(evaluator.plan.blocks / devices.count)
        objective, skeleton = devices.shared((evaluator.objective, evaluator.skeleton))
        self.work = _Work(objective, skeleton, devices.shared(np.int32(turns)), batch)
        self.blocks = [_turn(batch, np.int32(turn)) for turn in range(turns)]

    def placed(self, iterate: Iterate) -> Iterate:
        iterate = self.devices.shared(iterate._replace(rows=np.zeros(0)))
        return iterate._replace(rows=_residuals(self.devices, self.work, iterate.vector))

    def jacobians(self, vector: Array, spares: list[Array]) -> Iterator[Array]:
        jacobian, (objective, skeleton, *_) = self.devices.each(device_jacobian), self.work
        return (jacobian(objective, skeleton, vector, block) for block in self.blocks)

    def step(self, iterate: Iterate, linear: Linearisation) -> Iterate:
        # The number of pieces would be part of the program.
        linear = linear if self.is_kernel else dataclasses.replace(linear, pieces=[])
        return _device_step(self.devices, self.work, self.vanishing, linear, iterate)

    def is_over(self, iterate: Iterate) -> bool:
        return False

    def gathered(self, turns: list[Array]) -> np.ndarray:
        whole = np.stack(jax.device_get(self.devices.shared(turns)))
        return whole.reshape(-1, whole.shape[-1])[: self.evaluator.plan.blocks]


class _Work(NamedTuple):
    objective: Objective
    skeleton: Skeleton
    turns: jax.Array  # that hold points
    batch: Batch


def _most_blocks(plan: Plan) -> int:
    """That the solver may come to use."""
    grown = plan if plan.sampler.interior else plan.with_equation_rows(MOST_ROWS)
    return max(plan.blocks, grown.blocks)


def _padded(batch: Batch, blocks: int) -> Batch:
    """With copies that have no weight. Zeros would not do, since they need not be in the domain."""
    index, own = np.arange(blocks), len(batch[0].weights)
    copies = jax.tree.map(lambda array: array[index % own], batch)
    return tuple(p._replace(weights=p.weights * (index < own)[:, None]) for p in copies)


@jax.jit
def _turn(tree: Tree, turn: Array) -> Tree:
    return jax.tree.map(lambda array: array[turn], tree)


@functools.partial(jax.jit, static_argnums=0)
def _residuals(devices: Devices, work: _Work, vector: Array) -> jax.Array:
    """[turn, ..., residual], and zero in the spare turns."""

    def of(turn: jax.Array) -> jax.Array:
        block = _turn(work.batch, turn)
        return devices.each(block_residuals)(work.objective, work.skeleton, vector, block)

    one = jax.eval_shape(of, work.turns)
    rows = jnp.zeros((len(work.batch[0].weights), *one.shape), one.dtype)
    rows = jax.lax.fori_loop(0, work.turns, lambda turn, rows: rows.at[turn].set(of(turn)), rows)
    return rows if devices.mesh is None else devices.split(rows, axis=1)


@functools.partial(jax.jit, static_argnums=0)
def _device_step(
    devices: Devices, work: _Work, vanishing: jax.Array, linear: Linearisation, start: Iterate
) -> Iterate:
    def transpose(rows: Array) -> jax.Array:
        def add(turn: jax.Array, total: jax.Array) -> jax.Array:
            given = work.objective, work.skeleton, start.vector, _turn((work.batch, rows), turn)
            return total + devices.each(block_transpose)(*given)

        zeros = jnp.zeros((*rows.shape[1:-1], start.vector.size), start.vector.dtype)
        parts = jax.lax.fori_loop(0, work.turns, add, zeros)
        return parts.reshape(-1, start.vector.size).sum(axis=0)

    landscape = Landscape(functools.partial(_residuals, devices, work), vanishing)
    linear = dataclasses.replace(linear, transpose=transpose)
    end = damped_step(start, linear, landscape, jax.lax.while_loop)
    if devices.mesh is None:
        return end
    rows = devices.split(end.rows, axis=1)
    return devices.shared(end._replace(rows=jnp.zeros(0)))._replace(rows=rows)
