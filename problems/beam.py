"""A uniformly loaded beam, clamped at both ends."""

import pinn
from pinn import d


def beam(u, x):
    return d(u, x, x, x, x) + 1


problem = pinn.Problem(
    pinn.Box(x=(0, 1)), ["u"], [beam], [pinn.Dirichlet(u=0.0), pinn.Neumann(u=0.0)]
)
tol = 1e-7


def reference(x):
    return {"u": -(x**2) * (1 - x) ** 2 / 24}
