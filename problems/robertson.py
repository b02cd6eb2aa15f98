"""Robertson's stiff kinetics: three reactions whose rates span nine decades."""

import numpy as np
from scipy.integrate import solve_ivp

import pinn
from pinn import d

K1, K2, K3, END = 0.04, 3e7, 1e4, 1e5


def rates(a, b, c):
    return [K3 * b * c - K1 * a, K1 * a - K2 * b**2 - K3 * b * c, K2 * b**2]


def kinetics(a, b, c, t):
    return [d(y, t) - rate for y, rate in zip((a, b, c), rates(a, b, c), strict=True)]


problem = pinn.Problem(
    pinn.Time(t=(0, END)), ["a", "b", "c"], [kinetics], [pinn.Initial(a=1.0, b=0.0, c=0.0)]
)
tol = 1e-5


def reference(t, refinement=1):
    slack = 1e-11 / refinement**2
    options = {"method": "LSODA", "dense_output": True, "rtol": slack, "atol": 1e-8 * slack}
    path = solve_ivp(lambda _, y: rates(*y), (0, END), [1.0, 0.0, 0.0], **options).sol
    return dict(zip("abc", path(np.ravel(t)).reshape(3, *np.shape(t)), strict=True))
