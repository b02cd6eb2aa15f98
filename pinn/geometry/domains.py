"""Boxes, time intervals, ranges of parameters, and their products."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import ProblemError, choices
from ..names import check_name
from .regions import Patches

SLACK = 1e-6  # of an axis' length: how far outside a point may lie, to allow for rounding


@dataclasses.dataclass(frozen=True)
class Axis:
    """One entry of the point vector: a scalar coordinate, or a component of a vector one."""

    coordinate: str
    label: str
    lower: float
    upper: float
    is_time: bool
    owner: str | None  # the name of the box that it came from
    range: "Range | None" = None  # for a parameter, which is neither space nor time


class Domain:
    """A product of intervals. Make one with `Box`, `Time` and `*`."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes = tuple(axes)
        self.lower = np.array([axis.lower for axis in axes])
        self.upper = np.array([axis.upper for axis in axes])
        self.labels = tuple(axis.label for axis in axes)
        self.space = tuple(i for i, axis in enumerate(axes) if not (axis.is_time or axis.range))
        self.ranges = tuple(i for i, axis in enumerate(axes) if axis.range)
        self.logarithmic = tuple(i for i, axis in enumerate(axes) if axis.range and axis.range.log)
        self.time = next((i for i, axis in enumerate(axes) if axis.is_time), None)
        # Indexing a point by an entry gives that coordinate, a scalar or a vector.
        self.coordinates: dict[str, np.ndarray] = {}
        for name in dict.fromkeys(axis.coordinate for axis in axes):
            index = np.array([i for i, axis in enumerate(axes) if axis.coordinate == name])
            self.coordinates[name] = index.reshape(()) if name in self.labels else index

    def __mul__(self, other: "Domain") -> "Domain":
        if not isinstance(other, Domain):
            return NotImplemented
        if shared := sorted(set(self.coordinates) & set(other.coordinates)):
            raise ProblemError(f"Both factors of a domain have {shared[0]!r}. Rename one.")
        if self.time is not None and other.time is not None:
            raise ProblemError("A domain has at most one Time. Make the other a Box.")
        return Domain(self.axes + other.axes)

    def swept(self, ranges: Mapping[str, "Range"]) -> "Domain":
        """With an axis for each of these parameters, in place of any that it had."""
        if not ranges and not self.ranges:
            return self
        extra = [Axis(name, name, r.lower, r.upper, False, None, r) for name, r in ranges.items()]
        return Domain([axis for axis in self.axes if not axis.range] + extra)

    @property
    def middle(self) -> np.ndarray:
        """The geometric mean along a logarithmic axis."""
        middle, axes = (self.lower + self.upper) / 2, list(self.logarithmic)
        middle[axes] = np.sqrt(self.lower[axes]) * np.sqrt(self.upper[axes])
        return middle

    def __repr__(self) -> str:
        def interval(index: np.ndarray) -> str:
            spans = [f"[{self.lower[i]:g}, {self.upper[i]:g}]" for i in index.ravel()]
            same = len(spans) > 1 and len(set(spans)) == 1
            return f"{spans[0]}^{len(spans)}" if same else " × ".join(spans)

        return ", ".join(f"{name} in {interval(i)}" for name, i in self.coordinates.items())

    @property
    def parts(self) -> dict[str, list[tuple[int, int]]]:
        """The faces of each boundary part, as (axis, sign of the outward normal)."""
        parts: dict[str, list[tuple[int, int]]] = {}
        for i in self.space:
            axis = self.axes[i]
            prefix = f"{axis.owner}." if axis.owner else ""
            for side, sign in (("min", -1), ("max", 1)):
                names = [f"{prefix}{axis.coordinate}_{side}", f"{prefix}{axis.label}_{side}"]
                for name in dict.fromkeys(names + ([axis.owner] if axis.owner else [])):
                    parts.setdefault(name, []).append((i, sign))
        return parts

    def interior(self) -> Patches:
        normals = np.zeros((1, len(self.axes)))
        return Patches(self.lower[None], self.upper[None], normals, self.logarithmic)

    def boundary(self, names: Sequence[str] | None = None, skip: Iterable[int] = ()) -> Patches:
        """The named parts, or else every face but those across the axes in `skip`."""
        parts = self.parts
        if names is None:
            faces = {(i, sign) for i in set(self.space) - set(skip) for sign in (-1, 1)}
        else:
            for name in names:
                self._check_part(name)
            faces = {face for name in names for face in parts[name]}
        lower, upper = (np.tile(bound, (len(faces), 1)) for bound in (self.lower, self.upper))
        normals = np.zeros_like(lower)
        for row, (axis, sign) in enumerate(sorted(faces)):
            lower[row, axis] = upper[row, axis] = (self.upper if sign > 0 else self.lower)[axis]
            normals[row, axis] = sign
        return Patches(lower, upper, normals, self.logarithmic)

    def _check_part(self, name: str) -> None:
        if name in self.parts:
            return
        advice = choices(name, self.parts) if self.space else "The domain has no space."
        if self.time is not None:
            advice += " For the ends of the time interval use Initial or Final."
        raise ProblemError(f"there is no boundary part {name!r}. {advice}")

    def index(self, name: str) -> np.ndarray:
        if name not in self.coordinates:
            raise ProblemError(f"{name!r} is not a coordinate. {choices(name, self.coordinates)}")
        return self.coordinates[name]

    def fix(self, values: Mapping[str, Any]) -> dict[int, float]:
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


