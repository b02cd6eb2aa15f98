"""The self-scaled Broyden method, as an Optax transformation.

The scaling is Al-Baali's (1998), in the form that Urbán, Stefanou and Pons (2025) applied to
physics-informed networks. See also Kiyani et al., arXiv 2501.16371.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from ...core.errors import ProblemError

MOST_WEIGHTS = 10_000  # their matrix is 0.8 GB in float64, and a step holds a few copies
SEARCH_STEPS = 20


class Curvature(NamedTuple):
    inverse: jax.Array  # H, which stands for the inverse of the Hessian
    position: jax.Array  # at the last step
    slope: jax.Array  # there; zero if it was on other points
    descent: jax.Array  # gᵀHg there


def check_weights(weights: int) -> None:
    if weights > MOST_WEIGHTS:
        raise ProblemError(
            f"SSBroyden: it keeps a square matrix over the weights, and {weights:,} are past the "
            f"limit of {MOST_WEIGHTS:,}. Use a smaller network, or optimizer=pinn.LBFGS()."
        )


@functools.cache  # the same object finds its compiled code again
def self_scaled_broyden() -> Any:
    """With a line search that meets the strong Wolfe conditions."""
    import optax  # slow to import

    search = optax.scale_by_zoom_linesearch(SEARCH_STEPS, initial_guess_strategy="one")
    return optax.chain(optax.GradientTransformation(_start, _direction), search)


def carried_over(fresh: Any, old: Any) -> Any:
    """The state for new points. They have much the same curvature, so the matrix stays."""
    return fresh[0]._replace(inverse=old[0].inverse), *fresh[1:]


def updated(inverse: jax.Array, s: jax.Array, y: jax.Array, sbs: jax.Array) -> jax.Array:
    """H after a step s that changed the gradient by y, where `sbs` is sᵀH⁻¹s."""
    hy = inverse @ y
    ys, yhy = y @ s, y @ hy
    b, h = sbs / ys, yhy / ys
    a = jnp.maximum(b * h - 1, jnp.finfo(s.dtype).eps)  # only rounding makes it negative
    rho = jnp.minimum(1, h * (1 - jnp.sqrt(a / (1 + a))))
    theta = jnp.maximum((rho - 1) / a, jnp.minimum(1 / rho, (1 - b) / b))
    sigma = 1 + a * theta
    root, cap = jnp.abs(sigma) ** (-1 / max(len(s) - 1, 1)), jnp.minimum(1, 1 / b)
    tau = jnp.where(theta > 0, cap * jnp.minimum(root, 1 / theta), jnp.minimum(cap * root, sigma))
    v = s / ys - hy / yhy
    # Each factor is applied after its outer product, so that H stays exactly symmetric.
    bend = jnp.outer(v, v) * (yhy * (1 - theta) / sigma) - jnp.outer(hy, hy) * (1 / yhy)
    new = (inverse + bend) * (1 / tau) + jnp.outer(s, s) * (1 / ys)
    sound = (jnp.array([ys, yhy, sbs, tau]) > 0).all() & jnp.isfinite(sbs * yhy / (ys * tau))
    return jnp.where(sound, new, inverse)


def _start(weights: Any) -> Curvature:
    position = ravel_pytree(weights)[0]
    check_weights(position.size)
    identity = jnp.eye(position.size, dtype=position.dtype)
    return Curvature(identity, position, jnp.zeros_like(position), jnp.ones((), position.dtype))


def _direction(slopes: Any, state: Any, params: Any = None) -> tuple[Any, Curvature]:
    (slope, rebuild), position = ravel_pytree(slopes), ravel_pytree(params)[0]
    step = position - state.position
    # The step was along Hg, which gives sᵀH⁻¹s. It is zero, and H stays, if the points are new.
    sbs = (step @ state.slope) ** 2 / state.descent
    inverse = updated(state.inverse, step, slope - state.slope, sbs)
    direction = inverse @ slope
    # Rounding may cost H its definiteness; then it starts again.
    inverse, direction = jax.lax.cond(
        slope @ direction > 0,
        lambda: (inverse, direction),
        lambda: (jnp.eye(len(slope), dtype=slope.dtype), slope),
    )
    return rebuild(-direction), Curvature(inverse, position, slope, slope @ direction)
