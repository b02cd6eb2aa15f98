"""Viscous Burgers flow for a tenfold range of viscosities, in one solve."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d


def burgers(u, x, t, nu):
    return d(u, t) + u * d(u, x) - nu * d(u, x, x)


problem = pinn.Problem(
    pinn.Box(x=(-1, 1)) * pinn.Time(t=(0, 1)),
    fields=["u"],
    equations=[burgers],
    conditions=[pinn.Initial(u=lambda x: -jnp.sin(jnp.pi * x)), pinn.Dirichlet(u=0.0)],
    parameters={"nu": pinn.Range(0.01, 0.1)},
)
tol = 2e-4  # the estimate is a mean over the range, whose ends are several times worse


def reference(x, t, nu, nodes=201):
    """The Cole–Hopf solution, with its heat-kernel integrals by the trapezoidal rule."""
    top = bottom = 0.0
    for z in np.linspace(-14, 14, nodes):
        y = x - np.sqrt(4 * nu * t) * z
        weight = np.exp(-(z**2) - np.cos(np.pi * y) / (2 * np.pi * nu))
        top, bottom = top - np.sin(np.pi * y) * weight, bottom + weight
    return {"u": top / bottom}
