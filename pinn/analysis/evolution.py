"""How a problem runs in time: where its state is given, and what one time passes to the next."""

import inspect
from collections.abc import Callable, Sequence

import numpy as np

from ..notation.expression import Coordinate
from ..problem.lowering import System
from ..problem.lowering.orders import order_along
from ..problem.lowering.sites import reads_ahead
from ..problem.problem import Problem
from ..problem.terms import Final, History, Initial, Point, Term
from .probe import Response


def time_of(problem: Problem, term: Term) -> float | None:
    """The one time at which a term holds, if there is one."""
    domain, axis = problem.domain, problem.domain.time or 0
    if isinstance(term, Initial | Final):
        return float((domain.lower if isinstance(term, Initial) else domain.upper)[axis])
    return domain.fix(term.at).get(axis) if isinstance(term, Point) else None


def initial_time(system: System) -> float | None:
    """The one time at which the state is given, if no time depends on those beyond it."""
    problem, domain = system.problem, system.problem.domain
    if (axis := domain.time) is None or any(axis in own for own in problem.periodic.values()):
        return None
    for term in problem.conditions:
        if callable(where := getattr(term, "where", None)) and _takes(where, problem.inputs[axis]):
            return None  # it may hold nowhere in a window
    times = {group.region.fixed[axis] for group in system.groups if axis in group.region.fixed}
    times |= {time for term in problem.conditions if (time := time_of(problem, term)) is not None}
    if len(times) != 1:
        return None
    time = float(times.pop())
    if _is_local_in_time(system):
        return time
    sign = int(time == domain.lower[axis]) - int(time == domain.upper[axis])
    ahead = any(reads_ahead(problem, group, problem.values, sign) for group in system.groups)
    return time if sign and not ahead else None


def is_markovian(system: System) -> bool:
    """Whether the fields and their rates at one time decide all that follows."""
    problem = system.problem
    remembers = any(isinstance(term, History) for term in problem.conditions)
    shared = problem.unknowns or problem.laws
    all_vary = all(problem.domain.time in axes for axes in problem.axes.values())
    return all_vary and not (remembers or shared) and _is_local_in_time(system)


def time_orders(system: System, orders: Sequence[np.ndarray]) -> dict[str, int]:
    """For each field, how many of its value and rates make up the state at one time."""
    problem, axis = system.problem, system.problem.domain.time
    pairs = zip(system.groups, orders, strict=True)
    rows = np.vstack([own[..., axis] for group, own in pairs if axis not in group.region.fixed])
    return {
        field: int(rows[:, outputs].max(initial=0)) for field, outputs in problem.columns.items()
    }


def is_diffusive(system: System, responses: Sequence[Response]) -> bool:
    """Whether each equation in time has the form of the heat equation, which smooths its start.

    It is of first order in time, and its highest derivative in space is even and of the same field.
    """
    domain = system.problem.domain
    for group, response in zip(system.equations, responses, strict=False):
        orders = group.expression.orders
        in_time = np.array([[order.count(domain.time or 0)] for order in orders])
        in_space = [
            [max([0, *(order_along(o, a, domain.space) for a in domain.space)])] for o in orders
        ]
        for used in (response.by_jet != 0).any(axis=(0, 2)):  # [order, output], by row
            rates, bends = (used * in_time).max(axis=0), (used * in_space).max(axis=0)
            highest, is_mixed = bends.max(), (used * in_time * in_space).any()
            is_like_heat = rates.max() == 1 and highest > 0 and highest % 2 == 0 and not is_mixed
            if rates.any() and not (is_like_heat and (bends[rates > 0] == highest).all()):
                return False
    return True


def _is_local_in_time(system: System) -> bool:
    axis = system.problem.domain.time or 0
    return all(
        group.expression.nodes[site[axis]].source == Coordinate(axis)
        for group in system.groups
        for site in group.expression.sites
    )


def _takes(function: Callable[..., object], name: str) -> bool:
    arguments = inspect.signature(function).parameters.values()
    return any(each.name == name or each.kind is each.VAR_KEYWORD for each in arguments)
