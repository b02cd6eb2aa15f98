"""Problems made ready for a joint fit."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..analysis.structure import Structure
from ..core.errors import ProblemError
from ..local.limits import MOST_UNKNOWNS, Unsuited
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
from .experiment import Experiment, plan_of, unknown_sizes
from .reshaping import scale_of_sizes
from .shared import Shared, merged

FIX = (
    "State each unknown law or field by a few numbers, as in Unknown([1.0, 0.1]), and give "
    "conditions that fix the fields"
)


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
    structures = []
    for label, problem in zip(labels, problems, strict=True):
        with _refusing(label):
            structures.append(_structure(problem))
        for name, unknown in problem.unknowns.items():
            if name in problem.shape_parameters:
                units[name] = _units_of_size(unknown, structures[-1])
            elif name not in units:
                units[name] = inferred(structures[-1].problem, name, structures[-1].scales).units
    shared, found = Shared(stated, {name: units[name] for name in stated}), []
    for label, problem, structure, own in zip(labels, problems, structures, goals, strict=True):
        places = np.concatenate([shared.places[name].ravel() for name in problem.unknowns])
        with _refusing(label):
            plan = plan_of(structure, own or {}, {name: units[name] for name in problem.unknowns})
            found.append(Experiment(label, problem, own or {}, plan, places))
            _require_clear(found[-1])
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
    scale = np.min([np.full(unknown.guess.shape, scale_of_sizes(structure)), *gaps], axis=0)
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


@contextlib.contextmanager
def _refusing(label: str) -> Iterator[None]:
    with blame(label) if label else contextlib.nullcontext():
        try:
            yield
        except Unsuited as error:
            subject = "Experiments that share unknowns" if label else "Unknown sizes"
            raise ProblemError(
                f"{subject} need local networks, which do not suit, since {error}. {FIX}"
                f"{', or solve this experiment alone' * bool(label)}."
            ) from None
