"""One experiment, solved at given values of the unknowns."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ..analysis.probe import Probe
from ..analysis.structure import Structure
from ..core import clock
from ..core.errors import ProblemError
from ..local import loop
from ..local.beginning import first_tree
from ..local.estimate import UNRESOLVED
from ..local.limits import Unsuited
from ..local.linearisation import State
from ..local.passes import Carried, Pass, run_pass
from ..local.plan import Plan
from ..local.planning import plans
from ..local.shooting import Shooting
from ..local.tree import Tree
from ..local.uncertainty import held
from ..local.weak import Weak
from ..problem.data import Data
from ..problem.lowering import lower
from ..problem.problem import Problem
from ..problem.terms import Point
from ..results.goals import Goal, targets_of
from ..spaces.model import Model, Units
from .drawing import Drawing
from .reshaping import stretched, topology
from .starts import by_marching, by_profiling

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
    drawing: Drawing
    first: Plan  # at the guesses
    places: np.ndarray  # of its positions, among those of all the experiments

    @property
    def sizes(self) -> list[str]:
        return self.drawing.sizes

    @property
    def is_prediction(self) -> bool:
        return not any(isinstance(term, Data | Point) for term in self.problem.conditions)

    def structure_at(self, positions: np.ndarray, probe: Probe | None = None) -> Structure:
        """Raises `Unsuited` if these sizes give no shape like the first, around the data.

        The `probe` of a shape that is all but the same saves sampling this one.
        """
        values = self.first.fit.values(positions)
        try:
            problem = self.drawing.drawn(self.problem, values)
            if topology(problem) != topology(self.first.problem):
                raise Unsuited("parts of the shape would meet, part or vanish")
            system = lower(problem, self.first.whole.periodic_by_design)
        except ProblemError as error:
            raise Unsuited(str(error).partition(". ")[0].rstrip(".")) from None
        probe = probe or Probe(problem, system.groups + system.guesses)
        # The scales are kept, since they take long to find.
        return dataclasses.replace(self.first.whole, problem=problem, system=system, probe=probe)

    def plan_at(self, positions: np.ndarray, probe: Probe | None = None) -> Plan:
        if not self.sizes:
            return self.first
        try:
            return plan_of(self.structure_at(positions, probe), self.goals, self.first.fit.units)
        except ProblemError as error:  # a goal's point is outside
            raise Unsuited(str(error).partition(". ")[0].rstrip(".")) from None

    def started(
        self, positions: np.ndarray, earlier: Model | None, level: float, deadline: float
    ) -> Trial:
        """A history that has data may first find values of its own, unless its span is sought."""
        plan, failures, deadline = self.plan_at(positions), [], _extended(deadline)
        progress = loop.begin(plan, earlier)

        def profile() -> tuple[Tree, Carried]:
            return by_profiling(plan, progress.tree, earlier, deadline)

        march = functools.partial(by_marching, plan, positions, deadline)
        starts: list[Callable[[], tuple[Tree, Carried]] | None] = [None]
        starts += [march] * (plan.problem.domain.time is not None)
        if isinstance(plan.form, Shooting):
            starts = [march, None] if self.is_prediction or self.sizes else [profile, march, None]
        for start in starts:
            try:
                if start is None:
                    return _first(plan, positions, progress, earlier, level, deadline)
                tree, carried = start()
                begun = progress._replace(
                    tree=tree, carried=dataclasses.replace(carried, positions=NONE)
                )
                return _first(plan, carried.positions, begun, earlier, level, deadline)
            except Unsuited as error:
                failures.append(error)
        raise failures[0]

    def tried(
        self, old: Trial, positions: np.ndarray, change: np.ndarray, level: float, enough: float
    ) -> Trial:
        """With no refining. `change` is that of the weights, to first order."""
        plan, found = self.plan_at(positions), old.last.estimate
        start = Carried.at(found.mesh, State(found.richer.weights + change, NONE))
        tree, record = found.mesh.cells.tree, found.smoothness.record
        if self.sizes:
            tree, is_close = stretched(tree, old.plan.form.materials, plan.form.materials)
            if not is_close:
                return self.started(positions, None, UNRESOLVED, math.inf)
            tree = first_tree(plan.form.materials, tree)
        given = tree, start, record, level, enough, math.inf, clock.check
        last = run_pass(held(plan, positions), *given)
        # Its misfit would mean little, and refining may be endless, as for a negative diffusivity.
        if not _error(last) < max(UNRESOLVED / 2, 2 * _error(old.last)):
            raise Unsuited("the fields would change too much for their boxes")
        return Trial(plan, positions, last, old.is_stalled)


def _error(last: Pass) -> float:
    """Of the fields alone."""
    found = last.estimate
    return float(np.max([own for name, own in found.relative.items() if name not in found.aims]))


def refined(trial: Trial, level: float, deadline: float) -> Trial:
    """Until the error of its fields is under the `level`."""
    found = trial.last.estimate
    if trial.is_stalled or trial.last.error <= loop.SECOND_AIM * level:
        return trial
    progress = loop.Progress(
        found.mesh.cells.tree, (), carried=Carried.of(found), record=found.smoothness.record
    )
    return _adapted(trial.plan, trial.positions, progress, None, level, deadline)


def _first(
    plan: Plan,
    positions: np.ndarray,
    progress: loop.Progress,
    earlier: Model | None,
    level: float,
    deadline: float,
) -> Trial:
    """At the guesses a goal may vanish, and then no tree would meet it."""
    aimless = dataclasses.replace(plan, targets={})
    trial = _adapted(aimless, positions, progress, earlier, level, deadline)
    if not plan.targets:
        return trial
    found = trial.last.estimate
    given = found.mesh.cells.tree, Carried.of(found), found.smoothness.record, level, 0.0
    return Trial(plan, positions, run_pass(held(plan, positions), *given, math.inf, clock.check))


def _adapted(
    plan: Plan,
    positions: np.ndarray,
    progress: loop.Progress,
    earlier: Model | None,
    level: float,
    deadline: float,
) -> Trial:
    ending = loop.adapt(
        held(plan, positions), progress, earlier, level, (math.inf, _extended(deadline))
    )
    if ending.status == "interrupted":
        raise KeyboardInterrupt
    return Trial(plan, positions, ending.last, ending.status == "stalled")


def _extended(deadline: float) -> float:
    """A little work is allowed even when it is late, since fields at rest have no slopes."""
    return max(deadline, time.perf_counter() + clock.LEAST_GRACE / 4)


def unknown_sizes(problem: Problem) -> list[str]:
    return [name for name in problem.shape_parameters if name in problem.unknowns]


def plan_of(structure: Structure, goals: Mapping[str, Goal], units: Mapping[str, Units]) -> Plan:
    plan = next(plans(structure, True, targets_of(structure.problem, goals)))
    if plan.elimination or plan.obstacles:
        raise Unsuited("it has an obstacle" if plan.obstacles else "it is of the first order")
    fit = dataclasses.replace(plan.fit, shared=units)
    fits_levels = type(plan.form) is Weak and not structure.free_parts
    return dataclasses.replace(plan, fit=fit, fits_levels=fits_levels)
