"""A string with fixed ends, released from rest in its first and fourth modes."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d


def wave(u, x, t):
    return d(u, t, t) - 4 * d(u, x, x)


problem = pinn.Problem(
    pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 1)),
    fields=["u"],
    equations=[wave],
    conditions=[
        pinn.Initial(u=lambda x: jnp.sin(jnp.pi * x) + jnp.sin(4 * jnp.pi * x) / 2, u_t=0.0),
        pinn.Dirichlet(u=0.0),
    ],
)
tol = 1e-6


def reference(x, t):
    x, t = np.pi * x, np.pi * t
    return {"u": np.sin(x) * np.cos(2 * t) + np.sin(4 * x) * np.cos(8 * t) / 2}
