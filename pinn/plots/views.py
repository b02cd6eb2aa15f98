"""Which cut through the domain shows each field."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import ProblemError, choices
from ..geometry import Domain
from ..statement.problem import Problem

CURVE_POINTS, MAP_POINTS = 1001, 256  # along each axis
ELONGATED, ELONGATED_SHAPE = 5, 10  # the ratio of sides beyond which a map is stretched
SNAPSHOTS = 3


@dataclasses.dataclass(frozen=True)
class Cut:
    """A line or a plane: the `free` axes vary, and the others are as in `point`."""

    free: tuple[int, ...]
    point: tuple[float, ...]

    def moved(self, axis: int, value: float) -> "Cut":
        """With one more axis held, or held elsewhere."""
        point = (*self.point[:axis], value, *self.point[axis + 1 :])
        return Cut(tuple(i for i in self.free if i != axis), point)

    def points(self, domain: Domain) -> np.ndarray:
        """A line from end to end, or the centres of a plane's pixels."""
        if len(self.free) == 1:
            (axis,), points = self.free, np.tile(self.point, (CURVE_POINTS, 1))
            spaced: Any = np.geomspace if axis in domain.logarithmic else np.linspace
            points[:, axis] = spaced(domain.lower[axis], domain.upper[axis], CURVE_POINTS)
            return points
        counts = np.round(MAP_POINTS * (self.true_shape(domain) or 1) ** np.array([-0.5, 0.5]))
        grids = np.meshgrid(*[(np.arange(count) + 0.5) / count for count in counts])
        points = np.tile(self.point, (*grids[0].shape, 1))
        for axis, grid in zip(self.free, grids, strict=True):
            points[..., axis] = domain.lower[axis] + grid * (domain.upper - domain.lower)[axis]
        return points

    def true_shape(self, domain: Domain) -> float | None:
        """Height over width, for a plane in space that is drawn to scale."""
        if len(self.free) != 2 or domain.time in self.free:
            return None
        width, height = (domain.upper - domain.lower)[list(self.free)]
        most = ELONGATED if domain.is_box else ELONGATED_SHAPE
        return height / width if 1 / most <= height / width <= most else None


@dataclasses.dataclass(frozen=True)
class View:
    """One component of a field, which gets a row of panels."""

    label: str
    column: int
    cut: Cut
    held: tuple[int, ...]  # the axes that the field depends on, but the picture does not show
    time: int | None  # the time axis, if it varies: along the cut, or from snapshot to snapshot
    region: Domain  # where the field exists
    depth: int | None = None  # a third axis of space, for slices in all three directions
    flow: tuple[int, ...] = ()  # the output along each axis of space, to show in place of `column`

    def planes(self, domain: Domain) -> list[tuple[Cut, int | None]]:
        """The maps of a row, each with the axis whose value tells it from the others."""
        if self.depth is not None:
            (x, y), z, point = self.cut.free, self.depth, self.cut.point
            return [(self.cut, z), (Cut((x, z), point), y), (Cut((y, z), point), x)]
        if self.time is None or self.time in self.cut.free:
            return [(self.cut, None)]
        times = np.linspace(domain.lower[self.time], domain.upper[self.time], SNAPSHOTS)
        return [(self.cut.moved(self.time, t), self.time) for t in times]


def views(problem: Problem, names: Sequence[str] | None, fixed: Mapping[int, float]) -> list[View]:
    """Of the named fields or components. Ranges, and space past two axes, are cut midway."""
    domain = problem.domain
    known = dict.fromkeys([*problem.axes, *problem.outputs])
    for name in names or ():
        if name not in known:
            raise ProblemError(f"{name!r} is not a field. {choices(name, known)}")
    found = []
    for field in problem.fields:
        region = problem.domain_of(field.name)
        point = tuple(fixed.get(i, middle) for i, middle in enumerate(_centre(region).tolist()))
        varying = [axis for axis in problem.axes[field.name] if axis not in fixed]
        varying = [axis for axis in varying if axis not in domain.ranges] or varying
        time = domain.time if domain.time in varying else None
        space = [axis for axis in varying if axis != time]
        depth = space[2] if len(space) > 2 and time is None else None
        cut = Cut(tuple((space[:2] + ([] if time is None else [time]))[:2]), point)
        held = tuple(a for a in problem.axes[field.name] if a not in (*cut.free, time, depth))
        for label, column in zip(field.labels, problem.columns[field.name].flat, strict=True):
            if varying and (names is None or field.name in names or label in names):
                found.append(View(label, int(column), cut, held, time, region, depth))
    return found


def _centre(region: Domain) -> np.ndarray:
    """The middle; along an axis where a slice there would miss the shape, its thickest place."""
    centre = region.middle
    if not region.is_box and len(region.space) > 2:
        points = region.interior().spread(2048, len(region.axes))[0]
        for axis in region.space:
            ends = (region.lower[axis], region.upper[axis])
            counts, edges = np.histogram(points[:, axis], 21, ends)
            if counts[10] < counts.max() / 20:
                centre[axis] = edges[counts.argmax() :][:2].mean()
    return centre
