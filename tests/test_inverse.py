"""Unknowns from data, against classical least squares."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from cases import solve

import pinn
from pinn import d

TIMES = np.linspace(0, 4, 40)
NOISE = 0.03 * np.random.default_rng(0).normal(size=40)


def cooling(t, start, rate, ambient):
    return ambient + (start - ambient) * np.exp(-rate * t)


def problem_of(values, noise=None, rate=100.0):
    return pinn.Problem(
        pinn.Time(t=(0, 4)),
        fields=["u"],
        equations=lambda u, t, rate, ambient: d(u, t) + rate * (u - ambient),
        conditions=pinn.Data(t=TIMES, u=values, noise=noise),
        parameters={"rate": pinn.Unknown(rate, bounds=(0, None)), "ambient": pinn.Unknown(0.0)},
    )


def test_clean_data_give_the_unknowns_from_a_guess_100_times_off():
    solution = solve(problem_of(cooling(TIMES, 3, 1, 2)), tol=1e-6)
    assert solution.converged
    assert solution.parameters == pytest.approx({"rate": 1, "ambient": 2}, rel=1e-6)


@pytest.mark.parametrize("noise", [None, 0.03, 0.03 * np.linspace(0.5, 2, 40)])
def test_values_and_error_bars_are_those_of_classical_least_squares(noise):
    values = cooling(TIMES, 3, 1, 2) + NOISE * (1 if noise is None else noise / 0.03)
    stated = {} if noise is None else {"sigma": noise * np.ones(40), "absolute_sigma": True}
    best, covariance = scipy.optimize.curve_fit(cooling, TIMES, values, (3, 1, 2), **stated)
    bars = np.sqrt(np.diag(covariance))
    solution = solve(problem_of(values, noise, rate=3.0))
    assert solution.converged
    assert list(solution.parameters.values()) == pytest.approx(best[1:], rel=2e-4)
    assert list(solution.standard_errors.values()) == pytest.approx(bars[1:], rel=0.03)
    correlation = covariance[1, 2] / bars[1] / bars[2]
    assert solution.correlations["rate", "ambient"] == pytest.approx(correlation, abs=0.01)
    assert solution._band_map(np.zeros((1, 1)))[0, 0] == pytest.approx(bars[0], rel=0.3)


def test_data_that_the_equation_cannot_describe_are_not_called_converged():
    with pytest.warns(pinn.ConvergenceWarning, match="do not describe the data"):
        solution = solve(problem_of(cooling(TIMES, 3, 1, 2) + 0.1 * np.sin(4 * TIMES), rate=1.0))
    assert solution.status == "misfit"


def test_understated_noise_warns():
    with pytest.warns(pinn.ProblemWarning, match="times the stated noise"):
        solve(problem_of(cooling(TIMES, 3, 1, 2) + NOISE / 3, noise=0.002, rate=1.0))


def test_unknowns_that_enter_only_as_a_product_are_named():
    problem = pinn.Problem(
        pinn.Time(t=(0, 4)),
        fields=["u"],
        equations=lambda u, t, a, b, c: d(u, t) + a * b * (u - c),
        conditions=pinn.Data(t=TIMES, u=cooling(TIMES, 3, 1, 2)),
        parameters={"a": pinn.Unknown(1.0), "b": pinn.Unknown(2.0), "c": pinn.Unknown(1.0)},
    )
    with pytest.warns(pinn.ConvergenceWarning, match="cannot tell a and b apart"):
        solution = solve(problem)
    found = solution.parameters
    assert set(solution.undetermined) == {"a", "b"} and solution.standard_errors["a"] == np.inf
    assert (found["a"] * found["b"], found["c"]) == pytest.approx((1, 2), rel=1e-4)


def test_a_penalty_picks_among_the_solutions_without_bending_the_equation():
    """The gentlest push that moves a mass by one, from rest to rest, is 6 − 12t."""
    problem = pinn.Problem(
        pinn.Time(t=(0, 1)),
        fields=["u", "push"],
        equations=lambda u, push, t: d(u, t, t) - push,
        conditions=[
            pinn.Initial(u=0.0, u_t=0.0),
            pinn.Final(u=1.0, u_t=0.0),
            pinn.Penalty(lambda push: push),
        ],
    )
    solution, times = solve(problem, tol=1e-2, max_steps=150), jnp.linspace(0, 1, 50)
    assert np.std(solution(t=times)["push"] - (6 - 12 * times)) < 1e-2 * 3.5
