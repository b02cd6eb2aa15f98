"""Experiments that share unknowns, against SciPy's least squares."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import pinn
from pinn import Box, Data, Dirichlet, Goal, Initial, Problem, ProblemError, Time, Unknown, d
from pinn.joint.shared import groups_of, merged
from problems import three_runs

TIMES, XS = np.linspace(0.1, 4, 20), np.linspace(0.1, 0.9, 9)


def solve(problems, **options):
    return pinn.solve(problems, progress=False, **options)


def noisy(values, noise, seed=0):
    return values + noise * np.random.default_rng(seed).normal(size=np.shape(values))


def best_fit(misfits, start):
    """Of misfits over their noise: the values and their covariance."""
    found = least_squares(misfits, start, "3-point", diff_step=1e-4, x_scale=start, gtol=1e-12)
    return found.x, np.linalg.inv(found.jac.T @ found.jac)


def assert_agree(solutions, names, best, covariance):
    errors = np.sqrt(np.diag(covariance))
    for solution in solutions:
        assert solution.converged
        for name in solution.problem.unknowns:
            i = names.index(name)
            error = abs(solution.parameters[name] / best[i] - 1)
            assert error < 2 * solution.error_estimates[name] + 1e-6 < 3e-4
            assert solution.standard_errors[name] == pytest.approx(errors[i], rel=2e-3)


def decay(rate, seed=0, noise=0.02, stated=0.02, k=None):
    values = noisy(np.exp(-rate * TIMES), noise, seed)
    conditions = [Initial(c=1.0), Data(t=TIMES, c=values, noise=stated)]
    parameters = {"k": k or Unknown(1.0)}
    return Problem(Time(t=(0, 4)), "c", lambda c, t, k: d(c, t) + k * c, conditions, parameters)


def heated(*data, **parameters):
    conditions = [Dirichlet(u=0.0), *data]
    return Problem(
        Box(x=(0, 1)), "u", lambda u, x, k, q: k * d(u, x, x) + q, conditions, parameters
    )


BOWED = Data(x=XS, u=noisy(3 * XS * (1 - XS), 0.01), noise=0.01)


def test_a_diffusivity_from_three_runs_is_that_of_scipy():
    solutions, (best, error) = solve(three_runs.problem), three_runs.best_fit()
    assert_agree(solutions, ["a"], [best], [[error**2]])
    for solution, (series, length, span, *_) in zip(solutions, three_runs.RUNS, strict=True):
        x, t = np.random.default_rng(0).uniform(0, 1, (2, 2000)) * [[length], [span]]
        exact = series(best, x, t)
        assert np.std(solution(x=x, t=t)["T"] - exact) < 1e-4 * exact.std()


def test_a_prediction_has_the_error_bars_of_the_others(tmp_path):
    def rates(A, B, k1, k2):
        return [-k1 * A**2, k1 * A**2 - k2 * B]

    def path(start, times, *k):
        options = {"t_eval": times, "rtol": 1e-11, "atol": 1e-13}
        return solve_ivp(
            lambda _, y: rates(*y, *k), (0, times[-1]), [start, 0], "DOP853", **options
        ).y

    def equations(A, B, t, k1, k2):
        return [d(u, t) - rate for u, rate in zip((A, B), rates(A, B, k1, k2), strict=True)]

    def run(start, span, *data):
        unknowns = {"k1": Unknown(1.0, bounds=(0, None)), "k2": Unknown(1.0)}
        return Problem(
            Time(t=(0, span)), ["A", "B"], equations, [Initial(A=start, B=0.0), *data], unknowns
        )

    a, b = (
        noisy(path(1, TIMES, 0.7, 0.25)[0], 0.01),
        noisy(path(3, 3 * TIMES, 0.7, 0.25)[1], 0.02, 1),
    )
    data = Data(t=TIMES, A=a, noise=0.01), Data(t=3 * TIMES, B=b, noise=0.02)
    solutions = solve([run(10.0, 50), run(1.0, 4, data[0]), run(3.0, 12, data[1])])
    best, covariance = best_fit(
        lambda k: np.r_[(path(1, TIMES, *k)[0] - a) / 0.01, (path(3, 3 * TIMES, *k)[1] - b) / 0.02],
        [0.7, 0.25],
    )
    assert_agree(solutions, ["k1", "k2"], best, covariance)
    correlation = covariance[0, 1] / np.sqrt(np.diag(covariance).prod())
    assert solutions[0].correlations["k1", "k2"] == pytest.approx(correlation, abs=1e-3)

    solutions[0].save(tmp_path / "forecast.pinn")
    forecast, times = pinn.load(tmp_path / "forecast.pinn"), np.array([1.0, 5.0, 20.0])
    slopes = [
        (path(10, times, *best + h) - path(10, times, *best - h))[1] / 2e-5
        for h in 1e-5 * np.eye(2)
    ]
    bars = np.sqrt(np.einsum("it,ij,jt->t", slopes, covariance, slopes))
    assert forecast(t=times)["B"] == pytest.approx(path(10, times, *best)[1], abs=3e-4)
    assert forecast.error(t=times)["B"] == pytest.approx(bars, rel=0.02)


def test_an_experiment_that_fixes_only_a_ratio_is_completed_by_another():
    seen, rod = [], heated(BOWED, k=Unknown(3.0, bounds=(0, None)), q=Unknown(0.0))
    goals = [None, {"mean": Goal(lambda u: u)}]
    solutions = solve([decay(0.7), rod], goals=goals, callbacks=lambda each: seen.append(len(each)))
    c, u = noisy(np.exp(-0.7 * TIMES), 0.02), noisy(3 * XS * (1 - XS), 0.01)
    best, covariance = best_fit(
        lambda p: np.r_[
            (np.exp(-p[0] * TIMES) - c) / 0.02, (p[1] / p[0] / 2 * XS * (1 - XS) - u) / 0.01
        ],
        [0.7, 4.2],
    )
    assert_agree(solutions, ["k", "q"], best, covariance)
    assert set(solutions[0].parameters) == {"k"} and set(seen) == {2}
    assert solutions[1].goals["mean"] == pytest.approx(best[1] / best[0] / 12, rel=1e-4)
    assert (
        solve([decay(0.7), rod], start=solutions)[1].stats["steps"]
        < solutions[1].stats["steps"] / 2
    )


def test_each_run_counts_by_the_noise_that_its_misfit_shows():
    solutions = solve([decay(0.7, 0, 0.002, None), decay(0.7, 1, 0.05, None)])
    noises = [own.stats["noise"]["Data"][0] for own in solutions]
    drawn = [noisy(0 * TIMES, 0.002, 0), noisy(0 * TIMES, 0.05, 1)]
    assert noises == pytest.approx(np.linalg.norm(drawn, axis=1) / np.sqrt(20), rel=0.1)
    sure = 0.002 / np.linalg.norm(TIMES * np.exp(-0.7 * TIMES))
    assert solutions[1].standard_errors["k"] == pytest.approx(sure * noises[0] / 0.002, rel=0.01)
    assert solutions[1].stats["degrees_of_freedom"]["k"] == pytest.approx(19, abs=0.5)


@pytest.mark.parametrize("stated", [None, 0.0])
def test_exact_data_give_the_unknown_to_tol(stated):
    solutions = solve([decay(0.7, 0, 0.0, stated)] * 2, tol=1e-8)
    assert solutions[0].converged and solutions[0].parameters["k"] == pytest.approx(0.7, rel=1e-8)


def test_what_no_experiment_determines_is_named():
    unknowns = {"k": Unknown(1.0), "q": Unknown(1.0)}
    with pytest.warns(pinn.ConvergenceWarning, match="cannot tell k and q apart"):
        fit, forecast = solve([heated(BOWED, **unknowns), heated(k=unknowns["k"], q=1.0)])
    assert fit.status == forecast.status == "undetermined"
    assert fit.confidence_intervals()["q"] == (-np.inf, np.inf)
    assert fit.error(x=0.5)["u"] < 0.01 and forecast.error(x=0.5)["u"] == np.inf


def test_experiments_that_disagree_widen_the_bars():
    with pytest.warns(pinn.ProblemWarning, match="experiments disagree"):
        solution = solve([decay(0.7, 0, 0.05, 0.05), decay(0.9, 1, 0.05, 0.05)])[0]
    assert solution.standard_errors["k"] == pytest.approx(0.1, rel=0.4)


@pytest.mark.filterwarnings("ignore::pinn.ProblemWarning")
def test_a_gross_misfit_of_one_experiment_fails_them_all():
    with pytest.warns(pinn.ConvergenceWarning, match="In experiment 2: Data: the misfit"):
        solutions = solve([decay(0.7, stated=None), decay(2.0, 1, stated=None)])
    assert [own.status for own in solutions] == ["misfit", "misfit"]


def test_an_unknown_on_its_bound_is_held_there():
    k = Unknown(1.0, bounds=(0.72, None))
    with pytest.warns(pinn.ProblemWarning, match="k has ended on its bound"):
        solution = solve([decay(0.7, 0, k=k), decay(0.7, 1)])[1]
    lower, upper = solution.confidence_intervals()["k"]
    assert lower == 0.72 and solution.parameters["k"] == pytest.approx(0.72, abs=1e-4)
    assert 0.73 < upper < 0.75


def test_a_fit_that_is_cut_short_says_so_and_still_predicts():
    k = Unknown(30.0, bounds=(0, None))
    with pytest.warns(pinn.ConvergenceWarning, match="have not settled"):
        solutions = solve([heated(k=k, q=1.0), heated(BOWED, k=k, q=6.0)], max_steps=1)
    assert [own.status for own in solutions] == ["max_steps"] * 2
    assert solutions[0](x=0.5)["u"] == pytest.approx(1 / 8 / solutions[1].parameters["k"])


def test_experiments_that_share_nothing_are_solved_alone():
    first, second = solve([decay(0.7), heated(k=1.0, q=8.0)])
    assert first.parameters == solve(decay(0.7)).parameters
    assert second(x=0.5)["u"] == pytest.approx(1.0)


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_the_connected_parts(seed):
    from scipy.sparse.csgraph import connected_components

    has = np.random.default_rng(seed).random((8, 8)) < 0.18
    problems = [heated(**{f"p{k}": Unknown(1.0) for k in np.flatnonzero(row)}) for row in has]
    labels = connected_components(1 * has @ has.T)[1]
    assert groups_of(problems) == sorted(np.flatnonzero(labels == k).tolist() for k in set(labels))


def test_a_shared_unknown_keeps_every_bound():
    k = merged([decay(1, k=Unknown(5.0, (0, None))), decay(1, k=Unknown(1.0, (None, 2)))])["k"]
    assert (k.guess, k.bounds) == (1.0, (0, 2))


LAW = Unknown(eqx.nn.MLP("scalar", "scalar", 4, 1, jnp.tanh, key=jax.random.key(0)))
SOURCE = Problem(
    Box(x=(0, 1)), ["u", "q"], lambda u, q, x, k: k * d(u, x, x) + q, BOWED, {"k": Unknown(1.0)}
)
THERMOSTAT = Problem(
    Time(t=(0, 4)),
    "c",
    lambda c, t, k: d(c, t) + c - jnp.where(c < k, 0.1, 0.0),
    [Initial(c=1.0), Data(t=TIMES, c=np.exp(-TIMES))],
    {"k": Unknown(0.5)},
)
UNBEGUN = Problem(
    Box(x=(0, 1)) * Time(t=(0, 1)),
    "u",
    lambda u, x, t, k: d(u, t) - k * d(u, x, x),
    [Dirichlet(u=0.0), Data(x=XS, t=XS, u=XS)],
    {"k": Unknown(1.0)},
)


@pytest.mark.parametrize(
    ("problems", "options", "message"),
    [
        ([], {}, "from 1 to"),
        ([decay(1), "run"], {}, "experiment 2 must be a pinn.Problem"),
        ([decay(1), decay(1, k=Unknown([1.0, 2.0]))], {}, "has the shapes"),
        ([decay(1, k=Unknown(1.0, (0, 2))), decay(1, k=Unknown(4.0, (3, 5)))], {}, "No guess"),
        ([decay(1, k=LAW)] * 2, {}, "k is an unknown law"),
        ([decay(1), SOURCE], {}, "experiment 2: .* an unknown field"),
        ([decay(1), THERMOSTAT], {}, "jumps where a field passes k"),
        ([decay(1), UNBEGUN], {}, "conditions do not fix the fields"),
        ([heated(k=Unknown(1.0), q=1.0)] * 2, {}, "No Data or Point determines k"),
        ([decay(1)] * 2, {"optimizer": pinn.LBFGS()}, "does not go with optimizer="),
        ([decay(1)] * 2, {"network": pinn.nn.MLP()}, "does not go with network="),
        ([decay(1)] * 2, {"goals": [{}]}, "goals has 1 entries"),
        ([decay(1)] * 2, {"start": 1.0}, "start must be"),
    ],
)
def test_mistakes_are_named(problems, options, message):
    with pytest.raises(ProblemError, match=message):
        solve(problems, **options)


def test_a_checkpoint_is_refused(tmp_path):
    with pytest.raises(ProblemError, match="does not go with checkpoint="):
        solve([decay(1)] * 2, checkpoint=tmp_path / "fit.checkpoint")
