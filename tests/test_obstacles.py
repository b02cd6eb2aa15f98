"""Obstacle problems, against closed forms and finite differences."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import linalg
from test_energy import LINE, check

import pinn
from pinn import Box, Dirichlet, Problem, d, laplacian
from problems import american_put

EDGE = 0.025**0.5


def sagging(x):
    return {"u": 4 * (EDGE - np.minimum(x, 1 - x)).clip(0) ** 2 - 0.1}


def membrane(u):
    return jnp.minimum(8 - laplacian(u), u + 0.1)


@pytest.mark.parametrize(
    "equation",
    [
        membrane,
        lambda u: jnp.where((a := 8 - laplacian(u)) > (b := u + 0.1), b, a),
        lambda u: jnp.maximum(-1e9 * (u + 0.1), laplacian(u) - 8),
        lambda u, x: -(1 + x) * jnp.min(jnp.array([1e-9 * (u + 0.1), 8 - d(u, x, x)])),
    ],
)
def test_the_order_and_the_units_of_the_arguments_do_not_matter(equation):
    check(Problem(LINE, "u", equation, Dirichlet(u=0.0)), sagging, 1e-6)


def by_differences(load, floor, ceiling):
    """An active set method, on finer and finer grids."""
    x, u = np.array([0, 1.0]), np.zeros(2)
    for count in 20 * 3 ** np.arange(7):
        x, u = (new := np.linspace(0, 1, count + 1)), np.interp(new, x, u)
        for _ in range(count):
            free = (np.roll(u, 1) + np.roll(u, -1) + load(x) / count**2) / 2
            held = np.where(x % 1 == 0, 0, free.clip(floor(x), ceiling))
            is_free = (held == free) & (x % 1 != 0)
            bands = np.roll(is_free / -2, 1), 1 + 0 * x, np.roll(is_free / -2, -1)
            given = np.where(is_free, load(x) / count**2 / 2, held)
            u, before = linalg.solve_banded((1, 1), bands, given), u
            if np.abs(u - before).max() < 1e-13:
                break
    return lambda x, grid=x: {"u": np.interp(x, grid, u)}


@pytest.mark.parametrize("seed", range(6))
def test_the_estimate_holds_between_a_floor_and_a_ceiling(seed):
    lower, upper = [20, 4, 0, 0.05, 0.05, 2.5], [200, 14, 6, 0.4, 0.4, 5.5]
    size, rate, phase, depth, height, digits = np.random.default_rng(seed).uniform(lower, upper)

    def load(x, xp=np):
        return size * xp.sin(rate * x + phase)

    def floor(x, xp=np):
        return 0.03 * xp.sin(9 * x) - depth

    def equation(u, x):
        return jnp.clip(-d(u, x, x) - load(x, jnp), u - height, u - floor(x, jnp))

    problem = Problem(LINE, "u", equation, Dirichlet(u=0.0))
    check(problem, by_differences(load, floor, height), 10**-digits)


def test_a_disc_in_other_units():
    def exact(x, y):
        squares = np.maximum((x**2 + y**2) / 0.02**2, 0.2)
        return {"u": 3e-3 + 1e-5 * (squares - 0.2 - 0.2 * np.log(squares / 0.2))}

    def equation(u):
        return jnp.minimum(0.1 - laplacian(u), u - 3e-3)

    rim = Dirichlet(u=float(exact(0.02, 0)["u"]))
    check(Problem(pinn.Ball(x=0, y=0, radius=0.02), "u", equation, rim), exact, 1e-3)


def test_a_point_of_contact_carries_a_force():
    def equation(u, x):
        return jnp.minimum(-d(u, x, x), u - 1 + 5 * jnp.abs(x - 0.3))

    problem = Problem(LINE, "u", equation, Dirichlet(u=0.0))
    check(problem, lambda x: {"u": np.minimum(x / 0.3, (1 - x) / 0.7)})


def test_a_beam_lies_down_on_the_floor():
    def exact(x):
        lifted = (0.35 - np.minimum(x, 1 - x)).clip(0)
        return {"u": lifted**3 * (4 * 0.35 - 3 * lifted) - 0.35**4}

    def equation(u, x):
        return jnp.minimum(d(u, x, x, x, x) + 72, u + 0.35**4)

    check(Problem(LINE, "u", equation, [Dirichlet(u=0.0), pinn.Neumann(u=0.0)]), exact)


def test_an_american_put():
    solution = check(american_put.problem, american_put.reference, 3e-4)
    assert solution(S=70.0, t=0.0)["V"] == pytest.approx(30, abs=1e-3)  # it is sold at once


def test_a_free_boundary_that_moves_forward_in_time():
    def wave(x, t, xp=jnp):
        return xp.where(x < t, xp.expm1(t - x) + x - t, 0)

    def equation(u, x, t):
        return jnp.minimum(d(u, t) - d(u, x, x) + 1, u)

    given = [pinn.Initial(u=0.0), Dirichlet(u=wave)]
    problem = Problem(Box(x=(0, 1.3)) * pinn.Time(t=(0, 1)), "u", equation, given)
    check(problem, lambda x, t: {"u": wave(x, t, np)}, 2e-3)


def test_goals_files_and_resuming(tmp_path):
    problem, path = Problem(LINE, "u", membrane, Dirichlet(u=0.0)), tmp_path / "membrane.checkpoint"
    options = {"goals": {"pull": pinn.Goal(lambda u: pinn.dn(u), "x_min")}, "checkpoint": path}
    with pytest.warns(pinn.ConvergenceWarning, match="steps"):
        pinn.solve(problem, max_steps=2, progress=False, **options)
    solution = check(problem, sagging, **options)
    assert solution.goals["pull"] == pytest.approx(8 * EDGE, rel=1e-4)
    assert pinn.load(path)(x=0.1)["u"] == solution(x=0.1)["u"]
    assert pinn.Solution.from_model(problem, solution.network, tol=1e-3).converged


def test_an_obstacle_that_pulls_is_refused():
    problem = Problem(LINE, "u", lambda u: jnp.minimum(laplacian(u) - 8, u + 0.1), Dirichlet(u=0.0))
    with pytest.raises(pinn.ProblemError, match="opposite signs"):
        pinn.solve(problem)


def test_a_minimum_that_is_only_a_source_keeps_its_units():
    def equation(u, x):
        return -d(u, x, x) - 2 + 100 * jnp.minimum(u + 1, 0)

    solution = check(Problem(LINE, "u", equation, Dirichlet(u=0.0)), lambda x: {"u": x * (1 - x)})
    assert solution.balances


def test_methods_that_would_miss_the_obstacle_refuse_it():
    def loaded(u, f):
        return jnp.minimum(f - laplacian(u), u + 0.1)

    def fractional(u):
        return jnp.minimum(pinn.fractional_laplacian(u, 0.5) + 1, u + 0.1)

    family = {"f": pinn.RandomFunction(of=["x"], length=0.3)}
    for equation, parameters in ((loaded, family), (fractional, None)):
        with pytest.raises(pinn.ProblemError, match="an obstacle"):
            pinn.solve(Problem(LINE, "u", equation, Dirichlet(u=0.0), parameters))
