"""Both coefficients of Burgers' equation, from 2,000 scattered values and nothing else."""

import numpy as np

import pinn
from pinn import d

NU = 0.01 / np.pi


def cole_hopf(x, t, nodes=201):
    top = bottom = 0.0
    for z in np.linspace(-14, 14, nodes):
        y = x - np.sqrt(4 * NU * t) * z
        weight = np.exp(-(z**2) - np.cos(np.pi * y) / (2 * np.pi * NU))
        top, bottom = top - np.sin(np.pi * y) * weight, bottom + weight
    return top / bottom


def burgers(u, x, t, speed, nu):
    return d(u, t) + speed * u * d(u, x) - nu * d(u, x, x)


def with_noise(share, seed=0):
    """The problem, with noise of the given share of the values' standard deviation."""
    random = np.random.default_rng(seed)
    x, t = random.uniform(-1, 1, 2000), random.uniform(0, 1, 2000)
    u = cole_hopf(x, t)
    return pinn.Problem(
        pinn.Box(x=(-1, 1)) * pinn.Time(t=(0, 1)),
        fields=["u"],
        equations=[burgers],
        conditions=[pinn.Data(x=x, t=t, u=u + share * u.std() * random.normal(size=u.shape))],
        parameters={"speed": pinn.Unknown(0.1), "nu": pinn.Unknown(0.1, bounds=(0, None))},
    )


problem = with_noise(0.0)
tol = 1e-4


def reference(x, t):
    return {"u": cole_hopf(x, t), "speed": 1.0, "nu": NU}
