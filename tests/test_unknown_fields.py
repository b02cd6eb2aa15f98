"""Unknown fields, whose priors the data choose."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import scipy.stats

import pinn
from pinn import d
from pinn.core.precision import precision
from pinn.inversion.basis import Basis
from pinn.inversion.evidence import Evidence, beliefs, inverse
from pinn.inversion.plan import Plan
from pinn.inversion.prior import VAGUE
from pinn.inversion.rows import Rows
from pinn.system.setup import set_up
from pinn.system.unknown_fields import has_unknown_fields
from problems import hidden_source, potential, wake_pressure

XS = (np.arange(400) + 0.5) / 400
GREEN = np.minimum.outer(XS, XS) * (1 - np.maximum.outer(XS, XS)) / len(XS)  # of −u″


def solve(problem, **options):
    return pinn.solve(problem, **{"tol": 1e-3, "max_time": None, "progress": False} | options)


def noisy(values, noise):
    return values + noise * np.random.default_rng(0).normal(size=np.shape(values))


def spot(x, centre=0.4):
    return 5 + 30 * np.exp(-(((x - centre) / 0.12) ** 2))


def heated(source, seen=slice(2, None, 5), noise=0.003, length=1.0, kelvin=1.0, more=()):
    values = kelvin * noisy(GREEN[seen] @ source, 0.003)
    data = pinn.Data(x=length * XS[seen], u=values, noise=noise and noise * kelvin)
    conditions = [pinn.Dirichlet(u=0.0), data, *more]
    return pinn.Problem(
        pinn.Box(x=(0, length)), ["u", "q"], lambda u, q, x: d(u, x, x) + q, conditions
    )


def assert_covered(solution, name, truth, most, **points):
    """`most` is the largest error, over the truth's spread."""
    error, bar = solution(**points)[name] - truth, solution.error(**points)[name]
    size = np.sqrt(np.mean(error**2))
    assert size < most * truth.std()
    assert np.mean(np.abs(error) < 2 * bar) > 0.85
    assert 0.3 < size / solution.stats["spreads"][name] / solution.error_estimates[name] < 1.6


def matern(gaps, smoothness, length):
    r = np.sqrt(2 * smoothness) * np.abs(gaps) / length + 1e-9
    bessel = r**smoothness * scipy.special.kv(smoothness, r)
    return 2 ** (1 - smoothness) / scipy.special.gamma(smoothness) * bessel


def evidence_of(problem, count):
    plan = Plan.of(set_up(problem, None, "float64"))
    basis = Basis(plan, (count,))
    with precision("float64"):
        return Evidence.of(basis, Rows(basis).linear(np.zeros(basis.size)), beliefs(plan)[0])


def test_the_posterior_and_the_evidence_are_those_of_a_gaussian_process():
    """With next to no prior on u, the data are Green's function times a Matérn process."""
    evidence, seen = evidence_of(heated(spot(XS)), 48), GREEN[2::5]
    plan, series = evidence.basis.plan, evidence.basis.series[1]
    offset, scale = plan.units[1].offset[0], plan.units[1].scale[0]
    traits = np.log([1e9, 0.01, 1.0, 12 / scale, 2.0, 0.4])
    prior = 12**2 * matern(XS[:, None] - XS, 2.5, 0.2) + (VAGUE * scale) ** 2
    total = seen @ prior @ seen.T + 0.003**2 * np.eye(len(seen))
    gain, misfit = (
        np.linalg.solve(total, seen @ prior).T,
        plan.columns[0].values - offset * seen.sum(1),
    )
    bars = np.sqrt(np.diag(prior - gain @ seen @ prior))

    found = evidence.posterior(traits)
    draws = scale * series.table(XS[:, None]) @ inverse(found.root)[series.span]
    assert np.abs((draws[:, -1] - gain @ misfit) / bars).max() < 0.05
    assert np.linalg.norm(draws[:, :-1], axis=1) == pytest.approx(bars, rel=0.03)
    means, firmness = beliefs(plan)
    rest = (traits - means) @ firmness @ (traits - means) / 2 - len(seen) * np.log(2 * np.pi) / 2
    density = scipy.stats.norm.logpdf(np.linalg.solve(root := np.linalg.cholesky(total), misfit))
    assert found.cost - rest == pytest.approx(np.log(np.diag(root)).sum() - density.sum(), abs=0.1)


def test_the_slope_of_the_evidence_is_that_of_its_values():
    evidence = evidence_of(heated(spot(XS), noise=None), 16)
    traits = beliefs(evidence.basis.plan)[0]
    costs = [[evidence.posterior(traits + k * e).cost for e in 1e-3 * np.eye(7)] for k in (1, -1)]
    slope = np.subtract(*costs) / 2e-3
    assert evidence.posterior(traits).slope == pytest.approx(slope, rel=0.01, abs=0.01)


