import subprocess
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy import pi
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import pinn
from pinn import (
    Boundary,
    Box,
    Data,
    Dirichlet,
    Field,
    Final,
    Initial,
    Neumann,
    Periodic,
    Point,
    Problem,
    ProblemError,
    Time,
    Unknown,
    d,
    dn,
    laplacian,
)
from pinn.classical.grids import Elements, graded
from pinn.system.setup import set_up
from problems import rod
from tests.test_solution import Formula

TIME, LINE = Time(t=(0, 1)), Box(x=(0, 1))


def decay(u, t, k):
    return d(u, t) + k * u


def heat(u, x, t):
    return d(u, t) - d(u, x, x)


def error(reference, formula):
    """The worst field's RMS error over its standard deviation."""
    domain = reference.problem.domain
    points = np.random.default_rng(0).uniform(domain.lower, domain.upper, (5000, len(domain.axes)))
    where = dict(zip(domain.labels, points.T, strict=True))
    found = reference(**where)
    return max(
        np.sqrt(np.mean(abs(found[n] - v) ** 2)) / v.std() for n, v in formula(**where).items()
    )


@pytest.fixture(scope="module")
def cooling():
    return pinn.reference(rod.problem)


def test_a_rod_in_its_own_units(cooling):
    assert cooling.converged and cooling.error_estimate == cooling.error_estimates["T"] < 1e-8
    assert error(cooling, rod.reference) < 1e-10
    assert cooling.parameters == {"alpha": 1e-5}
    assert repr(cooling).startswith("Reference: converged") and "elements" in repr(cooling)


def test_it_is_called_like_a_solution(cooling):
    x, t = np.linspace(0, rod.LENGTH, 5)[:, None], np.array([0, 7, 60])
    assert_allclose(cooling(x=x, t=t)["T"], rod.reference(x, t)["T"], rtol=1e-10, strict=True)
    assert cooling(x=0, t=0)["T"].shape == () and cooling(x=[], t=0)["T"].shape == (0,)
    for where, message in [
        ({"x": 0, "t": 61}, "t = 61 is outside.*until="),
        ({"x": 0}, "depends on t"),
        ({"x": 0, "t": 0, "y": 0}, "'y' is not a coordinate"),
        ({"x": [0, 0], "t": [0, 1, 2]}, "do not broadcast"),
    ]:
        with pytest.raises(ProblemError, match=message):
            cooling(**where)


def test_stiff_kinetics_with_a_conservation_law_match_scipy():
    def rates(t, y):
        a, b, c = y
        return [-0.04 * a + 1e4 * b * c, 0.04 * a - 1e4 * b * c - 3e7 * b**2, 3e7 * b**2]

    def robertson(a, b, c, t):
        da, db, _ = rates(t, (a, b, c))
        return d(a, t) - da, d(b, t) - db, a + b + c - 1

    reference = pinn.reference(Problem(Time(t=(0, 1e5)), list("abc"), robertson, Initial(a=1, b=0)))
    t = np.geomspace(1e-3, 1e5, 30)
    expected = solve_ivp(rates, (0, 1e5), [1, 0, 0], "LSODA", t, rtol=1e-11, atol=1e-17).y
    found = reference(t=t)
    assert_allclose([found[name] for name in "abc"], expected, rtol=1e-7, atol=1e-13)


def test_final_conditions_run_a_vector_of_third_order_backward_in_any_units():
    w, size = 1e6, np.array([1e-9, 3e-9])
    problem = Problem(
        Time(t=(-1e-6, 0)),
        Field("u", shape=(2,)),
        lambda u, t: d(u, t, t, t) + w**2 * d(u, t),
        Final(u=0.0, u_t=size * w, u_tt=0.0),
    )
    t = np.linspace(-3e-5, 0, 50)
    found = pinn.reference(problem, until=-3e-5)(t=t)["u"]
    assert_allclose(found / size, np.sin(w * t)[:, None] * [1, 1], atol=1e-8)


def test_equations_and_conditions_may_be_nonlinear_in_what_they_fix():
    def equations(u, w, t):
        return d(u, t) ** 3 + d(u, t) - jnp.cos(t) ** 3 - jnp.cos(t), jnp.exp(w) - 30 - u

    start = Point({"t": 0}, lambda u: jnp.exp(u) - 1)
    reference = pinn.reference(Problem(Time(t=(0, 3)), ["u", "w"], equations, start))
    assert error(reference, lambda t: {"u": np.sin(t), "w": np.log(30 + np.sin(t))}) < 1e-8
    assert_allclose(reference(t=0)["w"], np.log(30))


