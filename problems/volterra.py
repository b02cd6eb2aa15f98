"""A Volterra integro-differential equation: a relaxation that remembers its past."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import at, d, integral


def volterra(u, t):
    return d(u, t) + u - integral(lambda s: jnp.exp(s - t) * at(u, t=s), (0, t))


problem = pinn.Problem(pinn.Time(t=(0, 5)), ["u"], [volterra], [pinn.Initial(u=1.0)])
tol = 1e-5


def reference(t):
    return {"u": np.exp(-t) * np.cosh(t)}
