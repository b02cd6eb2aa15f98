"""A solve by local networks as users handle it: budgets, starts, files and pictures."""

import dataclasses

import jax
import matplotlib.pyplot as plt
import numpy as np
import pytest
from cases import XS, compilations, sagging, stream, true_error
from numpy.testing import assert_allclose
from test_local import LOCAL, round_inclusion, solve

import pinn
from pinn.local import limits, newton
from problems import heat_sink, inclusion, mixed_corner

CORNER, PLACES = (
    mixed_corner.problem,
    {"x": np.array([-0.3, 0.0, 0.7, 0.0]), "y": np.array([-0.9, -0.5, 0.0, 0.0])},
)


def unfinished(problem, **options):
    with pytest.warns(pinn.ConvergenceWarning):
        return pinn.solve(problem, progress=False, **options)


@pytest.fixture(scope="module")
def corner():
    return solve(CORNER, 1e-3)


def test_the_network_is_ready_for_jit_vmap_and_grad():
    network = solve(sagging(), 1e-9).network
    slopes = jax.vmap(jax.grad(lambda point: jax.jit(network)(point)[0]))(XS[:, None])
    assert_allclose(slopes[:, 0], 2 * np.sinh(2 * XS), atol=1e-6)
    vector, rebuild = pinn.flatten(network)
    assert np.count_nonzero(jax.grad(lambda v: rebuild(v)(XS[7:8])[0])(vector)) < len(vector) / 2


def test_points_on_walls_and_just_beyond_belong_to_the_cell_inside(corner):
    exact = mixed_corner.reference(**PLACES)["u"]
    assert_allclose(corner(**PLACES)["u"][:3], exact[:3], atol=2e-3)
    assert corner(x=1e-6, y=-0.5)["u"] == pytest.approx(exact[1], abs=2e-3)


def test_the_error_map_follows_the_error():
    solution = solve(sagging(6.0), 1e-6)
    error = np.abs(solution(x=XS)["u"] - np.cosh(6 * XS))
    whole = solution._error_map
    signed = dataclasses.replace(whole, directions=whole.directions[:1] / 2**0.5)
    assert_allclose(signed(XS[:, None])[:, 0], error, atol=error.max() / 20)
    ratios = whole(XS[:, None])[:, 0] / error  # with its envelope
    assert np.quantile(ratios, 0.05) > 0.9 and np.median(ratios) < 1.2


def test_history_and_decisions(corner):
    history, actions = corner.history, [row.action for row in corner.decisions]
    assert list(history["step"]) == list(range(corner.stats["steps"] + 1))
    assert history["error_estimate"][-1] == corner.error_estimate
    assert actions == ["start", *["refine"] * (corner.stats["steps"] - 1), "stop"]


@pytest.mark.parametrize(
    ("budget", "status", "steps"),
    [({"max_steps": 2}, "max_steps", 2), ({"max_time": 1e-6}, "max_time", 0)],
)
def test_budgets(budget, status, steps):
    solution = unfinished(CORNER, **budget)
    assert (solution.status, solution.stats["steps"]) == (status, steps)
    assert "start=solution" in solution.message


def test_a_callback_stops_it_and_so_does_ctrl_c():
    def interrupt(present):
        raise KeyboardInterrupt

    assert unfinished(CORNER, callbacks=[lambda s: s.stats["steps"] == 2]).status == "stopped"
    assert unfinished(CORNER, callbacks=[interrupt]).status == "interrupted"


def test_a_tolerance_below_rounding_stalls():
    solution = unfinished(sagging(), tol=1e-17)
    assert solution.status == "stalled" and "rounding" in solution.message
    assert true_error(solution) < 1e-10


def test_it_stops_before_the_memory_limit(monkeypatch):
    monkeypatch.setattr(newton, "MOST_ENTRIES", 200_000)
    solution = unfinished(CORNER, tol=1e-6)
    assert solution.status == "stalled" and "boxes would need more than" in solution.message
    assert limits.MOST_ENTRIES * 8 <= 6e9 and solution.error_estimate < 0.1


def test_a_start_keeps_its_boxes(corner):
    assert solve(CORNER, 1e-3, start=corner).stats["steps"] <= 2 < corner.stats["steps"]


