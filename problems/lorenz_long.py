"""The three parameters of the Lorenz system, from 20 units of time with 2% noise and guesses of 1.

A change of the initial state grows about 10⁸ times over that time.
"""

import numpy as np
from scipy.integrate import solve_ivp

import pinn
from pinn import d

TRUE, SPAN = {"sigma": 10.0, "rho": 28.0, "beta": 8 / 3}, 20.0


def slopes(x, y, z, sigma, rho, beta):
    return [sigma * (y - x), x * (rho - z) - y, x * y - beta * z]


path = solve_ivp(
    lambda _, state: slopes(*state, **TRUE),
    (0, SPAN),
    [-8.0, 7.0, 27.0],
    method="DOP853",
    dense_output=True,
    rtol=1e-13,
    atol=1e-13,
).sol


def lorenz(x, y, z, t, sigma, rho, beta):
    rates = slopes(x, y, z, sigma, rho, beta)
    return [d(field, t) - rate for field, rate in zip((x, y, z), rates, strict=True)]


def with_noise(share, seed=0):
    """The problem, with noise of the given share of each field's standard deviation."""
    values = path(times := np.linspace(0, SPAN, 1000))
    noise = values.std(axis=1, keepdims=True) * np.random.default_rng(seed).normal(size=(3, 1000))
    return pinn.Problem(
        pinn.Time(t=(0, SPAN)),
        fields=["x", "y", "z"],
        equations=[lorenz],
        conditions=[pinn.Data(t=times, **dict(zip("xyz", values + share * noise, strict=True)))],
        parameters={name: pinn.Unknown(1.0) for name in TRUE},
    )


problem = with_noise(0.02)
tol = 1e-4


def reference(t):
    """The truth, from which the best fit differs by its standard errors."""
    return dict(zip("xyz", path(t), strict=True)) | TRUE
