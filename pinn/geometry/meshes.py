"""Domains from mesh files. Only the outlines are kept: of the whole, and of each subdomain."""

import dataclasses
import os
import pathlib
from collections.abc import Iterable, Sequence

import numpy as np

from ..core.errors import ProblemError, require_positive, warn
from .axes import check_owner
from .domains import Domain
from .files import Block, read
from .polytopes import Polytope
from .shapes import axes_around
from .surfaces import enclosed, numbered, welded

MOST_FACETS = 500_000
# The dimension and corners of each kind of cell, and the corners of each of its sides.
KINDS: dict[str, tuple[int, int, list[list[int]]]] = {
    "vertex": (0, 1, []),
    "line": (1, 2, []),
    "triangle": (2, 3, [[0, 1], [1, 2], [2, 0]]),
    "quad": (2, 4, [[0, 1], [1, 2], [2, 3], [3, 0]]),
    "tetra": (3, 4, [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]),
    "pyramid": (3, 5, [[0, 1, 2, 3], [0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]]),
    "wedge": (3, 6, [[0, 1, 2], [3, 4, 5], [0, 1, 4, 3], [1, 2, 5, 4], [2, 0, 3, 5]]),
    "hexahedron": (
        3,
        8,
        [[0, 1, 2, 3], [4, 5, 6, 7], [0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7]],
    ),
}


