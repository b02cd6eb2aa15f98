"""A learned operator: from the positions of functions to the weights of local networks.

A solution is a sum over the rows of the *trunk*, and the *branch* gives their factors, as in a
DeepONet whose trunk is a proper orthogonal decomposition (Lu and others, 2022). Its errors are
sums over the same rows.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..local.goals import DOUBT
from .inputs import Expanded, Expansion
from .regression import Regression, distances

NEAREST = 4  # members, whose errors stand for that of a function
ROUGH_MODES, ROUGH_DOUBT = 4, 2.0  # the last, which stand for a misfit; and times their effect
BENT = 10.0  # the error of the slopes outside the family, over that inside


class Trials(NamedTuple):
    """Of a regression, on members that it was not fitted to."""

    positions: np.ndarray
    errors: np.ndarray  # [member, mode], over their remoteness to the `power`
    power: float


@dataclasses.dataclass(frozen=True, eq=False)
class Operator:
    """The rows of the trunk are flat vectors of the model. In order, they are:

    - the solution at the centre of the family, and its slope by each input;
    - the modes of what those leave, if there is a `regression`;
    - errors of the discretisation: of each `checked` member, or with none, of the first rows.
    """

    expansions: dict[str, Expansion]
    trunk: np.ndarray
    regression: Regression | None
    trials: Trials | None
    checked: np.ndarray | None  # positions
    curvature: float  # what the slopes leave of the members' variation

    @functools.cached_property
    def rows(self) -> tuple[slice, slice, slice]:
        """Those three parts."""
        first = 1 + sum(len(own.modes) for own in self.expansions.values())
        second = first + (self.regression.weights.shape[1] if self.regression else 0)
        third = second + (first if self.checked is None else len(self.checked))
        return slice(first), slice(first, second), slice(second, third)

    @property
    def doubt(self) -> float:
        """The share by which the slopes may miss the effect of an excess."""
        return min(BENT * self.curvature, 1.0)

    def factors(self, given: Expanded) -> np.ndarray:
        """[member, row]"""
        found = self._placed(0, _with_one(given.usual + given.excess))
        if self.regression:
            found[:, self.rows[1]] = self.regression(given.usual)
        return found

    def error_factors(self, given: Expanded) -> np.ndarray:
        """[change, member, row]: changes whose squares add up to that of the error."""
        found = [
            *self._of_discretisation(given),
            *self._of_regression(given),
            *self._outside(given),
        ]
        return np.array(found)

    def _of_discretisation(self, given: Expanded) -> Iterator[np.ndarray]:
        if self.checked is None:
            yield from (
                self._placed(2, own) for own in _varied(_with_one(given.usual + given.excess))
            )
            return
        for near in np.argsort(distances(given.usual, self.checked))[:, :NEAREST].T:
            yield self._placed(2, np.eye(len(self.checked))[near] / NEAREST**0.5)

    def _of_regression(self, given: Expanded) -> Iterator[np.ndarray]:
        """Its size follows the remoteness, and its shape is that at the nearest trials."""
        if not self.regression or not self.trials:
            return
        placed, (positions, errors, power) = self.regression.placed, self.trials
        sizes = self.regression.remoteness(given.usual)[:, None] ** power / NEAREST**0.5
        for near in np.argsort(distances(placed(given.usual), placed(positions)))[:, :NEAREST].T:
            yield self._placed(1, sizes * errors[near])

    def _outside(self, given: Expanded) -> Iterator[np.ndarray]:
        yield from (
            self._placed(0, self.doubt * own) for own in _varied(_with_one(given.excess, 0))
        )
        ends = np.cumsum([len(own.modes) for own in self.expansions.values()])
        for misfits, end, own in zip(given.misfits.T, ends, self.expansions.values(), strict=True):
            count = min(ROUGH_MODES, len(own.modes))
            for mode in np.eye(self.rows[0].stop)[end + 1 - count : end + 1]:
                factors = np.outer(misfits, mode) * ROUGH_DOUBT / count**0.5
                yield self._placed(0, factors) + (
                    self._placed(2, factors) if self.checked is None else 0
                )

    def _placed(self, part: int, factors: np.ndarray) -> np.ndarray:
        found = np.zeros((len(factors), len(self.trunk)))
        found[:, self.rows[part]] = factors
        return found


def _with_one(positions: np.ndarray, one: float = 1) -> np.ndarray:
    return np.c_[np.full(len(positions), one), positions]


def _varied(factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """And a part with other signs, since an estimate is zero where the error need not be."""
    return factors, DOUBT * factors * np.random.default_rng(0).choice([-1, 1], factors.shape[1])
