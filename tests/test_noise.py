"""Error bars for correlated noise and for wrong conditions, the noise floor, and the advice."""

import dataclasses
import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.optimize

import pinn
from pinn import d
from pinn.core.precision import precision
from pinn.core.trainable import pack
from pinn.estimate import Estimate
from pinn.estimate.correlation import fit_noise, smoothness, span
from pinn.estimate.widening import Series, widening
from pinn.results.advice import on_ending, on_freedom
from pinn.system.sampling import Adaptive
from pinn.system.setup import set_up
from pinn.system.state import State, plan_for
from problems import cantilever

LINE, XS = pinn.Box(x=(0, 1)), np.linspace(0.01, 0.99, 100)
WHITE = 0.01 * np.random.default_rng(0).normal(size=100)
SPACES = pytest.mark.parametrize(
    "options", [{}, {"optimizer": pinn.GaussNewton(), "tol": 1e-3}], ids=["local", "deep"]
)


def autoregressive(count, likeness):
    return scipy.linalg.toeplitz(likeness ** np.arange(count))


def drawn(covariance, seed):
    white = np.random.default_rng(seed).normal(size=len(covariance))
    return np.linalg.cholesky(covariance) @ white


def profile(x, k, end=1.0):
    root = np.sqrt(k)
    return (np.sinh(root * (1 - x)) + end * np.sinh(root * x)) / np.sinh(root)


def fin(noise, end=1.0, **options):
    """Its true k is 4, and its true ends are both at 1."""
    ends = pinn.Dirichlet(u=lambda x, end: 1 + (end - 1) * x, name="ends")
    problem = pinn.Problem(
        LINE,
        "u",
        lambda u, x, k: d(u, x, x) - k * u,
        [ends, pinn.Data(x=XS, u=profile(XS, 4) + noise)],
        {"k": pinn.Unknown(2.0), "end": end},
    )
    return pinn.solve(problem, progress=False, **options)


def assert_band_follows_k(solution):
    slope = (profile(0.5, 4.001) - profile(0.5, 3.999)) / 0.002
    band = solution._band_map(np.array([[0.5]]))[0, 0]
    assert band == pytest.approx(abs(slope) * solution.standard_errors["k"], rel=0.1)


def linear_fits(covariance, repeats):
    """For a straight line: the share that the widened bars cover, and that which are widened."""
    x = np.linspace(0, 1, len(covariance))
    slopes, series = np.stack([x, 1 - x], 1), [Series("data", np.arange(len(x)), x[:, None])]
    inverse, found = np.linalg.pinv(slopes), []
    for seed in range(repeats):
        error = inverse @ (noise := drawn(covariance, seed))
        size = np.linalg.norm(misfit := slopes @ error - noise) / np.sqrt(len(x) - 2)
        more = widening(LINE, series, misfit / size, span(slopes), np.zeros((len(x), 0)), [])
        variances = size**2 * ((inverse**2).sum(1) + ((inverse @ more.data.T) ** 2).sum(1))
        found.append([np.mean(error**2 < 1.96**2 * variances), any(more.causes)])
    return np.mean(found, axis=0)


def test_white_noise_is_seldom_taken_for_correlated():
    assert linear_fits(np.eye(40), 200)[1] <= 0.02


def test_widened_bars_cover_the_truth_in_correlated_noise():
    covered, widened = linear_fits(autoregressive(60, 0.8), 100)
    assert covered > 0.9 and widened > 0.95  # those of white noise cover a half


def test_many_values_from_several_sensors_give_the_sandwich_covariance():
    """Each sensor has its own AR(1) noise, and there are far more values than bins."""
    x, t = np.meshgrid([0.2, 0.4, 0.6, 0.8], np.linspace(0, 3600, 1000), indexing="ij")
    each, domain = autoregressive(1000, 0.9), LINE * pinn.Time(t=(0, 3600))
    misfit = np.concatenate([drawn(each, seed) for seed in range(4)])
    basis = span((np.sin(np.pi * x) * np.exp(-t / 2000)).reshape(-1, 1))
    found = fit_noise(domain, np.stack([x.ravel(), t.ravel()], 1), misfit, basis)
    true = sum(own @ each @ own for own in basis.reshape(4, -1))
    assert found.covariance(basis)[0, 0] ** 0.5 == pytest.approx(true**0.5, rel=0.2)


