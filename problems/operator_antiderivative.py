"""The antiderivative of any smooth function (Wang, Wang and Perdikaris, 2021)."""

import numpy as np
from scipy.integrate import cumulative_simpson

import pinn
from pinn import d

problem = pinn.Problem(
    pinn.Box(x=(0, 1)),
    fields=["u"],
    equations=[lambda u, x, f: d(u, x) - f],
    conditions=[pinn.Dirichlet("x_min", u=0.0)],
    parameters={"f": pinn.RandomFunction(of=["x"], length=0.2)},
)
tol = 1e-4


def members():
    """Points, fresh functions, and the solution for each by Simpson's rule."""
    from problems._families import smooth_functions

    functions, x = smooth_functions(0.2), np.linspace(0, 1, 2001)
    exact = cumulative_simpson([f(x) for f in functions], x=x, initial=0)
    return {"x": x[2::4]}, {"f": functions}, exact[:, 2::4]
