"""Re-entrant corners and edges, where the derivatives of a solution are infinite."""

import numpy as np

from .faces import Face
from .polytopes import Polytope
from .regions import low_discrepancy
from .solids import Solid

SMOOTH = 0.85  # the least cosine between the normals of facets that stand for one curved face
ALONG_EDGES, DIRECTIONS = 2**13, 64
GRID, HALVINGS = 128, 20


def reentrant(solid: Solid, space: tuple[int, ...], reach: float, points: np.ndarray) -> np.ndarray:
    """Those of the points around which the solid's angle is well over a straight one."""
    if not len(points):
        return points
    steps, is_plane = (np.arange(DIRECTIONS) + 0.37) / DIRECTIONS, len(space) == 2
    turns = 2 * np.pi * (steps if is_plane else low_discrepancy(DIRECTIONS, 1)[:, 0])
    heights = 0 * steps if is_plane else 2 * steps - 1
    directions = [*np.sqrt(1 - heights**2) * [np.cos(turns), np.sin(turns)], heights]
    ring = np.zeros((DIRECTIONS, points.shape[1]))
    ring[:, space] = np.transpose(directions[: len(space)])
    around = points[:, None] + reach * ring
    share = solid.inside(around.reshape(-1, points.shape[1])).reshape(len(points), -1).mean(axis=1)
    return points[share > 0.5 + np.arccos(SMOOTH) / (2 * np.pi)]


def on_edges(faces: tuple[Face, ...]) -> np.ndarray:
    """In three dimensions, points along the edges at which faces end, are cut, or fold."""
    found = [np.zeros((0, len(faces[0].lower)))]
    for primitive in dict.fromkeys(face.primitive for face in faces):
        if isinstance(primitive, Polytope) and len(primitive.axes) == 3:
            ends = primitive.vertices[primitive.folds(SMOOTH)]
            total = np.cumsum(np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1))
            if len(total):
                places = np.linspace(0, total[-1], ALONG_EDGES, False)
                edge, share = np.divmod(np.interp(places, np.r_[0, total], range(len(ends) + 1)), 1)
                start, end = ends[edge.astype(int)].swapaxes(0, 1)
                found.append(np.tile(faces[0].lower, (ALONG_EDGES, 1)))
                found[-1][:, primitive.axes] = start + share[:, None] * (end - start)
    count = sum(len(face.cells[0]) for face in faces)
    for face in faces:
        if not face.is_uncut and len(face.cells[0]) <= GRID:
            found.append(_rim(face, max(8, min(GRID, int(4 * GRID / count**0.5)))))
    points = np.concatenate(found)
    return points[:: 1 + len(points) // (2 * ALONG_EDGES)]


def _rim(face: Face, side: int) -> np.ndarray:
    """The outline of what survives of each cell, from a grid of parameters and by halving."""
    cells, ticks = face.cells[0], np.r_[0, np.linspace(1e-7, 1 - 1e-7, side), 1]
    grid = np.stack(np.meshgrid(cells, ticks, ticks, indexing="ij"), axis=-1)

    def at(places: np.ndarray) -> tuple[np.ndarray, ...]:
        return face.at(places[:, 0].round().astype(int), places[:, 1:])

    kept = (at(grid.reshape(-1, 3))[2] > 0).reshape(grid.shape[:-1])
    kept[:, [0, -1]] = kept[:, :, [0, -1]] = False
    pairs = [
        (grid[kept & turns], np.roll(grid, step, axis)[kept & turns])
        for axis in (1, 2)
        for step in (-1, 1)
        for turns in [~np.roll(kept, step, axis)]
    ]
    inner, outer = map(np.concatenate, zip(*pairs, strict=True))
    for _ in range(HALVINGS):
        middle = (inner + outer) / 2
        survives = at(middle)[2][:, None] > 0
        inner, outer = np.where(survives, middle, inner), np.where(survives, outer, middle)
    return at(inner)[0]
