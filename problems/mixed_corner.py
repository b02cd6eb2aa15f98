"""An L with one inner side held and the other insulated, where the field goes as r^(1/3)."""

import jax.numpy as jnp
import numpy as np

import pinn


def exact(x, y, xp=jnp):
    angle = xp.arctan2(-x - y, y - x) + 3 * np.pi / 4
    return xp.hypot(x, y) ** (1 / 3) * xp.sin(angle / 3)


vertices = [(0, 0), (1, 0), (1, 1), (-1, 1), (-1, -1), (0, -1)]
problem = pinn.Problem(
    pinn.Polygon(vertices, edges=["held", *["rim"] * 4, "free"]),
    fields=["u"],
    equations=[lambda u: pinn.laplacian(u)],
    conditions=[
        pinn.Dirichlet("held", u=0.0),
        pinn.Dirichlet("rim", u=lambda x, y: exact(x, y)),
        pinn.Neumann("free", u=0.0),
    ],
)
tol = 1e-4


def reference(x, y):
    return {"u": exact(x, y, np)}
