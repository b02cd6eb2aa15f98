"""Dense pools of points that stand in for the inside of a shape, or for faces of it."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.errors import ProblemError
from .bodies import Body
from .faces import Face
from .regions import low_discrepancy
from .rules import Fineness

INSIDE, ON_FACES, MOST_NUMBERS = 2**17, 2**15, 2**23
FEWEST = 2**11  # points inside
GRADED = 0.125  # points of each graded kind, for each uniform one
NEAREST, FARTHEST = 1e-4, 0.1  # of the shape's size: the distances of graded points
CORNER = 0.25  # of the shape's width: how far a re-entrant corner sways the weights
HEAVIEST = 32.0  # times the mean, so that no one point outweighs a batch
DECADES = math.log(FARTHEST / NEAREST)


class Dots(NamedTuple):
    """Uniform points, and then graded ones. Neighbours in either list are neighbours in space."""

    points: np.ndarray
    normals: np.ndarray
    shares: np.ndarray  # cumulative, of the uniform points alone
    weights: np.ndarray  # in a loss, with a mean of one

    @property
    def dots(self) -> "Dots":
        return self

    def kept(self, keep: np.ndarray) -> "Dots":
        shares = _cumulative(np.diff(self.shares, prepend=0)[keep[: len(self.shares)]])
        weights = self.weights[keep] / self.weights[keep].mean()
        return Dots(self.points[keep], self.normals[keep], shares, weights)


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """Some faces of a body, or else its inside."""

    body: Body
    faces: tuple[Face, ...] | None = None

    def quadrature(self, fineness: Fineness | None = None) -> tuple[np.ndarray, ...]:
        rules = [part.quadrature(fineness) for part in self.faces or [self.body]]
        return tuple(map(np.concatenate, zip(*rules, strict=True)))

    @functools.cached_property
    def dots(self) -> Dots:
        if self.faces is None:
            return _corner_weighted(_inside(self.body), self.body, 2)
        return _corner_weighted(_on_faces(self.body, self.faces), self.body, -1)


def _on_faces(body: Body, faces: Sequence[Face]) -> Dots:
    """A part is uniform by its measure. Between parts, and in a loss between all faces, half of
    the share is equal, so that a small hole counts.
    """
    measures, total = np.array([face.measure for face in faces]), _affordable(ON_FACES, body)
    uniform, graded, counts = [], [], []
    for face, share in zip(faces, _fair(measures), strict=True):
        points, normals = face.sample(count := math.ceil(share * total))
        order = np.s_[:] if face.dimension == 1 else _kd_order(points)
        each = share / max(len(points), 1)
        uniform.append((points[order], normals[order], np.full(len(points), each)))
        counts.append(len(points))
        if face.dimension == 1:
            points, normals, lengths = _towards_ends(face, math.ceil(2 * GRADED * count))
            graded.append((points, normals, np.minimum(share * lengths / face.measure, each)))
    is_one = set.intersection(*(set(face.names) for face in faces))
    keys = [0 if is_one else face.names or face for face in faces]
    parts = np.array([keys.index(key) for key in keys])
    parts = np.unique(parts, return_inverse=True)[1]
    sizes = np.bincount(parts, measures)
    shares = measures * (_fair(sizes) / sizes)[parts] / np.maximum(counts, 1)
    return _joined(uniform, graded)._replace(shares=_cumulative(shares.repeat(counts)))


def _fair(measures: np.ndarray) -> np.ndarray:
    return (measures / measures.sum() + 1 / len(measures)) / 2


def _cumulative(shares: np.ndarray) -> np.ndarray:
    return np.cumsum(shares) / shares.sum()


def _towards_ends(face: Face, count: int) -> tuple[np.ndarray, ...]:
    """Points at log-uniform distances from the ends of a curve's pieces, and the length of each."""
    cells, starts, ends, lengths = face.pieces
    piece, place = np.divmod((np.arange(count) + 0.5) / count * len(cells), 1)
    piece, gap = piece.astype(int), _graded(1 - np.abs(2 * place - 1))
    unit = starts[piece] + np.where(place < 0.5, gap, 1 - gap) * (ends - starts)[piece]
    points, normals, stretch = face.at(cells[piece], unit[:, None])
    stands_for = gap * lengths[piece] * DECADES * 2 * len(cells) / count
    return points[stretch > 0], normals[stretch > 0], stands_for[stretch > 0]


