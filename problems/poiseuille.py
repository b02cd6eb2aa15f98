"""Water between two plates, as the full Navier–Stokes equations in SI units."""

import jax.numpy as jnp

import pinn
from pinn import div, grad, laplacian

GAP, LENGTH, SPEED, OUTLET = 1e-3, 1e-2, 0.01, 101325.0
DENSITY, VISCOSITY = 998.0, 1e-3


def profile(y):
    return 6 * SPEED * y * (GAP - y) / GAP**2


def momentum(u, v, p, rho, mu):
    velocity = jnp.array([u, v])
    return rho * grad(velocity) @ velocity + grad(p) - mu * laplacian(velocity)


def continuity(u, v):
    return div([u, v])


problem = pinn.Problem(
    pinn.Box(x=(0, LENGTH), y=(0, GAP)),
    fields=["u", "v", "p"],
    equations=[momentum, continuity],
    conditions=[
        pinn.Dirichlet("x_min", u=profile, v=0.0),
        pinn.Dirichlet(["y_min", "y_max"], u=0.0, v=0.0),
        pinn.Dirichlet("x_max", v=0.0, p=OUTLET),
    ],
    parameters={"rho": DENSITY, "mu": VISCOSITY},
)
tol = 1e-5


def reference(x, y):
    drop = 12 * VISCOSITY * SPEED / GAP**2 * (LENGTH - x)
    return {"u": profile(y), "v": 0 * x, "p": OUTLET + drop}
