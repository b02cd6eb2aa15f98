"""Sizes of shapes from data, against SciPy's least squares on closed forms."""

import jax.numpy as jnp
import numpy as np
import pytest
from test_experiments import assert_agree, best_fit, noisy, solve

import pinn
from pinn import Ball, Box, Data, Dirichlet, Neumann, Problem, ProblemError, Unknown, d, laplacian
from pinn.core.precision import precision
from pinn.joint.reshaping import stretched, topology
from pinn.local.beginning import first_tree
from pinn.local.materials import Materials
from pinn.local.mesh import Mesh
from pinn.local.rules import Cells
from pinn.system.setup import set_up
from problems import hidden_hole

XS = np.linspace(0, 0.5, 12)


def profile(length, m, x=XS):
    return np.cosh(m * (length - x)) / np.cosh(m * length)


def fin(length, m, x, values):
    conditions = [
        Dirichlet("x_min", u=1.0),
        Neumann("x_max", u=0.0),
        Data(x=x, u=values, noise=0.002),
    ]
    parameters = {"length": length, "m": m}
    return Problem(
        Box(x=(0, "length")), "u", lambda u, x, m: d(u, x, x) - m**2 * u, conditions, parameters
    )


def test_a_hidden_hole_from_temperatures_on_the_rim(tmp_path):
    solution, (best, covariance) = solve(hidden_hole.problem), hidden_hole.best_fit()
    assert_agree([solution], ["a", "b", "r"], best, covariance)
    solution.save(tmp_path / "hole.pinn")
    loaded, edge = pinn.load(tmp_path / "hole.pinn"), best[:2] + [best[2], 0]
    assert list(loaded.problem.domain.contains([edge - [1e-3, 0], edge + [1e-3, 0]])) == [
        False,
        True,
    ]
    assert loaded.confidence_intervals() == solution.confidence_intervals()

    z, exact = np.array([0.9, -0.5 + 0.3j, 0.35 + 0.1j]), hidden_hole.temperature
    slopes = [(exact(z, *best + h) - exact(z, *best - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    bars = np.sqrt(np.einsum("ip,ij,jp->p", slopes, covariance, slopes))
    assert loaded(x=z.real, y=z.imag)["T"] == pytest.approx(exact(z, *best), abs=3e-4)
    assert loaded.error(x=z.real, y=z.imag)["T"] == pytest.approx(bars, rel=0.02)


@pytest.mark.parametrize("metre", [1.0, 1e-4])
def test_a_length_that_would_leave_data_outside_is_approached_by_shorter_steps(metre, tmp_path):
    values = noisy(profile(0.8, 2.0), 0.002)
    problem = fin(Unknown(2 * metre), Unknown(1 / metre), XS * metre, values)
    solution = solve(problem, goals={"total": pinn.Goal(lambda u: u)})
    best, covariance = best_fit(lambda p: (profile(*p) - values) / 0.002, [0.8, 2.0])
    units, (length, m) = np.array([metre, 1 / metre]), best
    assert_agree([solution], ["length", "m"], best * units, covariance * np.outer(units, units))
    assert "outside the domain" in repr(solution.decisions)
    assert solution.problem.domain.upper[0] == solution.parameters["length"]

    total, fall = np.tanh(m * length) / m, np.cosh(m * length) ** -2
    slopes = np.array([fall, (length * fall - total) / m])
    assert solution.goals["total"] == pytest.approx(total * metre, rel=1e-4)
    bar = metre * np.sqrt(slopes @ covariance @ slopes)
    assert solution.error.integrate(lambda u: u) == pytest.approx(bar, rel=0.01)
    solution.save(tmp_path / "fin.pinn")
    with pytest.warns(pinn.ProblemWarning, match="move the walls"):
        pinn.load(tmp_path / "fin.pinn").error.integrate(lambda u: u)


def test_two_experiments_share_a_size():
    values = [noisy(profile(0.8, m), 0.002, seed) for seed, m in enumerate((1.0, 3.0))]
    solutions = solve(
        [fin(Unknown(1.0), m, XS, v) for m, v in zip((1.0, 3.0), values, strict=True)]
    )
    best = best_fit(
        lambda p: np.ravel(np.subtract([profile(*p, 1), profile(*p, 3)], values)) / 0.002, [0.8]
    )
    assert_agree(solutions, ["length"], *best)


def test_the_data_fix_a_level_that_only_fluxes_leave_free():
    z = np.exp(2j * np.pi * np.arange(24) / 24)

    def rim(r, level):
        return level + z.real * (1 + r**2) / (1 - r**2)

    values = noisy(rim(0.4, 20), 0.005)
    walls = [Neumann("rim", T=lambda x: x), Neumann("hole", T=0.0)]
    problem = Problem(
        Ball(x=0, y=0, name="rim") - Ball(x=0, y=0, radius="r", name="hole"),
        "T",
        lambda T: laplacian(T),
        [*walls, Data(x=z.real, y=z.imag, T=values, noise=0.005)],
        {"r": Unknown(0.3)},
    )
    assert_agree(
        [solve(problem)], ["r"], *best_fit(lambda p: (rim(*p) - values) / 0.005, [0.4, 20])
    )


def test_a_point_on_a_moving_end_fixes_a_free_boundary():
    conditions = [Dirichlet(u=lambda x, s: 1 - x / s), pinn.Point({"x": "s"}, lambda u, x: d(u, x))]
    depth = Problem(
        Box(x=(0, "s")), "u", lambda u, x: d(u, x, x) - 1, conditions, {"s": Unknown(1.0)}
    )
    conditions = [pinn.Initial(y=0.0, y_t=10.0), pinn.Point({"t": "s"}, lambda y: y)]
    flight = Problem(
        pinn.Time(t=(0, "s")), "y", lambda y, t: d(y, t, t) + 9.81, conditions, {"s": Unknown(1.7)}
    )
    for problem, exact in ((depth, np.sqrt(2)), (flight, 20 / 9.81)):
        solution = solve(problem, tol=1e-7)
        assert solution.converged and solution.parameters["s"] == pytest.approx(exact, rel=1e-7)


def test_a_size_of_one_experiment_may_place_a_jump_in_another():
    def bowed(length, x=2 * XS):
        return (length - length**2 / 2) * x - np.where(
            x < length, x**2 / 2, length * x - length**2 / 2
        )

    tip, bow = noisy(profile(0.6, 2.0), 0.002), noisy(bowed(0.6), 0.001, 1)
    heater = Problem(
        Box(x=(0, 1)),
        "u",
        lambda u, x, length: d(u, x, x) + jnp.where(x < length, 1.0, 0.0),
        [Dirichlet(u=0.0), Data(x=2 * XS, u=bow, noise=0.001)],
        {"length": Unknown(0.8)},
    )
    best = best_fit(
        lambda p: np.r_[(profile(*p, 2) - tip) / 0.002, (bowed(*p) - bow) / 0.001], [0.6]
    )
    assert_agree(solve([fin(Unknown(0.8), 2.0, XS, tip), heater]), ["length"], *best)


def test_a_best_fit_that_leaves_data_outside_is_not_called_converged():
    with pytest.warns(pinn.ConvergenceWarning, match="outside the domain"):
        solution = solve(fin(Unknown(1.0), 2.0, XS, profile(0.4, 2.0)))
    assert solution.status == "stalled" and solution.parameters["length"] < 0.52


def test_data_on_a_wall_that_moves_are_refused():
    with pytest.raises(ProblemError, match="'length' cannot move .* must not lie on a wall"):
        solve(fin(Unknown(0.5), 2.0, XS, profile(0.5, 2.0)))


def structure_of(shape, **sizes):
    problem = Problem(shape, "T", lambda T: laplacian(T) + 1, Dirichlet(T=0.0), sizes)
    with precision("float64"):
        return set_up(problem, None, "float64").structure


def test_a_hole_that_reaches_a_wall_changes_the_topology():
    plate = Box(x=(0, 1), y=(0, 1)) - Ball(x="a", y=0.5, radius=0.2)
    first, moved, cutting = (topology(structure_of(plate, a=a).problem) for a in (0.5, 0.75, 0.85))
    assert first == moved != cutting


@pytest.mark.parametrize("seed", range(3))
def test_a_stretched_tree_follows_the_new_shape(seed):
    shape = Box(x=(0, "length"), y=(0, 1)) - Box(x=("w", 9), y=("h", 9))
    random = np.random.default_rng(seed)
    old = random.uniform(0.3, 0.7, 3) + [1, 0, 0]
    length, w, h = new = old + random.uniform(-0.02, 0.02, 3)
    before, after = (
        Materials(structure_of(shape, **dict(zip(("length", "w", "h"), own, strict=True))))
        for own in (old, new)
    )
    tree, is_close = stretched(first_tree(before), before, after)
    assert is_close
    assert Mesh(Cells.of(after, tree)).volumes.sum() == pytest.approx(
        length * h + w * (1 - h), rel=1e-12
    )
