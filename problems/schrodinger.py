"""The focusing nonlinear Schrödinger equation: a bound pair of solitons breathes once."""

import jax.numpy as jnp

import pinn
from pinn import d


def schrodinger(h, x, t):
    return 1j * d(h, t) + d(h, x, x) / 2 + jnp.abs(h) ** 2 * h


def start(x):
    return 2 / jnp.cosh(x) + 0j


problem = pinn.Problem(
    pinn.Box(x=(-5, 5)) * pinn.Time(t=(0, jnp.pi / 2)),
    fields=[pinn.Field("h", complex=True)],
    equations=[schrodinger],
    conditions=[pinn.Initial(h=start), pinn.Periodic("x")],
)
tol = 1e-4


def rate(h, dx):
    return 1j * (dx(h, 2) / 2 + jnp.abs(h) ** 2 * h)


def reference(x, t, refinement=1):
    """The start has a kink where the ends meet, whose fast ripples need many snapshots."""
    from problems._spectral import periodic

    sizes = 512 * refinement, 6000 * refinement
    return {"h": periodic(rate, start, (-5, 5), jnp.pi / 2, *sizes)(x, t)}
