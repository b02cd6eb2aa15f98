"""−Δu = 1 on an L with u = 0 all around: the gradient is infinite at the re-entrant corner."""

import numpy as np

import pinn
from pinn import laplacian

VERTICES = [(0, 0), (0, 1), (-1, 1), (-1, -1), (1, -1), (1, 0)]

problem = pinn.Problem(
    pinn.Polygon(VERTICES),
    fields=["u"],
    equations=[lambda u: laplacian(u) + 1],
    conditions=[pinn.Dirichlet(u=0.0)],
)
tol = 1e-6


def reference(x, y):
    from problems._sources import fitted

    def bowl(z):
        return abs(z) ** 2 / 4

    harmonic = fitted(np.log, np.dot(VERTICES, [1, 1j]), [], bowl, bowl, accuracy=3e-8)
    return {"u": harmonic(x + 1j * y) - bowl(x + 1j * y)}
