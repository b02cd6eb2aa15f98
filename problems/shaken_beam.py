"""A harmonic force at the middle of a pinned steel beam. Nothing damps the free vibration."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d

LENGTH, STIFFNESS, MASS, FORCE, FREQUENCY = 0.5, 2e3 / 3, 3.14, 5e4, 20 * np.pi


def bending(u, x, t):
    return STIFFNESS * d(u, x, x, x, x) + MASS * d(u, t, t)


def joint(v, w, x, t):
    shear = STIFFNESS * d(w - v, x, x, x) - FORCE * jnp.sin(FREQUENCY * t)
    return [v - w, d(v - w, x), d(v - w, x, x), shear]


left, right = pinn.Box(x=(0, LENGTH / 2)), pinn.Box(x=(LENGTH / 2, LENGTH))
problem = pinn.Problem(
    pinn.Box(x=(0, LENGTH)) * pinn.Time(t=(0, 0.1)),
    fields=[pinn.Field("v", where=left), pinn.Field("w", where=right)],
    equations=[lambda v, x, t: bending(v, x, t), lambda w, x, t: bending(w, x, t)],
    conditions=[
        pinn.Interface(left, right, joint),
        pinn.Initial(v=0.0, v_t=0.0, w=0.0, w_t=0.0),
        pinn.Boundary("x_min", lambda v, x: [v, d(v, x, x)]),
        pinn.Boundary("x_max", lambda w, x: [w, d(w, x, x)]),
    ],
)
tol = 1e-4


def reference(x, t, refinement=1):
    """The sum of the odd modes, each a forced oscillator that starts at rest."""
    u = 0.0
    for n in range(1, 200 * refinement, 2):
        k = n * np.pi / LENGTH
        natural = k**2 * np.sqrt(STIFFNESS / MASS)
        load = 2 * FORCE / (MASS * LENGTH) * np.sin(k * LENGTH / 2)
        swing = np.sin(FREQUENCY * t) - FREQUENCY / natural * np.sin(natural * t)
        u = u + load / (natural**2 - FREQUENCY**2) * swing * np.sin(k * x)
    return {"v": np.where(x <= LENGTH / 2, u, np.nan), "w": np.where(x >= LENGTH / 2, u, np.nan)}
