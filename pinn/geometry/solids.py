"""Sets in space: primitives, and their unions, intersections and differences.

A primitive constrains some axes of the point vector and extends without end along the others. So
a box is an intersection of slabs, and a product is an intersection of its factors.
"""

import abc
import dataclasses
import functools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

import numpy as np

MARGIN = 1e-5  # of a box: how far outside it a removed solid may be, and still bound what is in it
Bounds = tuple[np.ndarray, np.ndarray]
Crossings = tuple[np.ndarray, np.ndarray]  # rows of lines, and places along them
Names = tuple[tuple[str, ...], ...]  # for each face of a primitive, the parts that it belongs to


class Solid(abc.ABC):
    name: str | None

    @abc.abstractmethod
    def inside(self, points: np.ndarray) -> np.ndarray:
        """For each point; on the boundary itself either answer may come."""

    @abc.abstractmethod
    def bounds(self, lower: np.ndarray, upper: np.ndarray) -> Bounds:
        """A box around the part of the solid that lies in the given one."""

    @abc.abstractmethod
    def moved(self, axes: Sequence[int]) -> "Solid":
        """For a point vector in which axis i has become axes[i]."""

    @abc.abstractmethod
    def leaves(self, lower: np.ndarray, upper: np.ndarray) -> Iterator[tuple["Primitive", Bounds]]:
        """The primitives in order, each with a box around the part of it that matters."""

    @abc.abstractmethod
    def across(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, ...]:
        """Whether each point of a pair is inside and, if just one is, which leaf parts them."""

    @property
    def size(self) -> int:
        """The number of leaves."""
        return 1

    def subdomains(self) -> Iterator[tuple[str, "Solid"]]:
        if self.name:
            yield self.name, self


