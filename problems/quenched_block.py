"""A hot steel block is dropped into oil, in metres, seconds and kelvin.

The Biot numbers on its half-sides are 2.5, 2 and 1.5.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import erfc, erfcx

import pinn
from pinn import d, dn, laplacian

SIDES, CONDUCTIVITY, CAPACITY = (0.1, 0.08, 0.06), 30.0, 7850 * 600.0
START, OIL, TRANSFER = 1100.0, 320.0, 1500.0


def heat(T, t):
    return CAPACITY * d(T, t) - CONDUCTIVITY * laplacian(T)


def convection(T):
    return CONDUCTIVITY * dn(T) + TRANSFER * (T - OIL)


problem = pinn.Problem(
    pinn.Box(x=(0, SIDES[0]), y=(0, SIDES[1]), z=(0, SIDES[2])) * pinn.Time(t=(0, 240)),
    fields=["T"],
    equations=[heat],
    conditions=[
        pinn.Initial(T=START),
        pinn.Boundary([f"{axis}_{end}" for axis in "xyz" for end in ("min", "max")], convection),
    ],
)
tol = 1e-4


def slab(along, t, half, refinement):
    """The share of its heat that a slab keeps: two half-spaces at first, and then its modes."""
    biot, offset = TRANSFER * half / CONDUCTIVITY, along / half - 1
    fourier = np.maximum(CONDUCTIVITY / CAPACITY * t / half**2, 1e-300)
    early, late = 1.0, 0.0
    for depth in ((1 + side * offset) / np.sqrt(4 * fourier) for side in (1, -1)):
        early -= erfc(depth) - np.exp(-(depth**2)) * erfcx(depth + biot * np.sqrt(fourier))
    for n in range(16 * refinement):
        k = brentq(lambda k: k * np.sin(k) - biot * np.cos(k), n * np.pi, (n + 0.5) * np.pi)
        size = 4 * np.sin(k) / (2 * k + np.sin(2 * k))
        late += size * np.cos(k * offset) * np.exp(-(k**2) * fourier)
    return np.where(fourier < 0.02 / refinement, early, late)


def reference(x, y, z, t, refinement=1):
    a, b, c = (slab(s, t, side / 2, refinement) for s, side in zip((x, y, z), SIDES, strict=True))
    return {"T": OIL + (START - OIL) * a * b * c}
