"""The potential around a wire whose diameter is a thousandth of the width of its box."""

import jax.numpy as jnp
import numpy as np

import pinn

X, Y, RADIUS = 0.6137, 0.4291, 5e-4


def potential(x, y):
    return jnp.log((x - X) ** 2 + (y - Y) ** 2) / (2 * np.log(RADIUS))


problem = pinn.Problem(
    pinn.Box(x=(0, 1), y=(0, 1), name="box") - pinn.Ball(x=X, y=Y, radius=RADIUS, name="wire"),
    fields=["u"],
    equations=[lambda u: pinn.laplacian(u)],
    conditions=[pinn.Dirichlet("wire", u=1.0), pinn.Dirichlet("box", u=potential)],
)
tol = 1e-6


def reference(x, y):
    return {"u": np.log(np.hypot(x - X, y - Y)) / np.log(RADIUS)}
