"""Viscosity and pressure of a decaying vortex, from velocity samples alone."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d, div, grad, laplacian

NU = 0.1


def reference(x, y, t):
    decay = np.exp(-2 * NU * t)
    return {
        "u": np.sin(x) * np.cos(y) * decay,
        "v": -np.cos(x) * np.sin(y) * decay,
        "p": (np.cos(2 * x) + np.cos(2 * y)) / 4 * decay**2,
        "nu": NU,
    }


def momentum(u, v, p, t, nu):
    velocity = jnp.array([u, v])
    return d(velocity, t) + grad(velocity) @ velocity + grad(p) - nu * laplacian(velocity)


def continuity(u, v):
    return div([u, v])


x, y, t = np.random.default_rng(0).uniform(0, [np.pi, np.pi, 2], (1000, 3)).T
seen = reference(x, y, t)
problem = pinn.Problem(
    pinn.Box(x=(0, np.pi), y=(0, np.pi)) * pinn.Time(t=(0, 2)),
    fields=["u", "v", "p"],
    equations=[momentum, continuity],
    conditions=[pinn.Data(x=x, y=y, t=t, u=seen["u"], v=seen["v"])],
    parameters={"nu": pinn.Unknown(1.0, bounds=(0, None))},
)
tol = 1e-3
