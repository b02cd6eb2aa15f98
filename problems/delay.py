"""Delayed negative feedback from a constant past. The derivative of order n + 1 jumps at t = n."""

import math

import numpy as np

import pinn
from pinn import at, d

END = 5


def delay(u, t):
    return d(u, t) + at(u, t=t - 1)


problem = pinn.Problem(pinn.Time(t=(0, END)), ["u"], [delay], [pinn.History(u=1.0)])
tol = 1e-5


def reference(t):
    """By the method of steps: each unit of time adds a term."""
    terms = ((-np.maximum(t - n + 1, 0)) ** n / math.factorial(n) for n in range(END + 1))
    return {"u": sum(terms)}
