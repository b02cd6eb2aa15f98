"""Laplace's equation on a square with four holes: 1 outside, 0 on the holes (PINNacle)."""

import numpy as np

import pinn
from pinn import laplacian

CENTRES, RADIUS = [(x, y) for x in (-0.3, 0.3) for y in (-0.3, 0.3)], 0.1

plate = pinn.Box(x=(-0.5, 0.5), y=(-0.5, 0.5), name="rim")
for x, y in CENTRES:
    plate -= pinn.Ball(x=x, y=y, radius=RADIUS, name="holes")

problem = pinn.Problem(
    plate,
    fields=["u"],
    equations=[lambda u: laplacian(u)],
    conditions=[pinn.Dirichlet("rim", u=1.0), pinn.Dirichlet("holes", u=0.0)],
)
tol = 1e-4


def reference(x, y):
    from problems._sources import fitted

    corners, discs = (
        np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]) / 2,
        [(complex(*c), RADIUS) for c in CENTRES],
    )
    field = fitted(np.log, corners, discs, lambda z: 1 + 0 * z.real, lambda z: 0 * z.real, 1e-7)
    return {"u": field(x + 1j * y)}
