"""Everything that happens before training: lowering, scaling, building the model, checking."""

import dataclasses

import numpy as np

from ..analysis.optimality import optimality_system
from ..analysis.scales import Scales
from ..analysis.structure import Structure
from ..core.errors import ProblemError
from ..core.precision import cast, precision
from ..problem.fields import Eigenvalue
from ..problem.lowering import System
from ..problem.problem import Problem, require_problem
from ..spaces.assembly import Blueprint, assemble, blueprints, blueprints_of, pinned
from ..spaces.changes import reframed
from ..spaces.model import Model
from ..spaces.space import Space
from .data_fit import DataFit
from .objective import Objective

CONDITIONS = ("boundary", "interface", "section", "periodic")  # kinds of group


def usual_condition_weight(problem: Problem) -> float:
    """A steady equation smooths its own residual away, but passes on that of its conditions."""
    return 4.0 if problem.domain.time is None else 1.0


@dataclasses.dataclass(frozen=True)
class Setup:
    """A problem made ready. The probe is in float64, and the system in the solve's `dtype`."""

    structure: Structure
    dtype: str
    blueprints: list[Blueprint]
    scales: Scales
    data_fit: DataFit
    condition_weight: float  # multiplies the weights of the conditions

    @classmethod
    def of(cls, problem: Problem, plans: list[Blueprint], dtype: str) -> "Setup":
        periodic = [field for plan in plans if plan.periodic_axes for field in plan.fields]
        structure = Structure.of(problem, periodic, dtype)
        data_fit, condition_weight = DataFit.of(structure.system), usual_condition_weight(problem)
        return cls(structure, dtype, plans, structure.scales, data_fit, condition_weight)

    @property
    def problem(self) -> Problem:
        return self.structure.problem

    @property
    def system(self) -> System:
        return self.structure.system

    @property
    def spaces(self) -> list[Space]:
        return [plan.space for plan in self.blueprints]

    def objective(self) -> Objective:
        groups, terms = self.system.groups, self.problem.terms
        chosen = np.sqrt([terms[name].weight for group in groups for name in group.rows])
        objective = Objective.of(groups, self.structure.probe, self.scales, self.dtype)
        weights = tuple(
            np.asarray(weight) * self.condition_weight if group.kind in CONDITIONS else weight
            for group, weight in zip(groups, objective.weights, strict=True)
        )
        return self.data_fit.applied(dataclasses.replace(objective, weights=weights), chosen)

    def model(self, random: np.random.Generator, restart: int | None = None) -> Model:
        """Freshly initialised: as each space begins, or as the given one of its restarts does."""
        plans = self.blueprints
        if restart is not None:
            plans = [dataclasses.replace(p, space=p.space.restarts[restart]) for p in plans]
        with precision(self.dtype):
            return self.pinned(assemble(self.problem, plans, self.scales, random, self.dtype))

    def adopted(self, model: Model) -> Model:
        """The fields of a model for another domain or other scales, in this setup's units."""
        with precision(self.dtype):
            return self.pinned(reframed(model, self.problem, self.blueprints, self.scales))

    def pinned(self, model: Model) -> Model:
        """With this problem's exact conditions built in, in place of any that it had."""
        return cast(pinned(self.problem, model, self.structure.formulas, self.scales), self.dtype)


def set_up(problem: Problem, network: object, dtype: str) -> Setup:
    _require_solvable(problem)
    problem = optimality_system(problem)
    return Setup.of(problem, blueprints(problem, network), dtype)


def set_up_for(problem: Problem, model: Model, dtype: str) -> Setup:
    """For a model that exists already."""
    _require_solvable(problem)
    problem = optimality_system(problem)
    return Setup.of(problem, blueprints_of(problem, model), dtype)


def _require_solvable(problem: Problem) -> None:
    for name, own in require_problem(problem).parameters.items():
        if isinstance(own, Eigenvalue):
            raise ProblemError(f"{name!r} is an Eigenvalue. Call pinn.modes(problem, count).")
    problem.statement.require_fixed_shape()
