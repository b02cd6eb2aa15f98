"""A thin steel disc at 1,000 radians a second, in plane stress and SI units."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import div, grad

RADIUS, E, NU, DENSITY, OMEGA = 0.25, 210e9, 0.3, 7850.0, 1000.0


def stress(u):
    """In the order (r, θ)."""
    strain = grad([u])
    return E / (1 - NU**2) * ((1 - NU) * strain + NU * jnp.trace(strain) * jnp.eye(2))


problem = pinn.Problem(
    pinn.Axisymmetric(pinn.Box(r=(0, RADIUS))),
    fields=["u"],
    equations=[lambda u, r: div(stress(u)) + DENSITY * OMEGA**2 * r],
    conditions=[pinn.Boundary(lambda u, normal: stress(u) @ normal)],
)
tol = 1e-6


def reference(r):
    shape = (3 + NU) * RADIUS**2 - (1 + NU) * r**2
    return {"u": DENSITY * OMEGA**2 * (1 - NU) / (8 * E) * r * shape}


def checks(solution):
    radial, hoop = np.diag(solution.evaluate(stress, r=0.0))
    exact = (3 + NU) * DENSITY * OMEGA**2 * RADIUS**2 / 8
    return {"σ_r at the centre": (radial, exact), "σ_θ at the centre": (hoop, exact)}
