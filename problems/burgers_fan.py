"""Inviscid Burgers flow: a step opens into a fan, right through the speed zero."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d


def burgers(u, x, t):
    return d(u, t) + d(u**2 / 2, x)


problem = pinn.Problem(
    pinn.Box(x=(-1, 1)) * pinn.Time(t=(0, 0.8)),
    fields=["u"],
    equations=[burgers],
    conditions=[
        pinn.Initial(u=lambda x: jnp.where(x < 0, -0.5, 1.0)),
        pinn.Dirichlet("x_min", u=-0.5),
        pinn.Dirichlet("x_max", u=1.0),
    ],
)
tol = 1e-4


def reference(x, t):
    return {"u": np.clip(x / t, -0.5, 1.0)}
