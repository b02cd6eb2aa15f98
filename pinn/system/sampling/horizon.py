"""A stretch of time from one end of the interval, to which training is confined for a while."""

from typing import NamedTuple

import numpy as np


class Horizon(NamedTuple):
    axis: int
    end: float
    share: float  # of the interval
    distances: tuple[float, ...] = (0.0,)  # from the end
    growths: tuple[float, ...] = (1.0,)  # of the fields' scale, since each of those distances

    def confine(self, points: np.ndarray) -> np.ndarray:
        points = points.copy()
        points[:, self.axis] = self.end + (points[:, self.axis] - self.end) * self.share
        return points

    def grown(self, distance: float, factor: float) -> "Horizon":
        growths = (*(growth * factor for growth in self.growths), 1.0)
        return self._replace(distances=(*self.distances, distance), growths=growths)

    def emphasis(self, points: np.ndarray) -> np.ndarray:
        """Residuals count in the fields' size at their time, or a small start would be ignored."""
        distances = np.abs(points[:, self.axis] - self.end)
        logarithms = np.interp(distances, self.distances, np.log(self.growths))
        return np.exp(logarithms).astype(points.dtype)
