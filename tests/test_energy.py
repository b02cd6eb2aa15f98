"""Energies, against closed forms and finite elements."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize
from support import Waves

import pinn
from pinn import Ball, Boundary, Box, Dirichlet, Energy, Field, Neumann, Problem, d, div, grad
from pinn.analysis.optimality import optimality_system
from pinn.core.precision import precision
from pinn.problem.lowering import lower
from problems import minimal_surface, rubber_block

pi = np.pi
LINE, SQUARE = Box(x=(0, 1)), Box(x=(0, 1), y=(0, 1))


def check(problem, exact, tol=1e-4, **options):
    """Solves on local networks, and compares the true errors with `tol` and with the estimates."""
    solution = pinn.solve(problem, tol=tol, progress=False, **options)
    assert solution.converged and solution.stats["space"] == "local", solution.message
    points = problem.domain.interior().spread(2000, len(problem.inputs))[0]
    points = dict(zip(problem.inputs, points.T, strict=True))
    for name, values in exact(**points).items():
        error = np.linalg.norm(solution(**points)[name] - values)
        error /= np.linalg.norm(values - values.mean(axis=0))
        assert error < min(tol, 2 * solution.error_estimates[name] + 1e-9)
    return solution


def dirichlet(u):
    return grad(u) @ grad(u) / 2


def bending(w, nu=0.3):
    curvature = pinn.hessian(w)
    return ((1 - nu) * jnp.sum(curvature**2) + nu * jnp.trace(curvature) ** 2) / 2


def test_a_minimal_surface(tmp_path):
    solution = check(minimal_surface.problem, minimal_surface.reference, 1e-6)
    solution.save(tmp_path / "film.pinn")
    loaded = pinn.load(tmp_path / "film.pinn")
    assert loaded(x=0.3, y=0.9)["u"] == solution(x=0.3, y=0.9)["u"]
    assert pinn.solve(minimal_surface.problem, start=loaded, progress=False).stats["steps"] < 3


def test_a_rubber_block_between_clamps():
    elements = rubber_block.by_elements(20.0, 10.0, 4.0, 0.3, 12)
    check(rubber_block.problem, lambda x, y: {"u": elements(x, y)}, 3e-3)


def test_rubber_on_rollers_is_pulled_to_three_times_its_length():
    def density(stretches):
        log_volume = jnp.log(jnp.linalg.det(stretches))
        return jnp.sum(stretches**2) / 2 - log_volume + log_volume**2

    a, b = optimize.fsolve(
        lambda z: z + (2 * np.log(z.prod()) - 1) / z - [3, 0], [3, 0.5], xtol=1e-12
    )
    rollers = Boundary(["x_min", "y_min"], lambda u, normal: u @ normal)
    inside = Energy(lambda u: density(jnp.eye(2) + grad(u)), weight=1e6)
    terms = [rollers, Energy(lambda u: -3e6 * u[0], "x_max")]
    problem = Problem(SQUARE, Field("u", shape=2), inside, terms)
    check(problem, lambda x, y: {"u": np.c_[(a - 1) * x, (b - 1) * y]})


@pytest.mark.parametrize("seed", range(3))
def test_the_equation_and_the_natural_condition_are_those_of_the_textbook(seed):
    a, b, c = np.random.default_rng(seed).uniform(0.5, 2, 3)

    def flux(u, x):
        return (a + x**2) * jnp.exp(b * u) * grad(u)

    def stated(u, x):
        return b / 2 * flux(u, x) @ grad(u) - pinn.div(flux(u, x))

    energies = [Energy(lambda u, x: flux(u, x) @ grad(u) / 2), Energy(lambda u: c * u**4, "disc")]
    wall = Boundary(lambda u, x, normal: flux(u, x) @ normal + 4 * c * u**3)
    disc = Ball(x=0, y=0, name="disc")
    derived, written = (
        optimality_system(Problem(disc, "u", energies)),
        Problem(disc, "u", stated, wall),
    )
    point, waves = np.array([np.cos(seed + 1), np.sin(seed + 1)]), Waves(written, seed)
    with precision("float64"):
        for groups in zip(lower(derived).groups, lower(written).groups, strict=True):
            np.testing.assert_allclose(*(waves.residual(own, point, point) for own in groups))


def test_a_cantilever_in_millimetres_has_a_load_on_its_free_end():
    stiffness, length, load = 1.7e8, 1000.0, 50.0
    clamp = [Dirichlet("x_min", w=0.0), Neumann("x_min", w=0.0)]
    work = Energy(lambda w: -load * w, "x_max")
    bent = Energy(lambda w, x: stiffness * d(w, x, x) ** 2 / 2)
    problem = Problem(Box(x=(0, length)), "w", [bent, work], clamp)
    check(problem, lambda x: {"w": load * x**2 * (3 * length - x) / (6 * stiffness)})


def test_a_plate_has_kirchhoffs_conditions_on_its_free_edges():
    """Lévy's solution, for simple supports on the other two."""
    nu, (c, s) = 0.3, (np.cosh(pi / 2), np.sinh(pi / 2))
    moment = [(1 - nu) * c, 2 * c + (1 - nu) * pi / 2 * s]
    shear = [(nu - 1) * s, (1 + nu) * s + (nu - 1) * pi / 2 * c]
    a, b = np.linalg.solve([moment, shear], [nu, 0])

    def exact(x, y):
        return {"w": (1 + a * np.cosh(pi * y) + b * pi * y * np.sinh(pi * y)) * np.sin(pi * x)}

    energy = Energy(lambda w, x: bending(w) - pi**4 * jnp.sin(pi * x) * w)
    supports = Dirichlet(["x_min", "x_max"], w=0.0)
    check(Problem(Box(x=(0, 1), y=(-0.5, 0.5)), "w", energy, supports), exact)


