"""Shapes whose sizes name parameters."""

import copy

import jax.numpy as jnp
import numpy as np
import pytest

import pinn
from pinn import Ball, Box, Polygon, Problem, ProblemError, Range, Time, Unknown, d, laplacian

SQUARE = Box(x=(-1, 1), y=(-1, 1))
HOLE = Ball(x=0, y=0, radius="r", name="hole")


def harmonic(domain, **parameters):
    return Problem(domain, "u", lambda u: laplacian(u), pinn.Dirichlet(u=0.0), parameters)


@pytest.mark.parametrize(
    "shape",
    [
        lambda a, b, minus: SQUARE - Ball(x=b, y=0, radius=a),
        lambda a, b, minus: Ball(x=b, y=0, radius=a) | Box(x=(0, 1), y=(minus, b)),
        lambda a, b, minus: SQUARE & Ball(x=1, y=b, radius=a),
        lambda a, b, minus: Box(z=(0, a)) * (Ball(x=0, y=0) - Box(x=(minus, b))) * Time(t=(0, a)),
        lambda a, b, minus: Polygon([(0, 0), (1, minus), (a, b)], ["p", "q"], ["a", "b", None]),
        lambda a, b, minus: Box(x=[(0, a), (minus, 1)]) - Ball(x=[b, b], radius=0.1),
    ],
)
def test_a_named_size_gives_the_shape_that_its_number_does(shape):
    named, plain = harmonic(shape("a", "b", "-a / 2"), a=0.6, b=0.2), shape(0.6, 0.2, -0.3)
    points = np.random.default_rng(0).uniform(plain.lower, plain.upper, (500, len(plain.axes)))
    assert named.domain.axes == plain.axes and named.domain.parts == plain.parts
    assert (named.domain.contains(points) == plain.contains(points)).all()
    assert sorted(named.shape_parameters) == ["a", "b"]


def test_given_draws_the_subdomains_and_points_again():
    core, shell = HOLE, SQUARE - HOLE
    problem = Problem(
        SQUARE,
        [pinn.Field("a", where=core), pinn.Field("b", where=shell)],
        [pinn.Equation(lambda a: laplacian(a), core), lambda b: laplacian(b)],
        [
            pinn.Interface(core, shell, lambda a, b: a - b),
            pinn.Point({"x": "r", "y": 0}, lambda a: a),
        ],
        {"r": Unknown(0.3), "k": 2.0},
    )
    other = problem.given({"r": 0.6})
    assert problem.domain_of("a").upper[0] == 0.3 and other.domain_of("a").upper[0] == 0.6
    assert other.piece(other.equations[0].where) is other.domain_of("a")
    assert other.conditions[1].at == {"x": 0.6, "y": 0} and list(other.terms) == list(problem.terms)
    assert not other.unknowns and other.parameters == {"r": 0.6, "k": 2.0}
    assert other.given({"r": Unknown(0.5)}).domain_of("a").upper[0] == 0.5


def test_the_problem_of_a_mode_keeps_its_sizes():
    left, right = Box(x=(0, "a")), Box(x=("a", "length"))
    fields = [pinn.Field("u", where=left), pinn.Field("v", where=right)]
    equations = [lambda u, k: laplacian(u) + k**2 * u, lambda v, k: laplacian(v) + k**2 * v]
    joint = pinn.Interface(left, right, lambda u, v, x: [u - v, d(u - v, x)])
    conditions = [joint, pinn.Dirichlet(u=0.0, v=0.0)]
    sizes = {"a": 0.3, "length": 1.0, "k": pinn.Eigenvalue()}
    problem = Problem(Box(x=(0, "length")), fields, equations, conditions, sizes)
    (short,) = pinn.modes(problem, 1, progress=False)
    (long,) = pinn.modes(short.problem.given({"length": 2.0}), 1, progress=False)
    assert long.parameters["k"] == pytest.approx(np.pi / 2)
    assert long(x=1.0)["v"] == pytest.approx(1, abs=1e-4)
    assert long.integrate(lambda u: u) == pytest.approx(
        2 / np.pi * (1 - np.cos(0.15 * np.pi)), 1e-4
    )


