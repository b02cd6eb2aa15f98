"""Quadrature rules for the singular kernels of fractional operators, differentiable in the order.

Both operators integrate a difference g(x) − g(x + r) against a power of r. Near r = 0 the rule
interpolates the difference over its leading power, and integrates that exactly. Farther out it is
Gauss–Legendre in log r, crowded towards the end, where g itself may go as a power.
"""

import math
from typing import Any

import jax
import numpy as np

from ..core.radau import units
from ..geometry.convex import Convex
from ..geometry.rules import gauss

NEAR = 6  # nodes


def power_weights(count: int, power: Any) -> Any:
    """For (power + 1) ∫₀¹ r^power f(r) dr at Gauss's nodes; exact below degree `count`."""
    nodes, weights = gauss(count)
    moment, total = 1.0, 0.0
    for k, unit in enumerate(units(nodes, count).T):
        total = total + moment * math.sqrt(2 * k + 1) * unit * weights
        moment = moment * (power - k) / (power + k + 2)
    return total


def caputo_rule(alpha: Any, count: int) -> tuple[np.ndarray, Any]:
    """Lags and weights: the derivative at t = 1 is the sum of weight · (g(1) − g(1 − lag)).

    That is Marchaud's form, which needs no slope of g. It holds for 0 < alpha ≤ 1.
    """
    near, nodes = 1 / count, gauss(NEAR)[0]
    shares, widths = _far(count)
    lags = near ** (1 - shares)
    weights = [
        alpha * near**-alpha * power_weights(NEAR, -alpha) / nodes,
        (1 - alpha) * alpha * math.log(count) * widths * lags**-alpha,
        (1 - alpha) * np.ones(1),
    ]
    joined = alpha.__array_namespace__().concat(weights) / _gamma(2 - alpha)
    return np.r_[near * nodes, lags, 1], joined


def riesz_rule(shape: Convex, z: Any, s: Any, count: int) -> tuple[Any, Any, Any]:
    """Sites, weights and `outside`: (−Δ)ˢ g at z is outside · g(z) + Σ weight · (g(z) − g(site)).

    It sums the operator of one dimension over the lines through the point.
    """
    xp, size = z.__array_namespace__(), len(z)
    directions, angles = lines(shape, z, count)
    rays = xp.stack([directions, -directions], axis=1) / shape.half  # [line, side, axis]
    reach = shape.reach(z, rays)[..., None]
    first, second = reach[:, :1], reach[:, 1:]
    near = xp.minimum(xp.minimum(first, second) / 3, 2 * xp.sqrt(first * second) / count)
    # The two sides together are even in r, and so are interpolated in its square.
    squares, (shares, widths), span = gauss(NEAR)[0], _far(count), xp.log(reach / near)
    inner = (near + 0 * reach) * np.sqrt(squares)
    outer = near * xp.exp(span * shares)
    weights = [
        (near + 0 * reach) ** (-2 * s) * power_weights(NEAR, -s) / squares / (2 - 2 * s),
        span * widths * outer ** (-2 * s),
    ]
    sites = z + xp.concat([inner, outer], axis=-1)[..., None] * rays[:, :, None]
    factor = 4**s * s * _gamma(size / 2 + s) / _gamma(1 - s) / np.pi ** (size / 2)
    factors = factor * angles[:, None, None]
    outside = (factors * reach ** (-2 * s)).sum() / (2 * s)
    return sites.reshape(-1, size), (factors * xp.concat(weights, axis=-1)).ravel(), outside


def lines(shape: Convex, z: Any, count: int) -> tuple[Any, Any]:
    """Directions over half of the unit sphere, and their weights. Panels end at the corners."""
    xp = z.__array_namespace__()
    if shape.corners is None:
        return half_sphere(len(z), math.ceil(count / len(z)))
    arms = (shape.corners - z) * shape.half
    starts = xp.sort(xp.atan2(arms[:, 1], arms[:, 0]) % np.pi)
    widths = (xp.concat([starts[1:], starts[:1] + np.pi]) - starts)[:, None]
    nodes, weights = gauss(math.ceil(count / len(arms)) + 2)
    angles = (starts[:, None] + widths * nodes).ravel()
    return xp.stack([xp.cos(angles), xp.sin(angles)], axis=1), (widths * weights).ravel()


def half_sphere(size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A rule that is exact for even polynomials below degree 2 · count."""
    if size == 1:
        return np.ones((1, 1)), np.ones(1)
    angles = np.pi * (np.arange(count) + 0.5) / count
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    if size == 2:
        return circle, np.full(count, np.pi / count)
    nodes, weights = gauss(count)
    heights = (2 * nodes - 1).repeat(count)[:, None]
    around = np.tile(circle, (count, 1)) * np.sqrt(1 - heights**2)
    return np.hstack([around, heights]), 2 * np.pi / count * weights.repeat(count)


def _far(count: int) -> tuple[np.ndarray, np.ndarray]:
    """A rule on [0, 1] that is crowded towards 1."""
    nodes, weights = gauss(count)
    return np.sin(np.pi / 2 * nodes), np.pi / 2 * np.cos(np.pi / 2 * nodes) * weights


def _gamma(x: Any) -> Any:
    return jax.lax.exp(jax.lax.lgamma(x)) if isinstance(x, jax.Array) else math.gamma(x)
