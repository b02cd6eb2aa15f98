"""Cells of a grid in one to three dimensions, cut by sets that only say which points they hold."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence

import numpy as np

Inside = Callable[[np.ndarray], np.ndarray]

HALVINGS = 18  # of an edge, to find where it leaves a set
SNAP = 2e-5  # of the grid's size: a crossing this near a vertex is that vertex
# The corners of a line, a square and a cube, in VTK's order.
SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
CUBE = [(*corner, z) for z in (0, 1) for corner in SQUARE]
CORNERS: dict[int, Sequence] = {1: [(0,), (1,)], 2: SQUARE, 3: CUBE}


@dataclasses.dataclass(frozen=True, eq=False)
class Cells:
    points: np.ndarray  # [point, axis]
    corners: np.ndarray  # [cell, corner], as rows of `points`


def lattice(lines: Sequence[np.ndarray]) -> np.ndarray:
    """Every combination of the values along each axis, with the last axis varying fastest."""
    return np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, len(lines))


def blocks(lines: Sequence[np.ndarray]) -> Cells:
    """The whole grid, as lines, rectangles or bricks."""
    return Cells(lattice(lines), _numbered(lines, CORNERS[len(lines)]))


def simplices(lines: Sequence[np.ndarray], inside: Inside, parts: Sequence[Inside] = ()) -> Cells:
    """The grid within a set, as lines, triangles or tetrahedra, none across the edge of a part."""
    points, size = lattice(lines), np.array([line[-1] - line[0] for line in lines])
    held, steps = inside(points), np.eye(len(lines), dtype=int)
    # A block may have every corner on the boundary, and still lie in a notch.
    doubtful = ~inside(lattice([(line[1:] + line[:-1]) / 2 for line in lines]))
    pieces = []
    for order in itertools.permutations(steps):  # Kuhn's simplices, whose faces match
        corners = _numbered(lines, np.cumsum([0 * steps[0], *order], axis=0))
        keep = held[corners].any(axis=1)
        if (asked := doubtful & held[corners].all(axis=1)).any():
            keep[asked] = inside(points[corners[asked]].mean(axis=1))
        pieces.append(corners[keep])
    cells = _cut(Cells(points, np.concatenate(pieces)), held, inside, size, keep_outside=False)
    for part in parts if len(cells.points) else ():
        cells = _cut(cells, part(cells.points), part, size, keep_outside=True)
    edges = (cells.points[cells.corners[:, 1:]] - cells.points[cells.corners[:, :1]]) / size
    # A rare flat one stays, since without it the faces of its neighbours would not match.
    inverted = np.linalg.det(edges) < 0
    cells.corners[inverted, :2] = cells.corners[inverted, 1::-1]
    return cells


def outline(cells: Cells) -> np.ndarray:
    """The faces [face, corner] that belong to one simplex only."""
    ordered = np.sort(cells.corners, axis=1)
    faces = np.concatenate([np.delete(ordered, i, axis=1) for i in range(ordered.shape[1])])
    faces = faces[np.lexsort(faces.T)]
    repeats = np.zeros(len(faces) + 1, bool)
    repeats[1:-1] = (faces[1:] == faces[:-1]).all(axis=1)
    return faces[~(repeats[1:] | repeats[:-1])]


def _numbered(lines: Sequence[np.ndarray], offsets: np.ndarray | Sequence) -> np.ndarray:
    """For each block, the numbers in the lattice of its corners at these offsets."""
    shape = [len(line) for line in lines]
    first = np.arange(np.prod(shape)).reshape(shape)[(slice(-1),) * len(shape)].ravel()
    return first[:, None] + np.ravel_multi_index(tuple(np.transpose(offsets)), shape)


def _cut(
    cells: Cells, held: np.ndarray, inside: Inside, size: np.ndarray, keep_outside: bool
) -> Cells:
    count, width = len(cells.points), cells.corners.shape[1]
    within = held[cells.corners].sum(axis=1)
    pieces = [cells.corners[(within == width) | (keep_outside & (within == 0))]]
    # By how many corners are inside; those first, and each kind in the order of their numbers.
    ranks = cells.corners + count * ~held[cells.corners]
    groups = [np.sort(ranks[within == k]) % count for k in range(1, width)]
    edges = [g[:, :k, None] * count + g[:, None, k:] for k, g in enumerate(groups, 1)]
    unique = np.unique(np.concatenate([each.ravel() for each in edges]))
    inner, outer = np.divmod(unique, count)
    found = _crossings(cells.points[inner], cells.points[outer], inside)
    snapped = (np.abs(found - cells.points[inner]) < SNAP * size).all(axis=1)
    numbers = np.where(snapped, inner, count + np.arange(len(unique)))
    for k, (group, each) in enumerate(zip(groups, edges, strict=True), 1):
        crossings = numbers[np.searchsorted(unique, each)]
        pieces += _staircases(group[:, :k], crossings)
        if keep_outside:
            pieces += _staircases(group[:, k:], crossings.transpose(0, 2, 1))
    corners = np.concatenate(pieces)
    distinct = (np.diff(np.sort(corners, axis=1), axis=1) != 0).all(axis=1)
    return _trimmed(np.concatenate([cells.points, found]), corners[distinct])


def _crossings(inner: np.ndarray, outer: np.ndarray, inside: Inside) -> np.ndarray:
    """The last point of each edge that is still inside."""
    for _ in range(HALVINGS if len(inner) else 0):
        middle = (inner + outer) / 2
        held = inside(middle)[:, None]
        inner, outer = np.where(held, middle, inner), np.where(held, outer, middle)
    return inner


def _staircases(kept: np.ndarray, crossings: np.ndarray) -> list[np.ndarray]:
    """What is left of cut simplices, as simplices.

    Set the kept corners in a column, each followed by the crossings on its edges. Every path down
    and to the right through that table is one simplex, and neighbours divide a shared face alike.
    """
    table = np.concatenate([kept[:, :, None], crossings], axis=2)
    rows, columns = table.shape[1:]
    moves, pieces = rows + columns - 2, []
    for downs in itertools.combinations(range(moves), rows - 1):
        row = np.cumsum([0, *(move in downs for move in range(moves))])
        pieces.append(table[:, row, np.arange(moves + 1) - row])
    return pieces


def _trimmed(points: np.ndarray, corners: np.ndarray) -> Cells:
    used = np.zeros(len(points), bool)
    used[corners] = True
    return Cells(points[used], (np.cumsum(used) - 1)[corners])
