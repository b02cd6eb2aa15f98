"""Poisson's equation on the unit cube in a hundred dimensions."""

import jax.numpy as jnp
import numpy as np

import pinn


def wall(x):
    return jnp.sin(jnp.pi * x / 2).sum()


def poisson(u, x):
    return -pinn.laplacian(u) - jnp.pi**2 / 4 * jnp.sin(jnp.pi * x / 2).sum()


problem = pinn.Problem(pinn.Box(x=[(0, 1)] * 100), ["u"], [poisson], [pinn.Dirichlet(u=wall)])
tol = 1e-3


def reference(x):
    return {"u": np.sin(np.pi * x / 2).sum(axis=-1)}
