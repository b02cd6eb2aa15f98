"""Sod's shock tube: a gas at two pressures makes a fan, a contact and a shock."""

import jax.numpy as jnp

import pinn
from pinn import d


def mass(rho, u, x, t):
    return d(rho, t) + d(rho * u, x)


def momentum(rho, u, p, x, t):
    return d(rho * u, t) + d(rho * u**2 + p, x)


def energy(rho, u, p, x, t, gamma):
    total = p / (gamma - 1) + rho * u**2 / 2
    return d(total, t) + d((total + p) * u, x)


problem = pinn.Problem(
    pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 0.2)),
    fields=["rho", "u", "p"],
    equations=[mass, momentum, energy],
    conditions=[
        pinn.Initial(
            rho=lambda x: jnp.where(x < 0.5, 1.0, 0.125),
            u=0.0,
            p=lambda x: jnp.where(x < 0.5, 1.0, 0.1),
        ),
        pinn.Dirichlet(u=0.0),
    ],
    parameters={"gamma": 1.4},
)
tol = 5e-4


def reference(x, t):
    from problems._riemann import shock_tube

    rho, u, p = shock_tube((1.0, 0.0, 1.0), (0.125, 0.0, 0.1), (x - 0.5) / t)
    return {"rho": rho, "u": u, "p": p}