@pytest.mark.parametrize(("length", "kelvin"), [(1.0, 1.0), (1e-3, 400.0)])
def test_a_source_and_the_noise_are_found_in_any_units(length, kelvin):
    solution = solve(heated(spot(XS), noise=None, length=length, kelvin=kelvin))
    assert solution.converged and "noise in the data and the prior" in solution.message
    assert solution.decisions[-1].action == "choose prior"
    assert solution.stats["noise"]["Data"] == pytest.approx(0.003 * kelvin, rel=0.15)
    assert_covered(solution, "q", spot(XS) * kelvin / length**2, 0.12, x=length * XS)


def test_the_band_widens_where_the_data_see_nothing():
    source = spot(XS, 0.25) + spot(XS, 0.8)
    with pytest.warns(pinn.ConvergenceWarning, match="The data say little of q"):
        solution = solve(heated(source, slice(0, 200, 2)))
    bar = solution.error(x=XS)["q"]
    assert bar[280:].mean() > 5 * bar[40:160].mean()
    assert np.mean(np.abs(solution(x=XS)["q"] - source) < 2 * bar) > 0.85


def test_a_bounded_coefficient_and_a_number_are_found_together(tmp_path):
    """The flux a u′ is 1 + 2x, and a is known at the ends."""
    truth = np.exp(np.sin(2 * np.pi * XS))
    values = np.cumsum(steps := (1 + 2 * XS) / truth / len(XS)) - steps / 2
    problem = pinn.Problem(
        pinn.Box(x=(0, 1)),
        ["u", pinn.Field("a", bounds=(0, None))],
        lambda u, a, x, k: a * d(u, x) - 1 - k * x,
        [pinn.Dirichlet(a=1.0), pinn.Data(x=XS, u=noisy(values, 0.003))],
        {"k": pinn.Unknown(1.0)},
    )
    solution = solve(problem, goals={"mean": pinn.Goal(lambda a: a)})
    assert solution.converged
    assert abs(solution.parameters["k"] - 2) < 3 * solution.standard_errors["k"] < 1
    assert solution.goals["mean"] == pytest.approx(truth.mean(), rel=0.05)
    assert_covered(solution, "a", truth, 0.1, x=XS)
    solution.save(tmp_path / "a.pinn")
    loaded = pinn.load(tmp_path / "a.pinn")
    assert loaded(x=XS)["a"] == pytest.approx(solution(x=XS)["a"])
    assert loaded.error(x=XS)["a"] == pytest.approx(solution.error(x=XS)["a"], rel=1e-3)


def test_a_source_in_a_plate():
    solution, (x, y) = solve(hidden_source.problem), np.random.default_rng(1).random((2, 500))
    assert solution.converged
    assert_covered(solution, "q", hidden_source.reference(x, y)["q"], 0.15, x=x, y=y)


def test_a_source_in_a_disc_with_no_condition():
    x, y = np.random.default_rng(1).uniform(-1, 1, (2, 800))
    x, y = x[x**2 + y**2 < 1], y[x**2 + y**2 < 1]
    data = pinn.Data(x=x, y=y, u=noisy(np.sin(2 * x + y), 0.003))
    disc = pinn.Ball(x=0, y=0, radius=1)
    solution = solve(pinn.Problem(disc, ["u", "q"], lambda u, q: pinn.laplacian(u) + q, data))
    assert solution.converged
    assert_covered(solution, "q", 5 * np.sin(2 * x + y), 0.1, x=x, y=y)


def test_a_steady_source_on_a_ring_from_a_history():
    """It has so few degrees of freedom that one draw of the noise says little of the band."""
    x, t = np.random.default_rng(1).random((2, 300))
    values = sum(np.sin(2 * np.pi * k * x) * (1 - np.exp(-(k**2) * t)) / k**2 for k in (1, 2))
    truth, scores = np.sin(2 * np.pi * XS) + np.sin(4 * np.pi * XS), []
    for noise in 0.01 * np.random.default_rng(0).normal(size=(3, 300)):
        problem = pinn.Problem(
            pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 1)),
            ["u", pinn.Field("q", of=["x"])],
            lambda u, q, x, t: d(u, t) - d(u, x, x) / (2 * jnp.pi) ** 2 - q,
            [pinn.Periodic("x"), pinn.Initial(u=0.0), pinn.Data(x=x, t=t, u=values + noise)],
        )
        solution = solve(problem)
        assert solution.converged and solution.error_estimates["q"] < 0.03
        scores.append((solution(x=XS)["q"] - truth) / solution.error(x=XS)["q"])
    assert np.mean(np.abs(scores) < 2) > 0.85 and np.std(scores) > 0.5


def test_clean_data_give_a_coefficient_to_the_tolerance():
    solution, x = solve(potential.problem), 2 * XS - 1
    assert solution.converged and solution.error_estimate < 1e-3
    assert np.sqrt(np.mean((solution(x=x)["q"] - x**2) ** 2)) < 1e-3 * np.std(x**2)


