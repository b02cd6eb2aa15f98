"""References for conservation laws: the exact shock tube, and a dam break along its radius."""

import numpy as np
from scipy.interpolate import RegularGridInterpolator
from scipy.optimize import brentq


def shock_tube(left, right, speeds, gamma=1.4):
    """Density, velocity and pressure on the rays x / t, as in chapter 4 of Toro's book."""

    def slowing(p, state):
        rho, _, p0 = state
        if p > p0:
            return (p - p0) * np.sqrt(2 / (rho * ((gamma + 1) * p + (gamma - 1) * p0)))
        return 2 * np.sqrt(gamma * p0 / rho) / (gamma - 1) * ((p / p0) ** (0.5 - 0.5 / gamma) - 1)

    most = 1e3 * max(left[2], right[2])
    p = brentq(lambda p: slowing(p, left) + slowing(p, right) + right[1] - left[1], 0, most)
    u = left[1] - slowing(p, left)

    def left_side(state, u, speeds):
        rho0, u0, p0 = state
        c0 = np.sqrt(gamma * p0 / rho0)
        if p > p0:
            flow = (p - p0) / (u0 - u)
            behind = [[flow / (u - u0 + flow / rho0)], [u], [p]]
            return np.where(speeds < u0 - flow / rho0, np.c_[list(state)], behind)
        c = (2 * c0 + (gamma - 1) * (u0 - speeds)) / (gamma + 1)
        c = c.clip(c0 * (p / p0) ** (0.5 - 0.5 / gamma), c0)
        rho = rho0 * (c / c0) ** (2 / (gamma - 1))
        return np.array([rho, u0 + 2 * (c0 - c) / (gamma - 1), rho * c**2 / gamma])

    mirror = np.array([1, -1, 1])
    beyond = mirror[:, None] * left_side(mirror * right, -u, -speeds)
    return np.where(speeds < u, left_side(left, u, speeds), beyond)


def radial_dam_break(depth, radius, duration, g, cells=4000):
    """Depth and outward velocity as a function of (t, r), by the central scheme of Kurganov and
    Tadmor (2000) on rings, with Heun's steps. `depth` is a function of r.
    """
    edges, width = np.linspace(0, radius, cells + 1, retstep=True)
    r = (edges[1:] + edges[:-1]) / 2

    def rates(state):
        padded = np.hstack([state[:, 1::-1] * [[1], [-1]], state, state[:, [-1, -1]]])
        a, b = np.diff(padded)[:, :-1], np.diff(padded)[:, 1:]
        half = np.where(a * b > 0, a * b / (a + b + 1e-300), 0)
        sides = (padded[:, 1:-1] + half)[:, :-1], (padded[:, 1:-1] - half)[:, 1:]
        speed = np.maximum(*(np.abs(q / h) + np.sqrt(g * h) for h, q in sides))
        flux = sum(np.array([q, q * q / h + g * h * h / 2]) for h, q in sides)
        flux = edges * (flux - speed * (sides[1] - sides[0])) / 2
        return (np.array([0 * r, g * state[0] ** 2 / 2]) - np.diff(flux) / width) / r

    state = np.array([depth(r), 0 * r], float)
    count = int(3 * duration * np.sqrt(g * state[0].max()) / width)
    history, step = [state], duration / count
    for _ in range(count):
        trial = state + step * rates(state)
        history.append(state := (state + trial + step * rates(trial)) / 2)
    h, q = np.moveaxis(history, 1, 0)
    axes = np.linspace(0, duration, count + 1), r
    return RegularGridInterpolator(axes, np.stack([h, q / h], -1), "linear", False, None)
