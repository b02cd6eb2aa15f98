"""Poisson's equation as a first-order system, in u and its gradient φ."""

import numpy as np

import pinn
from pinn import div, grad


def gradient(u, phi):
    return phi - grad(u)


def balance(phi, x, y):
    return div(phi) - (4 - 2 * (x**2 + y**2))


problem = pinn.Problem(
    pinn.Box(x=(0, 1), y=(0, 1)),
    fields=["u", pinn.Field("phi", shape=(2,))],
    equations=[gradient, balance],
    conditions=[pinn.Dirichlet(u=lambda x, y: -(1 - x**2) * (1 - y**2))],
)
tol = 1e-6


def reference(x, y):
    return {
        "u": -(1 - x**2) * (1 - y**2),
        "phi": np.stack([2 * x * (1 - y**2), 2 * y * (1 - x**2)], axis=-1),
    }
