"""The Lagrangian ∫ cost + adjoint · equations, and the problems that have one."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...core.errors import ProblemError
from ...geometry import Domain
from ...problem import terms
from ...problem.fields import Field
from ...problem.lowering import blame
from ...problem.lowering.axis import is_on_axis_alone
from ...problem.lowering.orders import highest_orders
from ...problem.lowering.rows import rows_of
from ...problem.lowering.scope import Names, call
from ...problem.problem import Problem
from .variation import (
    Flux,
    Integrand,
    Jet,
    density,
    partial,
    require_differentiable,
    sum_of,
    values_of,
)

ON_WALLS = terms.PrescribedOnBoundary | terms.Boundary | terms.Initial | terms.Final | terms.Point


class Lagrangian:
    def __init__(self, problem: Problem) -> None:
        _require_plain(problem)
        self.problem = problem
        self.equations: list[Integrand] = []
        self.costs: list[Integrand] = []  # inside
        self.on_walls: dict[Integrand, terms.Term] = {}  # conditions and costs
        for name, term in problem.terms.items():
            if isinstance(term, terms.Equation):
                self.equations.append(Integrand(problem, name, rows_of(problem, term)))
            elif isinstance(term, ON_WALLS) and not is_on_axis_alone(problem, term):
                rows = rows_of(problem, term)
                self.on_walls[Integrand(problem, name, rows, hasattr(term, "where"))] = term
            elif isinstance(term, terms.Minimize | terms.Penalty):
                self._add_cost(name, term)
        for integrand in [*self.equations, *self.costs, *self.on_walls]:
            require_differentiable(integrand)
        if sum(each.size for each in self.equations) > len(problem.outputs):
            raise ProblemError(
                "there are more equations than fields, so nothing is left to choose. Add the "
                "control to fields=, and give no equation twice."
            )
        for field in (field for field in problem.fields if field.bounds):
            if not np.isin(problem.columns[field.name], self.controls).all():
                raise ProblemError(
                    f"{field.name} has bounds, but the equations fix it, so it is no control. Drop "
                    f"them, and add a cost such as 100 * jnp.maximum({field.name} - 1, 0)**2."
                )
        sizes = [each.size for each in self.equations]
        pairs = zip(_adjoint_names(problem), sizes, strict=True)
        self.adjoints = [Field(name, shape=(size,) * (size > 1)) for name, size in pairs]

    def _add_cost(self, name: str, term: terms.Minimize | terms.Penalty) -> None:
        problem, where = self.problem, getattr(term, "where", None)
        domain, fixed = problem.domain, getattr(term, "at", {})
        is_inside = where is None or isinstance(where, Domain) or where in domain.subdomains
        with blame(name):
            if fixed and (domain.time is None or set(domain.fix(fixed)) != {domain.time}):
                raise ProblemError("only the time can be fixed. For a wall, use where=.")
            if fixed and not is_inside:
                raise ProblemError("it takes a wall or a time, not both.")

        def cost(names: Names) -> jax.Array:
            value = density(term, names)
            is_weighted = callable(where) or is_inside and where is not None
            return jnp.where(_holds(where, names), value, 0) if is_weighted else value

        integrand = Integrand(problem, name, cost, on_wall=not is_inside)
        if is_inside and not fixed:
            self.costs.append(integrand)
        else:
            self.on_walls[integrand] = term

    def varied(self, names: Names) -> tuple[Jet, dict[Integrand, list[Flux]]]:
        """The factor of each field's variation inside, and what each term leaves on the walls."""
        factors = [jnp.ravel(names[field.name]) for field in self.adjoints]
        factors += [jnp.ones(1)] * len(self.costs)
        pairs = zip([*self.equations, *self.costs], factors, strict=True)
        found = {each: each.varied(names, factor) for each, factor in pairs}
        inside = jax.tree.map(lambda *parts: sum_of(parts), *(own for own, _ in found.values()))
        return inside, {each: fluxes for each, (_, fluxes) in found.items()}

    def curvature(self, name: str, names: Names) -> jax.Array:
        """The second derivative of the costs inside by each entry of a field."""
        values = values_of(self.problem, names)
        keys = sorted(key for each in self.costs for key in each.reads([each.root]))
        jet = values | {(own, order): partial(values[own, ()], order) for own, order in keys}

        def cost(entries: jax.Array) -> jax.Array:
            moved = jet | {(name, ()): entries.reshape(names[name].shape)}
            return sum_of([each.at([each.root], names, moved)[0][0] for each in self.costs])

        return jnp.diag(jax.hessian(cost)(jnp.ravel(names[name]))).reshape(names[name].shape)

    @functools.cached_property
    def lacking(self) -> dict[str, tuple[int, ...]]:
        """The unknowns, and the fields that lack a coordinate, with the axes that they lack."""
        problem, axes = self.problem, range(len(self.problem.inputs))
        own = problem.axes | dict.fromkeys(problem.unknowns, ())
        found = {name: tuple(a for a in axes if a not in own[name]) for name in own}
        return {name: lacked for name, lacked in found.items() if lacked}

    @functools.cached_property
    def controls(self) -> np.ndarray:
        """The outputs that are left when each equation has one that it differentiates most."""
        from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

        orders = np.repeat(self.orders(self.equations), [e.size for e in self.equations], axis=0)
        # Of two that are alike in that, one with bounds is the control.
        bounded = [bool(field.bounds) for field in self.problem.fields for _ in range(field.size)]
        ranks = np.where(orders < 0, -orders.size, orders) - np.divide(bounded, 2 * len(bounded))
        states = linear_sum_assignment(ranks, True)[1]
        return np.setdiff1d(np.arange(orders.shape[1]), states)

    @functools.cached_property
    def algebraic(self) -> np.ndarray:
        """The controls that no cost differentiates. They take no conditions."""
        smooth = self.orders(self.costs).max(axis=0, initial=0) > 0
        return self.controls[~smooth[self.controls]]

    def orders(self, integrands: Sequence[Integrand]) -> np.ndarray:
        """[term, output]: the highest along any axis."""
        found = [highest_orders(self.problem, each.expression).max(axis=1) for each in integrands]
        return np.reshape(found, (-1, len(self.problem.outputs)))


