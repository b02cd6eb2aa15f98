"""One solve for every value of a size."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pinn
from pinn import Ball, Box, Dirichlet, Polygon, Problem, ProblemError, Range, d, dn, laplacian
from pinn.designs.grid import Grid
from pinn.designs.walls import morph_of

SQUARE = Box(x=(-1, 1), y=(-1, 1))
HOLE = Ball(x=0, y=0, radius="r", name="hole")


def harmonic(domain, **parameters):
    return Problem(domain, "u", lambda u: laplacian(u), Dirichlet(u=0.0), parameters)


def rod(equation, conditions=(), **parameters):
    conditions = conditions or [Dirichlet("x_min", u=1.0), pinn.Neumann("x_max", u=0.0)]
    return Problem(Box(x=(0, "L")), "u", equation, conditions, {"L": Range(0.5, 2)} | parameters)


def fin(**parameters):
    return rod(lambda u, x, m: d(u, x, x) - m**2 * u, **{"m": 1.0} | parameters)


def along_fin(x, L, m=1.0):
    return jnp.cosh(m * (L - x)) / jnp.cosh(m * L)


def solve(problem, **settings):
    return pinn.solve(problem, **{"tol": 1e-3, "progress": False} | settings)


def worst_error(solution, exact, **values):
    x = values["L"] * np.linspace(0, 1, 201)[:, None]
    true = exact(x, **values)
    gaps = solution(x=x, **values)["u"] - true
    return (np.sqrt(np.mean(gaps**2, axis=0)) / true.std(axis=0)).max()


@pytest.fixture(scope="module")
def solution():
    return solve(fin(), goals={"heat": pinn.Goal(lambda u: dn(u), "x_min", L=0.8)})


def test_the_estimate_covers_the_values_between_the_members(solution):
    error = worst_error(solution, along_fin, L=np.linspace(0.5, 2, 41))
    assert solution.converged and error < solution.error_estimates["u"] < 1e-3
    assert solution.goals["heat"] == pytest.approx(np.tanh(0.8), solution.error_estimates["heat"])


def test_derivatives_by_a_size_are_taken_at_a_fixed_point(solution):
    def slope(L):
        return solution.evaluate(lambda u, x: d(u, x), x=0.4, L=L)

    expected = jax.grad(along_fin, 1)(0.4, 1.3)
    found = [
        solution.evaluate(lambda u, L: d(u, L), x=0.4, L=1.3),
        jax.grad(lambda L: solution.network(jnp.array([0.4, L]))[0])(1.3),
        jax.jit(jax.grad(lambda L: solution(x=0.4, L=L)["u"]))(1.3),
    ]
    assert np.array(found) == pytest.approx(float(expected), 1e-3)
    mixed = jax.grad(jax.grad(along_fin), 1)(0.4, 1.3)
    assert jax.grad(slope)(1.3) == pytest.approx(float(mixed), 1e-3)
    with pytest.raises(ProblemError, match="outside the domain"):
        jax.grad(lambda L: solution(x=1.5, L=L)["u"])(1.3)


def test_quantities_use_the_shape_at_each_value(solution, tmp_path):
    lengths = np.array([[1.7], [0.6], [1.7]])
    total = solution.integrate(lambda u: u, L=lengths)
    assert (
        np.abs(total - np.tanh(lengths)) < solution.error.integrate(lambda u: u, L=lengths)
    ).all()
    assert total == pytest.approx(np.tanh(lengths), 1e-4)
    assert solution.integrate(lambda x: 1.0, Box(x=("L / 4", "L")), L=1.0) == pytest.approx(0.75)
    tip = solution.minimum(lambda u: u, L=[0.6, 1.7])
    assert tip.at["x"] == pytest.approx([0.6, 1.7], 1e-3)
    assert tip.value == pytest.approx(1 / np.cosh([0.6, 1.7]), 1e-4)
    normals = solution.evaluate(lambda normal: normal[0], x=[0.6, 0, 1.7], L=[0.6, 1, 1.7])
    assert normals.tolist() == [1, -1, 1]
    assert solution.plot(tmp_path / "fin.png", L=0.7).axes[0].lines[0].get_xdata().max() == 0.7
    assert np.load(solution.export(tmp_path / "fin.npz", L=0.7))["x"].max() == 0.7
    table = np.load(solution.export(tmp_path / "all.npz", x=[0.2, 1.0], L=[0.7, 1.5]))["u"]
    assert np.isnan(table).tolist() == [[False, False], [True, False]]
    with pytest.raises(ProblemError, match="outside the domain"):
        solution(x=1.0, L=0.9)
    with pytest.raises(ProblemError, match="Pass L="):
        solution.integrate(lambda x: 1.0)


def test_it_is_saved_with_its_shapes(solution, tmp_path):
    solution.save(tmp_path / "fin.pinn")
    loaded, point = pinn.load(tmp_path / "fin.pinn"), {"x": 1.1, "L": 1.2}
    assert loaded(**point) == solution(**point) and loaded.error(**point) == solution.error(**point)
    assert loaded.problem.domain.contains([[1.1, 1.2], [1.1, 1.0]]).tolist() == [True, False]


def test_a_size_goes_with_other_ranges():
    solution, random = solve(fin(m=Range(1, 2, log=True)), tol=1e-2), np.random.default_rng(0)
    values = {"L": random.uniform(0.5, 2, 60), "m": random.uniform(1, 2, 60)}
    assert (
        solution.converged and worst_error(solution, along_fin, **values) < solution.error_estimate
    )


def test_points_keep_to_their_material():
    def layers(u, x):
        return d(jnp.where(x < 0.2, 3.0, 1.0) * d(u, x), x)

    ends = [Dirichlet("x_min", u=0.0), Dirichlet("x_max", u=lambda L: L - 0.4 / 3)]
    solution = solve(rod(layers, ends))
    slopes = solution.evaluate(lambda u, x: d(u, x), x=[0.1999, 0.2001], L=0.77)
    assert solution.converged and slopes == pytest.approx([1 / 3, 1], 1e-6)


def test_a_free_constant_is_chosen_alike_for_all_sizes():
    def heated(u, x, L):
        return d(u, x, x) + (np.pi / L) ** 2 * jnp.cos(np.pi * x / L) * L

    solution = solve(rod(heated, [pinn.Neumann(u=0.0)]), tol=1e-2)
    assert solution.converged and solution(x=0.0, L=1.3)["u"] == pytest.approx(1.3, 1e-3)
    assert solution.error(x=0.0, L=1.3)["u"] < 1e-2


def test_a_load_that_is_narrow_in_a_range_is_not_missed():
    def loaded(u, x, L):
        return d(u, x, x) + (1 + 5 * jnp.exp(-(((L - 1.6) / 0.03) ** 2))) / L**2

    def has_tested(so_far):
        return so_far.error_estimate < np.inf and "a term is missed" in repr(so_far.decisions[:-1])

    with pytest.warns(pinn.ConvergenceWarning):
        solution = solve(rod(loaded), callbacks=has_tested)
    assert solution.error_estimate > 0.1


def test_an_energy_is_saved(tmp_path):
    energy = pinn.Energy(lambda u, x: d(u, x) ** 2 / 2 - u)
    solve(rod(energy, [Dirichlet("x_min", u=0.0)])).save(tmp_path / "rod.pinn")
    assert pinn.load(tmp_path / "rod.pinn")(x=1.2, L=1.2)["u"] == pytest.approx(0.72)


def test_a_resonance_between_the_members_is_not_called_converged():
    with pytest.warns(pinn.ConvergenceWarning):
        solution = solve(rod(lambda u, x: d(u, x, x) + u), tol=1e-2, max_steps=12)
    assert solution.status == "max_steps" and solution.error_estimate > 0.1


def test_a_callback_stops_it():
    with pytest.warns(pinn.ConvergenceWarning, match="callback"):
        solution = solve(fin(), callbacks=lambda so_far: so_far.stats["members"] == 2)
    assert solution.status == "stopped" and solution(x=0, L=1)["u"] == pytest.approx(1, 1e-3)


@pytest.mark.parametrize(
    "shape, lower, upper",
    [
        (Box(x=(0, 1), y=(0, 1)) - HOLE, 0.05, 0.9),
        (SQUARE - Ball(x="r", y=0, radius=0.2), -0.7, 0.7),
        (SQUARE - Box(x=("r", 1), y=("-r / 2", 2)), -0.8, 0.8),
        (Polygon([(0, 0), (2, 0), (2, 2), (1, "r"), (0, 2)]), 0.5, 2.5),
        (Box(x=(0, 1), y=(0, "r")) | Ball(x=1, y="r / 2", radius="r / 2"), 0.2, 1.0),
    ],
)
def test_the_morph_takes_walls_to_walls(shape, lower, upper):
    morph = morph_of(harmonic(shape, r=Range(lower, upper)))
    carry = jax.jit(jax.vmap(morph, (0, None)))
    for start, end in (lower, upper), (upper, lower):
        before, after = shape.given({"r": start}), shape.given({"r": end})
        points = np.vstack(
            [own.spread(200, 2)[0] for own in (before.boundary(), before.interior())]
        )
        moved = np.asarray(carry(np.c_[points, np.full(400, start)], np.array([end])))
        assert after.contains(moved).all()
        assert len(np.unique(after.body.touching(moved[:200])[0])) == 200


def test_the_grid_reproduces_its_polynomials():
    grid, random = Grid.of({"a": Range(0, 1), "b": Range(0, 1)}), np.random.default_rng(0)
    for _ in range(12):
        grid = grid.grown(grid.frontier[random.integers(len(grid.frontier))])
    places, nodes = random.random((20, 2)), grid.places(grid.indices)
    for powers in grid.indices:
        found = grid.terms(places) @ grid.combination @ (nodes**powers).prod(axis=1)
        assert found == pytest.approx((places**powers).prod(axis=1), abs=1e-10)


@pytest.mark.parametrize(
    "shape, ends, words",
    [
        (SQUARE - HOLE, (0.2, 1.2), "topology near r = 1,"),
        (SQUARE - HOLE, (0.2, 1.0), "topology near r = 1,"),
        (SQUARE - HOLE, (0.2, 5.0), "topology near r = 1,"),
        (SQUARE - Ball(x=0.5, y=0, radius=0.1) - HOLE, (0.1, 0.45), "topology near r = 0.4,"),
        (Box(x=(-1, 1), y=(-1, 1), z=(0, 1)) - HOLE, (0.2, 1.3), "topology near r = 1,"),
        (Polygon([(0, 1), (1, 1), (0.5, "r")]), (0.0, 3.0), "topology near r = (1|0.999)"),
        (SQUARE - Ball(x=0, y=0, radius="r**2"), (0.2, 0.8), "not linear in the Range of r"),
        (pinn.Time(t=(0, "r")), (1, 2), "end of Time"),
        (SQUARE * pinn.Time(t=(0, "r")), (1, 2), "end of Time"),
    ],
)
def test_a_range_that_no_morph_follows_is_refused(shape, ends, words):
    with pytest.raises(ProblemError, match=words):
        harmonic(shape, r=Range(*ends))


@pytest.mark.parametrize(
    "problem, settings, words",
    [
        (fin(), {"optimizer": pinn.GaussNewton()}, "does not go with optimizer="),
        (fin(), {"network": pinn.nn.MLP()}, "does not go with network="),
        (fin(), {"goals": {"g": pinn.Goal(lambda u: u)}}, "Pass L="),
        (fin(m=pinn.Unknown(1.0)), {}, "Unknown 'm'"),
        (fin(m=pinn.RandomFunction(of=["x"], length=0.2)), {}, "RandomFunction 'm'"),
        ([fin(m=pinn.Unknown(1.0))] * 2, {}, "Range"),
        (harmonic(Box(x=("a", "b")), a=pinn.Unknown(0.0), b=Range(1, 2)), {}, "Range"),
        (fin(conditions=[pinn.Point({"x": 0, "L": 1}, lambda u: u)]), {}, "for all the values"),
        (fin(conditions=[Dirichlet(u=1.0, exact=True)]), {}, "With L = .* Range needs them"),
    ],
)
def test_what_does_not_go_with_it_is_refused(problem, settings, words):
    with pytest.raises(ProblemError, match=words):
        solve(problem, **settings)
