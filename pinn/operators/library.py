"""The members that have been solved on one discretisation, and the operator fitted to them."""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np

from .inputs import Draws, Inputs
from .operator import Operator, Trials
from .perceptron import trained
from .regression import Regression
from .sampler import Checked, Sampler, count_of

NUDGE = 0.02  # of a member's size: for the slopes of a nonlinear operator
HELD_OUT, LEAST_HELD_OUT = 1 / 6, 24  # of the members
TRUNCATED, MOST_MODES = 0.1, 600  # of tol: what the trunk may leave out
FOR_NETWORK, ENOUGH, WORSE = 300, 0.8, 1.3  # members; of tol; and times the error without one
POWERS = 0.5, 2.0  # of the remoteness, between which the error may go


class Fit(NamedTuple):
    operator: Operator
    sampler: Sampler
    spreads: np.ndarray  # by field
    of_branch: np.ndarray  # the relative error, by field
    of_discretisation: np.ndarray
    members: int

    @property
    def errors(self) -> np.ndarray:
        return np.hypot(self.of_branch, self.of_discretisation)


def upper_mean(squares: np.ndarray) -> np.ndarray:
    """Along the first axis, with one standard error added."""
    return np.asarray(squares.mean(axis=0) + squares.std(axis=0) / len(squares) ** 0.5)


