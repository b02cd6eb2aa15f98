"""A problem that differs from an earlier one only in its numbers compiles nothing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import XS, compilations, true_error
from support import assert_close

import pinn
from pinn import at, d, div, grad
from pinn.local.switches import Switches
from pinn.problem.lowering import lower
from pinn.system.setup import set_up

LINE, SQUARE = pinn.Box(x=(0, 1)), pinn.Box(x=(0, 1), y=(0, 1))
SENSORS = np.linspace(0.05, 0.95, 12)
NETWORKS = {"local": {}, "deep": {"optimizer": pinn.GaussNewton()}}


def boundary_value(a):
    """The whole number 0, and a value that is also in the equation, are like any other."""
    left = pinn.Dirichlet(lambda x: x < 0.4 + a / 100, u=a)
    conditions = [left, pinn.Neumann("x_max", u=1.0)]
    problem = pinn.Problem(LINE, "u", lambda u, x: d(u, x, x) - 1.0, conditions)
    return problem, {}, a + XS**2 / 2


def literal(a):
    """With a = 0, each of its pairs of terms is the same twice."""
    k = 1.0 + a

    def equation(u, x):
        source = (2 + k) * jnp.sin(1.0 * x) + (k**2 + k + 1) * jnp.sin(k * x)
        return d(u, x, x) - 1.0 * u - k * u + source

    ends = pinn.Dirichlet(u=lambda x: jnp.sin(1.0 * x) + jnp.sin(k * x))
    return pinn.Problem(LINE, "u", equation, [ends]), {}, np.sin(XS) + np.sin(k * XS)


def parameter(a):
    ends = [pinn.Dirichlet(u=0.0)]
    problem = pinn.Problem(LINE, "u", lambda u, x, k: d(u, x, x) + 2 * k, ends, {"k": 1.0 + a})
    return problem, {}, (1 + a) * XS * (1 - XS)


def data(a):
    exact, noise = (1 + a) * SENSORS * (1 - SENSORS), 1e-5 * (1 + a)
    observed = exact + noise * np.random.default_rng(0).normal(size=len(SENSORS))
    terms = [pinn.Dirichlet(u=0.0), pinn.Data(x=SENSORS, u=observed, noise=noise)]
    unknown = {"k": pinn.Unknown(0.7 + a)}
    problem = pinn.Problem(LINE, "u", lambda u, x, k: d(u, x, x) + 2 * k, terms, unknown)
    return problem, {}, (1 + a) * XS * (1 - XS)


def in_time(a):
    rate = 0.1 + a / 50
    start = pinn.Initial(u=lambda x: a + jnp.sin(jnp.pi * x))
    domain, terms = LINE * pinn.Time(t=(0, 0.5)), [pinn.Dirichlet(u=a), start]
    problem = pinn.Problem(domain, "u", lambda u, x, t: d(u, t) - rate * d(u, x, x), terms)
    return problem, {"t": 0.4}, a + np.exp(-0.4 * rate * np.pi**2) * np.sin(np.pi * XS)


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("case", [boundary_value, literal, parameter, data, in_time])
def test_other_numbers_compile_nothing_and_give_their_own_answer(case, network, monkeypatch):
    # Otherwise the first estimate may go without the waves that a later one needs.
    monkeypatch.setattr("pinn.estimate.equation.SMOOTH", -1.0)
    options = {"tol": 1e-3, "progress": False, **NETWORKS[network]}
    first = pinn.solve(case(0)[0], **options)
    assert first.stats["space"] == network
    if network == "deep":  # which evaluates by compiled code
        first(x=XS, **case(0)[1])
    for a, start in [(1.0, first), (2.5, None)]:
        problem, place, exact = case(a)
        with compilations() as compiled:
            solution = pinn.solve(problem, start=start, **options)
            found = solution(x=XS, **place)["u"]
        assert not compiled and solution.converged
        assert np.std(found - exact) + abs(np.mean(found - exact)) < 3e-3 * exact.std()


def test_another_cost_compiles_nothing():
    def solved(a):
        cost = pinn.Minimize(lambda u, f, x: (u - a * jnp.sin(jnp.pi * x)) ** 2 + f**2 / np.pi**4)
        terms = [pinn.Dirichlet(u=0.0), cost]
        problem = pinn.Problem(LINE, ["u", "f"], lambda u, f, x: d(u, x, x) + f, terms)
        return pinn.solve(problem, progress=False)

    solved(1.0)
    with compilations() as compiled:
        assert true_error(solved(3.0), 1.5 * np.sin(np.pi * XS)) < 1e-4
    assert not compiled


def expression_of(equation):
    return lower(pinn.Problem(LINE, "u", equation)).groups[0].expression


@pytest.mark.parametrize(
    "term",
    [
        lambda x, a: jnp.where(x < 0.5, 1, a),
        lambda x, a: jax.lax.cond(x < 0.5, lambda: 1.0 * x, lambda: a * x),
        lambda x, a: jnp.piecewise(x, [x < 0.5], [jnp.sin, lambda x: a * x]),
        lambda x, a: jax.jit(lambda x: a * x)(x) + jax.nn.softplus(a * x),
        lambda x, a: jnp.interp(x, np.array([0.0, 1.0]), np.array([1.0, a])),
        lambda x, a: x ** (a + 0.5),
    ],
)
def test_a_number_is_an_argument_wherever_it_is_written(term):
    program = jax.jit(lambda expression: expression(np.array([0.7]), None, {}, lambda *_: 0.0))
    program(expression_of(lambda u, x: u + term(x, 1)))
    other = expression_of(lambda u, x: u + term(x, 3))
    with compilations() as compiled:
        (rows,) = program(other)
    assert not compiled
    assert_close(rows, [term(jnp.asarray(0.7), 3)], 1e-6)


def test_whole_powers_and_indices_stay_in_the_program():
    def equation(u, x):
        return u**2.0 + jnp.stack([u, x, u])[np.array([2, 1])] - 7.0

    assert list(map(float, jax.tree.leaves(expression_of(equation)))) == [7.0]


def test_a_site_or_a_surface_that_is_written_twice_counts_once():
    twice = expression_of(lambda u, x: at(u, x=0.5 * x) + at(d(u, x), x=0.5 * x))
    assert len(twice.sites) == 1

    def equation(u, x, y):
        inside, again = (x**2 + y**2 < 0.25 for _ in range(2))
        return div(jnp.where(inside, 2.0, 1.0) * grad(u)) + jnp.where(again, 1.0, 0.0)

    problem = pinn.Problem(SQUARE, "u", equation, [pinn.Dirichlet(u=0.0)])
    with jax.enable_x64(True):
        structure = set_up(problem, None, "float64").structure
        assert len(Switches.of(problem, structure.system.groups, structure.features).surfaces) == 1


@pytest.mark.parametrize(
    ("equation", "terms", "domain"),
    [
        (
            lambda u, x, y: div(jnp.where(x**2 + y**2 < 0.4, 3.0, 1.0) * grad(u)) + 1,
            [pinn.Dirichlet(u=0.0)],
            SQUARE,
        ),
        (
            lambda u, x, y: div(grad(u)) + jnp.cos(2 * jnp.pi * x),
            [pinn.Periodic("x"), pinn.Dirichlet(u=0.0)],
            SQUARE,
        ),
    ],
)
def test_local_networks_give_the_same_values_uncompiled(equation, terms, domain):
    solution = pinn.solve(pinn.Problem(domain, "u", equation, terms), tol=1e-2, progress=False)
    x, y = np.mgrid[0:1:33j, 0:1:33j].reshape(2, -1)  # many are on the sides of boxes
    with compilations() as compiled:
        found = solution(x=x, y=y)["u"]
    assert not compiled
    with jax.enable_x64(True):
        assert_close(found, jax.jit(jax.vmap(solution.network))(np.c_[x, y])[:, 0])
