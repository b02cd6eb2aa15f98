"""Domains from mesh files. Only the outlines are kept: of the whole, and of each subdomain."""

import dataclasses
import os
import pathlib
from collections.abc import Iterator, Sequence

import numpy as np

from ..core.errors import ProblemError, require_positive
from .axes import check_owner
from .curves import followed
from .domains import Domain
from .elements import Block
from .files import read
from .polytopes import Polytope
from .shapes import axes_around
from .surfaces import enclosed, matched, numbered, welded

MOST_FACETS = 500_000


class Mesh(Domain):
    """A shape read from a file: what an STL surface encloses, or the cells of a mesh.

    Only the outline is kept, so the quality of the cells does not matter. Named groups on the
    boundary become parts, and named groups of cells become subdomains.

    Args:
        path: An STL or Gmsh file, or with `pinn[mesh]` installed, another that meshio reads.
        coordinates: Their names. Left out, they are x, y and z, less one along which it is flat.
        scale: A factor on the file's lengths, as 1e-3 turns millimetres into metres.
        name: A name for its whole boundary as a part, and for its inside as a subdomain.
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
            if path.suffix.lower() == ".stl" or any(b.dimension == 3 for b in blocks):
                kept = np.arange(3)
            solid = _solid(points[:, kept], blocks, name)
        except ProblemError as error:
            raise ProblemError(f"Mesh({str(path)!r}): {error}") from error.__cause__
        coordinates = ["xyz"[i] for i in kept] if coordinates is None else coordinates
        super().__init__(axes_around("Mesh", solid.vertices, coordinates, name), solid)


def _tidied(points: np.ndarray, blocks: list[Block]) -> tuple[np.ndarray, list[Block]]:
    """With one number for all the points at one place."""
    if not (blocks := [block for block in blocks if len(block.cells)]):
        raise ProblemError("it has no cells. Mesh the geometry before exporting it.")
    if not np.isfinite(points).all():
        raise ProblemError("a vertex is NaN or infinite. Export it again.")
    firsts, numbers = numbered(points)
    return points[firsts], [block._replace(cells=numbers[block.cells]) for block in blocks]


def _solid(points: np.ndarray, blocks: list[Block], name: str | None) -> Polytope:
    size = points.shape[1]
    volumes, walls = ([b for b in blocks if b.dimension == d] for d in (size, size - 1))
    if size < 2 or not (volumes or walls):
        raise ProblemError(
            "it has only points or lines, which enclose nothing. Mesh the inside too, and in "
            "Gmsh give it a physical group. For an interval, use Box."
        )
    if volumes:
        facets = _outline(volumes)
    else:
        same = welded(points, _distinct(_simplices(walls)))
        walls = [block._replace(cells=same[block.cells]) for block in walls]
        facets = _distinct(_simplices(walls))
    if not 0 < len(facets) <= MOST_FACETS:
        raise ProblemError(
            f"its boundary has {len(facets):,} facets, and may have from 1 to {MOST_FACETS:,}. "
            "Export a coarser mesh."
        )
    names: list[tuple[str, ...]] = [()] * len(facets)
    for group, members in _groups(walls).items():
        for i in np.flatnonzero(matched(facets, _simplices(members)) >= 0).tolist():
            names[i] += (group,)
    if name:
        names = [own if name in own else (*own, name) for own in names]
    outlines = {group: _outline(members) for group, members in _groups(volumes).items()}
    sides = [side for block in volumes if block.order > 1 for side in block.sides()]
    curved = sides if volumes else [block for block in walls if block.order > 1]
    every = [(facets, names)]
    every += [(own, [()] * len(own)) for own in outlines.values()]
    whole, *regions = _polytopes(points, every, curved)
    named = (dataclasses.replace(r, name=group) for r, group in zip(regions, outlines, strict=True))
    return dataclasses.replace(whole, name=name, regions=tuple(named))


def _polytopes(
    points: np.ndarray,
    outlines: list[tuple[np.ndarray, list[tuple[str, ...]]]],
    curved: list[Block],
) -> Iterator[Polytope]:
    """From facets and their names. All are refined at once, so that they agree where they meet."""
    every = np.concatenate([facets for facets, _ in outlines])
    every = every[numbered(np.sort(every, axis=1))[0]] if curved else every
    if not curved or not (fine := followed(points, every, curved)):
        yield from (enclosed(points, facets, names, None) for facets, names in outlines)
        return
    points, pieces, normals = fine
    for facets, names in outlines:
        parents = matched(every, facets)[pieces.parents]
        own = parents >= 0
        yield enclosed(points, pieces.vertices[own], [names[i] for i in parents[own]], normals[own])


def _groups(blocks: list[Block]) -> dict[str, list[Block]]:
    groups: dict[str, list[Block]] = {}
    for block in blocks:
        for name, rows in block.groups.items():
            groups.setdefault(name, []).append(block._replace(cells=block.cells[rows], groups={}))
    return groups


def _outline(blocks: list[Block]) -> np.ndarray:
    """The sides that only one cell has. Gmsh 2 repeats a cell for each group that it is in."""
    found = []
    for kind in dict.fromkeys(block.kind for block in blocks):
        cells = np.concatenate([block.corners for block in blocks if block.kind == kind])
        found += Block(kind, 1, cells[numbered(np.sort(cells, axis=1))[0]], {}).sides()
    sides = _simplices(found)
    firsts, numbers = numbered(np.sort(sides, axis=1))
    return _distinct(sides[firsts[np.bincount(numbers) == 1]])


def _simplices(blocks: list[Block]) -> np.ndarray:
    """A quadrilateral is halved from its lowest vertex, so alike from either side."""
    found = []
    for cells in (block.corners for block in blocks):
        if cells.shape[1] < 4:
            found.append(cells)
        else:
            turned = np.take_along_axis(cells, (cells.argmin(axis=1)[:, None] + range(4)) % 4, 1)
            found += [turned[:, [0, 1, 2]], turned[:, [0, 2, 3]]]
    return np.concatenate(found)


def _distinct(facets: np.ndarray) -> np.ndarray:
    """Less those that have collapsed, and repeats. Two back to back are a wall between bodies."""
    ordered = np.sort(facets, axis=1)
    facets, ordered = (a[(np.diff(ordered, axis=1) > 0).all(axis=1)] for a in (facets, ordered))
    firsts, numbers = numbered(ordered)
    inversions = np.triu(facets[:, :, None] > facets[:, None, :]).sum(axis=(1, 2))
    return facets[firsts[np.bincount(numbers, 1 - 2 * (inversions % 2), len(firsts)) != 0]]
