"""Weighted least squares on the misfits of one experiment, or of several, to first order."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..estimate.freedom import degrees_of_freedom
from .fit import Noise
from .linearisation import State
from .passes import Pass
from .plan import Plan


class Part(NamedTuple):
    """One experiment."""

    plan: Plan
    last: Pass
    columns: np.ndarray  # the place of each of its responses, among those of all the parts

    def along(self, shares: np.ndarray) -> State:
        """The sum of its responses, with the shares of all the columns."""
        found = self.last.estimate.state.times(0)
        for response, share in zip(self.last.responses, shares[self.columns], strict=True):
            found = found.moved(response, share)
        return found


@dataclasses.dataclass(frozen=True, eq=False)
class Regression:
    """Its rows are the misfits of the parts in turn. They have a column in common for each unknown
    that they share.
    """

    parts: Sequence[Part]
    basis: np.ndarray  # [column, direction]: orthonormal, of the changes that the data determine
    weights: np.ndarray  # by row

    @classmethod
    def of(cls, plan: Plan, last: Pass) -> "Regression":
        """Of one experiment alone."""
        count = len(last.responses)
        return cls(
            [Part(plan, last, np.arange(count))], np.eye(count), plan.fit.weights(last.misfits)
        )

    @functools.cached_property
    def rows(self) -> list[slice]:
        ends = np.cumsum([0, *(len(part.last.misfits) for part in self.parts)]).tolist()
        return list(map(slice, ends, ends[1:]))

    @functools.cached_property
    def misfits(self) -> np.ndarray:
        return np.concatenate([part.last.misfits for part in self.parts])

    @functools.cached_property
    def slopes(self) -> np.ndarray:
        found = np.zeros((len(self.misfits), len(self.basis)))
        for part, rows in zip(self.parts, self.rows, strict=True):
            found[rows, part.columns] = part.last.slopes
        return found

    @functools.cached_property
    def inverse(self) -> np.ndarray:
        """[column, row]: the influence of each misfit."""
        weighed = self.slopes @ self.basis * self.weights[:, None]
        return np.asarray(self.basis @ np.linalg.pinv(weighed) * self.weights)

    @functools.cached_property
    def noises(self) -> list[Noise]:
        used = (self.slopes * self.inverse.T).sum(axis=1)
        pairs = zip(self.parts, self.rows, strict=True)
        return [part.plan.fit.noise(part.last.misfits, used[rows]) for part, rows in pairs]

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """By row, its noise."""
        pairs = zip(self.parts, self.noises, strict=True)
        return np.concatenate([part.plan.fit.by_row(own.taken) for part, own in pairs])

    @functools.cached_property
    def errors(self) -> np.ndarray:
        """[error, column]: independent ones from white noise, each of one standard deviation."""
        return root_of((self.inverse * self.sizes).T)

    def freedom(self, readings: np.ndarray) -> np.ndarray:
        """Of the variance of each of these [reading, column] sums of the columns."""
        squares = (readings @ self.inverse * self.sizes) ** 2
        pairs = zip(self.parts, self.rows, strict=True)
        variances = np.hstack([part.plan.fit.by_column(squares[:, rows]) for part, rows in pairs])
        return degrees_of_freedom(variances, np.hstack([own.freedom for own in self.noises]))


def root_of(errors: np.ndarray) -> np.ndarray:
    """No more independent errors [error, column] than there are columns, with the same effect."""
    return np.asarray(np.linalg.qr(errors, "r")) if errors.size else errors[:0]
