"""Steady conduction through a wall whose faces are at 100 and 50 degrees."""

import pinn
from pinn import d

problem = pinn.Problem(
    pinn.Box(x=(0, 1)),
    fields=["u"],
    equations=[lambda u, x: d(u, x, x)],
    conditions=[pinn.Dirichlet("x_min", u=100.0), pinn.Dirichlet("x_max", u=50.0)],
)
tol = 1e-5


def reference(x):
    return {"u": 100 - 50 * x}
