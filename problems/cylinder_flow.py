"""Steady flow past a cylinder in a channel at Reynolds number 20 (Schäfer–Turek 2D-1)."""

import jax.numpy as jnp

import pinn
from pinn import div, dn, grad, laplacian

LENGTH, HEIGHT, CENTRE, RADIUS = 2.2, 0.41, 0.2, 0.05
NU, MEAN_SPEED = 1e-3, 0.2


def inflow(y):
    return 6 * MEAN_SPEED * y * (HEIGHT - y) / HEIGHT**2


def momentum(u, v, p):
    velocity = jnp.array([u, v])
    return grad(velocity) @ velocity + grad(p) - NU * laplacian(velocity)


def traction(u, v, p, normal):
    return NU * dn(jnp.array([u, v])) - p * normal


problem = pinn.Problem(
    pinn.Box(x=(0, LENGTH), y=(0, HEIGHT))
    - pinn.Ball(x=CENTRE, y=CENTRE, radius=RADIUS, name="cylinder"),
    fields=["u", "v", "p"],
    equations=[momentum, lambda u, v: div([u, v])],
    conditions=[
        pinn.Dirichlet("x_min", u=inflow, v=0.0),
        pinn.Dirichlet(["y_min", "y_max", "cylinder"], u=0.0, v=0.0),
        pinn.Boundary("x_max", traction),
    ],
)
# The normal points out of the fluid, so the traction is the cylinder's on the fluid.
FORCE = -(MEAN_SPEED**2) * RADIUS
goals = {
    "drag": pinn.Goal(lambda u, v, p, normal: traction(u, v, p, normal)[0] / FORCE, "cylinder"),
    "lift": pinn.Goal(lambda u, v, p, normal: traction(u, v, p, normal)[1] / FORCE, "cylinder"),
    "front": pinn.Goal(lambda p: p, x=CENTRE - RADIUS, y=CENTRE),
    "back": pinn.Goal(lambda p: p, x=CENTRE + RADIUS, y=CENTRE),
}
tol = 1e-4


def reference(x, y, refinement=1):
    from problems._vessels import cylinder

    return cylinder(LENGTH, HEIGHT, CENTRE, RADIUS, NU, inflow, refinement)(x, y)


def checks(solution):
    """By name, the measured value and that of Nabh (1998), as the FeatFlow benchmark gives it."""
    found = solution.goals
    return {
        "drag coefficient": (found["drag"], 5.579535),
        "lift coefficient": (found["lift"], 0.0106189),
        "pressure difference": (found["front"] - found["back"], 0.117520),
    }
