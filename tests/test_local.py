"""Local networks against closed forms, on problems that one deep network cannot solve."""

import jax.numpy as jnp
import numpy as np
import pytest
from cases import compilations, stream

import pinn
from pinn import (
    Ball,
    Boundary,
    Box,
    Dirichlet,
    Field,
    Neumann,
    Problem,
    d,
    div,
    dn,
    grad,
    laplacian,
)
from problems import (
    cantilever,
    cantilever_stresses,
    crack,
    inclusion,
    l_plate,
    mixed_corner,
    wire,
)

LINE, SQUARE, PI = Box(x=(0, 1)), Box(x=(0, 1), y=(0, 1)), np.pi
LOCAL = pinn.nn.Local()


def solve(problem, tol=1e-5, **options):
    solution = pinn.solve(problem, tol=tol, progress=False, **options)
    assert solution.converged and solution.stats["space"] == "local"
    return solution


def assert_honest(problem, exact, tol=1e-5, **options):
    """The error meets tol, and the estimate is of its size unless both are rounding."""
    solution, domain = solve(problem, tol, **options), problem.domain
    points = domain.interior().spread(20_000, len(domain.axes))[0]
    given = {name: points[:, i] for name, i in domain.coordinates.items()}
    found, expected = solution(**given), exact(**given)
    for name, values in (expected if isinstance(expected, dict) else {"u": expected}).items():
        gaps = (found[name] - values)[np.isfinite(values)]
        gaps = gaps - gaps.mean() * (name in solution.undetermined)
        error = np.sqrt(np.mean(np.abs(gaps) ** 2)) / np.nanstd(values)
        assert error < tol and error < max(2 * solution.error_estimates[name], 1e-10)
        assert solution.error_estimates[name] < max(4 * error, 1e-10)
    return solution


@pytest.mark.parametrize(
    ("case", "tol"),
    [(mixed_corner, 1e-3), (crack, 1e-3), (wire, 1e-4), (l_plate, 1e-2), (inclusion, 1e-4)],
)
def test_singular_and_small_features(case, tol):
    assert_honest(case.problem, case.reference, tol)


def test_a_slender_beam_bends_and_its_clamp_bears_the_load():
    solution = solve(cantilever.beam(0.01), 1e-4)
    bending = 4 * cantilever.LOAD / (cantilever.E * 0.01**3)
    assert solution(x=1.0, y=0.0)["u"][1] == pytest.approx(-bending, rel=3e-4)
    shear = solution.integrate(lambda u: cantilever.stress(u)[0, 1], x=0.5)
    assert shear == pytest.approx(-cantilever.LOAD, rel=1e-4)


def test_stresses_as_fields_obey_hookes_law_at_the_clamp():
    solution = solve(cantilever_stresses.problem, 3e-2)
    found, expected = cantilever_stresses.checks(solution)["yy over xx at the clamp"]
    assert found == pytest.approx(expected, rel=0.02)
    assert solution(x=0.5, y=0.0)["xy"] == pytest.approx(cantilever_stresses.shear(0.0), rel=1e-3)


def test_the_heat_of_a_finned_block_balances_at_a_loose_tolerance():
    shape = Box(x=(0, 8), y=(0, 5), z=(0, 1), name="base") | Box(x=(3, 3.5), y=(1, 5), z=(1, 6))
    air = Boundary(lambda z: z > 1e-9, lambda T: dn(T) + 1e-4 * T)
    solution = solve(
        Problem(shape, "T", lambda T: laplacian(T), [Neumann("base.z_min", T=0.5), air]), 0.1
    )
    assert solution.integrate(lambda T: 1e-4 * T, air.where) == pytest.approx(20, rel=1e-5)


def test_a_thin_layer_in_a_wall():
    def wall(u, x):
        return d(jnp.where((x > 0.405) & (x < 0.407), 0.01, 1.0) * d(u, x), x)

    problem = Problem(LINE, "u", wall, Dirichlet(u=lambda x: x))
    assert_honest(problem, lambda x: (x + 99 * (x - 0.405).clip(0, 0.002)) / 1.198)


