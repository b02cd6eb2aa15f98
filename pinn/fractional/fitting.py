"""The unknowns that fit the data best, among the solutions at one resolution."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from ..local.limits import Unsettled
from .series import Series
from .terms import OutOfRange

STEP = 1e-6  # of a position, for its slopes
ALIKE = 1e-4  # the least singular value of slopes of length one that tell the unknowns apart
MOST_SOLVES, REWEIGHINGS = 40, 3


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    series: Series
    nudged: list[Series]  # with each position moved a little
    steps: np.ndarray  # by how much

    @functools.cached_property
    def slopes(self) -> np.ndarray:
        """[row, position]: of the misfits."""
        changes = [own.misfits - self.series.misfits for own in self.nudged]
        return np.reshape(changes, (len(self.steps), len(self.series.misfits))).T / self.steps

    @functools.cached_property
    def _weighed(self) -> tuple[np.ndarray, np.ndarray]:
        """The slopes over the noise, each of length one, and the pseudo-inverse of the slopes."""
        weights = self.series.basis.plan.fit.weights(self.series.misfits)
        lengths = np.linalg.norm(self.slopes * weights[:, None], axis=0).clip(1e-100)
        unit = self.slopes * weights[:, None] / lengths
        return unit, np.linalg.pinv(unit, ALIKE) * weights / lengths[:, None]

    @functools.cached_property
    def influence(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `Fit.influence`, but for the changes that no datum notices."""
        fit, inverse = self.series.basis.plan.fit, self._weighed[1]
        return inverse, *fit.noise(self.series.misfits, (self.slopes * inverse.T).sum(axis=1))[:2]

    @functools.cached_property
    def is_free(self) -> np.ndarray:
        """By position: whether it has a part in such a change."""
        unit = self._weighed[0]
        return np.asarray(np.diag(np.linalg.pinv(unit, ALIKE) @ unit) < 0.99)


def fitted(solve: Callable[[np.ndarray], Series], first: Series) -> Fitted:
    """By SciPy's trust-region Gauss–Newton, with a whole solve for each slope."""
    fit, start = first.basis.plan.fit, first.positions
    if not fit.size:
        return Fitted(first, [], np.zeros(0))
    from scipy.optimize import least_squares  # slow to import

    @functools.lru_cache(4)
    def at(*move: float) -> Series | None:
        try:
            return solve(start + move) if any(move) else first
        except (OutOfRange, Unsettled):
            return None

    @functools.lru_cache(2)
    def around(*move: float) -> Fitted:
        nudged, here = [], at(*move)
        for unit in STEP * np.eye(fit.size):
            if here is None or (near := at(*move + unit) or at(*move - unit)) is None:
                raise Unsettled("the equations have no solution near the unknowns' values")
            nudged.append(near)
        assert here is not None
        return Fitted(here, nudged, np.diag([own.positions - here.positions for own in nudged]))

    def misfits(move: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights * (found.misfits if (found := at(*move)) else np.nan)

    def slopes(move: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.asarray(weights[:, None] * around(*move).slopes)

    move, best = np.zeros(fit.size), first
    for _ in range(REWEIGHINGS):  # each column counts by its noise, which the fit itself shows
        weights = fit.weights(best.misfits)
        settings = {"ftol": 1e-12, "xtol": 1e-9, "gtol": None, "max_nfev": MOST_SOLVES}
        move = least_squares(misfits, move, slopes, args=(weights,), **settings).x
        ratios = fit.weights((best := around(*move).series).misfits) / weights
        if ratios.max() < 1.05 * ratios.min():
            break
    return around(*move)
