"""Steady flow in a square cavity, under a lid whose speed falls to zero at the corners."""

import jax.numpy as jnp

import pinn
from pinn import div, grad, laplacian

NU = 0.01


def momentum(u, v, p, nu):
    velocity = jnp.array([u, v])
    return grad(velocity) @ velocity + grad(p) - nu * laplacian(velocity)


def continuity(u, v):
    return div([u, v])


def lid(x):
    return 4 * x * (1 - x)


problem = pinn.Problem(
    pinn.Box(x=(0, 1), y=(0, 1)),
    fields=["u", "v", "p"],
    equations=[momentum, continuity],
    conditions=[
        pinn.Dirichlet("y_max", u=lid, v=0.0),
        pinn.Dirichlet(["x_min", "x_max", "y_min"], u=0.0, v=0.0),
    ],
    parameters={"nu": NU},
)
tol = 1e-3


def reference(x, y, refinement=1):
    from problems._vessels import cavity

    return cavity(lid, NU, refinement)(x, y)