def _holds(where: Any, names: Names) -> jax.Array:
    if callable(where):
        return call(where, names)
    if isinstance(where, str) or not where.is_box:
        raise ProblemError(
            "of subdomains it takes only a Box. For another, write it into the cost, as in "
            "jnp.where(x**2 + y**2 < 1, (u - 1)**2, 0)."
        )
    if strange := set(where.coordinates) - set(names):
        raise ProblemError(f"its subdomain has {strange.pop()!r}, which is not a coordinate.")
    inside = jnp.array(True)
    for name, axes in where.coordinates.items():
        for value, axis in zip(jnp.ravel(names[name]), axes.flat, strict=True):
            inside &= (value >= where.lower[axis]) & (value <= where.upper[axis])
    return inside


def _require_plain(problem: Problem) -> None:
    known = terms.Equation | terms.Minimize | terms.Penalty | terms.Periodic | ON_WALLS
    for name, term in problem.terms.items():
        if not isinstance(term, known):
            raise ProblemError(f"no adjoint is derived for {name}. Restate it as a cost.")
    for name in problem.laws:
        raise ProblemError(f"the law {name} cannot be chosen. Give it a few Unknown numbers.")
    if problem.subdomains or any(term.where is not None for term in problem.equations):
        raise ProblemError(
            "fields and equations must hold in the whole domain. Write materials with jnp.where."
        )
    for name in (name for name, unknown in problem.unknowns.items() if unknown.bounds):
        raise ProblemError(
            f"{name} has bounds, which the optimum may touch. Drop them, and add a cost for "
            f"passing them, such as 100 * jnp.maximum({name} - 1, 0)**2."
        )
    repeated = set[int]().union(*problem.periodic.values())
    if any(repeated & set(problem.axes[f]) != own for f, own in problem.periodic.items()):
        raise ProblemError("all fields must repeat along the same axes. Drop Periodic's fields=.")


def _adjoint_names(problem: Problem) -> list[str]:
    """Not an argument of any function either, since that would lose its default."""
    taken = {*problem.domain.coordinates, *problem.axes, *problem.parameters}
    given = [field.guess for field in problem.fields]
    for term in problem.terms.values():
        given += [*vars(term).values(), *getattr(term, "values", {}).values()]
    taken.update(*(inspect.signature(fn).parameters for fn in given if callable(fn)))
    count, stem = len(problem.equations), "adjoint"
    ends = [""] if count == 1 else [f"_{k + 1}" for k in range(count)]
    while any(stem + end in taken for end in ends):
        stem += "_"
    return [stem + end for end in ends]
