"""Cells of higher order, against the closed forms of the shapes that were meshed."""

import meshio
import numpy as np
import pytest
from meshing import measure, meshed
from numpy.testing import assert_allclose, assert_array_equal

import pinn
from pinn import Mesh

OCC = 'SetFactory("OpenCASCADE");'
DISK = OCC + 'Disk(1) = {0, 0, 0, 1}; Physical Curve("rim") = {1};'
FILLED = DISK + "Physical Surface(1) = {1};"
BALL = OCC + "Sphere(1) = {0, 0, 0, 1};"
ROD = OCC + "Disk(1) = {0, 0, 0, 1}; Extrude {0, 0, 1} {Surface{1}; Layers{1}; Recombine;}"
INCLUSION = (
    OCC + "Rectangle(1) = {-2, -2, 0, 4, 4}; Disk(2) = {0, 0, 0, 1}; Coherence;"
    'Physical Surface("core") = {2}; Physical Surface("plate") = {3};'
)


@pytest.fixture
def few_facets(monkeypatch):
    monkeypatch.setattr("pinn.geometry.curves.BUDGETS", {3: 2**12})


def assert_round(region, size, place, normal):
    """Its points and normals are those of the unit circle or sphere."""
    points, normals = region.spread(2000, size)
    radii = np.linalg.norm(points, axis=1, keepdims=True)
    assert np.abs(radii - 1).max() < place
    assert np.abs(normals - points / radii).max() < normal


# With straight cells the area is off by 1.5e-2, the points by 1e-2, and the normals by 0.15.
@pytest.mark.parametrize(
    "script, options, error, normal",
    [
        (FILLED, {"order": 2}, 2e-5, 1e-3),
        (FILLED, {"order": 2, "RecombineAll": 1, "SecondOrderIncomplete": 1}, 2e-5, 1e-3),
        (FILLED, {"order": 3, "MshFileVersion": 2.2}, 1e-5, 3e-4),
        (FILLED, {"order": 5, "RecombineAll": 1}, 1e-6, 1e-6),
        (DISK, {"order": 10}, 1e-6, 1e-6),
    ],
)
def test_a_disk(tmp_path, script, options, error, normal):
    disk = Mesh(meshed(tmp_path / "a.msh", script, 0.3, **options))
    assert_allclose(measure(disk.boundary(["rim"])), 2 * np.pi, error)
    nodes, _, weights = disk.interior().quadrature()
    assert_allclose(weights.sum(), np.pi, error)
    assert_allclose(weights @ nodes[:, 0] ** 2, np.pi / 4, 2 * error)
    assert_round(disk.boundary(), 2, error, normal)


def test_a_parabola_is_followed_to_within_the_slack_of_contains(tmp_path):
    """One cell, between y = 1 - x² and the point (0, -1)."""
    nodes = [[1, 0], [-1, 0], [0, -1], [0, 1], [-0.5, -0.5], [0.5, -0.5]]
    cell = meshio.Mesh(np.pad(nodes, [(0, 0), (0, 1)]), {"triangle6": [range(6)]})
    cell.write(tmp_path / "a.vtu")
    domain, x = Mesh(tmp_path / "a.vtu"), np.linspace(-0.99, 0.99, 101)
    assert_allclose(measure(domain.interior()), 7 / 3, 1e-6)
    assert domain.contains(np.column_stack([x, 1 - x**2])).all()
    assert not domain.contains(np.column_stack([x, 1.00001 - x**2])).any()
    normals = domain.body.normals(np.column_stack([x, 1 - x**2]))
    assert_allclose(normals.T, [2 * x, 1 + 0 * x] / np.hypot(2 * x, 1), atol=1e-5)


def test_a_ball(tmp_path):
    """With straight cells the volume is off by 3e-2, and the normals by 0.27."""
    ball = Mesh(meshed(tmp_path / "a.msh", BALL, 0.3, order=2))
    assert_allclose(measure(ball.boundary()), 4 * np.pi, 2e-4)
    nodes, _, weights = ball.interior().quadrature()
    assert_allclose([weights.sum(), 5 * weights @ nodes[:, 0] ** 2], 4 / 3 * np.pi, 6e-4)
    assert_round(ball.boundary(), 3, 4e-4, 6e-3)


