"""What closed chains of segments, or closed surfaces of triangles, enclose."""

import dataclasses
import functools
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from .casting import Shadows
from .solids import Bounds, Crossings, Names, Primitive, Solid

FEW_EDGES = 2000  # up to which every crease guides the quadrature, and not the outline alone
# Of a curved surface:
SLANT = np.array([0.31, 0.19, 0])  # of the lines that tell its inside, per unit of height
RIPPLE = 1e-4  # of its size: creases this close are one wall, seen edge on
KINK = 0.02  # the least jump of the normal at a corner


@dataclasses.dataclass(frozen=True, eq=False)
class Polytope(Primitive):
    """Each facet is a cell. Seen from outside, its vertices run anticlockwise; in the plane, the
    inside is to the left of a segment.
    """

    axes: tuple[int, ...]
    vertices: np.ndarray  # [vertex, axis]
    facets: np.ndarray  # [facet, corner]: numbers of vertices
    labels: np.ndarray  # the face of each facet
    names: Names
    name: str | None = None
    regions: tuple["Polytope", ...] = ()  # named subdomains
    # [facet, corner, axis]: those of the curved surface that the facets stand for, if it is known
    corner_normals: np.ndarray | None = None

    @functools.cached_property
    def corners(self) -> np.ndarray:
        """[facet, corner, axis]"""
        return self.vertices[self.facets]

    @functools.cached_property
    def measures(self) -> np.ndarray:
        return np.linalg.norm(area_vectors(self.corners), axis=1)

    @functools.cached_property
    def normals(self) -> np.ndarray:
        return area_vectors(self.corners) / np.where(self.measures > 0, self.measures, 1)[:, None]

    @property
    def volume(self) -> float:
        arms = self.corners[:, 0] - self.vertices.mean(axis=0)
        return float((arms * area_vectors(self.corners)).sum() / len(self.axes))

    @property
    def is_curved(self) -> bool:
        return self.corner_normals is not None

    @property
    def rounding(self) -> float:
        """Triangles come from files, and STL keeps seven digits."""
        if len(self.axes) == 2:
            return 0.0
        lower, upper = self.extent()
        return min(5e-7 * np.abs([lower, upper]).max(), 1e-5 * (upper - lower).max())

    @functools.cached_property
    def _views(self) -> dict[tuple[int, ...], Shadows]:
        return {}

    def _view(self, *order: int) -> Shadows:
        """With these of its own axes, in this order: the facets, or else their creases."""
        if order not in self._views:
            whole = len(order) == len(self.axes)
            pieces = self.corners if whole else self.vertices[self._creases(3 - sum(order))]
            self._views[order] = Shadows(pieces[:, :, order])
        return self._views[order]

    def _slanted(self, points: np.ndarray) -> np.ndarray:
        """A line along the wall of a finely cut cylinder would be tried against all its height."""
        is_upright = not self.is_curved or len(self.axes) == 2
        return points if is_upright else points + points[..., 2:] * SLANT

    @functools.cached_property
    def _slanted_view(self) -> Shadows:
        corners = self._slanted(self.corners)
        return self._view(*range(len(self.axes))) if corners is self.corners else Shadows(corners)

    def _edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their vertices, and the normals on either side."""
        edges = np.sort(self.facets[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2), axis=1)
        order = np.lexsort(edges.T)
        return edges[order[::2]], self.normals[order[::2] // 3], self.normals[order[1::2] // 3]

    def folds(self, cosine: float) -> np.ndarray:
        """The edges across which the normal turns by more than this."""
        edges, first, second = self._edges()
        return edges[(first * second).sum(axis=1) < cosine]

    def _creases(self, along: int) -> np.ndarray:
        """The edges at which the depth along an axis is least smooth."""
        edges, first, second = self._edges()
        bent = np.abs(first - second).max(axis=1) > 1e-6
        if bent.sum() > FEW_EDGES:
            bent &= np.sign(first[:, along].round(6)) != np.sign(second[:, along].round(6))
        return edges[bent]

    def inside(self, points: np.ndarray) -> np.ndarray:
        own, (lower, upper) = points[:, self.axes], self.extent()
        inside = np.asarray(((own >= lower) & (own <= upper)).all(axis=1))
        own = own[inside]
        rows, heights = self._slanted_view.crossings(self._slanted(own))
        inside[inside] = np.bincount(rows[heights > own[rows, -1]], minlength=len(own)) % 2 == 1
        return inside

    def extent(self) -> Bounds:
        return self.vertices.min(axis=0), self.vertices.max(axis=0)

    def breaks(self, points: np.ndarray, axis: int, free: Collection[int]) -> Crossings:
        along = self.axes.index(axis)
        known = [i for i, a in enumerate(self.axes) if a != axis and a not in free]
        if not known:
            places = np.unique(self.vertices[self.turns(along), along])
            return np.arange(len(points)).repeat(len(places)), np.tile(places, len(points))
        rows, places = self._view(*known, along).crossings(points[:, [self.axes[i] for i in known]])
        if not self.is_curved or len(known) + 1 == len(self.axes):
            return rows, places
        order = np.lexsort((places, rows))
        rows, places, (lower, upper) = rows[order], places[order], self.extent()
        is_apart = (np.diff(rows) > 0) | (np.diff(places) > RIPPLE * (upper - lower)[along])
        runs = np.r_[0, np.cumsum(is_apart)][: len(rows)]
        middles = np.searchsorted(runs, np.arange(len(counts := np.bincount(runs)))) + counts // 2
        return rows[middles], places[middles]

    def turns(self, along: int) -> np.ndarray | slice:
        """The vertices that end a panel. On a curve, where it has a corner or turns back."""
        if self.corner_normals is None or len(self.axes) == 3:
            return slice(None)
        order = np.argsort(self.facets.ravel(), kind="stable")
        normals = self.corner_normals.reshape(-1, 2)[order]
        ways = np.sign(self.normals[order // 2, 1 - along])
        is_corner = np.linalg.norm(normals[::2] - normals[1::2], axis=1) > KINK
        return self.facets.ravel()[order[::2]][is_corner | (ways[::2] != ways[1::2])]

    def touches(self, points: np.ndarray, slack: float) -> tuple[np.ndarray, ...]:
        own, found = points[:, self.axes], []
        for rows, facets in self._slanted_view.candidates(self._slanted(own)):
            height = ((own[rows] - self.corners[facets, 0]) * self.normals[facets]).sum(axis=1)
            level = (np.abs(height) <= slack) & (self.measures[facets] > 0)
            rows, facets = rows[level], facets[level]
            near = _overhang(own[rows], self.corners[facets], self.normals[facets]) <= 2 * slack
            found.append((rows[near], facets[near]))
        rows, facets = map(np.concatenate, zip(*found, strict=True))
        return rows, self.labels[facets], self._normals_at(facets, own[rows])

    def _normals_at(self, facets: np.ndarray, points: np.ndarray) -> np.ndarray:
        if self.corner_normals is None:
            return self.normals[facets]
        normals = np.zeros_like(points)
        for corner in range(len(self.axes)):
            # A corner weighs as much as the facet that the point makes with the other corners.
            piece = self.corners[facets]
            piece[:, corner] = points
            weights = (area_vectors(piece) * self.normals[facets]).sum(axis=1, keepdims=True)
            normals += weights.clip(0) * self.corner_normals[facets, corner]
        return normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-300)

    def evened(self, unit: np.ndarray) -> np.ndarray:
        return unit ** ([0.5, 1] if len(self.axes) == 3 else 1)

    def surface(self, cells: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, ...]:
        corners, stretch = self.corners[cells], self.measures[cells]
        # Adding to a vertex keeps a coordinate that the facet fixes exact, for predicates.
        points = corners[:, 0] + unit[:, :1] * (corners[:, 1] - corners[:, 0])
        if len(self.axes) == 3:
            points = points + unit[:, :1] * unit[:, 1:] * (corners[:, 2] - corners[:, 1])
            stretch = 2 * unit[:, 0] * stretch
        return points, self._normals_at(cells, points), stretch

    def cells(self, face: int) -> tuple[np.ndarray, np.ndarray]:
        cells = np.flatnonzero((self.labels == face) & (self.measures > 0))
        return cells, self.measures[cells]

    def reaches(self, cells: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        corners, axes = self.corners[cells], list(self.axes)
        return ((corners.max(axis=1) >= lower[axes]) & (corners.min(axis=1) <= upper[axes])).all(1)

    def locate(self, cells: np.ndarray, points: np.ndarray) -> np.ndarray:
        corners = self.corners[cells]
        unit = (points[:, self.axes] - corners[:, :1]) @ np.linalg.pinv(np.diff(corners, axis=1))
        unit[..., 1:] /= unit[..., :1].clip(1e-9)
        return unit

    def moved(self, axes: Sequence[int]) -> Primitive:
        if (new := tuple(axes[i] for i in self.axes)) == self.axes:
            return self
        regions = tuple(dataclasses.replace(region, axes=new) for region in self.regions)
        return dataclasses.replace(self, axes=new, regions=regions)

    def subdomains(self) -> Iterator[tuple[str, Solid]]:
        yield from super().subdomains()
        for region in self.regions:
            yield from region.subdomains()


def area_vectors(corners: np.ndarray) -> np.ndarray:
    """Each facet's normal times its measure."""
    first = corners[:, 1] - corners[:, 0]
    if corners.shape[1] == 2:
        return first[:, ::-1] * [1, -1] + 0.0
    return np.cross(first, corners[:, 2] - corners[:, 0]) / 2


def _overhang(points: np.ndarray, corners: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """The distance from each point to the edges of its facet; zero if it lies over a triangle."""
    edges, offsets = np.roll(corners, -1, axis=1) - corners, points[:, None] - corners
    share = ((offsets * edges).sum(axis=2) / (edges**2).sum(axis=2)).clip(0, 1)
    distance = np.linalg.norm(offsets - share[..., None] * edges, axis=2).min(axis=1)
    if corners.shape[1] == 2:
        return distance
    return distance * ((np.cross(edges, offsets) * normals[:, None]).sum(axis=2) < 0).any(axis=1)
