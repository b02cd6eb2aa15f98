"""Coefficients that are looked up in arrays: images, voxels and tables of layers."""

import jax.numpy as jnp
import numpy as np
import pytest
import skfem
from skfem.helpers import dot
from skfem.models import unit_load

import pinn
from pinn import Box, Dirichlet, Neumann, Problem, Time, d, div, grad
from pinn.analysis.structure import Structure
from pinn.core.precision import precision
from pinn.local.beginning import first_tree
from pinn.local.suitability import materials_of
from problems._elements import at, graded, grid, solved

LINE, SQUARE = Box(x=(0, 1)), Box(x=(0, 1), y=(0, 1))
ODD = np.ones((200, 300))
ODD[77, 201] = 1 + 1e-9
ACROSS, UP = np.linspace(0, 1, 301)[1:-1], np.linspace(0, 1, 201)[1:-1]


def conduction(k, domain=SQUARE, source=lambda x, y: 1.0):
    def equation(u, x, y):
        return div(k(x, y) * grad(u)) + source(x, y)

    return Problem(domain, "u", equation, Dirichlet(u=0.0))


def boxes(problem):
    """[box, end, axis], of the first tree."""
    with precision("float64"):
        tree = first_tree(materials_of(Structure.of(problem, ["u"], "float64"), {}))
    return np.stack([tree.lower, tree.upper], axis=1)[tree.leaves]


def solve(problem, tol, **options):
    solution = pinn.solve(problem, tol=tol, progress=False, **options)
    assert solution.converged and solution.stats["space"] == "local"
    return solution


def assert_honest(solution, found, expected, tol):
    error = np.sqrt(np.mean((found - expected) ** 2)) / expected.std()
    assert error < min(tol, 1.5 * solution.error_estimate) and solution.error_estimate < 4 * error


def whole(x):
    return x.astype(int)