@pytest.mark.parametrize(
    "suffix, options",
    [
        ("msh", {"order": 4}),
        ("msh", {"order": 3, "SecondOrderIncomplete": 1}),
        ("msh", {"order": 3, "SubdivisionAlgorithm": 2}),  # hexahedra
        ("vtk", {"order": 2}),
        ("vtk", {"order": 2, "SubdivisionAlgorithm": 2}),
        ("inp", {"order": 2, "SubdivisionAlgorithm": 2, "SecondOrderIncomplete": 1}),
        ("med", {"order": 2}),
        ("med", {"order": 2, "SubdivisionAlgorithm": 2, "SecondOrderIncomplete": 1}),
    ],
    ids=str,
)
def test_a_ball_of_any_cells(tmp_path, few_facets, suffix, options):
    script = BALL + "Physical Volume(1) = {1};"
    ball = Mesh(meshed(tmp_path / f"a.{suffix}", script, 0.5, **options))
    # With straight cells, 1.6e-2 and 0.2 or more.
    assert_round(ball.boundary(), 3, 4e-3, 3e-2)


@pytest.mark.parametrize(
    "suffix, options",
    [
        ("msh", {"order": 2}),
        ("msh", {"order": 3}),
        ("msh", {"order": 3, "RecombineAll": 1, "SecondOrderIncomplete": 1}),
        ("vtk", {"order": 2}),
        ("med", {"order": 2, "SecondOrderIncomplete": 1}),
    ],
    ids=str,
)
def test_a_rod_keeps_its_ends_flat(tmp_path, few_facets, suffix, options):
    rod = Mesh(meshed(tmp_path / f"a.{suffix}", ROD + "Physical Volume(1) = {1};", 0.5, **options))
    points, normals, areas = rod.boundary().quadrature()
    for end in (0, 1):
        own = np.abs(points[:, 2] - end) < 1e-13
        assert_allclose(
            [areas[own].sum(), areas[own] @ normals[own, 2] * (2 * end - 1)], np.pi, 1e-3
        )
    assert_allclose(areas.sum(), 4 * np.pi, 1e-3)


def test_a_round_part_in_a_flat_wall(tmp_path):
    script = (
        OCC + "Box(1) = {-2, -2, 0, 4, 4, 1}; Disk(7) = {0, 0, 0, 1};"
        "BooleanFragments{Volume{1}; Delete;}{Surface{7}; Delete;}"
        'Physical Surface("inlet") = {7}; Physical Volume(1) = {1};'
    )
    inlet = Mesh(meshed(tmp_path / "a.msh", script, 0.3, order=2)).boundary(["inlet"])
    assert_allclose(measure(inlet), np.pi, 5e-5)


def test_flat_cells_of_higher_order_are_left_whole(tmp_path):
    script = OCC + "Box(1) = {0, 0, 0, 1, 2, 3};"
    paths = (meshed(tmp_path / f"{i}.msh", script, order=i, SubdivisionAlgorithm=2) for i in (1, 2))
    linear, quadratic = (Mesh(path).boundary().quadrature()[2] for path in paths)
    assert len(linear) == len(quadratic)


def test_subdomains_meet_on_their_curve(tmp_path):
    domain = Mesh(meshed(tmp_path / "a.msh", INCLUSION, 0.3, order=4))
    areas = [measure(domain.within(name).interior()) for name in ("core", "plate")]
    assert_allclose(areas, [np.pi, 16 - np.pi], 2e-6)
    assert_allclose(measure(domain.interface("core", "plate")), 2 * np.pi, 1e-6)
    assert_round(domain.interface("core", "plate"), 2, 1e-6, 1e-5)


def test_a_solution_follows_the_curve_and_keeps_it_when_saved(tmp_path):
    """The flux of (x, y) out of a disk is 1 everywhere; through its chords, 0.989."""
    disk = Mesh(meshed(tmp_path / "a.msh", FILLED, 0.3, order=4))
    problem = pinn.Problem(
        disk,
        fields="u",
        equations=lambda u: pinn.laplacian(u) - 2,
        conditions=pinn.Dirichlet("rim", u=0.5),
    )
    solution = pinn.solve(problem, network=pinn.nn.MLP(12, 1), progress=False)
    solution.save(tmp_path / "a.pinn")
    loaded, turns = pinn.load(tmp_path / "a.pinn"), np.linspace(0, 6, 50)
    on_rim = {"x": np.cos(turns), "y": np.sin(turns)}
    fluxes = [each.evaluate(lambda u: pinn.dn(u), **on_rim) for each in (solution, loaded)]
    assert_allclose(fluxes[0], 1, 2e-3)
    assert_array_equal(*fluxes)
