"""The cantilever with its stresses as fields. They are infinite at the corners of the clamp."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import div, grad

E, NU, DEPTH, LOAD = 210e9, 0.3, 0.05, 1e4


def stress(slopes):
    strain = (slopes + slopes.T) / 2
    return E / (1 + NU) * (strain + NU / (1 - NU) * jnp.trace(strain) * jnp.eye(2))


def balance(xx, yy, xy):
    return div(jnp.array([[xx, xy], [xy, yy]]))


def hooke(u, v, xx, yy, xy):
    return stress(grad(jnp.array([u, v]))) - jnp.array([[xx, xy], [xy, yy]])


def shear(y):
    return -1.5 * LOAD / DEPTH * (1 - 4 * y**2 / DEPTH**2)


problem = pinn.Problem(
    pinn.Box(x=(0, 1), y=(-DEPTH / 2, DEPTH / 2)),
    fields=["u", "v", "xx", "yy", "xy"],
    equations=[balance, hooke],
    conditions=[
        pinn.Dirichlet("x_min", u=0.0, v=0.0),
        pinn.Dirichlet(["y_min", "y_max"], yy=0.0, xy=0.0),
        pinn.Dirichlet("x_max", xx=0.0, xy=shear),
    ],
)
tol = 1e-2


def reference(x, y, refinement=1):
    from problems._elements import bent

    (u, v), ((ux, uy), (vx, vy)) = bent(1.0, DEPTH, E, NU, shear, 120 * refinement)(x, y)
    stiffness = E / (1 - NU**2)
    xx, yy, xy = stiffness * np.array([ux + NU * vy, vy + NU * ux, (1 - NU) / 2 * (uy + vx)])
    return {"u": u, "v": v, "xx": xx, "yy": yy, "xy": xy}


def checks(solution):
    """At the clamp nothing stretches across the beam, so Hooke's law gives yy = ν xx."""
    there = solution(x=0.0, y=0.015)
    return {"yy over xx at the clamp": (float(there["yy"] / there["xx"]), NU)}
