"""Confidence intervals, against Student's t and by their coverage."""

import dataclasses

import numpy as np
import pytest
import scipy.stats

import pinn
from pinn import Box, Data, Dirichlet, Problem, ProblemError, Unknown, d
from pinn.estimate.freedom import degrees_of_freedom

XS = np.linspace(0.1, 0.9, 5)
SHAPES = np.stack([XS * (1 - XS) / 2, XS * (1 - XS**2) / 6], axis=1)
VALUES = SHAPES @ [2.0, 3.0] + 0.01 * np.random.default_rng(0).normal(size=len(XS))


def rod(noise=None, bounds=None):
    return Problem(
        Box(x=(0, 1)),
        "u",
        lambda u, x, q: d(u, x, x) + q[0] + q[1] * x,
        [Dirichlet(u=0.0), Data(x=XS, u=VALUES, noise=noise)],
        {"q": Unknown([1.0, 1.0], bounds)},
    )


def textbook(level, noise=None):
    best, (squares,), *_ = np.linalg.lstsq(SHAPES, VALUES)
    errors = np.linalg.norm(np.linalg.pinv(SHAPES), axis=1) * (noise or np.sqrt(squares / 3))
    return (
        np.array((scipy.stats.norm if noise else scipy.stats.t(3)).interval(level))[:, None]
        * errors
        + best
    )


@pytest.fixture(scope="module")
def solution():
    return pinn.solve(rod(), progress=False)


def test_five_rows_give_students_interval_also_after_loading(solution, tmp_path):
    solution.save(tmp_path / "rod.pinn")
    for own in (solution, pinn.load(tmp_path / "rod.pinn")):
        assert own.confidence_intervals()["q"] == pytest.approx(textbook(0.95), abs=1e-5)
        assert own.confidence_intervals(0.5)["q"].upper == pytest.approx(textbook(0.5)[1], abs=1e-5)


def test_stated_noise_gives_the_normal_interval_within_the_bounds():
    found = pinn.solve(rod(0.03, (0, None)), progress=False).confidence_intervals(0.99)["q"]
    assert textbook(0.99, 0.03).min() < 0
    assert found == pytest.approx(textbook(0.99, 0.03).clip(0), abs=1e-3)


def test_a_deep_network_counts_its_degrees_of_freedom_too():
    solution = pinn.solve(rod(), optimizer=pinn.GaussNewton(), progress=False)
    assert solution.stats["degrees_of_freedom"]["q"] == pytest.approx([3, 3], abs=0.5)
    assert np.diff(solution.confidence_intervals()["q"], axis=0) == pytest.approx(
        np.diff(textbook(0.95), axis=0), rel=0.25
    )


@pytest.mark.parametrize(
    ("counts", "noises"), [((5, 5), (1, 1)), ((10, 10, 10), (1, 2, 4)), ((3, 30), (1, 1))]
)
def test_intervals_from_short_runs_cover_about_as_often_as_they_say(counts, noises):
    """Of a common mean, in which each run counts by the noise that its own misfit shows."""
    random, n = np.random.default_rng(0), np.array(counts)
    runs = [own * random.normal(size=(5000, k)) for k, own in zip(counts, noises, strict=True)]
    means, scatters = np.transpose([(own.mean(axis=1), own.var(axis=1)) for own in runs], (1, 2, 0))
    best = means.mean(axis=1, keepdims=True)
    for _ in range(50):
        squares = scatters + (means - best) ** 2
        shares = n / squares / (n / squares).sum(axis=1, keepdims=True)
        best = (shares * means).sum(axis=1, keepdims=True)
    variances = shares**2 * squares / (n - shares)
    scores = np.abs(best[:, 0]) / np.sqrt(variances.sum(axis=1))
    quantiles = scipy.stats.t.ppf(0.975, degrees_of_freedom(variances, n - shares))
    assert np.mean(scores < quantiles) == pytest.approx(0.95, abs=0.025)
    assert np.mean(scores < 1.96) < 0.92


def test_an_unconverged_fit_warns_and_one_with_no_bars_refuses(solution):
    with pytest.warns(pinn.ConvergenceWarning, match="may be far too narrow"):
        dataclasses.replace(solution, status="max_time").confidence_intervals()
    with pytest.raises(ProblemError, match="no standard errors"):
        dataclasses.replace(solution, standard_errors={}).confidence_intervals()


@pytest.mark.parametrize("level", [95, 0, "high"])
def test_a_level_is_a_probability(solution, level):
    with pytest.raises(ProblemError, match="level must be a probability"):
        solution.confidence_intervals(level)