class Box(Domain):
    """`Box(x=(a, b), y=(c, d), ...)`; a list of intervals makes a coordinate a vector."""

    def __init__(self, /, *, name: str | None = None, **intervals: Any) -> None:
        super().__init__(_axes("Box", name, intervals))


class Time(Domain):
    """`Time(t=(start, end))`: alone for an ODE, or as `space * Time(...)`."""

    def __init__(self, /, *, name: str | None = None, **interval: Any) -> None:
        axes = _axes("Time", name, interval)
        if len(axes) != 1 or axes[0].label != axes[0].coordinate:
            raise ProblemError("Time takes one interval, as in Time(t=(0, 1)).")
        super().__init__(axes)


@dataclasses.dataclass(frozen=True)
class Range:
    """A parameter solved for every value from `lower` to `upper`, and then given as a coordinate.

    log: give each decade the same attention, where the values span more than one.
    """

    lower: float
    upper: float
    log: bool = False

    def __post_init__(self) -> None:
        for end in ("lower", "upper"):
            value = getattr(self, end)
            if np.ndim(value) or np.asarray(value).dtype.kind not in "iuf":
                raise ProblemError(f"Range takes two numbers, as in Range(1, 10), not {value!r}.")
            object.__setattr__(self, end, float(value))
        subject = f"Range({self.lower:g}, {self.upper:g})"
        if not -np.inf < self.lower < self.upper < np.inf:
            raise ProblemError(f"{subject} needs two finite ends that differ, the lower one first.")
        if self.log and self.lower <= 0:
            raise ProblemError(f"{subject}: log=True needs positive ends. Start above zero.")


def _axes(kind: str, owner: str | None, intervals: Mapping[str, Any]) -> list[Axis]:
    if not isinstance(owner, str | None):
        raise ProblemError(f"{kind}: name= takes a string, and cannot name a coordinate.")
    if not intervals:
        raise ProblemError(f"{kind} needs an interval, as in {kind}(s=(0, 1)).")
    axes = []
    for name, given in intervals.items():
        check_name("coordinate", name)
        try:
            bounds = np.asarray(given, float)
        except (TypeError, ValueError):
            bounds = np.zeros(0)
        if bounds.ndim not in (1, 2) or bounds.shape[-1] != 2 or not bounds.size:
            raise ProblemError(
                f"{kind}: {name}={given!r} is not an interval. Write {name}=(lower, upper)."
            )
        for i, (lower, upper) in enumerate(np.atleast_2d(bounds).tolist()):
            label = name if bounds.ndim == 1 else f"{name}[{i}]"
            _check_interval(f"{kind}: the interval {label}=({lower:g}, {upper:g})", lower, upper)
            axes.append(Axis(name, label, lower, upper, kind == "Time", owner))
    return axes


def _check_interval(subject: str, lower: float, upper: float) -> None:
    if not np.isfinite([lower, upper]).all():
        raise ProblemError(f"{subject} is not finite. Cut it off where the solution has settled.")
    if lower == upper:
        raise ProblemError(f"{subject} is empty. Give it a length, or make it a parameter.")
    if lower > upper:
        raise ProblemError(f"{subject} is reversed. Write ({upper:g}, {lower:g}).")
