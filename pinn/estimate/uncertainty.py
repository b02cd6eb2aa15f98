"""What noise in the data does to a deep network's fit, to first order.

The unknowns' covariance follows from the adjoint of each, and the fields' bands from refits to
made-up noise. Both are for independent noise, to which `widening` adds what else the misfit shows.
Noise that is not stated comes from the misfit, over the degrees of freedom that the fit leaves,
which are counted by Hutchinson's (1989) estimate of a trace.
"""

import dataclasses
from collections.abc import Iterable

import numpy as np

from ..system.state import State
from .correlation import Scatter, span
from .equation import ErrorEquation
from .freedom import degrees_of_freedom
from .maps import CHUNK, DIRECTIONS, ErrorMap, unknown_changes
from .noise_floor import is_noise, spread_of
from .offsets import offsets_of
from .widening import NO_CAUSES, Causes, Series, widening

REPLICAS = 64  # refits to made-up noise, which give the fields' bands to within 10%
FOLLOWED = 0.05  # the share of a change of the data from which the fit counts as following it


@dataclasses.dataclass(frozen=True)
class Uncertainty:
    misfit: np.ndarray  # by row of the system: the noise that the misfit suggests
    noise: np.ndarray  # the same, but as stated where it is
    covariance: np.ndarray  # of the unknowns' entries, in the problem's order
    replicas: np.ndarray  # changes of the weights, whose root mean square is a standard error
    sizes: dict[str, float]  # roughly, each field's and unknown's RMS error from independent noise
    share: float  # the largest misfit, over the spread of its data
    causes: Causes  # of the widening
    freedom: np.ndarray  # the degrees of it, in the variance of each entry

    def with_changes(self, changes: Iterable[np.ndarray]) -> "Uncertainty":
        """With bands to which these changes of the weights add in quadrature."""
        # A map is the root mean square over whole batches of directions.
        replicas = np.vstack([self.replicas / len(self.replicas) ** 0.5, *changes])
        replicas = np.pad(replicas, ((0, -len(replicas) % DIRECTIONS), (0, 0)))
        return dataclasses.replace(self, replicas=replicas * len(replicas) ** 0.5)


