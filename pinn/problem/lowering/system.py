"""Lowering every term of a problem, grouped by the region on which it holds."""

import dataclasses
import functools
from collections.abc import Collection, Hashable, Sequence

import numpy as np

from ...core.errors import ProblemError
from ...geometry import Domain, Region
from ...notation.dataflow import into_result
from ...notation.expression import Expression
from ...notation.fractional import COARSE, Fractional, Fractions
from ...notation.graph import Graph
from ...notation.jaxprs import refinement
from ...notation.sizes import without_zeros
from .. import terms
from ..data import Data
from ..problem import Problem
from . import placement
from .integrals import add_integral, integral_region
from .observations import observations
from .orders import highest_orders
from .rows import Rows, implied_start, periodic_rows, rows_of, time_axis
from .scope import Scope, blame, flat_residual
from .selection import Selection

MOST_SITES = 8192  # for one point of one term
ELSEWHERE = (
    "Write a term for each subdomain, with that subdomain's fields, and join them with "
    "Interface(a, b, fn)."
)


@dataclasses.dataclass(frozen=True, eq=False)
class Group:
    """Terms that share their points, and so their jets. Each gives one or more *rows*."""

    # interior, boundary, interface, section (of the interior), periodic, data, penalty or guess
    kind: str
    names: tuple[str, ...]
    expression: Expression  # one vector per term
    region: Region
    domain: Domain  # the problem's, or the subdomain to which the terms are confined
    selection: Selection | None
    differentiated: tuple[tuple[str, Expression, int], ...]  # term, operand of a `d`, axis
    graph: Graph  # that the expression was taken from
    outputs: tuple[int, ...]  # its nodes there

    @property
    def integrates(self) -> bool:
        """Whether a quadrature rule enters."""
        return self.graph.integrals > 0

    @property
    def fractional(self) -> dict[int, Fractional]:
        """The uses of `caputo` and `fractional_laplacian`, by their results' nodes."""
        fractions = getattr(self.graph, "fractions", None)
        return fractions.found if isinstance(fractions, Fractions) else {}

    @property
    def rows(self) -> list[str]:
        """The term of each row."""
        shapes = zip(self.names, self.expression.shapes, strict=True)
        return [name for name, (size,) in shapes for _ in range(size)]

    @property
    def terms(self) -> dict[str, Expression]:
        """The expression of each term alone."""
        pairs = zip(self.names, self.expression.outputs, strict=True)
        return {name: Expression.of(self.expression.nodes, [output]) for name, output in pairs}

    def orders(self, problem: Problem) -> np.ndarray:
        """[row, output, axis]: the `highest_orders` of each row's term."""
        by_term = {name: highest_orders(problem, term) for name, term in self.terms.items()}
        return np.array([by_term[name] for name in self.rows])


@dataclasses.dataclass(frozen=True, eq=False)
class System:
    """The equations come first, in a group for each subdomain."""

    problem: Problem
    groups: tuple[Group, ...]
    guesses: tuple[Group, ...]  # field − guess

    @property
    def equations(self) -> tuple[Group, ...]:
        return tuple(group for group in self.groups if group.kind == "interior")

    @property
    def is_divided(self) -> bool:
        """Whether any field or equation belongs to a subdomain."""
        domain = self.problem.domain
        return bool(self.problem.subdomains) or any(g.domain is not domain for g in self.groups)

    @property
    def names(self) -> list[str]:
        """The terms that have residuals, in the problem's order."""
        return [n for n in self.problem.terms if any(n in group.names for group in self.groups)]


def lower(problem: Problem, built_in: Collection[str] = ()) -> System:
    """`built_in` names the fields whose networks are periodic by construction."""
    groups, guesses = _Groups(problem), _Groups(problem)
    for name, term in problem.terms.items():
        if isinstance(term, terms.Periodic):
            groups.add_periodic(name, [p for p in problem.repeats(name) if p[0] not in built_in])
            continue
        with blame(name):
            if isinstance(term, terms.Minimize | terms.Energy):
                raise ProblemError(
                    "a cost or an energy is no residual. Pass solution.problem, which has the "
                    "optimality conditions in its place."
                )
            if isinstance(term, terms.History):
                if (start := implied_start(problem, term, groups.equations())) is None:
                    continue
                term = start
            for part, domain in placement.placed(problem, term):
                groups.add(name, part, domain)
    for field in problem.fields:
        if field.guess is not None:
            domain, guess = problem.domain_of(field.name), {field.name: field.guess}
            with blame(name := f"The guess of {field.name}"):
                target = guesses.builder("guess", "guess", domain, domain.interior())
                target.add(name, rows_of(problem, terms.Dirichlet(**guess)))
    return System(problem, groups.finish(), guesses.finish())


