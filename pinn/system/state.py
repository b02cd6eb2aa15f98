"""A model at one moment of a solve, with its residuals on points that it was not trained on."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from ..core.devices import on_cpu
from ..core.memory import device_memory
from ..core.trainable import Skeleton, pack
from ..problem.lowering import Group
from ..spaces.model import Model
from ..spaces.space import Residuals
from .evaluator import Evaluator, Validation
from .sampling import Adaptive, Evidence, Plan, Sampler, residual_evidence
from .setup import Setup

LEAST_ROWS = 1536  # of the equations, where the solver chooses the number of points
MOST_ENTRIES = 2**26  # of an estimate's Jacobian, where fewer points would do
COLUMNS = 1500  # past this many weights, an estimate takes a random choice of them


def plan_for(setup: Setup, sampler: Sampler, groups: Sequence[Group] | None = None) -> Plan:
    """For Gauss–Newton. A block's Jacobian should fit in a CPU's cache, but fill a GPU."""
    block_rows = 768 if on_cpu() else LEAST_ROWS
    return Plan.of(groups or setup.system.groups, sampler, LEAST_ROWS, block_rows, setup.dtype)


def gradient_plan(setup: Setup, sampler: Sampler, model: Model) -> Plan:
    """Large blocks, as far as an estimate can hold the Jacobian of one."""
    rows, entries = (2048, 2**25) if on_cpu() else (2**16, min(2**29, device_memory() // 64))
    block_rows = min(rows, entries // Skeleton.of(model)[1].size)
    return Plan.of(setup.system.groups, sampler, LEAST_ROWS, block_rows, setup.dtype)


def validation_columns(plan: Plan, weights: int) -> int:
    """How many weights the validation points can determine."""
    return min(weights, int(np.clip(plan.equation_rows / 2, COLUMNS, 4 * COLUMNS)))


def validation_plan(plan: Plan, weights: int) -> Plan:
    """Twice the points that are trained on, and enough to determine every column."""
    columns = validation_columns(plan, weights)
    rows = max(min(2 * plan.equation_rows, MOST_ENTRIES / columns), 3 * columns, 3000)
    return dataclasses.replace(plan, sampler=Adaptive()).with_equation_rows(rows)


@dataclasses.dataclass(frozen=True, eq=False)
class State:
    setup: Setup
    evaluator: Evaluator
    vector: np.ndarray
    validation: Validation

    @classmethod
    def of(cls, setup: Setup, model: Model, plan: Plan, random: np.random.Generator) -> "State":
        vector, skeleton = pack(model)
        evaluator = Evaluator(setup.objective(), skeleton, plan, setup.data_fit.fitted)
        validation = evaluator.validation(vector, validation_plan(plan, vector.size), random)
        return cls(setup, evaluator, vector, validation)

    @functools.cached_property
    def model(self) -> Model:
        return self.evaluator.skeleton.rebuild(self.vector)

    @property
    def plan(self) -> Plan:
        return self.evaluator.plan

    @functools.cached_property
    def loss(self) -> float:
        return self.validation.loss

    @property
    def residual(self) -> float:
        """The norm of the rows that should vanish: all but noisy data and penalties."""
        return math.sqrt(self.validation.squares[~self.setup.data_fit.fitted].sum())

    @property
    def losses(self) -> dict[str, float]:
        """Each term's share of the loss."""
        system, squares = self.setup.system, self.validation.squares
        rows = np.array([name for group in system.groups for name in group.rows])
        return {name: float(squares[rows == name].sum()) for name in system.names}

    @property
    def residuals(self) -> list[Residuals]:
        """For each group, at the validation points."""
        sample, by_group = self.validation
        return [
            Residuals(
                points.reshape(weights.size, -1), weights.ravel(), rows.reshape(weights.size, -1)
            )
            for (points, _, weights), rows in zip(sample.batch, by_group, strict=True)
        ]

    def with_plan(self, plan: Plan) -> "State":
        return dataclasses.replace(self, evaluator=dataclasses.replace(self.evaluator, plan=plan))

    def moved(
        self, vector: np.ndarray, random: np.random.Generator, evidence: Sequence[Evidence] = ()
    ) -> "State":
        """At other weights, and drawing more points where the evidence or the residual asks."""
        plan = validation_plan(self.plan, vector.size)
        validation = self.evaluator.validation(vector, plan, random)
        with np.errstate(all="ignore"):
            plan = self.plan.adapted(residual_evidence(*validation), *evidence)
        return dataclasses.replace(self.with_plan(plan), vector=vector, validation=validation)

    def explored(self, random: np.random.Generator) -> "State":
        """After a few validations, each drawn closer to where the residual is large."""
        return functools.reduce(lambda state, _: state.moved(self.vector, random), range(3), self)

    def worst_term(self) -> tuple[str, float, np.ndarray]:
        """The term with the largest share of the residual, that share, and its worst point."""
        groups, losses = self.setup.system.groups, self.losses
        names = np.array([name for group in groups for name in group.rows])
        name = str(max(names[~self.setup.data_fit.fitted], key=losses.__getitem__))
        g, group = next((g, group) for g, group in enumerate(groups) if name in group.names)
        points, weights, rows = self.residuals[g]
        sizes = np.abs(rows[:, np.array(group.rows) == name]).max(axis=-1)
        worst = np.argmax(sizes / np.where(weights > 0, weights, 1))
        return name, losses[name] / (self.residual**2 or 1.0), points[worst]