def from_noise(
    equation: ErrorEquation, left: np.ndarray, error: float, random: np.random.Generator
) -> Uncertainty:
    """`left` is what the step leaves of the residuals, and `error` that of the fields."""
    state, fit = equation.state, equation.state.setup.data_fit
    is_observed = fit.observed[equation.rows] > 0

    def by_row(values: np.ndarray) -> np.ndarray:
        return np.bincount(equation.rows, values * is_observed, len(fit.fitted))

    def refits(noise: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Changes of the weights; the noise that each follows; by row, how much is used up."""
        size = noise[equation.rows] * equation.weights * is_observed
        changes, followed, used = [], [], np.zeros(len(noise))
        for signs in random.choice([-1.0, 1.0], (count, len(size))):
            change, after = equation.solve(signs * size)
            taken = (signs - after / np.where(size > 0, size, np.inf)) * (size > 0)
            changes.append(change)
            followed.append(taken[is_observed])
            used += by_row(signs * taken)
        return np.stack(changes), np.stack(followed), used / count

    squares = by_row((left / equation.weights) ** 2 + equation.scatter / equation.weights**2)
    rough = np.sqrt(squares / np.maximum(fit.observed, 1))
    used = refits(fit.noise_or(rough), 16)[2]
    misfit = np.sqrt(squares / np.maximum(fit.observed - used, 1))
    noise = fit.noise_or(misfit)

    size, entries = noise[equation.rows] * equation.weights * is_observed, _entries(state)
    effects = np.reshape(
        [k * equation.influence(i) * size for i, k in entries], (len(entries), len(size))
    )
    covariance = effects @ effects.T
    if (np.isnan(fit.stated) & (fit.observed > 0) & (fit.observed - used < 0.5)).any():
        covariance = covariance * np.nan  # the fit uses up every observation, so hides the noise
    changes, followed, _ = refits(noise, REPLICAS)
    sizes = _sizes(state, changes[:DIRECTIONS], np.diag(covariance))
    series, spreads = _series(equation, size)
    share = max(misfit[row] / spread for row, spread in spreads.items())
    variances = np.reshape([by_row(own**2) for own in effects], (len(effects), len(noise)))
    freedom = degrees_of_freedom(
        variances, np.where(np.isnan(fit.stated), fit.observed - used, np.inf)
    )
    found = Uncertainty(misfit, noise, covariance, changes, sizes, float(share), NO_CAUSES, freedom)

    # A penalty leaves a smooth misfit on purpose.
    is_penalised = any(group.kind == "penalty" for group in state.setup.system.groups)
    if is_penalised or not is_noise(share, error):
        return found
    if not (np.isfinite(changes).all() and (size[is_observed] > 0).all()):
        return found
    # There may be more to follow than there are replicas, and the unknowns must not be left out.
    norms = np.linalg.norm(effects, axis=1, keepdims=True) + 1e-300
    followed = np.vstack([followed / REPLICAS**0.5, effects[:, is_observed] / norms])
    return _widened(found, equation, series, left, size, followed, entries)


def _widened(
    white: Uncertainty,
    equation: ErrorEquation,
    series: list[Series],
    left: np.ndarray,
    size: np.ndarray,
    followed: np.ndarray,
    entries: list[tuple[int, float]],
) -> Uncertainty:
    """`size` is the noise in each residual, and `followed` is [change, observation]."""
    state, rows = equation.state, np.concatenate([own.rows for own in series])
    offsets, batch = offsets_of(state.setup.structure), state.validation.sample.batch
    moves, effects = [], np.zeros((len(rows), len(offsets)))
    for i, offset in enumerate(offsets):
        shifts = [0 * own for own in state.validation.residuals]
        shifts[offset.group][..., offset.row] = offset.shape(batch[offset.group].points)
        shift = equation.listed(state.validation._replace(residuals=shifts))
        move, after = equation.solve(shift * equation.weights)
        moves.append(move)
        effects[:, i] = after[rows] / size[rows]
    ends = np.cumsum([len(own.rows) for own in series])
    places = np.split(np.arange(len(rows)), ends[:-1])
    found = widening(
        state.setup.problem.domain,
        [own._replace(rows=place) for own, place in zip(series, places, strict=True)],
        left[rows] / size[rows],
        span(followed.T[np.flatnonzero(size).searchsorted(rows)], FOLLOWED),
        effects,
        [offset.name for offset in offsets],
    )
    more = [moves[i] * amount for i, amount in found.offsets.items()]
    more += [equation.solve(np.bincount(rows, own, len(size)) * size)[0] for own in found.data]
    if not more:
        return white
    moved = np.array([[k * own[i] for i, k in entries] for own in more], float)
    covariance = white.covariance + moved.T @ moved
    return dataclasses.replace(white.with_changes(more), covariance=covariance, causes=found.causes)


def _series(equation: ErrorEquation, size: np.ndarray) -> tuple[list[Series], dict[int, float]]:
    """With their places among the residuals; and by row of the system, the spread of the values."""
    state, series, spreads = equation.state, [], {}
    groups, observed = state.setup.system.groups, state.setup.data_fit.observed
    places = [(g, column) for g, group in enumerate(groups) for column in range(len(group.rows))]
    for row in np.flatnonzero(observed).tolist():
        g, column = places[row]
        points, tags, weights = state.validation.sample.batch[g]
        points, tags = points[weights > 0].astype(float), tags[weights > 0]
        is_there = tags[:, len(groups[g].rows) + column] > 0
        rows = np.flatnonzero(equation.rows == row)[is_there]
        scatter = Scatter(
            float(np.sum(equation.scatter[rows] / size[rows] ** 2)), observed[row] - len(rows)
        )
        series.append(Series(groups[g].names[0], rows, points[is_there], scatter))
        spreads[row] = spread_of(tags[is_there, column])
    return series, spreads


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
