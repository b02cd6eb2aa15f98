"""Unknowns and data over long times, against SciPy's least squares."""

import jax.numpy as jnp
import numpy as np
import pytest
from cases import compilations
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import pinn
from pinn import Data, Initial, Problem, Time, Unknown, d
from pinn.core.precision import precision
from pinn.local import loop
from pinn.local.limits import Unsuited
from pinn.local.planning import plans
from pinn.system.setup import set_up
from problems import lorenz_long


def solved(problem, **options):
    solution = pinn.solve(problem, progress=False, **options)
    assert solution.converged and solution.stats["space"] == "local"
    return solution


def noisy(values, noise, seed=0):
    return values + noise * np.random.default_rng(seed).normal(size=np.shape(values))


def best_fit(model, values, true, noise=None):
    """The values and their standard errors."""
    found = least_squares(lambda p: model(*p) - values, true, "3-point", x_scale=np.abs(true))
    noise = noise or np.sqrt(2 * found.cost / (len(values) - len(true)))
    return found.x, noise * np.linalg.norm(np.linalg.pinv(found.jac * true), axis=1) * np.abs(true)


def assert_agrees(solution, best, errors):
    count = len(solution.parameters)
    gaps = (list(solution.parameters.values()) - best[:count]) / errors[:count]
    assert np.abs(gaps).max() < 0.02
    assert list(solution.standard_errors.values()) == pytest.approx(errors[:count], rel=0.01)


def ringing(t, c, k, top, phase):
    return top * np.exp(-c * t / 2) * np.cos(np.sqrt(k - c**2 / 4) * t + phase)


def spring(times, values, *conditions, noise=None, **parameters):
    return Problem(
        Time(t=(0, times[-1])),
        "u",
        lambda u, t, c, k: d(u, t, t) + c * d(u, t) + k * u,
        [Data(t=times, u=values, noise=noise), *conditions],
        {"c": Unknown(1.0), "k": Unknown(1.0)} | parameters,
    )


TIMES, TRUE = np.linspace(0, 20, 200), (0.1, 40.0, 1.0, 0.5)
CLEAN = ringing(TIMES, *TRUE)


def test_lorenz_over_twenty_units_of_time_agrees_with_multiple_shooting():
    solution, (path, best, errors) = solved(lorenz_long.problem), lorenz_long.best_fit()
    assert_agrees(solution, best, errors)
    assert (np.abs(best - list(lorenz_long.TRUE.values())) < 2 * errors).all()
    times = np.linspace(0, 20, 777)
    assert np.std(solution(t=times)["x"] - path(times)[0]) < 1e-4 * path(times)[0].std()


@pytest.mark.parametrize(("second", "metre", "noise"), [(1, 1, None), (1e-2, 1e-6, 0.05e-6)])
def test_an_oscillator_over_a_hundred_periods_in_any_units(second, metre, noise):
    times = np.linspace(0, 100 * second, 700)
    true = 0.02 / second, 40 / second**2, metre, 0.5
    values = noisy(ringing(times, *true), 0.05 * metre)
    best = best_fit(lambda *p: ringing(times, *p) / metre, values / metre, true, noise and 0.05)
    assert_agrees(solved(spring(times, values, noise=noise)), *best)


def test_an_epidemic_with_an_unknown_start_from_the_infected_alone():
    def rates(S, N, beta, gamma):
        return [-beta * S * N / 1e6, beta * S * N / 1e6 - gamma * N]

    def infected(beta, gamma, first):
        def slopes(_, state):
            return rates(*state, beta, gamma)

        return solve_ivp(slopes, (0, 160), [1e6, first], "DOP853", days, rtol=1e-12).y[1]

    def equations(S, N, t, beta, gamma):
        return [d(u, t) - rate for u, rate in zip((S, N), rates(S, N, beta, gamma), strict=True)]

    days, true = np.arange(0.0, 161, 2), (0.3, 0.1, 100.0)
    values = noisy(infected(*true), 3000, seed=1)
    conditions = [Initial(S=1e6, N=lambda first: first), Data(t=days, N=values)]
    unknowns = {name: Unknown(1.0, bounds=(0, None)) for name in ("beta", "gamma", "first")}
    solution = solved(Problem(Time(t=(0, 160)), ["S", "N"], equations, conditions, unknowns))
    assert_agrees(solution, *best_fit(infected, values, true))


def test_a_field_that_is_not_observed_keeps_its_initial_value():
    """Over so long a time, its scale would seem to be millions."""
    times = np.linspace(0, 300, 600)

    def position(c, start):
        def slopes(t, y):
            return [y[1], 0.5 * np.cos(1.2 * t) - c * y[1] - y[0] ** 3]

        return solve_ivp(slopes, (0, 300), [start, 0.1], "DOP853", times, rtol=1e-6).y[0]

    problem = Problem(
        Time(t=(0, 300)),
        ["x", "v"],
        lambda x, v, t, c: [d(x, t) - v, d(v, t) + c * v + x**3 - 0.5 * jnp.cos(1.2 * t)],
        [Initial(v=0.1), Data(t=times, x=noisy(position(0.3, 1.0), 0.02))],
        {"c": Unknown(1.0)},
    )
    solution = solved(problem)
    assert solution(t=0.0)["v"] == pytest.approx(0.1, abs=1e-8)
    assert abs(solution.parameters["c"] - 0.3) < 3 * solution.standard_errors["c"] < 0.01


