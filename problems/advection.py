"""A sine wave is carried round a ring nearly thirteen times."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d


def advection(u, x, t):
    return d(u, t) + 80 * d(u, x)


problem = pinn.Problem(
    pinn.Box(x=(0, 2 * jnp.pi)) * pinn.Time(t=(0, 1)),
    fields=["u"],
    equations=[advection],
    conditions=[pinn.Initial(u=lambda x: jnp.sin(x)), pinn.Periodic("x")],
)
tol = 1e-4


def reference(x, t):
    return {"u": np.sin(x - 80 * t)}
