"""One solve for a family of functions, against closed forms and SciPy."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import pinn
from pinn import ProblemError, RandomFunction, d
from pinn.operators.perceptron import trained
from pinn.operators.regression import Regression
from problems import operator_antiderivative, operator_burgers, operator_reaction
from problems._families import scores, smooth_functions

X = np.linspace(0, 1, 101)
LINE, FAMILY = pinn.Box(x=(0, 1)), RandomFunction(of=["x"], length=0.2)


def stated(function=FAMILY, equation=lambda u, x, f: d(u, x) - f, **more):
    return pinn.Problem(LINE, "u", equation, pinn.Dirichlet("x_min", u=0.0), {"f": function} | more)


def rms(values, axis=None):
    return np.sqrt(np.mean(np.abs(values) ** 2, axis=axis))


@pytest.fixture(scope="module")
def integrator():
    return pinn.solve(operator_antiderivative.problem, tol=1e-6, progress=False)


@pytest.fixture(scope="module")
def reactor():
    return pinn.solve(operator_reaction.problem, tol=1e-3, progress=False)


def test_members_have_the_stated_mean_and_covariance():
    family = RandomFunction(of="x", length=0.15, scale=3.0, mean=lambda x: 300 + x**2)
    values = np.array([f(X[::10]) for f in stated(family).draw("f", 4000, seed=1)])
    np.testing.assert_allclose(values.mean(axis=0), 300 + X[::10] ** 2, atol=0.2)
    gaps = X[::10, None] - X[::10]
    np.testing.assert_allclose(np.cov(values.T), 9 * np.exp(-(gaps**2) / 0.045), atol=0.7)


def test_a_spectrum_gives_the_eigenvalues_of_the_covariance_on_a_ring():
    members, x = operator_burgers.problem.draw("f", 2000), np.arange(64) / 64
    powers = (np.abs(np.fft.rfft([f(x) for f in members]) / 64) ** 2).mean(axis=0)
    expected = operator_burgers.spectrum(2 * np.pi * np.arange(5))
    np.testing.assert_allclose(powers[:5], expected, rtol=0.1, atol=1e-12)  # for aliasing
    assert members[0](0.3) == pytest.approx(members[0](x=1.3))


def test_members_of_two_coordinates_broadcast_and_trace():
    family = RandomFunction(of=["y", "x"], length=(0.5, 2.0), minimum=1.0)
    square = pinn.Box(x=(0, 1), y=(2, 3))
    members = pinn.Problem(square, "u", lambda u, f: u - f, [], {"f": family}).draw("f", 300)
    values = np.array([f(x=X[::5, None], y=2 + X[::5]) for f in members])
    np.testing.assert_allclose(values.min(axis=(1, 2)), 1, atol=0.01)
    assert rms(np.diff(values, axis=2)) / rms(np.diff(values, axis=1)) == pytest.approx(4, rel=0.2)
    assert jax.jit(lambda y: members[0](y, 0.5))(2.25) == pytest.approx(values[0, 10, 5])


def test_a_linear_operator_is_exact_for_each_function(integrator):
    found = scores(integrator, *operator_antiderivative.members())
    assert "superposition" in integrator.decisions[-2].reason
    assert integrator.converged and integrator.error_estimate / 4 < found["error"] < 1e-6
    assert found["ratios"][0] > 0.1 and found["ratios"][1] < 2


def test_a_nonlinear_operator_knows_its_error_for_each_function(reactor):
    found = scores(reactor, *operator_reaction.members())
    assert reactor.converged and 0.3 < found["error"] / reactor.error_estimate < 1.5
    assert found["ratios"][0] > 0.1 and found["ratios"][1] < 4


@pytest.mark.parametrize(
    ("f", "u"),
    [
        (np.cos, np.sin(X)),
        (math.cos, np.sin(X)),
        (lambda x, k=2: jnp.cos(k * x), np.sin(2 * X) / 2),
        (1.5, 1.5 * X),
        (lambda x: np.mean([np.cos(x), 2 * x]), (np.sin(X) + X**2) / 2),
        (pinn.Table(X, X**2), X**3 / 3),
        ([np.cos, np.exp], [np.sin(X), np.expm1(X)]),
        (lambda x: np.outer([1, 2, 3], x), np.outer([1, 2, 3], X**2 / 2)),
    ],
)
def test_the_ways_to_give_functions(integrator, f, u):
    found = integrator(x=X, f=f)["u"]
    assert found.shape == np.shape(u) == integrator.error(x=X, f=f)["u"].shape
    np.testing.assert_allclose(found, u, atol=2e-5)


def test_a_thousand_functions_give_what_each_does(reactor):
    members = reactor.problem.draw("f", 1000)
    for ask in (reactor, reactor.error):
        found = ask(x=X[:, None], t=[0.5, 1.0], f=members)["u"]
        assert found.shape == (1000, 101, 2)
        np.testing.assert_allclose(found[7, :, 1], ask(x=X, t=1.0, f=members[7])["u"], atol=1e-7)


def test_quantities_take_functions(integrator):
    both = [np.cos, lambda x: 1 - 2 * x]
    slopes = integrator.evaluate(lambda u, x, f: [d(u, x), d(f, x)], x=0.3, f=both)
    np.testing.assert_allclose(slopes, [[np.cos(0.3), -np.sin(0.3)], [0.4, -2]], atol=1e-4)
    totals = integrator.integrate(lambda u: u, f=both)
    errors = integrator.error.integrate(lambda u: u, f=both)
    assert (abs(totals - [1 - np.cos(1), 1 / 6]) < 3 * errors).all() and (errors < 1e-5).all()
    peak = integrator.maximum(lambda u: u, f=both[1])
    assert (peak.value, peak.at["x"]) == pytest.approx((0.25, 0.5), abs=1e-3)


def test_the_misfit_of_a_function_outside_the_family_is_in_its_error(integrator):
    kinked, exact = lambda x: abs(x - 0.4), (0.16 + (X - 0.4) * abs(X - 0.4)) / 2
    error = rms(integrator(x=X, f=kinked)["u"] - exact)
    assert 1e-5 < error < rms(integrator.error(x=X, f=kinked)["u"]) < 30 * error
    assert not integrator.member(f=kinked).converged and integrator.member(f=np.cos).converged


def test_an_unusual_function_of_a_nonlinear_operator_has_a_larger_error(reactor):
    points, functions, exact = operator_reaction.members(
        [lambda x: 4 + 0 * x, lambda x: np.sin(20 * x)]
    )
    errors = rms(reactor(**points, **functions)["u"] - exact, (1, 2))
    estimates = rms(reactor.error(**points, **functions)["u"], (1, 2))
    assert (errors / 2 < estimates).all() and (estimates < 0.1 * rms(exact, (1, 2))).all()


def test_one_member_is_an_ordinary_problem():
    member, problem = stated().draw("f"), stated(equation=lambda u, x, f: d(u, x) - d(f, x))
    solution = pinn.solve(problem.given({"f": member}), tol=1e-6, progress=False)
    np.testing.assert_allclose(solution(x=X)["u"], member(X) - member(0.0), atol=1e-5)
    reference = pinn.reference(problem, parameters={"f": jnp.sin}, tol=1e-6)
    np.testing.assert_allclose(reference(x=X)["u"], np.sin(X), atol=1e-6)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "depends on the function f"),
        ({"f": lambda x: np.sin(100 * x)}, "f is too rough"),
        ({"f": [np.sin, lambda x: 50 * x]}, r"f\[1\] is too large"),
        ({"f": X}, "pinn.Table"),
        ({"f": lambda x: x * np.nan}, "NaN"),
        ({"f": lambda x: 1j * x}, "real value"),
        ({"f": lambda x, y: x}, "f: it raised TypeError"),
    ],
)
def test_functions_that_are_refused(integrator, given, message):
    for ask in (integrator, integrator.error):
        with pytest.raises(ProblemError, match=message):
            ask(x=X, **given)


def test_files_and_pictures(reactor, tmp_path):
    reactor.save(tmp_path / "family.pinn")
    loaded, given = pinn.load(tmp_path / "family.pinn"), {"x": X, "t": 0.7, "f": np.sin}
    np.testing.assert_allclose(loaded(**given)["u"], reactor(**given)["u"], atol=1e-13)
    np.testing.assert_allclose(loaded.error(**given)["u"], reactor.error(**given)["u"], 1e-6, 1e-12)
    assert loaded.problem.draw("f")(0.3) == reactor.problem.draw("f")(0.3)
    loaded.member(f=np.sin).save(tmp_path / "one.pinn")
    one = pinn.load(tmp_path / "one.pinn")
    found = one.evaluate(lambda u, f: u + f, x=X, t=0.7)
    np.testing.assert_allclose(found, reactor(**given)["u"] + np.sin(X), atol=1e-5)
    table = np.load(loaded.export(tmp_path / "u.npz", errors=True, **given))
    np.testing.assert_allclose(table["u"].ravel(), reactor(**given)["u"], atol=1e-10)
    np.testing.assert_allclose(table["u.error"].ravel(), loaded.error(**given)["u"], 1e-3, 1e-10)
    assert loaded.plot(tmp_path / "u.png", f=np.sin, t=0.7).axes
    with pytest.raises(ProblemError, match="one function at a time"):
        loaded.plot(f=[np.sin, np.cos])


def test_two_functions_drive_a_pendulum_in_other_units():
    def pendulum(q, t, torque, g):
        return d(q, t, t) + g * jnp.sin(q) - torque

    parameters = {
        "torque": RandomFunction(of="t", length=300.0, scale=1e-6),
        "g": RandomFunction(of="t", length=800.0, scale=4e-7, mean=4e-6),
    }
    start = pinn.Initial(q=0.5, q_t=0.0)
    problem = pinn.Problem(pinn.Time(t=(5000, 6000)), "q", pendulum, start, parameters)
    solution, t = pinn.solve(problem, tol=2e-3, progress=False), 5000 + 1000 * X
    torques, g = problem.draw("torque", 20), problem.draw("g")

    def exact(torque):
        rates = lambda t, y: [y[1], torque(t) - g(t) * np.sin(y[0])]  # noqa: E731
        return solve_ivp(rates, t[[0, -1]], [0.5, 0], t_eval=t, rtol=1e-9, atol=1e-12).y[0]

    errors = rms(solution(t=t, torque=torques, g=g)["q"] - list(map(exact, torques)), 1)
    assert solution.converged and rms(errors) < 2e-3 * solution.stats["spreads"]["q"]
    assert (errors < 4 * rms(solution.error(t=t, torque=torques, g=g)["q"], 1)).all()


def test_boundary_values_on_a_disc():
    parameters = {"g": RandomFunction(of=["x", "y"], length=1.5)}
    wall, disc = pinn.Dirichlet(u=lambda g: g), pinn.Ball(x=0, y=0)
    problem = pinn.Problem(disc, "u", lambda u: pinn.laplacian(u), wall, parameters)
    solution, points = pinn.solve(problem, tol=1e-3, progress=False), {"x": X * 0.7, "y": -X * 0.6}
    found = solution(**points, g=lambda y, x: np.exp(x / 2) * np.cos(y / 2))["u"]
    assert solution.converged
    np.testing.assert_allclose(found, np.exp(0.35 * X) * np.cos(0.3 * X), atol=1e-3)


def test_a_network_finds_the_place_of_a_front_sooner_than_a_kernel_alone():
    random = np.random.default_rng(0)
    positions = random.normal(size=(900, 4)) / 2
    fronts = np.sin(2 * positions).sum(axis=1, keepdims=True)
    values = np.tanh(3 * (fronts - np.linspace(-3, 3, 24)))
    given = positions[:800], values[:800]
    fits = (Regression.of(*given, np.eye(4), own) for own in ((), trained(*given, random)))
    plain, deep = (rms(fit(positions[800:]) - values[800:]) for fit in fits)
    assert deep < plain / 2


def test_a_solve_that_is_cut_short_says_so():
    seen, problem = [], stated(equation=lambda u, x, f: d(u, x) + u**3 - 3 * f)
    with pytest.warns(pinn.ConvergenceWarning, match="steps ran out"):
        solution = pinn.solve(problem, tol=1e-6, max_steps=1, progress=False, callbacks=seen.append)
    functions = smooth_functions(0.2, 30)
    rates = lambda x, u: 3 * np.array([f(x) for f in functions]) - u**3  # noqa: E731
    exact = solve_ivp(rates, (0, 1), np.zeros(30), t_eval=X, rtol=1e-8, atol=1e-9).y
    error = rms(solution(x=X, f=functions)["u"] - exact) / exact.std()
    assert solution.status == "max_steps" and 0.25 < error / solution.error_estimate < 2.5
    assert seen[0].status == "running" and seen[0](x=X, f=np.sin)["u"].shape == X.shape


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: RandomFunction(of=["x"]), "length= or spectrum="),
        (lambda: RandomFunction(of=[], length=1), "one to three"),
        (lambda: RandomFunction(of="x", length=-1), "positive"),
        (lambda: RandomFunction(of="x", length=1, mean=1, minimum=0), "Leave out mean"),
        (lambda: stated(RandomFunction(of="y", length=1)), "'y' is not a coordinate"),
        (lambda: stated(RandomFunction(of="x", length=1e-4)), "greater length"),
        (lambda: stated(RandomFunction(of="x", spectrum=lambda k: 1 / k)), "finite values"),
        (lambda: stated(RandomFunction(of="x", length=1, mean=jnp.floor)), "mean is rougher"),
        (
            lambda: pinn.solve(
                stated(equation=lambda u, x, f: jnp.minimum(-d(u, x, x) - f, u + 1))
            ),
            "obstacle",
        ),
        (lambda: stated().draw("g"), "not a RandomFunction"),
        (lambda: pinn.loss(stated()), "needs one function"),
        (lambda: pinn.reference(stated()), "one member is solved for"),
        (lambda: pinn.solve(stated(), tol=None), "tol=None"),
        (lambda: pinn.solve(stated(), network=pinn.nn.MLP()), "network="),
        (lambda: pinn.solve(stated(), goals={"u": pinn.Goal(lambda u: u)}), "goals="),
        (lambda: pinn.solve(stated(k=pinn.Range(1, 2))), "a Range"),
        (lambda: pinn.solve(stated(k=pinn.Unknown(1.0))), "an Unknown"),
        (lambda: pinn.solve(stated(g=FAMILY)), "No term uses the RandomFunction g"),
        (lambda: pinn.solve(stated(equation=lambda u, x, f: d(u, x) - jnp.sign(f))), "jumps"),
    ],
)
def test_misuse(attempt, message):
    with pytest.raises(ProblemError, match=message):
        attempt()


def test_a_coefficient_that_changes_late_is_followed():
    def heat(u, x, t):
        return d(u, t) - jnp.where(t < 0.5, 0.02, 0.025) * d(u, x, x)

    conditions, family = [pinn.Initial(u=lambda f: f), pinn.Periodic("x")], RandomFunction("x", 0.3)
    problem = pinn.Problem(LINE * pinn.Time(t=(0, 1)), "u", heat, conditions, {"f": family})
    solution = pinn.solve(problem, tol=1e-4, progress=False)
    found = solution(x=X, t=1.0, f=lambda x: np.sin(2 * np.pi * x))["u"]
    np.testing.assert_allclose(found, np.exp(-0.09 * np.pi**2) * np.sin(2 * np.pi * X), atol=1e-4)
    assert solution.converged and len(solution.history["step"]) == 1


def test_an_energy_takes_a_random_load():
    energy = pinn.Energy(lambda u, x, f: d(u, x) ** 2 / 2 - f * u)
    solution = pinn.solve(stated(equation=energy), progress=False)
    np.testing.assert_allclose(solution(x=X, f=1.0)["u"], X - X**2 / 2, atol=1e-4)


def test_a_threshold_that_few_members_reach_is_not_taken_for_linear():
    problem = stated(equation=lambda u, x, f: d(u, x) - f + 5 * jnp.maximum(u - 1.5, 0))
    with pytest.warns(pinn.ConvergenceWarning):
        solution = pinn.solve(problem, tol=1e-4, max_steps=1, progress=False)
    exact = np.where(X < 0.75, 2 * X, 1.9 - 0.4 * np.exp(5 * (0.75 - X)))
    assert rms(solution(x=X, f=2.0)["u"] - exact) < 4 * rms(solution.error(x=X, f=2.0)["u"])
    assert not solution.member(f=2.0).converged
