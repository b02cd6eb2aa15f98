"""What `solve` promises, whatever the problem."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from cases import XS, compilations, sagging, solve, true_error

import pinn
from pinn import d
from problems import poisson


@pytest.mark.parametrize("tol", [1e-3, 1e-7])
def test_the_tolerance_is_met_and_the_estimate_is_the_error(tol):
    solution = solve(sagging(), tol=tol)
    assert solution.converged and solution.stats["engine"] == "fused"
    assert true_error(solution) < tol
    assert 1 / 3 < solution.error_estimate / true_error(solution) < 3


def test_a_problem_in_the_plane_with_its_error_map():
    solution = solve(poisson.problem, tol=1e-3)
    points = np.random.default_rng(0).random((2000, 2))
    x, y = points.T
    error = np.abs(solution(x=x, y=y)["u"] - poisson.reference(x, y)["u"])
    assert solution.converged and np.sqrt(np.mean(error**2)) < 3e-4
    assert np.corrcoef(error, solution._error_map(points)[:, 0])[0, 1] > 0.9


def test_the_seed_alone_decides_the_result():
    first, again, other = (solve(sagging(), seed=seed)(x=XS)["u"] for seed in (3, 3, 4))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_history_and_stats():
    solution = solve(sagging(), tol=1e-7)
    history, stats = solution.history, solution.stats
    assert list(history) == ["step", "time", "loss", "error_estimate", "equation", "Dirichlet(u)"]
    assert np.allclose(history["loss"], history["equation"] + history["Dirichlet(u)"], atol=0)
    assert history["step"][0] == 0 and history["step"][-1] == stats["steps"]
    assert 0 < history["time"][-1] <= stats["time"] and 0 <= stats["compile_time"] < stats["time"]


def test_decisions_say_what_was_done_and_why():
    solution = solve(sagging(), tol=1e-7)
    first, *_, last = solution.decisions
    assert (first.step, first.action) == (0, "start")
    assert (last.step, last.action) == (solution.stats["steps"], "stop")
    own = solution.history["error_estimate"][-1]
    assert f"{own:.1e}" in last.reason and last.reason in repr(solution.decisions)
    with pytest.warns(pinn.ConvergenceWarning):
        assert solve(sagging(), max_steps=0).decisions[-1] == (0, "stop", "the steps ran out")


def test_a_missed_tolerance_warns_and_says_where_and_what_to_try():
    with pytest.warns(pinn.ConvergenceWarning, match="worst term is .* at x = .*start=solution"):
        solution = solve(sagging(), tol=1e-9, max_steps=3)
    assert (solution.status, solution.converged, solution.stats["steps"]) == ("max_steps", False, 3)
    assert 1 / 3 < solution.error_estimate / true_error(solution) < 3


def test_a_spent_time_limit_allows_no_step():
    with pytest.warns(pinn.ConvergenceWarning):
        solution = solve(sagging(), max_time=1e-6)
    assert (solution.status, solution.stats["steps"]) == ("max_time", 0)


def test_no_tolerance_means_no_estimate():
    solution = solve(sagging(), tol=None, max_steps=25)
    assert (solution.status, solution.stats["steps"]) == ("finished", 25)
    assert np.isnan(solution.error_estimate) and not solution.converged
    assert true_error(solution) < 1e-5


def test_a_callback_sees_the_present_solution_and_can_stop():
    seen = []

    def watch(present):
        seen.append(true_error(present))
        return len(seen) == 2

    with pytest.warns(pinn.ConvergenceWarning):
        solution = solve(sagging(), tol=1e-14, callbacks=[watch])
    assert solution.status == "stopped" and seen[1] < seen[0]


def test_ctrl_c_returns_the_best_so_far():
    def interrupt(present):
        raise KeyboardInterrupt

    with pytest.warns(pinn.ConvergenceWarning, match="Interrupted"):
        solution = solve(sagging(), tol=1e-14, callbacks=[interrupt])
    assert solution.status == "interrupted" and true_error(solution) < 1e-3


def test_the_progress_bar_shows_the_estimate(capsys):
    pinn.solve(sagging())
    assert "100%" in (shown := capsys.readouterr().err) and "estimated error" in shown


def test_no_steps_only_judges_the_start():
    assert pinn.solve(sagging(), start=solve(sagging()), max_steps=0).converged


def test_start_steps_a_parameter_without_compiling():
    first = solve(sagging(2.0))
    with compilations() as compiled:
        second = solve(sagging(2.2), start=first, seed=1)
        assert not compiled
        jax.jit(lambda x: x + 1)(1.0)
        assert len(compiled) == 1
    assert second.history["loss"][0] < 0.1 * solve(sagging(2.2)).history["loss"][0]
    assert true_error(second, np.cosh(2.2 * XS)) < 1e-4


def test_the_network_is_ready_for_jit_vmap_and_grad():
    network = solve(sagging(), tol=1e-7).network
    slopes = jax.vmap(jax.grad(lambda point: jax.jit(network)(point)[0]))(XS[:, None])
    assert np.allclose(slopes[:, 0], 2 * np.sinh(2 * XS), atol=1e-4)


def test_a_guess_picks_the_branch():
    """Bratu's problem has two solutions; this is the upper one, from its closed form."""
    theta = 10.938702772
    exact = -2 * np.log(np.cosh((XS - 0.5) * theta / 2) / np.cosh(theta / 4))
    field = pinn.Field("u", guess=lambda x: 4 * jnp.sin(jnp.pi * x))
    problem = pinn.Problem(
        pinn.Box(x=(0, 1)), [field], lambda u, x: d(u, x, x) + jnp.exp(u), pinn.Dirichlet(u=0.0)
    )
    assert true_error(solve(problem), exact) < 1e-4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tol": -1}, "tol must be a positive"),
        ({"max_time": 0}, "max_time must be a positive"),
        ({"max_steps": 1.5}, "max_steps must be a whole"),
        ({"tol": None, "max_time": None}, "nothing would end"),
        ({"optimizer": "adam"}, "not an optimiser"),
        ({"optimizer": optax.adam}, "not an optimiser"),
        ({"optimizer": []}, "empty list"),
        ({"sampler": 100}, "not a sampler"),
        ({"dtype": "float16"}, "dtype must be"),
        ({"start": 1}, "start must be a Solution"),
        ({"callbacks": [1]}, "callbacks must be functions"),
        ({"seed": -1}, "seed must be"),
        ({"network": pinn.nn.MLP(600, 2), "optimizer": [optax.sgd(1), None]}, "limit is 200,000"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(pinn.ProblemError, match=message):
        solve(sagging(), **options)


def test_a_start_of_another_problem_is_refused():
    earlier = solve(sagging())
    other = pinn.Problem(
        pinn.Box(x=(0, 1)), "v", lambda v, x: d(v, x), pinn.Dirichlet("x_min", v=1)
    )
    with pytest.raises(pinn.ProblemError, match="its fields are u, not v"):
        solve(other, start=earlier)
    with pytest.raises(pinn.ProblemError, match="coordinates"):
        solve(poisson.problem, start=earlier)
