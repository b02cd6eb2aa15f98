"""The heating that keeps a cooled steel disc near 350 K at the least cost, in SI units."""

import numpy as np
from scipy import special

import pinn
from pinn import div, dn, grad

RADIUS, K, H, AIR, TARGET, PRICE = 0.05, 15.0, 900.0, 293.0, 350.0, 1e-10

problem = pinn.Problem(
    pinn.Ball(x=0, y=0, radius=RADIUS),
    fields=["T", "q"],
    equations=[lambda T, q: div(K * grad(T)) + q],
    conditions=[
        pinn.Boundary(lambda T: K * dn(T) + H * (T - AIR)),
        pinn.Minimize(lambda T, q: (T - TARGET) ** 2 + PRICE * q**2),
    ],
)
tol = 1e-5


def reference(x, y):
    """PRICE K² ∇⁴T + T = TARGET gives Kelvin functions, and q obeys the wall's condition too."""
    m = np.exp(0.25j * np.pi) / (PRICE * K**2) ** 0.25
    wall = K * m * special.iv(1, m * RADIUS) + H * special.iv(0, m * RADIUS)
    shape = H * (AIR - TARGET) / wall * special.iv(0, m * np.hypot(x, y))
    return {"T": TARGET + shape.real, "q": -K * (m**2 * shape).real}
