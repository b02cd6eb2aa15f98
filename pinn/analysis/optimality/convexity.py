"""Whether a stationary point of the costs can be trusted to be their least."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from ...core.errors import ProblemError, warn
from ...notation.expression import Expression
from ...notation.interpreter import at_points
from ...problem.fields import limits_of
from ...problem.lowering import Layout
from .lagrangian import Lagrangian
from .variation import Integrand

POINTS = 64


def check_convexity(
    lagrangian: Lagrangian, costs: list[Integrand], points: np.ndarray, normals: np.ndarray
) -> np.ndarray:
    """Of the sum of the costs that hold at these points, by its Hessian at made-up jets.

    Returns its usual second derivative by each output, where it has one.
    """
    problem, layout = lagrangian.problem, Layout.of(lagrangian.problem)
    if not (orders := sorted({order for each in costs for order in each.expression.orders})):
        return np.zeros(len(problem.outputs))
    shape = len(orders), len(problem.outputs)
    chosen = np.linspace(0, len(points) - 1, POINTS).astype(int)
    jets = np.random.default_rng(0).uniform(-1, 1, (POINTS, shape[0] * shape[1]))
    if orders[0] == ():  # a cost need only be convex between the bounds
        limits = limits_of((f.bounds for f in problem.fields), [f.size for f in problem.fields])
        jets[:, : shape[1]] = jets[:, : shape[1]].clip(*limits)
    given = layout, [each.expression for each in costs], problem.values
    hessians = at_points(_hessians, given, points[chosen], normals[chosen], jets, size=POINTS)
    hessians = hessians[np.isfinite(hessians).all(axis=(1, 2))]
    diagonal, names = np.einsum("pii->pi", hessians), " + ".join(each.name for each in costs)
    for output in lagrangian.algebraic:
        own = diagonal.reshape(-1, *shape)[:, :, output]
        if (own < 0).any() and (own <= 0).all():
            raise ProblemError(
                f"{names} is concave in the control {problem.outputs[output]}, so where it is "
                "stationary it is not least. Check its sign."
            )
    sizes = np.sqrt(np.where(diagonal == 0, 1, np.abs(diagonal)))
    if (np.linalg.eigvalsh(hessians / sizes[:, None] / sizes[..., None]) < -1e-8).any():
        warn(
            f"{names} is not convex in the fields. The solution makes the cost stationary, which "
            "may be a saddle or a maximum. Compare its cost with that of another control."
        )
    by_value = diagonal.reshape(-1, *shape)[:, 0].T * (orders[0] == ())
    return np.array([np.median(own[own > 0]) if (own > 0).any() else 0 for own in by_value])


@functools.partial(jax.hessian, argnums=5)
def _hessians(
    layout: Layout,
    costs: list[Expression],
    parameters: Mapping[str, Any],
    point: jax.Array,
    normal: jax.Array,
    flat: jax.Array,
) -> jax.Array:
    orders = sorted({order for cost in costs for order in cost.orders})
    jet, found = flat.reshape(len(orders), -1), 0 * flat[0]
    for cost in costs:
        own = [[jet[orders.index(order)] for order in cost.orders]]
        found += layout.rows(cost, point, normal, parameters, own)[0]
    return found
