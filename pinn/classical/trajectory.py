"""One run on one grid, and its values anywhere in space and time."""

import dataclasses

import numpy as np

from ..core.radau import lagrange
from ..geometry.regions import low_discrepancy
from .collocation import KNOTS
from .grids import Grid
from .lines import Lines

FIRST_STEP, SHORTEST_STEP = 1e-9, 1e-14  # of the whole span, and of the progress made
BATCH, TIMES = 4096, 512


@dataclasses.dataclass(frozen=True, eq=False)
class Trajectory:
    grid: Grid
    ends: np.ndarray  # the progress at the start, and after each step
    knots: np.ndarray  # [step, knot, state]

    @property
    def reached(self) -> float:
        return float(self.ends[-1])

    def rule(self) -> tuple[np.ndarray, np.ndarray]:
        """Times, and weights that sum to one. They crowd where the steps do, so miss no event."""
        steps, count = len(self.knots), TIMES if max(self.grid.sizes) > 1 else 16 * TIMES
        places = steps * (np.arange(count) + low_discrepancy(count, 1)[:, 0]) / count
        widths = np.diff(self.ends)[places.astype(int)]
        return np.interp(places, np.arange(steps + 1), self.ends), widths / widths.sum()

    def states(self, progress: np.ndarray) -> np.ndarray:
        """[time, state]"""
        step = np.clip(np.searchsorted(self.ends, progress) - 1, 0, len(self.knots) - 1)
        within = (progress - self.ends[step]) / (self.ends[step + 1] - self.ends[step])
        return np.einsum("tk,tkj->tj", lagrange(KNOTS, np.clip(within, 0, 1)), self.knots[step])

    def table(self, progress: np.ndarray, x: np.ndarray) -> np.ndarray:
        """[time, x, output]"""
        return np.tensordot(self.states(progress), self.grid.matrix(x), (1, 2))

    def __call__(self, progress: np.ndarray, x: np.ndarray) -> np.ndarray:
        """[point, output]"""
        values = np.empty((len(x), len(self.grid.sizes)))
        for start in range(0, len(x), BATCH):
            batch = np.s_[start : start + BATCH]
            # Points mostly lie on a grid, with few distinct times and places.
            times, when = np.unique(progress[batch], return_inverse=True)
            places, where = np.unique(x[batch], return_inverse=True)
            states = self.states(times)[when]
            for output, own in enumerate(self.grid.slices):
                basis = self.grid.basis(output, places)[where]
                values[batch, output] = np.einsum("pj,pj->p", basis, states[:, own])
        return values


def march(
    lines: Lines, grid: Grid, start: np.ndarray, tolerance: float, spread: np.ndarray, most: int
) -> Trajectory:
    """From `start` [level, state] to the end, unless the steps vanish or exceed `most`."""
    from .radau import Accuracy, Step, advance

    y = np.pad(start, ((0, lines.levels - len(start)), (0, 0)))
    step = Step(y, np.tile(y[0], (len(KNOTS), 1)), np.zeros(()))
    accuracy = Accuracy(np.array(tolerance), spread)
    # Long steps could pass over a short event. Tied to the tolerance, they differ between runs.
    longest = np.array(min(0.1, 0.3 * tolerance**0.1))
    ends, knots, h = [np.zeros(1)], [np.zeros((0, *step.knots.shape))], FIRST_STEP
    while (t := ends[-1][-1]) < 1 and h > SHORTEST_STEP * t and step.count < most:
        times, steps = advance(lines, accuracy, step, np.array(t), np.array(h), longest)
        times = np.asarray(times)
        taken = np.flatnonzero(np.isfinite(times) & (np.diff(np.minimum(times, 1), prepend=t) > 0))
        if not len(taken):
            break
        step = Step(*(np.array(np.asarray(each)[taken[-1]]) for each in steps))
        ends.append(times[taken])
        knots.append(np.asarray(steps.knots)[taken])
        h = np.diff(ends[-1], prepend=t)[-4:].max()
    return Trajectory(grid, np.concatenate(ends), np.concatenate(knots))
