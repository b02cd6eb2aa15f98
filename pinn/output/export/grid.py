"""Where a solution is evaluated for a file."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...core.errors import ProblemError, require_count
from ...problem.problem import Problem

POINTS = {1: 1001, 2: 201, 3: 41, 4: 21}  # along each axis, by the number of axes; then 7
MOST_POINTS = 2_000_000  # in one file


class Grid:
    """The axes that are held at one value, and the values along the others."""

    def __init__(self, problem: Problem, resolution: Any, given: Mapping[str, Any]) -> None:
        self.domain = domain = problem.domain
        self.listed: dict[int, np.ndarray] = {}
        held: dict[int, float] = {}
        for name, value in given.items():
            index = domain.index(name)
            if index.ndim or np.ndim(value) == 0:
                held |= domain.fix({name: value})
            else:
                self.listed[int(index)] = self._checked(name, np.asarray(value))
        self.point = np.array([held.get(i, middle) for i, middle in enumerate(domain.middle)])
        self.free = [axis for axis in range(len(domain.axes)) if axis not in held]
        self._everywhere = not isinstance(resolution, Mapping)
        if self._everywhere:
            resolution = dict.fromkeys(() if resolution is None else domain.coordinates, resolution)
        self._counts: dict[int, int] = {}
        for name, count in resolution.items():
            require_count("resolution", count, least=2)
            self._counts |= dict.fromkeys(domain.index(name).ravel().tolist(), int(count))

    def lines(self, axes: Sequence[int]) -> dict[int, np.ndarray]:
        """The values along the axes that one file spans."""
        usual = POINTS.get(len(axes), 7)
        counts = {axis: self._counts.get(axis, usual) for axis in axes}
        counts |= {axis: len(self.listed[axis]) for axis in axes if axis in self.listed}
        if math.prod(counts.values()) > MOST_POINTS:
            shown = " × ".join(map(str, [*counts.values()][:6])) + " × ..." * (len(axes) > 6)
            raise ProblemError(
                f"a grid of {shown} points is past the limit of {MOST_POINTS:,} in a file. Lower "
                "resolution=, or give some coordinates a value."
            )
        return {axis: self._line(axis, count) for axis, count in counts.items()}

    def steps(self, axis: int, usual: int, most: int) -> np.ndarray:
        """The values along an axis that goes from file to file."""
        if axis not in self.free:
            return self.point[[axis]]
        count = usual if self._everywhere else self._counts.get(axis, usual)
        count = len(self.listed[axis]) if axis in self.listed else count
        if count > most:
            raise ProblemError(
                f"a series has at most {most:,} files, not {count:,}. Ask for fewer."
            )
        return self._line(axis, count)

    def _line(self, axis: int, count: int) -> np.ndarray:
        if axis in self.listed:
            return self.listed[axis]
        spaced: Any = np.geomspace if axis in self.domain.logarithmic else np.linspace
        return spaced(self.domain.lower[axis], self.domain.upper[axis], count)

    def _checked(self, name: str, values: np.ndarray) -> np.ndarray:
        real = values.dtype.kind in "iuf" and values.ndim == 1 and values.size
        if not real or not (values[1:] > values[:-1]).all():
            raise ProblemError(
                f"{name} must be one number or a list of rising numbers, as in "
                f"{name}=np.linspace(a, b, 50)."
            )
        for end in values[[0, -1]]:
            self.domain.fix({name: end})
        return values.astype(float)
