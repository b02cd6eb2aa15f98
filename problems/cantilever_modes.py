"""The first four natural frequencies of a steel cantilever in plane stress, in hertz."""

import jax.numpy as jnp

import pinn
from pinn import div, grad

E, NU, RHO, DEPTH = 210e9, 0.3, 7850.0, 0.05


def stress(u):
    strain = (grad(u) + grad(u).T) / 2
    return E / (1 + NU) * (strain + NU / (1 - NU) * jnp.trace(strain) * jnp.eye(2))


problem = pinn.Problem(
    pinn.Box(x=(0, 1), y=(-DEPTH / 2, DEPTH / 2)),
    fields=[pinn.Field("u", shape=(2,))],
    equations=[lambda u, f: div(stress(u)) + RHO * (2 * jnp.pi * f) ** 2 * u],
    conditions=[
        pinn.Dirichlet("x_min", u=0.0),
        pinn.Boundary(["x_max", "y_min", "y_max"], lambda u, normal: stress(u) @ normal),
    ],
    parameters={"f": pinn.Eigenvalue()},
)
count, tol = 4, 1e-4


def eigenvalues(refinement=1):
    from problems._elements import frequencies

    return frequencies(1.0, DEPTH, E, NU, RHO, count, 32 * refinement)
