"""A harmonic oscillator for 135 periods, from its state in the middle of them."""

import numpy as np

import pinn
from pinn import d


def oscillator(y, t):
    return d(y, t, t) / 2 + y


problem = pinn.Problem(
    pinn.Time(t=(-300, 300)),
    fields=["y"],
    equations=[oscillator],
    conditions=[
        pinn.Point({"t": 0.0}, lambda y: y - 1),
        pinn.Point({"t": 0.0}, lambda y, t: d(y, t)),
    ],
)
tol = 1e-4


def reference(t):
    return {"y": np.cos(np.sqrt(2) * t)}
