"""What must be added to the error bars of independent noise, where the misfit shows more.

Correlated noise adds what its sandwich covariance has over that of white noise. A condition is
tested by the score of its offset (Rao, 1948), under the noise that is found with that offset free.
If the data reject it, the bars take in the move that freeing it would make, and the standard error
of that move. The fit itself stays the one that was asked for.

Everything here is linear algebra on the observations, each divided by its noise.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..geometry import Domain
from .correlation import LEAST_FREEDOM, NO_SCATTER, Noise, Scatter, fit_noise, span

FALSE_ALARMS = 0.01  # the chance that any of a problem's right conditions is rejected
RIVAL = 6.0  # in the squared score: a condition this near the best may as well be the wrong one
FELT = 0.3  # the least effect on the misfit of an offset; with less, the unknowns make up for it

Causes = tuple[str, str]  # what is said of the conditions and of the noise; either may be empty
NO_CAUSES = "", ""


class Series(NamedTuple):
    """One observed quantity."""

    term: str
    rows: np.ndarray  # its places among the observations
    points: np.ndarray
    scatter: Scatter = NO_SCATTER


class Widening(NamedTuple):
    """Each row of `data` and each offset is an independent error, of one standard deviation."""

    data: np.ndarray  # [error, observation]
    offsets: dict[int, float]
    causes: Causes


def widening(
    domain: Domain,
    series: Sequence[Series],
    misfit: np.ndarray,
    basis: np.ndarray,
    effects: np.ndarray,
    names: Sequence[str],
) -> Widening:
    """The orthonormal columns of `basis` are the changes of the data that the fit can follow.

    `effects` is [observation, offset], on the misfit, and `names` are those of their conditions.
    """
    misfit, effects = (each - basis @ (basis.T @ each) for each in (misfit, effects))
    freedom = len(misfit) - basis.shape[1]

    def noises(freed: list[int]) -> list[Noise]:
        whole = np.hstack([basis, span(effects[:, freed])])
        return [
            fit_noise(domain, s.points, misfit[s.rows], span(whole[s.rows]), s.scatter)
            for s in series
        ]

    def covariance(found: list[Noise], vectors: np.ndarray) -> np.ndarray:
        pairs = zip(found, series, strict=True)
        return np.sum([noise.covariance(vectors[own.rows]) for noise, own in pairs], axis=0)

    freed = _rejected(misfit, effects, names, freedom, None)[0]
    found = noises(freed)
    is_correlated = any(noise.bins is not None for noise in found)
    under = (lambda vectors: covariance(found, vectors)) if is_correlated else None
    kept, offsets = _rejected(misfit, effects, names, freedom, under)
    if freed and not kept:
        found = noises([])

    # Where the noise is white, the bars allow for it already.
    found = [Noise(1.0) if noise.bins is None else noise for noise in found]
    values, modes = np.linalg.eigh(covariance(found, basis) - np.eye(basis.shape[1]))
    data = (basis @ (modes * np.sqrt(values.clip(0)))[:, values > 1e-3]).T
    # What freeing a condition leaves of clean data is smooth too, but next to nothing.
    correlated = [
        own.term
        for own, noise in zip(series, found, strict=True)
        if noise.bins is not None
        and noise.white + noise.between.max() > 0.04 * np.mean(misfit[own.rows] ** 2)
    ]
    return Widening(data, offsets, _causes(correlated, [names[i] for i in offsets], len(kept)))


def _rejected(
    misfit: np.ndarray,
    effects: np.ndarray,
    names: Sequence[str],
    freedom: int,
    covariance: Callable[[np.ndarray], np.ndarray] | None,
) -> tuple[list[int], dict[int, float]]:
    """Frees the worst offset for as long as one is significant; with no covariance, in white noise.

    Returns those, and the size to allow for each of them and of their rivals.
    """
    from scipy.special import stdtrit  # slow to import

    freed, sizes, first, whole = list[int](), dict[int, float](), misfit, effects
    while (freedom := freedom - 1) >= LEAST_FREEDOM / 2:
        squares = (effects**2).sum(axis=0)
        felt = np.flatnonzero(squares > np.maximum(FELT**2, 1e-6 * (whole**2).sum(axis=0)))
        # Where next to nothing is left, that is the fit's curvature and no second condition.
        if not len(felt) or misfit @ misfit < 1e-3 * (first @ first):
            break
        readings = effects[:, felt] / squares[felt]
        offsets = misfit @ readings
        gains, total = offsets**2 * squares[felt], misfit @ misfit
        if covariance:
            variances = np.diag(covariance(readings))
        else:
            variances = (total - gains).clip(1e-12 * total + 1e-300) / freedom / squares[felt]
        scores = offsets**2 / variances
        if not scores.max() > stdtrit(freedom, FALSE_ALARMS / 2 / len(felt)) ** 2:
            break
        best = gains.argmax() if not covariance else scores.argmax()
        rivals = (gains[best] - gains) * scores[best] <= RIVAL * gains[best]
        # Each condition counts once, with the best of its offsets.
        ranked = sorted(np.flatnonzero(rivals), key=lambda i: (i == best, gains[i]))
        for i in {names[felt[i]]: i for i in ranked}.values():
            sizes.setdefault(int(felt[i]), float(np.sqrt(offsets[i] ** 2 + variances[i])))
        freed.append(int(felt[best]))
        unit = span(effects[:, freed[-1:]])
        misfit, effects = (each - unit @ (unit.T @ each) for each in (misfit, effects))
    if len(freed) > 1:  # offsets that partly cancel are larger together than one by one
        readings = np.linalg.pinv(whole[:, freed])
        for k, offset in zip(freed, readings @ first, strict=True):
            sizes[k] = max(sizes[k], abs(float(offset)))
    return freed, sizes


def _causes(terms: list[str], conditions: list[str], count: int) -> Causes:
    """`count` of the conditions are off."""
    conditions = list(dict.fromkeys(conditions))
    listed = (" or " if len(conditions) > count else " and ").join(conditions)
    return (
        f"The data disagree with the condition {listed}, so the standard errors are widened by "
        "what freeing it would change. Check its value, or make that an Unknown." * bool(listed),
        f"The misfit of {' and '.join(dict.fromkeys(terms))} is correlated between neighbouring "
        "values, so the standard errors are widened for correlated noise. A term that the "
        "equations lack can look the same." * bool(terms),
    )
