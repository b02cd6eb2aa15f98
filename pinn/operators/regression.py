"""The branch of a nonlinear operator: kernel regression, in a metric that is learned.

The metric is the mean outer product of the fit's own gradients (Radhakrishnan, Beaglehole, Pandit
and Belkin, 2024). It and the kernel are chosen by the errors of leaving one member out (Rippa,
1999). The inputs may include the last hidden layer of a network, which makes it a deep kernel
(Wilson, Hu, Salakhutdinov and Xing, 2016).
"""

import dataclasses
from collections.abc import Callable

import numpy as np
import scipy.linalg

from .perceptron import Layers, hidden

Profile = Callable[[np.ndarray], np.ndarray]
# Functions of the distance r: the kernel, and its slope over r.
KERNELS: dict[str, tuple[Profile, Profile]] = {
    "matern": (lambda r: (1 + r) * np.exp(-r), lambda r: -np.exp(-r)),
    "multiquadric": (lambda r: 1 / np.sqrt(1 + r * r), lambda r: -((1 + r * r) ** -1.5)),
}
# With the usual distance of a member from the centre. The first suits an operator with kinks.
CHOICES = [("matern", 0.15), *(("multiquadric", 0.1 * 2**k) for k in range(4))]
TUNED, TUNED_MODES, SLOPES = (
    1000,
    100,
    64,
)  # members and modes for the choice; members for the metric
MOST_AXES = 100  # of the metric
RIDGE = 1e-3  # of a member's square: a mode with less has no slope of its own
HIDDEN_RIDGE, NUGGET = 1e-8, 1e-10
NEIGHBOURS, CHUNK = 96, 1024


@dataclasses.dataclass(frozen=True, eq=False)
class Regression:
    """From positions [member, input] to values [member, mode]: an affine part, and the kernel's."""

    network: Layers  # its hidden layers, if there is one
    affine: np.ndarray  # [1 + input, mode]
    metric: np.ndarray  # [input, axis]
    kernel: str
    centres: np.ndarray  # [member, axis]
    weights: np.ndarray  # [member, mode]
    left_out: float = 0.0  # the RMS error of leaving a member out, if that is known for all

    @classmethod
    def of(
        cls, positions: np.ndarray, values: np.ndarray, gram: np.ndarray, layers: Layers = ()
    ) -> "Regression":
        """`gram` is that of the slopes of the whole operator at the centre."""
        units = hidden(layers, positions)
        ridges = np.repeat([0, RIDGE, HIDDEN_RIDGE], [1, len(gram), units.shape[1]])
        gram = scipy.linalg.block_diag(0 * gram, np.eye(units.shape[1])) if layers else gram
        table = np.c_[np.ones(len(positions)), positions := np.c_[positions, units]]
        affine = np.linalg.solve(table.T @ table + np.diag(ridges * len(table)), table.T @ values)
        values = values - table @ affine
        few, some = positions[:TUNED], values[:TUNED, :TUNED_MODES]
        first = _chosen(few, some, _root(gram, 0.25) + 0.1 * np.eye(len(gram)))
        second = _chosen(few, some, _root(first[1]._slopes_squared(), 0.5))
        error, best = min(first, second, key=lambda pair: pair[0])
        centres = positions @ best.metric
        weights = scipy.linalg.cho_solve(_factors(best.kernel, centres), values, check_finite=False)
        left_out = error / len(few) ** 0.5 * (len(few) == len(positions))
        return cls(layers, affine, best.metric, best.kernel, centres, weights, left_out)

    def placed(self, positions: np.ndarray) -> np.ndarray:
        """[member, axis]: where they are for the kernel."""
        return np.asarray(np.c_[positions, hidden(self.network, positions)] @ self.metric)

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        positions = np.c_[positions, hidden(self.network, positions)]
        found = self.affine[0] + positions @ self.affine[1:]
        for start in range(0, len(positions), CHUNK):
            gaps = distances(positions[start : start + CHUNK] @ self.metric, self.centres)
            found[start : start + CHUNK] += KERNELS[self.kernel][0](gaps) @ self.weights
        return np.asarray(found)

    def remoteness(self, positions: np.ndarray) -> np.ndarray:
        """The standard deviation of a Gaussian process, given its values at the nearest centres."""
        found = []
        for place in self.placed(positions):
            gaps = np.linalg.norm(self.centres - place, axis=1)
            near = np.argsort(gaps)[:NEIGHBOURS]
            column = KERNELS[self.kernel][0](gaps[near])
            factors = _factors(self.kernel, self.centres[near])
            found.append(1 - column @ scipy.linalg.cho_solve(factors, column, check_finite=False))
        return np.sqrt(np.clip(found, NUGGET, 1))

    def _slopes_squared(self) -> np.ndarray:
        """[input, input]"""
        gaps = self.centres[:SLOPES, None] - self.centres
        gaps *= KERNELS[self.kernel][1](np.linalg.norm(gaps, axis=2, keepdims=True))
        slopes = self.metric @ np.hstack(list(gaps.mT @ self.weights))
        return np.asarray(slopes @ slopes.T)


def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    from scipy.spatial.distance import cdist  # slow to import

    return np.asarray(cdist(a, b))


def _root(matrix: np.ndarray, power: float) -> np.ndarray:
    """A power of a symmetric matrix, with a norm of one."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * (values.clip(0) / max(values[-1], 1e-300)) ** power @ vectors.T)


def _chosen(
    positions: np.ndarray, values: np.ndarray, metric: np.ndarray
) -> tuple[float, Regression]:
    """The best fit in a multiple of this metric, and its error."""
    positions = positions - positions.mean(axis=0)
    metric = metric @ np.linalg.svd(positions @ metric, full_matrices=False)[2][:MOST_AXES].T
    metric *= len(positions) ** 0.5 / max(float(np.linalg.norm(positions @ metric)), 1e-300)
    found = []
    for kernel, size in CHOICES:
        centres = positions @ metric * size
        inverse = np.tril(scipy.linalg.lapack.dpotri(*_factors(kernel, centres))[0])
        weights = (inverse + np.tril(inverse, -1).T) @ values
        error = float(np.linalg.norm(weights / inverse.diagonal()[:, None]))
        found.append((error, Regression((), np.zeros(0), metric * size, kernel, centres, weights)))
    return min(found, key=lambda pair: pair[0])


def _factors(kernel: str, centres: np.ndarray) -> tuple[np.ndarray, bool]:
    matrix = np.empty((len(centres),) * 2, order="F")
    for start in range(0, len(centres), CHUNK):
        own = slice(start, start + CHUNK)
        matrix[start:, own] = KERNELS[kernel][0](distances(centres[start:], centres[own]))
    matrix[np.diag_indices(len(matrix))] += NUGGET
    return scipy.linalg.cho_factor(matrix, lower=True, overwrite_a=True, check_finite=False)
