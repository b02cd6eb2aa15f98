"""A quantum particle in a harmonic well: a Gaussian swings across it without spreading."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d


def schroedinger(psi, x, t):
    return 1j * d(psi, t) + d(psi, x, x) / 2 - x**2 / 2 * psi


problem = pinn.Problem(
    pinn.Box(x=(-6.5, 6.5)) * pinn.Time(t=(0, 2)),
    fields=[pinn.Field("psi", complex=True)],
    equations=[schroedinger],
    conditions=[pinn.Initial(psi=lambda x: jnp.exp(-((x - 1) ** 2) / 2)), pinn.Dirichlet(psi=0.0)],
)
tol = 1e-4


def reference(x, t):
    """The coherent state, which is below 3e-7 at the walls."""
    phase = t / 2 + x * np.sin(t) - np.sin(2 * t) / 4
    return {"psi": np.exp(-((x - np.cos(t)) ** 2) / 2 - 1j * phase)}
