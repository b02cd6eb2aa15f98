"""The Helmholtz equation, forced with one wavelength across and four up."""

import jax.numpy as jnp
import numpy as np

import pinn


def helmholtz(u, x, y):
    forcing = (1 - 17 * jnp.pi**2) * jnp.sin(jnp.pi * x) * jnp.sin(4 * jnp.pi * y)
    return pinn.laplacian(u) + u - forcing


problem = pinn.Problem(pinn.Box(x=(-1, 1), y=(-1, 1)), ["u"], [helmholtz], [pinn.Dirichlet(u=0.0)])
tol = 1e-7


def reference(x, y):
    return {"u": np.sin(np.pi * x) * np.sin(4 * np.pi * y)}
