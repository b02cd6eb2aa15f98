"""The shapes, coefficients and data that the statements and their references share.

They are those of PINNacle's code (github.com/i207M/PINNacle, commit 6f8d69c, MIT licence).
"""

import functools
import pathlib

import numpy as np

SEED = 20220722  # of the benchmark's generators
NOISE = 0.1  # of the observations in the inverse cases

# Each is a centre and a radius.
FOUR_DISCS = [(x, y, 0.1) for x in (-0.3, 0.3) for y in (-0.3, 0.3)]
UNEVEN_DISCS = [(0.5, 0.5, 0.2), (0.4, -0.4, 0.4), (-0.2, -0.7, 0.1), (-0.6, 0.5, 0.3)]
BALLS = [(0.4, 0.3, 0.6, 0.2), (0.6, 0.7, 0.6, 0.2), (0.2, 0.8, 0.7, 0.1), (0.6, 0.2, 0.3, 0.1)]
HOT_PIPES = [(x, y, 1.0) for x in (-4, 4) for y in (-9, -3, 3, 9)]
HOT_PIPES += [(0, y, 1.0) for y in (-6, 0, 6)]
COLD_PIPES = [(x, y, 0.4) for x in (-3.2, 3.2) for y in (-6, 0, 6)]


@functools.cache
def _burgers_weights():
    random = np.random.RandomState(SEED)
    return random.standard_normal((2, 2, 4, 4)), random.standard_normal(2)


def burgers_start(x, y, component, xp=np):
    """A random series of sines and cosines, over its largest value, and a random mean."""
    weights, means = _burgers_weights()
    sines, cosines = weights[component].reshape(2, 16)
    i, j = np.divmod(np.arange(16), 4)
    phase = 2 * np.pi * (i * xp.asarray(x)[..., None] + j * xp.asarray(y)[..., None])
    return 2 * (xp.sin(phase) @ sines + xp.cos(phase) @ cosines) / 8.151189462 + means[component]


@functools.cache
def phases():
    """Where a Gaussian random field is positive. Entry i, j is at x = j/255, y = i/255."""
    real, imaginary = np.random.RandomState(SEED).standard_normal((2, 256, 256))
    k = np.fft.fftfreq(256, 1 / 256)
    squares = k[:, None] ** 2 + k**2
    squares[0, 0] = np.inf
    return np.fft.ifft2((real + 1j * imaginary) / squares).real > 0


def cell_tables(folder):
    """Of Poisson2d-MS, by cell: the conductivity, the level of the source and its amplitude."""
    sources = np.loadtxt(pathlib.Path(folder, "poisson_f_coef.dat")).reshape(5, 5, 4)
    return np.loadtxt(pathlib.Path(folder, "poisson_a_coef.dat")), sources[..., 0], sources[..., 3]


def probes(folder):
    """The x, y and t at which HInv is observed."""
    return np.loadtxt(pathlib.Path(folder, "heatinv_points.dat")).T
