"""The meshes and walls of the steady flows, which `_flow.py` solves. They use nothing of `pinn`."""

import functools

import numpy as np
import skfem
from scipy.spatial import Delaunay

from problems._elements import graded
from problems._flow import steady

NEAR = 1e-9  # of a wall


@functools.cache
def cavity(lid, viscosity, refinement):
    """In the unit square, under a lid of speed lid(x). The pressure's mean is zero."""

    def walls(x, y):
        moving = (y > 1 - NEAR) & (abs(x - 0.5) < 0.5 - NEAR)
        return {"u": moving * lid(x), "v": 0.0}

    meshes = [
        _towards(_square(cells), [(0, 1), (1, 1)], 0.02, 2 + cells.bit_length() * 2)
        for cells in _doublings(20, 2 * refinement)
    ]
    return steady(meshes, walls, viscosity)


@functools.cache
def heated_cavity(rayleigh, prandtl, refinement):
    """In units of the side, the walls' difference in temperature, and the speed √(g β ΔT L)."""

    def walls(x, y):
        return {"u": 0.0, "v": 0.0, "T": np.where(abs(x - 0.5) > 0.5 - NEAR, 0.5 - x, np.nan)}

    meshes = map(_square, _doublings(12, 2 * refinement))
    return steady(meshes, walls, np.sqrt(prandtl / rayleigh), 1 / np.sqrt(prandtl * rayleigh))


@functools.cache
def step(before, after, viscosity, refinement):
    """In units of the inflow's mean speed and the step's height, which the inlet channel has too.

    The step's edge is at the origin, with `before` and `after` the lengths of the two channels.
    """

    def walls(x, y):
        held = np.where((x > after - NEAR) & (abs(y) < 1 - NEAR), np.nan, 0.0)
        return {"u": held + (x < NEAR - before) * 6 * y * (1 - y), "v": held}

    def mesh(cells):
        along = np.r_[
            graded([-before, 0], [0], 2 * cells, 1.3)[:-1], graded([0, after], [0], 7 * cells, 1.3)
        ]
        whole = skfem.MeshTri.init_tensor(along, np.linspace(-1, 1, 2 * cells + 1))
        fluid = whole.restrict(whole.elements_satisfying(lambda p: p.max(axis=0) > 0))
        return _towards(fluid, [(0, 0)], 0.1, 8 + cells.bit_length() * 2)

    return steady(map(mesh, _doublings(4, 2 * refinement)), walls, viscosity)


@functools.cache
def cylinder(length, height, centre, radius, viscosity, inflow, refinement):
    """In a channel, past a disc at (centre, centre)."""
    cells = _doublings(10, 2 * refinement)
    meshes = [channel(length, height, centre, radius, count) for count in cells]
    return steady(meshes, functools.partial(channel_walls, length, height, inflow), viscosity)


def channel_walls(length, height, inflow, x, y):
    held = np.where((x > length - NEAR) & (abs(y - height / 2) < height / 2 - NEAR), np.nan, 0.0)
    return {"u": held + (x < NEAR) * inflow(y), "v": held}


def channel(length, height, centre, radius, cells):
    """Rings that coarsen away from a curved disc, in a grid of `cells` across the channel."""
    step, middle = height / cells, complex(centre, centre)
    distance, count, rings = radius, 4 * cells, []
    while distance < 0.8 * centre:
        rings.append(distance * np.exp(2j * np.pi * (np.arange(count) + len(rings) / 2) / count))
        spacing = min(1.2 * 2 * np.pi * distance / count, step)
        distance += spacing
        count = round(2 * np.pi * distance / spacing)
    xs = length * np.sinh(1.8 * np.linspace(0, 1, round(0.6 * length / step))) / np.sinh(1.8)
    grid = (xs[:, None] + 1j * np.linspace(0, height, cells + 1)).ravel()
    is_wall = (grid.real == 0) | (grid.imag == 0) | (grid.imag == height)
    clear = is_wall | (abs(grid - middle) > distance - step / 3)
    nodes = np.r_[middle + np.concatenate(rings), grid[clear]]
    points = np.array([nodes.real, nodes.imag])
    triangles = Delaunay(points.T).simplices
    triangles = triangles[triangles.max(axis=1) >= len(rings[0])]
    mesh = skfem.MeshTri2.from_mesh(skfem.MeshTri(points, np.ascontiguousarray(triangles.T)))
    offsets = mesh.p - centre
    mesh.p[:] += offsets * np.maximum(radius / np.hypot(*offsets) - 1, 0)  # chords become arcs
    return mesh


def _doublings(first, factor):
    return [first * 2**k for k in range(factor.bit_length())]


def _square(cells):
    line = graded([0, 1], [0, 1], cells, 1.5)
    return skfem.MeshTri.init_tensor(line, line)


def _towards(mesh, corners, reach, levels):
    """Halved so many times ever nearer to the corners, where the flow is singular."""
    for level in range(levels):
        gaps = abs(mesh.p[:, mesh.t, None] - np.transpose(corners)[:, None, None]).max(axis=0)
        mesh = mesh.refined(np.flatnonzero(gaps.min(axis=(0, 2)) < reach / 3**level))
    return skfem.MeshTri(mesh.p, mesh.t)  # with sorted corners, as elements of high degree need
