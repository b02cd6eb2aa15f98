import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pinn import Ball, Box, Polygon
from pinn.geometry.cells import outline, section, simplices

SQUARE, CUBE = Box(x=(0, 1), y=(0, 1)), Box(x=(0, 1), y=(0, 1), z=(0, 1))


def measures(points, corners):
    """Signed where the simplices fill their space."""
    edges = points[corners[:, 1:]] - points[corners[:, :1]]
    size = edges.shape[1]
    if size == edges.shape[2]:
        return np.linalg.det(edges) / math.factorial(size)
    return np.sqrt(np.linalg.det(edges @ edges.transpose(0, 2, 1)).clip(0)) / math.factorial(size)


def cells_of(domain, count, parts=()):
    lines = dict(enumerate(np.linspace(domain.lower, domain.upper, count).T))
    return section(domain, domain.middle, lines, parts)


@pytest.mark.parametrize(
    ("domain", "volume", "surface", "tolerance"),
    [
        (Box(x=(0, 1)) - Box(x=(0.3, 0.301)), 0.999, 4, 1e-9),
        (SQUARE - Box(x=(0.313, 2), y=(0.577, 2)), 1 - 0.687 * 0.423, 4, 1e-9),
        (SQUARE - Box(x=(0.51, 0.511), y=(0.5, 2)), 0.9995, 5, 1e-9),
        (Ball(x=0, y=0, radius=2e-6), 4e-12 * np.pi, 4e-6 * np.pi, 5e-3),
        (Polygon([(0, 0), (4, 3), (1, 7)]), 12.5, 10 + 50**0.5, 5e-3),
        (CUBE - Box(x=(0.31, 2), z=(0.62, 2)), 1 - 0.69 * 0.38, 6 - 2 * 0.69 * 0.38, 1e-9),
        (CUBE - Ball(x=0.5, y=0.5, radius=0.3), 1 - 0.09 * np.pi, 6 + 0.42 * np.pi, 5e-3),
        (Ball(x=0, y=0, z=0), 4 * np.pi / 3, 4 * np.pi, 1e-2),
    ],
)
def test_cells_fill_a_shape_and_their_faces_match(domain, volume, surface, tolerance):
    cells = cells_of(domain, 21)
    volumes = measures(cells.points, cells.corners)
    assert (volumes > -1e-15 * volume).all() and domain.contains(cells.points).all()
    assert_allclose(volumes.sum(), volume, tolerance)
    assert_allclose(measures(cells.points, outline(cells)).sum(), surface, tolerance)


def test_a_hole_smaller_than_a_cell_is_found():
    cells = cells_of(SQUARE - Ball(x=0.321, y=0.579, radius=0.01), 21)
    assert_allclose(1 - measures(cells.points, cells.corners).sum(), 1e-4 * np.pi, 0.03)


@pytest.mark.parametrize("domain", [SQUARE, CUBE])
def test_no_cell_crosses_the_edge_of_a_subdomain(domain):
    ball = Ball(x=0.4, y=0.5, radius=0.3)
    parts = [domain.within(ball), domain.within(domain - ball)]
    cells = cells_of(domain, 15, parts)
    inner, outer = (part.contains(cells.points)[cells.corners].all(axis=1) for part in parts)
    volumes = measures(cells.points, cells.corners)
    assert (inner | outer).all()
    assert_allclose([volumes.sum(), volumes[inner].sum()], [1, 0.09 * np.pi], 1e-2)
    assert_allclose(measures(cells.points, outline(cells)).sum(), 2 * len(domain.space), 1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_any_plane_through_the_centre_leaves_half_of_a_cube(seed):
    random, dimension = np.random.default_rng(seed), 1 + seed % 3
    normal = random.normal(size=dimension)
    lines = [np.r_[-1, np.sort(random.uniform(-1, 1, 4)), 1] for _ in range(dimension)]
    cells = simplices(lines, lambda points: points @ normal <= 0)
    assert_allclose(measures(cells.points, cells.corners).sum(), 2 ** (dimension - 1), 1e-4)
    centres = cells.points[outline(cells)].mean(axis=1)
    assert ((np.abs(centres).max(axis=1) > 1 - 1e-4) | (np.abs(centres @ normal) < 1e-4)).all()
