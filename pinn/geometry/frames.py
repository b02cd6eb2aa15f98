"""The layout of the point vector, and the box that its axes span."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import ProblemError, choices
from .axes import Axis
from .regions import SLACK, Patches


class Frame:
    """What a domain knows without its shape."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes = tuple(axes)
        self.lower = np.array([axis.lower for axis in axes])
        self.upper = np.array([axis.upper for axis in axes])
        self.labels = tuple(axis.label for axis in axes)
        self.space = tuple(i for i, axis in enumerate(axes) if not (axis.is_time or axis.range))
        self.ranges = tuple(i for i, axis in enumerate(axes) if axis.range)
        self.logarithmic = tuple(i for i, axis in enumerate(axes) if axis.range and axis.range.log)
        self.time = next((i for i, axis in enumerate(axes) if axis.is_time), None)
        self.radius = _radius_of(self.axes, self.space)
        # Indexing a point by an entry gives that coordinate, a scalar or a vector.
        self.coordinates: dict[str, np.ndarray] = {}
        for name in dict.fromkeys(axis.coordinate for axis in axes):
            index = np.array([i for i, axis in enumerate(axes) if axis.coordinate == name])
            self.coordinates[name] = index.reshape(()) if name in self.labels else index

    def __repr__(self) -> str:
        def interval(index: np.ndarray) -> str:
            spans = [f"[{self.lower[i]:g}, {self.upper[i]:g}]" for i in index.ravel()]
            same = len(spans) > 1 and len(set(spans)) == 1
            return f"{spans[0]}^{len(spans)}" if same else " × ".join(spans)

        found = ", ".join(f"{name} in {interval(i)}" for name, i in self.coordinates.items())
        return found if self.radius is None else f"{found}, about {self.labels[self.radius]} = 0"

    @property
    def has_axis(self) -> bool:
        """Whether it is a body of revolution that reaches r = 0."""
        return self.radius is not None and self.axes[self.radius].lower == 0

    @property
    def axis_sides(self) -> set[tuple[int, int]]:
        """The side of the box that is then the axis, and so no wall."""
        return {(self.radius or 0, -1)} if self.has_axis else set()

    def circumference(self, points: np.ndarray) -> np.ndarray:
        """By which an integral weighs points [..., axis]: 2πr in a body of revolution, else one."""
        if self.radius is None:
            return np.ones(points.shape[:-1])
        return 2 * np.pi * points[..., self.radius]

    @property
    def middle(self) -> np.ndarray:
        """The geometric mean along a logarithmic axis."""
        middle, axes = (self.lower + self.upper) / 2, list(self.logarithmic)
        middle[axes] = np.sqrt(self.lower[axes]) * np.sqrt(self.upper[axes])
        return middle

    def index(self, name: str) -> np.ndarray:
        if name not in self.coordinates:
            raise ProblemError(f"{name!r} is not a coordinate. {choices(name, self.coordinates)}")
        return self.coordinates[name]

    def fix(self, values: Mapping[str, ArrayLike]) -> dict[int, float]:
        """Values of some coordinates, by axis."""
        fixed: dict[int, float] = {}
        for name, value in values.items():
            index = self.index(name)
            if np.asarray(value).dtype.kind not in "iuf":
                raise ProblemError(f"{name} must be a number, not {value!r}.")
            if np.shape(value) not in ((), index.shape):
                raise ProblemError(f"{name} must have shape {index.shape}, not {np.shape(value)}.")
            numbers = np.broadcast_to(np.asarray(value, float), index.shape)
            fixed |= dict(zip(index.ravel().tolist(), numbers.ravel().tolist(), strict=True))
        for i, value in fixed.items():
            if self.outside(np.where(np.arange(len(self.axes)) == i, value, self.lower)).any():
                raise ProblemError(
                    f"{self.labels[i]} = {value:g} is outside the domain ({self}). Move it inside."
                )
        return fixed

    def outside(self, points: np.ndarray) -> np.ndarray:
        """For each entry of the points, whether it is out of its interval."""
        slack = SLACK * (self.upper - self.lower)
        below = np.where(np.isin(range(len(slack)), self.logarithmic), SLACK * self.lower, slack)
        return ~((points >= self.lower - below) & (points <= self.upper + slack))

    def describe(self, point: np.ndarray) -> str:
        pairs = [f"{label} = {value:.4g}" for label, value in zip(self.labels, point, strict=True)]
        return ", ".join(pairs[:8]) + (", ..." if len(pairs) > 8 else "")

    def box(self) -> Patches:
        normals = np.zeros((1, len(self.axes)))
        return Patches(self.lower[None], self.upper[None], normals, self.logarithmic)

    def box_faces(self, faces: Iterable[tuple[int, int]]) -> Patches:
        """Each is given by its axis and the sign of its outward normal."""
        faces = sorted(set(faces) - self.axis_sides)
        lower, upper = (np.tile(bound, (len(faces), 1)) for bound in (self.lower, self.upper))
        normals = np.zeros_like(lower)
        for row, (axis, sign) in enumerate(faces):
            lower[row, axis] = upper[row, axis] = (self.upper if sign > 0 else self.lower)[axis]
            normals[row, axis] = sign
        return Patches(lower, upper, normals, self.logarithmic)


def _radius_of(axes: Sequence[Axis], space: Sequence[int]) -> int | None:
    if not (found := [i for i, axis in enumerate(axes) if axis.is_radius]):
        return None
    name, lower = axes[found[0]].label, axes[found[0]].lower
    if len(found) > 1 or len(space) > 2:
        raise ProblemError(
            "Axisymmetric: a section has one radius and at most one more coordinate, along the "
            f"axis, but this has {', '.join(axes[i].label for i in space)}. Leave out the angle."
        )
    if lower < 0:
        raise ProblemError(
            f"Axisymmetric: the section reaches {name} = {lower:g}, and a radius is never "
            f"negative. Give the half with {name} ≥ 0, as in shape & Box({name}=(0, ...))."
        )
    return found[0]