class Mesh(Domain):
    """What a closed STL surface encloses, or the cells of a file that meshio reads, such as Gmsh's.

    Named groups of the boundary become parts, and named groups of cells become subdomains.

    coordinates: their names; by default x, y and z, less the one along which the mesh is flat.
    scale: multiplies the file's lengths, as 1e-3 turns millimetres into metres.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        coordinates: Sequence[str] | None = None,
        *,
        scale: float = 1.0,
        name: str | None = None,
    ) -> None:
        check_owner("Mesh", name)
        if not isinstance(path, str | os.PathLike):
            raise ProblemError(f"Mesh takes the path of a file, not {path!r}.")
        scale, path = require_positive("Mesh: scale", scale), pathlib.Path(path)
        try:
            points, blocks = read(path)
            points, blocks = _tidied(scale * points.astype(float), blocks)
            spans = np.ptp(points[np.concatenate([b.cells.ravel() for b in blocks])], axis=0)
            kept = np.flatnonzero(spans > 1e-12 * spans.max())
            if path.suffix.lower() == ".stl" or any(KINDS[b.kind][0] == 3 for b in blocks):
                kept = np.arange(3)
            solid = _solid(points[:, kept], blocks, name)
        except ProblemError as error:
            raise ProblemError(f"Mesh({str(path)!r}): {error}") from error.__cause__
        coordinates = ["xyz"[i] for i in kept] if coordinates is None else coordinates
        super().__init__(axes_around("Mesh", solid.vertices, coordinates, name), solid)


def _tidied(points: np.ndarray, blocks: list[Block]) -> tuple[np.ndarray, list[Block]]:
    """With cells reduced to their corners, and one number for all the points at one place."""
    if not (blocks := [block for block in blocks if len(block.cells)]):
        raise ProblemError("it has no cells. Mesh the geometry before exporting it.")
    if not np.isfinite(points).all():
        raise ProblemError("a vertex is NaN or infinite. Export it again.")
    firsts, numbers = numbered(points)
    tidy, is_high_order = [], False
    for kind, cells, groups in blocks:
        if (plain := kind.rstrip("0123456789")) not in KINDS:
            raise ProblemError(f"it has cells of type {kind}. Export triangles or tetrahedra.")
        if cells.shape[1] < KINDS[plain][1] or cells.min() < 0 or cells.max() >= len(points):
            raise ProblemError("it is damaged: a cell lacks one of its nodes. Export it again.")
        is_high_order |= plain != kind
        tidy.append(Block(plain, numbers[cells[:, : KINDS[plain][1]].astype(int)], groups))
    if is_high_order:
        warn("Mesh: cells of higher order are taken as straight. Refine curved boundaries.")
    return points[firsts], tidy


def _solid(points: np.ndarray, blocks: list[Block], name: str | None) -> Polytope:
    size = points.shape[1]
    volumes, walls = ([b for b in blocks if KINDS[b.kind][0] == d] for d in (size, size - 1))
    if size < 2 or not (volumes or walls):
        raise ProblemError(
            "it has only points or lines, which enclose nothing. Mesh the inside too, and in "
            "Gmsh give it a physical group. For an interval, use Box."
        )
    if volumes:
        facets = _outline((b.kind, b.cells) for b in volumes)
    else:
        same = welded(points, _distinct(np.concatenate([_simplices(b.cells) for b in walls])))
        walls = [block._replace(cells=same[block.cells]) for block in walls]
        facets = _distinct(np.concatenate([_simplices(b.cells) for b in walls]))
    if not 0 < len(facets) <= MOST_FACETS:
        raise ProblemError(
            f"its boundary has {len(facets):,} facets, and may have from 1 to {MOST_FACETS:,}. "
            "Export a coarser mesh."
        )
    names: list[tuple[str, ...]] = [()] * len(facets)
    for group, members in _groups(walls).items():
        own = np.concatenate([_simplices(cells) for _, cells in members])
        numbers = numbered(np.sort(np.concatenate([facets, own]), axis=1))[1]
        for i in np.flatnonzero(np.isin(numbers[: len(facets)], numbers[len(facets) :])).tolist():
            names[i] += (group,)
    if name:
        names = [own if name in own else (*own, name) for own in names]
    regions = []
    for group, members in _groups(volumes).items():
        outline = _outline(members)
        regions.append(
            dataclasses.replace(enclosed(points, outline, [()] * len(outline)), name=group)
        )
    return dataclasses.replace(enclosed(points, facets, names), name=name, regions=tuple(regions))


def _groups(blocks: list[Block]) -> dict[str, list[tuple[str, np.ndarray]]]:
    groups: dict[str, list[tuple[str, np.ndarray]]] = {}
    for block in blocks:
        for name, rows in block.groups.items():
            groups.setdefault(name, []).append((block.kind, block.cells[rows]))
    return groups


def _outline(blocks: Iterable[tuple[str, np.ndarray]]) -> np.ndarray:
    """The sides that only one cell has. Gmsh 2 repeats a cell for each group that it is in."""
    kinds: dict[str, list[np.ndarray]] = {}
    for kind, cells in blocks:
        kinds.setdefault(kind, []).append(cells)
    found = []
    for kind, pieces in kinds.items():
        cells = np.concatenate(pieces)
        cells = cells[numbered(np.sort(cells, axis=1))[0]]
        found += [_simplices(cells[:, side]) for side in KINDS[kind][2]]
    sides = np.concatenate(found)
    firsts, numbers = numbered(np.sort(sides, axis=1))
    return _distinct(sides[firsts[np.bincount(numbers) == 1]])


def _simplices(cells: np.ndarray) -> np.ndarray:
    """A quadrilateral is halved from its lowest vertex, so alike from either side."""
    if cells.shape[1] < 4:
        return cells
    cells = np.take_along_axis(cells, (cells.argmin(axis=1)[:, None] + np.arange(4)) % 4, axis=1)
    return np.concatenate([cells[:, [0, 1, 2]], cells[:, [0, 2, 3]]])


def _distinct(facets: np.ndarray) -> np.ndarray:
    """Less those that have collapsed, and repeats. Two back to back are a wall between bodies."""
    ordered = np.sort(facets, axis=1)
    facets, ordered = (a[(np.diff(ordered, axis=1) > 0).all(axis=1)] for a in (facets, ordered))
    firsts, numbers = numbered(ordered)
    inversions = np.triu(facets[:, :, None] > facets[:, None, :]).sum(axis=(1, 2))
    return facets[firsts[np.bincount(numbers, 1 - 2 * (inversions % 2), len(firsts)) != 0]]
