"""Viscous Burgers flow with its thin shock, to ten digits."""

import jax.numpy as jnp

import pinn
from pinn import d


def burgers(u, x, t, nu):
    return d(u, t) + u * d(u, x) - nu * d(u, x, x)


problem = pinn.Problem(
    pinn.Box(x=(-1, 1)) * pinn.Time(t=(0, 1)),
    fields=["u"],
    equations=[burgers],
    conditions=[pinn.Initial(u=lambda x: -jnp.sin(jnp.pi * x)), pinn.Dirichlet(u=0.0)],
    parameters={"nu": 0.01 / jnp.pi},
)
tol = 1e-10


def reference(x, t, refinement=1):
    from problems.burgers import reference as cole_hopf

    return cole_hopf(x, t, nodes=200 * refinement + 1)
