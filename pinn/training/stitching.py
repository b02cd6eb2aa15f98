"""A stretch of time with its own model, and many of them put together."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..estimate import Estimate, Moves
from ..spaces.model import Model
from ..spaces.windows import Windows
from ..system.setup import Setup


class Window(NamedTuple):
    start: float  # the end that was known first
    end: float
    model: Model
    estimate: Estimate | None = None  # with the error that it inherits

    @property
    def length(self) -> float:
        return abs(self.end - self.start)

    @property
    def span(self) -> list[float]:
        return sorted([self.start, self.end])

    def distance(self, time: float) -> float:
        return max(self.span[0] - time, time - self.span[1], 0)


def nearest(windows: Sequence[Window], time: float) -> Window:
    """The first of them, where several hold that time."""
    return min(windows, key=lambda window: window.distance(time))


def windows_of(network: Model | Windows, lower: float, upper: float) -> list[Window]:
    """Those of a network that stands for the time from `lower` to `upper`."""
    if isinstance(network, Model):
        return [Window(lower, upper, network)]
    spans = itertools.pairwise(np.asarray(network.edges).tolist())
    return [Window(*span, model) for span, model in zip(spans, network.models, strict=True)]


def stitched(windows: Sequence[Window], axis: int) -> Windows:
    """Where they overlap, the earlier in the list counts."""
    edges = sorted({time for window in windows for time in window.span})
    models = [nearest(windows, (a + b) / 2).model for a, b in itertools.pairwise(edges)]
    return Windows.of(models, edges, axis)


def pooled(windows: Sequence[Window]) -> Estimate:
    estimates = [window.estimate for window in windows if window.estimate]
    return Estimate.pooled(estimates, np.array([window.length for window in windows]))


@dataclasses.dataclass(frozen=True, eq=False)
class WindowMoves:
    """From points to their estimated error, each by the window that holds it."""

    parts: tuple[Moves, ...]  # in the order of time

    @classmethod
    def of(cls, setup: Setup, windows: Sequence[Window]) -> "WindowMoves":
        parts = [
            dataclasses.replace(
                Moves.of(setup, window.model, window.estimate.step[None]),
                domain=setup.problem.domain.during(*window.span),
            )
            for window in sorted(windows, key=lambda window: window.span)
            if window.estimate
        ]
        return cls(tuple(parts))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        axis = self.parts[0].domain.time
        index = np.searchsorted(
            [part.domain.lower[axis] for part in self.parts[1:]], points[:, axis]
        )
        found = [self.parts[i](points[index == i]) for i in np.unique(index)]
        return np.concatenate(found)[np.argsort(np.argsort(index, kind="stable"))]
