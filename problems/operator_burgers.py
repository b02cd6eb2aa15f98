"""Burgers' equation on a ring, from any smooth start (Wang, Wang and Perdikaris, 2021).

The paper gives the covariance as 25² (−Δ + 5²)⁻⁴, whose members are so small that the equation is
all but linear. These are 25 times as large, and steepen into fronts; they have a mean of zero.
"""

import numpy as np

import pinn
from pinn import d


def spectrum(k):
    return 25**4 * (k**2 + 5**2) ** -4.0 * (k > 0)


def burgers(u, x, t):
    return d(u, t) + u * d(u, x) - 0.01 * d(u, x, x)


problem = pinn.Problem(
    pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 1)),
    fields=["u"],
    equations=[burgers],
    conditions=[pinn.Initial(u=lambda f: f), pinn.Periodic("x")],
    parameters={"f": pinn.RandomFunction(of=["x"], spectrum=spectrum)},
)
tol = 1e-2


def members(size=512, count=100):
    """Points, fresh functions, and the solution for each by the Cole–Hopf transformation."""
    k, x = 2 * np.pi * np.arange(size // 2 + 1), np.arange(size) / size
    t, normal = (np.arange(50) + 0.5) / 50, np.random.default_rng(7).normal(size=(count, len(k), 2))
    weights = normal @ [1, 1j] * np.sqrt(2 * spectrum(k))

    def starts(x):
        return (weights @ np.exp(1j * np.outer(k, x))).real

    potentials = (weights[:, 1:] / (1j * k[1:]) @ np.exp(1j * np.outer(k[1:], x))).real
    heat = np.fft.rfft(np.exp(-potentials / 0.02))[:, None] * np.exp(-0.01 * np.outer(t, k**2))
    exact = -0.02 * np.fft.irfft(1j * k * heat) / np.fft.irfft(heat)
    return {"x": x[1::3], "t": t[:, None]}, {"f": starts}, exact[..., 1::3]
