"""Rounds of damped Gauss–Newton steps."""

import contextlib
import dataclasses
from typing import NamedTuple

import numpy as np

from ...core.errors import ProblemError, require_positive
from ...core.memory import memory_of
from ...spaces.model import Model
from ...system.evaluator import Evaluator
from ...system.linearisation import Gram, Linearisation, linearise
from ...system.sampling import Evidence, Plan, Sample, Sampler, host_uniforms
from ...system.setup import Setup
from ...system.state import plan_for
from .base import Limit, Optimizer, Round
from .damping import Iterate
from .steppers import Stepper, stepper_for

ROUND = 10
MOST_WEIGHTS = 200_000
LEVERAGE_PROBES = 8


class NewtonMemory(NamedTuple):
    damping: float
    sample: Sample | None = None
    age: int = 0  # of the sample, in steps


@dataclasses.dataclass(frozen=True)
class GaussNewton(Optimizer[NewtonMemory]):
    """Damped Gauss–Newton (Levenberg–Marquardt) steps: the default optimiser of a deep network.

    It is far more accurate than the others in the same time, and takes up to 200,000 weights.

    Args:
        damping: The damping of the first step. It is adapted from then on.
    """

    damping: float = 1e-2

    def __post_init__(self) -> None:
        require_positive("GaussNewton: damping", self.damping)

    def init(self, random: np.random.Generator) -> NewtonMemory:
        return NewtonMemory(self.damping)

    def retreat(self, memory: NewtonMemory) -> NewtonMemory:
        return NewtonMemory(1e3 * memory.damping)

    def plan(self, setup: Setup, sampler: Sampler, model: Model) -> Plan:
        return plan_for(setup, sampler)

    def check(self, weights: int) -> None:
        if weights > MOST_WEIGHTS:
            raise ProblemError(
                f"GaussNewton: the limit is {MOST_WEIGHTS:,} weights, and the network has "
                f"{weights:,}. Use a smaller network, or optimizer=pinn.LBFGS() or an Optax "
                "optimiser."
            )

    def advance(
        self,
        memory: NewtonMemory,
        evaluator: Evaluator,
        vector: np.ndarray,
        limit: Limit,
        random: np.random.Generator,
    ) -> tuple[Round, NewtonMemory]:
        # A trial step may overflow, and is then rejected.
        with np.errstate(all="ignore"), memory_of(limit.devices):
            return self._round(memory, evaluator, vector, limit, random)

    def _round(
        self,
        memory: NewtonMemory,
        evaluator: Evaluator,
        vector: np.ndarray,
        limit: Limit,
        random: np.random.Generator,
    ) -> tuple[Round, NewtonMemory]:
        (damping, sample, age), plan = memory, evaluator.plan
        iterate = Iterate(vector, vector[:0], np.asarray(damping, vector.dtype))
        stepper: Stepper | None = None
        linear: Linearisation | None = None
        if sample and len(sample.batch[0].weights) != plan.blocks:
            sample = None
        evidence: tuple[Evidence, ...] = ()
        with contextlib.suppress(TimeoutError):  # the steps before it stand
            for _ in range(min(ROUND, limit.steps)):
                if sample is None or age >= plan.sampler.period(ROUND):
                    sample, age, stepper = plan.draw(host_uniforms(random, vector.dtype)), 0, None
                if stepper is None:
                    stepper = stepper_for(evaluator, sample.batch, limit.devices)
                    iterate = stepper.placed(iterate)
                pieces = stepper.jacobians(iterate.vector, linear.pieces if linear else [])
                linear = None  # frees the last matrix before the next is built
                linear = linearise(pieces, plan.rows, vector.size, random)
                iterate, age = stepper.step(iterate, linear), age + 1
                if stepper.is_over(iterate):
                    break
            assert stepper is not None and sample is not None
            if iterate.is_stuck:
                age += ROUND * (plan.sampler.every == "auto")
            elif isinstance(linear, Gram) and vector.size <= plan.rows:
                # Drawing points by how far the fit rests on them keeps it from overfitting.
                noise = random.normal(size=(LEVERAGE_PROBES, vector.size)).astype(vector.dtype)
                kept = linear.pieces or stepper.jacobians(iterate.vector, [])
                found = stepper.gathered(linear.damped(3 * iterate.damping).leverages(noise, kept))
                masses = [mass.sum(axis=-1) for mass in evaluator.by_group(found)]
                evidence = (Evidence(sample.units, masses),)
        if not iterate.steps:
            raise TimeoutError
        loss = float((iterate.rows**2).sum())
        done = Round(np.asarray(iterate.vector), int(iterate.steps), loss, evidence)
        return done, NewtonMemory(float(iterate.damping), sample, age)
