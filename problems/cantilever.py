"""A steel cantilever twenty times as long as it is deep, in plane stress and SI units."""

import jax.numpy as jnp

import pinn
from pinn import div, grad

E, NU, LOAD = 210e9, 0.3, 1e4


def stress(u):
    strain = (grad(u) + grad(u).T) / 2
    return E / (1 + NU) * (strain + NU / (1 - NU) * jnp.trace(strain) * jnp.eye(2))


def beam(depth):
    traction = jnp.array([0, -LOAD / depth])
    return pinn.Problem(
        pinn.Box(x=(0, 1), y=(-depth / 2, depth / 2)),
        fields=[pinn.Field("u", shape=(2,))],
        equations=[lambda u: div(stress(u))],
        conditions=[
            pinn.Dirichlet("x_min", u=0.0),
            pinn.Boundary(["y_min", "y_max"], lambda u, normal: stress(u) @ normal),
            pinn.Boundary("x_max", lambda u, normal: stress(u) @ normal - traction),
        ],
    )


problem, tol = beam(0.05), 1e-5


def reference(x, y, refinement=1, depth=0.05):
    from problems._elements import bent

    return {"u": bent(1.0, depth, E, NU, lambda y: -LOAD / depth, 48 * refinement)(x, y)[0].T}
