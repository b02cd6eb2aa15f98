"""Van der Pol's stiff oscillator: it creeps for 800 units of time, and jumps in a thousandth."""

import numpy as np
from scipy.integrate import solve_ivp

import pinn
from pinn import d

MU, START, END = 1000.0, 2.0, 3000.0


def acceleration(y, speed):
    return MU * (1 - y**2) * speed - y


def oscillator(y, t):
    return d(y, t, t) - acceleration(y, d(y, t))


problem = pinn.Problem(pinn.Time(t=(0, END)), ["y"], [oscillator], [pinn.Initial(y=START, y_t=0.0)])
tol = 1e-5


def reference(t, refinement=1):
    """The times of the jumps must be right to a small part of their length."""
    slack = 2e-13 / refinement**2
    options = {"method": "LSODA", "dense_output": True, "rtol": slack, "atol": slack / MU}
    path = solve_ivp(lambda _, y: [y[1], acceleration(*y)], (0, END), [START, 0.0], **options).sol
    return {"y": path(np.ravel(t))[0].reshape(np.shape(t))}