@pytest.mark.parametrize("is_energy", [True, False])
def test_the_problem_of_an_energy_or_a_cost_keeps_its_sizes(is_energy, tmp_path):
    if is_energy:
        fields, terms = ["u"], [pinn.Energy(lambda u, x: d(u, x) ** 2 / 2 - u)]
    else:
        fields = ["u", "f"]
        terms = [lambda u, f, x: d(u, x, x) + f, pinn.Minimize(lambda f: (f - 1) ** 2)]
    problem = Problem(Box(x=(0, "L")), fields, terms, [pinn.Dirichlet(u=0.0)], {"L": 1.0})
    short = pinn.solve(problem, progress=False)
    long = pinn.solve(short.problem.given({"L": 2.0}), progress=False)
    long.save(tmp_path / "long.pinn")
    assert pinn.load(tmp_path / "long.pinn")(x=1.0)["u"] == pytest.approx(0.5)


def test_the_error_of_an_integral_moves_the_walls_of_an_energy():
    x = np.linspace(0.1, 0.9, 9)
    conditions = [pinn.Dirichlet(u=0.0), pinn.Data(x=x, u=x * (1.2 - x) / 2, noise=0.01)]
    energy = pinn.Energy(lambda u, x: d(u, x) ** 2 / 2 - u)
    problem = Problem(Box(x=(0, "L")), ["u"], [energy], conditions, {"L": Unknown(1.0)})
    solution = pinn.solve(problem, progress=False)
    length = solution.error.integrate(lambda u: 1 + 0 * u)
    assert length == pytest.approx(solution.standard_errors["L"], rel=0.1)


def test_a_number_is_solved_for_saved_and_stepped_by_reference(tmp_path):
    problem = Problem(
        Box(x=(0, "L")) * Time(t=(0, 0.2)),
        "u",
        lambda u, x, t: d(u, t) - d(u, x, x),
        [pinn.Dirichlet(u=0.0), pinn.Initial(u=lambda x, L: jnp.sin(np.pi * x / L))],
        {"L": 2.0},
    )
    pinn.solve(problem, tol=1e-3, progress=False).save(tmp_path / "rod.pinn")
    found = pinn.load(tmp_path / "rod.pinn")(x=1.0, t=0.2)["u"]
    assert found == pytest.approx(np.exp(-0.2 * (np.pi / 2) ** 2), 2e-3)
    found = pinn.reference(problem, parameters={"L": 4.0}, tol=1e-5)(x=2.0, t=0.2)["u"]
    assert found == pytest.approx(np.exp(-0.2 * (np.pi / 4) ** 2), 1e-4)


@pytest.mark.parametrize(
    "mistake, words",
    [
        (lambda: harmonic(HOLE, R=1.0), "size 'r' is not a parameter"),
        (lambda: harmonic(HOLE, r=-1.0), "With r = -1: Ball: radius must be a positive"),
        (lambda: harmonic(HOLE, r=1j), "must be a real number"),
        (lambda: harmonic(HOLE, r=np.sin), "must be a real number"),
        (lambda: harmonic(SQUARE - HOLE, r=2.0), "With r = 2: .* leave nothing"),
        (lambda: Ball(x=0, radius="sqrt(r)"), "is not a size"),
        (lambda: Box(x=(0, "2 m")), "is not a size"),
        (lambda: HOLE.plot(), "no values for its sizes"),
        (lambda: harmonic(HOLE, r=1.0).given({"s": 2.0}), "'s' is not a parameter"),
        (lambda: pinn.loss(harmonic(HOLE, r=Unknown(1.0))), "'r' is an Unknown"),
        (lambda: pinn.loss(harmonic(HOLE, r=Range(1, 2))), "'r' is a Range"),
    ],
)
def test_mistakes_are_named(mistake, words):
    with pytest.raises(ProblemError, match=words):
        mistake()


def test_plain_shapes_stay_what_they_were():
    assert harmonic(Box(x=(0, "2 * pi * r")), r=1.0).domain.upper[0] == 2 * np.pi
    assert type(copy.deepcopy(SQUARE)) is Box and Box(cls=("0", "2")).upper[0] == 2
