"""Poisson's equation with waves of six lengths (Dolean, Heinlein, Mishra and Moseley, 2024)."""

import jax.numpy as jnp
import numpy as np

import pinn

WAVES = np.pi * 2.0 ** np.arange(1, 7)


def poisson(u, x, y):
    return pinn.laplacian(u) + jnp.mean(2 * WAVES**2 * jnp.sin(WAVES * x) * jnp.sin(WAVES * y))


problem = pinn.Problem(pinn.Box(x=(0, 1), y=(0, 1)), ["u"], [poisson], [pinn.Dirichlet(u=0.0)])
tol = 1e-4


def reference(x, y):
    return {"u": np.mean([np.sin(k * x) * np.sin(k * y) for k in WAVES], axis=0)}
