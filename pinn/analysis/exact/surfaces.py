"""The planes, spheres and cylinders on which a piece of boundary lies, from points and normals."""

import dataclasses
from typing import Any

import numpy as np

from ...core.errors import ProblemError

MOST_SURFACES = 16  # the product of more distances is too small, in most places, to train through
ON = 1e-9  # the level within which a point lies on a surface
NEIGHBOURS = 8


@dataclasses.dataclass(frozen=True, eq=False)
class Plane:
    point: np.ndarray
    slope: np.ndarray  # inward, and such that the level is at most one

    @property
    def axis(self) -> int | None:
        """The one that it lies across, if any."""
        axes = np.flatnonzero(self.slope)
        return int(axes[0]) if len(axes) == 1 else None

    def level(self, x: Any) -> Any:
        """Smooth, zero on the surface and positive inside. `x` has an entry per axis."""
        return sum((x[a] - self.point[a]) * self.slope[a] for a in np.flatnonzero(self.slope))


@dataclasses.dataclass(frozen=True, eq=False)
class Sphere:
    """Over some of the axes, so a cylinder too."""

    axes: tuple[int, ...]
    centre: np.ndarray
    radius: float  # negative for a hole
    axis = None

    def level(self, x: Any) -> Any:
        square = sum(((x[a] - self.centre[a]) / self.radius) ** 2 for a in self.axes)
        return 1 - square if self.radius > 0 else 1 - 1 / square


Surface = Plane | Sphere


def surfaces_through(
    points: np.ndarray, normals: np.ndarray, lengths: np.ndarray
) -> list[tuple[Surface, np.ndarray]]:
    """Each surface with its points. `lengths` are those of the domain's axes."""
    found: list[tuple[Surface, np.ndarray]] = []
    # A point at which a sphere's normal lies along an axis would pass for a face of a box.
    order = np.argsort(-(np.abs(normals) > ON).sum(axis=1), kind="stable")
    points, normals = points[order], normals[order]
    while len(points):
        require_few(len(found) + 1)
        normal = np.where(np.abs(normals[0]) > 1e-14, normals[0], 0)
        surface: Surface = Plane(points[0], -normal / (np.abs(normal) @ lengths))
        members = (np.abs(surface.level(points.T)) < ON) & (normals @ normal > 1 - ON)
        if np.count_nonzero(normal) > 1 and members.sum() < NEIGHBOURS:
            surface, members = _sphere(points, normals) or (surface, members)
        found.append((surface, points[members]))
        points, normals = points[~members], normals[~members]
    return found


def require_few(count: int) -> None:
    if count > MOST_SURFACES:
        raise ProblemError(
            f"its boundary is made of more than {MOST_SURFACES} planes, spheres and cylinders, as "
            "a curved mesh is, and a product of so many distances would not train."
        )


def _sphere(points: np.ndarray, normals: np.ndarray) -> tuple[Sphere, np.ndarray] | None:
    """The one through the first point. On it, point = centre + radius × normal."""
    along = normals[0] != 0
    steps, turns = (points - points[0]) * along, normals - normals[0]
    lengths = np.linalg.norm(steps, axis=1)
    for i in np.argsort(lengths)[1 : 1 + NEIGHBOURS]:
        if not turns[i].any():
            continue
        radius = steps[i] @ turns[i] / (turns[i] @ turns[i])
        members = np.linalg.norm(steps - radius * turns, axis=1) < 1e-6 * abs(radius)
        if len(np.unique(normals[members], axis=0)) > NEIGHBOURS:
            on, out = points[members] * along, normals[members]
            turn = out - out.mean(axis=0)
            # As corrections, which keep their digits through the sums.
            centre = on[0] - radius * out[0]
            radius += ((on - centre - radius * out) * turn).sum() / (turn**2).sum()
            centre += (on - centre - radius * out).mean(axis=0)
            return Sphere(tuple(np.flatnonzero(along).tolist()), centre, float(radius)), members
    return None
