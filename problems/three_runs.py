"""A steel's diffusivity from three runs on rods of different lengths, in SI units.

One cools from a hump, one is heated through its end, and one has its end ramped. Each has three
thermocouples with a noise of their own. The guess is eight times too large.
"""

import functools

import jax.numpy as jnp
import numpy as np
from scipy.optimize import least_squares

import pinn
from pinn import d

TRUE, N = 1.2e-5, np.arange(1, 400)[:, None]


def cooled(a, x, t):
    return 20 + 60 * np.exp(-a * (np.pi / 0.1) ** 2 * t) * np.sin(np.pi * x / 0.1)


def heated(a, x, t):
    k = (N - 0.5) * np.pi / 0.05
    return 20 + 900 * (0.05 - x - (40 / k**2 * np.cos(k * x) * np.exp(-a * k**2 * t)).sum(axis=0))


def ramped(a, x, t):
    k = N * np.pi / 0.2
    lags = 10 / (a * k**3) * (1 - np.exp(-a * k**2 * t)) * np.sin(k * x)
    return 20 + 0.05 * (t * (1 - x / 0.2) - lags.sum(axis=0))


HUMP = pinn.Initial(T=lambda x: 20 + 60 * jnp.sin(jnp.pi * x / 0.1))
COLD, FAR_END = pinn.Initial(T=20.0), pinn.Dirichlet("x_max", T=20.0)
# The series, the length, the span, the noise and the conditions.
RUNS = [
    (cooled, 0.1, 200.0, 0.3, [HUMP, pinn.Dirichlet(T=20.0)]),
    (heated, 0.05, 60.0, 0.1, [COLD, pinn.Neumann("x_min", T=900.0), FAR_END]),
    (ramped, 0.2, 1500.0, 0.2, [COLD, pinn.Dirichlet("x_min", T=lambda t: 20 + 0.05 * t), FAR_END]),
]
problem, records, random = [], [], np.random.default_rng(0)
for series, length, span, noise, conditions in RUNS:
    x, t = map(
        np.ravel, np.meshgrid(length * np.r_[0.2, 0.5, 0.8], span * np.linspace(0.05, 1, 15))
    )
    values = series(TRUE, x, t) + noise * random.normal(size=len(x))
    records.append((series, x, t, values, noise))
    problem.append(
        pinn.Problem(
            pinn.Box(x=(0, length)) * pinn.Time(t=(0, span)),
            fields=["T"],
            equations=[lambda T, x, t, a: d(T, t) - a * d(T, x, x)],
            conditions=[*conditions, pinn.Data(x=x, t=t, T=values, noise=noise)],
            parameters={"a": pinn.Unknown(1e-4)},
        )
    )
tol = 1e-4


@functools.cache
def best_fit():
    """By SciPy, from the truth: the diffusivity and its standard error."""

    def misfits(ratio):
        return np.hstack([(f(TRUE * ratio, x, t) - v) / noise for f, x, t, v, noise in records])

    found = least_squares(misfits, 1.0, "3-point", gtol=1e-12)
    return TRUE * found.x[0], TRUE / np.linalg.norm(found.jac)


def reference(x, t):
    """The first run at the best fit, which differs from the truth by the noise."""
    return {"T": cooled(best_fit()[0], x, t), "a": best_fit()[0]}


def checks(solution):
    return {"standard error": (solution.standard_errors["a"], best_fit()[1])}
