"""Curved sides of cells, followed by halving their facets until these lie close to them."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .elements import CORNERS, Block, lattice
from .polytopes import area_vectors
from .surfaces import matched, numbered

# How far an edge may stray from its curve, as a share of the diameter of curvature or, if that is
# less, of the mesh's size. It is then within the slack of `contains`.
TOLERANCE = 5e-7
BUDGETS = {2: 2**13, 3: 2**15}  # about so many facets are added, before the tolerance gives way
ROUNDS = 12
EDGES = {2: [[0, 1]], 3: [[0, 1], [1, 2], [2, 0]]}


class Facets(NamedTuple):
    vertices: np.ndarray  # [facet, corner]: numbers of points
    parents: np.ndarray  # the facet of the mesh that each is a piece of
    places: np.ndarray  # [facet, corner, parameter]: in the side that its parent lies in

    def rows(self, rows: np.ndarray) -> "Facets":
        return Facets(*(array[rows] for array in self))


@dataclasses.dataclass(frozen=True)
class Sides:
    """For each facet of a mesh, the polynomial that maps parameters to its cell's side."""

    powers: np.ndarray  # [term, parameter]
    coefficients: np.ndarray  # [term, facet, axis]
    is_quad: np.ndarray  # by facet. Parameters run from -1 to 1; a triangle's sum to 0 at most.

    def is_on_rim(self, parents: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Whether edges, given by places [facet, edge, parameter], lie along those of the side."""
        is_slanted = (starts.sum(axis=2) == 0) & (ends.sum(axis=2) == 0)
        is_square = ((starts == ends) & (np.abs(starts) == 1)).any(axis=2)
        return is_square | (is_slanted & ~self.is_quad[parents, None])

    def at(self, parents: np.ndarray, places: np.ndarray, along: int | None = None) -> np.ndarray:
        """Points, or their derivatives along a parameter, for places [facet, ..., parameter]."""
        total = np.zeros((*places.shape[:-1], self.coefficients.shape[2]))
        for power, own in zip(self.powers, self.coefficients, strict=True):
            factor = 1 if along is None else power[along]
            if factor and own.any():
                term = factor * np.ones(places.shape[:-1])
                for i, exponent in enumerate(power):
                    term *= places[..., i] ** int(exponent - (i == along))
                total += term[..., None] * np.expand_dims(own[parents], tuple(range(1, term.ndim)))
        return total


def followed(
    points: np.ndarray, facets: np.ndarray, sides: Sequence[Block]
) -> tuple[np.ndarray, Facets, np.ndarray] | None:
    """More points, finer facets, and the sides' normals at their corners; None if all are flat."""
    maps, pieces = _fitted(points, facets, sides)
    size, dimension = np.ptp(points[facets], axis=(0, 1)).max(), facets.shape[1]
    errors = _errors(points, maps, pieces, size)
    if errors.max() <= TOLERANCE:
        return None
    power = (dimension - 1) / 2  # halving an edge quarters its error
    tolerance = max(
        TOLERANCE, ((errors.max(axis=1) ** power).sum() / BUDGETS[dimension]) ** (1 / power)
    )
    # So that the nodes in the middles of edges are vertices, if there is room.
    marked = errors > (TOLERANCE if len(facets) <= BUDGETS[dimension] else tolerance)
    for _ in range(ROUNDS):
        if not marked.any() or len(pieces.parents) > len(facets) + 4 * BUDGETS[dimension]:
            break
        points, pieces = _halved(points, maps, pieces, marked)
        marked = _errors(points, maps, pieces, size) > tolerance
    return points, pieces, _normals(maps, pieces)


def _fitted(points: np.ndarray, facets: np.ndarray, sides: Sequence[Block]) -> tuple[Sides, Facets]:
    count, dimension = facets.shape
    degrees = (1 + max(block.order for block in sides),) * (dimension - 1)
    powers = np.indices(degrees).reshape(dimension - 1, -1).T
    coefficients = np.zeros((len(powers), count, dimension))
    places, is_quad = np.zeros((count, dimension, dimension - 1)), np.zeros(count, bool)
    flat = Block("line" if dimension == 2 else "triangle", 1, facets, {})
    for block in (flat, *(block for block in sides if block.order > 1)):
        # A facet is half of a quadrilateral, cut along either diagonal.
        halves = [np.delete(range(4), i) for i in range(4)] if block.kind == "quad" else [np.s_[:]]
        cells = np.concatenate([block.corners[:, half] for half in halves])
        rows = np.flatnonzero((found := matched(facets, cells)) >= 0)
        cells = block.cells[found[rows] % max(len(block.cells), 1)]
        terms = _terms(block, powers)
        nodes = 2 * lattice(block.kind, block.order)[: cells.shape[1]] / block.order - 1
        inverse = np.linalg.inv((nodes[:, None] ** powers[terms]).prod(axis=2))
        # From the first corner, which keeps a coordinate that the side fixes exact.
        origins = points[cells[:, 0]]
        own = np.zeros((len(powers), len(rows), dimension))
        own[terms] = np.einsum("tn,fna->tfa", inverse, points[cells] - origins[:, None])
        own[0] += origins
        coefficients[:, rows], is_quad[rows] = own, block.kind == "quad"
        corners = cells[:, None, : len(CORNERS[block.kind])]
        places[rows] = nodes[(facets[rows, :, None] == corners).argmax(axis=2)]
    return Sides(powers, coefficients, is_quad), Facets(facets, np.arange(count), places)


def _terms(side: Block, powers: np.ndarray) -> np.ndarray:
    """Which powers its polynomial has: as many as it has nodes."""
    degree = powers.max(axis=1) if side.kind == "quad" else powers.sum(axis=1)
    terms = degree <= side.order
    if side.kind == "quad" and not side.is_complete:
        terms &= powers.min(axis=1) <= 1
    if side.kind == "triangle" and not side.is_complete:
        terms &= (powers[:, 0] == 0) | (powers[:, 1] <= 1)
    return terms


def _errors(points: np.ndarray, maps: Sides, facets: Facets, size: float) -> np.ndarray:
    """[facet, edge], as TOLERANCE counts them. An S-shaped edge meets its chord in the middle."""
    edges = EDGES[points.shape[1]]
    ends, places = points[facets.vertices[:, edges]], facets.places[:, edges]
    chords = ends[:, :, 1] - ends[:, :, 0]
    lengths, sags = (chords**2).sum(axis=2), 0.0  # both squared
    across = area_vectors(points[facets.vertices])[:, None]
    across /= np.linalg.norm(across, axis=2, keepdims=True).clip(1e-300)
    # Within a side, an edge may bend along the surface at no cost.
    is_on_rim = maps.is_on_rim(facets.parents, places[:, :, 0], places[:, :, 1])
    for share in (0.5,) if maps.powers.max() == 2 else (0.25, 0.5, 0.75):
        away = maps.at(facets.parents, (1 - share) * places[:, :, 0] + share * places[:, :, 1])
        away -= ends[:, :, 0]
        away -= chords * ((away * chords).sum(axis=2) / lengths)[..., None]
        own = np.where(is_on_rim, (away**2).sum(axis=2), (away * across).sum(axis=2) ** 2)
        sags = np.maximum(sags, own)
    return np.maximum(np.sqrt(sags) / size, 4 * sags / lengths)


def _halved(
    points: np.ndarray, maps: Sides, facets: Facets, marked: np.ndarray
) -> tuple[np.ndarray, Facets]:
    """At the marked edges, longest first, which keeps triangles from growing thin (Rivara)."""
    dimension = points.shape[1]
    ends = facets.vertices[:, EDGES[dimension]]
    firsts, edges = numbered(np.sort(ends.reshape(-1, 2), axis=1))
    edges = edges.reshape(marked.shape)
    lengths = np.linalg.norm(points[ends[..., 1]] - points[ends[..., 0]], axis=2)
    longest = edges[np.arange(len(edges)), lengths.argmax(axis=1)]
    is_cut, more = np.zeros(len(firsts), bool), edges[marked]
    while not is_cut[more].all():
        is_cut[more] = True
        more = longest[is_cut[edges].any(axis=1)]
    owners, own = np.divmod(firsts[is_cut], marked.shape[1])
    places = facets.places[owners[:, None], np.array(EDGES[dimension])[own]].mean(axis=1)
    middles = np.where(is_cut, len(points) + np.cumsum(is_cut) - 1, -1)[edges]
    points, done = np.concatenate([points, maps.at(facets.parents[owners], places)]), []
    while len(middles):
        is_whole = (middles < 0).all(axis=1)
        done.append(facets.rows(is_whole))
        facets, middles, lengths = facets.rows(~is_whole), middles[~is_whole], lengths[~is_whole]
        rows, edge = np.arange(len(middles)), np.where(middles < 0, -1, lengths).argmax(axis=1)
        start, end = np.array(EDGES[dimension])[edge].T
        place, halves = (facets.places[rows, start] + facets.places[rows, end]) / 2, []
        for corner in (start, end):  # which moves to the middle, and takes its two edges along
            half, left = facets.rows(rows), middles.copy()
            half.vertices[rows, corner], half.places[rows, corner] = middles[rows, edge], place
            left[(np.array(EDGES[dimension]) == corner[:, None, None]).any(axis=2)] = -1
            halves.append((*half, left, lengths))
        *arrays, middles, lengths = map(np.concatenate, zip(*halves, strict=True))
        facets = Facets(*arrays)
    return points, Facets(*map(np.concatenate, zip(*done, strict=True)))


def _normals(maps: Sides, facets: Facets) -> np.ndarray:
    """[facet, corner, axis], to either side. A quarter-point cell has none at its very corner."""
    places = facets.places + 1e-6 * (facets.places.mean(axis=1, keepdims=True) - facets.places)
    tangents = [maps.at(facets.parents, places, along) for along in range(places.shape[2])]
    frames = np.stack([0 * tangents[0], *tangents], axis=2)
    normals = area_vectors(frames.reshape(-1, *frames.shape[2:])).reshape(tangents[0].shape)
    return normals / np.linalg.norm(normals, axis=2, keepdims=True).clip(1e-300)
