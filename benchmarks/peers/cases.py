"""The three problems as every solver is scored on them. NumPy only, as the peers import it."""

import numpy as np

NU, RE = 0.01 / np.pi, 20.0
DECAY = RE / 2 - np.sqrt(RE**2 / 4 + 4 * np.pi**2)

BOXES = {
    "poisson": [(0.0, 1.0), (0.0, 1.0)],
    "kovasznay": [(-0.5, 1.0), (-0.5, 1.5)],
    "burgers": [(-1.0, 1.0), (0.0, 1.0)],  # x, then t
}
TARGETS = {"poisson": 1e-5, "kovasznay": 1e-4, "burgers": 1e-3}  # relative L2 errors
CAPS = {"poisson": 60.0, "kovasznay": 90.0, "burgers": 240.0}  # seconds, for any run


def poisson_source(x, y, xp=np):
    """f in −Δu = f."""
    return 2 * np.pi**2 * xp.sin(np.pi * x) * xp.sin(np.pi * y)


def poisson(x, y):
    return [np.sin(np.pi * x) * np.sin(np.pi * y)]


def kovasznay(x, y, xp=np):
    """u, v and p. Every solver is given all three on the whole boundary."""
    wake = xp.exp(DECAY * x)
    return [
        1 - wake * xp.cos(2 * np.pi * y),
        DECAY / (2 * np.pi) * wake * xp.sin(2 * np.pi * y),
        (1 - wake**2) / 2,
    ]


def burgers(x, t):
    """By the Cole–Hopf transformation."""
    z = np.linspace(-14, 14, 201)[:, None]
    y = x - np.sqrt(4 * NU * t) * z
    weights = np.exp(-(z**2) - np.cos(np.pi * y) / (2 * np.pi * NU))
    return [-(np.sin(np.pi * y) * weights).sum(axis=0) / weights.sum(axis=0)]


def scoring_set(case):
    """Points [n, 2] and exact values [n, field]: a Fibonacci lattice, to catch thin layers."""
    count, stride = 10946, 6765
    unit = (np.arange(count)[:, None] * [1, stride] % count + 0.5) / count
    lower, upper = np.transpose(BOXES[case])
    points = lower + unit * (upper - lower)
    exact = {"poisson": poisson, "kovasznay": kovasznay, "burgers": burgers}[case]
    return points, np.stack(exact(*points.T), axis=-1)
