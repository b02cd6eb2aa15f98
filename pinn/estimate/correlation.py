"""A model of the noise in one observed quantity, fitted to the misfit.

The noise is white, plus a part whose correlation decays exponentially with the distance in time and
in space, as that of AR(1) noise does. Each choice of the two lengths and of that part's share has a
restricted likelihood (Patterson and Thompson, 1971), which allows for what the fit has taken out of
the misfit. A few dozen values fix the lengths poorly, so the covariance is the average over all the
choices by their likelihood, and not that of the best one.

The correlated part is constant over each of at most `BINS` groups of neighbouring values, so the
cost is linear in their number.
"""

import heapq
import itertools
from typing import NamedTuple

import numpy as np

from ..core import clock
from ..geometry import Domain

BINS, SHARES = 200, 24
LEAST_FREEDOM = 8  # degrees of it, for a misfit to show anything
SUSPECT = 2.0  # a score, in standard deviations, below which no model is fitted
CORRELATED = 5.0  # the Bayes factor against white noise, which that reaches in under 1% of fits


class Scatter(NamedTuple):
    """Where each value stands for several: their sum of squares about it, and its freedom."""

    total: float = 0.0
    freedom: int = 0


NO_SCATTER = Scatter()


class Noise(NamedTuple):
    white: float  # a variance
    bins: np.ndarray | None = None  # of each value, if they are correlated
    between: np.ndarray = np.zeros((0, 0))  # the covariance of the correlated part, by bin

    def covariance(self, vectors: np.ndarray) -> np.ndarray:
        """Of the noise's products with the columns of this matrix."""
        found = self.white * vectors.T @ vectors
        if self.bins is not None:
            totals = sums(self.bins, vectors)
            found += totals.T @ self.between @ totals
        return found


def span(vectors: np.ndarray, least: float = 1e-6) -> np.ndarray:
    """Orthonormal columns, for the singular values of this matrix that are over `least`."""
    squares, modes = np.linalg.eigh(vectors.T @ vectors)
    kept = squares > least**2
    return vectors @ (modes[:, kept] / np.sqrt(squares[kept]))


def fit_noise(
    domain: Domain,
    points: np.ndarray,
    misfit: np.ndarray,
    basis: np.ndarray,
    scatter: Scatter = NO_SCATTER,
) -> Noise:
    """`basis` has orthonormal columns: the changes of the values that the fit can follow."""
    if len(misfit) - basis.shape[1] < LEAST_FREEDOM or not misfit.any():
        return Noise(1.0)
    seen = _Contrasts.of(domain, points, misfit, basis).with_scatter(scatter)
    white, kernels = Noise(seen.total / seen.freedom), seen.kernels(1)
    if not any(seen.score(kernel) > SUSPECT for kernel in kernels):
        return white
    evidence, variances = seen.posterior(kernels)
    if evidence < np.log(CORRELATED):
        return white
    between = np.tensordot(variances @ seen.shares, kernels, 1)
    return Noise(float(variances.sum()), seen.bins, between)


def smoothness(domain: Domain, points: np.ndarray, misfit: np.ndarray) -> float:
    """The log of the Bayes factor for a smooth curve and white noise, against rough noise."""
    if len(misfit) < LEAST_FREEDOM:
        return np.inf
    # Means over bins would be smoother than the values are.
    some = np.random.default_rng(0).permutation(len(misfit))[:BINS]
    seen = _Contrasts.of(domain, points[some], misfit[some], np.zeros((len(some), 0)))
    if not seen.distances:
        return -np.inf
    rough, smooth = (seen.posterior(seen.kernels(power))[0] for power in (1, 2))
    return smooth - rough


