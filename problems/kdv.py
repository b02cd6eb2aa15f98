"""The Korteweg–de Vries equation: a cosine breaks up into solitons (Zabusky and Kruskal, 1965)."""

import jax.numpy as jnp

import pinn
from pinn import d


def kdv(u, x, t):
    return d(u, t) + u * d(u, x) + 0.022**2 * d(u, x, x, x)


def start(x):
    return jnp.cos(jnp.pi * x)


problem = pinn.Problem(
    pinn.Box(x=(-1, 1)) * pinn.Time(t=(0, 1)),
    fields=["u"],
    equations=[kdv],
    conditions=[pinn.Initial(u=start), pinn.Periodic("x")],
)
tol = 1e-5


def rate(u, dx):
    return -u * dx(u, 1) - 0.022**2 * dx(u, 3)


def reference(x, t, refinement=1):
    """Nothing damps the noise that long steps leave in the highest modes, so the slack is small."""
    from problems._spectral import periodic

    sizes = 224 * refinement, 1000 * refinement
    return {"u": periodic(rate, start, (-1, 1), 1, *sizes, slack=2e-6)(x, t)}
