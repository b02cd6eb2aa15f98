"""Intervals, boxes, balls and convex polygons: shapes that a line leaves once in each direction."""

import dataclasses
from typing import Any

import numpy as np

from .domains import Domain
from .polytopes import Polytope
from .solids import Slab, Sphere

MOST_EDGES = 8


@dataclasses.dataclass(frozen=True, eq=False)
class Convex:
    """Its points z are scaled to lie in [−1, 1]ᵈ. They may be NumPy's arrays or JAX's."""

    centre: np.ndarray
    half: np.ndarray  # of the widths
    walls: np.ndarray | None  # [wall, axis]: each is where (z − middle) · wall = 1; None in a ball
    middle: np.ndarray
    corners: np.ndarray | None = None  # in the plane
    is_box: bool = False

    @classmethod
    def of(cls, domain: Domain) -> "Convex | None":
        """The domain's space, if it is such a shape."""
        space, solid = list(domain.space), domain.solid
        lower, upper, origin = domain.lower[space], domain.upper[space], np.zeros(len(space))
        centre, half = (lower + upper) / 2, (upper - lower) / 2
        if solid is None or isinstance(solid, Slab):
            walls = np.vstack([-np.eye(len(space)), np.eye(len(space))])
            corners = np.array([[-1.0, -1], [1, -1], [1, 1], [-1, 1]]) if len(space) == 2 else None
            return cls(centre, half, walls, origin, corners, is_box=True)
        if isinstance(solid, Sphere):
            return cls(centre, half, None, origin)
        if not isinstance(solid, Polytope) or len(space) != 2:
            return None
        from scipy.spatial import ConvexHull  # slow to import

        points = (solid.vertices[:, np.argsort(solid.axes)] - centre) / half
        hull = ConvexHull(points)
        if len(hull.vertices) > MOST_EDGES or hull.volume * half.prod() > solid.volume * (1 + 1e-9):
            return None
        middle = points[hull.vertices].mean(axis=0)
        normals, offsets = hull.equations[:, :2], hull.equations[:, 2]
        walls = normals / -(offsets + normals @ middle)[:, None]
        return cls(centre, half, walls, middle, points[hull.vertices])

    def gaps(self, z: Any) -> Any:
        """[..., wall]: smooth functions, each of which is one in the middle and zero on a wall."""
        if self.walls is None:
            return 1 - (z**2).sum(axis=-1, keepdims=True)
        return 1 - (z - self.middle) @ self.walls.T

    def inset(self, z: Any, gap: float) -> Any:
        """One point, drawn towards the middle if it is within about this gap of a wall."""
        xp, least = z.__array_namespace__(), self.gaps(z).min()
        return self.middle + (z - self.middle) * (1 - xp.maximum(gap - least, 0))

    def reach(self, z: Any, directions: Any) -> Any:
        """From one point, the multiples of directions [..., axis] that end on the boundary."""
        xp, gaps = z.__array_namespace__(), self.gaps(z)
        if self.walls is not None:
            return 1 / (directions @ self.walls.T / gaps).max(axis=-1)
        along = directions @ z
        return gaps[0] / (along + xp.sqrt(along**2 + (directions**2).sum(axis=-1) * gaps[0]))
