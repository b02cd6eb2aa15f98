"""Steady flow in a square cavity under a rigid lid, at Reynolds number 400."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import div, grad, laplacian


def momentum(u, v, p, nu):
    velocity = jnp.array([u, v])
    return grad(velocity) @ velocity + grad(p) - nu * laplacian(velocity)


def continuity(u, v):
    return div([u, v])


def cavity(reynolds):
    return pinn.Problem(
        pinn.Box(x=(0, 1), y=(0, 1)),
        fields=["u", "v", "p"],
        equations=[momentum, continuity],
        conditions=[
            pinn.Dirichlet("y_max", u=1.0, v=0.0),
            pinn.Dirichlet(["x_min", "x_max", "y_min"], u=0.0, v=0.0),
        ],
        parameters={"nu": 1 / reynolds},
    )


problem, tol = cavity(400), 1e-3


def reference(x, y, refinement=1, reynolds=400):
    """The velocity jumps at the lid's corners, where the pressure grows as 1 / r."""
    from problems import _vessels

    return _vessels.cavity(np.ones_like, 1 / reynolds, refinement)(x, y)


def checks(solution):
    """The centre lines of Ghia, Ghia and Shin, J. Comput. Phys. 48 (1982), good to about 0.01.

    Their v at x = 0.9063 is out of line with its neighbours, and is left out.
    """
    y = [0.0547, 0.1016, 0.1719, 0.2813, 0.4531, 0.6172, 0.7344, 0.8516, 0.9531, 0.9766]
    u = [
        -0.08186,
        -0.14612,
        -0.24299,
        -0.32726,
        -0.17119,
        0.02135,
        0.16256,
        0.29093,
        0.55892,
        0.75837,
    ]
    x = [0.0625, 0.0938, 0.1563, 0.2266, 0.5, 0.8047, 0.8594, 0.9453, 0.9688]
    v = [0.1836, 0.22965, 0.28124, 0.30203, 0.05186, -0.38598, -0.44993, -0.22847, -0.12146]
    return {
        "u at x = 0.5": (solution(x=0.5, y=np.array(y))["u"], np.array(u)),
        "v at y = 0.5": (solution(x=np.array(x), y=0.5)["v"], np.array(v)),
    }