def test_a_misfit_beyond_the_stated_noise_is_reported():
    x = np.repeat(XS[10::20], 20)
    data = pinn.Data(x=x, u=noisy(np.sin(np.pi * x), 0.1), noise=0.03)
    problem = pinn.Problem(pinn.Box(x=(0, 1)), ["u", "q"], lambda u, q, x: d(u, x, x) + q, data)
    with pytest.warns(pinn.ConvergenceWarning, match="times the stated noise"):
        assert solve(problem).status == "misfit"


def test_conditions_that_contradict_each_other_are_reported():
    problem = heated(spot(XS), more=[pinn.Point({"x": 1.0}, lambda u: jnp.exp(u) - 9)])
    with pytest.warns(pinn.ConvergenceWarning, match="meet all the conditions"):
        assert not solve(problem).converged


def test_both_the_value_and_the_flux_at_a_wall_tell_of_the_source():
    flux = np.mean((1 - XS) * spot(XS))
    solution = solve(heated(spot(XS), more=[pinn.Neumann("x_min", u=-flux)]))
    assert solution.converged
    assert np.mean((1 - XS) * solution(x=XS)["q"]) == pytest.approx(flux, rel=1e-4)


def test_a_deep_network_has_no_prior_and_does_not_converge_on_noisy_data():
    with pytest.warns(pinn.ConvergenceWarning):
        solution = solve(heated(spot(XS)), network=pinn.nn.MLP(4, 1), tol=0.3, max_steps=30)
    assert not solution.converged and "no prior" in solution.message


def test_a_solve_that_was_cut_short_goes_on(tmp_path):
    problem, file = heated(spot(XS)), tmp_path / "run.pinn"
    whole = solve(problem)(x=XS)["q"]
    with pytest.warns(pinn.ConvergenceWarning, match="callback"):
        part = solve(problem, checkpoint=file, callbacks=[lambda _: True])
    assert solve(problem, checkpoint=file)(x=XS)["q"] == pytest.approx(whole)
    assert solve(problem, start=part)(x=XS)["q"] == pytest.approx(whole)


def test_a_penalty_or_an_equation_for_each_field_leaves_no_field_to_a_prior():
    penalised = heated(spot(XS), more=[pinn.Penalty(lambda q: q, weight=1e-4)])
    problems = heated(spot(XS)), penalised, wake_pressure.problem
    found = [has_unknown_fields(set_up(own, None, "float64").structure) for own in problems]
    assert found == [True, False, False]


def test_many_periods_are_not_taken_for_noise():
    times = np.linspace(0, 100, 400)
    data = pinn.Data(t=times, u=noisy(np.sin(0.6 * times), 0.02))
    solution = solve(
        pinn.Problem(pinn.Time(t=(0, 100)), ["u", "q"], lambda u, q, t: d(u, t) + u - q, [data])
    )
    assert solution.converged
    assert_covered(solution, "q", np.sin(0.6 * times) + 0.6 * np.cos(0.6 * times), 0.02, t=times)


@pytest.mark.filterwarnings("ignore::pinn.ConvergenceWarning")
def test_an_unknown_source_does_not_cancel_a_known_one():
    def equation(u, q, x):
        return d(u, x, x) + q + 0.05 * (20 * np.pi) ** 2 * jnp.sin(20 * np.pi * x)

    xs = np.random.default_rng(2).random(12)
    values = noisy(np.sin(np.pi * xs) + 0.05 * np.sin(20 * np.pi * xs), 0.01)
    conditions = [pinn.Dirichlet(u=0.0), pinn.Data(x=xs, u=values, noise=0.01)]
    solution = solve(pinn.Problem(pinn.Box(x=(0, 1)), ["u", "q"], equation, conditions))
    assert np.sqrt(np.mean((solution(x=XS)["q"] - np.pi**2 * np.sin(np.pi * XS)) ** 2)) < 3


@pytest.mark.parametrize(("length", "peclet"), [(1.0, 333), (40.0, 1000)])
def test_a_source_does_not_bend_to_remove_a_boundary_layer(length, peclet):
    z = np.linspace(0.02, 0.93, 38)
    values = z**2 - np.exp(peclet * (z - 1)) + np.random.default_rng(0).normal(0, 0.01, len(z))
    problem = pinn.Problem(
        pinn.Box(x=(0, length)),
        ["u", "q"],
        [lambda u, q, x: length * pinn.d(u, x) - length**2 / peclet * pinn.d(u, x, x) - q],
        [pinn.Dirichlet(u=0.0), pinn.Data(x=length * z, u=values, noise=0.01)],
    )
    solution, z = pinn.solve(problem, progress=False), np.linspace(0, 1, 101)
    missed = np.abs(solution(x=length * z)["q"] - 2 * (z - 1 / peclet))
    assert solution.converged and missed.max() < 0.3
    assert (missed < 3 * solution.error(x=length * z)["q"]).all()
