"""`caputo` and `fractional_laplacian`, which become sums of values at other points."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ..core.errors import ProblemError
from ..geometry import Domain
from ..geometry.convex import MOST_EDGES, Convex
from . import jaxprs
from .expression import Constant, Expression, Parameter, ancestors
from .graph import Graph
from .kernels import caputo_rule, riesz_rule
from .operators import Operand, as_inexact, current_frame, moved

CAPUTO, RIESZ = "caputo", "fractional_laplacian"
# The nodes along a line, by the dimension of the integral: for a quantity, and for a residual.
FINE, COARSE = {1: 256, 2: 40, 3: 16}, {1: 32, 2: 10, 3: 6}
# Of the time and of the width. At the ends themselves the operators are limits.
EARLIEST, NEAREST = 1e-9, 1e-4


def caputo(expression: Operand, t: ArrayLike, alpha: ArrayLike) -> jax.Array:
    """The Caputo fractional derivative in time, from the start of the domain's time.

    Of a function g and for α < 1, it is ∫ g′(s) (t − s)^(−α) ds / Γ(1 − α). For α > 1 it is that
    of g′, of order α − 1.

    Args:
        expression: A field or any expression of the point.
        t: The time coordinate, as the function received it.
        alpha: The order, with 0 < α ≤ 2: a number, a parameter or an `Unknown`.

    Example:
        ```python
        def subdiffusion(u, x, t):
            return pinn.caputo(u, t, 0.5) - d(u, x, x)
        ```
    """
    current_frame(CAPUTO)
    if not isinstance(t, jax.core.Tracer) or jnp.ndim(t):
        raise ProblemError(
            "caputo takes the time itself and then the order, as in "
            "lambda u, t: caputo(u, t, 0.5). Add the time to the function's arguments."
        )
    return jaxprs.fractional_p.bind(as_inexact(expression), _order(CAPUTO, alpha), t)


def fractional_laplacian(expression: Operand, s: ArrayLike) -> jax.Array:
    """The fractional Laplacian (−Δ)ˢ of an expression that is extended by zero outside the domain.

    It is the integral (Riesz) operator, whose Fourier symbol is |ξ|²ˢ, so it has the sign of
    `-laplacian`. The domain is an interval, a rectangle, a convex polygon, a disc or a ball.

    Args:
        expression: A field or any expression of the point.
        s: The order, with 0 < s < 1: a number, a parameter or an `Unknown`.
    """
    current_frame(RIESZ)
    return jaxprs.fractional_p.bind(as_inexact(expression), _order(RIESZ, s))


def _order(kind: str, order: Any) -> jax.Array:
    is_number = isinstance(order, int | float | np.number | np.ndarray | jax.Array)
    if not is_number or jnp.ndim(order) or jnp.iscomplexobj(order):
        raise ProblemError(
            f"{kind} takes one real order, as 0.5 is. For several, apply it once for each."
        )
    return as_inexact(order)


class Fractional(NamedTuple):
    """One use of an operator, by its nodes. Past order 1, `caputo`'s operand is the rate."""

    kind: str
    operand: int
    order: int  # as it was written
    whole: int  # what the operand has taken of that


def is_in_range(kind: str, part: float) -> bool:
    """For an order less its `whole`."""
    return 0 < part < 1 or part == 1 and kind == CAPUTO


@dataclasses.dataclass
class Fractions:
    """Carries the operators out in one graph, and remembers them by their results."""

    domain: Domain
    values: Mapping[str, Any]  # of the parameters
    counts: Mapping[int, int] = dataclasses.field(default_factory=FINE.copy)
    found: dict[int, Fractional] = dataclasses.field(default_factory=dict)

    def __call__(self, graph: Graph, operand: int, order: int, *time: int) -> int:
        kind = CAPUTO if time else RIESZ
        if self.found.keys() & ancestors(graph.nodes, [operand]):
            raise ProblemError(
                f"{kind} is applied to another fractional operator. Make the inner one a field, "
                "with an equation of its own."
            )
        whole = self._whole(kind, Expression.of(graph.nodes, [order]))
        if time:
            if (axis := self.domain.time) is None or time[0] != graph.point[axis]:
                raise ProblemError(
                    "caputo acts along the domain's Time, so its second argument must be that "
                    "coordinate itself. State the axis as Time(t=(start, end))."
                )
            operand = graph.partial(operand, (axis,) * whole)
            (result,) = graph.apply(
                lambda g, a, t: self._caputo(g, a - whole, t), operand, order, *time
            )
        else:
            place = (graph.point[axis] for axis in self.domain.space)
            (result,) = graph.apply(self._riesz, operand, order, *place)
        self.found[result] = Fractional(kind, operand, order, whole)
        return result

    def _whole(self, kind: str, order: Expression) -> int:
        """An `Unknown` stays on the side of 1 where its guess is."""
        allowed = jaxprs.Operation, Constant, Parameter
        if not all(isinstance(node.source, allowed) for node in order.nodes):
            raise ProblemError(
                f"the order of {kind} must be a number, a parameter or an Unknown. It cannot be a "
                "Range, or vary with a coordinate or a field."
            )
        with jax.ensure_compile_time_eval():
            value = float(order(np.zeros(0), np.zeros(0), self.values)[0])
        if not is_in_range(kind, value - (whole := int(kind == CAPUTO and value > 1))):
            allows = (
                "0 < s < 1. For s = 1 write -laplacian(u)" if kind == RIESZ else "0 < alpha ≤ 2"
            )
            raise ProblemError(f"{kind} has the order {value:g}, and takes {allows}.")
        return whole

    def _count(self, dimension: int) -> int:
        return math.ceil(self.counts[dimension] * jaxprs.refinement.value)

    def _caputo(self, g: jax.Array, alpha: jax.Array, t: jax.Array) -> jax.Array:
        axis = self.domain.time
        assert axis is not None
        start, end = float(self.domain.lower[axis]), float(self.domain.upper[axis])
        least = max(_closer(EARLIEST) * (end - start), 1e6 * math.ulp(start))
        elapsed = jnp.maximum(t - start, least)
        lags, weights = caputo_rule(alpha, self._count(1))
        values = moved(g, {axis: start + elapsed * np.r_[1, 1 - lags]})
        return jnp.tensordot(weights * elapsed**-alpha, values[0] - values[1:], 1).astype(g.dtype)

    def _riesz(self, g: jax.Array, s: jax.Array, *place: jax.Array) -> jax.Array:
        shape = Convex.of(self.domain) if 0 < len(place) <= 3 else None
        if shape is None or len(place) == 3 and shape.is_box or self.domain.radius is not None:
            raise ProblemError(
                "fractional_laplacian acts on an interval, a rectangle, a convex polygon of up to "
                f"{MOST_EDGES} edges, a disc or a ball, and the domain ({self.domain}) is not one."
            )
        z = shape.inset((jnp.stack(place) - shape.centre) / shape.half, _closer(NEAREST))
        sites, weights, outside = riesz_rule(shape, z, s, self._count(len(place)))
        sites = shape.centre + shape.half * jnp.vstack([z, sites])
        values = moved(g, dict(zip(self.domain.space, sites.T, strict=True)))
        total = outside * values[0] + jnp.tensordot(weights, values[0] - values[1:], 1)
        return total.astype(g.dtype)


def _closer(gap: float) -> float:
    """Finer rules go nearer to an end, so that their difference shows what is left of a limit."""
    return float(gap / jaxprs.refinement.value**6)
