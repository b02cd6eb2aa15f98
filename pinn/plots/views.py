"""Which cut through the domain shows each field."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from ..errors import ProblemError, choices
from ..geometry import Domain
from ..problem import Problem

CURVE_POINTS, MAP_POINTS = 1001, 256  # along each axis
ELONGATED = 5  # the ratio of sides beyond which a map is stretched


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
        pixels = (np.arange(MAP_POINTS) + 0.5) / MAP_POINTS
        unit = np.linspace(0, 1, CURVE_POINTS) if len(self.free) == 1 else pixels
        grids = np.meshgrid(*[unit] * len(self.free))
        points = np.tile(self.point, (*grids[0].shape, 1))
        for axis, grid in zip(self.free, grids, strict=True):
            points[..., axis] = domain.lower[axis] + grid * (domain.upper - domain.lower)[axis]
        return points

    def true_shape(self, domain: Domain) -> float | None:
        """Height over width, for a plane in space that is drawn to scale."""
        if len(self.free) != 2 or domain.time in self.free:
            return None
        width, height = (domain.upper - domain.lower)[list(self.free)]
        return height / width if 1 / ELONGATED <= height / width <= ELONGATED else None


@dataclasses.dataclass(frozen=True)
class View:
    """One component of a field, which gets a row of panels."""

    label: str
    column: int
    cut: Cut
    held: tuple[int, ...]  # the axes that the field depends on, but the picture does not show
    time: int | None  # the time axis, if it varies: along the cut, or from snapshot to snapshot


def views(problem: Problem, names: Sequence[str] | None, fixed: Mapping[int, float]) -> list[View]:
    """Of the named fields or components. Ranges, and space past two axes, are cut midway."""
    domain = problem.domain
    known = dict.fromkeys([*problem.axes, *problem.outputs])
    for name in names or ():
        if name not in known:
            raise ProblemError(f"{name!r} is not a field. {choices(name, known)}")
    point = tuple(fixed.get(i, middle) for i, middle in enumerate(domain.middle.tolist()))
    found = []
    for field in problem.fields:
        varying = [axis for axis in problem.axes[field.name] if axis not in fixed]
        varying = [axis for axis in varying if axis not in domain.ranges] or varying
        time = domain.time if domain.time in varying else None
        shown = [axis for axis in varying if axis != time][:2] + [time] * (time is not None)
        cut = Cut(tuple(axis for axis in shown[:2] if axis is not None), point)
        held = tuple(axis for axis in problem.axes[field.name] if axis not in shown)
        for label, column in zip(field.labels, problem.columns[field.name].flat, strict=True):
            if varying and (names is None or field.name in names or label in names):
                found.append(View(label, int(column), cut, held, time))
    if not found:
        raise ProblemError("there is nothing to draw. Choose a field, and leave a coordinate free.")
    return found
