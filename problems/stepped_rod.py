"""Both ends of a rod jump at the start. It settles in a second, and is followed for a minute."""

import numpy as np
from scipy.special import erfc

import pinn
from pinn import d

START, LEFT, RIGHT = 50.0, 70.0, 40.0


def heat(T, x, t):
    return d(T, t) - d(T, x, x)


problem = pinn.Problem(
    pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 60)),
    fields=["T"],
    equations=[heat],
    conditions=[
        pinn.Initial(T=START),
        pinn.Dirichlet("x_min", T=LEFT),
        pinn.Dirichlet("x_max", T=RIGHT),
    ],
)
tol = 1e-5


def reference(x, t, refinement=1):
    """By images, which converge at short times too."""
    depth = np.sqrt(4 * np.maximum(t, 1e-300))

    def step(distance):
        return sum(
            erfc((2 * n + distance) / depth) - erfc((2 * n + 2 - distance) / depth)
            for n in range(40 * refinement)
        )

    return {"T": START + (LEFT - START) * step(x) + (RIGHT - START) * step(1 - x)}
