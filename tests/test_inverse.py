"""Unknowns from data, against classical least squares."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from cases import solve

import pinn
from pinn import d
from pinn.system.setup import set_up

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


@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_unknowns_that_enter_only_as_a_product_are_named(noise):
    problem = pinn.Problem(
        pinn.Time(t=(0, 4)),
        fields=["u"],
        equations=lambda u, t, a, b, c: d(u, t) + a * b * (u - c),
        conditions=pinn.Data(t=TIMES, u=cooling(TIMES, 3, 1, 2) + noise * NOISE),
        parameters={"a": pinn.Unknown(1.0), "b": pinn.Unknown(2.0), "c": pinn.Unknown(1.0)},
    )
    with pytest.warns(pinn.ConvergenceWarning, match="cannot tell a and b apart"):
        solution = solve(problem)
    found = solution.parameters
    assert set(solution.undetermined) == {"a", "b"} and solution.standard_errors["a"] == np.inf
    assert (found["a"] * found["b"], found["c"]) == pytest.approx((1, 2), rel=1e-4 + noise / 10)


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
    solution, times = solve(problem, network=pinn.nn.MLP(6, 1), tol=1e-2), jnp.linspace(0, 1, 50)
    assert np.std(solution(t=times)["push"] - (6 - 12 * times)) < 1e-2 * 3.5


def test_each_entry_of_an_array_is_judged_by_its_own_size():
    problem = pinn.Problem(
        pinn.Time(t=(0, 4)),
        fields=["u"],
        equations=lambda u, t, k: d(u, t) + k[1] * k[2] * (u - k[0] / 1e5),
        conditions=pinn.Data(t=TIMES, u=cooling(TIMES, 3, 1, 2)),
        parameters={"k": pinn.Unknown([1e5, 1.0, 3.0])},
    )
    with pytest.warns(pinn.ConvergenceWarning, match="cannot tell k apart"):
        assert solve(problem).status == "undetermined"


def test_an_unknown_that_is_zero_converges():
    solution = solve(problem_of(cooling(TIMES, 3, 1, 0), rate=100.0), tol=1e-7)
    assert solution.converged and abs(solution.parameters["ambient"]) < 1e-7


def test_an_unknown_on_its_bound_warns():
    usual = problem_of(cooling(TIMES, 3, 1, 2) + NOISE, noise=0.03)
    parameters = usual.parameters | {"rate": pinn.Unknown(0.5, bounds=(0, 0.9))}
    problem = pinn.Problem(
        usual.domain, usual.fields, usual.equations, usual.conditions, parameters
    )
    with (
        pytest.warns(pinn.ProblemWarning, match="rate has ended on its bound, 0.9"),
        pytest.warns(pinn.ConvergenceWarning),
    ):
        solve(problem, tol=1e-2, max_steps=30)


def test_sets_of_data_count_by_their_noise():
    noise = np.where(np.arange(40) % 2, 3e-4, 0.03)
    values = cooling(TIMES, 3, 1, 2) + NOISE / 0.03 * noise
    best, covariance = scipy.optimize.curve_fit(cooling, TIMES, values, (3, 1, 2), noise, True)
    usual = problem_of(values, rate=3.0)
    sets = [pinn.Data(t=TIMES[k::2], u=values[k::2], noise=noise[k]) for k in (0, 1)]
    solution = solve(pinn.Problem(usual.domain, "u", usual.equations, sets, usual.parameters))
    assert solution.parameters["rate"] == pytest.approx(best[1], rel=1e-4)
    assert solution.standard_errors["rate"] == pytest.approx(covariance[1, 1] ** 0.5, rel=0.05)


def test_one_value_among_thousands_of_rows_fixes_its_field():
    xs = np.linspace(0, 1, 3000)
    tap = np.where(np.arange(3000) == 1, 5e-6, np.nan)
    problem = pinn.Problem(
        pinn.Box(x=(0, 1)),
        fields=["u", "p"],
        equations=lambda u, p, x: [d(u, x, x) - 2, 1e6 * d(p, x) - u],
        conditions=pinn.Data(x=xs, u=xs**2, p=tap),
    )
    setup = set_up(problem, None, "float64")
    assert setup.scales.offset[1] == pytest.approx(5e-6) and not setup.structure.free_parts
