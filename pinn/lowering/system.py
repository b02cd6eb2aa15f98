"""Lowering every term of a problem, grouped by the region on which it holds."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import terms
from ..data import Data
from ..dataflow import into_result
from ..errors import ProblemError, choices
from ..geometry import Region
from ..notation.expression import LAPLACIAN, Coordinate, Expression, Order, Read
from ..notation.jaxprs import refinement
from ..notation.operators import d, dn, moved
from ..problem import Problem
from .integrals import add_integral, integral_region
from .observations import observations, observed_fields
from .scope import TAG, Names, Scope, blame, call, flat_residual, value_of
from .selection import Selection

MOST_SITES = 8192  # for one point of one term

Formula = Callable[[Names], Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Group:
    """Terms that share their points, and so their jets. Each gives one or more *rows*."""

    kind: str  # interior, boundary, section (of the interior), periodic, data, penalty or guess
    names: tuple[str, ...]
    expression: Expression  # one vector per term
    region: Region
    selection: Selection | None
    differentiated: tuple[tuple[str, Expression, int], ...]  # term, operand of a `d`, axis
    integrates: bool = False  # whether a quadrature rule enters

    @property
    def rows(self) -> list[str]:
        """The term of each row."""
        shapes = zip(self.names, self.expression.shapes, strict=True)
        return [name for name, (size,) in shapes for _ in range(size)]


@dataclasses.dataclass(frozen=True, eq=False)
class System:
    """The equations come first, as one group."""

    problem: Problem
    groups: tuple[Group, ...]
    guesses: tuple[Group, ...]  # field − guess, in one group if there is any

    @property
    def names(self) -> list[str]:
        """The terms that have residuals, in the problem's order."""
        return [n for n in self.problem.terms if any(n in group.names for group in self.groups)]


def lower(problem: Problem, built_in: Collection[str] = ()) -> System:
    """`built_in` names the fields whose networks are periodic by construction."""
    builders: dict[Hashable, _Builder] = {}

    def builder(key: Hashable, kind: str, region: Region, selection: Any = None) -> _Builder:
        if key not in builders:
            builders[key] = _Builder(problem, kind, region, selection)
        return builders[key]

    domain = problem.domain
    for name, term in problem.terms.items():
        if isinstance(term, terms.Periodic):
            orders = _orders(problem, builders["interior"].finish().expression)
            pairs = [(f, axis) for f, axis in problem.repeats(name) if f not in built_in]
            for axis in sorted({axis for _, axis in pairs}):
                region = domain.interior().section({axis: domain.lower[axis]})
                counts = {f: max(1, orders[f][axis]) for f, along in pairs if along == axis}
                formula = _periodic(problem, axis, counts)
                builder((name, axis), "periodic", region).add(name, formula)
            continue
        with blame(name):
            match term:
                case terms.History():
                    if starts := _implied(problem, term, builders["interior"].finish().expression):
                        fixed = _fixed(problem, starts)
                        region = domain.interior().section(fixed)
                        target = builder(tuple(fixed.items()), "section", region)
                        target.add(name, _formula(problem, starts))
                    continue
                case terms.Integral():
                    target = builder(name, "section", integral_region(problem))
                    target.add_integral(problem, name, term)
                    continue
                case terms.Equation():
                    target = builder("interior", "interior", domain.interior())
                case terms.PrescribedOnBoundary() | terms.Boundary():
                    selection = Selection(problem, term.where, _periodic_axes(problem, term))
                    target = builder(selection.key, "boundary", selection.region(), selection)
                case terms.Penalty():
                    target = builder("penalty", "penalty", domain.interior())
                case Data():
                    target = builder(name, "data", observations(problem, term))
                case _:
                    fixed = _fixed(problem, term)
                    region = domain.interior().section(fixed)
                    target = builder(tuple(sorted(fixed.items())), "section", region)
            target.add(name, _formula(problem, term))
    return System(problem, tuple(b.finish() for b in builders.values()), _guesses(problem))