def test_a_wrong_model_is_told_from_correlated_noise():
    assert smoothness(LINE, XS[:, None], 0.05 * np.sin(12 * XS) + WHITE) > np.log(10)
    assert smoothness(LINE, XS[:, None], drawn(autoregressive(100, 0.9), 0)) < 0


def test_correlated_noise_widens_the_bars_and_the_bands():
    covariance = 0.01**2 * autoregressive(100, 0.8)
    local = [fin(drawn(covariance, seed)) for seed in range(7)]
    slope = (profile(XS, 4.001) - profile(XS, 3.999)) / 0.002
    sandwich = np.sqrt(slope @ covariance @ slope) / (slope @ slope)  # 3 times that of white noise
    bars = [solution.standard_errors["k"] for solution in local]
    assert np.median(bars) == pytest.approx(sandwich, rel=0.4)
    deep = fin(drawn(covariance, 0), optimizer=pinn.GaussNewton(), tol=1e-3)
    assert deep.standard_errors["k"] == pytest.approx(bars[0], rel=0.02)
    for solution in local[0], deep:
        assert solution.converged and "widened for correlated noise" in solution.message
        assert_band_follows_k(solution)


@SPACES
def test_a_boundary_value_that_the_data_reject_is_named_and_allowed_for(options):
    solution, values = fin(WHITE, 1.02, **options), profile(XS, 4) + WHITE
    assert solution.converged and "disagree with the condition ends on x_max" in solution.message
    [held], [[white]] = scipy.optimize.curve_fit(lambda x, k: profile(x, k, 1.02), XS, values, [4])
    (freed, _), covariance = scipy.optimize.curve_fit(profile, XS, values, [4, 1])
    assert solution.parameters["k"] == pytest.approx(held, rel=1e-3) and held - 4 > 4 * white**0.5
    widened = np.sqrt((held - freed) ** 2 + covariance[0, 0])
    assert solution.standard_errors["k"] == pytest.approx(widened, rel=0.05)


def test_white_noise_and_right_conditions_keep_their_bars():
    solution = fin(WHITE)
    variance = scipy.optimize.curve_fit(profile, XS, profile(XS, 4) + WHITE, [4])[1]
    assert solution.standard_errors["k"] == pytest.approx(variance[0, 0] ** 0.5, rel=1e-4)
    assert "widened" not in solution.message


def test_an_initial_profile_that_is_too_high_is_named():
    x, t = (a.ravel() for a in np.meshgrid([0.2, 0.5, 0.7], np.linspace(0, 400, 40)))
    values = 80 * np.sin(np.pi * x) * np.exp(-(np.pi**2) * 5e-4 * t)
    values += 0.3 * np.random.default_rng(0).normal(size=len(x))
    values[::7] = np.nan
    problem = pinn.Problem(
        LINE * pinn.Time(t=(0, 400)),
        "u",
        lambda u, x, t, a: d(u, t) - a * d(u, x, x),
        [
            pinn.Initial(u=lambda x: 81.6 * jnp.sin(jnp.pi * x), name="start"),
            pinn.Dirichlet(u=0.0),
            pinn.Data(x=x, t=t, u=values),
        ],
        {"a": pinn.Unknown(1e-3)},
    )
    with pytest.warns(pinn.ProblemWarning, match="disagree with the condition start, so"):
        solution = pinn.solve(problem, network=pinn.nn.Local(), tol=1e-3, progress=False)
    live, found = np.isfinite(values), solution.parameters["a"]
    (freed, _), covariance = scipy.optimize.curve_fit(
        lambda _, a, top: (top * np.sin(np.pi * x) * np.exp(-(np.pi**2) * a * t))[live],
        None,
        values[live],
        [5e-4, 80],
    )
    widened = np.sqrt((found - freed) ** 2 + covariance[0, 0])
    assert solution.standard_errors["a"] == pytest.approx(widened, rel=0.1)


