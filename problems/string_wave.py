"""A string with fixed ends, plucked in its first mode and struck in its third."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d


def wave(u, x, t):
    return d(u, t, t) - d(u, x, x)


problem = pinn.Problem(
    pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 1)),
    fields=["u"],
    equations=[wave],
    conditions=[
        pinn.Initial(
            u=lambda x: jnp.sin(jnp.pi * x) / 2, u_t=lambda x: jnp.pi * jnp.sin(3 * jnp.pi * x)
        ),
        pinn.Dirichlet(u=0.0),
    ],
)
tol = 1e-5


def reference(x, t):
    x, t = np.pi * x, np.pi * t
    return {"u": np.sin(x) * np.cos(t) / 2 + np.sin(3 * x) * np.sin(3 * t) / 3}
