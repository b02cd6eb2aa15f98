"""Goals meet their tolerance, and balances close."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import pinn
from pinn import Goal, d, div, dn, grad, laplacian
from tests.cases import sagging

SQUARE = pinn.Box(x=(0, 1), y=(0, 1))
DEEP = {"optimizer": pinn.GaussNewton()}


def solve(problem, tol=1e-4, **options):
    return pinn.solve(problem, tol=tol, progress=False, **options)


def rod():
    """T = exp(−π²t) sin πx + x, with a capacity and a conductivity of 3."""
    conditions = [
        pinn.Initial(T=lambda x: jnp.sin(np.pi * x) + x),
        pinn.Dirichlet("x_min", T=0.0),
        pinn.Dirichlet("x_max", T=1.0),
    ]

    def heat(T, x, t):
        return 3 * d(T, x, x) - 3 * d(T, t)

    return pinn.Problem(pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 0.1)), "T", heat, conditions)


def assert_meets(solution, tol, **exact):
    assert solution.converged
    for name, value in exact.items():
        error = np.linalg.norm(solution.goals[name] - np.array(value)) / np.linalg.norm(value)
        assert error < 2 * solution.error_estimates[name] + 1e-12 < 2 * tol


def test_the_current_through_an_electrode_with_a_singular_edge():
    """By symmetry under a quarter turn, electrodes on halves of opposite sides pass one unit."""

    def first(x, y):
        return (y < 1e-9) & (x < 0.5) | (x < 1e-9) & (y < 0.5)

    def second(x, y):
        return first(1 - x, 1 - y)

    conditions = [
        pinn.Dirichlet(first, u=1.0),
        pinn.Dirichlet(second, u=0.0),
        pinn.Neumann(lambda x, y: ~first(x, y) & ~second(x, y), u=0.0),
    ]
    problem = pinn.Problem(SQUARE, "u", lambda u: laplacian(u), conditions)
    solution = solve(problem, goals={"current": Goal(lambda u: dn(u), first)})
    assert_meets(solution, 1e-4, current=1.0)
    assert_allclose(solution.balances["equation"], [1, 1, 0, 0], atol=1e-4)


def test_a_goal_refines_where_the_fields_alone_would_not():
    far = {"far": Goal(lambda u: u, x=0.5), "slope": Goal(lambda u, x: d(u, x), x=0.0)}
    conditions = [pinn.Dirichlet("x_min", u=1.0), pinn.Neumann("x_max", u=0.0)]
    problem = pinn.Problem(pinn.Box(x=(0, 1)), "u", lambda u, x: d(u, x, x) - 900 * u, conditions)
    exact = np.cosh(15) / np.cosh(30)
    assert_meets(solve(problem, 1e-2, goals=far), 1e-2, far=exact, slope=-30)


@pytest.mark.parametrize("options", [{}, DEEP])
def test_goals_and_balances_in_time(options, tmp_path):
    decay = np.exp(-0.1 * np.pi**2)
    goals = {
        "left": Goal(lambda T: T, t=0.1),
        "lost": Goal(lambda T: -3 * dn(T), "x_min"),
        "rate": Goal(lambda T: [dn(T), T], "x_max", t=0.05),
    }
    solution = solve(rod(), goals=goals, **options)
    lost, rate = 0.3 + 3 * (1 - decay) / np.pi, [1 - np.pi * decay**0.5, 1]
    assert_meets(solution, 1e-4, left=0.5 + 2 / np.pi * decay, lost=lost, rate=rate)
    enters, leaves, made, stored = balance = solution.balances["heat"]
    assert_allclose(
        [leaves - enters, made, -stored], np.array([6, 0, 6]) * (1 - decay) / np.pi, atol=2e-4
    )
    assert abs(balance.defect) < 1e-4 and "left = 0.737" in repr(solution)
    solution.save(tmp_path / "rod.pinn")
    loaded = pinn.load(tmp_path / "rod.pinn")
    assert loaded.balances == solution.balances and loaded.goals["lost"] == solution.goals["lost"]


def test_each_material_balances_and_a_goal_may_use_a_field_that_is_put_in():
    left, right = pinn.Box(x=(0, 1)), pinn.Box(x=(1, 3))
    problem = pinn.Problem(
        pinn.Box(x=(0, 3)),
        [pinn.Field("a", where=left), pinn.Field("b", where=right)],
        [
            pinn.Equation(lambda a: -2 * laplacian(a) - 5, name="core"),
            pinn.Equation(lambda b: laplacian(b), name="shell"),
        ],
        [
            pinn.Neumann("x_min", a=0.0),
            pinn.Dirichlet("x_max", b=0.0),
            pinn.Interface(left, right, lambda a, b: [a - b, 2 * dn(a) - dn(b)]),
        ],
    )
    balances = solve(problem).balances
    assert_allclose([balances["core"], balances["shell"]], [[0, 5, 5, 0], [5, 5, 0, 0]], atol=1e-9)

    fields = ["u", pinn.Field("q", shape=(2,))]
    equations = [lambda u, q: q + grad(u), pinn.Equation(lambda q: div(q) - 1, name="mass")]
    goal = {"out": Goal(lambda q, normal: q @ normal, "x_max")}
    solution = solve(
        pinn.Problem(SQUARE, fields, equations, pinn.Dirichlet(u=0.0)), 1e-3, goals=goal
    )
    assert_meets(solution, 1e-3, out=0.25)
    assert solution.balances["mass"].leaves == pytest.approx(1)


def test_a_row_that_is_not_in_divergence_form_has_no_balance():
    problem = pinn.Problem(
        SQUARE, "u", lambda u, x: (1 + x) * laplacian(u) + 1, pinn.Dirichlet(u=0)
    )
    assert solve(problem, 1e-2).balances == {}


def test_a_goal_that_is_not_finite_does_not_converge():
    with pytest.warns(pinn.ConvergenceWarning, match="goal root is not finite"):
        solve(sagging(), goals={"root": Goal(lambda u: jnp.sqrt(-u), x=0.5)})


def test_a_goal_that_symmetry_makes_zero_converges():
    problem = pinn.Problem(SQUARE, "u", lambda u: laplacian(u) + 1, pinn.Dirichlet(u=0.0))
    solution = solve(problem, 1e-2, goals={"moment": Goal(lambda u, x: (x - 0.5) * u)})
    assert solution.converged and abs(solution.goals["moment"]) < 1e-7


@pytest.mark.parametrize(
    ("goals", "message"),
    [
        ([Goal(lambda u: u)], "dict of Goals"),
        ({"u": Goal(lambda u: u)}, "Rename the goal"),
        ({"a": Goal(lambda u: u, x=2.0)}, "Goal 'a': x = 2 is outside"),
        ({"a": Goal(lambda u: dn(u))}, "only a boundary has a normal"),
        ({"a": Goal(lambda v: v)}, "'v' names no"),
        ({"a": Goal(lambda u: u, "top")}, "top"),
    ],
)
def test_a_mistake_in_a_goal_is_named_before_the_solve(goals, message):
    with pytest.raises(pinn.ProblemError, match=message):
        solve(sagging(), goals=goals)
