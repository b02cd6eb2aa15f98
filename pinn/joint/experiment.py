"""One experiment, solved at given values of the unknowns."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..analysis.probe import Probe
from ..analysis.structure import Structure
from ..core import clock
from ..core.errors import ProblemError
from ..local import loop
from ..local.beginning import first_tree
from ..local.limits import Unsuited
from ..local.linearisation import State
from ..local.mesh import Mesh
from ..local.passes import Carried, Pass, first_state, run_pass
from ..local.plan import Plan, plans
from ..local.profiling import profiled
from ..local.rules import Cells
from ..local.shooting import Shooting
from ..local.uncertainty import held
from ..problem.data import Data
from ..problem.lowering import lower
from ..problem.problem import Problem
from ..problem.terms import Point
from ..results.goals import Goal, targets_of
from ..spaces.model import Model, Units
from .reshaping import stretched, topology

NONE = np.zeros(0)  # the positions of a state, when the unknowns are held


class Trial(NamedTuple):
    """An experiment's fields, for values of the unknowns."""

    plan: Plan  # of the shape that those give
    positions: np.ndarray
    last: Pass  # of the `held` plan
    is_stalled: bool = False  # so that refining is of no use


@dataclasses.dataclass(frozen=True, eq=False)
class Experiment:
    label: str  # empty if it is the only one
    problem: Problem
    goals: Mapping[str, Goal]
    first: Plan  # at the guesses
    places: np.ndarray  # of its positions, among those of all the experiments

    @property
    def sizes(self) -> list[str]:
        return unknown_sizes(self.problem)

    @property
    def is_prediction(self) -> bool:
        return not any(isinstance(term, Data | Point) for term in self.problem.conditions)

    def structure_at(self, positions: np.ndarray) -> Structure:
        """Raises `Unsuited` if these sizes give no shape like the first, around the data."""
        values = self.first.fit.values(positions)
        try:
            problem = self.problem.given({name: values[name] for name in self.sizes})
            # The scales are kept, since they take long to find.
            system = lower(problem, self.first.whole.periodic_by_design)
        except ProblemError as error:
            raise Unsuited(str(error).partition(". ")[0].rstrip(".")) from None
        probe = Probe(problem, system.groups + system.guesses)
        found = dataclasses.replace(self.first.whole, problem=problem, system=system, probe=probe)
        if topology(found) != topology(self.first.whole):
            raise Unsuited("parts of the shape would meet, part or vanish")
        return found

    def plan_at(self, positions: np.ndarray) -> Plan:
        if not self.sizes:
            return self.first
        try:
            return plan_of(self.structure_at(positions), self.goals, self.first.fit.units)
        except ProblemError as error:  # a goal's point is outside
            raise Unsuited(str(error).partition(". ")[0].rstrip(".")) from None

    def started(
        self, positions: np.ndarray, earlier: Model | None, level: float, deadline: float
    ) -> Trial:
        """A history that has data first finds values of its own, from which Newton's method works."""
        plan = self.plan_at(positions)
        progress = loop.begin(plan, earlier)
        if isinstance(plan.form, Shooting) and not self.is_prediction:
            mesh = Mesh(Cells.of(plan.form.materials, tree := progress.tree))
            carried = Carried.at(
                mesh, first_state(plan, earlier, mesh)._replace(positions=positions)
            )
            with contextlib.suppress(Unsuited):
                tree, carried = profiled(plan, tree, earlier, deadline)
            positions, carried = carried.positions, dataclasses.replace(carried, positions=NONE)
            progress = progress._replace(tree=tree, carried=carried)
        return _adapted(plan, positions, progress, earlier, level, deadline)

    def tried(
        self, old: Trial, positions: np.ndarray, change: np.ndarray, level: float, enough: float
    ) -> Trial:
        """With no refining. `change` is that of the weights, to first order."""
        plan, found = self.plan_at(positions), old.last.estimate
        start: Carried | None = Carried.at(found.mesh, State(found.richer.weights + change, NONE))
        tree, record = found.mesh.cells.tree, found.smoothness.record
        if self.sizes:
            kept = stretched(tree, old.plan.form.materials, plan.form.materials)
            tree = first_tree(plan.form.materials, kept)
            if kept is None:
                return self.started(positions, None, math.inf, math.inf)
        given = tree, start, record, level, enough, math.inf, clock.check
        return Trial(plan, positions, run_pass(held(plan, positions), *given), old.is_stalled)


def refined(trial: Trial, level: float, deadline: float) -> Trial:
    """Until the error of its fields is under the `level`."""
    found = trial.last.estimate
    if trial.is_stalled or trial.last.error <= loop.SECOND_AIM * level:
        return trial
    progress = loop.Progress(
        found.mesh.cells.tree, (), carried=Carried.of(found), record=found.smoothness.record
    )
    return _adapted(trial.plan, trial.positions, progress, None, level, deadline)


def _adapted(
    plan: Plan,
    positions: np.ndarray,
    progress: loop.Progress,
    earlier: Model | None,
    level: float,
    deadline: float,
) -> Trial:
    # One step is allowed even when it is late, since slopes mean nothing for fields at rest.
    budget = math.inf, max(deadline, time.perf_counter() + clock.LEAST_GRACE / 4)
    ending = loop.adapt(held(plan, positions), progress, earlier, level, budget)
    if ending.status == "interrupted":
        raise KeyboardInterrupt
    return Trial(plan, positions, ending.last, ending.status == "stalled")


def unknown_sizes(problem: Problem) -> list[str]:
    return [name for name in problem.shape_parameters if name in problem.unknowns]


def plan_of(structure: Structure, goals: Mapping[str, Goal], units: Mapping[str, Units]) -> Plan:
    plan = next(plans(structure, True, targets_of(structure.problem, goals)))
    if plan.elimination:
        raise Unsuited("it is a system of the first order, whose fluxes would be put in")
    return dataclasses.replace(plan, fit=dataclasses.replace(plan.fit, shared=units))
