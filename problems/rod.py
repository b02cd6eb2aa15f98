"""A warm steel rod cools through its ends, in metres, seconds and kelvin."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d

LENGTH, ALPHA = 0.05, 1e-5


def heat(T, x, t, alpha):
    return d(T, t) - alpha * d(T, x, x)


problem = pinn.Problem(
    pinn.Box(x=(0, LENGTH)) * pinn.Time(t=(0, 60)),
    fields=["T"],
    equations=[heat],
    conditions=[
        pinn.Initial(T=lambda x: 300 + 100 * jnp.sin(jnp.pi * x / LENGTH)),
        pinn.Dirichlet(T=300.0),
    ],
    parameters={"alpha": ALPHA},
)
tol = 1e-5


def reference(x, t):
    k = np.pi / LENGTH
    return {"T": 300 + 100 * np.sin(k * x) * np.exp(-ALPHA * k**2 * t)}
