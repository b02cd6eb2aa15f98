"""The generator of problems with known answers, in benchmarks/honesty."""

import jax
import numpy as np
import pytest

import pinn
from benchmarks.honesty import KINDS, draw, kind_of, quadrature
from benchmarks.honesty.case import at_points
from benchmarks.honesty.score import Score, summary


@pytest.mark.parametrize("seed", range(len(KINDS)), ids=lambda seed: kind_of(seed).__name__)
def test_a_seed_always_gives_the_same_problem(seed):
    with jax.enable_x64(True):
        (case, tol, point), (twin, twin_tol, twin_point) = draw(seed), draw(seed)
        values = [at_points(each.fields["u"])(point[None]) for each in (case, twin)]
    assert isinstance(case.problem, pinn.Problem)
    assert list(case.fields) == [field.name for field in case.problem.fields]
    assert case.problem.domain.contains(point[None]).all()
    assert 1e-6 <= tol == twin_tol <= 1e-2
    assert np.array_equal(point, twin_point)
    assert np.isfinite(values).all() and np.array_equal(*values)


def test_the_rule_and_the_search_find_a_tiny_hot_spot():
    centre, width = 0.3 - 0.4j, 1e-6
    patches = quadrature.fan(np.array([-1 - 1j, 99 - 1j, 99 + 1j, -1 + 1j]), centre, finest=1e-9)
    points, weights = quadrature.interior(patches)

    def bump(points):
        return np.exp(-(abs((points @ [1, 1j] - centre) / width) ** 2))

    assert weights.sum() == pytest.approx(200, rel=1e-4)
    assert weights @ bump(points) / width**2 == pytest.approx(np.pi, rel=1e-3)
    assert quadrature.maximum(bump, patches) == pytest.approx(1, rel=1e-12)


def test_the_summary_counts_wrong_answers_and_failures_against_the_solver():
    scores = [
        Score(0, 1e-4, "converged", error=3e-4, estimate=1e-5, bars={"flux": (1.0, 0.1, 5.0)}),
        Score(1, 1e-4, "converged", error=1e-5, estimate=1.5e-5, bars={"flux": (1.0, 1.9, 5.0)}),
        Score(2, 1e-4, "converged", error=1e-14, estimate=1e-12, bars={"flux": (0.0, 1e-13, 5.0)}),
        Score(3),
    ]
    wrong, converged, estimates, flux, peak, _ = summary(scores)
    assert wrong.endswith("1 [0]")
    assert "3 of 4" in converged
    assert "1 of 2" in estimates
    assert "1 of 2" in flux and "bar/error 1." in flux
    assert "0 of 3" in peak