def _guesses(problem: Problem) -> tuple[Group, ...]:
    builder = _Builder(problem, "guess", problem.domain.interior(), None)
    for field in problem.fields:
        if field.guess is not None:
            with blame(name := f"The guess of {field.name}"):
                builder.add(name, _formula(problem, terms.Dirichlet(**{field.name: field.guess})))
    return (builder.finish(),) if builder.outputs else ()


class _Builder:
    def __init__(self, problem: Problem, kind: str, region: Region, selection: Any) -> None:
        self.kind, self.region, self.selection = kind, region, selection
        self.unknowns = [*problem.unknowns, *problem.laws]
        tags = region.spread(1, len(problem.inputs))[1]
        self.scope = Scope(problem, kind == "boundary", tags.shape[1])
        self.outputs: dict[str, int] = {}
        self.operands: dict[tuple[int, int], str] = {}

    def add(self, name: str, formula: Formula) -> None:
        self._keep(name, self.scope.add(lambda names: flat_residual(formula(names))))

    def add_integral(self, problem: Problem, name: str, term: terms.Integral) -> None:
        self.scope = Scope(problem, on_boundary=term.where is not None)
        self._keep(name, add_integral(problem, self.scope, term, _periodic_axes(problem, term)))

    def _keep(self, name: str, output: int) -> None:
        self.outputs[name], expression = output, self.scope.expression(output)
        # Refuses what JAX cannot differentiate, while the term at fault is known.
        into_result(expression, self.unknowns)
        if expression.count > MOST_SITES and refinement.value == 1:
            raise ProblemError(
                f"it reads the fields at {expression.count} other points for each of its own, "
                f"and the limit is {MOST_SITES}. Lower points=, or make an inner integral a field."
            )
        for operand in self.scope.graph.differentiated:
            self.operands.setdefault(operand, name)

    def finish(self) -> Group:
        expression = self.scope.expression(*self.outputs.values())
        operands = tuple(
            (name, self.scope.expression(node), axis)
            for (node, axis), name in self.operands.items()
        )
        names = tuple(self.outputs)
        integrates = self.scope.graph.integrals > 0
        return Group(
            self.kind, names, expression, self.region, self.selection, operands, integrates
        )


def _formula(problem: Problem, term: terms.Term) -> Formula:
    if isinstance(term, terms.Prescribed):
        return lambda names: [_prescribed(problem, term, key, names) for key in term.values]
    if isinstance(term, Data):
        return lambda names: _misfit(problem, term, names)
    assert isinstance(term, terms.Equation | terms.Boundary | terms.Point | terms.Penalty)
    return lambda names: call(term.fn, names)


def _prescribed(problem: Problem, term: terms.Prescribed, key: str, names: Names) -> jax.Array:
    field, count = prescribed_derivative(problem, term, key)
    left = dn(names[field]) if isinstance(term, terms.Neumann) else names[field]
    for _ in range(count):
        left = d(left, names[problem.inputs[_time_axis(problem)]])
    return left - value_of(term.values[key], names, left.shape, key)


def prescribed_derivative(problem: Problem, term: terms.Term, key: str) -> tuple[str, int]:
    """The field that a keyword speaks of, and how many time derivatives: `u_tt` is (u, 2)."""
    if key in problem.axes:
        return key, 0
    known = list(problem.axes)
    if isinstance(term, terms.PrescribedAtTime):
        time = problem.inputs[_time_axis(problem)]
        for field in problem.axes:
            count = (len(key) - len(field) - 1) // len(time)
            if count > 0 and key == f"{field}_{time * count}":
                return field, count
        known += [f"{field}_{time}" for field in problem.axes]
    raise ProblemError(f"{key!r} is not a field. {choices(key, known)}")


