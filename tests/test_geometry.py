"""Boxes, their boundary parts, and sampling and integrating over them."""

import jax
import numpy as np
import pytest
from support import assert_close

import pinn
from pinn import Box, Time
from pinn.problem.lowering import Selection

SLAB = Box(x=(-1, 2), y=(0, 0.5)) * Time(t=(1, 3))


def sample(region, count=4000, dimension=3):
    random = np.random.default_rng(0)
    return region.place(random.random(count), random.random((count, dimension)))


def selected(where, domain=SLAB):
    problem = pinn.Problem(domain, "u", lambda u: u, parameters={"edge": 0.5})
    return Selection(problem, where).region()


def test_a_product_keeps_the_order_of_its_factors():
    domain = Box(a=(0, 1)) * Time(t=(2, 3)) * Box(x=[(4, 5), (6, 7)])
    assert (domain.labels, domain.space, domain.time) == (("a", "t", "x[0]", "x[1]"), (0, 2, 3), 1)
    assert repr(domain) == "a in [0, 1], t in [2, 3], x in [4, 5] × [6, 7]"


def test_the_names_of_parts():
    assert SLAB.parts == ["x_min", "x_max", "y_min", "y_max"]
    assert set(Box(x=(0, 1), name="step").parts) == {"step", "step.x_min", "step.x_max"}
    vector = Box(x=[(0, 1)] * 2)
    assert vector.boundary(["x_max"]).normals.tolist() == [[1, 0], [0, 1]]
    assert vector.boundary(["x[1]_min"]).normals.tolist() == [[0, -1]]
    assert not Time(t=(0, 1)).parts


def test_the_interior_is_filled_evenly():
    for points, _ in [sample(SLAB.interior()), SLAB.interior().spread(4000, 3)]:
        unit = (points - SLAB.lower) / (SLAB.upper - SLAB.lower)
        assert unit.min() > 0 and unit.max() < 1
        counts = np.histogramdd(unit, 2, [(0, 1)] * 3)[0]
        assert np.abs(counts - 500).max() < 4 * np.sqrt(500)


@pytest.mark.parametrize(
    "part, axis, value, sign",
    [("x_min", 0, -1, -1), ("x_max", 0, 2, 1), ("y_min", 1, 0, -1), ("y_max", 1, 0.5, 1)],
)
def test_a_part_is_sampled_exactly_on_itself(part, axis, value, sign):
    points, normals = sample(SLAB.boundary([part]))
    assert (points[:, axis] == value).all() and (normals == sign * np.eye(3)[axis]).all()
    reach = np.delete(np.ptp(points, axis=0) / (SLAB.upper - SLAB.lower), axis)
    assert (reach > 0.99).all() and not SLAB.outside(points).any()


@pytest.mark.parametrize("domain", [SLAB, Box(x=[(0, 1)] * 100)])
def test_normals_point_outwards_on_every_face(domain):
    points, normals = sample(domain.boundary(), dimension=len(domain.axes))
    assert len(np.unique(normals, axis=0)) == 2 * len(domain.space)
    assert domain.outside(points + 1e-3 * normals).any(axis=1).all()
    assert not domain.outside(points - 1e-3 * normals).any()


@pytest.mark.parametrize("where", [None, lambda x: x < 0])
def test_the_device_places_points_as_the_host_does(where):
    region, random = selected(where), np.random.default_rng(0)
    numbers = np.append(random.random(49), 1.0), random.random((50, 3))
    assert_close(jax.jit(lambda *numbers: region.place(*numbers))(*numbers), region.place(*numbers))


def test_the_ends_of_an_interval_are_two_points():
    line = Box(x=(2, 5))
    assert (line.boundary().count, line.interior().count, SLAB.boundary().count) == (2, None, None)
    assert_close(np.hstack(line.boundary().quadrature()[:2]), [[2, -1], [5, 1]])


@pytest.mark.parametrize("dimension, tolerance", [(1, 1e-12), (2, 1e-12), (3, 1e-12), (5, 1e-3)])
def test_quadrature_inside(dimension, tolerance):
    points, _, weights = Box(x=[(1, 3)] * dimension).interior().quadrature()
    exact = (2 * (np.exp(1.5) - np.exp(0.5))) ** dimension
    assert_close(weights @ np.exp(points.sum(axis=1) / 2), exact, tolerance)


def test_quadrature_on_the_boundary_obeys_the_divergence_theorem():
    points, normals, weights = SLAB.boundary().section({2: 1.5}).quadrature()
    x, y, t = points.T
    flux = weights @ (x**3 * t * normals[:, 0] + np.sin(y) * normals[:, 1])
    assert_close([weights.sum(), flux], [7, 1.5 * 9 * 0.5 + 3 * np.sin(0.5)])


@pytest.mark.parametrize(
    "where",
    [lambda x: x == 2, lambda x: bool(np.isclose(x, 2)), lambda normal: normal[0] > 0.5, ["x_max"]],
)
def test_a_predicate_that_picks_a_whole_face_gives_that_face(where, monkeypatch):
    monkeypatch.setattr("pinn.problem.lowering.selection.TRIALS", 256)
    assert_close(sample(selected(where)), sample(SLAB.boundary(["x_max"])))


def test_a_predicate_picks_part_of_a_face():
    points, normals = sample(selected(lambda x, y, edge: (y == 0) & (x > edge)))
    assert (points[:, 1] == 0).all() and (normals == [0, -1, 0]).all()
    assert 0.5 < points[:, 0].min() < 0.51 and 1.99 < points[:, 0].max() < 2


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: Box(x=(1, 1)), r"x=\(1, 1\) is empty"),
        (lambda: Box(x=[(0, 1), (2, 1)]), r"x\[1\]=\(2, 1\) is reversed. Write \(1, 2\)"),
        (lambda: Time(t=(0, np.inf)), "Time: .*not finite"),
        (lambda: Box(x=(0, np.nan)), "not finite"),
        (lambda: Box(x=1), r"not an interval. Write x=\(lower, upper\)"),
        (lambda: Box(x=(0, 1, 2)), "not an interval"),
        (lambda: Box(x="wide"), "not an interval"),
        (lambda: Box(), "needs an interval"),
        (lambda: Time(t=(0, 1), s=(0, 1)), "one interval"),
        (lambda: Time(t=[(0, 1)]), "one interval"),
        (lambda: SLAB * Box(y=(0, 1)), "Both factors.*'y'"),
        (lambda: SLAB * Time(s=(0, 1)), "at most one Time"),
    ],
)
def test_a_bad_domain_is_refused(make, message):
    with pytest.raises(pinn.ProblemError, match=message):
        make()
