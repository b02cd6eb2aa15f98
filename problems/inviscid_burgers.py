"""Burgers flow without viscosity: a sine wave breaks, and its shock drifts round a ring."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d


def burgers(u, x, t):
    return d(u, t) + d(u**2 / 2, x)


problem = pinn.Problem(
    pinn.Box(x=(-1, 1)) * pinn.Time(t=(0, 1)),
    fields=["u"],
    equations=[burgers],
    conditions=[pinn.Initial(u=lambda x: 0.5 - jnp.sin(jnp.pi * x)), pinn.Periodic("x")],
)
tol = 1e-4


def reference(x, t):
    """By bisection for the foot of each characteristic, as seen from the shock."""
    place = (x - t / 2 + 1) % 2 - 1
    lower, upper = 0 * place, 0 * place + 1
    for _ in range(50):
        foot = (lower + upper) / 2
        is_short = foot - t * np.sin(np.pi * foot) < np.abs(place)
        lower, upper = np.where(is_short, foot, lower), np.where(is_short, upper, foot)
    return {"u": 0.5 - np.sign(place) * np.sin(np.pi * foot)}
