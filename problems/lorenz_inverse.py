"""The three parameters of the Lorenz system, from 100 samples and guesses of 1."""

import numpy as np
from scipy.integrate import solve_ivp

import pinn
from pinn import d

TRUE = {"sigma": 10.0, "rho": 28.0, "beta": 8 / 3}


def slopes(x, y, z, sigma, rho, beta):
    return [sigma * (y - x), x * (rho - z) - y, x * y - beta * z]


path = solve_ivp(
    lambda _, state: slopes(*state, **TRUE),
    (0, 3),
    [-8.0, 7.0, 27.0],
    method="DOP853",
    dense_output=True,
    rtol=1e-13,
    atol=1e-13,
).sol


def lorenz(x, y, z, t, sigma, rho, beta):
    rates = slopes(x, y, z, sigma, rho, beta)
    return [d(field, t) - rate for field, rate in zip((x, y, z), rates, strict=True)]


times = np.linspace(0, 3, 100)
problem = pinn.Problem(
    pinn.Time(t=(0, 3)),
    fields=["x", "y", "z"],
    equations=[lorenz],
    conditions=[pinn.Data(t=times, **dict(zip("xyz", path(times), strict=True)))],
    parameters={name: pinn.Unknown(1.0) for name in TRUE},
)
tol = 1e-4


def reference(t):
    return dict(zip("xyz", path(t), strict=True)) | TRUE
