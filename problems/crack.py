"""A crack halfway through a plate that is torn out of its plane. The field goes as √r."""

import jax.numpy as jnp
import numpy as np

import pinn

OPENING = 1e-7

plate = pinn.Box(x=(-1, 1), y=(-1, 1), name="rim")
slit = pinn.Box(x=(-2, 0), y=(-OPENING / 2, OPENING / 2), name="crack")
problem = pinn.Problem(
    plate - slit,
    fields=["w"],
    equations=[lambda w: pinn.laplacian(w)],
    conditions=[
        pinn.Dirichlet("rim", w=lambda x, y: jnp.sqrt(x + 1j * y).imag),
        pinn.Neumann("crack", w=0.0),
    ],
)
tol = 1e-5


def reference(x, y):
    """Of a crack with no opening, which differs by about the opening."""
    return {"w": np.sqrt(x + 1j * y).imag}
