"""The ground state of a particle in a box, with its energy as an unknown."""

import numpy as np

import pinn
from pinn import d


def schroedinger(psi, x, E):
    return d(psi, x, x) / 2 + E * psi


problem = pinn.Problem(
    pinn.Box(x=(0, 1)),
    fields=[pinn.Field("psi", guess=lambda x: 4 * x * (1 - x))],  # picks the mode and its sign
    equations=[schroedinger],
    conditions=[pinn.Dirichlet(psi=0.0), pinn.Integral(lambda psi: psi**2, equals=1.0)],
    parameters={"E": pinn.Unknown(1.0)},
)
tol = 1e-6


def reference(x):
    return {"psi": np.sqrt(2) * np.sin(np.pi * x), "E": np.pi**2 / 2}
