"""A rod at 300 K whose ends are suddenly held at 400 K, so the data jump at two corners."""

import numpy as np
from scipy.special import erfc

import pinn
from pinn import d

LENGTH, ALPHA = 0.05, 1e-5


def heat(T, x, t, alpha):
    return d(T, t) - alpha * d(T, x, x)


problem = pinn.Problem(
    pinn.Box(x=(0, LENGTH)) * pinn.Time(t=(0, 60)),
    fields=["T"],
    equations=[heat],
    conditions=[pinn.Initial(T=300.0), pinn.Dirichlet(T=400.0)],
    parameters={"alpha": ALPHA},
)
tol = 1e-3


def reference(x, t):
    """By images, which converge fastest at short times."""
    depth = np.sqrt(4 * ALPHA * np.maximum(t, 1e-300))
    images = (
        (-1) ** n * (erfc((n * LENGTH + x) / depth) + erfc(((n + 1) * LENGTH - x) / depth))
        for n in range(8)
    )
    return {"T": 300 + 100 * sum(images)}


def scored(x, t):
    """Where the error is measured: after the first second."""
    return t > 1
