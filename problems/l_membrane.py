"""The first ten modes of the L-shaped membrane. Half of them are singular at its corner."""

import numpy as np

import pinn
from pinn import laplacian

problem = pinn.Problem(
    pinn.Polygon([(-1, -1), (1, -1), (1, 0), (0, 0), (0, 1), (-1, 1)]),
    fields=["u"],
    equations=[lambda u, lam: laplacian(u) + lam * u],
    conditions=[pinn.Dirichlet(u=0.0)],
    parameters={"lam": pinn.Eigenvalue()},
)
count, tol = 10, 1e-6


def eigenvalues():
    """By the method of particular solutions (Betcke and Trefethen, 2005)."""
    first = [9.6397238440, 15.197251926, 2 * np.pi**2, 29.521481114, 31.912635959]
    return [*first, 41.474509893, 44.948487783, 5 * np.pi**2, 5 * np.pi**2, 56.709609890]