def test_a_jump_outside_the_flux_makes_no_kink():
    problem = Problem(
        LINE, "u", lambda u, x: jnp.where(x > 0.3, 10, 1) * d(u, x, x), Dirichlet(u=lambda x: x)
    )
    assert_honest(problem, lambda x: x)


def test_a_jump_in_a_thermal_strain_loads_a_bar():
    def bar(u, x):
        return d(d(u, x) - jnp.where(x < 0.3, 1.0, 0.0), x)

    assert_honest(Problem(LINE, "u", bar, Dirichlet(u=0.0)), lambda x: x.clip(0, 0.3) - 0.3 * x)


def test_a_tiny_heater_is_all_that_warms_a_plate():
    def plate(u, x, y):
        return laplacian(u) + jnp.where((abs(x - 0.37) < 1e-3) & (abs(y - 0.58) < 1e-3), 25e4, 0)

    solution = solve(Problem(SQUARE, "u", plate, Dirichlet(u=0.0)), 1e-4)
    assert solution.integrate(lambda u: -dn(u), lambda: True) == pytest.approx(1, rel=2e-3)


def test_zero_is_named_as_the_solution_of_a_homogeneous_problem():
    with pytest.warns(pinn.ProblemWarning, match="zero everywhere"):
        solve(Problem(LINE, "u", lambda u, x: d(u, x, x) + u, Dirichlet(u=0.0)))


def test_a_stepped_beam_carries_its_moment_across_the_step():
    def beam(u, x):
        return d(jnp.where(x < 0.4, 8.0, 1.0) * d(u, x, x), x, x)

    ends = [
        Boundary("x_min", lambda u, x: [u, d(u, x)]),
        Boundary("x_max", lambda u, x: [d(u, x, x) - 1, d(u, x, x, x)]),
    ]
    assert_honest(
        Problem(LINE, "u", beam, ends), lambda x: x**2 / 16 + 7 / 16 * (x - 0.4).clip(0) ** 2
    )


def round_inclusion():
    def exact(x, y):
        return (x - 0.1) * (1 - 9 / 11 * jnp.minimum(1, 0.25 / ((x - 0.1) ** 2 + y**2)))

    def conduction(u, x, y):
        return div(jnp.where(jnp.hypot(x - 0.1, y) < 0.5, 10.0, 1.0) * grad(u))

    return Problem(Box(x=(-1, 1), y=(-1, 1)), "u", conduction, Dirichlet(u=exact)), exact


def test_a_round_inclusion_written_with_where():
    assert_honest(*round_inclusion(), 1e-3)


@pytest.mark.parametrize(
    "equation",
    [
        lambda u, x: d(jnp.where(x < 0.3, 2, 1) * u, x, x),
        lambda u, x: d(jnp.where(u < 0.3, 2, 1) * d(u, x), x),
    ],
)
def test_a_jump_that_weak_rows_cannot_hold_is_still_refused(equation):
    with pytest.raises(pinn.ProblemError, match="jumps at x"):
        pinn.solve(Problem(LINE, "u", equation, Dirichlet(u=lambda x: x)), progress=False)


def test_one_field_with_an_equation_for_each_part():
    halves = [
        pinn.Equation(lambda u, x: d(u, x, x) + 2, Box(x=(0, 0.5))),
        pinn.Equation(lambda u, x: d(u, x, x), Box(x=(0.5, 1))),
    ]
    assert_honest(
        Problem(LINE, "u", halves, Dirichlet(u=0.0)), lambda x: (1 - x) / 4 - (0.5 - x).clip(0) ** 2
    )


def test_a_contact_resistance():
    left, right = Box(x=(0, 0.4)), Box(x=(0.4, 1))
    contact = pinn.Interface(left, right, lambda a, b: [dn(a) - 5 * dn(b), dn(a) - 2 * (b - a)])
    equations = [lambda a, x: d(a, x, x), lambda b, x: d(b, x, x)]
    conditions = [contact, Dirichlet("x_min", a=0.0), Dirichlet("x_max", b=1.02)]
    solution = solve(
        Problem(LINE, [Field("a", where=left), Field("b", where=right)], equations, conditions)
    )
    assert [*solution(x=0.4).values()] == pytest.approx([0.4, 0.9], abs=1e-10)


