"""`caputo` and `fractional_laplacian`, against closed forms and a random walk."""

import math

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import erf, erfcx, gamma, hyp1f1, j0, jn_zeros, wofz

import pinn
from pinn import Box, Dirichlet, Initial, Problem, Time, Unknown, caputo, d, laplacian
from pinn import fractional_laplacian as riesz
from problems._mittag_leffler import relaxation

LINE, ROD, UNIT = Box(x=(-1, 1)), Box(x=(0, 1)), Time(t=(0, 1))
DISC, SQUARE = pinn.Ball(x=0, y=0), Box(x=(-1, 1), y=(-1, 1))
START, SEEN = Initial(u=1.0), pinn.Data(t=[0.5, 1.0], u=[0.5, 0.4])


def solve(*statement, **settings):
    return pinn.solve(Problem(*statement), **{"progress": False, "tol": 1e-5} | settings)


def check(solution, exact, tol=1e-5):
    """It has converged, and its estimate is near its error."""
    problem = solution.problem
    points = problem.domain.interior().spread(2000, len(problem.inputs))[0]
    at = dict(zip(problem.inputs, points.T, strict=True))
    error = np.sqrt(np.mean(np.abs(solution(**at)["u"] - exact(**at)) ** 2)) / exact(**at).std()
    assert solution.converged and error <= tol
    assert error / 2 - 1e-11 <= solution.error_estimates["u"] <= 20 * error + 1e-11


def getoor(dimension, s, gap):
    """Where the squared radius exceeds that of the point by `gap`."""
    return gamma(dimension / 2) / (4**s * gamma(1 + s) * gamma(dimension / 2 + s)) * gap**s


def subdiffusion(alpha=0.5):
    conditions = [Initial(u=lambda x: jnp.sin(jnp.pi * x)), Dirichlet(u=0.0)]
    return ROD * UNIT, "u", lambda u, x, t: caputo(u, t, alpha) - d(u, x, x), conditions


@pytest.fixture(scope="module")
def rod():
    return solve(*subdiffusion())