def _implied(problem: Problem, term: terms.History, equations: Expression) -> terms.Initial | None:
    """The initial values that the equations take and no `Initial` gives, from the end of a past."""
    time = _time_axis(problem)
    label = problem.inputs[time]
    given = {k for t in problem.conditions if isinstance(t, terms.Initial) for k in t.values}

    def derivative(field: str, count: int, /, **names: Any) -> jax.Array:
        value = value_of(term.values[field], names, names[field].shape, field)
        return d(value, *[names[label]] * count) if count else value

    values = {
        f"{read.field}_{label * count}" if count else read.field: functools.partial(
            derivative, read.field, count
        )
        for read, site, *_ in equations.nodes
        if isinstance(read, Read) and read.field in term.values
        if equations.nodes[site[time]].source == Coordinate(time)
        for count in range(read.order.count(time))
    }
    missing: dict[str, Any] = {key: value for key, value in values.items() if key not in given}
    return terms.Initial(**missing) if missing else None


def _misfit(problem: Problem, data: Data, names: Names) -> jax.Array:
    fields = [names[field] for field in observed_fields(problem, data)]
    result = call(data.fn, names) if data.fn else fields
    if data.fn and any(map(jnp.iscomplexobj, leaves := jax.tree.leaves(result))):
        result = jnp.concatenate([jnp.ravel(leaf) for leaf in leaves])  # as its values are one
    modelled = flat_residual(result)
    values, factors = jnp.split(names[TAG], 2)
    if modelled.shape != values.shape:
        raise ProblemError(
            f"the expression gives {modelled.size} value(s) at a point, but values= has "
            f"{values.size} in each row. Make them agree."
        )
    return (modelled - values) * factors


def _periodic(problem: Problem, axis: int, counts: Mapping[str, int]) -> Formula:
    """Across the two sides, each field's derivatives below its order in the equations agree."""
    coordinate = problem.domain.axes[axis].coordinate
    index = problem.domain.coordinates[coordinate]

    def formula(names: Names) -> list[jax.Array]:
        along = names[coordinate][axis - index[0]] if index.ndim else names[coordinate]
        gaps = []
        for field, count in counts.items():
            value = names[field]
            for k in range(count):
                value = d(value, along) if k else value
                gaps.append(moved(value, {axis: problem.domain.upper[axis]}) - value)
        return gaps

    return formula


def order_along(order: Order, axis: int, space: Sequence[int]) -> int:
    return 2 * (axis in space) if order == LAPLACIAN else order.count(axis)


def _orders(problem: Problem, expression: Expression) -> dict[str, np.ndarray]:
    """The highest derivative of each field along each axis."""
    axes = range(len(problem.inputs))
    orders = {field: np.zeros(len(axes), int) for field in problem.axes}
    for node in expression.nodes:
        if isinstance(read := node.source, Read):
            counts = [order_along(read.order, axis, problem.domain.space) for axis in axes]
            orders[read.field] = np.maximum(orders[read.field], counts)
    return orders


def _periodic_axes(problem: Problem, term: terms.Term) -> set[int]:
    """The axes across which none of the term's fields has a boundary."""
    named = term.values if isinstance(term, terms.Prescribed) else problem.axes
    fields = [field for field in named if field in problem.axes] or list(problem.axes)
    bounded = {axis for f in fields for axis in set(problem.axes[f]) - problem.periodic[f]}
    return set(problem.domain.space) - bounded


def _fixed(problem: Problem, term: terms.Term) -> dict[int, float]:
    if isinstance(term, terms.Point):
        return problem.domain.fix(term.at)
    axis = _time_axis(problem)
    ends = problem.domain.lower if isinstance(term, terms.Initial) else problem.domain.upper
    return {axis: float(ends[axis])}


def _time_axis(problem: Problem) -> int:
    if problem.domain.time is None:
        raise ProblemError(
            "the domain has no time. Multiply it by Time(t=(start, end)), or use Point."
        )
    return problem.domain.time