def test_a_narrow_source_is_found():
    def rod(u, x):
        return d(u, x, x) + jnp.exp(-(((x - 0.37) / 1e-4) ** 2)) / (1e-4 * np.sqrt(PI))

    solution = solve(Problem(LINE, "u", rod, Dirichlet(u=lambda x: x)))
    assert solution(x=0.2)["u"] == pytest.approx(0.2 * 1.63, rel=1e-4)


def test_a_boundary_layer_of_convection():
    problem = Problem(LINE, "u", lambda u, x: 1e-3 * d(u, x, x) - d(u, x) + 1, Dirichlet(u=0.0))
    assert_honest(problem, lambda x: x - np.exp((x - 1) * 1e3))


def test_a_conductivity_that_depends_on_the_field():
    def exact(x, y):  # u + u³/3 is harmonic
        return 2 * jnp.sinh(jnp.arcsinh(7.5 * x * y) / 3)

    assert_honest(
        Problem(SQUARE, "u", lambda u: div((1 + u**2) * grad(u)), Dirichlet(u=exact)), exact
    )


def test_a_guess_picks_the_branch():
    theta, field = 10.938702772, Field("u", guess=lambda x: 4 * jnp.sin(PI * x))
    bratu = Problem(LINE, field, lambda u, x: d(u, x, x) + jnp.exp(u), Dirichlet(u=0.0))
    assert_honest(bratu, lambda x: -2 * np.log(np.cosh((x - 0.5) * theta / 2) / np.cosh(theta / 4)))


def test_a_complex_wave_in_a_disc():
    def wave(x, y):
        return jnp.exp(6j * x + 8j * y)

    rim = Boundary(lambda u, x, y: dn(u - wave(x, y)) - 10j * (u - wave(x, y)))
    disc, field = Ball(x=0, y=0, radius=1), Field("u", complex=True)
    assert_honest(Problem(disc, field, lambda u: laplacian(u) + 100 * u, rim), wave, 1e-3)


def test_periodic_sides():
    def exact(x, y):
        return jnp.sin(2 * PI * x + 1) * jnp.exp(2 * PI * y)

    conditions = [pinn.Periodic("x"), Dirichlet(["y_min", "y_max"], u=exact)]
    network = assert_honest(Problem(SQUARE, "u", lambda u: laplacian(u), conditions), exact).network
    assert network(jnp.array([2.3, 0.5])) == pytest.approx(network(jnp.array([0.3, 0.5])))


def insulated(excess):
    def heat(u, x, y):
        return laplacian(u) + 5 * PI**2 * jnp.cos(PI * x) * jnp.cos(2 * PI * y) + excess

    return Problem(SQUARE, "u", heat, Neumann(u=0.0))


def test_a_level_that_nothing_fixes():
    solution = assert_honest(insulated(0.0), lambda x, y: np.cos(PI * x) * np.cos(2 * PI * y))
    assert solution.undetermined == {"u": "an added constant"}


@pytest.mark.parametrize(
    "problem",
    [
        insulated(0.1),
        Problem(
            LINE, "u", lambda u, x: d(u, x, x) + PI**2 * u - jnp.sin(2 * PI * x), Dirichlet(u=0.0)
        ),
    ],
    ids=["fluxes that do not add up", "resonance"],
)
def test_no_solution_or_many_is_not_converged(problem):
    with pytest.raises(pinn.ProblemError, match="Local networks cannot"):
        solve(problem, network=LOCAL)


def test_a_curved_solid_when_asked_for():
    def exact(x, y, z):
        return x * y + z**3 - 3 * z * x**2 + jnp.exp(x) * jnp.sin(y)

    ball = Problem(Ball(x=0, y=0, z=0, radius=1), "u", lambda u: laplacian(u), Dirichlet(u=exact))
    assert_honest(ball, exact, 1e-2, network=LOCAL)
    with pytest.warns(pinn.ConvergenceWarning):
        assert pinn.solve(ball, max_steps=0, progress=False).stats["space"] == "deep"


