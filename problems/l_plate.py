"""A uniformly loaded L-shaped plate, clamped all round. Its moments are infinite at the corner.

The outer clamps are displaced and turned so that the deflection is known: it is the corner's
first mode (Williams, 1952), plus a polynomial that carries the load.
"""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import dn, laplacian

HALF = 3 * np.pi / 4  # of the corner's angle
POWER = 0.5444837367824639  # sin(2 POWER HALF) = POWER


def deflection(x, y, xp=jnp):
    angle, low, high = xp.arctan2(-x - y, y - x), POWER - 1, POWER + 1
    mode = xp.cos(low * angle) / np.cos(low * HALF) - xp.cos(high * angle) / np.cos(high * HALF)
    return (x**2 + y**2) ** (high / 2) * mode + (x * y) ** 2


def held(w, x, y):
    return [w - deflection(x, y), dn(w - deflection(x, y))]


vertices = [(0, 0), (1, 0), (1, 1), (-1, 1), (-1, -1), (0, -1)]
problem = pinn.Problem(
    pinn.Polygon(vertices, edges=["inner", *["outer"] * 4, "inner"]),
    fields=["w"],
    equations=[lambda w: laplacian(laplacian(w)) - 8],
    conditions=[
        pinn.Dirichlet("inner", w=0.0),
        pinn.Neumann("inner", w=0.0),
        pinn.Boundary("outer", held),
    ],
)
tol = 1e-3


def reference(x, y):
    return {"w": deflection(x, y, np)}
