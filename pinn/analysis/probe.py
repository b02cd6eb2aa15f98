"""The residuals as functions of made-up jets, which show a problem's structure with no network."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ..core.arrays import Array
from ..core.precision import precision
from ..notation.expression import LAPLACIAN, Expression, Order
from ..notation.interpreter import at_points
from ..problem.lowering import Group, Layout
from ..problem.problem import Problem

POINTS = 512


class Response(NamedTuple):
    """Of one group, at each of its points."""

    residual: np.ndarray  # [point, row]
    by_jet: np.ndarray  # [point, row, site, order, output]
    by_unknown: dict[str, np.ndarray]  # [point, row, ...]


class Probe:
    """Always in float64. A jet is an array [point, site, order, output] in physical units."""

    def __init__(self, problem: Problem, groups: Sequence[Group], pace: float = 1.0) -> None:
        """The fields vary `pace` times over their domains."""
        self.problem, self.groups = problem, tuple(groups)
        self.samples = [_sample(group, len(problem.inputs)) for group in groups]
        self._layout = Layout.of(problem)
        homes = [problem.domain_of(f.name) for f in problem.fields for _ in range(f.size)]
        self._rates = np.array([2 * pace / (h.upper - h.lower) for h in homes])  # [output, axis]
        self._middles = np.array([(home.upper + home.lower) / 2 for home in homes])
        random = np.random.default_rng(0)
        self.patterns = [self._pattern(group, random) for group in groups]

    def quickened(self, factor: float) -> "Probe":
        """At the same points, for fields that vary so many times faster."""
        other = copy.copy(self)
        other._rates = factor * self._rates
        return other

    def shape(self, group: Group) -> tuple[int, int, int]:
        expression = group.expression
        return expression.count, len(expression.orders), len(self.problem.outputs)

    def _pattern(self, group: Group, random: np.random.Generator) -> np.ndarray:
        """The sites of a batch have a part in common, or else an integral would average it away."""
        pattern = random.uniform(-1, 1, (POINTS, *self.shape(group)))
        for span in group.expression.spans.values():
            pattern[:, span] = (pattern[:, span] + pattern[:, span][:, :1]) / 2
        return pattern

    def reach(self, group: Group, scale: np.ndarray) -> np.ndarray:
        """[site, order, output]: `units` for a root sum of squares, where a batch moves as one."""
        return np.sqrt(group.expression.breadths)[:, None, None] * self.units(group, scale)

    def units(self, group: Group, scale: np.ndarray) -> np.ndarray:
        return self.units_of(group.expression.orders, scale)

    def units_of(self, orders: Sequence[Order], scale: np.ndarray) -> np.ndarray:
        """[order, output]: each derivative of fields that vary by `scale` over their domains."""
        space = list(self.problem.domain.space)
        sizes = [
            np.linalg.norm(self._rates[:, space] ** 2, axis=1)
            if order == LAPLACIAN
            else self._rates[:, list(order)].prod(axis=1)
            for order in orders
        ]
        return np.reshape(sizes, (-1, len(scale))) * scale

    def linear_effects(
        self, group: Group, points: np.ndarray, response: Response, scale: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """[point, row, output, 1 + axis]: of adding to an output its scale, or a slope that large.

        And [point, row]: the effect of a typical change of the whole jet.
        """
        slopes = response.by_jet * self.units(group, scale)
        by_order = dict(zip(group.expression.orders, np.moveaxis(slopes.sum(2), 2, 0), strict=True))
        nothing = np.zeros((*slopes.shape[:2], len(scale)))
        value, unit = by_order.get((), nothing), (points[:, None] - self._middles) * self._rates
        tilts = [
            value * unit[:, None, :, axis] + by_order.get((axis,), nothing)
            for axis in range(points.shape[1])
        ]
        return np.stack([value, *tilts], axis=-1), np.sqrt((slopes**2).sum(axis=(2, 3, 4)))

    def jets(self, offset: np.ndarray, scale: np.ndarray) -> list[np.ndarray]:
        """Random jets of fields that vary by `scale` around `offset`, which may vary by point."""
        return [self.jet(g, offset, scale) for g in range(len(self.groups))]

    def jet(self, g: int, offset: np.ndarray, scale: np.ndarray) -> np.ndarray:
        jet, orders = (
            self.patterns[g] * self.units(self.groups[g], scale),
            self.groups[g].expression.orders,
        )
        if () in orders:
            jet[:, :, orders.index(())] += offset[..., None, :]
        return np.asarray(jet)

    def __call__(self, jets: Sequence[np.ndarray], parameters: Mapping[str, Any]) -> list[Response]:
        return [self.response(g, jet, parameters) for g, jet in enumerate(jets)]

    def response(self, g: int, jet: np.ndarray, parameters: Mapping[str, Any]) -> Response:
        varied = {name: parameters[name] for name in self.problem.unknowns}
        return Response(*self._run(_respond, g, jet, parameters, varied))

    def residual(self, g: int, jet: np.ndarray, parameters: Mapping[str, Any]) -> np.ndarray:
        return np.asarray(self._run(_residual, g, jet, parameters))

    def _run(self, function: Callable[..., Any], g: int, jet: np.ndarray, *shared: object) -> Any:
        shared = self._layout, self.groups[g].expression, *shared
        with precision("float64"):
            return at_points(function, shared, *self.samples[g], jet, size=POINTS)


def jacobian(expression: Expression) -> Callable[..., Callable[..., Any]]:
    """By the jet. In forward mode the cost would go as the square of the size of a large one."""
    is_large = expression.count > len(expression.sites) or len(expression.orders) > 16
    return jax.jacrev if is_large else jax.jacfwd


def _sample(group: Group, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """Even points; of data, an equal share for each column, however few its values."""
    if group.kind != "data":
        return group.region.spread(POINTS, dimension)
    points, tags = group.region.spread(group.region.count or 0, dimension)
    present = [np.flatnonzero(column) for column in tags[:, len(group.rows) :].T]
    shares = (np.arange(POINTS) + 0.5) / POINTS
    rows = np.array([where[(shares * len(where)).astype(int)] for where in present])
    chosen = rows[np.arange(POINTS) % len(rows), np.arange(POINTS)]
    return points[chosen], tags[chosen]


def _respond(
    layout: Layout,
    expression: Expression,
    parameters: dict[str, Any],
    varied: dict[str, Any],
    point: Array,
    tag: Array,
    jet: Array,
) -> tuple[Any, ...]:
    def residual(jet: Array, varied: dict[str, Any]) -> tuple[jax.Array, jax.Array]:
        rows = layout.rows(expression, point, tag, parameters | varied, jet)
        return rows, rows

    slopes, rows = jacobian(expression)(residual, (0, 1), has_aux=True)(jet, varied)
    return rows, *slopes


def _residual(
    layout: Layout,
    expression: Expression,
    parameters: dict[str, Any],
    point: Array,
    tag: Array,
    jet: Array,
) -> jax.Array:
    return layout.rows(expression, point, tag, parameters, jet)