def test_an_interval_in_space_is_marched_from_its_one_end_through_a_jump():
    conditions = [Dirichlet("x_min", u=0.0), Neumann("x_min", u=-1.0)]
    problem = Problem(LINE, "u", lambda u, x: laplacian(u) - 2.0 * (x > 0.3), conditions)
    assert error(pinn.reference(problem), lambda x: {"u": x + (x > 0.3) * (x - 0.3) ** 2}) < 1e-8


def test_a_wave_with_moving_and_nonlinear_sides():
    def formula(x, t):
        return {"u": np.sin(5 * (x - t))}

    def spring(u, t):
        return dn(u) + u**3 - 5 * jnp.cos(5 - 5 * t) - jnp.sin(5 - 5 * t) ** 3

    conditions = [
        Initial(u=lambda x: jnp.sin(5 * x), u_t=lambda x: -5 * jnp.cos(5 * x)),
        Dirichlet("x_min", u=lambda t: -jnp.sin(5 * t)),
        Boundary("x_max", spring),
    ]
    problem = Problem(TIME * LINE, "u", lambda u, x, t: d(u, t, t) - d(u, x, x), conditions)
    assert error(pinn.reference(problem), formula) < 1e-9


def test_a_periodic_system_of_fourth_order_with_a_mass_matrix():
    def equations(u, v, x, t):
        return d(u - d(u, x, x), t) + d(u, x, x, x, x), d(v, t) + d(v, x) - u

    def formula(x, t):
        u = np.exp(-t / 2 + 1j * x)
        return {"u": u.real, "v": ((u - np.exp(1j * (x - t))) / (1j - 0.5)).real}

    conditions = [Initial(u=lambda x: jnp.cos(x), v=0.0), Periodic("x")]
    reference = pinn.reference(
        Problem(Box(x=(0, 2 * pi)) * TIME, ["u", "v"], equations, conditions)
    )
    assert error(reference, formula) < 1e-9 and "Fourier" in repr(reference)
    assert_allclose(reference(x=20, t=1)["u"], formula(20, 1)["u"])


def test_a_steep_front_draws_the_elements_and_the_estimate_bounds_the_error():
    def front(x, t, xp=jnp):
        return 1 - xp.tanh((x - t - 0.4) / 0.012)

    problem = Problem(
        LINE * Time(t=(0, 0.02)),
        "u",
        lambda u, x, t: d(u, t) + u * d(u, x) - 0.006 * d(u, x, x),
        [Initial(u=front), Dirichlet(u=front)],
    )
    reference = pinn.reference(problem, tol=1e-3)
    assert error(reference, lambda x, t: {"u": front(x, t, np)}) < reference.error_estimate < 1e-3


def test_periodic_elements_join_smoothly_across_the_ends():
    edges = graded(np.linspace(0, 1, 7), lambda x: np.exp(np.sin(2 * pi * x))[None, :, None], 9)
    grid = Elements(edges, (3,), (True,))
    x, ends = grid.rule(2)[0], np.array([0.0, 1.0])
    (state,) = grid.fit(x, np.sin(2 * pi * x + 1)[:, None, None])
    assert len(state) == len(grid.rule()[0])
    assert_allclose(grid.basis(0, ends, 2) @ state, -4 * pi**2 * np.sin(1), rtol=1e-8)


def test_a_solution_gives_its_unknowns_its_law_and_its_start_for_a_forecast():
    def linear(slope):
        layer = eqx.nn.Linear("scalar", "scalar", use_bias=False, key=jax.random.key(0))
        return eqx.tree_at(lambda m: m.weight, layer, jnp.full((1, 1), slope))

    def spring(force, mass):
        terms = [Data(t=[0.5], u=[7.0]), pinn.Penalty(lambda u: u)]
        parameters = {"force": Unknown(force), "m": Unknown(mass)}
        return Problem(
            TIME, "u", lambda u, t, m, force: m * d(u, t, t) + force(u), terms, parameters
        )

    trained = spring(linear(8.0), 2.0)
    network = pinn.nn.Physical(Formula(lambda t: [jnp.sin(2 * t + 1)]))
    model = set_up(trained, network, "float64").model(np.random.default_rng(0))
    solution = pinn.Solution(trained, model, "converged", "", {}, {}, {}, {})
    reference = pinn.reference(spring(linear(1.0), 1.0), parameters=solution, until=9)
    assert reference.problem.domain.upper == [9]
    assert error(reference, lambda t: {"u": np.sin(2 * t + 1)}) < 1e-8
    assert reference.parameters["m"] == 2 and reference.parameters["force"](jnp.ones(())) == 8


