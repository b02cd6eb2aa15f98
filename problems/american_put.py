"""The value of an option to sell at the strike price, at any time up to its expiry."""

import functools

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d

STRIKE, RATE, VOLATILITY, EXPIRY, HIGHEST = 100.0, 0.05, 0.2, 1.0, 300.0


def payoff(S):
    return jnp.maximum(STRIKE - S, 0.0)


def black_scholes(V, S, t):
    held = d(V, t) + VOLATILITY**2 / 2 * S**2 * d(V, S, S) + RATE * S * d(V, S) - RATE * V
    return jnp.minimum(-held, V - payoff(S))


problem = pinn.Problem(
    pinn.Box(S=(0, HIGHEST)) * pinn.Time(t=(0, EXPIRY)),
    fields=["V"],
    equations=[black_scholes],
    conditions=[pinn.Final(V=payoff), pinn.Dirichlet(V=payoff)],
)
tol = 1e-4


def reference(S, t, refinement=1):
    """Extrapolated from two grids, whose errors are of the second order."""
    coarse, fine = (by_differences(k * refinement)((np.sqrt(EXPIRY - t), S)) for k in (1, 2))
    return {"V": (4 * fine - coarse) / 3}


@functools.cache
def by_differences(refinement):
    """Central differences, BDF2 on steps that grow from the expiry, and policy iteration."""
    from scipy.interpolate import RegularGridInterpolator
    from scipy.linalg import solve_banded

    roots = np.linspace(0, EXPIRY**0.5, 200 * refinement + 1)
    i, steps = np.arange(3000 * refinement + 1.0), np.diff(roots**2)
    prices = i / i[-1] * HIGHEST
    gain, is_end = np.maximum(STRIKE - prices, 0), i % i[-1] == 0
    below, above = ((VOLATILITY**2 * i + sign * RATE) * i / 2 for sign in (-1, 1))
    values, is_sold = [gain], is_end | (gain > 0)
    for k, step in enumerate(steps):
        w = step / steps[k - 1] if k > 1 else 0
        known = ((1 + w) * values[-1] - w**2 / (1 + w) * values[k - 1]) / step
        middle = (1 + 2 * w) / (1 + w) / step + below + above + RATE
        while True:
            bands = np.roll(-above * ~is_sold, 1), middle, np.roll(-below * ~is_sold, -1)
            V = solve_banded((1, 1), bands, np.where(is_sold, middle * gain, known))
            is_better = (below * np.roll(V, 1) + above * np.roll(V, -1) + known) < middle * gain
            is_sold, before = is_end | is_better, is_sold
            if np.array_equal(is_sold, before):
                break
        values.append(V)
    return RegularGridInterpolator((roots, prices), np.array(values))