@pytest.mark.parametrize("options", [{}, {"optimizer": pinn.GaussNewton()}], ids=["local", "deep"])
def test_a_fit_that_has_reached_the_noise_has_converged(options):
    solution = fin(WHITE, tol=1e-17, **options)
    assert solution.converged and "has reached the noise" in solution.message
    [best], _ = scipy.optimize.curve_fit(profile, XS, profile(XS, 4) + WHITE, [4])
    assert abs(solution.parameters["k"] - best) < 0.01 * solution.standard_errors["k"]
    assert solution.stats["steps"] <= 60


def test_clean_data_are_no_excuse_for_missing_tol():
    with pytest.warns(pinn.ConvergenceWarning):
        assert not fin(0 * WHITE, tol=1e-12, optimizer=pinn.GaussNewton(), max_steps=20).converged


def test_the_bands_give_a_learned_law_its_standard_error():
    t, us = 4 * XS, np.array([0.1, 0.5, 1.0])
    law = pinn.Unknown(eqx.nn.Linear("scalar", "scalar", key=jax.random.key(0)))
    conditions = [pinn.Initial(u=1.0), pinn.Data(t=t, u=np.exp(-t) + WHITE, noise=0.01)]
    problem = pinn.Problem(
        pinn.Time(t=(0, 4)), "u", lambda u, t, f: d(u, t) + f(u), conditions, {"f": law}
    )
    band = pinn.solve(problem, tol=1e-3, progress=False)._band_map
    with precision("float64"):
        vector, skeleton = pack(band.model)
        slopes = jax.jacfwd(lambda v: jax.vmap(skeleton.rebuild(v).parameters["f"])(us))(vector)
    found = np.sqrt(np.mean((band.directions @ np.asarray(slopes).T) ** 2, axis=0))
    inverse = np.linalg.pinv(np.stack([-t * np.exp(-t), np.exp(-t) - 1], 1))
    true = 0.01 * np.linalg.norm(np.stack([us, 1 + 0 * us], 1) @ inverse, axis=1)
    assert found == pytest.approx(true, rel=0.25)


def test_fluxes_that_do_not_add_up_are_named():
    problem = pinn.Problem(LINE, "u", lambda u, x: d(u, x, x) + x, pinn.Neumann(u=-0.2))
    with pytest.warns(pinn.ConvergenceWarning, match="fluxes and sources do not add up"):
        solution = pinn.solve(problem, network=pinn.nn.MLP(6, 1), progress=False)
    assert solution.status == "stalled" and "max_time" not in solution.message


def untrained(problem):
    """With a made-up estimate, that finds the first field free."""
    with precision("float64"):
        setup, random = set_up(problem, pinn.nn.MLP(4, 1), "float64"), np.random.default_rng(0)
        state = State.of(setup, setup.model(random), plan_for(setup, Adaptive()), random)
    blank = dict.fromkeys(field.name for field in dataclasses.fields(Estimate))
    return state, Estimate(**blank | {"undetermined": ["u"], "explained": math.inf})


def test_a_well_posed_problem_is_not_told_to_add_a_condition():
    state, estimate = untrained(cantilever.beam(0.01))
    assert "Add a condition" not in (advice := on_freedom(state, estimate)) and "slender" in advice
    assert "Raise max_time" in on_ending(state, estimate, 1e-4, "max_time", is_level=False)
    assert "Raise max_time" not in on_ending(state, estimate, 1e-4, "max_time", is_level=True)
    drift = pinn.Problem(
        LINE * pinn.Time(t=(0, 1)), "u", lambda u, x, t: d(u, t) + d(u, x), pinn.Initial(u=1.0)
    )
    assert "Add a condition" in on_freedom(*untrained(drift))
