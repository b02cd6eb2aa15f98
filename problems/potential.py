"""An unknown coefficient q(x) in −u″ + q u = f, from 50 values of u."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d


def equation(u, q, x):
    return -d(u, x, x) + q * u - (jnp.pi**2 + x**2) * jnp.sin(jnp.pi * x)


xs = np.linspace(-1, 1, 50)
problem = pinn.Problem(
    pinn.Box(x=(-1, 1)),
    fields=["u", pinn.Field("q", of=["x"])],
    equations=[equation],
    conditions=[pinn.Dirichlet(u=0.0), pinn.Data(x=xs, u=np.sin(np.pi * xs))],
)
tol = 1e-3


def reference(x):
    return {"u": np.sin(np.pi * x), "q": x**2}


def scored(x):
    """Where the error is measured: q has no effect where u vanishes."""
    return np.abs(np.sin(np.pi * x)) > 0.1