def test_least_squares_serves_steady_transport():
    solution = assert_honest(stream(), lambda x, y: np.sin(3 * x - 6 * y), 1e-3, network=LOCAL)
    assert "least squares" in solution.decisions[0].reason


def conductor(values, points, **data):
    def heat(u, x, k):
        return k * d(u, x, x) + PI**2 * jnp.sin(PI * x)

    conditions = [Dirichlet(u=0.0), pinn.Data(x=points, u=values, **data)]
    return Problem(LINE, "u", heat, conditions, {"k": pinn.Unknown(1.0, bounds=(0, None))})


def test_an_unknown_and_its_error_bar_are_those_of_the_closed_form():
    random = np.random.default_rng(0)
    shape = np.sin(PI * (points := random.random(200)))
    values = shape / 3 + 0.01 * random.normal(size=200)
    solution = solve(conductor(values, points), 1e-7)
    height = shape @ values / (shape @ shape)  # of u, which is 1 / k
    noise = np.linalg.norm(values - height * shape) / np.sqrt(199)
    assert solution.parameters["k"] == pytest.approx(1 / height, rel=1e-7)
    assert next(iter(solution.stats["noise"].values())) == pytest.approx([noise], rel=1e-5)
    band = noise / np.linalg.norm(shape)
    assert solution.standard_errors["k"] == pytest.approx(band / height**2, rel=1e-4)
    assert solution._band_map(np.array([[0.5]])) == pytest.approx(band, rel=1e-4)


def test_data_of_another_shape_are_a_misfit():
    points = np.linspace(0.05, 0.95, 40)
    with pytest.warns(pinn.ConvergenceWarning, match="times the stated noise"):
        solution = pinn.solve(conductor(points, points, noise=0.01), progress=False)
    assert (solution.status, solution.stats["space"]) == ("misfit", "local")


def test_refining_compiles_nothing():
    with pytest.warns(pinn.ConvergenceWarning):
        pinn.solve(wire.problem, max_steps=1, progress=False)
    with compilations() as compiled:
        assert solve(wire.problem, 1e-4).stats["steps"] > 3
    assert not compiled


def plate(supported, free):
    def edge(w, x, y, normal):
        """Kirchhoff's conditions, for Poisson's ratio 0.3."""
        along = jnp.abs(normal[0]) * d(w, y, y) + jnp.abs(normal[1]) * d(w, x, x)
        return [laplacian(w) - 0.7 * along, dn(laplacian(w) + 0.7 * along)]

    conditions = [Boundary(supported, lambda w: [w, laplacian(w)]), Boundary(free, edge)]
    return Problem(SQUARE, "w", lambda w: laplacian(laplacian(w)) - 1, conditions)


def test_a_plate_with_a_free_edge():
    """The value is from Timoshenko and Woinowsky-Krieger, Theory of Plates and Shells."""
    solution = solve(plate(["x_min", "x_max", "y_min"], "y_max"), 1e-4)
    assert solution(x=0.5, y=1.0)["w"] == pytest.approx(0.01286, abs=1e-5)


def test_a_free_corner_is_not_guessed_at():
    with pytest.raises(pinn.ProblemError, match="two free edges meet"):
        solve(plate(["x_min", "y_min"], ["x_max", "y_max"]), network=LOCAL)


def test_a_missing_condition_is_not_made_up():
    problem = Problem(
        SQUARE, "u", lambda u: laplacian(u), Dirichlet(["x_min", "y_min"], u=lambda x, y: x - y)
    )
    with pytest.raises(pinn.ProblemError, match="No condition holds on .* x_max, y_max"):
        solve(problem, network=LOCAL)


def driven_string(length, k):
    ends = Dirichlet(u=lambda x: x / length)
    return Problem(Box(x=(0, length)), "u", lambda u, x: d(u, x, x) + k**2 * u, ends)


