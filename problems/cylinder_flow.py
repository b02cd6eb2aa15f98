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
tol = 1e-2


def reference(x, y):
    from problems._channel import flow

    return flow(LENGTH, HEIGHT, CENTRE, RADIUS, NU, inflow)(x, y)


def checks(solution):
    """By name, the measured value and the published one."""
    # The normal points out of the fluid, so this traction is the cylinder's on the fluid.
    drag = -solution.integrate(traction, "cylinder")[0]
    front, back = solution(x=[CENTRE - RADIUS, CENTRE + RADIUS], y=CENTRE)["p"]
    return {
        "drag coefficient": (float(drag / (MEAN_SPEED**2 * RADIUS)), 5.5795),
        "pressure difference": (float(front - back), 0.11752),
    }
