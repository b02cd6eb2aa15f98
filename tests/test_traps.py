"""Ordinary problems on which a wrong answer could pass for converged."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import pinn
from pinn import d, dn, laplacian
from pinn.system.setup import set_up

LINE, SQUARE = pinn.Box(x=(0, 1)), pinn.Box(x=(0, 1), y=(0, 1))
DEEP = {"optimizer": pinn.GaussNewton()}


def solve(problem, tol=1e-4, **options):
    return pinn.solve(problem, tol=tol, progress=False, **options)


def wall(k):
    return pinn.Problem(LINE, "u", lambda u, x: d(k(x) * d(u, x), x), pinn.Dirichlet(u=lambda x: x))


def column(load, side):
    def bending(u, x):
        return d(u, x, x) + load * jnp.sin(u) + side

    return pinn.Problem(LINE, "u", bending, pinn.Dirichlet(u=0.0))


@pytest.mark.parametrize(
    ("k", "place", "value"),
    [
        (lambda x: 5.5 + 4.5 * jnp.tanh((x - 0.5) / 1e-5), 0.5, 0.90909),
        (lambda x: jnp.where((x > 0.405) & (x < 0.407), 0.01, 1.0), 0.4, 0.4 / 1.198),
        (lambda x: jnp.where(abs(x - 0.61) < 5e-7, 1e-6, 1.0), 0.4, 0.2),
        (lambda x: 1 / (1 + 1e6 / np.sqrt(np.pi) * jnp.exp(-(((x - 0.7) / 1e-6) ** 2))), 0.4, 0.2),
        (lambda x: jnp.array([1, 0.25, 1])[jnp.searchsorted(np.array([0.5, 0.7]), x)], 0.4, 0.25),
    ],
)
def test_a_steep_step_or_a_thin_layer_has_its_resistance(k, place, value):
    solution = solve(wall(k), 1e-5)
    assert solution.converged
    assert solution(x=place)["u"] == pytest.approx(value, abs=5e-5)


@pytest.mark.parametrize("length", [0.1, 1e-3])
def test_a_short_pulse_heats(length):
    def heater(u, t):
        return d(u, t) + u / 1000 - jnp.where((t > 1234) & (t < 1234 + length), 10 / length, 0.0)

    solution = solve(pinn.Problem(pinn.Time(t=(0, 3600)), "u", heater, pinn.Initial(u=10.0)), 1e-3)
    assert solution.converged
    assert solution(t=1235.0)["u"] == pytest.approx(12.899, abs=2e-3)


@pytest.mark.parametrize(
    "source",
    [
        lambda x, y: 4e4 * ((abs(x) < 0.0025) & (abs(y) < 0.0025)),
        lambda x, y: 1e10 / np.pi * jnp.exp(-1e10 * (x**2 + y**2)),
    ],
)
def test_the_heat_of_a_small_source_leaves(source):
    def plate(u, x, y):
        return laplacian(u) + source(x - 0.3725, y - 0.5825)

    solution = solve(pinn.Problem(SQUARE, "u", plate, pinn.Dirichlet(u=lambda x: x)), 1e-3)
    assert solution.converged and solution.balances["plate"].made == pytest.approx(1, abs=1e-5)
    out = solution.integrate(lambda u: -dn(u), ["x_min", "x_max", "y_min", "y_max"])
    assert out == pytest.approx(1, abs=5e-3)


@pytest.mark.parametrize("term", [lambda u, x: (u - x) / 1e-14, lambda u, x: (1 - d(u, x)) / 1e-7])
def test_a_boundary_layer_far_thinner_than_a_box_is_not_skipped(term):
    ends = pinn.Dirichlet(u=1.0)
    solution = solve(pinn.Problem(LINE, "u", lambda u, x: d(u, x, x) - term(u, x), ends))
    assert solution.converged
    assert_allclose(solution(x=[1e-7, 0.5])["u"], [np.exp(-1), 0.5], atol=0.05)


def test_a_thin_round_coating_has_its_resistance():
    def conduction(u, x, y):
        return pinn.div(jnp.where(abs(jnp.hypot(x, y) - 0.6) < 5e-5, 1e-4, 1.0) * pinn.grad(u))

    pipe = pinn.Ball(x=0, y=0, radius=1, name="skin") - pinn.Ball(x=0, y=0, radius=0.3, name="bore")
    ends = [pinn.Dirichlet("skin", u=0.0), pinn.Dirichlet("bore", u=1.0)]
    solution = solve(pinn.Problem(pipe, "u", conduction, ends), 1e-2)
    resistance = np.log(1 / 0.3) + (1e4 - 1) * np.log(0.60005 / 0.59995)
    assert solution.converged
    assert solution.balances["conduction"].leaves == pytest.approx(2 * np.pi / resistance, 1e-2)


def test_a_feature_that_cannot_be_resolved_is_named():
    def ring(u, x, y):
        return laplacian(u) + 1e6 * jnp.exp(-(((jnp.hypot(x - 0.5, y - 0.5) - 0.3) / 1e-7) ** 2))

    with pytest.warns(pinn.ConvergenceWarning, match=r"feature near x = 0\.\d+, y = 0\.\d+"):
        solution = solve(pinn.Problem(SQUARE, "u", ring, pinn.Dirichlet(u=lambda x: x)))
    assert solution.status == "unconverged"


def test_a_function_that_cannot_be_bounded_is_named():
    def rod(u, x):
        return d(u, x, x) + jax.pure_callback(np.sin, x, x, vmap_method="expand_dims")

    with pytest.warns(pinn.ConvergenceWarning, match="rod passes the coordinates through"):
        assert not solve(pinn.Problem(LINE, "u", rod, pinn.Dirichlet(u=0.0))).converged


def test_a_deep_network_does_not_converge_past_a_pulse_that_it_never_sees():
    def heater(u, t, rate):
        return d(u, t) + rate * u - jnp.where(abs(t - 0.3) < 1e-7, 1e7, 0.0)

    parameters = {"rate": pinn.Range(1, 2)}
    problem = pinn.Problem(pinn.Time(t=(0, 1)), "u", heater, pinn.Initial(u=1.0), parameters)
    with pytest.warns(pinn.ConvergenceWarning, match="near t = 0.3.*hardly a point"):
        assert solve(problem, 1e-2).status == "unconverged"


def test_a_deep_network_is_refused_a_thin_layer_in_a_flux():
    with pytest.raises(pinn.ProblemError, match="jumps at x = 0.61"):
        solve(wall(lambda x: jnp.where(abs(x - 0.61) < 5e-7, 1e-6, 1.0)), **DEEP)


def test_the_estimate_of_a_deep_network_includes_what_it_cannot_hold():
    problem = wall(lambda x: 5.5 + 4.5 * jnp.tanh((x - 0.5) / 1e-7))
    with pytest.warns(pinn.ConvergenceWarning, match="Local networks"):
        solution = solve(problem, 1e-3, **DEEP)
    xs = np.linspace(0, 1, 2001)
    exact = np.where(xs < 0.5, 20 * xs, 9 + 2 * xs) / 11
    errors = solution(x=xs)["u"] - exact
    assert solution.error_estimate == pytest.approx(np.std([errors, -errors]) / exact.std(), 0.05)
    assert_allclose(solution.error(x=xs)["u"], abs(errors), atol=1e-3)


@pytest.mark.parametrize(("side", "middle"), [(0.01, 1.7485), (-1e-7, -1.747)])
def test_a_column_buckles_the_way_that_it_is_pushed(side, middle):
    solution = solve(column(15, side), 1e-3)
    assert solution.converged and "unstable" not in solution.message
    assert solution(x=0.5)["u"] == pytest.approx(middle, abs=1e-3)


@pytest.mark.filterwarnings("ignore:The solution is zero")
def test_an_unstable_state_is_called_so():
    assert "unstable" in solve(column(15, 0.0)).message
    assert "unstable" not in solve(column(9, 0.0)).message
    straight = column(15, 0.01)
    guessed = pinn.Problem(
        LINE, pinn.Field("u", guess=0.0), straight.equations, straight.conditions
    )
    solution = solve(guessed)
    assert "unstable" in solution.message and solution(x=0.5)["u"] < 0


def test_a_deep_network_on_the_unstable_branch_has_not_converged():
    with pytest.warns(pinn.ConvergenceWarning, match="another is reached from rest"):
        assert solve(column(15, 0.01), 1e-3, **DEEP).error_estimate > 1


@pytest.mark.parametrize("length", [4, 15])
def test_stagnation_flow_does_not_reverse(length):
    def hiemenz(f, x):
        return d(f, x, x, x) + f * d(f, x, x) + 1 - d(f, x) ** 2

    ends = [
        pinn.Dirichlet("x_min", f=0.0),
        pinn.Neumann("x_min", f=0.0),
        pinn.Neumann("x_max", f=1),
    ]
    solution = solve(pinn.Problem(pinn.Box(x=(0, length)), "f", hiemenz, ends), 1e-7)
    assert solution.evaluate(lambda f, x: d(f, x, x), x=0.0) == pytest.approx(1.232588, abs=1e-4)


def test_a_stirred_tank_has_its_scales_and_its_history():
    def rates(c, T):
        reaction = 7.2e10 * jnp.exp(-8750 / T) * c
        return 1 - c - reaction, 350 - T + 5e4 / 239 * reaction + 5e4 / 23900 * (280 - T)

    def tank(c, T, t):
        return [d(each, t) - rate for each, rate in zip((c, T), rates(c, T), strict=True)]

    start = pinn.Initial(c=0.87725, T=324.475)
    problem = pinn.Problem(pinn.Time(t=(0, 10)), ["c", "T"], tank, start)
    solution, ts = solve(problem), np.linspace(0, 10, 21)
    exact = solve_ivp(lambda _, y: rates(*y), (0, 10), [0.87725, 324.475], t_eval=ts, rtol=1e-9).y
    assert solution.converged and solution(t=1.0)["T"] == pytest.approx(305.746, abs=1e-3)
    assert_allclose(solution(t=ts)["c"], exact[0], atol=1e-4)
    ratios = set_up(problem, None, "float64").scales.scale / np.ptp(exact, axis=1)
    assert (abs(np.log10(ratios)) < 1).all()


def test_a_fast_vibration_is_not_damped_away_unnoticed():
    def spring(u, t):
        return d(u, t, t) + 500**2 * (u - t)

    problem = pinn.Problem(pinn.Time(t=(0, 1)), "u", spring, pinn.Initial(u=0.01, u_t=1.0))
    solution, ts = solve(problem, 1e-3), np.linspace(0, 1, 999)
    assert solution.converged
    assert_allclose(solution(t=ts)["u"], ts + 0.01 * np.cos(500 * ts), atol=1e-3)


def test_a_beam_bears_a_load_of_a_millionth_of_its_span():
    def beam(u, x):
        return d(u, x, x, x, x) - jnp.where(abs(x - 0.5) < 5e-7, 1e6, 0)

    ends = pinn.Boundary(lambda u, x: [u, d(u, x, x)])
    assert solve(pinn.Problem(LINE, "u", beam, ends))(x=0.5)["u"] == pytest.approx(1 / 48, 1e-8)
