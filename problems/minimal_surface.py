"""Scherk's surface: the least area that spans a wire with steep sides."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import grad


def height(x, y, xp=jnp):
    return xp.log(xp.cos(y) / xp.cos(x))


problem = pinn.Problem(
    pinn.Box(x=(-1.4, 1.4), y=(-1.4, 1.4)),
    fields=["u"],
    equations=[pinn.Energy(lambda u: jnp.sqrt(1 + grad(u) @ grad(u)))],
    conditions=[pinn.Dirichlet(u=height)],
)
tol = 1e-6


def reference(x, y):
    return {"u": height(x, y, np)}
