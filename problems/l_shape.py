"""Laplace's equation on an L, with the values of a smooth harmonic function."""

import jax.numpy as jnp

import pinn
from pinn import laplacian


def reference(x, y):
    return {"u": jnp.exp(-jnp.pi * x) * jnp.sin(jnp.pi * y)}


problem = pinn.Problem(
    pinn.Polygon([(0, 0), (1, 0), (1, -1), (-1, -1), (-1, 1), (0, 1)]),
    fields=["u"],
    equations=[lambda u: laplacian(u)],
    conditions=[pinn.Dirichlet(u=lambda x, y: reference(x, y)["u"])],
)
tol = 1e-6