class _Contrasts(NamedTuple):
    """Sums over the bins, to which white noise gives its own variance, independently."""

    bins: np.ndarray
    distances: list[np.ndarray]
    root: np.ndarray  # [bin, contrast]: what a value that is added to a bin adds to them
    values: np.ndarray
    total: float  # the misfit's sum of squares, within the bins too
    freedom: int
    merged: float = 1.0  # the observations that a value stands for

    @classmethod
    def of(
        cls, domain: Domain, points: np.ndarray, misfit: np.ndarray, basis: np.ndarray
    ) -> "_Contrasts":
        misfit, bins = misfit - basis @ (basis.T @ misfit), binned(points, BINS)
        counts, followed = np.bincount(bins), sums(bins, basis)
        squares, modes = np.linalg.eigh(np.diag(counts) - followed @ followed.T)
        is_left = squares > 1e-6 * counts.max()
        root = modes[:, is_left] * np.sqrt(squares[is_left])
        values = root.T @ np.bincount(bins, misfit) / squares[is_left]
        distances = _distances(domain, sums(bins, points) / counts[:, None])
        freedom = len(misfit) - basis.shape[1]
        return cls(bins, distances, root, values, float(misfit @ misfit), freedom)

    def with_scatter(self, scatter: Scatter) -> "_Contrasts":
        total, freedom = self.total + scatter.total, self.freedom + scatter.freedom
        merged = 1 + scatter.freedom / len(self.bins)
        return self._replace(total=total, freedom=freedom, merged=merged)

    @property
    def shares(self) -> np.ndarray:
        """The variances that are tried for the correlated part, over that of the white one."""
        return np.geomspace(3 / len(self.bins), 300 * self.merged, SHARES)

    def kernels(self, power: int) -> list[np.ndarray]:
        """Correlations between the bins: exponential for the power 1, and Gaussian for 2."""
        return [np.exp(-(each**power).sum(axis=0)) for each in self.distances]

    def score(self, kernel: np.ndarray) -> float:
        """The slope of the likelihood from white noise towards it, in standard deviations."""
        kernel = self.root.T @ kernel @ self.root
        excess = self.values @ kernel @ self.values * self.freedom / self.total - kernel.trace()
        return float(excess / (np.sqrt(2) * np.linalg.norm(kernel) + 1e-6))

    def posterior(self, kernels: list[np.ndarray]) -> tuple[float, np.ndarray]:
        """The log of the Bayes factor against white noise; and by kernel and share, the variance
        of the white part times the probability.
        """
        likelihoods, variances = np.zeros((2, len(kernels), SHARES))
        for i, kernel in enumerate(kernels):
            squares, modes = np.linalg.eigh(self.root.T @ kernel @ self.root)
            gains = np.outer(self.shares, squares.clip(0))
            left = self.total - gains / (1 + gains) @ (modes.T @ self.values) ** 2
            fit = self.freedom * np.log(left / self.total)
            likelihoods[i] = -(np.log1p(gains).sum(axis=1) + fit) / 2
            variances[i] = left / (self.freedom - 2)
        # The fit hides noise of a long range, which would set the bars if it were as likely.
        prior = np.array([[kernel.sum() ** -0.5] for kernel in kernels])
        odds = np.exp(likelihoods - likelihoods.max()) * prior / prior.mean()
        return float(likelihoods.max() + np.log(odds.mean())), variances * odds / odds.sum()


def _distances(domain: Domain, centres: np.ndarray) -> list[np.ndarray]:
    """[time or space, bin, bin], over each pair of lengths that is tried.

    A length of zero makes sensors independent, and an infinite one gives each its own offset.
    """
    time = [] if domain.time is None else [domain.time]
    parts = centres[:, time], np.delete(centres, time, axis=1)
    apart = [np.linalg.norm(own[:, None] - own, axis=2) for own in parts]
    floors = [1e-9 * np.abs(own).max(initial=0) for own in parts]
    apart = [own * (own > floor) for own, floor in zip(apart, floors, strict=True)]
    apart, choices = [own / own.max() for own in apart if own.any()], []
    for own in apart:
        nearest = np.median(np.where(own > 0, own, 1).min(axis=1))
        count = int(np.clip(np.log2(2 / nearest) + 1, 2, 10 // len(apart)))
        lengths = [1e-12, *np.geomspace(nearest, 1, count), *[np.inf] * (len(apart) - 1)]
        choices.append([own / length for length in lengths])
    return [np.stack(each) for each in itertools.product(*choices) if each]


def binned(points: np.ndarray, most: int) -> np.ndarray:
    """Halves the fullest bin along its widest axis, and never parts equal coordinates."""
    unit = (points - points.min(axis=0)) / np.where(np.ptp(points, 0) > 0, np.ptp(points, 0), 1)
    bins, count = np.zeros(len(points), int), 1
    heap = [(-len(points), 0, np.arange(len(points)))]
    while heap and count < most:
        clock.check()
        _, number, own = heapq.heappop(heap)
        along = unit[own, np.ptp(unit[own], axis=0).argmax()]
        if np.ptp(along) > 0:
            middle = np.median(along)
            sides = along > middle, along >= middle
            is_upper = min(sides, key=lambda side: abs(side.mean() - 0.5))
            bins[own[is_upper]] = count
            for label, half in ((number, own[~is_upper]), (count, own[is_upper])):
                heapq.heappush(heap, (-len(half), label, half))
            count += 1
    return bins


def sums(bins: np.ndarray, columns: np.ndarray) -> np.ndarray:
    totals = [np.bincount(bins, column) for column in columns.T]
    return np.reshape(totals, (len(totals), bins.max() + 1)).T
