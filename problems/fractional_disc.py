"""The mean time in which a Lévy flight leaves a disc, which is known from Getoor (1961)."""

import math

import numpy as np

import pinn
from pinn import fractional_laplacian

S = 0.4


def exit_time(u):
    return fractional_laplacian(u, S) - 1


problem = pinn.Problem(pinn.Ball(x=0, y=0, radius=1), ["u"], [exit_time], [pinn.Dirichlet(u=0.0)])
tol = 1e-4


def reference(x, y):
    return {"u": np.maximum(1 - x**2 - y**2, 0) ** S / (4**S * math.gamma(1 + S) ** 2)}