LOOKUPS = {
    "cast": lambda a, x, y: a[whole(200 * y), whole(300 * x)],
    "round": lambda a, x, y: a[whole(jnp.round(200 * y - 0.5)), whole(jnp.rint(300 * x - 0.5))],
    "ceil and clip": lambda a, x, y: a[
        whole(jnp.ceil(200 * y)).clip(1, 200) - 1, whole(jnp.clip(300 * x, 0, 299))
    ],
    "floor division": lambda a, x, y: a[whole(y // (1 / 200)), whole(x // (1 / 300))],
    "take": lambda a, x, y: jnp.take(a, 300 * whole(200 * y) + whole(300 * x), mode="clip"),
    "row first": lambda a, x, y: a[whole(200 * y)][whole(300 * x)],
    "vector": lambda a, x, y: a[tuple(whole(jnp.floor(jnp.array([y, x]) * np.array(a.shape))))],
    "search": lambda a, x, y: a[jnp.searchsorted(UP, y), jnp.digitize(x, ACROSS)],
    "nearest": lambda a, x, y: a[
        jnp.argmin(abs(y - np.r_[0, UP] - 1 / 400)), jnp.argmin(abs(x - np.r_[0, ACROSS] - 1 / 600))
    ],
    "labels": lambda a, x, y: jnp.where(a[whole(200 * y), whole(300 * x)] > 1, 5, 1) * (1 + x),
}


@pytest.mark.parametrize("name", LOOKUPS)
def test_one_odd_pixel_gets_a_box_and_the_rest_need_few(name):
    found = boxes(conduction(lambda x, y: LOOKUPS[name](jnp.asarray(ODD), x, y)))
    gaps = np.abs(found * [300, 200] - [[201, 77], [202, 78]]).max(axis=(1, 2))
    assert gaps.min() < 1e-9 and len(found) < 16


@pytest.mark.parametrize("shape", [(40, 25), (9, 12, 7)])
def test_no_box_holds_two_values(shape):
    image = 1.0 + (np.random.default_rng(0).random(shape) < 0.05)
    origin, pitch = np.array([5e5, -3.0, 0.0])[: len(shape)], np.array([30, 0.1, 2])[: len(shape)]
    domain = Box(**dict(zip("xyz", zip(origin, origin + pitch * shape, strict=True), strict=False)))

    def k(*point):
        return jnp.asarray(image)[tuple(map(whole, (jnp.array(point) - origin) / pitch))]

    plane, solid = (
        lambda u, x, y: div(k(x, y) * grad(u)) + 1,
        lambda u, x, y, z: div(k(x, y, z) * grad(u)) + 1,
    )
    found = boxes(Problem(domain, "u", plane if len(shape) == 2 else solid, Dirichlet(u=0.0)))
    for lower, upper in (found - origin) / pitch:
        assert np.ptp(image[tuple(map(slice, whole(lower + 1e-6), whole(upper + 1 - 1e-6)))]) == 0
    assert len(found) < image.size / 3


def test_cells_that_all_differ_get_one_box_each():
    def source(x, y):
        return jnp.sin(np.pi * (5 * x - jnp.floor(5 * x))) * jnp.sin(np.pi * (5 * y - whole(5 * y)))

    table = jnp.arange(1.0, 37).reshape(6, 6)
    assert (
        len(boxes(conduction(lambda x, y: table[whole(5 * x), whole(5 * y)], SQUARE, source))) == 25
    )


def test_a_narrow_source_on_an_edge_is_still_found():
    def source(x, y):
        return jnp.exp(-(((x - 0.5) ** 2 + (y - 0.3) ** 2) / 1e-8))

    found = boxes(conduction(lambda x, y: jnp.array([1.0, 2.0])[whole(2 * x)], SQUARE, source))
    is_near = (np.abs(found - [0.5, 0.3]).max(axis=1) < 2e-3).all(axis=1)
    assert is_near.sum() >= 4


def test_a_thin_layer_cannot_hide_in_an_index():
    def wall(u, x):
        label = jnp.where(abs(x - 0.61) < 5e-7, 1.0, 0.0)
        return d(jnp.array([1, 1e-6])[whole(label)] * d(u, x), x)

    solution = solve(Problem(LINE, "u", wall, Dirichlet(u=lambda x: x)), 1e-5)
    assert solution(x=0.4)["u"] == pytest.approx(0.2, abs=5e-5)


def test_a_long_interpolation_gets_no_box_for_each_knot():
    knots = np.linspace(0, 1, 3000)
    assert len(boxes(conduction(lambda x, y: jnp.interp(x, knots, 1 + knots**2)))) < 16


def test_every_layer_of_a_long_table_has_its_resistance():
    random = np.random.default_rng(1)
    edges = np.sort(np.r_[0, random.random(600), 0.4321 + 1e-7 * np.arange(3), 1])
    ks = np.where(np.diff(edges) < 2e-7, 1e-7, 1) * 10 ** random.uniform(-1, 1, len(edges) - 1)

    def wall(u, x):
        return d(jnp.asarray(ks)[jnp.searchsorted(edges[1:-1], x)] * d(u, x), x)

    solution = solve(Problem(LINE, "u", wall, Dirichlet(u=lambda x: x)), 1e-6)
    x, sums = np.linspace(0, 1, 1001), np.r_[0, np.cumsum(np.diff(edges) / ks)]
    np.testing.assert_allclose(solution(x=x)["u"], np.interp(x, edges, sums / sums[-1]), atol=1e-6)


@pytest.mark.parametrize(
    "search", [lambda radii, r: jnp.searchsorted(radii, r), lambda radii, r: jnp.digitize(r, radii)]
)
def test_a_table_of_rings_is_cut_along_them(search):
    radii, ks = np.array([0.3, 0.55, 0.8]), np.array([5.0, 0.2, 1.0, 20.0])
    rod = conduction(
        lambda x, y: jnp.asarray(ks)[search(radii, jnp.hypot(x, y))], pinn.Ball(x=0, y=0, radius=1)
    )
    squares, r = np.r_[0, radii, 1] ** 2, np.linspace(0, 0.99, 50)
    drops = np.r_[0, np.cumsum(np.diff(squares) / 4 / ks)]
    expected = drops[-1] - np.interp(r**2, squares, drops)
    np.testing.assert_allclose(solve(rod, 1e-5)(x=0.6 * r, y=0.8 * r)["u"], expected, atol=1e-6)


def by_elements(image, source, x, y):
    def pixel(array, w):
        return array[whole(w.x[0] * len(array)), whole(w.x[1] * len(array))]

    edges = np.linspace(0, 1, len(image) + 1)
    mesh, find = grid([graded(edges, edges, 6)] * 2)
    basis = skfem.Basis(mesh, skfem.ElementQuad2(), intorder=4)
    matrix = skfem.BilinearForm(lambda u, v, w: pixel(image, w) * dot(u.grad, v.grad))
    weights = solved(matrix.assemble(basis), source.assemble(basis), basis.get_dofs().all())
    return at(basis, weights, np.array([x, y]), find([x, y]))[0]


def test_two_images_in_turn_match_finite_elements(tmp_path):
    i, j = np.indices((12, 12))
    x, y = np.random.default_rng(0).random((2, 5000))

    def equation(u, x, y, image):
        return div(image[whole(12 * x), whole(12 * y)] * grad(u)) + 1

    solution = None
    for is_inside in (np.hypot(i - 4, j - 6) < 3.5, 2 * i + j > 17):
        image = np.where(is_inside, 10.0, 1.0)
        problem = Problem(SQUARE, "u", equation, Dirichlet(u=0.0), parameters={"image": image})
        solution = solve(problem, 1e-3, start=solution)
        assert_honest(solution, solution(x=x, y=y)["u"], by_elements(image, unit_load, x, y), 1e-3)
    mean = solution.integrate(lambda x, y, image: image[whole(12 * x), whole(12 * y)])
    assert mean == pytest.approx(image.mean(), rel=1e-9)
    solution.save(tmp_path / "image.pinn")
    np.testing.assert_allclose(
        pinn.load(tmp_path / "image.pinn")(x=x, y=y)["u"], solution(x=x, y=y)["u"]
    )


def test_one_hot_pixel_heats_for_as_long_as_its_table_says():
    hot, power = jnp.zeros(1000).at[613].set(1000.0), jnp.zeros(500).at[100:103].set(500 / 3)

    def heat(u, x, t):
        return d(u, t) - d(u, x, x) - hot[whole(1000 * x)] * power[whole(500 * t)]

    problem = Problem(LINE * Time(t=(0, 1)), "u", heat, [pinn.Initial(u=0.0), Neumann(u=0.0)])
    x, n = np.linspace(0, 1, 11), np.pi * np.arange(1, 50)[:, None]
    amplitudes = 2000 * (np.sin(0.614 * n) - np.sin(0.613 * n)) / n * 500 / 3 / n**2
    modes = amplitudes * (np.exp(-(n**2) * 0.094) - np.exp(-(n**2) * 0.1)) * np.cos(n * x)
    np.testing.assert_allclose(solve(problem, 1e-4)(x=x, t=0.3)["u"], 1 + modes.sum(0), atol=1e-4)


def test_too_many_pixels_that_differ_are_refused_with_the_limit():
    image = jnp.asarray(np.random.default_rng(0).uniform(1, 2, (256, 256)))
    with pytest.raises(pinn.ProblemError, match="more than 40,000 boxes. Take fewer pixels"):
        solve(conduction(lambda x, y: image[whole(256 * x), whole(256 * y)]), 1e-3)


def test_waves_too_fine_to_store_get_a_rough_answer_for_all_of_the_time(monkeypatch):
    monkeypatch.setattr("pinn.stepping.loop.MOST_WEIGHTS", 200_000)

    def wave(u, x, t):
        return d(u, t, t) - d(
            jnp.array([1.0, 4.0])[jnp.digitize(x, np.array([1 / 3]))] * d(u, x), x
        )

    def mode(x, n):
        """Waves take as long to cross either layer."""
        return np.where(x < 1 / 3, 1, 1 if n % 2 else 0.5) * np.sin(
            n * np.pi * np.where(x < 1 / 3, 1.5 * x, 0.25 + 0.75 * x)
        )

    start = pinn.Initial(u=lambda x: jnp.sin(np.pi * x), u_t=0.0)
    problem = Problem(LINE * Time(t=(0, 4)), "u", wave, [start, Dirichlet(u=0.0)])
    with pytest.warns(pinn.ConvergenceWarning, match="weights"):
        solution = pinn.solve(problem, tol=1e-5, progress=False)
    x, t = (np.arange(3000) + 0.5) / 3000, np.random.default_rng(0).uniform(0, 4, (30, 1))
    shapes = np.array([mode(x, n) for n in range(1, 400)])
    amplitudes = shapes @ np.sin(np.pi * x) / (shapes**2).sum(axis=1)
    expected = amplitudes * np.cos(1.5 * np.pi * np.arange(1, 400) * t) @ shapes
    assert_honest(solution, solution(x=x, t=t)["u"], expected, 1e-2)
