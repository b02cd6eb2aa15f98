"""Which cut through the domain shows each field."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...core.errors import ProblemError, choices
from ...geometry import Domain
from ...geometry.drawing import aspect
from ...problem.problem import Problem
from .quantities import Derived

CURVE_POINTS, MAP_POINTS = 1001, 256  # along each axis

PROFILES, MOST_PROFILES = 5, 12
SNAPSHOTS, MOST_SNAPSHOTS = 3, 6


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
        return aspect((domain.upper - domain.lower)[list(self.free)], domain.is_box)


@dataclasses.dataclass(frozen=True)
class View:
    """One component of a field or a quantity, which gets a row of panels."""

    label: str
    column: int
    cut: Cut
    held: tuple[int, ...]  # the axes that the field depends on, but the picture does not show
    ignored: tuple[int, ...]  # the axes of space that it does not depend on
    time: int | None  # the time axis, if it varies: along the cut, or from snapshot to snapshot
    region: Domain  # where the field exists
    depth: int | None = None  # a third axis of space, for slices in all three directions
    flow: tuple[int, ...] = ()  # the output along each axis of space, to show in place of `column`
    derived: Derived | None = None  # what `column` is a column of, if not of the outputs
    times: tuple[float, ...] = ()  # those that were asked for

    def moments(self, domain: Domain) -> Sequence[float]:
        """The times of its profiles or snapshots."""
        count = PROFILES if self.time in self.cut.free else SNAPSHOTS
        ends = domain.lower[self.time], domain.upper[self.time]
        return self.times or np.linspace(*ends, count).tolist()

    def planes(self, domain: Domain) -> list[tuple[Cut, int | None]]:
        """The maps of a row, each with the axis whose value tells it from the others."""
        if self.depth is not None:
            (x, y), z, point = self.cut.free, self.depth, self.cut.point
            return [(self.cut, z), (Cut((x, z), point), y), (Cut((y, z), point), x)]
        if self.time is None or self.time in self.cut.free:
            return [(self.cut, None)]
        return [(self.cut.moved(self.time, t), self.time) for t in self.moments(domain)]


def views(problem: Problem, names: Sequence[str] | None, fixed: Mapping[int, float]) -> list[View]:
    """Of the named fields or components. Ranges, and space past two axes, are cut midway."""
    domain = problem.domain
    known = dict.fromkeys([*problem.axes, *problem.outputs])
    for name in names or ():
        if name not in known:
            raise ProblemError(f"{name!r} is not a field. {choices(name, known)}")
    found = []
    for field in problem.fields:
        view = _view(domain, problem.domain_of(field.name), problem.axes[field.name], fixed)
        for label, column in zip(field.labels, problem.columns[field.name].flat, strict=True):
            if view.cut.free and (names is None or field.name in names or label in names):
                found.append(dataclasses.replace(view, label=label, column=int(column)))
    return found


def derived_views(domain: Domain, derived: Derived, fixed: Mapping[int, float]) -> list[View]:
    view = _view(domain, domain, derived.axes, fixed)
    return [
        dataclasses.replace(view, label=label, column=column, derived=derived)
        for column, label in enumerate(derived.labels if view.cut.free else ())
    ]


def _view(domain: Domain, region: Domain, axes: Sequence[int], fixed: Mapping[int, float]) -> View:
    """Of something that depends on these axes, yet to be given its label and column."""
    point = tuple(fixed.get(i, middle) for i, middle in enumerate(_centre(region).tolist()))
    varying = [axis for axis in axes if axis not in fixed]
    varying = [axis for axis in varying if axis not in domain.ranges] or varying
    time = domain.time if domain.time in varying else None
    space = [axis for axis in varying if axis != time]
    depth = space[2] if len(space) > 2 and time is None else None
    cut = Cut(tuple((space[:2] + ([] if time is None else [time]))[:2]), point)
    held = tuple(axis for axis in axes if axis not in (*cut.free, time, depth))
    ignored = tuple(axis for axis in domain.space if axis not in axes)
    return View("", 0, cut, held, ignored, time, region, depth)


def at_times(rows: list[View], times: tuple[float, ...]) -> list[View]:
    """With these for their profiles or snapshots."""
    timed = [view for view in rows if view.time is not None and len(view.cut.free) > 1]
    if not timed:
        raise ProblemError(
            "a list of times chooses profiles or snapshots, and nothing here varies in both space "
            "and time. Leave it out, or leave an axis of space free."
        )
    profiles = all(view.time in view.cut.free for view in timed)
    kind, most = ("profiles", MOST_PROFILES) if profiles else ("snapshots", MOST_SNAPSHOTS)
    if not 1 <= len(times) <= most:
        raise ProblemError(
            f"a picture has room for 1 to {most} {kind}, not {len(times)}. For more times, save "
            "an animation, with a path that ends in .gif."
        )
    return [dataclasses.replace(view, times=times) for view in rows]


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
