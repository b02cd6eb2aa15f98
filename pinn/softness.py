"""How much weight goes to the *soft* rows: noisy data and penalties, which cannot vanish.

The equations should hold exactly, and the data be fitted among their solutions. So soft rows
start at full weight, which finds the solution, and then fade until they no longer bend it.
"""

import dataclasses

import jax
import numpy as np

from .data import Data
from .lowering import System
from .lowering.observations import stated_noise
from .objective import Objective


@dataclasses.dataclass(frozen=True)
class Softness:
    """Each array has an entry for every row of the system."""

    soft: np.ndarray
    points: np.ndarray  # of the row's data; zero for other rows
    observed: np.ndarray  # how many of those are not missing, if the row is soft
    stated: np.ndarray  # noise, or NaN
    noise: np.ndarray  # by which the data are weighted against each other
    level: float = 1.0

    @classmethod
    def of(cls, system: System) -> "Softness":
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
        soft, points, observed, stated = map(np.array, zip(*rows, strict=True))
        return cls(soft, points, observed, stated, np.nan_to_num(stated))

    def noise_or(self, estimated: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(self.stated), estimated, self.stated)

    def applied(self, objective: Objective, chosen: np.ndarray) -> Objective:
        """Each observation counts by its own noise, but no more than an equation does.

        `chosen` is the user's own factor in each row's weight.
        """
        if self.level == 1:
            return objective
        weights = np.concatenate(objective.weights)
        share = np.where(self.observed > 0, weights / chosen * self.noise, 0)
        share /= np.sqrt(np.maximum(self.points, 1))
        factors = self.level * share.max() / np.where(share > 0, share, np.inf)
        factors = np.where(
            share > 0, np.minimum(factors, 1), np.where(self.observed > 0, 1, self.level)
        )
        weights = (weights * np.where(self.soft, factors, 1)).astype(weights.dtype)
        ends = np.cumsum([len(group) for group in objective.weights])[:-1]
        return dataclasses.replace(
            objective, weights=tuple(jax.device_put(np.split(weights, ends)))
        )
