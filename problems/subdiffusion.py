"""Subdiffusion in a rod: a sine that decays as the Mittag-Leffler function, steeply at first."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import caputo, d

ALPHA = 0.5


def subdiffusion(u, x, t):
    return caputo(u, t, ALPHA) - d(u, x, x)


problem = pinn.Problem(
    pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 1)),
    ["u"],
    [subdiffusion],
    [pinn.Initial(u=lambda x: jnp.sin(jnp.pi * x)), pinn.Dirichlet(u=0.0)],
)
tol = 1e-5


def reference(x, t):
    from problems._mittag_leffler import relaxation

    return {"u": relaxation(ALPHA, np.pi**2, t) * np.sin(np.pi * x)}
