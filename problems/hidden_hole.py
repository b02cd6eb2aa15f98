"""Where a cold pipe lies inside a heated disc, and how wide it is, from 48 temperatures on the rim.

The data, with a noise of 0.005, come from a series of harmonic functions.
"""

import functools

import numpy as np
from scipy.optimize import least_squares

import pinn
from pinn import laplacian

TRUE, NOISE, TERMS = {"a": 0.35, "b": -0.2, "r": 0.25}, 0.005, 40
rim = np.exp(2j * np.pi * (np.arange(48) + 0.5) / 48)


def temperature(z, a, b, r):
    """Multipoles about the pipe and powers about the centre, fitted to both conditions."""
    n, circle = np.arange(1, TERMS + 1), np.exp(2j * np.pi * np.arange(8 * TERMS) / (8 * TERMS))

    def terms(z):
        """The real parts of the first are harmonic, and of the second, their radial slopes."""
        z, w = z[:, None], z[:, None] - complex(a, b)
        values, slopes = (
            np.hstack([z**n, (r / w) ** n]),
            np.hstack([n * z**n, -n * z / w * (r / w) ** n]),
        )
        return (
            np.hstack([z**0, np.log(w), values, 1j * values]).real,
            np.hstack([0 * z, z / w, slopes, 1j * slopes]).real,
        )

    rows = np.vstack([terms(complex(a, b) + r * circle)[0], terms(circle)[1]])
    return terms(z)[0] @ np.linalg.lstsq(rows, np.repeat([0.0, 1.0], len(circle)))[0]


measured = temperature(rim, **TRUE) + NOISE * np.random.default_rng(0).normal(size=len(rim))

problem = pinn.Problem(
    pinn.Ball(x=0, y=0, name="rim") - pinn.Ball(x="a", y="b", radius="r", name="pipe"),
    fields=["T"],
    equations=[lambda T: laplacian(T)],
    conditions=[
        pinn.Neumann("rim", T=1.0),
        pinn.Dirichlet("pipe", T=0.0),
        pinn.Data(x=rim.real, y=rim.imag, T=measured),
    ],
    parameters={"a": pinn.Unknown(0.0), "b": pinn.Unknown(0.0), "r": pinn.Unknown(0.1)},
)
tol = 1e-4


@functools.cache
def best_fit():
    """By SciPy, from the truth: the sizes and their covariance."""
    found = least_squares(
        lambda p: temperature(rim, *p) - measured, [*TRUE.values()], "3-point", gtol=1e-14
    )
    return found.x, 2 * found.cost / (len(rim) - 3) * np.linalg.inv(found.jac.T @ found.jac)


def scored(x, y):
    a, b, r = best_fit()[0]
    return np.hypot(x - a, y - b) > 1.001 * r


def reference(x, y):
    """The best fit, which differs from the truth by the noise."""
    sizes = best_fit()[0]
    return {"T": temperature(x + 1j * y, *sizes), **dict(zip(TRUE, sizes, strict=True))}


def checks(solution):
    pairs = zip(TRUE, np.sqrt(np.diag(best_fit()[1])), strict=True)
    return {f"standard error of {n}": (solution.standard_errors[n], error) for n, error in pairs}