def test_another_parameter_compiles_nothing():
    solve(sagging(2.0))
    with compilations() as compiled:
        second = solve(sagging(2.2))
    assert not compiled and true_error(second, np.cosh(2.2 * XS)) < 1e-5


def test_a_solution_is_judged_against_another_problem():
    network = solve(sagging(2.0), 1e-6).network
    assert pinn.Solution.from_model(sagging(2.0), network).converged
    wrong = pinn.Solution.from_model(sagging(2.2), network)
    assert wrong.status == "unconverged"
    assert wrong.error_estimate == pytest.approx(true_error(wrong, np.cosh(2.2 * XS)), rel=0.1)


def test_training_goes_on_from_local_networks_and_they_from_training():
    trained = pinn.solve(sagging(), start=solve(sagging()), tol=None, max_steps=0, progress=False)
    assert trained.stats["space"] == "deep" and true_error(trained) < 0.02
    assert solve(sagging(), start=trained, network=LOCAL, max_steps=1).converged


def test_a_checkpoint_resumes_to_the_same_result(corner, tmp_path):
    path = tmp_path / "corner.checkpoint"
    assert unfinished(CORNER, tol=1e-3, max_steps=3, checkpoint=path).stats["steps"] == 3
    assert pinn.load(path).status == "max_steps"
    seen = []
    resumed = solve(
        CORNER, 1e-3, checkpoint=path, callbacks=[lambda s: seen.append(s.stats["steps"])]
    )
    assert seen[0] == 3 and resumed.decisions == corner.decisions
    assert np.array_equal(resumed.history["step"], corner.history["step"])
    assert np.array_equal(resumed(**PLACES)["u"], corner(**PLACES)["u"])
    with pytest.raises(pinn.ProblemError, match="another problem"):
        solve(sagging(), 1e-3, checkpoint=path)


@pytest.mark.parametrize(
    "problem", [round_inclusion()[0], inclusion.problem], ids=["where", "fields"]
)
def test_saving_and_exporting(problem, tmp_path):
    solution, points = solve(problem, 1e-2), np.random.default_rng(0).uniform(-1, 1, (500, 2))
    solution.save(tmp_path / "a.pinn")
    loaded = pinn.load(tmp_path / "a.pinn")
    for name, values in solution(x=points[:, 0], y=points[:, 1]).items():
        assert np.array_equal(loaded(x=points[:, 0], y=points[:, 1])[name], values, equal_nan=True)
    assert np.array_equal(loaded._error_map(points), solution._error_map(points))
    assert pinn.solve(problem, tol=1e-2, start=loaded, max_steps=0, progress=False).converged
    table = np.load(loaded.export(tmp_path / "a.npz", errors=True, resolution=9))
    assert np.nanmax(table["u.error"]) < 0.05


def test_the_boxes_are_drawn_on_request(corner):
    def outlines(solution, **options):
        figure = solution.plot(**options)
        plt.close(figure)
        return [len(c.get_paths()) for c in figure.findobj(lambda a: a.get_gid() == "boxes")]

    assert outlines(corner, boxes=True) == [corner.stats["boxes"]] and not outlines(corner)
    assert outlines(solve(sagging()), boxes=True) == [5]
    assert len(outlines(unfinished(heat_sink.problem, max_steps=1), boxes=True)) == 3
    with pytest.raises(pinn.ProblemError, match="local networks"):
        unfinished(stream(), max_steps=0).plot(boxes=True)


@pytest.mark.parametrize(
    ("problem", "options", "message"),
    [
        (sagging(), {"optimizer": pinn.LBFGS()}, "does not go with optimizer="),
        (sagging(), {"dtype": "float32"}, "does not go with dtype"),
        (sagging(pinn.Range(1, 2)), {}, "it has a Range"),
        (sagging(), {"network": {"u": LOCAL}}, "all the fields at once"),
    ],
)
def test_what_they_cannot_do_is_named(problem, options, message):
    with pytest.raises(pinn.ProblemError, match=message):
        pinn.solve(problem, progress=False, **{"network": LOCAL} | options)


def test_the_first_decision_says_why_the_network_is_deep():
    solution = unfinished(stream(), max_steps=0)
    assert solution.stats["space"] == "deep" and "not elliptic" in solution.decisions[0].reason
