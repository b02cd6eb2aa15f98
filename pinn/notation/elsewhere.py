"""The operators that read fields at other points."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ..core.errors import ProblemError, choices, require_count
from . import jaxprs
from .operators import Operand, as_inexact, current_frame, moved


def at(expression: Operand, /, **coordinates: Operand) -> jax.Array:
    """The value of an expression at another point, as for a delay.

    Everything inside `at` moves, and nothing outside it. The point must lie in the domain, but it
    wraps along a periodic axis, and may be before the start of time if there is a `History`.

    Args:
        expression: A field or any expression of the point, such as `d(u, x)`.
        **coordinates: The new values of the coordinates that move. They may depend on coordinates
            and parameters, but not on a field.

    Example:
        ```python
        def delayed(u, t):
            return d(u, t) + pinn.at(u, t=t - 1)
        ```
    """
    known = dict(current_frame("at").coordinates)
    if not coordinates:
        raise ProblemError("at needs a coordinate to move, as in at(u, x=0.0).")
    values = {}
    for name, given in coordinates.items():
        if name not in known:
            raise ProblemError(
                f"at got {name!r}, which is not a coordinate. {choices(name, known)}"
            )
        axes, value = np.array(known[name]), as_inexact(given)
        if value.shape not in ((), axes.shape) or jnp.iscomplexobj(value):
            raise ProblemError(
                f"at takes one real point, so {name} must have shape {axes.shape}, not "
                f"{value.shape} of {value.dtype}. For several points, use jax.vmap."
            )
        for index, axis in np.ndenumerate(axes):
            values[int(axis)] = value[index] if value.ndim else value
    return moved(expression, values)


def integral(
    integrand: Callable[[jax.Array], Operand], limits: Sequence[ArrayLike], points: int = 32
) -> jax.Array:
    """An integral in one variable inside an equation, by Gauss–Legendre quadrature.

    The rule converges fast only for a smooth integrand, so split the integral at a kink. For an
    integral of a solution, use `Solution.integrate`.

    Args:
        integrand: A function of the variable of integration. Use `at` to read a field there.
        limits: The finite lower and upper limits. They may depend on coordinates and parameters.
        points: The number of nodes of the rule.

    Example:
        ```python
        def volterra(u, t):
            memory = pinn.integral(lambda s: jnp.exp(s - t) * pinn.at(u, t=s), (0, t))
            return d(u, t) + u - memory
        ```
    """
    current_frame("integral")
    require_count("integral: points", points)
    if not callable(integrand):
        raise ProblemError(
            "integral takes a function of the variable of integration, as in "
            "integral(lambda s: at(u, x=s), (0, 1))."
        )
    if not isinstance(limits, list | tuple) or len(limits) != 2 or any(map(jnp.ndim, limits)):
        raise ProblemError(
            "integral takes its limits as a pair of scalars, such as (0, t). For several "
            "variables, nest one integral in another."
        )
    if any(isinstance(limit, float) and not math.isfinite(limit) for limit in limits):
        raise ProblemError("integral takes finite limits. Cut it off, or change the variable.")
    lower, upper = map(as_inexact, limits)
    nodes, weights = gauss_rule(points)
    # Held, so that `at` and `d` in the integrand leave it alone although the limits may move.
    variable = jaxprs.hold_p.bind(lower + (upper - lower) * nodes)
    values = jax.vmap(lambda s: as_inexact(integrand(s)))(variable)
    total = jnp.tensordot(weights.astype(values.dtype), values, 1)
    return jaxprs.release_p.bind(total, variable) * (upper - lower).astype(values.dtype)


def gauss_rule(points: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on [0, 1]."""
    from scipy.special import roots_legendre  # slow to import, and seldom needed

    nodes, weights = roots_legendre(math.ceil(points * jaxprs.refinement.value))
    dtype = jax.dtypes.canonicalize_dtype(float)
    return ((nodes + 1) / 2).astype(dtype), (weights / 2).astype(dtype)
