"""A source that steers a temperature, and rests on its two bounds over a third of the plate.

The target and a given source are chosen so that the optimum is known.
"""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import laplacian

PRICE, BOUNDS = 1e-3, (-1.0, 1.5)


def temperature(x, y, xp=jnp):
    return xp.sin(np.pi * x) * xp.sin(np.pi * y)


def wanted(x, y, xp=jnp):
    """The control before it is cut off at its bounds."""
    return 2.5 * xp.sin(2 * np.pi * x) * xp.sin(np.pi * y)


def conduction(T, u, x, y):
    given = 2 * np.pi**2 * temperature(x, y) - jnp.clip(wanted(x, y), *BOUNDS)
    return laplacian(T) + u + given


def cost(T, u, x, y):
    target = temperature(x, y) + 5 * np.pi**2 * PRICE * wanted(x, y)
    return (T - target) ** 2 + PRICE * u**2


problem = pinn.Problem(
    pinn.Box(x=(0, 1), y=(0, 1)),
    fields=["T", pinn.Field("u", bounds=BOUNDS)],
    equations=[conduction],
    conditions=[pinn.Dirichlet(T=0.0), pinn.Minimize(cost)],
)
tol = 1e-4


def reference(x, y):
    return {"T": temperature(x, y, np), "u": np.clip(wanted(x, y, np), *BOUNDS)}
