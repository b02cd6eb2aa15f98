"""Whether a solution meets the conditions that were stated on the axis, and so left out."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from ..core.quick_compile import quick_jit
from ..notation.expression import degree_of
from ..problem.lowering import Layout
from ..problem.lowering.axis import stated_on_axis
from ..problem.lowering.rows import Rows, rows_of
from ..problem.lowering.scope import flat_residual
from .evaluation import Quantity, jets_at
from .regularity import ALIKE, EXACT, ROUGHER, SMALL, STEEPER, Regularity
from .result import Result


def with_axis_checked(result: Result) -> Result:
    """One that misses such a condition is not what was asked for."""
    problem, model = result.problem, result.network
    for name, term in problem.terms.items() if result.converged else ():
        if (place := stated_on_axis(problem, term)) is None:
            continue
        quantity = Quantity.of(problem, model, _flat(rows_of(problem, term)))
        orders = quantity.expression.orders
        units = Regularity(problem, model, functools.partial(jets_at, model), orders).units(orders)
        degrees = np.array([[degree_of(order)] for order in orders])
        error = ALIKE * result.error_estimate + EXACT
        allowed = units * np.minimum(error * ROUGHER**degrees, SMALL * STEEPER**degrees)
        if _misses(quantity, *place, allowed):
            cause = (
                f"The solution does not meet {name} on the axis. A line has no area, so a "
                "condition there cannot move the fields. Leave it out, or give the body a bore."
            )
            return dataclasses.replace(result, status="unconverged", message=cause)
    return result


def _flat(rows: Rows) -> Callable[..., jax.Array]:
    return lambda **names: flat_residual(rows(names))


@np.errstate(invalid="ignore")
def _misses(
    quantity: Quantity, points: np.ndarray, normals: np.ndarray, errors: np.ndarray
) -> bool:
    """By more than these errors [order, output] of the jet explain, at a tenth of the points."""
    problem, expression, (found,) = quantity.problem, quantity.expression, quantity(points, normals)
    parameters, layout = problem.values | quantity.model.parameters, Layout.of(problem)

    def slopes(point: jax.Array, normal: jax.Array, jet: jax.Array) -> jax.Array:
        rows = functools.partial(layout.rows, expression, point, normal, parameters)
        return jax.jacfwd(rows)(jnp.broadcast_to(jet, (expression.count, *jet.shape)))

    inside = points - SMALL * problem.domain.upper * normals  # where u/r is finite
    jets = jets_at(quantity.model, expression.orders, points)
    by_jet = np.asarray(quick_jit(jax.vmap(slopes))(inside, normals, jets))
    is_missed = np.abs(found) > (np.abs(by_jet) * errors).sum(axis=(2, 3, 4))
    return bool((is_missed.sum(axis=0) > SMALL * (~np.isnan(found)).sum(axis=0)).any())