def _inside(body: Body) -> Dots:
    """A network could hide a defect in a thin layer, so some points crowd to walls and corners."""
    points, volume = body.sample(count := _affordable(INSIDE, body))
    if len(points) < min(FEWEST, count):
        raise ProblemError(
            "the shape fills too little of the box or ball around it to be sampled: past three "
            "dimensions it needs about a thousandth. Choose coordinates in which it is fuller."
        )
    points, each = points[_kd_order(points)], 1 / len(points)
    uniform, graded = [(points, 0 * points, np.full(len(points), each))], []
    if body.free == body.space:
        for points, volumes in (_by_walls(body, int(GRADED * count)), _by_corners(body, count)):
            kept = body.solid.inside(points)
            order = np.flatnonzero(kept)[_kd_order(points[kept])]
            weights = 1 / (volume / volumes[order] + 1 / each)
            graded.append((points[order], 0 * points[order], weights))
    return _joined(uniform, graded)


def _by_walls(body: Body, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Points, and the volume that each stands for."""
    measures, found = np.array([face.measure for face in body.faces]), []
    for face, share in zip(body.faces, _fair(measures), strict=True):
        points, normals = face.sample(wanted := math.ceil(share * count))
        if face.dimension == 0:
            points, normals = points.repeat(wanted, axis=0), normals.repeat(wanted, axis=0)
        size = np.linalg.norm(normals * (body.upper - body.lower), axis=1)
        depth = size * _graded(np.random.default_rng(0).random(len(points)))
        volumes = depth * DECADES * face.measure / max(len(points), 1)
        found.append((points - depth[:, None] * normals, volumes))
    points, volumes = map(np.concatenate, zip(*found, strict=True))
    return points, volumes


def _by_corners(body: Body, count: int) -> tuple[np.ndarray, np.ndarray]:
    """In the plane, points around the re-entrant corners, and the area that each stands for."""
    corners = body.corners
    count = int(GRADED * count) if len(corners) and len(body.space) == 2 else 0
    unit = low_discrepancy(count, 2)
    radius, turn = _width(body) * _graded(unit[:, 0]), 2 * np.pi * unit[:, 1]
    points = corners[np.arange(count) * len(corners) // max(count, 1)]
    if count:
        points[:, body.space] += radius[:, None] * np.column_stack([np.cos(turn), np.sin(turn)])
    return points, 2 * np.pi * radius**2 * DECADES * len(corners) / max(count, 1)


def _corner_weighted(dots: Dots, body: Body, power: float) -> Dots:
    """Weighted by a power of the distance to the nearest re-entrant corner (Kondrat'ev, 1967).

    In the plain norm no smooth function is near a singular solution, so a network settles for the
    smooth solution of other boundary values, and the estimate sees nothing to gain.
    """
    from scipy.spatial import KDTree  # slow to import, and boxes do without

    if not len(body.corners):
        return dots
    reach, tree = CORNER * _width(body), KDTree(body.corners[:, body.space])
    distance = tree.query(dots.points[:, body.space], eps=0.1, distance_upper_bound=reach)[0]
    weights = dots.weights * (distance / reach).clip(NEAREST, 1) ** power
    weights = weights.clip(None, HEAVIEST)
    return dots._replace(weights=weights / weights.mean())


def _width(body: Body) -> float:
    return (body.upper - body.lower)[list(body.space)].min()


def _graded(unit: np.ndarray) -> np.ndarray:
    return NEAREST * (FARTHEST / NEAREST) ** unit


def _affordable(count: int, body: Body) -> int:
    return min(count * (4 if len(body.space) > 3 else 1), MOST_NUMBERS // len(body.lower))


def _kd_order(points: np.ndarray) -> np.ndarray:
    """Neighbours in this order are neighbours in space."""
    from scipy.spatial import KDTree  # slow to import, and boxes do without

    if points.shape[1] > 8 or not len(points):
        return np.arange(len(points))
    return KDTree(points / np.ptp(points, axis=0).clip(1e-300), leafsize=4).indices


def _joined(
    uniform: Sequence[tuple[np.ndarray, ...]], graded: Sequence[tuple[np.ndarray, ...]]
) -> Dots:
    points, normals, weights = map(np.concatenate, zip(*uniform, *graded, strict=True))
    shares = _cumulative(weights[: sum(len(each[0]) for each in uniform)])
    return Dots(points, normals, shares, weights / weights.mean())
