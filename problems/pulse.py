"""A body cools for an hour, and is heated for a tenth of a second in the midst of it."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d

START, LAG, POWER, ON, OFF = 10.0, 1000.0, 100.0, 1234.0, 1234.1


def heater(u, t):
    return d(u, t) + u / LAG - jnp.where((t > ON) & (t < OFF), POWER, 0.0)


problem = pinn.Problem(pinn.Time(t=(0, 3600)), ["u"], [heater], [pinn.Initial(u=START)])
tol = 1e-6


def reference(t):
    gained = POWER * LAG * np.exp(ON / LAG) * np.expm1((np.clip(t, ON, OFF) - ON) / LAG)
    return {"u": (START + gained) * np.exp(-t / LAG)}
