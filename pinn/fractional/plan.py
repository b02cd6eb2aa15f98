"""Whether a fractional problem can be solved, and what all its resolutions share."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..analysis.checks import check_coefficients
from ..analysis.obstacles import has_obstacles
from ..analysis.structure import Structure
from ..geometry.convex import Convex
from ..local.fit import Fit
from ..local.limits import MOST_UNKNOWNS, Unsuited
from ..notation.fractional import CAPUTO, RIESZ
from ..problem.lowering.orders import order_along
from ..problem.problem import Problem
from ..problem.terms import History
from .breaks import Breaks
from .exterior import require_vanishing, rows_beyond_gates
from .terms import Operator, Terms


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    structure: Structure
    shape: Convex
    equations: Terms
    walls: list[tuple[Terms, np.ndarray]]  # with the rows that the units do not meet by themselves
    starts: list[Terms]  # the initial conditions, or with no time the guesses
    fit: Fit
    orders: np.ndarray  # [output, axis]: the highest derivative, where `caputo` counts as one
    under: np.ndarray  # [operator, output]: whether that is a fractional Laplacian of it

    @classmethod
    def of(cls, structure: Structure) -> "Plan":
        """Raises `Unsuited`."""
        problem, groups = structure.problem, structure.system.groups
        domain, shape = problem.domain, _shape(structure)
        check_coefficients(structure)
        equations, walls, starts, fitted = Terms.of(structure, groups[0]), [], [], []
        for g, group in list(enumerate(groups))[1:]:
            is_initial = domain.time is not None and group.kind == "section"
            if is_initial and group.region.fixed == {domain.time: domain.lower[domain.time]}:
                starts.append(Terms.of(structure, group))
            elif group.kind == "boundary":
                walls.append(Terms.of(structure, group))
            elif group.kind == "data" or group.region.count and problem.unknowns:
                fitted.append(g)
            else:
                raise Unsuited(f"{group.names[0]} is not an initial or a boundary condition")
        for own in (*starts, *walls):
            if any(own in starts or operator.kind == RIESZ for operator in own.operators):
                raise Unsuited(f"{own.names[0]} has that operator where its integral ends")
        orders = np.max([_orders(own) for own in (equations, *walls)], axis=0)
        orders[:, list(domain.space)] = _orders(equations)[:, list(domain.space)]
        used = equations.entering(equations.operands)
        rows = [
            used[own.entries].any(axis=(0, 2)) & (own.kind == RIESZ) for own in equations.operators
        ]
        under = np.reshape(rows, (-1, len(problem.outputs))).astype(bool)
        require_vanishing(equations)
        kept = [(own, rows_beyond_gates(own, under.sum(axis=0) > 0)) for own in walls]
        if domain.time is None:
            starts = [Terms.of(structure, group) for group in structure.system.guesses]
        fit = Fit(structure, tuple(fitted))
        plan = cls(
            structure, shape, equations, [w for w in kept if len(w[1])], starts, fit, orders, under
        )
        plan._check_counts()
        plan._check_walls()
        return plan

    @property
    def problem(self) -> Problem:
        return self.structure.problem

    @property
    def is_gated(self) -> np.ndarray:
        """By output: whether its units vanish on the walls."""
        return np.asarray(self.under.any(axis=0))

    @functools.cached_property
    def periodic(self) -> tuple[int, ...]:
        """Among the axes of space."""
        repeats = next(iter(self.problem.periodic.values()))
        return tuple(k for k, axis in enumerate(self.problem.domain.space) if axis in repeats)

    @functools.cached_property
    def rates(self) -> np.ndarray:
        """By output, the number of its initial values."""
        time = self.problem.domain.time
        return np.zeros(len(self.orders), int) if time is None else self.orders[:, time]

    @functools.cached_property
    def extras(self) -> np.ndarray:
        """[output, axis of space]: the units that it has for its boundary conditions."""
        extras = self.orders[:, list(self.problem.domain.space)] * ~self.is_gated[:, None]
        extras[:, list(self.periodic)] = 0
        for axis, _ in self.problem.domain.axis_sides:  # polynomials are regular there as they are
            extras[:, self.problem.domain.space.index(axis)] //= 2
        return np.asarray(extras)

    @functools.cached_property
    def breaks(self) -> Breaks:
        inner = [own.local for own in (self.equations, *self.starts)]
        return Breaks.of(self.problem, self.shape, inner, [own.local for own, _ in self.walls])

    def exponents(self, values: Mapping[str, Any]) -> np.ndarray:
        """By output, the power of the distance by which it vanishes at a wall: half its order."""
        parts = np.reshape([own.part(values) for own in self.equations.operators], (-1, 1))
        highest = np.max(self.under * parts, axis=0, initial=0)
        return np.where(self.is_gated & (self._in_space == 2), 1.0, highest)

    def exponent_of(self, operator: Operator, values: Mapping[str, Any]) -> float:
        """The same for the operand of a fractional Laplacian."""
        own = self.under[[each is operator for each in self.equations.operators]][0]
        return float(self.exponents(values)[own].min()) if own.any() else operator.part(values)

    @property
    def _in_space(self) -> np.ndarray:
        return np.asarray(self.orders[:, list(self.problem.domain.space)].max(axis=1, initial=0))

    def _check_counts(self) -> None:
        problem = self.problem
        if (count := len(self.equations.names)) != len(problem.outputs):
            raise Unsuited(f"it has {count} equation(s) for {len(problem.outputs)} field(s)")
        if self.fit.size > MOST_UNKNOWNS:
            raise Unsuited(f"it has more than {MOST_UNKNOWNS} unknown numbers")
        if problem.unknowns and not self.fit.numbers:
            raise Unsuited("it has an Unknown, and no Data or Point to find it from")
        if problem.domain.time is None:
            return
        given = np.zeros((len(self.rates), self.rates.max() + 1), bool)  # the last for any more
        for terms in self.starts:
            for _, output, k in np.argwhere(terms.entering(terms.rows)):
                rate = terms.orders[k].count(problem.domain.time)
                given[output, min(rate, self.rates[output])] = True
        for name, rate, own in zip(problem.outputs, self.rates, given, strict=True):
            if not own[:rate].all() or own[rate]:
                raise Unsuited(_on_initial_values(problem, name, rate))
        if sum(len(terms.names) for terms in self.starts) != self.rates.sum():
            raise Unsuited(f"it needs exactly {self.rates.sum()} initial value(s)")

    def _check_walls(self) -> None:
        if self.periodic and any(own.kind == RIESZ for own in self.equations.operators):
            raise Unsuited("fractional_laplacian takes zero outside, so nothing can be Periodic")
        is_led = (self._in_space >= 2 * self.exponents(self.problem.values)) & (self._in_space != 2)
        if (self.is_gated & is_led).any():
            raise Unsuited(
                "beside fractional_laplacian a field can have second derivatives in space, first "
                "ones only if s > 1/2, and no higher ones"
            )
        is_disc = self.shape.walls is None and len(self.shape.half) == 2
        if not self.shape.is_box and not set(self.extras.flat) <= ({0, 2} if is_disc else {0}):
            raise Unsuited("boundary conditions need a box, or a disc and equations of order two")


def _shape(structure: Structure) -> Convex:
    problem = structure.problem
    domain, periods = problem.domain, list(problem.periodic.values())
    obstacles = {
        "it has a Range": domain.ranges,
        "it has an unknown law": problem.laws,
        "it has a History": any(isinstance(term, History) for term in problem.conditions),
        "it has subdomains": structure.system.is_divided,
        "it has an obstacle": has_obstacles(structure),
        "a field has bounds": any(field.bounds for field in problem.fields),
        "a field lacks a coordinate": any(len(a) < len(domain.axes) for a in problem.axes.values()),
        "only some fields are Periodic": any(own != periods[0] for own in periods),
        "it is Periodic in time": domain.time in periods[0],
        "it has more than three coordinates in space": len(domain.space) > 3,
    }
    for obstacle in filter(obstacles.__getitem__, obstacles):
        raise Unsuited(obstacle)
    if (shape := Convex.of(domain)) is None or periods[0] and not shape.is_box:
        raise Unsuited("its shape is not a box, a ball or a convex polygon")
    return shape


def _orders(terms: Terms) -> np.ndarray:
    domain = terms.structure.problem.domain
    axes = range(len(domain.axes))
    along = np.array([[order_along(o, a, domain.space) for a in axes] for o in terms.orders])
    found, used = (
        [np.atleast_3d(terms.entering(terms.rows).any(axis=0)) * along],
        terms.entering(terms.operands),
    )
    for own in terms.operators:
        more = (np.array(axes) == domain.time) & (own.kind == CAPUTO)
        found.append(np.atleast_3d(used[own.entries].any(axis=0)) * (along + more))
    return np.asarray(np.max(found, axis=(0, 2)))


def _on_initial_values(problem: Problem, name: str, rate: int) -> str:
    time = problem.inputs[problem.domain.time or 0]
    keys = ", ".join(f"{name}{'_' * bool(k)}{time * k}=..." for k in range(rate))
    if not rate:
        return f"{name} has no derivative in time, and so takes no initial value"
    return (
        f"{name} takes Initial({keys}) and no more: caputo needs the value, and above order 1 the "
        "rate too. One that is to be inferred can be an Unknown"
    )
