"""The boundary, with the ends of time, in pieces on each of which the same terms hold."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from ...core.errors import ProblemError
from ...problem import terms
from ...problem.lowering import Selection, blame
from .lagrangian import Lagrangian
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


def walls(lagrangian: Lagrangian) -> Iterator[Wall]:
    problem, domain = lagrangian.problem, lagrangian.problem.domain
    repeated, size = set[int]().union(*problem.periodic.values()), len(domain.axes)
    ends = {each: lagrangian.end_of(term) for each, term in lagrangian.on_walls.items()}
    for each, end in ends.items():
        if end and end[0] in repeated:
            raise ProblemError(f"{each.name} holds on a periodic side. Remove one of the two.")

    def wall(where: terms.Where, end: int, held: list[Integrand], *sample: np.ndarray) -> Wall:
        costs = [e for e in held if isinstance(lagrangian.on_walls[e], terms.Minimize)]
        return Wall(where, end, [each for each in held if each not in costs], costs, *sample)

    if (time := domain.time) is not None and time not in repeated:
        for sign, place in ((-1, domain.lower[time]), (1, domain.upper[time])):
            points = domain.interior().section({time: place}).spread(POINTS, size)[0]
            held = [each for each, end in ends.items() if end == (time, sign)]
            yield wall(None, sign, held, points, 0 * points + sign * np.eye(size)[time])

    selections = {}
    for each, term in lagrangian.on_walls.items():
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
        if not (found := [where for where, own in ways if (own == here).all()]):
            raise ProblemError(
                f"around {domain.describe(points[here][0])} the conditions overlap in part, or "
                "leave a gap. Give all the conditions on one piece of the boundary the same where."
            )
        held = [each for each, own in zip(selections, pattern, strict=True) if own]
        yield wall(found[0], 0, held, points[here], normals[here])