@pytest.mark.parametrize("length", [1.0, 700.0])
def test_no_answer_is_made_up_at_a_resonance(length):
    """Rounding may leave the matrix exactly singular, so the reason varies."""
    with pytest.raises(pinn.ProblemError, match="no solution, or many|have no slope"):
        solve(driven_string(length, np.pi / length), network=LOCAL)


def test_a_string_very_near_its_resonance():
    k = np.pi * (1 - 1e-8)
    assert_honest(driven_string(1.0, k), lambda x: np.sin(k * x) / np.sin(k), 1e-4)


def test_the_axis_of_a_sphere():
    def pellet(u, r):
        return d(u, r, r) + 2 * d(u, r) / r - 25 * u

    problem = Problem(
        Box(r=(0, 1)), "u", pellet, [Neumann("r_min", u=0.0), Dirichlet("r_max", u=1.0)]
    )
    assert_honest(problem, lambda r: np.sinh(5 * r) / r / np.sinh(5), 1e-7)


def test_a_small_slanted_inclusion_is_not_overlooked():
    """Along its axis an ellipse has the gradient (a + b) / (a + k b) of the far field's."""

    def conduction(u, x, y):
        along, across = x + y - 0.98, x - y + 0.16
        return div(jnp.where(along**2 + (3 * across) ** 2 < 0.02**2, 100.0, 1.0) * grad(u))

    solution = solve(Problem(SQUARE, "u", conduction, Dirichlet(u=lambda x, y: x + y)), 1e-5)
    slope = solution.evaluate(lambda u: grad(u), x=0.41, y=0.57)
    assert slope == pytest.approx([4 / 103] * 2, rel=0.02)


@pytest.mark.parametrize(
    "extra", [Dirichlet("x_min", u=1.0), pinn.Point({"x": 1.0}, lambda u: u - 1)]
)
def test_a_condition_on_a_periodic_side_is_not_dropped(extra):
    problem = Problem(LINE, "u", lambda u, x: d(u, x, x) - u + 2, [pinn.Periodic("x"), extra])
    with pytest.raises(pinn.ProblemError, match="periodic side|too many"):
        solve(problem, network=LOCAL)


def test_a_very_slender_beam_bends_alike_when_slanted():
    turn, depth = np.exp(0.6j), 2e-3
    corners = np.array([0, 1, 1 + 1j * depth, 1j * depth]) * turn
    shape = pinn.Polygon(np.c_[corners.real, corners.imag], edges=["free", "tip", "free", "root"])
    across = np.array([-turn.imag, turn.real])
    conditions = [
        Dirichlet("root", u=0.0),
        Boundary("free", lambda u, normal: cantilever.stress(u) @ normal),
        Boundary("tip", lambda u, normal: cantilever.stress(u) @ normal - across / depth),
    ]
    solution = solve(
        Problem(shape, Field("u", shape=(2,)), lambda u: div(cantilever.stress(u)), conditions),
        1e-2,
    )
    assert solution(x=turn.real, y=turn.imag)["u"] @ across == pytest.approx(
        4 / (cantilever.E * depth**3), rel=5e-3
    )


def test_holes_that_touch():
    holes = Ball(x=0, y=0.4, radius=0.4) | Ball(x=0.3, y=-0.1, radius=np.hypot(0.3, 0.5) - 0.4)
    shape, exact = Box(x=(-1, 1), y=(-1, 1)) - holes, lambda x, y: jnp.log(x**2 + (y - 0.4) ** 2)
    assert_honest(Problem(shape, "u", lambda u: laplacian(u), Dirichlet(u=exact)), exact, 1e-4)


def test_least_squares_is_refused_where_it_would_leak():
    domain = mixed_corner.problem.domain * pinn.Time(t=(0, 1))
    conditions = [pinn.Initial(u=0.0), Dirichlet(u=0.0)]
    problem = Problem(domain, "u", lambda u, t: d(u, t) - laplacian(d(u, t) + u) - 1, conditions)
    with pytest.raises(pinn.ProblemError, match="leaks at a re-entrant corner"):
        solve(problem, network=LOCAL)
