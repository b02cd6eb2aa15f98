"""Rounds of damped Gauss–Newton steps, on the host or on devices."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..base.trainable import Skeleton
from ..errors import require_positive
from ..machine import least_squares
from ..machine.devices import Devices, on_cpu
from ..residuals.evaluator import Evaluator
from ..residuals.objective import (
    Objective,
    block_pull,
    block_residuals,
    block_slopes,
    joined_on_device,
)
from ..sampling import Batch, Evidence, Horizon, Sample, blocks_of, host_uniforms
from .base import Limit, Optimizer, Round, Trainer
from .damping import Landscape, Progress, damped_step, python_loop
from .tangent import Tangent

ROUND = 10
LEVERAGE_PROBES = 8


@dataclasses.dataclass(frozen=True)
class GaussNewton(Optimizer):
    """Damped Gauss–Newton steps, starting from the given `damping`."""

    damping: float = 1e-2

    def __post_init__(self) -> None:
        require_positive("GaussNewton: damping", self.damping)

    def start(self, random: np.random.Generator) -> Trainer:
        return NewtonTrainer(self.damping, random)


@dataclasses.dataclass
class NewtonTrainer(Trainer):
    damping: float
    random: np.random.Generator
    sample: Sample | None = None
    age: int = 0  # of the sample, in steps
    horizon: Horizon | None = None

    def retreat(self) -> None:
        self.damping, self.sample = 1e3 * self.damping, None

    def advance(self, evaluator: Evaluator, vector: np.ndarray, limit: Limit) -> Round:
        plan, devices = evaluator.plan, limit.devices
        kind = _OnHost if on_cpu() and devices.mesh is None else _OnDevices
        numbers = np.asarray(self.damping, vector.dtype), np.False_, np.int32(0)
        progress, stepper = Progress(vector, None, *numbers), None
        with np.errstate(all="ignore"):  # a trial step may overflow, and is then rejected
            for _ in range(min(ROUND, limit.steps)):
                if self._redraws(evaluator, vector.dtype) or stepper is None:
                    assert self.sample is not None
                    stepper = kind(evaluator, self.sample.batch, devices)
                    progress = stepper.placed(progress)
                tangent = None  # frees the last Jacobian before the next is built
                pieces = stepper.jacobians(progress.vector)
                tangent = Tangent.of(pieces, plan.rows, vector.size, self.random)
                progress = stepper.step(progress, tangent)
                self.age += 1
                if stepper.is_over(progress, limit):
                    break
            assert stepper is not None and tangent is not None
            loss, self.damping = float((progress.rows**2).sum()), float(progress.damping)
            done = Round(np.asarray(progress.vector), int(progress.steps), loss)
            if progress.is_stuck:
                self.age += ROUND * (plan.sampler.every == "auto")
            elif tangent.form == "gram" and vector.size <= plan.rows:
                return done._replace(evidence=self._leverage(stepper, progress, tangent))
        return done

    def _redraws(self, evaluator: Evaluator, dtype: Any) -> bool:
        plan, old = evaluator.plan, self.sample
        fits = old and len(old.batch[0].weights) == plan.blocks and plan.horizon == self.horizon
        if fits and self.age < plan.sampler.period(ROUND):
            return False
        self.sample = plan.draw(host_uniforms(self.random, dtype))
        self.age, self.horizon = 0, plan.horizon
        return True

    def _leverage(
        self, stepper: "_OnHost", progress: Progress, tangent: Tangent
    ) -> tuple[Evidence, ...]:
        """How far the fit rests on each point. Drawing by that keeps it from overfitting."""
        assert self.sample is not None
        noise = self.random.normal(size=(LEVERAGE_PROBES, len(tangent.matrix)))
        factor = least_squares.cholesky(tangent.matrix, 3 * progress.damping)
        probes = [least_squares.root_inverse_times(factor, z) for z in noise.astype(factor.dtype)]
        pieces = tangent.pieces or stepper.jacobians(progress.vector)
        squares = stepper.gathered([_squared_images(piece, probes) for piece in pieces])
        masses = stepper.evaluator.by_group(squares)
        return (Evidence(self.sample.units, [mass.sum(axis=-1) for mass in masses]),)


class _OnHost:
    """Compiled code gives one block at a time, and BLAS and Python do the rest."""

    def __init__(self, evaluator: Evaluator, batch: Batch, devices: Devices) -> None:
        self.evaluator, self.firm = evaluator, ~evaluator.soft[evaluator.row_numbers]
        self.blocks = jax.device_put(blocks_of(batch))

    def placed(self, progress: Progress) -> Progress:
        """With the residuals on these points."""
        return progress._replace(rows=self._residuals(progress.vector))

    def _residuals(self, vector: Any) -> np.ndarray:
        return np.stack(self.evaluator.residuals(vector, self.blocks))

    def jacobians(self, vector: Any) -> Iterator[Any]:
        return self.evaluator.jacobians(vector, self.blocks)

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
        """[block, residual]."""
        return np.stack(turns)


class _OnDevices(_OnHost):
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

    def jacobians(self, vector: Any) -> Iterator[Any]:
        slopes = self.devices.each(block_slopes)
        return (joined_on_device(slopes(*self.fixed, vector, block)) for block in self.blocks)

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


def _squared_images(piece: Any, probes: list[Any]) -> Any:
    return sum(least_squares.times(piece, probe) ** 2 for probe in probes)
