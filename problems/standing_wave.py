"""Eight periods of u″ + 400u = 0, fixed by the values at the two ends."""

import numpy as np

import pinn
from pinn import d

START, END = 0.5, 3.14

problem = pinn.Problem(
    pinn.Box(x=(START, END)),
    fields=["u"],
    equations=[lambda u, x: d(u, x, x) + 400 * u],
    conditions=[
        pinn.Dirichlet("x_min", u=np.sin(20 * START)),
        pinn.Dirichlet("x_max", u=np.sin(20 * END)),
    ],
)
tol = 1e-5


def reference(x):
    return {"u": np.sin(20 * x)}