def test_a_round_plate_as_a_body_of_revolution():
    disc = pinn.Axisymmetric(Box(r=(0, 1)))
    problem = Problem(disc, "w", Energy(lambda w: bending(w) - 64 * w), Dirichlet(w=0.0))
    check(problem, lambda r: {"w": (1 - r**2) * (5.3 / 1.3 - r**2)})


def test_materials_add_up_and_predicates_leave_the_rest_natural():
    stiffer = Energy(dirichlet, pinn.Polygon([(1, 0), (3, 0), (3, 1), (1, 1)]), weight=4)
    terms = [Dirichlet(lambda x: x < 1e-9, u=0.0), Energy(lambda u: -u, lambda x: x > 3 - 1e-9)]
    problem = Problem(Box(x=(0, 3), y=(0, 1)), "u", [Energy(dirichlet), stiffer], terms)
    check(problem, lambda x, y: {"u": np.minimum(x, 1 + (x - 1) / 5)})


def test_an_energy_with_no_stiffness_at_rest():
    problem = Problem(
        Box(x=(-1, 1)), "u", Energy(lambda u: dirichlet(u) ** 2 - u), Dirichlet(u=0.0)
    )
    check(problem, lambda x: {"u": 0.75 * (1 - np.abs(x) ** (4 / 3))}, 1e-3)


def test_an_equation_serves_a_field_that_the_energy_only_reads():
    laws = [Energy(lambda u, T, x: (d(u, x) - T) ** 2), lambda T, x: d(T, x, x)]
    problem = Problem(LINE, ["u", "T"], laws, [Dirichlet("x_min", u=0, T=0), Neumann("x_max", T=1)])
    check(problem, lambda x: {"u": x**2 / 2, "T": x})


def test_in_time_it_is_hamiltons_principle():
    action = Energy(lambda q, t: d(q, t) ** 2 - 4 * q**2)
    problem = Problem(pinn.Time(t=(0, 5)), "q", action, pinn.Initial(q=1.0, q_t=0.0))
    check(problem, lambda t: {"q": np.cos(2 * t)})
    assert pinn.reference(problem)(t=1.0)["q"] == pytest.approx(np.cos(2))
    with pytest.raises(pinn.ProblemError, match="how it rebounds"):
        pinn.solve(Problem(problem.domain, Field("q", bounds=(0, None)), [], problem.conditions))


