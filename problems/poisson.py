"""Poisson's equation on the unit square."""

import jax.numpy as jnp
import numpy as np

import pinn


def poisson(u, x, y):
    return -pinn.laplacian(u) - 2 * jnp.pi**2 * jnp.sin(jnp.pi * x) * jnp.sin(jnp.pi * y)


problem = pinn.Problem(pinn.Box(x=(0, 1), y=(0, 1)), ["u"], [poisson], [pinn.Dirichlet(u=0.0)])
tol = 1e-7


def reference(x, y):
    return {"u": np.sin(np.pi * x) * np.sin(np.pi * y)}
