"""How much weight goes to the *fitted* rows: noisy data and penalties, which cannot vanish.

The equations should hold exactly, and the data be fitted among their solutions. So fitted rows
start at full weight, which finds the solution, and then fade until they no longer bias it.
"""

import dataclasses

import jax
import numpy as np

from ..problem.data import Data
from ..problem.lowering import System
from ..problem.lowering.observations import stated_noise
from .objective import Objective

LIGHTEST = 3e-3  # of the most precise data's weight; any less and the rest would be lost


@dataclasses.dataclass(frozen=True)
class DataFit:
    """Each array has an entry for every row of the system."""

    fitted: np.ndarray
    points: np.ndarray  # of the row's data; zero for other rows
    observed: np.ndarray  # how many of those are not missing, if the row is fitted
    stated: np.ndarray  # noise, or NaN
    noise: np.ndarray  # by which the data are weighted against each other
    level: float = 1.0

    @classmethod
    def of(cls, system: System) -> "DataFit":
        rows = []
        for group in system.groups:
            term, width = system.problem.terms[group.names[0]], len(group.rows)
            if not isinstance(term, Data):
                rows += [(group.kind == "penalty", 0, 0, np.nan)] * width
                continue
            count = group.region.count or 0
            present = (group.region.spread(count, 1)[1][:, width:] > 0).sum(axis=0)
            pairs = zip(stated_noise(system.problem, term), present, strict=True)
            rows += [(noise != 0, count, n * (noise != 0), noise) for noise, n in pairs]
        fitted, points, observed, stated = map(np.array, zip(*rows, strict=True))
        return cls(fitted, points, observed, stated, np.nan_to_num(stated))

    def noise_or(self, estimated: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(self.stated), estimated, self.stated)

    def applied(self, objective: Objective, chosen: np.ndarray) -> Objective:
        """The most precise data get the `level`, and others less, by their noise.

        `chosen` is the user's own factor in each row's weight.
        """
        if not self.fitted.any():
            return objective
        weights = np.concatenate(objective.weights)
        noise = weights / chosen * self.noise / np.sqrt(np.maximum(self.points, 1))
        factors = np.where(self.fitted, self.level, 1.0)
        if (noisy := (self.observed > 0) & (noise > 0)).any():
            best = max(noise[noisy].min(), LIGHTEST * noise[noisy].max())
            factors[noisy] *= np.minimum(best / noise[noisy], 1)
        ends = np.cumsum([len(group) for group in objective.weights])[:-1]
        parts = np.split((weights * factors).astype(weights.dtype), ends)
        return dataclasses.replace(objective, weights=tuple(jax.device_put(parts)))
