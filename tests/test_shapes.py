"""Balls, polygons and their combinations: points, measures, normals, and problems on them."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.path import Path
from support import Waves, assert_close

import pinn
from pinn import Ball, Box, Polygon, ProblemError, Time, dn, laplacian
from pinn.estimate.maps import sample
from pinn.problem.lowering import Selection, lower
from pinn.system.sampling import Plan, device_uniforms, host_uniforms

PI = np.pi
L = [(0, 0), (1, 0), (1, -1), (-1, -1), (-1, 1), (0, 1)]
SQUARE, CUBE = Box(x=(-1, 1), y=(-1, 1)), Box(x=(-1, 1), y=(-1, 1), z=(-1, 1))
DISC = Ball(x=0, y=0, radius=0.5, name="hole")
PLATE = SQUARE - DISC


def measure(region):
    return region.quadrature()[2].sum()


def spread(domain, region=None, count=2048):
    return (region or domain.interior()).spread(count, len(domain.axes))


def harmonic(domain, *conditions):
    return pinn.Problem(domain, "u", lambda u: laplacian(u), conditions)


@pytest.mark.parametrize(
    "make, volume, area",
    [
        (lambda: Ball(x=3, radius=2), 4, 2),
        (lambda: Ball(x=[1] * 5), 8 * PI**2 / 15, 8 * PI**2 / 3),
        (lambda: Polygon(L), 3, 8),
        (lambda: Polygon([*L[::-1], L[-1]]), 3, 8),
        (lambda: SQUARE - Box(y=(0, 1), x=(0, 1)), 3, 8),
        (lambda: SQUARE | Box(x=(1, 2), y=(-1, 1)), 6, 10),
        (lambda: SQUARE | Box(x=(0, 2), y=(-1, 1)), 6, 10),
        (lambda: SQUARE & Ball(x=1, y=1), PI / 4, 2 + PI / 2),
        (lambda: SQUARE - Ball(x=0.3, y=1, radius=1e-4), 4, 8 + (PI - 2) * 1e-4),
        (lambda: PLATE * Time(t=(1, 3)), 8 - PI / 2, 16 + 2 * PI),
        (lambda: Box(z=(0, 2)) * DISC, PI / 2, 2.5 * PI),
        (lambda: (SQUARE - Box(x=(0.1 + 0.2, 2), y=(0, 0.5))) & Box(x=(0, 0.3)), 0.6, 4.6),
        (lambda: Ball(x=0, y=0) & Box(y=(0.6, 0.6 + 1e-5)), 1.6e-5, 3.2 + 1e-5),
        (lambda: CUBE - DISC, 8 - PI / 2, 24 + 1.5 * PI),
        (lambda: CUBE - Ball(x=0, y=0, z=1, radius=0.5), 8 - PI / 12, 24 + PI / 4),
    ],
)
def test_measures(make, volume, area):
    domain = make()
    assert_close([measure(domain.interior()), measure(domain.boundary())], [volume, area], 1e-6)


@pytest.mark.parametrize(
    "make, part, area",
    [
        (lambda: (DISC - Ball(x=0, y=0, radius=0.4999)) * Box(z=(0, 1)), "z_min", PI * 9.999e-5),
        (lambda: SQUARE - Ball(x=1e6, y=1e6, radius=2**0.5 * 1e6, name="a"), "a", 8**0.5),
        (lambda: CUBE - Ball(x=0, y=0, z=2e3, radius=2e3, name="a"), "a", 4),
    ],
)
def test_a_sliver_of_a_large_face_is_measured_and_sampled(make, part, area):
    region = (domain := make()).boundary([part])
    assert measure(region) == pytest.approx(area, rel=1e-6)
    points = spread(domain, region)[0]
    assert len(np.unique(points, axis=0)) > 2000 and np.abs(points.mean(axis=0)).max() < 0.02


def test_a_narrow_slot_is_missing_from_the_side_of_a_cylinder():
    rod = (DISC - Box(x=(0, 1), y=(0.3, 0.301))) * Box(z=(0, 1))
    slot = (np.arcsin(0.602) - np.arcsin(0.6)) / 2
    assert measure(rod.boundary(["hole"])) == pytest.approx(PI - slot, rel=1e-8)


def random_shape(random, names):
    centre, size = random.uniform(-0.4, 0.4, len(names)), random.uniform(0.3, 0.7, len(names))
    kind = random.integers(3)
    if kind == 0:
        ball = Ball(**dict(zip(names, centre, strict=True)), radius=size[0])
        return ball, lambda p: np.linalg.norm(p - centre, axis=1) < size[0]
    if kind == 1 or len(names) == 3:
        box = Box(**{n: (c - s, c + s) for n, c, s in zip(names, centre, size, strict=True)})
        return box, lambda p: (np.abs(p - centre) < size).all(axis=1)
    turns = 2 * PI * (np.arange(7) + random.random(7) / 2) / 7 * random.choice([-1, 1])
    star = centre + random.uniform(0.2, 0.9, (7, 1)) * np.transpose([np.cos(turns), np.sin(turns)])
    return Polygon(star), Path(star).contains_points


@pytest.mark.parametrize(
    "names, seed", [*(("xy", seed) for seed in range(8)), ("xyz", 1), ("xyz", 2)]
)
def test_random_combinations(names, seed):
    random = np.random.default_rng(seed)
    (a, in_a), (b, in_b), (c, in_c) = (random_shape(random, names) for _ in range(3))
    domain, inside = [
        lambda: ((a | b) - c, lambda p: (in_a(p) | in_b(p)) & ~in_c(p)),
        lambda: ((a & b) | c, lambda p: (in_a(p) & in_b(p)) | in_c(p)),
    ][seed % 2]()
    anywhere = random.uniform(-1.4, 1.4, (20_000, len(names)))
    assert (domain.contains(anywhere) == inside(anywhere)).all()
    points, (walls, normals) = spread(domain)[0], spread(domain, domain.boundary())
    assert inside(points).all() and domain.contains(walls).all()
    assert inside(walls - 1e-8 * normals).all() and not inside(walls + 1e-8 * normals).any()

    nodes, _, weights = domain.interior().quadrature()
    assert weights.sum() / 2.8 ** len(names) == pytest.approx(inside(anywhere).mean(), abs=0.01)
    assert np.abs(points.mean(axis=0) - weights @ nodes / weights.sum()).max() < 3e-3
    walls, normals, areas = domain.boundary().quadrature()
    rates = random.uniform(0.5, 1.5, len(names))
    flux = (areas * np.exp(walls @ rates)) @ normals
    assert_close(flux, rates * (weights @ np.exp(nodes @ rates)), 1e-7 if names == "xy" else 1e-4)


def test_names_survive_with_their_faces():
    step = SQUARE - Box(x=(0, 1), y=(0, 1), name="step")
    assert set(step.parts) == {*SQUARE.parts, "step", "step.x_min", "step.y_min"}
    points, normals = spread(step, step.boundary(["step.x_min"]))
    assert (points[:, 0] == 0).all() and (normals == [1, 0]).all()
    with pytest.raises(ProblemError, match="Nothing of it is left"):
        step.boundary(["step.x_max"])
    rod = Polygon(L, edges=["a", None, "b", "b", None, "a"]) * Box(z=(0, 3)) * Time(t=(0, 1))
    areas = {name: measure(rod.boundary([name]).section({3: 0})) for name in rod.parts}
    assert areas == pytest.approx({"a": 6, "b": 12, "z_min": 3, "z_max": 3})


def test_where_faces_coincide_only_the_earlier_holds_a_point():
    domain = Box(x=(0, 2), y=(0, 1), name="a") | Box(x=(1, 3), y=(0, 1), name="b")
    points, normals = np.array([[0.5, 1], [1.5, 1], [2.5, 1]]), np.array([[0.0, 1]] * 3)
    assert domain.boundary(["b"]).holds(points, normals).tolist() == [False, False, True]


def test_a_name_that_several_boxes_give_is_warned_of():
    channel = SQUARE - Box(x=(0, 0.5), y=(-1, 0))
    with pytest.warns(pinn.ProblemWarning, match="'x_min' has faces .* from x = -1 to 0"):
        assert measure(channel.boundary(["x_min"])) == pytest.approx(3)
    assert measure((SQUARE | Box(x=(1, 2), y=(-1, 0))).boundary(["y_min"])) == pytest.approx(3)


def test_a_subdomain_is_what_survives_of_its_shape():
    assert measure((CUBE | DISC * Box(z=(1, 3))).within("hole").interior()) == pytest.approx(PI / 2)
    plate = Box(x=(-1, 1), y=(-1, 1), name="plate") - DISC
    assert measure((plate | DISC).within("plate").interior()) == pytest.approx(4 - PI / 4)


def test_points_are_uniform_where_every_chord_is_alike():
    half = SQUARE.within(Box(y=(0, 1)))
    for points in (spread(half, count=8192)[0], sample(half, {})[0]):
        assert np.abs(np.histogramdd(points, 8, [(-1, 1), (0, 1)])[0] - 128).max() < 20


def test_a_part_is_uniform_by_its_own_measure():
    triangle = Polygon([(0, 0), (4, 0), (0, 3)], name="rim")
    normals = spread(triangle, triangle.boundary(["rim"]), 1200)[1]
    assert np.abs(np.unique(normals, axis=0, return_counts=True)[1] - [300, 400, 500]).max() < 3


def test_a_thin_domain_is_filled():
    strip = Polygon([(0, 0), (1, 1), (1, 1 + 1e-5), (0, 1e-5)])
    x, y = spread(strip)[0].T
    assert np.histogramdd(np.transpose([x, (y - x) / 1e-5]), 3, [(0, 1)] * 2)[0].min() > 170


@pytest.mark.parametrize("device", [False, True])
def test_a_small_hole_gets_points_and_the_weights_undo_that(device):
    domain = (SQUARE - Ball(x=0.5, y=0, radius=1e-3)) * Time(t=(0, 1))
    groups = lower(harmonic(domain, pinn.Dirichlet(u=0.0))).groups
    plan = Plan.of(groups, pinn.Adaptive(), 2000, 384, "float64")
    if device:
        batch = jax.jit(lambda p: p.draw(device_uniforms(jax.random.key(0), "float64")))(plan).batch
    else:
        batch = plan.draw(host_uniforms(np.random.default_rng(0), "float64")).batch
    inside, walls = (np.reshape(points.points, (-1, 3)) for points in batch)
    assert domain.contains(inside).all()
    assert (np.hypot(walls[:, 0] - 0.5, walls[:, 1]) < 1.01e-3).mean() > 0.05
    assert (np.hypot(inside[:, 0] - 0.5, inside[:, 1]) < 1e-2).sum() > 5
    assert np.ravel(batch[0].weights) ** 2 @ inside**2 == pytest.approx(1 / 3, rel=0.15)


def test_reentrant_corners_are_found():
    assert_close(Polygon(L).body.corners + 1, [[1, 1]])
    assert not len(PLATE.body.corners)
    edges = ((SQUARE | Box(x=(-2, 2), y=(-0.5, 0.5))) * Box(z=(0, 1))).body.corners
    assert np.allclose(np.abs(edges[:, :2]), [1, 0.5]) and np.ptp(edges[:, 2]) > 0.9


def test_the_boundary_counts_as_inside_but_a_removed_face_does_not():
    step = SQUARE - Box(x=(0, 1), y=(0, 1))
    found = step.contains([[0, 0], [0, 1], [1, -1], [1e-7, 0.5], [1, 1], [0.5, 1], [np.nan, 0]])
    assert found.tolist() == [True] * 4 + [False] * 3
    assert step.contains([0, 0]) and step.contains(np.ones((3, 4, 2))).shape == (3, 4)


def test_subdomains_and_their_interface():
    domain = (PLATE | DISC) * Time(t=(0, 1))
    assert measure(domain.within("hole").interior()) == pytest.approx(PI / 4)
    points, normals = spread(domain, domain.interface("hole", PLATE))
    assert_close(normals[:, :2], 2 * points[:, :2])
    assert set(SQUARE.within(Box(y=(-1, 0))).parts) == {"x_min", "x_max", "y_min"}
    assert Box(x=(0, 2)).interface(Box(x=(0, 1)), Box(x=(1, 2))).count == 1


def test_periodic_sides_and_predicates_select_faces():
    problem = harmonic(PLATE, pinn.Dirichlet(u=0.0))
    assert measure(Selection(problem, None, {0}).faces) == pytest.approx(4 + PI)
    points = spread(
        PLATE, Selection(problem, lambda x, y: (x > 0) & (y**2 < 0.3) & (x < 1)).region()
    )[0]
    assert np.allclose(np.hypot(*points.T), 0.5) and points[:, 0].min() > 0


class Cubic(eqx.Module):
    factor: jax.Array

    def __call__(self, point):
        return self.factor * (point[0] ** 2 + point[1] ** 3)


@pytest.fixture(scope="module")
def solution():
    problem = harmonic(PLATE, pinn.Dirichlet(u=0.0))
    network = pinn.nn.Physical(Cubic(jnp.ones(1)))
    return pinn.Solution.from_model(problem, pinn.loss(problem, network=network)[0])


def test_integrals_and_normals_of_a_solution(solution):
    assert solution.integrate(lambda u: u) == pytest.approx(4 / 3 - PI / 64, rel=1e-10)
    assert solution.integrate(lambda u: dn(u), "hole") == pytest.approx(-PI / 2, rel=1e-10)
    assert_close(solution.integrate(lambda u: u, x=[0.3, 1.0]), [0.09 * 1.2, 2])
    assert_close(solution.evaluate(lambda normal: normal, x=0.3, y=0.4), [-0.6, -0.8])
    with pytest.raises(ProblemError, match="no normal"):
        solution.evaluate(lambda normal: normal, x=0.7, y=0.4)
    with pytest.raises(ProblemError, match="x = 0.1, y = 0 is outside"):
        solution(x=[0.5, 0.1], y=0)


@pytest.mark.parametrize(
    "where, exact",
    [(None, 4 / 3 - PI / 64), ("hole", PI / 8), (lambda x: x == 1, 2.0)],
)
def test_the_condition_integral(where, exact):
    term = pinn.Integral(lambda u, x: x**2 + 0 * u, equals=0.0, where=where)
    problem = harmonic(PLATE, term)
    assert_close(
        Waves(problem).residual(lower(problem).groups[1], np.zeros(2), np.zeros(2)), [exact], 1e-8
    )


@pytest.mark.parametrize(
    "conditions, message",
    [
        ([pinn.Dirichlet(u=0.0), pinn.Dirichlet("hole", u=1.0)], "both prescribe u on hole"),
        ([pinn.Dirichlet(u=0.0), pinn.Neumann("hole", u=1.0)], "too many conditions on hole"),
        ([], "no condition"),
        ([pinn.Point({"x": 0.1, "y": 0.0}, lambda u: u)], "x = 0.1, y = 0 is outside"),
        ([pinn.Data(x=[0.9, 0.1], y=[0, 0], u=[1, 2])], "x = 0.1, y = 0, outside"),
        ([pinn.Boundary(lambda u: u - pinn.at(u, x=0.0, y=0.0))], "reads u at x = 0, y = 0"),
    ],
)
def test_mistakes_on_a_shape_are_refused(conditions, message):
    with pytest.raises(ProblemError, match=message):
        pinn.solve(harmonic(PLATE, *conditions), max_steps=1, progress=False)


def test_naming_the_place_of_a_mistake_warns_of_nothing():
    channel = PLATE - Box(x=(0.7, 0.8), y=(-1, 0))
    assert channel.parts == ["x_min", "x_max", "y_min", "y_max", "hole"]
    problem = harmonic(channel, pinn.Dirichlet(u=0.0), pinn.Dirichlet("hole", u=1.0))
    with pytest.raises(ProblemError, match="both prescribe u on hole"):
        pinn.solve(problem, max_steps=1, progress=False)


def test_values_that_disagree_at_a_corner_are_warned_of():
    wedge = Polygon([(0, 0), (2, 0), (0, 1)], edges=["cold", "hot", "cold"])
    problem = harmonic(wedge, pinn.Dirichlet("cold", u=0.0), pinn.Dirichlet("hot", u=1.0))
    with pytest.raises(pinn.ProblemWarning, match="disagree at the corner"):
        pinn.solve(problem, max_steps=1, progress=False)


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: Ball(x=0, radius=0), "radius must be a positive"),
        (lambda: Ball(radius=1), "needs a centre"),
        (lambda: Ball(x=np.nan), "not a coordinate of the centre"),
        (lambda: Polygon([(0, 0), (1, 1), (1, 0), (0, 1)]), "crosses or touches itself"),
        (lambda: Polygon([(0, 0), (2, 0), (2, 1), (1, 0), (0, 1)]), "crosses or touches itself"),
        (lambda: Polygon([(0, 0), (1, 1), (2, 2)]), "doubles back"),
        (lambda: Polygon([(0, 0), (1, 0), (1, 0), (0, 1)]), "repeated"),
        (lambda: Polygon([(0, 0), (1, 0)]), "2 vertices"),
        (lambda: Polygon([(0, 0, 0)] * 3), "pairs of finite numbers"),
        (lambda: Polygon(L, edges=["a"]), "6 edges"),
        (lambda: Polygon(L, coordinates=("x", "x")), "2 different names"),
        (lambda: DISC - SQUARE, "leave nothing"),
        (lambda: DISC & Ball(x=5, y=0), "leave nothing"),
        (lambda: DISC | CUBE, "same coordinates"),
        (lambda: SQUARE - DISC * Time(t=(0, 1)), "differ in time"),
        (lambda: SQUARE.within("core"), "no subdomain 'core'"),
        (lambda: PLATE.within("hole"), "no subdomain 'hole'"),
        (lambda: PLATE.within(DISC), "nothing in the domain"),
        (lambda: SQUARE.interface(DISC, SQUARE), "not overlap"),
        (lambda: Box(x=(0, 0.1 + 0.2)) - Box(x=(0, 0.3)), "leave nothing"),
        (lambda: SQUARE.contains([[0.5]]), "a column for each of x, y"),
        (lambda: Ball(x=[0] * 500), "beyond floating point"),
        (lambda: SQUARE.interface(SQUARE, DISC), "no common boundary"),
        (lambda: pinn.reference(harmonic(DISC * Time(t=(0, 1)))), "not on a shape"),
    ],
)
def test_a_bad_shape_is_refused(make, message):
    with pytest.raises(ProblemError, match=message):
        make()
