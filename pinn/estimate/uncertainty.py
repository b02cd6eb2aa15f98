"""What noise in the data does to the fit, to first order.

The unknowns' covariance follows from the adjoint of each, and the fields' bands from refits to
made-up noise. Both assume independent noise, and a fit that is linear within its error bars. Noise
that is not stated comes from the misfit, over the degrees of freedom that the fit leaves, which are
counted by Hutchinson's (1989) estimate of a trace.
"""

import dataclasses

import numpy as np

from ..system.state import State
from .equation import ErrorEquation
from .maps import CHUNK, DIRECTIONS, ErrorMap, unknown_changes

REPLICAS = 64  # refits to made-up noise, which give the fields' bands to within 10%


@dataclasses.dataclass(frozen=True)
class Uncertainty:
    misfit: np.ndarray  # by row of the system: the noise that the misfit suggests
    noise: np.ndarray  # the same, but as stated where it is
    covariance: np.ndarray  # of the unknowns' entries, in the problem's order
    replicas: np.ndarray  # changes of the weights, one per made-up noise
    sizes: dict[str, float]  # roughly, the RMS standard error of each field and unknown


def from_noise(
    equation: ErrorEquation, left: np.ndarray, random: np.random.Generator
) -> Uncertainty:
    """`left` is what the step leaves of the residuals."""
    state, fit = equation.state, equation.state.setup.data_fit
    is_observed = fit.observed[equation.rows] > 0

    def by_row(values: np.ndarray) -> np.ndarray:
        return np.bincount(equation.rows, values * is_observed, len(fit.fitted))

    def replicas(noise: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Changes of the weights, and by row the number of observations that the fit uses up."""
        size = noise[equation.rows] * equation.weights * is_observed
        changes, used = [], np.zeros(len(noise))
        for signs in random.choice([-1.0, 1.0], (count, len(size))):
            change, after = equation.solve(signs * size)
            changes.append(change)
            used += by_row(1 - signs * after / np.where(size > 0, size, np.inf) - (size == 0))
        return np.stack(changes), used / count

    squares = by_row((left / equation.weights) ** 2)
    rough = np.sqrt(squares / np.maximum(fit.observed, 1))
    used = replicas(fit.noise_or(rough), 16)[1]
    misfit = np.sqrt(squares / np.maximum(fit.observed - used, 1))
    noise = fit.noise_or(misfit)

    size = noise[equation.rows] * equation.weights * is_observed
    effects = [slope * equation.influence(column) * size for column, slope in _entries(state)]
    covariance = np.inner(effects, effects) if effects else np.zeros((0, 0))
    if (np.isnan(fit.stated) & (fit.observed > 0) & (fit.observed - used < 0.5)).any():
        covariance = covariance * np.nan  # the fit uses up every observation, so hides the noise
    changes = replicas(noise, REPLICAS)[0]
    sizes = _sizes(state, changes[:DIRECTIONS], np.diag(covariance))
    return Uncertainty(misfit, noise, covariance, changes, sizes)


def _sizes(state: State, changes: np.ndarray, variances: np.ndarray) -> dict[str, float]:
    problem = state.setup.problem
    points = problem.domain.interior().spread(CHUNK, len(problem.inputs))[0]
    squares = np.mean(ErrorMap.of(state.setup, state.model, changes)(points) ** 2, axis=0)
    sizes = {name: squares[columns].sum() for name, columns in problem.columns.items()}
    ends = np.cumsum([unknown.guess.size for unknown in problem.unknowns.values()], dtype=int)
    sizes |= {
        n: part.sum() for n, part in zip(problem.unknowns, np.split(variances, ends), strict=False)
    }
    return {name: float(np.sqrt(size)) for name, size in sizes.items()}


def _entries(state: State) -> list[tuple[int, float]]:
    """For each entry of each unknown: its place in the vector, and its slope by that number."""
    setup, skeleton, vector = state.setup, state.evaluator.skeleton, state.vector
    if not setup.problem.unknowns:
        return []
    places = skeleton.rebuild(np.arange(vector.size, dtype=vector.dtype)).unknowns
    slopes = unknown_changes(skeleton, vector, np.ones((DIRECTIONS, vector.size), vector.dtype))[1]
    return [
        (int(place), float(slope))
        for name in setup.problem.unknowns
        for place, slope in zip(
            np.ravel(places[name].position), np.asarray(slopes[name])[0].ravel(), strict=True
        )
    ]
