"""A solid steel ball that spins, as a half disc, in millimetres, tonnes and megapascals."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import div, grad

RADIUS, E, NU, DENSITY, OMEGA = 50.0, 210e3, 0.3, 7.85e-9, 3000.0
MU, LAMBDA = E / (2 * (1 + NU)), E * NU / ((1 + NU) * (1 - 2 * NU))
LOAD = DENSITY * OMEGA**2


def stress(u):
    """In the order (r, z, θ)."""
    strain = (grad(u) + grad(u).T) / 2
    return 2 * MU * strain + LAMBDA * jnp.trace(strain) * jnp.eye(3)


quarter = pinn.Ball(r=0, z=0, radius=RADIUS, name="surface") & pinn.Box(
    r=(0, 2 * RADIUS), z=(0, 2 * RADIUS)
)
problem = pinn.Problem(
    pinn.Axisymmetric(quarter),
    fields=[pinn.Field("u", shape=(2,))],
    equations=[lambda u, r: div(stress(u)) + jnp.array([LOAD * r, 0])],
    conditions=[
        pinn.Boundary("surface", lambda u, normal: stress(u) @ normal),
        pinn.Boundary("z_min", lambda u: [u[1], stress(u)[0, 1]]),
    ],
)
tol = 1e-6


def _cubic():
    """u = r (a + b r² + c z²), w = z (d + e r² + f z²) solves it exactly (Chree, 1889)."""
    lame, square = LAMBDA + MU, RADIUS**2
    # The divergence is A + B r² + C z². Each name stands for its factors of a to f.
    a, b, c, d, e, f = np.eye(6)
    A, B, C = 2 * a + d, 4 * b + e, 2 * c + 3 * f
    rows = [
        2 * lame * B + MU * (8 * b + 2 * c),
        2 * lame * C + MU * (4 * e + 6 * f),
        LAMBDA * A + 2 * MU * a + square * (LAMBDA * B + 6 * MU * b),
        LAMBDA * A + 2 * MU * a + square * (LAMBDA * C + 4 * MU * c + 2 * MU * e),
        LAMBDA * A + 2 * MU * d + square * (LAMBDA * B + 4 * MU * e + 2 * MU * c),
        LAMBDA * A + 2 * MU * d + square * (LAMBDA * C + 6 * MU * f),
    ]
    return np.linalg.solve(rows, [-LOAD, 0, 0, 0, 0, 0])


def reference(r, z):
    a, b, c, d, e, f = _cubic()
    return {"u": np.stack([r * (a + b * r**2 + c * z**2), z * (d + e * r**2 + f * z**2)], -1)}


def checks(solution):
    a, _, _, d, *_ = _cubic()
    found, pressure = solution.evaluate(stress, r=0.0, z=0.0), LAMBDA * (2 * a + d)
    return {
        "σ_θ at the centre": (found[2, 2], pressure + 2 * MU * a),
        "σ_z at the centre": (found[1, 1], pressure + 2 * MU * d),
    }
