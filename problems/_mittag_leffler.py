"""The Mittag-Leffler function of a negative argument, from its Laplace transform."""

import numpy as np

NODES = 32


def relaxation(alpha, rate, t):
    """E_α(−rate · t^α), by the trapezoid rule on Talbot's contour .

    Above order 1 the contour must hold the transform's poles, so rate · t^α must be small.
    """
    t = np.asarray(t, float)[..., None]
    angles = np.pi * ((2 * np.arange(NODES) + 1) / NODES - 1)
    turn = 0.6407 * angles
    z = 0.5017 * angles / np.tan(turn) - 0.6122 + 0.2645j * angles
    dz = 0.5017 * (1 / np.tan(turn) - turn / np.sin(turn) ** 2) + 0.2645j
    terms = np.exp(NODES * z) * dz / z / (1 + rate * t**alpha * (NODES * z) ** -alpha)
    return terms.sum(axis=-1).imag / NODES