def test_data_with_no_unknowns_give_the_best_solution_and_its_band():
    values = noisy(CLEAN, 0.05)
    solution = solved(spring(TIMES, values, noise=0.05, c=0.1, k=40.0))
    modes = np.stack([ringing(TIMES, 0.1, 40, 1, phase) for phase in (0, 1)], axis=1)
    basis = np.linalg.qr(modes)[0]
    assert solution(t=TIMES)["u"] == pytest.approx(basis @ (basis.T @ values), abs=3e-4)
    band = solution._band_map(TIMES[:, None])[:, 0]
    assert band == pytest.approx(0.05 * np.linalg.norm(basis, axis=1), rel=0.01)


@pytest.mark.parametrize("noise", [None, 0.0])
def test_exact_data_give_the_unknowns_to_tol(noise):
    solution = solved(spring(TIMES, CLEAN, noise=noise), tol=1e-8)
    assert solution.parameters == pytest.approx({"c": 0.1, "k": 40}, rel=1e-8)


def test_refining_stops_far_below_the_noise():
    solution = solved(spring(TIMES, noisy(CLEAN, 0.05)), tol=1e-14)
    assert "has reached the noise" in solution.message and solution.error_estimate > 1e-9


def test_an_initial_value_that_the_data_reject_is_named():
    start = Initial(u=CLEAN[0] + 0.03, name="start")
    solution = solved(spring(TIMES, noisy(CLEAN, 0.01), start))
    assert "disagree with the condition start" in solution.message
    assert abs(solution.parameters["c"] - 0.1) < 2 * solution.standard_errors["c"]


def test_a_longer_history_starts_from_a_shorter_and_compiles_nothing():
    values = noisy(CLEAN, 0.05)
    first = solved(spring(TIMES[:100], values[:100]))
    solution = solved(spring(TIMES, values), start=first)
    assert_agrees(solution, *best_fit(lambda *p: ringing(TIMES, *p), values, TRUE))
    with compilations() as compiled:
        solved(spring(TIMES, noisy(3 * CLEAN, 0.05, seed=1)))
    assert not compiled


FEW = np.sort(np.random.default_rng(4).uniform(0, 10, 16))
PRODUCT = Problem(
    Time(t=(0, 20)),
    "u",
    lambda u, t, a, b: d(u, t, t) + 0.1 * d(u, t) + a * b * u,
    Data(t=TIMES, u=noisy(CLEAN, 0.05)),
    {"a": Unknown(1.0), "b": Unknown(2.0)},
)


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        (spring(TIMES, noisy(CLEAN + 0.4 * np.sin(2 * TIMES), 0.01)), "not look like noise"),
        (spring(TIMES, noisy(CLEAN + 0.02 * np.sin(TIMES), 0.002)), "not look like noise"),
        (spring(FEW, noisy(ringing(FEW, 0.6, 60, 1, 0), 0.03)), "not look like noise"),
        (spring(TIMES, noisy(CLEAN, 0.05), noise=0.0), "exact data"),
        (PRODUCT, "tell its unknowns apart"),
    ],
    ids=["a second tone", "a faint one", "a slower tone fits", "noise called none", "a product"],
)
def test_a_fit_that_cannot_be_trusted_is_left_to_the_deep_network(problem, reason):
    with precision("float64"), pytest.raises(Unsuited, match=reason):
        plan = next(plans(set_up(problem, None, "float64").structure, False, {}))
        loop.adapt(plan, loop.begin(plan, None), None, 1e-4, (np.inf, np.inf))


def test_a_diffusivity_from_thermocouples_over_many_cycles():
    x, t = (own.ravel() for own in np.meshgrid([0.02, 0.04, 0.07], np.linspace(0, 18e3, 100)))
    waves, cycle = np.pi / 0.1 * np.arange(1, 200)[:, None], 2 * np.pi / 3600

    def temperature(a):
        rates = a * waves**2
        lags = rates * (np.cos(cycle * t) - np.exp(-rates * t)) + cycle * np.sin(cycle * t)
        lags *= 20 / waves * cycle / (rates**2 + cycle**2) * np.sin(waves * x)
        return 20 + 10 * ((1 - 10 * x) * np.sin(cycle * t) - lags.sum(axis=0))

    values = noisy(temperature(2e-6), 0.1)
    walls = pinn.Dirichlet(u=lambda x, t: 20 + 10 * (1 - 10 * x) * jnp.sin(cycle * t))
    problem = Problem(
        pinn.Box(x=(0, 0.1)) * Time(t=(0, 18e3)),
        "u",
        lambda u, x, t, a: d(u, t) - a * d(u, x, x),
        [Initial(u=20.0), walls, Data(x=x, t=t, u=values)],
        {"a": Unknown(1e-5, bounds=(0, None))},
    )
    best, errors = best_fit(lambda a: temperature(1e-6 * a), values, [2.0])
    assert_agrees(solved(problem), 1e-6 * best, 1e-6 * errors)
