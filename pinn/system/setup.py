"""Everything that happens before training: lowering, scaling, building the model, checking."""

import dataclasses
from typing import Any

import numpy as np

from ..analysis.scales import Scales
from ..analysis.structure import Structure
from ..core.errors import ProblemError
from ..core.precision import cast, precision
from ..problem.lowering import System
from ..problem.problem import Problem
from ..spaces.architectures import Architecture, Automatic
from ..spaces.assembly import Blueprint, assemble, blueprints, blueprints_of, pinned
from ..spaces.model import Model
from .objective import Objective
from .softness import Softness

CONDITIONS = ("boundary", "interface", "section", "periodic")  # kinds of group


def usual_firmness(problem: Problem) -> float:
    """A steady equation smooths its own residual away, but passes on that of its conditions."""
    return 4.0 if problem.domain.time is None else 1.0


@dataclasses.dataclass(frozen=True)
class Setup:
    """A problem made ready. The probe is in float64, and the system in the solve's `dtype`."""

    structure: Structure
    dtype: str
    blueprints: list[Blueprint]
    scales: Scales
    softness: Softness
    firmness: float  # multiplies the weights of the conditions

    @classmethod
    def of(cls, problem: Problem, plans: list[Blueprint], dtype: str) -> "Setup":
        periodic = [field for plan in plans if plan.periodic_axes for field in plan.fields]
        structure = Structure.of(problem, periodic, dtype)
        softness, firmness = Softness.of(structure.system), usual_firmness(problem)
        return cls(structure, dtype, plans, structure.scales, softness, firmness)

    @property
    def problem(self) -> Problem:
        return self.structure.problem

    @property
    def system(self) -> System:
        return self.structure.system

    @property
    def owns(self) -> list[bool]:
        """For each network, whether the solver chose it, and so may replace or widen it."""
        return [plan.source is None for plan in self.blueprints]

    def objective(self) -> Objective:
        groups, terms = self.system.groups, self.problem.terms
        chosen = np.sqrt([terms[name].weight for group in groups for name in group.rows])
        objective = Objective.of(groups, self.structure.probe, self.scales, self.dtype)
        weights = tuple(
            np.asarray(weight) * self.firmness if group.kind in CONDITIONS else weight
            for group, weight in zip(groups, objective.weights, strict=True)
        )
        return self.softness.applied(dataclasses.replace(objective, weights=weights), chosen)

    def model(self, random: np.random.Generator, default: Architecture | None = None) -> Model:
        """Freshly initialised, with the `default` architecture where the user chose none."""
        with precision(self.dtype):
            architecture = default or Automatic()
            model = assemble(
                self.problem, self.blueprints, architecture, self.scales, random, self.dtype
            )
        return self.pinned(model)

    def pinned(self, model: Model) -> Model:
        """With this problem's exact conditions built in, in place of any that it had."""
        return cast(pinned(self.problem, model, self.structure.formulas, self.scales), self.dtype)


def set_up(problem: Problem, network: Any, dtype: str) -> Setup:
    _require_problem(problem)
    return Setup.of(problem, blueprints(problem, network), dtype)


def set_up_for(problem: Problem, model: Model, dtype: str) -> Setup:
    """For a model that exists already."""
    _require_problem(problem)
    return Setup.of(problem, blueprints_of(problem, model), dtype)


def _require_problem(problem: Any) -> None:
    if not isinstance(problem, Problem):
        raise ProblemError(f"The first argument must be a pinn.Problem, not {problem!r}.")