@dataclasses.dataclass(eq=False)
class Library:
    """A member is kept as a vector whose norm is its RMS over the spreads."""

    inputs: Inputs
    sampler: Sampler
    is_linear: bool
    checked: Checked  # members that the discretisation was not adapted to
    places: np.ndarray  # their positions

    def __post_init__(self) -> None:
        sampler, nudge = self.sampler, 1 if self.is_linear else NUDGE
        self._spreads = sampler.spreads(self.checked.weights)
        units = np.sqrt(sampler.shares) / self._spreads[sampler.owners]
        self._is_live = sampler.is_live & (units > 0)
        self._units = np.broadcast_to(units, self._is_live.shape)[self._is_live]
        self._fields = np.broadcast_to(sampler.owners, self._is_live.shape)[self._is_live]
        draws = self.inputs.at(nudge * np.eye(self.inputs.count + 1)[:, 1:])
        solved = sampler.enrich(draws) if self.is_linear else [sampler.solve(draws)]
        self._affine = [np.concatenate([own[:1], (own[1:] - own[0]) / nudge]) for own in solved]
        self._slopes = self._vectors(self._affine[0])
        self._positions, self._rests = [self.places[:0]], [self._slopes[:0]]
        self._squares = [np.zeros((0, len(self._spreads)))]
        self.failures, self._is_smooth = 0, False  # so that a network has been of no use

    def __len__(self) -> int:
        return sum(map(len, self._positions))

    @property
    def size(self) -> int:
        """Of a member."""
        return len(self._units)

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(own).all() for own in self._affine)

    def add(self, draws: Draws) -> None:
        positions, rests, weights = self._solved(draws)
        self.failures += count_of(draws) - len(rests)
        if len(rests):
            self._positions.append(positions)
            self._rests.append(rests)
            self._squares.append(np.tile(self.sampler.spreads(weights) ** 2, (len(rests), 1)))

    def _solved(self, draws: Draws) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of those that have a solution: the positions, what the slopes leave, and the weights."""
        weights, positions = self.sampler.solve(draws), self.inputs.positions(draws)
        is_solved = np.isfinite(weights).all(axis=(1, 2, 3, 4))
        weights, positions = weights[is_solved], positions[is_solved]
        rests = self._vectors(weights) - self._slopes[0] - positions @ self._slopes[1:]
        return positions, rests, weights

    @functools.cached_property
    def _extremes(self) -> tuple[np.ndarray, np.ndarray]:
        return self._solved(self.inputs.extremes())[:2]

    def fit(self, random: np.random.Generator) -> Fit:
        """Its errors are those of the last members, which it is not fitted to."""
        positions, rests, sampler = np.vstack(self._positions), np.vstack(self._rests), self.sampler
        self._rests, spreads = [rests], np.sqrt(np.vstack(self._squares).mean(axis=0))
        gram = self._slopes[1:] @ self._slopes[1:].T
        curvature = self._curvature(positions, rests, gram)
        squares = sampler.squares(self.checked.errors)
        trunk, regression, trials = [sampler.packed(self._affine[0])], None, None
        if self.is_linear:
            misses = rests
            trunk.append(sampler.packed(self._calibrated(squares)))
        else:
            count = len(rests) - max(
                int(HELD_OUT * len(rests)), min(LEAST_HELD_OUT, len(rests) // 2)
            )
            modes = _modes(rests[:count], TRUNCATED * sampler.tol, random)
            regression = self._regression(positions, rests @ modes.T, count, gram, random)
            misses = rests[count:] - regression(positions[count:]) @ modes
            far, far_rests = self._extremes
            far_misses = far_rests - regression(far) @ modes
            tried = np.vstack([positions[count:], far]), np.vstack([misses, far_misses])
            trials = _trials(regression, *tried, len(misses), modes)
            # Rare members may hold most of the error, and those held out are few.
            misses *= max(
                1, regression.left_out / (upper_mean((misses**2).sum(axis=1)) ** 0.5 + 1e-300)
            )
            curvature = max(curvature, self._curvature(far, far_rests, gram))
            weights = np.zeros((len(modes), *self._is_live.shape))
            weights[:, self._is_live] = modes / self._units
            trunk += map(sampler.packed, (weights, self.checked.errors))
        by_field = misses**2 @ np.eye(len(spreads))[self._fields] * self._spreads**2
        checked = None if self.is_linear else self.places
        given = dict(self.inputs.expansions), np.vstack(trunk), regression, trials, checked
        branch, rest = (np.sqrt(upper_mean(own)) / spreads for own in (by_field, squares))
        return Fit(Operator(*given, curvature), sampler, spreads, branch, rest, len(self))

    @staticmethod
    def _curvature(positions: np.ndarray, rests: np.ndarray, gram: np.ndarray) -> float:
        return math.sqrt((rests**2).sum() / max((positions @ gram * positions).sum(), 1e-300))

    def _regression(
        self,
        positions: np.ndarray,
        values: np.ndarray,
        count: int,
        gram: np.ndarray,
        random: np.random.Generator,
    ) -> Regression:
        """To the first `count` members. A network is tried if the kernel alone is not enough."""

        def error(regression: Regression) -> float:
            misses = regression(positions[count:]) - values[count:]
            return float(np.sqrt(upper_mean((misses**2).sum(axis=1))))

        given = positions[:count], values[:count]
        plain = Regression.of(*given, gram)
        if count < FOR_NETWORK or error(plain) < ENOUGH * self.sampler.tol or self._is_smooth:
            return plain
        deep = Regression.of(*given, gram, trained(*given, random))
        self._is_smooth = error(deep) > WORSE * error(plain)
        return min(plain, deep, key=error)

    def _calibrated(self, squares: np.ndarray) -> np.ndarray:
        """The errors of the centre and the slopes, enlarged to match those of checked members."""
        errors, sampler = self._affine[1], self.sampler
        shown = sampler.squares(errors[0] + np.tensordot(self.places, errors[1:], 1))
        factors = np.sqrt(squares.sum(axis=0) / shown.sum(axis=0).clip(1e-300)).clip(1)
        return np.asarray(errors * factors[sampler.owners])

    def _vectors(self, weights: np.ndarray) -> np.ndarray:
        return np.asarray(weights[:, self._is_live] * self._units)


def _modes(vectors: np.ndarray, left: float, random: np.random.Generator) -> np.ndarray:
    """The leading right singular vectors, from a sketch (Halko, Martinsson and Tropp, 2011)."""
    sketch = random.normal(size=(min(len(vectors), 4 * MOST_MODES // 3), len(vectors))) @ vectors
    basis = np.linalg.qr(sketch.T)[0]
    _, sigmas, rows = np.linalg.svd(np.linalg.qr(vectors @ basis, "r"))
    count = np.count_nonzero(np.cumsum(sigmas[::-1] ** 2) > left**2 * len(vectors))
    return np.asarray(rows[: np.clip(count, 1, MOST_MODES)] @ basis.T)


def _trials(
    regression: Regression, positions: np.ndarray, misses: np.ndarray, count: int, modes: np.ndarray
) -> Trials:
    """The misses of the first `count`, which were drawn, are taken to go as a power of the
    remoteness. One that is larger than that stands for itself.
    """
    sizes, remoteness = np.linalg.norm(misses, axis=1) + 1e-300, regression.remoteness(positions)
    logs = np.log(remoteness[:count]) - np.log(remoteness[:count]).mean()
    power = float(np.clip(logs @ np.log(sizes[:count]) / max(logs @ logs, 1e-300), *POWERS))
    shapes, factors = misses @ modes.T, sizes / remoteness**power
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True).clip(1e-300)
    return Trials(
        positions, shapes * factors.clip(upper_mean(factors[:count] ** 2) ** 0.5)[:, None], power
    )
