"""A round dam in a square pool of shallow water vanishes, and a bore runs outwards."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d, div, grad


def mass(h, u, t):
    return d(h, t) + div(h * u)


def momentum(h, u, t, g):
    return d(h * u, t) + div(h * jnp.outer(u, u)) + grad(g * h**2 / 2)


problem = pinn.Problem(
    pinn.Box(x=(-25, 25), y=(-25, 25)) * pinn.Time(t=(0, 1.2)),
    fields=["h", pinn.Field("u", shape=(2,))],
    equations=[mass, momentum],
    conditions=[
        pinn.Initial(h=lambda x, y: jnp.where(x**2 + y**2 < 11**2, 10.0, 1.0), u=jnp.zeros(2)),
        pinn.Boundary(lambda u, normal: u @ normal),
    ],
    parameters={"g": 9.81},
)
tol = 1e-2


def reference(x, y, t):
    from problems._riemann import radial_dam_break

    r = np.hypot(x, y)
    h, u = radial_dam_break(lambda r: np.where(r < 11, 10, 1), 25, 1.2, 9.81)((t, r.clip(0, 25))).T
    return {"h": h, "u": u[:, None] * np.c_[x, y] / r[:, None]}
