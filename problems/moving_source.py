"""A narrow torch crosses an insulated steel plate on a curve, in metres, seconds and kelvin.

The Péclet number on the plate's width is about 20.
"""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d, laplacian

WIDTH, THICKNESS, CONDUCTIVITY, CAPACITY = 0.1, 0.002, 45.0, 7850 * 470.0
START, POWER, SIGMA, END = 300.0, 200.0, 0.02 * WIDTH, 40.0


def torch(t):
    return WIDTH * (0.15 + 0.7 * t / END), WIDTH * (0.2 + 0.6 * (t / END) ** 2)


def heat(T, x, y, t):
    across, up = torch(t)
    spot = jnp.exp(-((x - across) ** 2 + (y - up) ** 2) / (2 * SIGMA**2)) / (2 * jnp.pi * SIGMA**2)
    return CAPACITY * d(T, t) - CONDUCTIVITY * laplacian(T) - POWER / THICKNESS * spot


problem = pinn.Problem(
    pinn.Box(x=(0, WIDTH), y=(0, WIDTH)) * pinn.Time(t=(0, END)),
    fields=["T"],
    equations=[heat],
    conditions=[pinn.Initial(T=START), pinn.Neumann(T=0.0)],
)
tol = 1e-4


def reference(x, y, t, refinement=1):
    """The heat of each earlier moment is a Gaussian that has spread, with images in the edges.

    The moments are summed by Gauss's rule in the logarithm of that Gaussian's variance.
    """
    spreading, shifts = 2 * CONDUCTIVITY / CAPACITY, np.arange(-refinement, refinement + 1)

    def mirrored(along, centre, variance):
        images = (2 * WIDTH * shift + side * centre for shift in shifts for side in (1, -1))
        return sum(np.exp(-((along - image) ** 2) / (2 * variance)) for image in images)

    span, total = np.log1p(spreading * t / SIGMA**2), 0.0
    for node, weight in zip(*np.polynomial.legendre.leggauss(32 * refinement), strict=True):
        variance = SIGMA**2 * np.exp(span * (node + 1) / 2)
        across, up = torch(t - (variance - SIGMA**2) / spreading)
        total += weight * span / 2 * mirrored(x, across, variance) * mirrored(y, up, variance)
    return {"T": START + POWER / (4 * np.pi * CONDUCTIVITY * THICKNESS) * total}
