"""Kovasznay flow: steady Navier–Stokes behind a grid, at Reynolds number 40."""

import jax.numpy as jnp

import pinn
from pinn import div, grad, laplacian

RE = 40.0
DECAY = RE / 2 - (RE**2 / 4 + 4 * jnp.pi**2) ** 0.5


def reference(x, y):
    wake = jnp.exp(DECAY * x)
    return {
        "u": 1 - wake * jnp.cos(2 * jnp.pi * y),
        "v": DECAY / (2 * jnp.pi) * wake * jnp.sin(2 * jnp.pi * y),
        "p": (1 - wake**2) / 2,
    }


def momentum(u, v, p, Re):
    velocity = jnp.array([u, v])
    return grad(velocity) @ velocity + grad(p) - laplacian(velocity) / Re


def continuity(u, v):
    return div([u, v])


problem = pinn.Problem(
    pinn.Box(x=(-0.5, 1), y=(-0.5, 1.5)),
    fields=["u", "v", "p"],
    equations=[momentum, continuity],
    conditions=[
        pinn.Dirichlet(u=lambda x, y: reference(x, y)["u"], v=lambda x, y: reference(x, y)["v"]),
        pinn.Dirichlet("x_max", p=lambda x, y: reference(x, y)["p"]),
    ],
    parameters={"Re": RE},
)
tol = 1e-5
