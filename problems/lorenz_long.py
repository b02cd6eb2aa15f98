"""The three parameters of the Lorenz system, from 20 units of time with 2% noise and guesses of 1.

A change of the initial state grows about 10⁸ times over that time.
"""

import functools

import numpy as np
from scipy.integrate import solve_ivp

import pinn
from pinn import d

TRUE, SPAN = {"sigma": 10.0, "rho": 28.0, "beta": 8 / 3}, 20.0


def slopes(x, y, z, sigma, rho, beta):
    return [sigma * (y - x), x * (rho - z) - y, x * y - beta * z]


def flow(starts, span, unknowns):
    """From a time to the flat states [field, start]."""

    def rates(_, states):
        return np.ravel(slopes(*states.reshape(3, -1), *unknowns))

    options = {"method": "DOP853", "dense_output": True, "rtol": 1e-12, "atol": 1e-12}
    return solve_ivp(rates, (0, span), starts, **options).sol


path, times = flow([-8.0, 7.0, 27.0], SPAN, TRUE.values()), np.linspace(0, SPAN, 1000)


def measured(seed):
    noise = np.random.default_rng(seed).normal(size=(3, len(times)))
    return path(times) + 0.02 * path(times).std(axis=1, keepdims=True) * noise


def lorenz(x, y, z, t, sigma, rho, beta):
    rates = slopes(x, y, z, sigma, rho, beta)
    return [d(field, t) - rate for field, rate in zip((x, y, z), rates, strict=True)]


def drawn(seed):
    return pinn.Problem(
        pinn.Time(t=(0, SPAN)),
        fields=["x", "y", "z"],
        equations=[lorenz],
        conditions=[pinn.Data(t=times, **dict(zip("xyz", measured(seed), strict=True)))],
        parameters={name: pinn.Unknown(1.0) for name in TRUE},
    )


problem = drawn(0)
tol = 1e-4


@functools.cache
def best_fit(legs=40):
    """By multiple shooting with SciPy, from the truth: the path, the unknowns and their errors."""
    length, values = SPAN / legs, measured(0)

    def at(vector, t, leg=None):
        leg = np.minimum(t // length, legs - 1).astype(int) if leg is None else leg
        states = flow(vector[3:], length, vector[:3])(t - leg * length)
        return states.reshape(3, legs, -1)[:, leg, np.arange(len(t))]

    # The rows are the misfits, and then the jumps at the ends of the legs.
    t = np.append(times, length * np.arange(1, legs))
    leg = np.append(np.minimum(times // length, legs - 1), np.arange(legs - 1)).astype(int)
    owners = np.tile(leg, 3)[:, None] == np.arange(legs)
    picks = np.kron(np.eye(3), np.vstack([np.zeros((len(times), legs)), np.eye(legs)[1:]]))
    vector = np.append([*TRUE.values()], path(length * np.arange(legs)))
    nudges = 1e-5 * np.eye(6).repeat([1, 1, 1, legs, legs, legs], axis=1)
    for _ in range(5):  # of Gauss–Newton
        rows = at(vector, t, leg) - np.hstack([values, vector[3:].reshape(3, legs)[:, 1:]])
        changes = [(at(vector + h, t, leg) - at(vector - h, t, leg)) / 2e-5 for h in nudges]
        changes = [own.reshape(-1, 1) for own in changes]
        by_start = np.hstack([own * owners for own in changes[3:]]) - picks
        noise = np.sqrt(np.mean(rows[:, : len(times)] ** 2, axis=1, keepdims=True))
        weights = np.where(np.arange(len(t)) < len(times), 1 / noise, 1e6).ravel()
        inverse = np.linalg.pinv(np.hstack([*changes[:3], by_start]) * weights[:, None])
        vector = vector - inverse @ (weights * rows.ravel())
    return functools.partial(at, vector), vector[:3], np.linalg.norm(inverse[:3], axis=1)


def reference(t):
    """The best fit, which differs from the truth by the noise."""
    states, unknowns, _ = best_fit()
    fields = np.hstack([states(own) for own in np.array_split(t, 1 + len(t) // 5000)])
    return dict(zip(["x", "y", "z", *TRUE], [*fields, *unknowns], strict=True))
