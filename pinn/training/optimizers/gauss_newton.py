"""Rounds of damped Gauss–Newton steps."""

import dataclasses
from typing import Any

import numpy as np

from ...core import least_squares
from ...core.errors import require_positive
from ...system.evaluator import Evaluator
from ...system.sampling import Evidence, Horizon, Sample, host_uniforms
from .base import Limit, Optimizer, Round, Trainer
from .damping import Progress
from .steppers import Stepper, stepper_for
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
        plan = evaluator.plan
        numbers = np.asarray(self.damping, vector.dtype), np.False_, np.int32(0)
        progress, stepper = Progress(vector, None, *numbers), None
        tangent: Tangent | None = None
        with np.errstate(all="ignore"):  # a trial step may overflow, and is then rejected
            for _ in range(min(ROUND, limit.steps)):
                if self._redraws(evaluator, vector.dtype) or stepper is None:
                    assert self.sample is not None
                    stepper = stepper_for(evaluator, self.sample.batch, limit.devices)
                    progress = stepper.placed(progress)
                pieces = stepper.jacobians(progress.vector, tangent.pieces if tangent else [])
                tangent = None  # frees the last matrix before the next is built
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
        self, stepper: Stepper, progress: Progress, tangent: Tangent
    ) -> tuple[Evidence, ...]:
        """How far the fit rests on each point. Drawing by that keeps it from overfitting."""
        assert self.sample is not None
        noise = self.random.normal(size=(LEVERAGE_PROBES, len(tangent.matrix)))
        factor = least_squares.cholesky(tangent.matrix, 3 * progress.damping)
        probes = [least_squares.root_inverse_times(factor, z) for z in noise.astype(factor.dtype)]
        pieces = tangent.pieces or stepper.jacobians(progress.vector, [])
        squares = stepper.gathered([_squared_images(piece, probes) for piece in pieces])
        masses = stepper.evaluator.by_group(squares)
        return (Evidence(self.sample.units, [mass.sum(axis=-1) for mass in masses]),)


def _squared_images(piece: Any, probes: list[Any]) -> Any:
    return sum(least_squares.times(piece, probe) ** 2 for probe in probes)
