"""Everything that happens before training: lowering, scaling, building the model, checking."""

import dataclasses
import functools
from typing import Any

import numpy as np

from ..base.precision import cast, precision
from ..errors import ProblemError
from ..exact import exact_formulas
from ..lowering import System, lower
from ..models.assembly import Blueprint, assemble, blueprints, blueprints_of, pinned
from ..models.model import Model
from ..nn.architectures import Architecture, Automatic
from ..notation.formula import Formula
from ..scaling.probe import Probe, Response
from ..scaling.scales import Scales, find_scales
from ..statement.problem import Problem
from .objective import Objective
from .softness import Softness

CONDITIONS = ("boundary", "interface", "section", "periodic")  # kinds of group


def usual_firmness(problem: Problem) -> float:
    """A steady equation smooths its own residual away, but passes on that of its conditions."""
    return 4.0 if problem.domain.time is None else 1.0


@dataclasses.dataclass(frozen=True)
class Setup:
    """A problem made ready. The probe is in float64, and the system in the solve's `dtype`."""

    problem: Problem
    dtype: str
    blueprints: list[Blueprint]
    system: System
    probe: Probe
    scales: Scales
    softness: Softness
    formulas: dict[str, Formula]  # by field, of its exact conditions
    firmness: float  # multiplies the weights of the conditions

    @classmethod
    def of(cls, problem: Problem, plans: list[Blueprint], dtype: str) -> "Setup":
        built_in = [field for plan in plans if plan.periodic_axes for field in plan.fields]
        with precision("float64"):
            system = lower(problem, built_in)
            formulas = exact_formulas(problem)
        probe = Probe(problem, system.groups + system.guesses)
        if dtype != "float64":
            with precision(dtype):
                system = lower(problem, built_in)
        scales = find_scales(probe)
        softness, firmness = Softness.of(system), usual_firmness(problem)
        return cls(problem, dtype, plans, system, probe, scales, softness, formulas, firmness)

    @property
    def owns(self) -> list[bool]:
        """For each network, whether the solver chose it, and so may replace or widen it."""
        return [plan.source is None for plan in self.blueprints]

    @functools.cached_property
    def responses(self) -> list[Response]:
        """Of each group, to jets of the typical size."""
        probe, scales = self.probe, self.scales
        with np.errstate(all="ignore"):
            return probe(probe.jets(scales.offset, scales.scale), scales.parameters)

    def objective(self) -> Objective:
        groups, terms = self.system.groups, self.problem.terms
        chosen = np.sqrt([terms[name].weight for group in groups for name in group.rows])
        objective = Objective.of(groups, self.probe, self.scales, self.dtype)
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
        return cast(pinned(self.problem, model, self.formulas, self.scales), self.dtype)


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
