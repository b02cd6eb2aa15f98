"""Whether a fit in time has ended in a local minimum, of which a long history has many."""

import functools
from statistics import NormalDist

import numpy as np

from ..estimate.noise_floor import spread_of
from ..geometry import Domain
from ..results.inference import GROSS_MISFIT, Column, is_systematic, likeness
from .limits import Unsuited
from .passes import Pass
from .plan import Plan

FAR = 2.0  # times the noise
NOTHING = 0.8  # of the data's spread: a misfit that is left when next to nothing is explained
EVIDENCE = 25.0  # in the log likelihood, over a constant: what a wrong fit may gain by chance


def require_explained(plan: Plan, last: Pass, tol: float) -> None:
    """Of the data, as far as the error of the fields lets that be seen."""
    least = 10 * max(tol, last.estimate.worst)
    for column in plan.fit.columns(last.misfits, plan.fit.noise(last.misfits)[0]):
        share = column.misfit / spread_of(column.values)
        if share > least and not _is_noise(plan.problem.domain, column, share, len(last.responses)):
            raise missed(column.term, share)


def missed(term: str, share: float) -> Unsuited:
    return Unsuited(
        f"the best fit that they find misses {term} by {share:.1%} of its spread, which does not "
        "look like noise"
    )


def _is_noise(domain: Domain, column: Column, share: float, fitted: int) -> bool:
    """`share` is the misfit over the spread, and `fitted` counts the numbers that were free."""
    _, points, _, residuals, misfit, noise = column
    is_smooth = functools.partial(is_systematic, domain, points, residuals, share)
    if np.isnan(noise):
        is_chance = share > NOTHING or (fitted - len(points)) * np.log(share) < EVIDENCE
        if share > GROSS_MISFIT and (is_chance or is_smooth()):
            return False
        # Noise differs between neighbours, and is not confined to a stretch of the time.
        rough = misfit * np.sqrt(max(1 - likeness(domain, points, residuals), 0))
        noise = min(rough, np.median(np.abs(residuals)) / NormalDist().inv_cdf(0.75))
    return misfit < FAR * noise or share < GROSS_MISFIT and not is_smooth()