def test_the_reference_is_the_mittag_leffler_function():
    t = np.linspace(0, 3, 7)
    np.testing.assert_allclose(relaxation(0.5, 4.0, t), erfcx(4 * t**0.5), atol=1e-10)
    series = sum((-(t**1.6)) ** k / gamma(1.6 * k + 1) for k in range(40))
    np.testing.assert_allclose(relaxation(1.6, 1.0, t), series, atol=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_relaxation_of_any_order_in_any_units(seed):
    random = np.random.default_rng(seed)
    alpha, span = (0.2, 0.55, 0.9, 1.0, 1.3, 1.8)[seed], 10 ** random.uniform(-4, 4)
    rate, start = random.uniform(1, 5) / span**alpha, random.uniform(-9, 9) * span
    solution = solve(
        Time(t=(start, start + span)),
        "u",
        lambda u, t, alpha: caputo(u, t, alpha) + rate * (u - 300),
        Initial(u=301.0, **{"u_t": 0.0} if alpha > 1 else {}),
        {"alpha": alpha},
    )
    check(solution, lambda t: 300 + relaxation(alpha, rate, t - start))


def test_subdiffusion(rod):
    check(rod, lambda x, t: erfcx(np.pi**2 * t**0.5) * np.sin(np.pi * x))
    assert rod.stats["space"] == "series"


def test_evaluate_takes_caputo_of_any_expression(rod):
    t = np.array([1e-4, 0.3, 1.0])
    found = rod.evaluate(lambda u, t: [caputo(u, t, 0.5), caputo(t**2.5, t, 1.2)], x=0.5, t=t)
    np.testing.assert_allclose(found[:, 0], -(np.pi**2) * erfcx(np.pi**2 * t**0.5), rtol=1e-4)
    np.testing.assert_allclose(found[:, 1], gamma(3.5) / gamma(2.3) * t**1.3, rtol=1e-9)


def test_the_error_of_a_quantity_includes_that_of_its_rule():
    solution = solve(UNIT, "u", lambda u, t: caputo(u, t, 0.5) + u, START)

    def fast(t):
        return caputo(jnp.sin(3000 * t), t, 0.5)

    error = abs(solution.evaluate(fast, t=1.0) - 3000**0.5 * math.sin(3000 + np.pi / 4))
    assert 1e-2 < error < 5 * solution.error.evaluate(fast, t=1.0)


@pytest.mark.parametrize(
    ("equation", "start", "exact"),
    [
        (
            lambda u, t: caputo(u, t, 0.4) + u**2 - gamma(1.3) / gamma(0.9) * t**-0.1 - t**0.6,
            Initial(u=0.0),
            lambda t: t**0.3,
        ),
        (
            lambda u, t: caputo(u, t, 0.3) + u - jnp.where(t < 0.37, 0.0, 1.0),
            Initial(u=0.0),
            lambda t: 1 - relaxation(0.3, 1.0, (t - 0.37).clip(0)),
        ),
        (
            lambda u, t: caputo(u, t, 1.0) - jnp.exp(-(((t - 0.37) / 1e-4) ** 2)) / 1e-4,
            Initial(u=0.0),
            lambda t: np.pi**0.5 * (1 + erf((t - 0.37) / 1e-4)) / 2,
        ),
        (
            lambda u, t: d(u, t, t) + caputo(u, t, 1.5) - 3.75 * t**0.5 - gamma(3.5) * t,
            Initial(u=1.0, u_t=2.0),
            lambda t: 1 + 2 * t + t**2.5,
        ),
    ],
    ids=["nonlinear", "step", "pulse", "two orders"],
)
def test_ordinary_equations(equation, start, exact):
    check(solve(UNIT, "u", equation, start), exact)


def test_a_complex_field_in_a_system():
    def system(u, v, t):
        return caputo(u, t, 0.5) - v, v - 2j * u

    fields = [pinn.Field(name, complex=True) for name in "uv"]
    check(solve(UNIT, fields, system, START), lambda t: wofz(2 * t**0.5))


def bessel(r, zero=float(jn_zeros(0, 1)[0])):  # noqa: B008
    return sum((-((zero * r) ** 2) / 4) ** k / float(math.factorial(k)) ** 2 for k in range(14))


@pytest.mark.parametrize(
    ("space", "wall", "mode", "rate"),
    [
        (ROD, pinn.Neumann(u=0.0), lambda x: jnp.cos(np.pi * x), np.pi**2),
        (LINE, pinn.Periodic("x"), lambda x: jnp.sin(np.pi * x + 1), np.pi**2),
        (
            pinn.Axisymmetric(Box(r=(0, 1))),
            Dirichlet(u=0.0),
            lambda r: bessel(r),
            jn_zeros(0, 1)[0] ** 2,
        ),
        (
            DISC,
            Dirichlet(u=0.0),
            lambda x, y: bessel(jnp.hypot(x, y)),
            jn_zeros(0, 1)[0] ** 2,
        ),
        (SQUARE, pinn.Neumann(u=0.0), lambda x, y: jnp.sin(np.pi * x / 2), np.pi**2 / 4),
    ],
    ids=["Neumann", "periodic", "cylinder", "disc", "square"],
)
def test_a_mode_decays_under_any_condition(space, wall, mode, rate):
    assert bessel(0.7) == pytest.approx(j0(0.7 * jn_zeros(0, 1)[0]))
    conditions = [Initial(u=mode), wall]
    solution = solve(
        space * UNIT, "u", lambda u, t: caputo(u, t, 0.7) - laplacian(u), conditions, tol=1e-3
    )
    check(solution, lambda t, **x: np.asarray(mode(**x)) * relaxation(0.7, rate, t), 1e-3)


def test_a_narrow_initial_state_is_not_missed():
    *statement, (_, wall) = subdiffusion(0.9)
    start = Initial(u=lambda x: jnp.exp(-(((x - 0.43) / 0.002) ** 2)))
    solution = solve(*statement, [start, wall], tol=0.3)
    k = np.pi * np.arange(1, 2000)
    modes = 0.004 * np.pi**0.5 * np.sin(0.43 * k) * np.exp(-((0.001 * k) ** 2)) * np.sin(0.7 * k)
    exact = modes @ relaxation(0.9, k[:, None] ** 2, 0.1)
    assert solution(x=0.7, t=0.1)["u"] == pytest.approx(exact, rel=0.02)


def test_a_spot_that_no_rule_can_follow_is_not_converged():
    def equation(u, x, y):
        return riesz(u, 0.5) - 1 - jnp.exp(-1e5 * ((x - 0.3) ** 2 + y**2))

    with pytest.warns(pinn.ConvergenceWarning, match="between the nodes"):
        solve(DISC, "u", equation, tol=1e-2)


def test_a_fast_swing_that_long_cells_damp_is_an_error():
    def equation(u, t):
        return caputo(u, t, 2.0) + 4e6 * (u - t)

    with pytest.warns(pinn.ConvergenceWarning):
        solution = solve(UNIT, "u", equation, Initial(u=0.003, u_t=1.0), tol=1e-3, max_steps=1)
    assert solution.error_estimate > 0.003 / 2**0.5 * 12**0.5 / 2


def test_blowing_up_is_not_converged():
    with pytest.warns(pinn.ConvergenceWarning, match="blow up"):
        solution = solve(UNIT, "u", lambda u, t: caputo(u, t, 0.7) - u**2, START, tol=1e-2)
    assert solution.status == "stalled" and solution.error_estimate >= 1


@pytest.mark.parametrize("seed", range(4))
def test_getoors_solution_on_any_interval(seed):
    random = np.random.default_rng(seed)
    s, half = (0.15, 0.4, 0.5, 0.9)[seed], 10 ** random.uniform(-3, 3)
    lower = half * random.uniform(-20, 20)
    domain, walls = Box(x=(lower, lower + 2 * half)), [Dirichlet(u=0.0)] * (seed % 2)
    solution = solve(domain, "u", lambda u: riesz(u, s) - 1, walls)
    check(solution, lambda x: getoor(1, s, (x - lower) * (lower + 2 * half - x)))
    ends = np.array([lower, lower + half / 3, lower + 2 * half])
    np.testing.assert_allclose(solution.evaluate(lambda u: riesz(u, s), x=ends), 1, atol=1e-4)
    assert np.abs(solution(x=ends[::2])["u"]).max() < 1e-12 * half ** (2 * s)


def test_a_nonlinear_equation_on_a_disc():
    def exact(x, y):
        return x * getoor(4, 0.3, 1 - x**2 - y**2)  # Bochner's relation adds two dimensions

    def equation(u, x, y):
        return riesz(u, 0.3) + u**3 - x - exact(x, y) ** 3

    check(solve(DISC, "u", equation), exact)


def test_getoors_solution_in_a_ball():
    solution = solve(pinn.Ball(x=0, y=0, z=1, radius=2), "u", lambda u: riesz(u, 0.6) - 1)
    check(solution, lambda x, y, z: getoor(3, 0.6, 4 - x**2 - y**2 - (z - 1) ** 2))


def test_derivatives_beside_the_fractional_laplacian():
    def exact(x, t):
        return t**0.6 * getoor(1, 0.75, 1 - x**2)

    def equation(u, x, t):
        known = exact(x, t)
        left = caputo(u, t, 0.6) + riesz(u, 0.75) + d(u, x)
        return left - gamma(1.6) * exact(x, 1.0) - t**0.6 - d(known, x)

    check(solve(LINE * UNIT, "u", equation, Initial(u=0.0)), exact)


def test_a_square_against_a_walk_on_spheres():
    """Kyprianou, Osojnik and Shardlow (2018): the flight leaves each ball by a Beta law."""
    solution, random = (
        solve(SQUARE, "u", lambda u: riesz(u, 0.6) - 1, tol=2e-3),
        np.random.default_rng(0),
    )
    walkers, total = np.full(200_000, 0.5 + 0.3j), 0.0
    while len(walkers):
        radii = 1 - np.maximum(abs(walkers.real), abs(walkers.imag))
        total += getoor(2, 0.6, radii**2).sum() / 200_000
        turns = np.exp(2j * np.pi * random.random(len(radii)))
        walkers = walkers + radii * turns / np.sqrt(random.beta(0.6, 0.4, len(radii)))
        walkers = walkers[np.maximum(abs(walkers.real), abs(walkers.imag)) < 1 - 1e-9]
    assert solution.converged and solution(x=0.5, y=0.3)["u"] == pytest.approx(total, rel=4e-3)
    bell = solution.evaluate(lambda x, y: riesz(jnp.exp(-16 * (x**2 + y**2)), 0.3), x=0.1, y=0.2)
    assert bell == pytest.approx(64**0.3 * gamma(1.3) * hyp1f1(1.3, 1, -0.8), rel=1e-5)


def test_the_order_and_its_standard_error_are_those_of_a_fit_of_the_closed_form():
    from scipy.optimize import curve_fit

    t = np.linspace(0.02, 2, 60)
    u = relaxation(0.7, 2.0, t) + 0.005 * np.random.default_rng(0).normal(size=60)
    solution = solve(
        Time(t=(0, 2)),
        "u",
        lambda u, t, alpha, k: caputo(u, t, alpha) + k * u,
        [START, pinn.Data(t=t, u=u)],
        {"alpha": Unknown(0.3), "k": Unknown(1.0)},
    )
    best, covariance = curve_fit(lambda t, alpha, k: relaxation(alpha, k, t), t, u, [0.7, 2.0])
    assert solution.converged
    for name, value, variance in zip(["alpha", "k"], best, np.diag(covariance), strict=True):
        assert solution.parameters[name] == pytest.approx(value, rel=1e-4)
        assert solution.standard_errors[name] == pytest.approx(variance**0.5, rel=0.02)
    lower, upper = solution.confidence_intervals()["alpha"]
    assert (upper - lower) / 2 == pytest.approx(2.0017 * covariance[0, 0] ** 0.5, rel=0.01)
    assert 1e-4 < solution.error(t=1.0)["u"] < 0.005


def test_the_order_in_space_is_inferred():
    x = np.linspace(-0.9, 0.9, 7)
    data = pinn.Data(x=x, u=getoor(1, 0.7, 1 - x**2))
    solution = solve(LINE, "u", lambda u, s: riesz(u, s) - 1, data, {"s": Unknown(0.3, (0, 1))})
    assert solution.converged and solution.parameters["s"] == pytest.approx(0.7, rel=1e-6)


def test_unknowns_that_the_data_cannot_tell_apart():
    x = np.linspace(-0.9, 0.9, 7)
    data, unknowns = pinn.Data(x=x, u=(1 - x**2) ** 0.5), {"a": Unknown(2.0), "b": Unknown(1.0)}
    with pytest.warns(pinn.ConvergenceWarning, match="cannot tell a and b apart"):
        solution = solve(LINE, "u", lambda u, a, b: a * riesz(u, 0.5) - b, data, unknowns)
    assert solution.standard_errors["a"] == np.inf


def test_saving_and_plotting(rod, tmp_path):
    rod.save(tmp_path / "rod.pinn")
    loaded = pinn.load(tmp_path / "rod.pinn")
    at = {"x": np.linspace(0, 1, 5), "t": 0.2}
    np.testing.assert_array_equal(loaded(**at)["u"], rod(**at)["u"])
    assert loaded.error(x=0.5, t=0.2)["u"] > 0
    loaded.plot(tmp_path / "rod.png")
    assert solve(*subdiffusion(), start=loaded).stats["steps"] == 1 < rod.stats["steps"]


def test_a_checkpoint_is_resumed_and_a_goal_is_met(rod, tmp_path):
    with pytest.warns(pinn.ConvergenceWarning, match="steps ran out"):
        solve(*subdiffusion(), checkpoint=tmp_path / "file", max_steps=1)
    resumed = solve(*subdiffusion(), checkpoint=tmp_path / "file")
    assert resumed.error_estimate == rod.error_estimate and resumed.decisions == rod.decisions
    goals = {"middle": pinn.Goal(lambda u: u, x=0.0)}
    solution = solve(LINE, "u", lambda u: riesz(u, 0.5) - 1, goals=goals)
    assert solution.goals["middle"] == pytest.approx(1) and "middle" in solution.error_estimates


def test_a_trained_network_is_never_converged():
    problem = Problem(UNIT, "u", lambda u, t: caputo(u, t, 0.5) - t**1.5, Initial(u=0.0))
    with pytest.warns(pinn.ConvergenceWarning, match="fractional operator"):
        pinn.solve(problem, tol=0.05, network=pinn.nn.MLP(4, 1), max_steps=30, progress=False)


def decay(u, t):
    return caputo(u, t, 0.5) + u


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ((LINE, lambda u: riesz(u, 0.5), Dirichlet(u=1.0)), "Dirichlet value of 0"),
        ((LINE, lambda u: riesz(u, 0.5) - 1, pinn.Neumann(u=0.0)), "Dirichlet value of 0"),
        ((LINE, lambda u: riesz(u - 1, 0.5) + u), "zero where its fields are"),
        ((LINE, lambda u: riesz(u, 1.0) - 1), "write -laplacian"),
        ((LINE, lambda u, x: riesz(u, 0.3) + d(u, x) - 1), "only if s > 1/2"),
        ((SQUARE - Box(x=(0, 1), y=(0, 1)), lambda u: riesz(u, 0.5) - 1), "convex polygon"),
        ((UNIT, lambda u: riesz(u, 0.5) - 1), "acts on an interval"),
        ((LINE, lambda u, x: caputo(u, x, 0.5) - 1), "along the domain's Time"),
        ((UNIT, lambda u, t: caputo(u, 0.5, t)), "the time itself and then the order"),
        ((UNIT, lambda u, t: caputo(u, t, 2.5), START), "order 2.5"),
        ((UNIT, lambda u, t: caputo(u, t, t), START), "vary with a coordinate"),
        ((UNIT, lambda u, t: caputo(caputo(u, t, 0.5), t, 0.2), START), "inner one a field"),
        ((UNIT, lambda u, t: d(decay(u, t), t), START), "derivative of a fractional"),
        ((UNIT, lambda u, t, a: decay(u, t) - (t > a), [START, SEEN], {"a": Unknown(0.5)}), "jump"),
        ((UNIT, decay), r"Initial\(u=...\)"),
        ((UNIT, decay, Initial(u=1.0, u_t=0.0)), "and no more"),
        ((UNIT, lambda u, t: caputo(u, t, 1.5) + u, START), "u_t=..."),
        ((UNIT, decay, pinn.Final(u=1.0)), "not an initial or a boundary"),
        ((ROD * UNIT, lambda u, t: decay(u, t) - laplacian(u), START), "too few boundary"),
        ((UNIT, lambda u, t, k: decay(k * u, t), START, {"k": pinn.Range(1, 2)}), "a Range"),
        (
            (Box(x=(0, "a")), lambda u: riesz(u, 0.5) - 1, (), {"a": pinn.Range(1, 2)}),
            "fractional|elsewhere|other points",
        ),
        (
            (
                LINE,
                lambda u, f: riesz(u, 0.5) - f,
                (),
                {"f": pinn.RandomFunction(of=["x"], length=1)},
            ),
            "fractional|elsewhere|other points",
        ),
    ],
)
def test_refusals(statement, message):
    with pytest.raises(pinn.ProblemError, match=message):
        solve(statement[0], "u", *statement[1:])


def test_experiments_and_other_verdicts_are_refused(rod):
    conditions = [START, SEEN]
    problem = Problem(UNIT, "u", lambda u, t, k: decay(u, t) - k, conditions, {"k": Unknown(1.0)})
    with pytest.raises(pinn.ProblemError, match="fractional|elsewhere|other points"):
        pinn.solve([problem, problem], progress=False)
    with pytest.raises(pinn.ProblemError, match="series of a fractional solve"):
        pinn.Solution.from_model(rod.problem, rod.network)