class Primitive(Solid):
    """Its surface has *faces*, and a face has *cells*, each the image of a unit cube."""

    axes: tuple[int, ...]
    names: Names

    @abc.abstractmethod
    def extent(self) -> Bounds:
        """Along its own axes."""

    @abc.abstractmethod
    def breaks(self, points: np.ndarray, axis: int, free: Collection[int]) -> Crossings:
        """Rows and places at which lines along an axis cross its outline, seen along `free`."""

    @abc.abstractmethod
    def touches(self, points: np.ndarray, slack: float) -> tuple[np.ndarray, ...]:
        """Rows, faces and normals, for every piece of the surface that is near a point."""

    @abc.abstractmethod
    def surface(self, cells: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, ...]:
        """Points and normals along its own axes, and the measure per unit of `unit`."""

    @abc.abstractmethod
    def cells(self, face: int) -> tuple[np.ndarray, np.ndarray]:
        """Their numbers and measures."""

    @abc.abstractmethod
    def locate(self, cells: np.ndarray, points: np.ndarray) -> np.ndarray:
        """[cell, point, parameter]: where each cell comes near each point."""

    @property
    def parameters(self) -> int:
        return len(self.axes) - 1

    @property
    def rounding(self) -> float:
        """How far its surface may be from where it was meant to be, if stored with few digits."""
        return 0.0

    @property
    def is_curved(self) -> bool:
        return False

    def sides(self, points: np.ndarray) -> np.ndarray:
        """[point, surface]: on which side of each separate surface the points are."""
        return self.inside(points)[:, None]

    def reaches(self, cells: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Whether each cell may have points in a box."""
        return np.ones(len(cells), bool)

    def evened(self, unit: np.ndarray) -> np.ndarray:
        """The parameters at which uniform numbers give uniform points."""
        return unit

    def bounds(self, lower: np.ndarray, upper: np.ndarray) -> Bounds:
        lower, upper, axes = lower.copy(), upper.copy(), list(self.axes)
        least, most = self.extent()
        lower[axes], upper[axes] = np.maximum(lower[axes], least), np.minimum(upper[axes], most)
        return lower, upper

    def moved(self, axes: Sequence[int]) -> "Primitive":
        new = tuple(axes[i] for i in self.axes)
        return self if new == self.axes else dataclasses.replace(self, axes=new)  # type: ignore[type-var]

    def leaves(self, lower: np.ndarray, upper: np.ndarray) -> Iterator[tuple["Primitive", Bounds]]:
        yield self, self.bounds(lower, upper)

    def across(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, ...]:
        return self.inside(first), self.inside(second), np.zeros(len(first), int)


@dataclasses.dataclass(frozen=True, eq=False)
class Slab(Primitive):
    """An interval of one axis. Its faces are the lower end and the upper."""

    axes: tuple[int, ...]
    lower: float
    upper: float
    names: Names = ((), ())
    name: str | None = None

    def inside(self, points: np.ndarray) -> np.ndarray:
        return (points[:, self.axes[0]] >= self.lower) & (points[:, self.axes[0]] < self.upper)

    def sides(self, points: np.ndarray) -> np.ndarray:
        return points[:, self.axes] < [self.lower, self.upper]

    def extent(self) -> Bounds:
        return np.array([self.lower]), np.array([self.upper])

    def breaks(self, points: np.ndarray, axis: int, free: Collection[int]) -> Crossings:
        return np.arange(len(points)).repeat(2), np.tile([self.lower, self.upper], len(points))

    def touches(self, points: np.ndarray, slack: float) -> tuple[np.ndarray, ...]:
        rows, faces = np.nonzero(np.abs(points[:, self.axes] - [self.lower, self.upper]) <= slack)
        return rows, faces, 2.0 * faces[:, None] - 1

    def surface(self, cells: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, ...]:
        ends = np.array([self.lower, self.upper])
        return ends[cells, None], 2.0 * cells[:, None] - 1, np.ones(len(cells))

    def cells(self, face: int) -> tuple[np.ndarray, np.ndarray]:
        return np.array([face]), np.ones(1)

    def locate(self, cells: np.ndarray, points: np.ndarray) -> np.ndarray:
        return np.zeros((len(cells), len(points), 0))


@dataclasses.dataclass(frozen=True, eq=False)
class Sphere(Primitive):
    """A ball of two or more dimensions."""

    axes: tuple[int, ...]
    centre: np.ndarray
    radius: float
    names: Names = ((),)
    name: str | None = None

    def inside(self, points: np.ndarray) -> np.ndarray:
        return ((points[:, self.axes] - self.centre) ** 2).sum(axis=1) < self.radius**2

    def extent(self) -> Bounds:
        return self.centre - self.radius, self.centre + self.radius

    def breaks(self, points: np.ndarray, axis: int, free: Collection[int]) -> Crossings:
        known = [a != axis and a not in free for a in self.axes]
        square = self.radius**2 - ((points[:, self.axes] - self.centre)[:, known] ** 2).sum(axis=1)
        rows = np.flatnonzero(square > 0)
        offsets = np.outer(np.sqrt(square[rows]), [-1, 1])
        return rows.repeat(2), self.centre[self.axes.index(axis)] + offsets.ravel()

    def touches(self, points: np.ndarray, slack: float) -> tuple[np.ndarray, ...]:
        offsets = points[:, self.axes] - self.centre
        distance = np.linalg.norm(offsets, axis=1)
        rows = np.flatnonzero(np.abs(distance - self.radius) <= min(slack, self.radius / 2))
        return rows, 0 * rows, offsets[rows] / distance[rows, None]

    @property
    def is_curved(self) -> bool:
        return True

    @property
    def parameters(self) -> int:
        return len(self.axes) - (len(self.axes) <= 3)

    def evened(self, unit: np.ndarray) -> np.ndarray:
        if len(self.axes) != 3:
            return unit
        return np.column_stack([np.arccos(1 - 2 * unit[:, 0]) / np.pi, unit[:, 1]])

    def surface(self, cells: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, ...]:
        stretch, turn = np.ones(len(unit)), 2 * np.pi * unit[:, -1]
        normals = np.column_stack([np.cos(turn), np.sin(turn)])
        if len(self.axes) == 3:
            tilt = np.pi * unit[:, 0]
            normals = np.column_stack([normals * np.sin(tilt)[:, None], np.cos(tilt)])
            stretch = np.pi / 2 * np.sin(tilt)
        elif len(self.axes) > 3:
            from scipy.special import ndtri  # slow to import, and seldom needed

            normals = ndtri(unit.clip(1e-12, 1 - 1e-12))
            normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        return self.centre + self.radius * normals, normals, stretch * self.cells(0)[1]

    def cells(self, face: int) -> tuple[np.ndarray, np.ndarray]:
        half = len(self.axes) / 2
        area = half * math.log(math.pi) - math.lgamma(half) + (2 * half - 1) * math.log(self.radius)
        return np.zeros(1, int), 2 * np.exp([area])

    def locate(self, cells: np.ndarray, points: np.ndarray) -> np.ndarray:
        x, y, *z = (points[:, self.axes] - self.centre).T
        tilts = [np.arctan2(np.hypot(x, y), height) / np.pi for height in z]
        return np.column_stack([*tilts, np.arctan2(y, x) / (2 * np.pi) % 1])[None]


@dataclasses.dataclass(frozen=True, eq=False)
class Combination(Solid):
    """A difference is the first operand less all the others."""

    operator: Literal["|", "&", "-"]
    operands: tuple[Solid, ...]
    name: str | None = None
    is_subdomain: bool = False  # of the first operand, which alone then gives it a boundary

    @classmethod
    def of(cls, operator: Literal["|", "&", "-"], left: Solid, right: Solid) -> "Combination":
        """Flat, so that a plate can have a thousand holes."""
        if isinstance(left, Combination) and left.operator == operator and not left.name:
            return cls(operator, (*left.operands, right))
        return cls(operator, (left, right))

    def combine(self, truths: Sequence[np.ndarray]) -> np.ndarray:
        if self.operator == "-":
            return truths[0] & ~functools.reduce(np.logical_or, truths[1:])
        return functools.reduce(np.logical_or if self.operator == "|" else np.logical_and, truths)

    def inside(self, points: np.ndarray) -> np.ndarray:
        return self.combine([operand.inside(points) for operand in self.operands])

    def bounds(self, lower: np.ndarray, upper: np.ndarray) -> Bounds:
        if self.operator == "|":
            boxes = [operand.bounds(lower, upper) for operand in self.operands]
            lowers, uppers = zip(
                *([b for b in boxes if (b[0] <= b[1]).all()] or boxes), strict=True
            )
            return np.min(lowers, axis=0), np.max(uppers, axis=0)
        for operand in self.operands[: 1 if self.operator == "-" else None]:
            lower, upper = operand.bounds(lower, upper)
        for operand in self.operands[1:] if self.operator == "-" else ():
            if _is_box(operand):  # which may take off a whole end
                least, most = operand.bounds(lower, upper)
                if (least < most).all() and (least > lower).sum() + (most < upper).sum() == 1:
                    lower, upper = (
                        np.where(most < upper, most, lower),
                        np.where(least > lower, least, upper),
                    )
        return lower, upper

    def moved(self, axes: Sequence[int]) -> "Combination":
        return dataclasses.replace(self, operands=tuple(o.moved(axes) for o in self.operands))

    def leaves(self, lower: np.ndarray, upper: np.ndarray) -> Iterator[tuple[Primitive, Bounds]]:
        lower, upper = self.bounds(lower, upper)
        margin = MARGIN * (upper - lower).clip(0)
        for i, operand in enumerate(self.operands):
            if self.operator != "-" or not i:
                yield from operand.leaves(lower, upper)
                continue
            for leaf, (least, most) in operand.leaves(lower - margin, upper + margin):
                if (least <= most).all() and (lower <= upper).all():
                    least, most = least.clip(lower, upper), most.clip(lower, upper)
                yield leaf, (least, most)

    def across(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, ...]:
        firsts, seconds, owner, offset = [], [], np.full(len(first), -1), 0
        for operand in self.operands:
            a, b, leaf = operand.across(first, second)
            owner = np.where((owner < 0) & (a != b), offset + leaf, owner)
            firsts.append(a)
            seconds.append(b)
            offset += operand.size
        return self.combine(firsts), self.combine(seconds), owner

    @functools.cached_property
    def size(self) -> int:
        return sum(operand.size for operand in self.operands)

    def subdomains(self) -> Iterator[tuple[str, Solid]]:
        """In a union a name keeps to its own operand, or a pin would run on through its base."""
        yield from super().subdomains()
        for operand in self.operands[: 1 if self.operator == "-" else None]:
            for name, solid in operand.subdomains():
                is_whole = self.operator != "|" or solid is operand
                yield name, solid if is_whole else Combination("&", (solid, operand))


def _is_box(solid: Solid) -> bool:
    if isinstance(solid, Combination):
        return solid.operator == "&" and all(map(_is_box, solid.operands))
    return isinstance(solid, Slab)
