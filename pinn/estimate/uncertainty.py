"""What noise in the data does to the fit, to first order."""

import dataclasses

import numpy as np

from ..core.trainable import Skeleton
from ..system.setup import Setup
from .linearised import Linearised
from .moves import CHUNK, DIRECTIONS, moves_at, unknown_moves

REPLICAS = 64  # refits to made-up noise, which give the fields' bands to within 10%


@dataclasses.dataclass(frozen=True)
class Uncertainty:
    misfit: np.ndarray  # by row of the system: the noise that the misfit suggests
    noise: np.ndarray  # the same, but as stated where it is
    covariance: np.ndarray  # of the unknowns' entries, in the problem's order
    replicas: np.ndarray  # changes of the weights, one per made-up noise
    sizes: dict[str, float]  # roughly, the RMS standard error of each field and unknown


def from_noise(
    setup: Setup,
    skeleton: Skeleton,
    vector: np.ndarray,
    system: Linearised,
    left: np.ndarray,
    random: np.random.Generator,
) -> Uncertainty:
    """`left` is what the step leaves of the residuals."""
    softness = setup.softness
    is_observed = softness.observed[system.rows] > 0

    def by_row(values: np.ndarray) -> np.ndarray:
        return np.bincount(system.rows, values * is_observed, len(softness.soft))

    def replicas(noise: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Changes of the weights, and by row the number of observations that the fit uses up."""
        size = noise[system.rows] * system.weights * is_observed
        changes, used = [], np.zeros(len(noise))
        for signs in random.choice([-1.0, 1.0], (count, len(size))):
            change, after = system.step(signs * size)
            changes.append(change)
            used += by_row(1 - signs * after / np.where(size > 0, size, np.inf) - (size == 0))
        return np.stack(changes), used / count

    squares = by_row((left / system.weights) ** 2)
    rough = np.sqrt(squares / np.maximum(softness.observed, 1))
    used = replicas(softness.noise_or(rough), 16)[1]
    misfit = np.sqrt(squares / np.maximum(softness.observed - used, 1))
    noise = softness.noise_or(misfit)

    size = noise[system.rows] * system.weights * is_observed
    effects = [
        slope * system.influence(column) * size
        for column, slope in _entries(setup, skeleton, vector)
    ]
    covariance = np.inner(effects, effects) if effects else np.zeros((0, 0))
    if (
        np.isnan(softness.stated) & (softness.observed > 0) & (softness.observed - used < 0.5)
    ).any():
        covariance = covariance * np.nan  # the fit uses up every observation, so hides the noise
    changes = replicas(noise, REPLICAS)[0]
    sizes = _sizes(setup, skeleton, vector, changes[:DIRECTIONS], np.diag(covariance))
    return Uncertainty(misfit, noise, covariance, changes, sizes)


def _sizes(
    setup: Setup, skeleton: Skeleton, vector: np.ndarray, changes: np.ndarray, variances: np.ndarray
) -> dict[str, float]:
    problem = setup.problem
    points = problem.domain.interior().spread(CHUNK, len(problem.inputs))[0]
    squares = np.mean(moves_at(setup, skeleton, vector, changes, points) ** 2, axis=0)
    sizes = {name: squares[columns].sum() for name, columns in problem.columns.items()}
    ends = np.cumsum([unknown.guess.size for unknown in problem.unknowns.values()], dtype=int)
    sizes |= {
        n: part.sum() for n, part in zip(problem.unknowns, np.split(variances, ends), strict=False)
    }
    return {name: float(np.sqrt(size)) for name, size in sizes.items()}


def _entries(setup: Setup, skeleton: Skeleton, vector: np.ndarray) -> list[tuple[int, float]]:
    """For each entry of each unknown: its place in the vector, and its slope by that number."""
    if not setup.problem.unknowns:
        return []
    places = skeleton.rebuild(np.arange(vector.size, dtype=vector.dtype)).unknowns
    slopes = unknown_moves(skeleton, vector, np.ones((DIRECTIONS, vector.size), vector.dtype))[1]
    return [
        (int(place), float(slope))
        for name in setup.problem.unknowns
        for place, slope in zip(
            np.ravel(places[name].position), np.asarray(slopes[name])[0].ravel(), strict=True
        )
    ]
