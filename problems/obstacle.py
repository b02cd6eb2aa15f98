"""A membrane drawn over a ball. It leaves the ball on a circle, and is a logarithm beyond it."""

import jax.numpy as jnp
import numpy as np
from scipy import optimize

import pinn
from pinn import laplacian

EDGE = optimize.brentq(lambda r: 1 - r**2 + r**2 * np.log(r / 2), 0.1, 0.99, xtol=1e-15)


def free(x, y, xp=jnp):
    return -(EDGE**2) / np.sqrt(1 - EDGE**2) * xp.log(xp.hypot(x, y) / 2)


def ball(x, y, xp=jnp):
    return xp.where(x**2 + y**2 < 1, xp.sqrt(xp.maximum(1 - x**2 - y**2, 0)), -1.0)


problem = pinn.Problem(
    pinn.Box(x=(-2, 2), y=(-2, 2)),
    fields=["u"],
    equations=[lambda u, x, y: jnp.minimum(-laplacian(u), u - ball(x, y))],
    conditions=[pinn.Dirichlet(u=free)],
)
tol = 1e-4


def reference(x, y):
    with np.errstate(divide="ignore"):
        return {"u": np.where(np.hypot(x, y) < EDGE, ball(x, y, np), free(x, y, np))}
