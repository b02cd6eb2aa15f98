"""A problem with an `Energy`, as its Euler–Lagrange equations and natural conditions."""

import functools
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp

from ...core.errors import ProblemError
from ...geometry import Domain
from ...geometry.regions import SLACK
from ...notation.expression import degree_of
from ...problem import terms
from ...problem.lowering import blame
from ...problem.lowering.axis import is_on_axis_alone
from ...problem.lowering.rows import rows_of
from ...problem.lowering.scope import Names
from ...problem.problem import Problem
from .bounds import complementary, unbounded
from .indicators import indicator
from .kinks import require_continuous_slope
from .natural import Natural
from .variation import Flux, Integrand, Jet, density, normal_of, require_differentiable
from .walls import label_of, walls

INSET = 1e-3 * SLACK  # of the domain: a wall belongs to the subdomain that is this far behind it


def euler_lagrange(problem: Problem) -> Problem:
    _require_plain(problem)
    energy = _Functional(problem)

    def slope(name: str) -> Callable[..., jax.Array]:
        return lambda **names: energy.varied(names)[0][name, ()]

    fields = [unbounded(f) if f.name in energy.orders else f for f in problem.fields]
    derived = [
        terms.Variation(complementary(field, slope(field.name)), name=f"variation of {field.name}")
        for field in problem.fields
        if field.name in energy.orders
    ]
    given = [term for term in problem.conditions if not isinstance(term, terms.Energy)]
    sides = [
        Natural.of(problem, wall, energy.orders, energy.fluxes)
        for wall in walls(problem, energy.on_walls)
        if not wall.end  # Hamilton's principle varies nothing at the ends of time
    ]
    Natural.require_straight(sides)
    natural = [
        terms.Boundary(side.wall.where, side.rows, name=f"natural condition{label_of(side.wall)}")
        for side in sides
        if side.count
    ]
    stated = [*derived, *problem.equations], [*given, *natural], problem.parameters
    return Problem(problem.domain, fields, *stated)


