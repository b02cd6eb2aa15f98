"""Whether experiments agree on their unknowns as closely as their noise allows."""

from collections.abc import Sequence

import numpy as np

from ..estimate.widening import FALSE_ALARMS
from ..local.regression import Regression
from ..local.uncertainty import UNTESTED, Excess, followed_by, has_noise


def disagreement(fit: Regression, excesses: Sequence[Excess]) -> Excess:
    """An F test of what the experiments would gain by unknowns of their own.

    If that is too much, the bars are widened by the ratio of Birge (1932).
    """
    from scipy.special import fdtri  # slow to import

    none = Excess(fit.errors[:0])
    if not np.isfinite(fit.sizes).all() or any(own.causes == UNTESTED for own in excesses):
        return none
    is_noisy, left = fit.sizes > 0, fit.misfits - fit.slopes @ (fit.inverse @ fit.misfits)
    slopes = np.linalg.qr(fit.slopes[is_noisy] / fit.sizes[is_noisy, None], "r")
    gain, count, freedom = 0.0, -int(np.sum(np.linalg.svdvals(slopes @ fit.errors.T) > 1e-3)), 1e9
    for i, ((plan, last, _), noise) in enumerate(zip(fit.parts, fit.noises, strict=True)):
        (rows, basis), size = followed_by(fit, i), fit.sizes[fit.rows[i]]
        count += (rank := basis.shape[1])
        if not rank or not has_noise(plan, last, list(plan.fit.columns(last.misfits, noise.found))):
            continue
        misfits, variance = left[fit.rows[i]][rows] / size[rows], 1.0
        own = np.sum((basis.T @ misfits) ** 2)
        if np.isfinite(noise.freedom).any() and len(rows) > rank:
            # The noise that was found holds the disagreement itself.
            variance = max(misfits @ misfits - own, 1e-12 * own) / (len(rows) - rank)
            freedom = min(freedom, len(rows) - rank)
        if excesses[i].causes[1]:  # correlated noise, which moves a fit further
            white = fit.inverse[:, fit.rows[i]] * size
            more = excesses[i].shares[len(excesses[i].moves) :].T
            variance *= 1 + np.sum((slopes @ more) ** 2) / np.sum((slopes @ white) ** 2)
        gain += own / variance
    if count < 1 or gain / count < fdtri(count, freedom, 1 - FALSE_ALARMS):
        return none
    message = (
        f"The experiments disagree on their unknowns by {np.sqrt(gain / count):.1f} times what "
        "their noise allows, so the standard errors are widened by as much. Check the conditions "
        "and the units of each, and fit each alone."
    )
    return Excess(fit.errors * np.sqrt(gain / count - 1), (), (message, ""))
