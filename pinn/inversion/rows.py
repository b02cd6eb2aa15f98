"""The terms as linear functions of the weights, about a present answer.

Rows are [J, r − Jθ], so that their product with (θ′, 1) is the residual at θ′.
"""

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from ..core import clock
from ..core.arrays import Array
from ..core.quick_compile import UNOPTIMISED
from ..geometry.regions import low_discrepancy
from ..notation.expression import Expression, Order
from ..notation.jets import general_jet
from ..problem.lowering import Group, Layout
from ..spaces.model import Units
from .basis import Basis
from .plan import partials

ROUNDING = 1e-9  # of a scaled residual, for a unit weight
CHUNK = 512  # points, for one compiled program
INSIDE, ON_WALL = 4, 5  # points for each unit: in a shape, and on each piece of a boundary


class Linear(NamedTuple):
    """Each is an upper trapezoid with the same sum of squares as all its rows."""

    held: np.ndarray  # the equations and conditions, as scaled mean squares
    data: list[np.ndarray]  # by column, in its own units
    lack: float  # the residual that no change of the states removes


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    basis: Basis

    @property
    def groups(self) -> tuple[Group, ...]:
        return self.basis.plan.setup.system.groups

    @functools.cached_property
    def samples(self) -> list[tuple[np.ndarray, ...]]:
        """By group: points, tags, and weights whose squares sum to one."""
        return [self.sample(group) for group in self.groups]

    def sample(self, group: Group) -> tuple[np.ndarray, ...]:
        series, domain, region = (
            self.basis.series[self.basis.plan.matched[0]],
            group.domain,
            group.region,
        )
        dimension, units = len(series.counts), len(series.degrees)
        if group.kind == "interior" and domain.is_box:
            nodes, weights = zip(*map(_rule, series.counts, series.repeats), strict=True)
            unit = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1).reshape(-1, dimension)
            points = domain.lower + (unit + 1) / 2 * (domain.upper - domain.lower)
            shares = functools.reduce(np.multiply.outer, weights).ravel()
            return points, 0 * points, np.sqrt(shares / shares.sum())
        on_wall = ON_WALL * min(region.pieces, 8) * math.ceil(units / min(series.counts))
        count = region.count or (on_wall if group.kind == "boundary" else INSIDE * units)
        # Polynomials need more points near the ends.
        unit = np.sin(np.pi / 2 * low_discrepancy(count, dimension)) ** 2
        return *region.place((np.arange(count) + 0.5) / count, unit), np.full(count, count**-0.5)

    @functools.cached_property
    def _tests(self) -> list[np.ndarray]:
        """For each equation, [unit, point]: what its residual is made orthogonal to.

        As in the tau method these are of lower degree than the state, so that the equation leaves
        as much of it free as it does of the true solution.
        """
        plan, (points, _, weights), found = self.basis.plan, self.samples[0], []
        for row, index in enumerate(plan.matched):
            series = self.basis.series[index]
            raised = series.degrees[:-1, None] + plan.shifts(row) * ~series.repeats
            kept = np.flatnonzero((series.reach(raised) <= 1).all(axis=1))[::-1]
            table = series.table(points)[:, kept] * weights[:, None]
            if not self.groups[0].domain.is_box:
                table = scipy.linalg.qr(table, mode="economic")[0]
            found.append(table.T * weights)
        return found

    def linear(self, vector: np.ndarray) -> Linear | None:
        """None if a term has no value somewhere."""
        plan, held, data = self.basis.plan, list[np.ndarray](), list[np.ndarray]()
        for g, group in enumerate(self.groups):
            clock.check()
            rows, sizes = self._matrix(g, vector)
            if not np.isfinite(rows).all():
                return None
            if group.kind == "data":
                data += map(trapezoid, rows)
            elif group.kind == "interior":
                held += [a @ b / n for a, b, n in zip(self._tests, rows, sizes, strict=True)]
            else:
                held += list(rows * self.samples[g][2][:, None] / sizes[:, None, None])
        every, series = np.vstack(held), self.basis.series
        states = every[:, np.concatenate([np.r_[series[i].span][:-1] for i in plan.matched])]
        own = np.column_stack([states, every @ np.append(vector, 1)])[states.any(axis=1)]
        lack = merged(np.diag([*[ROUNDING] * states.shape[1], 0]), trapezoid(own))[-1, -1]
        return Linear(trapezoid(every), data, abs(lack))

    def left(self, vector: np.ndarray) -> tuple[list[np.ndarray], dict[str, float], int]:
        """The misfits of each column, the scaled mean square of each term, and how many points."""
        setup, misfits = self.basis.plan.setup, []
        losses = dict.fromkeys(setup.system.names, 0.0)
        for g, (points, tags, weights) in enumerate(self.samples):
            group = self.groups[g]
            rows = self.respond(group, points, tags, vector)[0]
            squares = weights**2 @ (rows / setup.structure.usual_sizes(g)) ** 2
            for row, name in enumerate(group.rows):
                losses[name] += float(squares[row])
                if group.kind == "data":
                    misfits.append(rows[tags[:, len(group.rows) + row] > 0, row])
        return misfits, losses, sum(len(own[0]) for own in self.samples)

    def respond(
        self, group: Group, points: np.ndarray, tags: np.ndarray, vector: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray], dict[tuple[int, int], np.ndarray]]:
        """The residuals, their slopes by the series' jets and by the numbers, and the tables of
        those jets, by the places of the order and of the series."""
        plan, problem = self.basis.plan, self.basis.plan.setup.problem
        orders, space = self._orders(group), problem.domain.space
        jets, tables = np.zeros((len(points), len(orders), len(problem.outputs))), {}
        for (k, order), (s, own) in itertools.product(
            enumerate(orders), enumerate(self.basis.series)
        ):
            tables[k, s] = own.table(points, order)
            jets[:, k, s] = tables[k, s] @ vector[own.span]
        fixed = Layout.of(problem), orders, space, group.expression, problem.values, plan.units
        numbers = {name: own.units for name, own in plan.numbers.items()}
        pieces = [
            _respond(*fixed, numbers, self.basis.positions(vector), points[i], tags[i], jets[i])
            for i in np.resize(np.arange(len(points)), (-(-len(points) // CHUNK), CHUNK))
        ]
        found = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(points)], *pieces)
        return found[0], found[1], found[2], tables

    def _matrix(self, g: int, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[row, point, weight and then one]; and by row, what states of the typical size change."""
        basis, (points, tags, _) = self.basis, self.samples[g]
        residuals, by_jet, by_number, tables = self.respond(self.groups[g], points, tags, vector)
        found = np.zeros((*residuals.T.shape, basis.size + 1))
        for (k, s), table in tables.items():
            series = basis.series[s]
            for rows, slopes in zip(found, by_jet[:, :, k, s].T, strict=True):
                if slopes.any():
                    rows[:, series.span] += slopes[:, None] * table
        for name, span in basis.numbers.items():
            found[..., span] = by_number[name].reshape(*residuals.shape, -1).swapaxes(0, 1)
        found[..., -1] = residuals.T - found[..., :-1] @ vector
        plan, structure = basis.plan, basis.plan.setup.structure
        units = structure.probe.units_of(self._orders(self.groups[g]), np.ones(by_jet.shape[-1]))
        sizes = np.sqrt(((by_jet * units)[..., plan.matched] ** 2).sum(axis=(2, 3)).mean(axis=0))
        usual = structure.usual_sizes(g)
        return found, np.where(sizes > 1e-6 * usual, sizes, usual)

    def _orders(self, group: Group) -> tuple[Order, ...]:
        """Of the series' jets. With bounds, the chain rule needs all the lower ones."""
        problem, orders = self.basis.plan.setup.problem, group.expression.orders
        if not any(field.bounds for field in problem.fields):
            return tuple(orders)
        parts = (part for order in orders for part in partials(order, problem.domain.space))
        lower = {c for p in parts for n in range(len(p) + 1) for c in itertools.combinations(p, n)}
        return tuple(sorted(lower))


def trapezoid(rows: np.ndarray) -> np.ndarray:
    return np.triu(scipy.linalg.lapack.dgeqrt(min(64, *rows.shape), rows)[0][: rows.shape[1]])


def merged(triangle: np.ndarray, *trapezoids: np.ndarray) -> np.ndarray:
    """The triangle with the sum of squares of them all. QR does not square the slack."""
    for rows in filter(len, trapezoids):
        triangle = scipy.linalg.lapack.dtpqrt(len(rows), min(32, len(triangle)), triangle, rows)[0]
    return triangle


def _rule(count: int, repeats: bool) -> tuple[np.ndarray, np.ndarray]:
    size = count + 2 + count // 8  # a little more than for products of two units
    if repeats:
        return (2 * np.arange(size) + 1) / size - 1, np.ones(size)
    return np.polynomial.legendre.leggauss(size)


@functools.partial(jax.jit, static_argnums=(1, 2), compiler_options=UNOPTIMISED)
def _respond(
    layout: Layout,
    orders: tuple[Order, ...],
    space: tuple[int, ...],
    expression: Expression,
    parameters: Mapping[str, Any],
    units: Sequence[Units],
    numbers: Mapping[str, Units],
    positions: Mapping[str, Array],
    *samples: Any,
) -> tuple[Any, ...]:
    def fields(series: jax.Array) -> jax.Array:
        parts = jnp.split(series, np.cumsum([own.offset.size for own in units])[:-1])
        return jnp.concatenate([own(part) for own, part in zip(units, parts, strict=True)])

    def physical(point: jax.Array, jet: jax.Array) -> Sequence[jax.Array]:
        if all(own.bounds is None for own in units):
            scale = jnp.concatenate([own.scale for own in units])
            return [
                own * scale if order else fields(own)
                for order, own in zip(orders, jet, strict=True)
            ]

        def nearby(step: jax.Array) -> jax.Array:
            powers = (
                math.prod(step[a] / (1 + order[:i].count(a)) for i, a in enumerate(order))
                for order in orders
            )
            return fields(jnp.asarray(sum(map(operator.mul, jet, powers))))

        return general_jet(nearby, 0 * point, expression.orders, space)

    def respond(point: jax.Array, tag: jax.Array, jet: jax.Array) -> tuple[Any, ...]:
        def residual(jet: jax.Array, positions: Mapping[str, Array]) -> tuple[jax.Array, jax.Array]:
            values = {**parameters, **{name: numbers[name](own) for name, own in positions.items()}}
            rows = layout.rows(expression, point, tag, values, [physical(point, jet)])
            return rows, rows

        slopes, rows = jax.jacrev(residual, (0, 1), has_aux=True)(jet, positions)
        return rows, *slopes

    return jax.vmap(respond)(*samples)
