"""A problem read as an evolution from a known state, or else refused."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..analysis.probe import Probe, Response
from ..analysis.scales import Scales, find_scales
from ..core.errors import ProblemError
from ..notation.expression import Coordinate, Expression
from ..problem.lowering import Group, lower
from ..problem.lowering.orders import order_along
from ..problem.problem import Problem

INSTEAD = "Use pinn.solve for this problem."


class Side(NamedTuple):
    """Conditions that hold at all times, at one or both ends of the interval."""

    expression: Expression
    x: np.ndarray
    tags: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Evolution:
    """Inside, time is the *progress* from 0 at `start` to 1 at `end`, which may come earlier.

    A derivative's *level* is its order in time.
    """

    problem: Problem
    time: int  # the axis to march along
    space: int | None
    start: float
    end: float
    equations: Expression
    sides: tuple[Side, ...]
    initial: tuple[Group, ...]
    guesses: tuple[Group, ...]
    time_orders: np.ndarray  # by output
    space_orders: np.ndarray
    scales: Scales

    @classmethod
    def of(cls, problem: Problem) -> "Evolution":
        domain = problem.domain
        time, space = _axes(problem)
        system = lower(problem, built_in=problem.axes)
        if system.is_divided or any(group.kind == "interface" for group in system.groups):
            raise ProblemError("reference has no method for subdomains. Use pinn.solve.")
        equations, *conditions = system.groups
        for group in system.groups:
            _require_local(group, len(domain.axes))
        start, initial, sides = _placed(problem, conditions, time, space)
        end = float(domain.upper[time] if start == domain.lower[time] else domain.lower[time])
        probe = Probe(problem, system.groups + system.guesses)
        scales = find_scales(probe)
        slopes = _slopes(probe, scales)
        orders = np.array(derivatives(equations.expression, time, space), int).reshape(-1, 2)
        used = slopes.any(axis=(0, 1))
        time_orders, space_orders = (orders.T[:, :, None] * used).max(axis=1, initial=0)
        _require_solvable(problem, slopes * (orders[:, :1] == time_orders), time_orders, time)
        evolution = cls(
            *(problem, time, space, start, end, equations.expression, sides, initial),
            *(system.guesses, time_orders, space_orders, scales),
        )
        evolution._require_enough_sides()
        return evolution

    @property
    def span(self) -> float:
        return self.end - self.start

    @property
    def periodic(self) -> tuple[bool, ...]:
        """By output."""
        repeats, columns = self.problem.periodic, self.problem.columns
        return tuple(bool(repeats[name]) for name in columns for _ in range(columns[name].size))

    def points(self, x: np.ndarray) -> np.ndarray:
        """[point, input], at the start."""
        points = np.full((len(x), len(self.problem.inputs)), self.start)
        if self.space is not None:
            points[:, self.space] = x
        return points

    def _require_enough_sides(self) -> None:
        needed = int(self.space_orders[~np.array(self.periodic)].sum())
        given = sum(len(s.x) * size for s in self.sides for (size,) in s.expression.shapes)
        if given != needed:
            raise ProblemError(
                f"the equations' order in space calls for {needed} boundary condition(s) in all, "
                f"counting each end and component, but there are {given}. "
                + ("Add the others." if given < needed else "Remove some, as at an outflow.")
            )


def _axes(problem: Problem) -> tuple[int, int | None]:
    """The axis to march along, and that of space if there is one."""
    domain = problem.domain
    if len(domain.space) > 1:
        raise ProblemError(
            f"the domain has {len(domain.space)} dimensions in space, and the method of lines here "
            f"takes at most one. {INSTEAD}"
        )
    time = domain.time or 0
    for name, axes in problem.axes.items():
        if len(axes) < len(domain.axes):
            raise ProblemError(
                f"the field {name!r} does not depend on every coordinate, so it does not evolve "
                "from a starting state. Write it into the equations as a known function."
            )
        if time in problem.periodic[name]:
            raise ProblemError(
                f"{name} is periodic in {domain.labels[time]}, which makes a boundary-value "
                f"problem, with no state to start from. {INSTEAD}"
            )
    return time, None if len(domain.axes) == 1 else 1 - time


def derivatives(expression: Expression, time: int, space: int | None) -> list[tuple[int, int]]:
    """For each entry of the jet, its order in time and in space."""
    across = [time if space is None else space]  # what a Laplacian runs over
    return [
        (
            order_along(order, time, across),
            0 if space is None else order_along(order, space, across),
        )
        for order in expression.orders
    ]


def _require_local(group: Group, dimension: int) -> None:
    expression, home = group.expression, [Coordinate(axis) for axis in range(dimension)]
    if any([expression.nodes[i].source for i in site] != home for site in expression.sites):
        raise ProblemError(
            f"{' or '.join(group.names)} reads a field at other points, as a delay or an integral "
            f"does, and only derivatives at the point itself can be marched in time. {INSTEAD}"
        )


def _placed(
    problem: Problem, conditions: Sequence[Group], time: int, space: int | None
) -> tuple[float, tuple[Group, ...], tuple[Side, ...]]:
    """The time to start at, the conditions that hold then, and those on the sides."""
    domain = problem.domain
    ends = np.array([domain.lower, domain.upper])
    initial, sides, times = [], [], set()
    for group in conditions:
        points, tags = group.region.spread(64, len(domain.axes))
        across = space is None or len(np.unique(points[:, space])) > 2
        if across and np.isin(points[:, time], ends[:, time]).all():
            initial.append(group)
            times |= set(points[:, time].tolist())
        elif space is not None and _is_side(group, ends, time, space):
            x, first = np.unique(points[:, space], return_index=True)
            sides.append(Side(group.expression, x, tags[first]))
        else:
            raise ProblemError(
                f"{group.names[0]} holds neither over the whole of an end of "
                f"{domain.labels[time]} nor on a side at all times, so there is no marching from "
                f"it. Move it there. Otherwise: {INSTEAD}"
            )
    if len(times) > 1:
        raise ProblemError(
            f"there are conditions at both ends of {domain.labels[time]}, which makes a "
            f"boundary-value problem, and only initial-value problems are solved here. {INSTEAD}"
        )
    return next(iter(times), float(domain.lower[time])), tuple(initial), tuple(sides)


def _is_side(group: Group, ends: np.ndarray, time: int, space: int) -> bool:
    lower, upper = (getattr(group.region, bound, None) for bound in ("lower", "upper"))
    if lower is None or upper is None:
        return False
    flat = (lower[:, space] == upper[:, space]) & np.isin(lower[:, space], ends[:, space])
    return bool((flat & (upper[:, time] > lower[:, time])).all())


def _slopes(probe: Probe, scales: Scales) -> np.ndarray:
    """[point, row, order, output]: how the equations answer to made-up jets, in natural units."""
    jets = probe.jets(scales.offset, scales.scale)
    # Positive ones as well, for equations with roots and logarithms.
    trials: list[Response] = [
        probe(each, probe.problem.values)[0] for each in (jets, [np.abs(jet) for jet in jets])
    ]
    slopes = np.concatenate([trial.by_jet.sum(axis=2) for trial in trials])
    return np.where(np.isfinite(slopes), slopes, 0) * probe.units(probe.groups[0], scales.scale)


def _require_solvable(problem: Problem, leading: np.ndarray, orders: np.ndarray, time: int) -> None:
    """The equations must fix each output's highest time derivative: index one at most."""
    _, rows, count, outputs = leading.shape
    if not orders.any():
        raise ProblemError(
            f"no equation has a derivative in {problem.inputs[time]}, so nothing evolves. {INSTEAD}"
        )
    if rows != outputs:
        raise ProblemError(
            f"there are {rows} equation(s) for {outputs} field component(s), and marching in time "
            "needs as many of one as of the other. Make them agree."
        )
    mass = np.einsum("prko,k->pro", leading, np.sqrt(np.arange(2, count + 2)))
    if rank(mass[:: len(mass) // 32]).max() < outputs:
        raise ProblemError(
            "the equations cannot be solved for the fields' highest time derivatives: their mass "
            "matrix is singular, as with a constraint of index two or more. Differentiate the "
            f"constraint in time until they can. Otherwise: {INSTEAD}"
        )


def rank(matrices: np.ndarray) -> np.ndarray:
    """Whatever the units of the rows and columns."""
    for axis in (-1, -2):
        largest = np.abs(matrices).max(axis=axis, keepdims=True, initial=0)
        matrices = matrices / np.where(largest > 0, largest, 1)
    return np.linalg.matrix_rank(matrices, rtol=1e-12)