class _Functional:
    """The energies inside are the rows of one integrand, so that their fluxes add up to one."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.on_walls: dict[Integrand, terms.Term] = {}
        self._indicators: list[Callable[[Names], jax.Array]] = []
        inside: dict[Integrand, terms.Energy] = {}
        for name, term in problem.terms.items():
            if isinstance(term, terms.Energy):
                with blame(name):
                    is_inside = _is_inside(problem, term.where)
                    self._indicators += [indicator(problem, term.where)] if is_inside else []
                own = Integrand(problem, name, functools.partial(density, term), not is_inside)
                require_differentiable(own)
                require_continuous_slope(own, problem.axes)
                if is_inside:
                    inside[own] = term
                else:
                    self.on_walls[own] = term
            elif is_on_axis_alone(problem, term):
                continue
            elif isinstance(term, terms.PrescribedOnBoundary | terms.Boundary):
                self.on_walls[Integrand(problem, name, rows_of(problem, term), True)] = term
            elif isinstance(term, terms.Point) and _is_on_side(problem.domain, term):
                self.on_walls[Integrand(problem, name, rows_of(problem, term))] = term
        if not inside:
            raise ProblemError(
                "every Energy is on the boundary. Add the one inside the domain, or keep the "
                "equations and state the wall's flux with Boundary(where, fn)."
            )
        self._inside = Integrand(
            problem, "Energy", lambda names: [density(term, names) for term in inside.values()]
        )
        self.orders = self._varied_fields()

    def varied(self, names: Names) -> tuple[Jet, list[Flux]]:
        return self._inside.varied(names, jnp.stack([own(names) for own in self._indicators]))

    def fluxes(self, names: Names) -> tuple[Integrand, list[Flux]]:
        """On a wall."""
        domain = self.problem.domain
        step = normal_of(self.problem, names) * (INSET * (domain.upper - domain.lower))
        behind = {name: names[name] - step[axes] for name, axes in domain.coordinates.items()}
        shares = jnp.stack([own(behind) for own in self._indicators])
        return self._inside, self._inside.varied(names, shares)[1]

    def _varied_fields(self) -> dict[str, int]:
        """With the highest derivative in space of each. Equations are there for the others."""
        problem, reads = self.problem, self._inside.reads([self._inside.root])
        orders: dict[str, int] = {}
        for name, order in sorted(reads):
            in_space = tuple(axis for axis in order if axis != problem.domain.time)
            if degree_of(in_space) > 2 or () != in_space != order:
                raise ProblemError(
                    f"it has a derivative of {name} above the second in space, or one that mixes "
                    "space and time. Write its equations and conditions yourself."
                )
            if in_space != order and any(f.bounds for f in problem.fields if f.name == name):
                raise ProblemError(
                    f"{name} moves and has bounds, and no energy says how it rebounds. Drop them, "
                    f"and add a stiff spring, such as 1e4 * jnp.maximum({name} - 1, 0)**2."
                )
            orders[name] = max(orders.get(name, 0), degree_of(in_space))
        equations = [Integrand(problem, repr(e), rows_of(problem, e)) for e in problem.equations]
        governed = {name for own in equations for name, _ in own.reads([own.root])}
        governed -= {name for name, order in reads if order}
        for name in sorted(set(problem.axes) - set(orders) - governed):
            raise ProblemError(f"{name} is in no Energy inside the domain. Add it, or drop it.")
        if sum(own.size for own in equations) != sum(problem.columns[n].size for n in governed):
            raise ProblemError(
                "it gives each field that it differentiates an equation, so others can only be for "
                "further fields, one each. Write a constraint into the energy, with a multiplier "
                "as a field: lambda u, p: p * div(u)."
            )
        return {name: order for name, order in orders.items() if name not in governed}


def _is_inside(problem: Problem, where: terms.Where | Domain) -> bool:
    """A shape's name is that of its walls too, which are meant if it fills the domain."""
    domain = problem.domain
    if isinstance(where, Mapping):
        raise ProblemError(
            "where is a side or a subdomain, not a point. At an end, name the side. Inside, spread "
            "the load over a narrow Box, and divide it by that width."
        )
    if not isinstance(where, str) or where not in domain.subdomains:
        return where is None or isinstance(where, Domain)
    if where not in domain.parts:
        return True
    if problem.piece(where).contains(domain.interior().spread(4096, len(domain.axes))[0]).all():
        return False
    raise ProblemError(
        f"{where!r} names both a subdomain and its walls. Pass the shape itself for the subdomain, "
        f"or [{where!r}] for the walls."
    )


def _is_on_side(domain: Domain, point: terms.Point) -> bool:
    (axis, place), *others = domain.fix(point.at).items()
    is_end = place in (domain.lower[axis], domain.upper[axis])
    return is_end and not others and domain.is_box and axis in domain.space


def _require_plain(problem: Problem) -> None:
    for name, term in problem.terms.items():
        if isinstance(term, terms.Minimize | terms.Interface):
            raise ProblemError(f"it does not go with {name}. Write its equations yourself.")
        if isinstance(term, terms.Integral) and not problem.unknowns:
            raise ProblemError(
                f"{name} is a constraint, which needs a multiplier. Add an Unknown to parameters=, "
                "and that times the integrand to the energy."
            )
    if problem.subdomains or any(term.where is not None for term in problem.equations):
        raise ProblemError(
            "fields and equations must hold in the whole domain. For a material, give "
            "Energy(fn, where) its subdomain."
        )
    for name in (name for name, axes in problem.axes.items() if len(axes) < len(problem.inputs)):
        raise ProblemError(f"{name} lacks a coordinate. Make it a field of them all.")
    repeated = set[int]().union(*problem.periodic.values())
    if any(own != repeated for own in problem.periodic.values()):
        raise ProblemError("all fields must repeat along the same axes. Drop Periodic's fields=.")
