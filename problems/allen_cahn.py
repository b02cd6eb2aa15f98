"""The Allen–Cahn equation: two phases separate, with thin fronts between them."""

import jax.numpy as jnp

import pinn
from pinn import d


def allen_cahn(u, x, t):
    return d(u, t) - 1e-4 * d(u, x, x) - 5 * u + 5 * u**3


def start(x):
    return x**2 * jnp.cos(jnp.pi * x)


problem = pinn.Problem(
    pinn.Box(x=(-1, 1)) * pinn.Time(t=(0, 1)),
    fields=["u"],
    equations=[allen_cahn],
    conditions=[pinn.Initial(u=start), pinn.Periodic("x")],
)
tol = 1e-5


def rate(u, dx):
    return 1e-4 * dx(u, 2) + 5 * u - 5 * u**3


def reference(x, t, refinement=1):
    from problems._spectral import periodic

    return {"u": periodic(rate, start, (-1, 1), 1, 2048 * refinement, 500 * refinement)(x, t)}