class _Groups:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.builders: dict[Hashable, _Builder] = {}

    def builder(
        self,
        key: Hashable,
        kind: str,
        domain: Domain,
        region: Region,
        selection: Selection | None = None,
    ) -> "_Builder":
        if (key := (kind, domain, key)) not in self.builders:
            self.builders[key] = _Builder(self.problem, kind, region, domain, selection)
        return self.builders[key]

    def equations(self) -> list[Expression]:
        return [b.finish().expression for b in self.builders.values() if b.kind == "interior"]

    def finish(self) -> tuple[Group, ...]:
        return tuple(builder.finish() for builder in self.builders.values())

    def add(self, name: str, term: terms.Term, domain: Domain) -> None:
        problem = self.problem
        if isinstance(term, terms.Integral):
            target = self.builder(
                name, "section", domain, integral_region(problem.confined(domain))
            )
            return target.add_integral(name, term)
        target = self._target(name, term, domain)
        target.add(name, rows_of(problem, term))
        if problem.subdomains:
            fields = placement.fields_here(problem, target.scope.expression(target.outputs[name]))
            if isinstance(term, Data):
                placement.require_observed_present(problem, term, fields, target.region)
            else:
                points = placement.trial_points(problem, target.region)
                placement.require_present(problem, fields, points, ELSEWHERE)

    def _target(self, name: str, term: terms.Term, domain: Domain) -> "_Builder":
        match term:
            case terms.Equation():
                return self.builder(None, "interior", domain, domain.interior())
            case terms.PrescribedOnBoundary() | terms.Boundary():
                selection = placement.selection_of(self.problem, term, domain)
                region = selection.region()
                return self.builder(selection.key, "boundary", domain, region, selection)
            case terms.Interface():
                sides = term.a, term.b
                return self.builder(sides, "interface", domain, self.problem.interface(*sides))
            case terms.Penalty():
                return self.builder(None, "penalty", domain, domain.interior())
            case Data():
                return self.builder(name, "data", domain, observations(self.problem, term))
        fixed = _fixed(self.problem.confined(domain), term)
        region = domain.interior().section(fixed)
        return self.builder(tuple(sorted(fixed.items())), "section", domain, region)

    def add_periodic(self, name: str, pairs: Sequence[tuple[str, int]]) -> None:
        problem = self.problem
        orders = [highest_orders(problem, expression) for expression in self.equations()]
        counts: dict[tuple[int, Domain], dict[str, int]] = {}
        for field, axis in sorted(pairs, key=lambda pair: pair[1]):
            own = counts.setdefault((axis, problem.domain_of(field)), {})
            own[field] = max([1, *(each[problem.columns[field], axis].max() for each in orders)])
        for (axis, domain), own in counts.items():
            region = domain.interior().section({axis: domain.lower[axis]})
            target = self.builder((name, axis), "periodic", domain, region)
            target.add(name, periodic_rows(problem, axis, own))


class _Builder:
    def __init__(
        self,
        problem: Problem,
        kind: str,
        region: Region,
        domain: Domain,
        selection: Selection | None,
    ) -> None:
        self.problem, self.kind, self.region = problem, kind, region
        self.domain, self.selection = domain, selection
        size = len(problem.inputs)  # of a normal; sampling a shape only to learn that is slow
        width = size if kind in ("interior", "boundary") else region.spread(1, size)[1].shape[1]
        self.scope = Scope(problem, kind in ("boundary", "interface"), width)
        if kind != "data":  # a fractional solve has its own rules for these, and a probe needs few
            self.scope.fractions.counts = COARSE
        self.outputs: dict[str, int] = {}
        self.operands: dict[tuple[int, int], str] = {}

    def add(self, name: str, rows: Rows) -> None:
        node = self.scope.add(lambda names: flat_residual(rows(names)))
        if self.domain.radius is not None and self.kind in ("boundary", "interface"):
            node = without_zeros(self.scope.graph, node)
        self._keep(name, node)

    def add_integral(self, name: str, term: terms.Integral) -> None:
        problem, skip = self.problem, placement.periodic_axes(self.problem, term)
        self.scope = Scope(problem, on_boundary=term.where is not None)
        where = placement.touched(problem, term.where, self.domain)
        term = terms.Integral(term.fn, term.equals, where, points=term.points)
        self._keep(name, add_integral(problem.confined(self.domain), self.scope, term, skip))

    def _keep(self, name: str, output: int) -> None:
        self.outputs[name], expression = output, self.scope.expression(output)
        # Refuses what JAX cannot differentiate, while the term at fault is known.
        into_result(expression, [*self.problem.unknowns, *self.problem.laws])
        if expression.count > MOST_SITES and refinement.value == 1:
            raise ProblemError(
                f"it reads the fields at {expression.count} other points for each of its own, "
                f"and the limit is {MOST_SITES}. Lower points=, or make an inner integral a field."
            )
        for operand in self.scope.graph.differentiated:
            self.operands.setdefault(operand, name)

    def finish(self) -> Group:
        expression = self.scope.expression(*self.outputs.values())
        of = functools.cache(self.scope.expression)
        operands = tuple((name, of(node), axis) for (node, axis), name in self.operands.items())
        place = self.region, self.domain, self.selection
        traced = self.scope.graph, tuple(self.outputs.values())
        return Group(self.kind, tuple(self.outputs), expression, *place, operands, *traced)


def _fixed(problem: Problem, term: terms.Term) -> dict[int, float]:
    if isinstance(term, terms.Point):
        return problem.domain.fix(term.at)
    axis = time_axis(problem)
    ends = problem.domain.lower if isinstance(term, terms.Initial) else problem.domain.upper
    return {axis: float(ends[axis])}
