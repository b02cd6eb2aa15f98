"""The boundary, with the ends of time, in pieces on each of which the same terms hold."""

import dataclasses
from collections.abc import Iterator, Mapping

import numpy as np

from ...core.errors import ProblemError
from ...problem import terms
from ...problem.lowering import Selection, blame
from ...problem.problem import Problem
from ..evolution import time_of
from .variation import Integrand

POINTS = 256  # of each part and each condition


@dataclasses.dataclass(frozen=True, eq=False)
class Wall:
    where: terms.Where  # in space
    end: int  # of time: the sign of the normal, or zero for a wall in space
    conditions: list[Integrand]
    costs: list[Integrand]
    points: np.ndarray
    normals: np.ndarray


def walls(problem: Problem, on_walls: Mapping[Integrand, terms.Term]) -> Iterator[Wall]:
    domain = problem.domain
    repeated, size = set[int]().union(*problem.periodic.values()), len(domain.axes)
    ends = {each: _end_of(problem, term) for each, term in on_walls.items()}
    for each, end in ends.items():
        if end and end[0] in repeated:
            raise ProblemError(f"{each.name} holds on a periodic side. Remove one of the two.")

    def wall(where: terms.Where, end: int, held: list[Integrand], *sample: np.ndarray) -> Wall:
        costs = [e for e in held if isinstance(on_walls[e], terms.Minimize | terms.Energy)]
        return Wall(where, end, [each for each in held if each not in costs], costs, *sample)

    if (time := domain.time) is not None and time not in repeated:
        for sign, place in ((-1, domain.lower[time]), (1, domain.upper[time])):
            points = domain.interior().section({time: place}).spread(POINTS, size)[0]
            held = [each for each, end in ends.items() if end == (time, sign)]
            yield wall(None, sign, held, points, 0 * points + sign * np.eye(size)[time])

    selections = {}
    for each, term in on_walls.items():
        where = getattr(term, "where", None)
        if end := ends[each]:
            if end[0] == time:
                continue
            where = domain.axes[end[0]].parts(end[1])[-1]
        with blame(each.name):
            Selection(problem, where, repeated).region()  # refuses one that selects nothing
            is_weighted = callable(where) and isinstance(term, terms.Minimize)
            where = None if is_weighted else where
            selections[each] = where, Selection(problem, where, repeated)
    if not domain.space or not (whole := domain.boundary(skip=repeated)).pieces:
        return
    parts = {name: domain.boundary([name]) for name in domain.parts}
    regions = [whole, *parts.values(), *(own.region() for _, own in selections.values())]
    samples = zip(*(region.spread(POINTS, size) for region in regions), strict=True)
    points, normals = map(np.concatenate, samples)
    points, normals = (array[whole.holds(points, normals)] for array in (points, normals))
    holds = np.array([own.holds(points, normals) for _, own in selections.values()], bool)
    holds = holds.reshape(len(selections), len(points)).T
    on_part = {name: part.holds(points, normals) for name, part in parts.items()}
    for pattern in np.unique(holds, axis=0):
        here = (holds == pattern).all(axis=1)
        named = [name for name, own in on_part.items() if own.any() and here[own].all()]
        ways = [(None, here | True), (named, np.any([on_part[n] for n in named], axis=0))]
        ways += [(where, own) for (where, _), own in zip(selections.values(), holds.T, strict=True)]
        wheres = [where for where, _ in selections.values()]
        split = ([w for w, own in zip(wheres, pattern, strict=True) if own == k] for k in (1, 0))
        found = [where for where, own in ways if (own == here).all()] + [terms.Remainder(*split)]
        held = [each for each, own in zip(selections, pattern, strict=True) if own]
        yield wall(found[0], 0, held, points[here], normals[here])


def label_of(wall: Wall) -> str:
    """As in the names of terms."""
    return repr(terms.Boundary(wall.where, abs)).removeprefix("Boundary") or " on the boundary"


def _end_of(problem: Problem, term: terms.Term) -> tuple[int, int] | None:
    """The axis and the sign of the normal, for a term that fixes a coordinate."""
    domain, at = problem.domain, getattr(term, "at", None)
    if at:
        fixed = domain.fix(at)
    elif domain.time is not None and (time := time_of(problem, term)) is not None:
        fixed = {domain.time: time}
    else:
        return None
    (axis, place), *others = fixed.items()
    is_flat = axis == domain.time or domain.is_box and axis in domain.space
    if others or not is_flat or place not in (domain.lower[axis], domain.upper[axis]):
        raise ProblemError(
            f"{term} is on no whole side of the domain and at no end of time, so the adjoint "
            "would jump there. Spread it over a width, as a cost with a narrow weight."
        )
    return axis, 1 if place == domain.upper[axis] else -1
