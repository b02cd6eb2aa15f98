"""Convection and diffusion of a uniform source at Péclet number 1e6, between cold walls.

The layer at the outflow is 1e-6 thick, and those along the sides are 1e-3.
"""

import numpy as np
from scipy.special import erfc

import pinn
from pinn import d, laplacian

PECLET = 1e6

problem = pinn.Problem(
    pinn.Box(x=(0, 1), y=(0, 1)),
    fields=["u"],
    equations=[lambda u, x: d(u, x) - laplacian(u) / PECLET - 1],
    conditions=[pinn.Dirichlet(u=0.0)],
)
tol = 1e-4


def reference(x, y):
    """The matched expansion, whose error is of order 1 / PECLET everywhere."""

    def side(distance):
        z = distance * np.sqrt(PECLET / (4 * x))
        return (1 + 2 * z**2) * erfc(z) - 2 * z * np.exp(-(z**2)) / np.sqrt(np.pi)

    return {"u": -x * (1 - side(y) - side(1 - y)) * np.expm1(PECLET * (x - 1))}


def checks(solution):
    """Inside the layers, which a uniform grid misses."""
    depths = np.geomspace(0.03, 10, 20)
    x, y = 1 - depths / PECLET, depths / np.sqrt(PECLET)
    places = {"outflow layer": (x, 0.5), "side layer": (0.5, y), "corner": (x, y)}
    return {
        name: (solution(x=x, y=y)["u"], reference(x, y)["u"]) for name, (x, y) in places.items()
    }
