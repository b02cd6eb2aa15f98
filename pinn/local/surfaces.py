"""The surfaces that cut boxes: those of shapes, and the level sets at which terms jump."""

import abc
import dataclasses
from collections.abc import Callable, Collection

import numpy as np

from ..geometry.polytopes import Polytope
from ..geometry.solids import Crossings, Primitive, Sphere

PAIRS = 2**22  # of a box and a facet, compared at once
SAMPLES, HALVINGS = 9, 52


class Surface(abc.ABC):
    is_round: bool  # so that a chord can grow as the root of the distance from a break

    @abc.abstractmethod
    def cuts(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Whether it may pass through each box."""

    @abc.abstractmethod
    def breaks(
        self,
        points: np.ndarray,
        axis: int,
        free: Collection[int],
        lower: np.ndarray,
        upper: np.ndarray,
    ) -> Crossings:
        """As `Primitive.breaks`, where only those in each line's own box matter."""

    @abc.abstractmethod
    def normals(self, points: np.ndarray) -> np.ndarray:
        """To either side, at points on it; zero where there is none."""


@dataclasses.dataclass(frozen=True, eq=False)
class Wall(Surface):
    primitive: Primitive
    slack: float

    @property
    def is_round(self) -> bool:  # type: ignore[override]
        return self.primitive.is_curved

    def cuts(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        shape = self.primitive
        lower, upper = lower[:, shape.axes], upper[:, shape.axes]
        if isinstance(shape, Sphere):
            nearest = np.linalg.norm(shape.centre.clip(lower, upper) - shape.centre, axis=1)
            farthest = np.linalg.norm(
                np.maximum(shape.centre - lower, upper - shape.centre), axis=1
            )
            return (nearest < shape.radius) & (shape.radius < farthest)
        assert isinstance(shape, Polytope)
        least, most = shape.corners.min(axis=1), shape.corners.max(axis=1)
        heights = (shape.normals * shape.corners[:, 0]).sum(axis=1)
        found = []
        for rows in np.array_split(np.arange(len(lower)), 1 + len(lower) * len(least) // PAIRS):
            low, high = lower[rows], upper[rows]
            overlaps = ((least < high[:, None]) & (most > low[:, None])).all(axis=2)
            gaps = np.abs((low + high) / 2 @ shape.normals.T - heights)
            found.append((overlaps & (gaps < (high - low) / 2 @ np.abs(shape.normals).T)).any(1))
        return np.concatenate(found)

    def breaks(
        self,
        points: np.ndarray,
        axis: int,
        free: Collection[int],
        lower: np.ndarray,
        upper: np.ndarray,
    ) -> Crossings:
        shape = self.primitive
        if axis not in shape.axes:
            return np.zeros(0, int), np.zeros(0)
        if isinstance(shape, Polytope) and set(shape.axes) <= {axis, *free}:
            own = shape.vertices[shape.turns(shape.axes.index(axis))]
            low, high = (
                lower[:, None, shape.axes] - self.slack,
                upper[:, None, shape.axes] + self.slack,
            )
            rows, vertices = np.nonzero(((low <= own) & (own <= high)).all(axis=2))
            return rows, own[vertices, shape.axes.index(axis)]
        return shape.breaks(points, axis, free)

    def normals(self, points: np.ndarray) -> np.ndarray:
        rows, _, found = self.primitive.touches(points, self.slack)
        normals = np.zeros_like(points)
        normals[rows[:, None], self.primitive.axes] = found
        return normals


@dataclasses.dataclass(frozen=True, eq=False)
class LevelSet(Surface):
    """Where a function of the point is zero. Its outline is not known, so only crossings break."""

    level: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray]
    is_round = True

    def cuts(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        grid = np.indices((SAMPLES,) * lower.shape[1]).reshape(lower.shape[1], -1).T / (SAMPLES - 1)
        points = lower[:, None] + grid * (upper - lower)[:, None]
        is_on = self.level(points.reshape(-1, lower.shape[1])).reshape(len(lower), -1) > 0
        return np.diff(is_on, axis=1).sum(axis=1) > 0

    def breaks(
        self,
        points: np.ndarray,
        axis: int,
        free: Collection[int],
        lower: np.ndarray,
        upper: np.ndarray,
    ) -> Crossings:
        if free:
            return np.zeros(0, int), np.zeros(0)
        places = np.linspace(lower[:, axis], upper[:, axis], 2 * SAMPLES - 1, axis=1)
        return roots(self.level, points, axis, places)

    def normals(self, points: np.ndarray) -> np.ndarray:
        slopes = self.slope(points)
        return np.nan_to_num(slopes / np.linalg.norm(slopes, axis=1, keepdims=True))


def roots(
    level: Callable[[np.ndarray], np.ndarray], points: np.ndarray, axis: int, places: np.ndarray
) -> Crossings:
    """Where a function changes sign between the `places` [line, place] on lines along an axis."""

    def is_on(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
        moved = points[rows]
        moved[:, axis] = places
        return level(moved) > 0

    state = is_on(np.arange(len(points)).repeat(places.shape[1]), places.ravel())
    rows, steps = np.nonzero(np.diff(state := state.reshape(places.shape), axis=1))
    low, high, was = places[rows, steps], places[rows, steps + 1], state[rows, steps]
    for _ in range(HALVINGS if len(rows) else 0):
        stays = is_on(rows, middle := (low + high) / 2) == was
        low, high = np.where(stays, middle, low), np.where(stays, high, middle)
    return rows, np.where(was, high, low)
