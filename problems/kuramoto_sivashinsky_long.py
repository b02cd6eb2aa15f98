"""The Kuramoto–Sivashinsky equation, well into chaos."""

import jax.numpy as jnp

import pinn
from pinn import d

ADVECTION, GROWTH, DAMPING = 100 / 16, 100 / 16**2, 100 / 16**4


def kuramoto_sivashinsky(u, x, t):
    return d(u, t) + ADVECTION * u * d(u, x) + GROWTH * d(u, x, x) + DAMPING * d(u, x, x, x, x)


def start(x):
    return jnp.cos(x) * (1 + jnp.sin(x))


problem = pinn.Problem(
    pinn.Box(x=(0, 2 * jnp.pi)) * pinn.Time(t=(0, 1)),
    fields=["u"],
    equations=[kuramoto_sivashinsky],
    conditions=[pinn.Initial(u=start), pinn.Periodic("x")],
)
tol = 1e-4


def linear(k):
    return GROWTH * k**2 - DAMPING * k**4


def flux(u):
    return ADVECTION * u**2 / 2


def reference(x, t, refinement=1):
    from problems._spectral import stiff

    sizes = 320 * refinement, 1000 * refinement
    return {"u": stiff(linear, flux, start, (0, 2 * jnp.pi), 1, *sizes)(x, t)}
