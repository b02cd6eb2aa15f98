"""The entries of the point vector: coordinates, and parameters that have a range."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import ProblemError
from ..core.names import check_name

MOST_ENTRIES = 1000  # of a Range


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
    is_radius: bool = False  # of a body of revolution

    def parts(self, sign: int) -> tuple[str, ...]:
        """The names of a box's face at one end."""
        prefix, side = f"{self.owner}." if self.owner else "", "min" if sign < 0 else "max"
        names = [f"{prefix}{self.coordinate}_{side}", f"{prefix}{self.label}_{side}"]
        return tuple(dict.fromkeys(names + ([self.owner] if self.owner else [])))


@dataclasses.dataclass(frozen=True)
class Range:
    """A parameter to solve for all its values at once.

    The solution then takes it as one more coordinate, as in `solution(t=0.5, k=[0.1, 1, 4])`.

    Args:
        lower: Its least value, or a list of them for a vector of parameters.
        upper: Its greatest value, or a list of them.
        log: Whether to give each decade the same attention. Use it where the values span more than
            one. Both ends must then be positive.

    Example:
        ```python
        parameters = {"k": pinn.Range(0.1, 4, log=True)}
        ```
    """

    lower: Any  # a float, or a tuple of them
    upper: Any
    log: bool = False

    def __post_init__(self) -> None:
        lower, upper = _end(self.lower), _end(self.upper)
        if lower.shape != upper.shape and lower.ndim and upper.ndim:
            raise ProblemError(
                f"Range has {lower.size} lower ends and {upper.size} upper ones. Give as many."
            )
        if np.ndim(self.log):
            raise ProblemError(
                "Range: log is True or False for all of its entries. Give two Ranges."
            )
        lower, upper = np.broadcast_arrays(lower, upper)
        for end, own in (("lower", lower), ("upper", upper)):
            object.__setattr__(self, end, tuple(own.tolist()) if own.ndim else float(own))
        for i, (low, high) in enumerate(zip(lower.flat, upper.flat, strict=True)):
            subject = f"Range({low:g}, {high:g})" + f", its entry {i}," * lower.ndim
            if not -np.inf < low < high < np.inf:
                raise ProblemError(
                    f"{subject} needs two finite ends that differ, the lower one first."
                )
            if self.log and low <= 0:
                raise ProblemError(
                    f"{subject.rstrip(',')}: log=True needs positive ends. Start above zero."
                )

    def axes(self, name: str) -> list[Axis]:
        """One for each entry."""
        if not np.ndim(self.lower):
            return [Axis(name, name, self.lower, self.upper, False, None, self)]
        pairs = enumerate(zip(self.lower, self.upper, strict=True))
        return [
            Axis(name, f"{name}[{i}]", a, b, False, None, Range(a, b, self.log))
            for i, (a, b) in pairs
        ]


def _end(value: object) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(None)
    if array.ndim > 1 or not 0 < array.size <= MOST_ENTRIES or array.dtype.kind not in "iuf":
        raise ProblemError(
            f"Range takes two numbers, as in Range(1, 10), or two flat lists of up to "
            f"{MOST_ENTRIES:,} of them, not {value!r:.80}."
        )
    return array.astype(float)


def axes_of(kind: str, owner: str | None, intervals: Mapping[str, ArrayLike]) -> list[Axis]:
    check_owner(kind, owner)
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


def check_owner(kind: str, name: object) -> None:
    if not isinstance(name, str | None):
        raise ProblemError(f"{kind}: name= takes a string, and cannot name a coordinate.")
