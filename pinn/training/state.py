"""A model at one moment of a solve, with what fresh points say of it."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from ..core.devices import on_cpu
from ..core.trainable import Skeleton, pack
from ..estimate import Estimate, estimate_error, fresh_plan
from ..problem.lowering import Group
from ..spaces.model import Model
from ..system.evaluator import Evaluator, Survey
from ..system.sampling import Evidence, Plan, Sampler, residual_evidence
from ..system.setup import Setup

LEAST_ROWS = 1536  # of the equations, where the solver chooses the number of points


def plan_for(setup: Setup, sampler: Sampler, groups: Sequence[Group] | None = None) -> Plan:
    """For Gauss–Newton. A block's Jacobian should fit in a CPU's cache, but fill a GPU."""
    block_rows = 768 if on_cpu() else LEAST_ROWS
    return Plan.of(groups or setup.system.groups, sampler, LEAST_ROWS, block_rows, setup.dtype)


def gradient_plan(setup: Setup, sampler: Sampler, model: Model) -> Plan:
    """Large blocks, as far as an estimate can hold the Jacobian of one."""
    rows, entries = (2048, 2**25) if on_cpu() else (2**16, 2**29)
    block_rows = min(rows, entries // Skeleton.of(model)[1].size)
    return Plan.of(setup.system.groups, sampler, LEAST_ROWS, block_rows, setup.dtype)


@dataclasses.dataclass(frozen=True, eq=False)
class State:
    setup: Setup
    evaluator: Evaluator
    vector: np.ndarray
    survey: Survey
    estimate: Estimate | None = None

    @classmethod
    def of(cls, setup: Setup, model: Model, plan: Plan, random: np.random.Generator) -> "State":
        vector, skeleton = pack(model)
        evaluator = Evaluator(setup.objective(), skeleton, plan, setup.softness.soft)
        survey = evaluator.survey(vector, fresh_plan(plan, vector.size), random)
        return cls(setup, evaluator, vector, survey)

    @functools.cached_property
    def model(self) -> Model:
        return self.evaluator.skeleton.rebuild(self.vector)

    @property
    def plan(self) -> Plan:
        return self.evaluator.plan

    @functools.cached_property
    def loss(self) -> float:
        return self.survey.loss

    @property
    def firm_loss(self) -> float:
        """Of the rows that should vanish."""
        return float(self.survey.squares[~self.setup.softness.soft].sum())

    @property
    def losses(self) -> dict[str, float]:
        """Each term's share of the loss."""
        system = self.setup.system
        rows, squares = np.array([r for g in system.groups for r in g.rows]), self.survey.squares
        return {name: float(squares[rows == name].sum()) for name in system.names}

    @property
    def is_undetermined(self) -> bool:
        """Far from a solution, a nonlinear problem may only seem to leave something free."""
        return self.estimate is not None and bool(self.estimate.loose) and self.firm_loss < 1e-6

    def with_plan(self, plan: Plan) -> "State":
        return dataclasses.replace(self, evaluator=dataclasses.replace(self.evaluator, plan=plan))

    def moved(
        self, vector: np.ndarray, random: np.random.Generator, evidence: Sequence[Evidence] = ()
    ) -> "State":
        """At other weights, and drawing more points where the evidence or the residual asks."""
        survey = self.evaluator.survey(vector, fresh_plan(self.plan, vector.size), random)
        with np.errstate(all="ignore"):
            plan = self.plan.adapted(residual_evidence(*survey), *evidence)
        return State(self.setup, dataclasses.replace(self.evaluator, plan=plan), vector, survey)

    def explored(self, random: np.random.Generator) -> "State":
        """After a few surveys, each drawn closer to where the residual is large."""
        return functools.reduce(lambda state, _: state.moved(self.vector, random), range(3), self)

    def estimated(self, random: np.random.Generator) -> "State":
        if self.estimate is not None:
            return self
        estimate = estimate_error(self.setup, self.evaluator, self.vector, self.survey, random)
        return dataclasses.replace(self, estimate=estimate)

    def worst_term(self) -> tuple[str, float, np.ndarray]:
        """The firm term with the largest share of the loss, that share, and its worst point."""
        system, losses = self.setup.system, self.losses
        rows = np.array([name for group in system.groups for name in group.rows])
        name = str(max(rows[~self.setup.softness.soft], key=losses.__getitem__))
        g, group = next((g, x) for g, x in enumerate(self.setup.system.groups) if name in x.names)
        points, _, weights = self.survey.sample.batch[g]
        sizes = np.abs(self.survey.residuals[g][..., np.array(group.rows) == name]).max(axis=-1)
        worst = np.unravel_index(np.argmax(sizes / np.where(weights > 0, weights, 1)), sizes.shape)
        return name, losses[name] / (self.firm_loss or 1.0), points[worst]
