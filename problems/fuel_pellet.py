"""A pellet of uranium dioxide, heated inside and cooled on all its walls, in SI units."""

import numpy as np
from scipy import optimize, special

import pinn
from pinn import div, dn, grad

RADIUS, HEIGHT = 4.1e-3, 1e-2
CONDUCTIVITY, TRANSFER, POWER, COOLANT = 3.0, 6e3, 4e8, 580.0

problem = pinn.Problem(
    pinn.Axisymmetric(pinn.Box(r=(0, RADIUS), z=(-HEIGHT / 2, HEIGHT / 2))),
    fields=["T"],
    equations=[lambda T, k, q: div(k * grad(T)) + q],
    conditions=[pinn.Boundary(lambda T, k, h: k * dn(T) + h * (T - COOLANT))],
    parameters={"k": CONDUCTIVITY, "h": TRANSFER, "q": POWER},
)
tol = 1e-6


def reference(r, z, terms=300):
    """The profile of an endless rod, less a Bessel series that cools the two ends."""
    biot, half = TRANSFER * RADIUS / CONDUCTIVITY, HEIGHT / 2 / RADIUS
    x, y, rise = np.divide(r, RADIUS), np.abs(z) / RADIUS, 0.0

    def wall(m):
        return m * special.j1(m) - biot * special.j0(m)

    for ends in zip([0, *special.jn_zeros(1, terms)], special.jn_zeros(0, terms), strict=False):
        m = optimize.brentq(wall, *ends)
        share = 2 * special.j1(m) / (m**3 * (special.j0(m) ** 2 + special.j1(m) ** 2))
        along = (np.exp(m * (y - half)) + np.exp(-m * (y + half))) / (1 + np.exp(-2 * m * half))
        rise -= share * special.j0(m * x) * along * biot / (biot + m * np.tanh(m * half))
    rise += (1 - x**2) / 4 + 1 / (2 * biot)
    return {"T": COOLANT + POWER * RADIUS**2 / CONDUCTIVITY * rise}


def checks(solution):
    walls = ["r_max", "z_min", "z_max"]
    return {
        "heat lost": (
            solution.integrate(lambda T, k: -k * dn(T), walls),
            POWER * np.pi * RADIUS**2 * HEIGHT,
        ),
        "T at the centre": (solution(r=0.0, z=0.0)["T"], reference(0.0, 0.0)["T"]),
    }
