"""What noise in the data does to the unknowns, to first order."""

from typing import NamedTuple

import numpy as np

from ..estimate.correlation import span
from ..estimate.noise_floor import is_noise, spread_of
from ..estimate.widening import NO_CAUSES, Causes, Series, widening
from ..results.inference import Column
from .estimate import Estimate


class Uncertainty(NamedTuple):
    moves: np.ndarray  # [error, position]: independent, and each of one standard deviation
    noise: np.ndarray  # by column
    columns: list[Column]  # of noisy data
    causes: Causes  # of any widening
    free: list[str]  # the unknowns that the data do not determine


def uncertainty_of(found: Estimate, may_widen: bool) -> Uncertainty:
    """Widened, if it may be, for noise that the misfit shows to be correlated."""
    fit, fitted, misfits = found.plan.fit, found.fitted, found.series.misfits
    inverse, suggested, noise = fitted.influence
    sizes, columns, causes = fit.by_row(noise), list(fit.columns(misfits, suggested)), NO_CAUSES
    effects, rows = (inverse * sizes).T, np.flatnonzero(sizes)
    error = max(found.figures[name] for name in found.plan.problem.columns)
    is_noisy = any(is_noise(own.misfit / spread_of(own.values), error) for own in columns)
    counts = [len(own.points) for own in columns]
    is_testable = is_noisy and np.isfinite(noise).all() and len(rows) == sum(counts)
    if may_widen and fit.size and is_testable:
        places = np.split(np.arange(len(rows)), np.cumsum(counts)[:-1])
        series = [Series(own.term, at, own.points) for own, at in zip(columns, places, strict=True)]
        followed = fitted.slopes[rows] / sizes[rows, None]
        basis = span(followed / np.linalg.norm(followed, axis=0).clip(1e-100), 1e-3)
        given = series, misfits[rows] / sizes[rows], basis
        data, _, causes = widening(found.plan.problem.domain, *given, followed[:, :0], [])
        effects = np.vstack([effects, data @ effects[rows]])
    moves = np.linalg.qr(effects, "r") if effects.size else np.zeros((0, fit.size))
    free = [name for name, places in fit.places.items() if fitted.is_free[places].any()]
    return Uncertainty(np.asarray(moves), noise, columns, causes, free)
