"""The Kuramoto–Sivashinsky equation, up to the onset of chaos."""

import jax.numpy as jnp

import pinn
from pinn import d


def kuramoto_sivashinsky(u, x, t):
    return (
        d(u, t) + 100 / 16 * u * d(u, x) + 100 / 16**2 * d(u, x, x) + 100 / 16**4 * d(u, x, x, x, x)
    )


def start(x):
    return jnp.cos(x) * (1 + jnp.sin(x))


problem = pinn.Problem(
    pinn.Box(x=(0, 2 * jnp.pi)) * pinn.Time(t=(0, 0.4)),
    fields=["u"],
    equations=[kuramoto_sivashinsky],
    conditions=[pinn.Initial(u=start), pinn.Periodic("x")],
)
tol = 1e-3


def rate(u, dx):
    return -100 / 16 * u * dx(u, 1) - 100 / 16**2 * dx(u, 2) - 100 / 16**4 * dx(u, 4)


def reference(x, t, refinement=1):
    from problems._spectral import periodic

    return {
        "u": periodic(rate, start, (0, 2 * jnp.pi), 0.4, 160 * refinement, 200 * refinement)(x, t)
    }