@pytest.mark.parametrize("stated", [1.0, Unknown(1.0), pinn.Range(1, 5)])
def test_parameters_take_given_values(stated):
    problem = Problem(TIME, "u", decay, Initial(u=1.0), {"k": stated})
    assert_allclose(pinn.reference(problem, parameters={"k": 3})(t=1)["u"], np.exp(-3))


@pytest.mark.filterwarnings("error:Complex dtype")
def test_a_complex_field():
    problem = Problem(TIME, Field("u", complex=True), decay, Initial(u=1.0), {"k": 1 - 9j})
    assert error(pinn.reference(problem), lambda t: {"u": np.exp((9j - 1) * t)}) < 1e-8


def test_a_constant_converges_and_a_tolerance_out_of_reach_warns():
    assert pinn.reference(Problem(TIME, "u", decay, Initial(u=1.0), {"k": 0.0})).converged
    with pytest.warns(pinn.ConvergenceWarning, match="above tol = 1.0e-20"):
        reference = pinn.reference(Problem(TIME, "u", decay, Initial(u=1.0), {"k": 3}), tol=1e-20)
    assert not reference.converged and 0 < reference.error_estimate < 1e-12


def test_a_blow_up_is_an_error_with_its_time():
    problem = Problem(TIME, "u", lambda u, t: d(u, t) - u**2, Initial(u=4.0))
    with pytest.raises(ProblemError, match="at t = 0.25, .*blows up"):
        pinn.reference(problem)


def swing(u, t):
    return d(u, t, t) + u


def memory(u, t):
    return d(u, t) + pinn.integral(lambda s: pinn.at(u, t=s), (0, t))


START, ENDS = Initial(u=1.0), Dirichlet(u=1.0)
REFUSED = {
    "2 dimensions in space": (Box(x=(0, 1), y=(0, 1)) * TIME, "u", heat, [START, ENDS]),
    "both ends of x": (LINE, "u", lambda u: laplacian(u), ENDS),
    "both ends of t": (TIME, "u", swing, [START, Final(u=0.0)]),
    "periodic in t": (TIME, "u", swing, Periodic("t")),
    "no marching from": (TIME, "u", swing, Point({"t": 0.5}, lambda u: u)),
    "nothing evolves": (TIME, "u", lambda u, t: u - t),
    r"fix 1 of the 2 .*\(u, u_t\)": (TIME, "u", swing, START),
    "cannot be met": (TIME, "u", swing, [Initial(u=1.0, u_t=0.0), Initial(u=2.0)]),
    "already fix": (TIME, "u", swing, Initial(u=1.0, u_tt=0.0)),
    "singular": (TIME, ["u", "v"], lambda u, v, t: [d(u, t) - v, u - t], START),
    "1 equation.* for 2": (TIME, ["u", "v"], lambda u, v, t: d(u, t) - v, START),
    "calls for 2 .* there are 1": (LINE * TIME, "u", heat, [START, Dirichlet("x_min", u=1.0)]),
    "'q' does not depend": (LINE * TIME, ["u", Field("q", of="x")], heat, [START, ENDS]),
    "as a delay": (TIME, "u", lambda u, t: d(u, t) + pinn.at(u, t=t - 1), pinn.History(u=1.0)),
    "or an integral": (TIME, "u", memory, START),
    "Integral reads": (LINE * TIME, "u", heat, [START, ENDS, pinn.Integral(lambda u: u)]),
    "parameters=solution": (TIME, "u", decay, START, {"k": Unknown(1.0)}),
    "'k' is a Range": (TIME, "u", decay, START, {"k": pinn.Range(1, 2)}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_marched_is_refused(message):
    with pytest.raises(ProblemError, match=message):
        pinn.reference(Problem(*REFUSED[message]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameters": {"kk": 1}}, "'kk' is not a parameter"),
        ({"parameters": [1]}, "dict of values or a Solution"),
        ({"parameters": {"k": np.nan}}, "NaN"),
        ({"until": 0}, "above t = 0"),
        ({"until": np.inf}, "finite number"),
        ({"until": "2"}, "finite number"),
        ({"tol": 0}, "positive"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ProblemError, match=message):
        pinn.reference(Problem(TIME, "u", decay, START, {"k": 1.0}), **options)


def test_diffrax_is_imported_only_to_solve():
    code = "import sys, pinn; sys.exit('diffrax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