def test_the_bounds_of_a_field_are_obstacles():
    energy = Energy(lambda u: dirichlet(u) + 8 * u)
    problem = Problem(LINE, Field("u", bounds=(-0.1, None)), energy, Dirichlet(u=0.0))
    check(problem, lambda x: {"u": 4 * (0.025**0.5 - np.minimum(x, 1 - x)).clip(0) ** 2 - 0.1})


@pytest.mark.parametrize(
    "kinked",
    [
        lambda g: jnp.maximum(g, 0) ** 2,
        lambda g: jnp.abs(g) ** 2.5,
        lambda g: g * jnp.abs(g),
        lambda g: -jnp.log(jnp.maximum(1 + g, 1e-8)),
    ],
)
def test_a_kink_that_leaves_the_flux_continuous_is_varied(kinked):
    problem = Problem(LINE, "u", Energy(lambda u, x: kinked(d(u, x))), Dirichlet(u=0.0))
    assert "variation of u" in optimality_system(problem).terms


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ([Energy(lambda u: grad(u))], "one real number"),
        ([Energy(lambda u: u**2, "x_max")], "every Energy is on the boundary"),
        ([Energy(dirichlet), Energy(lambda u: u, "top")], "no boundary part 'top'"),
        ([Energy(dirichlet), Energy(dirichlet, "x_max")], "as high a derivative"),
        ([Energy(dirichlet), pinn.Minimize(lambda u: u**2)], "does not go with Minimize"),
        ([Energy(dirichlet), pinn.Integral(lambda u: u)], "needs a multiplier"),
        ([Energy(dirichlet), lambda u, x: d(u, x)], "with a multiplier"),
        ([Energy(lambda u: jnp.where(u > 0, dirichlet(u), 0))], "a jump has no slope"),
        ([Energy(lambda u, x: dirichlet(u) + jnp.abs(d(u, x)) / 5)], "slope would jump"),
        ([Energy(lambda u: jnp.maximum(dirichlet(u), 1) ** 2)], "slope would jump"),
        ([Energy(dirichlet), Energy(lambda u: -u, {"x": 0.5})], "not a point"),
        ([Energy(lambda u, x: d(u, x, x, x) ** 2)], "above the second"),
        ([Energy(lambda u: bending(u))], "straight and parallel"),
        ([Energy(lambda u: pinn.at(u, x=0.5) * u)], "at other points"),
    ],
)
def test_what_cannot_be_varied_is_refused(terms, message):
    equations = [own for own in terms if callable(own)]
    conditions = [own for own in terms if not callable(own)]
    with pytest.raises(pinn.ProblemError, match=message):
        pinn.solve(Problem(SQUARE, "u", equations, [*conditions, Dirichlet("x_min", u=0.0)]))


@pytest.mark.parametrize("size", [2, 3])
def test_small_inverses_are_taken_without_lapack(size):
    """Several batched calls of it can deadlock."""

    def stress(u):
        F = jnp.eye(size) + grad(u)
        return (
            F
            - jnp.linalg.solve(F.T, jnp.eye(size))
            + jnp.linalg.inv(F).T * jnp.log(jnp.linalg.det(F))
        )

    box = Box(**dict.fromkeys("xyz"[:size], (0, 1)))
    stretch = Dirichlet(u=lambda x: 0.2 * x * jnp.eye(size)[0])
    problem = Problem(box, Field("u", shape=(size,)), lambda u: div(stress(u)), stretch)
    names = {getattr(node.source, "name", "") for node in lower(problem).groups[0].expression.nodes}
    assert "mul" in names and not names & {"lu", "custom_linear_solve"}
    if size == 2:
        found = pinn.solve(problem, progress=False).evaluate(stress, x=0.3, y=0.6)
        np.testing.assert_allclose(found.diagonal(), [1.2 + (np.log(1.2) - 1) / 1.2, np.log(1.2)])
