"""Where the terms themselves change between the members, which no member would show.

A load may be narrow in a range, or the shape may move over a source. So each term is taken along
the paths of the morph, with made-up fields that stay as they are, at many values of the ranges.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence

import jax
import numpy as np

from ..notation.expression import LAPLACIAN, Expression, Order, degree_of
from ..notation.interpreter import at_points
from ..problem.lowering import Layout, Scope
from ..problem.lowering.rows import rows_of
from ..problem.lowering.scope import Names, call, flat_residual
from ..problem.problem import Problem
from ..problem.sweeps import values_at
from ..problem.terms import Boundary, Interface, Point, Prescribed, PrescribedOnBoundary, Term
from ..results.evaluation import outputs_at
from ..results.result import Result
from ..spaces.morph import Morph
from .estimate import carried
from .grid import Grid

POINTS = 128  # inside, and as many on the walls


@dataclasses.dataclass(frozen=True, eq=False)
class Survey:
    problem: Problem
    morph: Morph
    grid: Grid  # of the first member alone
    member: Result

    def worst(self, grid: Grid) -> tuple[np.ndarray, float]:
        """The place at which the grid interpolates a term worst, and by what share of its size."""
        trials = self.grid.trials
        shares, gaps = grid.terms(trials) @ grid.combination, np.zeros(len(trials))
        for true, known in zip(self._tried, self._terms(grid.places(grid.indices)), strict=True):
            misses = np.linalg.norm(true - np.tensordot(shares, known, 1), axis=1)
            sizes = np.linalg.norm(true, axis=1).max(axis=0) + 1e-300
            gaps = np.fmax(gaps, np.fmax.reduce(misses / sizes, axis=1))
        return trials[gaps.argmax()], float(gaps.max())

    @functools.cached_property
    def _tried(self) -> list[np.ndarray]:
        return list(self._terms(self.grid.trials))

    def _terms(self, places: np.ndarray) -> Iterator[np.ndarray]:
        """[place, point, row], inside and on the walls."""
        problem, domain, member = self.problem, self.member.problem.domain, self.member
        start = list(self.grid.values(self.grid.indices[0]).values())
        ends = np.array([list(values_at(problem.ranges, own).values()) for own in places])
        spreads = [member.stats["spreads"][f.name] for f in problem.fields for _ in f.labels]
        columns = [member.problem.outputs.index(name) for name in problem.outputs]
        widths = np.r_[domain.upper - domain.lower, np.ones(len(start))]
        for expression, region in zip(
            self._expressions, (domain.interior, domain.boundary), strict=True
        ):
            if expression is None:
                continue
            points, normals = region().spread(POINTS, len(domain.axes))
            fields = outputs_at(member.network, points)[:, columns]
            rows, values = np.tile(np.arange(POINTS), len(ends)), ends.repeat(POINTS, axis=0)
            starts = np.hstack([points[rows], np.tile(start, (len(rows), 1))])
            moved = np.hstack([carried(self.morph, starts, values), values])
            given = Layout.of(problem), expression, problem.values, np.array(spreads), widths
            batches = moved, np.hstack([normals[rows], 0 * values]), fields[rows]
            found = at_points(_residual, given, *batches)
            yield np.nan_to_num(found, posinf=0, neginf=0).reshape(len(ends), POINTS, -1)

    @functools.cached_property
    def _expressions(self) -> list[Expression | None]:
        terms = [
            t for t in self.problem.terms.values() if hasattr(t, "fn") or isinstance(t, Prescribed)
        ]
        on_walls = [
            isinstance(own, Boundary | PrescribedOnBoundary | Interface | Point) for own in terms
        ]
        inside = [own for own, is_wall in zip(terms, on_walls, strict=True) if not is_wall]
        groups = inside, list(itertools.compress(terms, on_walls))
        return [_expression(self.problem, own) if own else None for own in groups]


def _expression(problem: Problem, terms: Sequence[Term]) -> Expression:
    def rows(names: Names) -> jax.Array:
        return flat_residual(
            [
                rows_of(problem, own)(names)
                if isinstance(own, Prescribed)
                else call(vars(own)["fn"], names)
                for own in terms
            ]
        )

    scope = Scope(problem, on_boundary=True)
    return scope.expression(scope.add(rows))


def _residual(
    layout: Layout,
    expression: Expression,
    known: Mapping[str, np.ndarray],
    spreads: jax.Array,
    widths: jax.Array,
    point: jax.Array,
    normal: jax.Array,
    fields: jax.Array,
) -> jax.Array:
    def made_up(_: jax.Array, orders: Sequence[Order]) -> list[jax.Array]:
        """A member's values, and slopes of about the size that it has."""
        found = []
        for k, order in enumerate(orders):
            axes = [0] * degree_of(order) if order == LAPLACIAN else list(order)
            size = spreads / widths[np.array(axes, int)].prod()
            found.append(size * np.cos(k + 2 * np.arange(len(spreads))) if order else fields)
        return found

    jet = expression.jet(made_up, point, normal, known)
    return layout.apply(expression, point, normal, known, jet)[0]
