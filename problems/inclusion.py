"""A round inclusion that conducts ten times as well as its matrix, in a uniform gradient."""

import numpy as np

import pinn
from pinn import dn, laplacian

RADIUS, K_IN, K_OUT = 0.5, 10.0, 1.0
CONTRAST = (K_OUT - K_IN) / (K_OUT + K_IN)


def outer(x, y):
    return x * (1 + CONTRAST * RADIUS**2 / (x**2 + y**2))


square, disc = pinn.Box(x=(-1, 1), y=(-1, 1)), pinn.Ball(x=0, y=0, radius=RADIUS)
matrix = square - disc
problem = pinn.Problem(
    square,
    fields=[pinn.Field("u", where=disc), pinn.Field("v", where=matrix)],
    equations=[lambda u: laplacian(u), lambda v: laplacian(v)],
    conditions=[
        pinn.Interface(disc, matrix, lambda u, v: [u - v, K_IN * dn(u) - K_OUT * dn(v)]),
        pinn.Dirichlet(v=outer),
    ],
)
tol = 1e-4


def reference(x, y):
    inside = np.hypot(x, y) < RADIUS
    return {
        "u": np.where(inside, (1 + CONTRAST) * x, np.nan),
        "v": outer(np.where(inside, np.nan, x), y),
    }
