"""Whether a solution meets the conditions that were stated on the axis, and so left out."""

import dataclasses
import functools

import jax
import numpy as np

from ..core.precision import cast, precision
from ..core.quick_compile import quick_jit
from ..notation.expression import degree_of
from ..problem.lowering import Layout, Scope, blame
from ..problem.lowering.axis import stated_on_axis
from ..problem.lowering.rows import rows_of
from ..problem.lowering.scope import flat_residual
from ..problem.terms import Term
from .evaluation import jets_at
from .regularity import ALIKE, EXACT, ROUGHER, SMALL, STEEPER, Regularity
from .result import Result

STRAY = 0.1  # the share of the axis on which a condition may seem missed, as at a singular end


def with_axis_checked(result: Result) -> Result:
    """One that misses such a condition is not what was asked for."""
    for name, term in result.problem.terms.items() if result.converged else ():
        with blame(name), precision("float64"):
            if (place := stated_on_axis(result.problem, term)) and _misses(result, term, *place):
                cause = (
                    f"The solution does not meet {name}, on the axis. A line has no area, so a "
                    "condition there cannot move the fields. Leave it out, or give the body a bore."
                )
                return dataclasses.replace(result, status="unconverged", message=cause)
    return result


def _misses(result: Result, term: Term, points: np.ndarray, normals: np.ndarray) -> bool:
    """By more than the errors of the jet explain."""
    problem, model, scope = result.problem, result.network, Scope(result.problem, on_boundary=True)
    expression = scope.expression(scope.add(lambda n: flat_residual(rows_of(problem, term)(n))))
    if not (expression.is_local and (orders := expression.orders)):
        return True
    jets, parameters = functools.partial(jets_at, model), problem.values | model.parameters

    def with_slopes(point: jax.Array, normal: jax.Array, jet: jax.Array) -> list[jax.Array]:
        given = expression, point, normal, cast(parameters, "float64")
        own = functools.partial(Layout.of(problem).rows, *given)
        return [own(jet[None]), jax.jacfwd(own)(jet[None])[:, 0]]

    points = points - EXACT / ALIKE * problem.domain.upper * normals  # where u/r is a number
    found = jets(orders, points) + np.where(problem.absent(points), np.nan, 0)[:, None]
    rows, slopes = map(np.asarray, quick_jit(jax.vmap(with_slopes))(points, normals, found))
    degrees = np.array([[degree_of(order)] for order in orders])
    shares = (ALIKE * result.error_estimate + EXACT) * ROUGHER**degrees
    errors = Regularity(problem, model, jets, orders).units(orders)
    errors *= np.minimum(shares, SMALL * STEEPER**degrees)
    is_missed = np.abs(rows) > (np.abs(slopes) * errors).sum(axis=(2, 3))
    return bool((is_missed.sum(axis=0) > STRAY * np.isfinite(rows).sum(axis=0)).any())
