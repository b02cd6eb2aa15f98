"""Optimal control, against closed forms, and against SciPy's minimum of the discretised cost."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, optimize

import pinn
from pinn import Dirichlet, Field, Initial, Minimize, Problem, d, dn, laplacian
from pinn.analysis.optimality import optimality_system, with_exact_penalties
from pinn.system.setup import set_up
from problems import bounded_control, heating_control

pi = np.pi
LINE, XS = pinn.Box(x=(0, 1)), np.linspace(0, 1, 101)


def solve(problem, **options):
    solution = pinn.solve(problem, progress=False, **options)
    assert solution.converged, solution.message
    return solution


def error(found, exact):
    return np.sqrt(np.mean((found - exact) ** 2)) / np.std(exact)


def heated(y, u, x):
    return d(y, x, x) + u


def tracking(y, u, x):
    return (y - jnp.sin(pi * x)) ** 2 + 0.01 * u**2


def penalised():
    misfit = pinn.Penalty(lambda y, x: y - jnp.sin(pi * x))
    terms = [Dirichlet(y=0.0), misfit, pinn.Penalty(lambda u: u, weight=0.01)]
    return Problem(LINE, ["y", "u"], heated, terms)


def test_penalties_alone_minimise_the_sum_as_written(tmp_path):
    solution, exact = solve(penalised(), tol=1e-2), np.sin(pi * XS) / (1 + 0.01 * pi**4)
    assert solution.stats["space"] == "local"
    assert solution(x=0.5)["y"] == pytest.approx(0.50656, rel=2e-3)
    assert error(solution(x=XS)["y"], exact) < 2 * solution.error_estimates["y"]
    assert error(solution(x=XS)["u"], pi**2 * exact) < 2 * solution.error_estimates["u"]

    solution.save(tmp_path / "control.pinn")
    stated = Problem(LINE, ["y", "u"], [heated, Minimize(tracking)], Dirichlet(y=0.0))
    finer = solve(stated, start=pinn.load(tmp_path / "control.pinn"), tol=1e-8)
    assert error(finer(x=XS)["y"], exact) < 1e-8
    assert error(finer(x=XS)["adjoint"], -0.02 * pi**2 * exact) < 1e-8


def test_penalties_that_stay_in_the_loss_keep_their_ratio():
    problem = Problem(
        LINE,
        ["y", Field("u", bounds=(-100, 100))],
        heated,
        [
            Dirichlet(y=0.0),
            pinn.Penalty(lambda y, x: (1 + 9 * x) * (y - 1)),
            pinn.Penalty(lambda u: 1e3 * u, weight=0.01),
        ],
    )
    assert with_exact_penalties(problem) is problem
    objective = set_up(problem, None, "float64").objective()
    first, second = np.asarray(objective.weights[-1])
    assert (second / first) ** 2 == pytest.approx(0.01) and objective.profiles[-1] is None


def test_a_penalty_beside_data_is_no_cost():
    problem = penalised()
    terms = [*problem.conditions, pinn.Data(x=[0.5], y=[0.4])]
    problem = Problem(LINE, ["y", "u"], heated, terms)
    assert with_exact_penalties(problem) is problem


def test_a_disc_in_si_units():
    solution = solve(heating_control.problem, tol=heating_control.tol)
    x = heating_control.RADIUS * np.sqrt(XS)
    found, exact = solution(x=0.6 * x, y=0.8 * x), heating_control.reference(0.6 * x, 0.8 * x)
    assert solution.stats["space"] == "local"
    assert max(error(found[name], exact[name]) for name in exact) < 2 * heating_control.tol


def test_a_coefficient_is_controlled_with_convection_and_a_radiating_end():
    def equation(y, q, x):
        return d((1 + q) * d(y, x), x) - 2 * d(y, x) + 4

    def cost(y, q):
        return (y - 0.3) ** 2 + q**2

    end = pinn.Boundary("x_max", lambda y, q: (1 + q) * dn(y) + y + y**4)
    terms = [Dirichlet("x_min", y=0.0), end, Minimize(cost)]
    solution = solve(Problem(LINE, ["y", Field("q", scale=0.1)], equation, terms), tol=1e-6)

    def total(change):
        def rates(x, z):
            q = solution(x=x)["q"] + change(x)
            return [slope := z[1] / (1 + q), 2 * slope - 4, cost(z[0], q)]

        def ends(a, b):
            return [a[0], a[2], b[1] + b[0] + b[0] ** 4]

        return integrate.solve_bvp(rates, ends, XS, np.zeros((3, 101)), tol=1e-4).y[2, -1]

    for k in range(3):
        below, here, above = (total(lambda x: s * np.cos(k * pi * x)) for s in (-1e-2, 0, 1e-2))  # noqa: B023
        assert abs(above - below) < 2e-2 * (above + below - 2 * here)


def test_a_wall_with_a_cost_and_no_condition_is_controlled():
    """The state is a·x, and ∫ (ax − 1)² + 0.5 a² is least at a = 0.6."""
    costs = [Minimize(lambda y: (y - 1) ** 2), Minimize(lambda y: dn(y) ** 2, "x_max", weight=0.5)]
    problem = Problem(LINE, "y", lambda y, x: d(y, x, x), [Dirichlet("x_min", y=0.0), *costs])
    assert error(solve(problem)(x=XS)["y"], 0.6 * XS) < 1e-4


def test_a_regulator_follows_the_riccati_equation():
    A, B, last = np.array([[0, 1], [-2, -0.3]]), np.array([0, 1.0]), np.diag([3.0, 0.5])
    problem = Problem(
        pinn.Time(t=(0, 2)),
        [Field("z", shape=2), "u"],
        lambda z, u, t: d(z, t) - A @ z - B * u,
        [
            Initial(z=[1.0, 0.0]),
            Minimize(lambda z, u: z @ z + 0.2 * u**2),
            Minimize(lambda z: z @ last @ z, t=2),
        ],
    )

    def riccati(_, flat):
        P = flat.reshape(2, 2)
        return -(A.T @ P + P @ A - np.outer(P @ B, P @ B) / 0.2 + np.eye(2)).ravel()

    P = integrate.solve_ivp(riccati, (2, 0), last.ravel(), rtol=1e-10, dense_output=True).sol
    found = solve(problem)(t=2 * XS)
    feedback = -np.einsum("i,ijt,tj->t", B, P(2 * XS).reshape(2, 2, -1), found["z"]) / 0.2
    assert error(found["u"], feedback) < 3e-4


def test_a_rod_is_cooled_as_its_one_mode_would_be():
    problem = Problem(
        LINE * pinn.Time(t=(0, 1)),
        ["T", "u"],
        lambda T, u, x, t: d(T, t) - d(T, x, x) / pi**2 - u,
        [
            Dirichlet(T=0.0),
            Initial(T=lambda x: jnp.sin(pi * x)),
            Minimize(lambda T, u: 3 * T**2 + u**2),
            Minimize(lambda T: T**2, t=1),
        ],
    )
    # The Riccati equation −P′ = 3 − 2P − P² rests at P = 1, so u = −T.
    found = solve(problem, tol=1e-2)(x=XS[:, None], t=XS)
    assert error(found["u"], -np.sin(pi * XS[:, None]) * np.exp(-2 * XS)) < 2e-2


def test_an_unknown_number_is_a_design_variable():
    problem = Problem(
        LINE,
        "y",
        lambda y, x, k: d(y, x, x) - k * y,
        [
            Dirichlet("x_min", y=1.0),
            pinn.Boundary("x_max", lambda y, k: dn(y) + k * y),
            Minimize(lambda y, k: y**2 + 0.02 * k**2),
        ],
        {"k": pinn.Unknown(1.0)},
    )

    def cost(k):
        m = np.sqrt(k)
        y = np.cosh(m * (1 - XS)) + m * np.sinh(m * (1 - XS))
        return integrate.simpson((y / y[0]) ** 2, x=XS) + 0.02 * k**2

    best = optimize.minimize_scalar(cost, bounds=(0.1, 10), options={"xatol": 1e-9}).x
    assert solve(problem).parameters["k"] == pytest.approx(best, rel=2e-4)


def test_a_source_rests_on_its_bounds(tmp_path):
    solution = solve(bounded_control.problem, tol=1e-3)
    points = {"x": XS[:, None], "y": XS}
    found, exact = solution(**points), bounded_control.reference(**points)
    assert solution.stats["space"] == "local"
    assert error(found["u"], exact["u"]) < min(1e-3, 2 * solution.error_estimates["u"])
    assert (found["u"].min(), found["u"].max()) == bounded_control.BOUNDS

    solution.save(tmp_path / "bounded.pinn")
    loaded = pinn.load(tmp_path / "bounded.pinn")
    np.testing.assert_array_equal(loaded(**points)["u"], found["u"])
    assert loaded.evaluate(lambda u, x: [u, d(u, x)], x=0.25, y=0.5).tolist() == [1.5, 0]


@pytest.mark.parametrize("options", [{}, {"optimizer": pinn.GaussNewton()}])
def test_a_regulator_is_saturated_at_first(options):
    """Once the control is free, the Riccati equation gives u = −y tanh(3 − t)."""
    problem = Problem(
        pinn.Time(t=(0, 3)),
        ["y", Field("u", bounds=(-1, None))],
        lambda y, u, t: d(y, t) - u,
        [Initial(y=2.0), Minimize(lambda y, u: y**2 + u**2)],
    )
    switch, ts = optimize.brentq(lambda t: (2 - t) * np.tanh(3 - t) - 1, 0, 2), 3 * XS
    exact = np.maximum(-np.sinh(3 - ts) / np.sinh(3 - switch), -1)
    solution = solve(problem, tol=1e-3, goals={"push": pinn.Goal(lambda u: u)}, **options)
    assert solution.goals["push"] == pytest.approx(1 / np.sinh(3 - switch) - 2, rel=1e-3)
    assert error(solution(t=ts)["u"], exact) < min(1e-3, 2 * solution.error_estimates["u"])
    assert solution(t=0.5)["u"] == -1


@pytest.mark.parametrize(("price", "smoothing"), [(1e-6, 0), (1e-5, 1e-5)])
def test_bounded_controls_match_the_least_discretised_cost(price, smoothing):
    """A cheap control is nearly bang-bang. One whose slope has a cost is an obstacle problem."""

    def cost(y, u, x):
        slope = smoothing * d(u, x) ** 2 if smoothing else 0
        return (y - jnp.sin(2 * pi * x) - 0.3) ** 2 + price * jnp.exp(6 * x) * u**2 + slope

    fields = ["y", Field("u", bounds=(-10, 15))]
    solution = solve(Problem(LINE, fields, heated, [Dirichlet(y=0.0), Minimize(cost)]), tol=1e-3)
    x = np.linspace(0, 1, n := 801)
    shares = np.r_[0.5, np.ones(n - 2), 0.5]  # of the trapezoidal rule
    green = (np.minimum.outer(x, x) - np.outer(x, x)) * x[1]
    slopes = np.diff(np.eye(n), axis=0) / x[1]
    form = green @ green + price * np.diag(shares * np.exp(6 * x)) + smoothing * slopes.T @ slopes
    load = green @ (np.sin(2 * pi * x) + 0.3)
    best = optimize.minimize(
        lambda u: (u @ (slope := form @ u - load) - u @ load, 2 * slope),
        0 * x,
        jac=True,
        bounds=[(-10, 15)] * n,
        options={"ftol": 0, "gtol": 1e-12},
    ).x
    assert (best.min(), best.max()) == pytest.approx((-10, 15))
    assert error(solution(x=x)["u"], best) < 1e-3


def test_a_bounded_control_with_a_quartic_cost():
    """The target is such that the adjoint is −4 sin(πx), so u³ = sin(πx) between the bounds."""

    def best(x, xp=np):
        return xp.cbrt(xp.sin(pi * x)).clip(0.6, 0.9)

    def cost(y, u, x):
        return (y - (1 + 4 * pi**2) * jnp.sin(pi * x)) ** 2 / 2 + u**4

    def equation(y, u, x):
        return d(y, x, x) + u - best(x, jnp) + pi**2 * jnp.sin(pi * x)

    problem = Problem(
        LINE, ["y", Field("u", bounds=(0.6, 0.9))], equation, [Dirichlet(y=0.0), Minimize(cost)]
    )
    assert error(solve(problem, tol=1e-3)(x=XS)["u"], best(XS)) < 1e-3


@pytest.mark.parametrize(
    ("fields", "cost", "message"),
    [
        ([Field("y", bounds=(0, 0.2)), "u"], tracking, "the equations fix it"),
        (["y", Field("u", bounds=(-1, 1))], lambda y, u: y + u**2 + abs(u), "slope would jump"),
        (
            ["y", Field("u", bounds=(0, 1))],
            lambda y, u: (y - 1) ** 2 + u,
            "jump between its bounds",
        ),
    ],
)
def test_bounds_that_have_no_projection_are_refused(fields, cost, message):
    with pytest.raises(pinn.ProblemError, match=message):
        pinn.solve(Problem(LINE, fields, heated, [Dirichlet(y=0.0), Minimize(cost)]))


def test_adjoints_take_no_name_that_is_in_use():
    def cost(y, u, adjoint_=0.01):
        return (y - 1) ** 2 + adjoint_ * u**2

    problem = Problem(LINE, ["y", "u"], heated, [Dirichlet(y=0.0), Minimize(cost)], {"adjoint": 1})
    assert optimality_system(problem).outputs == ("y", "u", "adjoint__")
    assert "Minimize" in repr(problem)
    with pytest.raises(pinn.ProblemError, match="cannot find the control"):
        pinn.reference(problem)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (pinn.Data(x=[0.5], y=[1.0]), "no adjoint is derived for Data"),
        (pinn.Point({"x": 0.5}, lambda y: y - 1), "the adjoint would jump"),
        (Minimize(lambda y: pinn.at(y, x=0.5) ** 2), "reads the fields at other points"),
        (Minimize(lambda y: jnp.where(y > 0.3, 1.0, 0.0)), "a jump has no slope"),
        (Minimize(lambda y: [y, y]), "one real number"),
        (Minimize(lambda y: y**2, x=1), "only the time can be fixed"),
        (Minimize(lambda y: y**2, "top"), "no boundary part 'top'"),
        (Minimize(lambda u: -(u**2)), "concave in the control u"),
        (Dirichlet("x_min", u=0.0), "depends on the control u"),
        (Dirichlet("x_min", y=0.0), "repeats another condition"),
    ],
)
def test_what_has_no_adjoint_is_refused(term, message):
    problem = Problem(LINE, ["y", "u"], heated, [Dirichlet(y=0.0), Minimize(tracking), term])
    with pytest.raises(pinn.ProblemError, match=message):
        pinn.solve(problem)


def test_an_oblique_derivative_is_refused():
    wall = pinn.Boundary(lambda T, x: dn(T) + 0.5 * d(T, x) + T)
    cost = Minimize(lambda T, u: (T - 1) ** 2 + u**2)
    problem = Problem(
        pinn.Box(x=(0, 1), y=(0, 1)), ["T", "u"], lambda T, u: laplacian(T) + u, [wall, cost]
    )
    with pytest.raises(pinn.ProblemError, match="derivative along the wall"):
        pinn.solve(problem)


def test_a_cost_that_is_not_convex_is_warned_of():
    cost = Minimize(lambda y, u: u**2 - 1e3 * (y - 1) ** 2)
    with pytest.warns(pinn.ProblemWarning, match="may be a saddle"):
        optimality_system(Problem(LINE, ["y", "u"], heated, [Dirichlet(y=0.0), cost]))
