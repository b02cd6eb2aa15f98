"""Water over a backward-facing step of 5 mm, which doubles the channel's height, in SI units.

The Reynolds number is 200, by the inflow's mean speed and twice the inlet's height.
"""

import jax.numpy as jnp

import pinn
from pinn import div, dn, grad, laplacian

RHO, MU = 1000.0, 1e-3
STEP, BEFORE, AFTER = 0.005, 0.02, 0.1
MEAN_SPEED = 0.02


def inflow(y):
    return 6 * MEAN_SPEED * y * (STEP - y) / STEP**2


def momentum(u, v, p):
    velocity = jnp.array([u, v])
    return RHO * grad(velocity) @ velocity + grad(p) - MU * laplacian(velocity)


def traction(u, v, p, normal):
    return MU * dn(jnp.array([u, v])) - p * normal


vertices = [(-BEFORE, STEP), (-BEFORE, 0), (0, 0), (0, -STEP), (AFTER, -STEP), (AFTER, STEP)]
problem = pinn.Problem(
    pinn.Polygon(vertices, edges=["inlet", "wall", "wall", "wall", "outlet", "wall"]),
    fields=["u", "v", "p"],
    equations=[momentum, lambda u, v: div([u, v])],
    conditions=[
        pinn.Dirichlet("inlet", u=inflow, v=0.0),
        pinn.Dirichlet("wall", u=0.0, v=0.0),
        pinn.Boundary("outlet", traction),
    ],
)
tol = 1e-3


def reference(x, y, refinement=1):
    from problems._vessels import step

    flow = step(BEFORE / STEP, AFTER / STEP, MU / (RHO * MEAN_SPEED * STEP), refinement)
    units = {"u": MEAN_SPEED, "v": MEAN_SPEED, "p": RHO * MEAN_SPEED**2}
    return {name: units[name] * values for name, values in flow(x / STEP, y / STEP).items()}
