"""Problems made ready for a joint fit."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..analysis.checks import shortage
from ..analysis.structure import Structure
from ..core.errors import ProblemError
from ..local.evolving import Evolving
from ..local.limits import MOST_UNKNOWNS, Unsuited
from ..local.materials import end_of
from ..local.plan import Plan
from ..local.squares import Squares
from ..problem.fields import Unknown
from ..problem.lowering import blame
from ..problem.problem import Problem
from ..problem.terms import Minimize
from ..results.goals import Goal
from ..results.result import Result
from ..spaces.assembly import inferred, require_fields
from ..spaces.local import mosaics
from ..spaces.model import Model, Units
from ..system.checks import check_problem
from ..system.setup import set_up
from .drawing import Drawing
from .experiment import Experiment, plan_of, unknown_sizes
from .reshaping import scale_of_sizes
from .shared import Shared, merged
from .starts import without_data

FEW_NUMBERS = "State it by a few numbers, as in Unknown([1.0, 0.1])"


class Run(NamedTuple):
    """What was given for one experiment."""

    label: str
    problem: Problem
    goals: Mapping[str, Goal] | None
    start: Result | None


def experiments_of(runs: Sequence[Run]) -> tuple[Shared, list[Experiment]]:
    """The values of any start take the place of the guesses, if they fit."""
    labels, problems = [run.label for run in runs], [run.problem for run in runs]
    starts = (run.start.network for run in reversed(runs) if run.start)
    earlier = {name: value for model in starts for name, value in model.values.items()}
    stated, units, goals = merged(problems), dict[str, Units](), [run.goals for run in runs]
    for name in stated.keys() & earlier.keys():
        with contextlib.suppress(ProblemError):
            if np.shape(earlier[name]) == stated[name].guess.shape:
                stated[name] = Unknown(earlier[name], stated[name].bounds)
    problems = [own.given({name: stated[name] for name in own.unknowns}) for own in problems]
    drawings = []
    for label, problem in zip(labels, problems, strict=True):
        with _refusing(label):
            structure = _structure(problem)
            drawings.append((Drawing.of(unknown_sizes(problem), structure), structure))
        for name, unknown in problem.unknowns.items():
            if name in problem.shape_parameters:
                units[name] = _units_of_size(unknown, structure)
            elif name not in units:
                units[name] = inferred(structure.problem, name, structure.scales).units
    shared, found = Shared(stated, {name: units[name] for name in stated}), []
    for label, problem, own, (drawing, structure) in zip(
        labels, problems, goals, drawings, strict=True
    ):
        places = np.concatenate([shared.places[name].ravel() for name in problem.unknowns])
        with _refusing(label):
            if drawing != (unknown_sizes(problem), {}):
                structure = set_up(
                    drawing.drawn(problem, problem.stated), None, "float64"
                ).structure
            plan = plan_of(structure, own or {}, {name: units[name] for name in problem.unknowns})
            found.append(Experiment(label, problem, own or {}, drawing, plan, places))
            _require_clear(found[-1])
            _require_conditions(plan)
    if all(own.is_prediction for own in found):
        raise ProblemError(
            f"No Data or Point determines {', '.join(stated)}. Add observations, as in "
            "Data(x=xs, u=us), or give plain numbers in place of the Unknowns."
        )
    return shared, found


def fitting_network(experiment: Experiment, start: Result | None) -> Model | None:
    """That of the start, if it is of the same fields and domain."""
    domain = experiment.problem.domain
    if start is None or not mosaics(start.network) or start.problem.domain.axes != domain.axes:
        return None
    try:
        require_fields(experiment.problem, start.network)
    except ProblemError:
        return None
    return start.network


def _structure(problem: Problem) -> Structure:
    """With the sizes at their guesses."""
    for name in problem.laws:
        raise Unsuited(f"{name} is an unknown law")
    count = sum(own.guess.size for own in problem.unknowns.values())
    obstacles = {
        "it has a Range": problem.ranges,
        "it has a cost to Minimize": any(isinstance(own, Minimize) for own in problem.conditions),
        "a field has bounds": any(field.bounds for field in problem.fields),
        f"it has more than {MOST_UNKNOWNS} unknown numbers": count > MOST_UNKNOWNS,
    }
    for reason in filter(obstacles.__getitem__, obstacles):
        raise Unsuited(reason)
    guesses = {name: problem.unknowns[name].guess for name in unknown_sizes(problem)}
    check_problem(setup := set_up(problem.given(guesses), None, "float64"))
    rows = sum(len(group.rows) for group in setup.system.equations)
    if setup.problem.outputs != problem.outputs or rows < len(problem.outputs):
        raise Unsuited("it has an unknown field, which no equation determines")
    return setup.structure


def _units_of_size(unknown: Unknown, structure: Structure) -> Units:
    gaps = [np.abs(unknown.guess - bound) for bound in unknown.bounds or () if bound is not None]
    scale = np.min([np.full(unknown.guess.shape, scale_of_sizes(structure.problem)), *gaps], axis=0)
    return Units(unknown.guess, scale, unknown.bounds)


def _require_clear(experiment: Experiment) -> None:
    """A size must be free to move both ways, so no data may lie on a wall that it moves."""
    fit = experiment.first.fit
    for name in experiment.sizes:
        for unit in np.eye(fit.size)[fit.places[name].ravel()]:
            for nudge in (1e-3, -1e-3):
                try:
                    experiment.structure_at(nudge * unit, experiment.first.whole.probe)
                except Unsuited as error:
                    raise ProblemError(
                        f"The size {name!r} cannot move from its guess, since then {error}. Data "
                        "must not lie on a wall that moves: drop those rows, or start from a "
                        "guess that has them inside, and leaves the parts of the shape apart."
                    ) from None


def _require_conditions(plan: Plan) -> None:
    """Weak rows count their conditions, but least squares would pick one of many solutions."""
    domain, ends = plan.problem.domain, filter(None, map(end_of, plan.structure.system.groups))
    is_final = any(axis == domain.time and place == domain.upper[axis] for axis, place in ends)
    if isinstance(plan.form, Evolving) and is_final:
        raise Unsuited("a condition holds at the end of the time; give it as Data")
    if isinstance(plan.form, Squares):
        structure = without_data(plan, np.zeros(plan.fit.size))
        is_unbegun = plan.problem.domain.time is not None and structure.initial_time is None
        if is_unbegun or shortage(structure):
            raise Unsuited("its conditions do not fix the fields without the data")


@contextlib.contextmanager
def _refusing(label: str) -> Iterator[None]:
    with blame(label) if label else contextlib.nullcontext():
        try:
            yield
        except Unsuited as error:
            subject = "Experiments that share unknowns" if label else "Unknown sizes"
            fix = "Solve this experiment alone" if label else "Give the sizes as numbers"
            fix = FEW_NUMBERS if "an unknown " in str(error) else fix
            raise ProblemError(
                f"{subject} need local networks, which do not suit, since {error}. {fix}."
            ) from None
