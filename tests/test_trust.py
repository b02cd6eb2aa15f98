"""The estimate, what is left undetermined, and what the solver does when it is stuck."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
from cases import XS, sagging, small_mlp, solve, true_error

import pinn
from pinn import d
from pinn.analysis.freedom import CONSTANT, FUNCTION_OF_TIME
from pinn.estimate import ErrorEquation, estimate_error
from pinn.system import state as states
from pinn.system.sampling import Evidence
from pinn.system.setup import set_up
from pinn.training.examination import better
from pinn.training.progress import Candidate
from problems import kovasznay, potential, standing_wave, taylor_green

LINE = pinn.Box(x=(0, 1))


def forced(k, source, condition):
    """u″ + k u = source · cos πx, in one form so that its cases compile once."""

    def equation(u, x, k, source):
        return d(u, x, x) + k * u - source * jnp.cos(jnp.pi * x)

    return pinn.Problem(LINE, "u", equation, condition, {"k": k, "source": source})


RANDOM = np.random.default_rng(0)


def state_of(problem, model=None):
    setup = set_up(problem, None, "float64")
    plan = states.plan_for(setup, pinn.Adaptive())
    return states.State.of(setup, model or setup.model(RANDOM), plan, RANDOM)


def judged(state):
    estimate = estimate_error(ErrorEquation(state, RANDOM), RANDOM)
    return Candidate(state, estimate, estimate)


def test_a_free_constant_is_reported_and_left_out_of_the_error():
    solution = solve(forced(0.0, -(np.pi**2), pinn.Neumann(u=0.0)))
    assert solution.converged and solution.undetermined == {"u": CONSTANT}
    assert np.std(solution(x=XS)["u"] - np.cos(np.pi * XS)) < 1e-4


def test_contradictory_terms_never_converge():
    with pytest.warns(pinn.ConvergenceWarning, match="fluxes and sources do not add up"):
        problem = pinn.Problem(LINE, "u", lambda u, x: d(u, x, x) + 1, pinn.Neumann(u=0.0))
        solution = solve(problem, network=small_mlp(), tol=1e-2)
    assert solution.status == "stalled"


def test_free_parts_are_read_from_the_terms():
    def free(problem):
        return set_up(problem, None, "float64").structure.free_parts

    fixed = kovasznay.problem
    unpinned = pinn.Problem(
        fixed.domain, fixed.fields, fixed.equations, fixed.conditions[0], fixed.parameters
    )
    assert (free(fixed), free(unpinned)) == ({}, {2: CONSTANT})
    assert free(taylor_green.problem) == {2: FUNCTION_OF_TIME}


def test_a_missing_inflow_condition_is_undetermined_not_converged():
    problem = pinn.Problem(
        LINE * pinn.Time(t=(0, 1)),
        fields=["u"],
        equations=lambda u, x, t: d(u, t) + d(u, x),
        conditions=pinn.Initial(u=lambda x: jnp.sin(x)),
    )
    with pytest.warns(pinn.ConvergenceWarning, match="does not fix u.*holds on x_min, x_max"):
        solution = solve(problem, tol=1e-2)
    assert solution.status == "undetermined" and "u" in solution.undetermined


def test_collapse_to_zero_warns():
    with pytest.warns(pinn.ProblemWarning, match="zero everywhere"):
        solve(forced(3.0, 0.0, pinn.Dirichlet(u=0.0)))


@pytest.mark.parametrize(("width", "k"), [(1, 8.0), (2, 8.0), (1, 3.0), (2, 3.0)])
def test_a_network_too_small_for_the_tolerance_is_not_believed(width, k):
    with pytest.warns(pinn.ConvergenceWarning, match="larger network"):
        solution = solve(sagging(k), network=small_mlp(width=width), tol=1e-5)
    assert true_error(solution, np.cosh(k * XS)) < 3 * solution.error_estimate


def test_a_field_that_the_network_cannot_make_is_not_believed():
    """Around a thin wire, a paraboloid meets both conditions and no small step improves on it."""
    gap = pinn.Ball(x=0, y=0, radius=1, name="shield") - pinn.Ball(
        x=0, y=0, radius=0.01, name="wire"
    )
    ends = [pinn.Dirichlet("shield", u=0.0, weight=16), pinn.Dirichlet("wire", u=1.0, weight=16)]
    with pytest.warns(pinn.ConvergenceWarning):
        solution = solve(pinn.Problem(gap, "u", lambda u: pinn.laplacian(u), ends), max_steps=20)
    r = np.sqrt(np.linspace(1e-4, 1, 2000))
    exact = np.log(r) / np.log(0.01)
    error = np.sqrt(np.mean((solution(x=r, y=0.0)["u"] - exact) ** 2)) / exact.std()
    assert error < 5 * solution.error_estimate


def test_a_choice_of_columns_estimates_a_large_network(monkeypatch):
    monkeypatch.setattr(states, "COLUMNS", 25)
    with pytest.warns(pinn.ConvergenceWarning):
        solution = solve(sagging(), tol=1e-12, max_steps=8)
    assert solution.stats["weights"] > 5 * 4 * 25
    assert 1 / 3 < solution.error_estimate / true_error(solution) < 3


def test_an_overrated_scale_does_not_pass_a_wrong_field_as_constant():
    base = potential.problem
    fields = ["u", pinn.Field("q", scale=1e15)]
    problem = pinn.Problem(base.domain, fields, base.equations, base.conditions)
    assert 0.1 < set_up(base, None, "float64").scales.scale[1] < 100
    with pytest.warns(pinn.ConvergenceWarning):
        assert not solve(problem, tol=1e-3, max_steps=30).converged


def test_an_oscillation_is_found_from_a_smooth_start():
    solution = solve(standing_wave.problem, tol=1e-5)
    xs = np.linspace(0.5, 3.14, 500)
    assert solution.converged and np.std(solution(x=xs)["u"] - np.sin(20 * xs)) < 1e-5


def test_an_unstable_start_is_marched_from():
    """On all of its time at once, the logistic curve settles on the steady state at zero."""
    problem = pinn.Problem(
        pinn.Time(t=(0, 12)), "u", lambda u, t: d(u, t) - u * (1 - u), pinn.Initial(u=0.01)
    )
    # A user's network is not cut into windows.
    solution, times = solve(problem, network=pinn.nn.MLP(12)), 12 * XS
    assert solution.converged and "end march" in [row.action for row in solution.decisions]
    assert np.allclose(solution(t=times)["u"], 1 / (1 + 99 * np.exp(-times)), atol=1e-4)


def test_a_field_that_is_zero_everywhere_converges_beside_one_that_is_not():
    problem = pinn.Problem(
        LINE,
        fields=["u", "v"],
        equations=lambda u, v, x: [d(u, x, x) + v - 2, d(v, x, x) - v * u],
        conditions=pinn.Dirichlet(u=0.0, v=0.0),
    )
    solution = solve(problem, tol=1e-6)
    assert solution.converged and not solution.undetermined
    assert np.std(solution(x=XS)["v"]) < 1e-6 * solution.stats["spreads"]["v"] < 1e-6


def test_an_estimate_that_later_points_refute_is_not_kept():
    """The first points miss a thin source, and later ones find it."""

    def equation(u, x):
        needle = jnp.exp(-(((x - 0.37) / 1e-5) ** 2)) / (1e-5 * np.sqrt(np.pi))
        return d(u, x, x) + np.pi**2 * jnp.sin(np.pi * x) + needle

    smooth = solve(
        pinn.Problem(
            LINE,
            "u",
            lambda u, x: d(u, x, x) + np.pi**2 * jnp.sin(np.pi * x),
            pinn.Dirichlet(u=0.0),
        )
    )
    blind = judged(
        state_of(pinn.Problem(LINE, "u", equation, pinn.Dirichlet(u=0.0)), smooth.network)
    )
    assert blind.estimate.bound < 1e-4
    units = np.c_[np.zeros(999), 0.37 + 1e-5 * RANDOM.normal(size=999)]
    plan = blind.state.plan.adapted(Evidence([units, None], [np.ones(999), None]))
    seeing = judged(blind.state.with_plan(plan).moved(blind.state.vector, RANDOM))
    assert better(seeing, blind, 1e-4, judged, RANDOM).estimate.worst > 1e-2


def test_a_shapeless_state_with_a_tiny_error_is_not_the_best():
    found = judged(state_of(sagging()))

    def made_up(error, spread):
        figures = {"errors": {"u": error}, "spreads": {"u": spread}}
        return found._replace(estimate=dataclasses.replace(found.estimate, **figures))

    collapsed, fair = made_up(2e-7, 1e-7), made_up(1e-3, 1)
    assert better(fair, collapsed, 1e-9, judged, RANDOM) is fair
    assert better(collapsed, fair, 1e-9, judged, RANDOM) is fair


def test_a_rigid_rotation_is_free_until_a_condition_holds_it():
    def stress(w):
        return pinn.grad(w) + pinn.grad(w).T + pinn.div(w) * jnp.eye(2)

    def slopes(*held):
        pulled = pinn.Boundary(lambda w, normal: stress(w) @ normal - normal)
        square, field = pinn.Box(x=(0, 1), y=(0, 0.1)), pinn.Field("w", shape=(2,))
        problem = pinn.Problem(square, field, lambda w: pinn.div(stress(w)), [pulled, *held])
        return set_up(problem, None, "float64").structure.free_slopes

    pin, roller = (
        pinn.Point({"x": 0, "y": 0}, lambda w: w),
        pinn.Point({"x": 1, "y": 0}, lambda w: w[1]),
    )
    assert (slopes(), slopes(pin), slopes(pin, roller)) == (["w"], ["w"], [])


def test_bare_faces_are_found():
    def order(*conditions):
        domain, start = LINE * pinn.Time(t=(0, 1)), pinn.Initial(u=0.0)
        problem = pinn.Problem(
            domain, "u", lambda u, x, t: d(u, t) - d(u, x, x), [start, *conditions]
        )
        return set_up(problem, None, "float64").structure.bare_order

    left, right = pinn.Dirichlet("x_min", u=0.0), pinn.Point({"x": 1.0}, lambda u: u)
    assert (order(left), order(left, right), order(pinn.Periodic("x"))) == (2, 0, 0)


def test_bare_parts_are_named():
    def bare(domain, *conditions):
        problem = pinn.Problem(domain, "u", lambda u: pinn.laplacian(u), list(conditions))
        return set_up(problem, None, "float64").structure.bare_parts

    square, floor = pinn.Box(x=(0, 1), y=(0, 1)), pinn.Dirichlet("y_min", u=0.0)
    assert bare(square, floor, pinn.Periodic("x")) == ["y_max"]
    holed = square - pinn.Ball(x=0.5, y=0.5, radius=0.2, name="hole")
    assert bare(holed, floor, pinn.Neumann(["x_min", "x_max", "y_max"], u=1.0)) == ["hole"]


def test_an_unsettled_fit_warns_of_its_error_bars():
    base, data = sagging(), pinn.Data(x=XS, u=np.cosh(2 * XS))
    problem = pinn.Problem(base.domain, "u", base.equations, data, {"k": pinn.Unknown(1e3)})
    with pytest.warns(pinn.ConvergenceWarning, match="Do not rely yet on k"):
        solve(problem, network=small_mlp(), max_steps=0)


@pytest.mark.parametrize(
    ("fields", "equation", "expected"),
    [
        ("u", lambda u, x, t: d(u, t) + u * d(u, x) - d(u, x, x), True),
        ("u", lambda u, x, t: d(u, t) + d(u, x, x) + d(u, x, x, x, x), True),
        ("u", lambda u, x, t: d(u, t) + d(u, x), False),
        ("u", lambda u, x, t: d(u, t) - d(u, x, x) + d(u, x, x, x), False),
        ("u", lambda u, x, t: d(u, t) - d(u, x, x, t) + d(u, x), False),
        ("u", lambda u, x, t: d(u, t, t) - d(u, x, x), False),
        (["u", "v"], lambda u, v, x, t: [d(u, t) + d(v, x, x), d(v, t) - d(u, x, x)], False),
    ],
)
def test_only_equations_like_the_heat_equation_forget_a_rough_start(fields, equation, expected):
    problem = pinn.Problem(LINE * pinn.Time(t=(0, 1)), fields, equation, pinn.Initial(u=0.0))
    assert set_up(problem, None, "float64").structure.is_diffusive == expected
