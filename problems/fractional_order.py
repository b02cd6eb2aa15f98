"""The order and the rate of a fractional relaxation, from 60 samples."""

import numpy as np
from scipy.special import rgamma

import pinn
from pinn import caputo

TRUE = {"alpha": 0.7, "rate": 2.0}


def reference(t):
    """The Mittag-Leffler function, by its series."""
    z, terms = -TRUE["rate"] * t ** TRUE["alpha"], rgamma(TRUE["alpha"] * np.arange(100) + 1)
    return {"u": np.polynomial.polynomial.polyval(z, terms)} | TRUE


def relaxing(u, t, alpha, rate):
    return caputo(u, t, alpha) + rate * u


times = np.linspace(0.05, 3, 60)
problem = pinn.Problem(
    pinn.Time(t=(0, 3)),
    fields=["u"],
    equations=[relaxing],
    conditions=[pinn.Initial(u=1.0), pinn.Data(t=times, u=reference(times)["u"])],
    parameters={"alpha": pinn.Unknown(0.4), "rate": pinn.Unknown(1.0)},
)
tol = 1e-5
