"""Confidence intervals of the unknowns."""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import ConvergenceWarning, ProblemError, warn
from ..problem.problem import Problem

FREEDOM = "degrees_of_freedom"  # in stats, by unknown


class Interval(NamedTuple):
    """The ends of a confidence interval. For an unknown array, both are arrays."""

    lower: float | np.ndarray
    upper: float | np.ndarray


def intervals(
    problem: Problem,
    values: Mapping[str, Any],
    standard_errors: Mapping[str, Any],
    estimates: Mapping[str, float],
    stats: Mapping[str, Any],
    status: str,
    level: float,
) -> dict[str, Interval]:
    """Wald's, with Student's t. Exact data leave only the numerical error, which then serves."""
    from scipy.special import stdtrit  # slow to import

    if not isinstance(level, numbers.Real) or not 0 < level < 1:
        raise ProblemError(f"level must be a probability between 0 and 1, as 0.95, not {level!r}.")
    if problem.unknowns.keys() - standard_errors.keys():
        raise ProblemError(
            "this solution has no standard errors, as after tol=None. Solve with a tol, or judge "
            "it with Solution.from_model(solution.problem, solution.network)."
        )
    if problem.unknowns and status not in ("converged", "undetermined"):
        message = f"The status is {status!r}, so these intervals may be far too narrow."
        warn(message, ConvergenceWarning)
    found = {}
    for name, unknown in problem.unknowns.items():
        value, freedom = values[name], stats.get(FREEDOM, {}).get(name, np.inf)
        size = np.abs(value) if np.ndim(value) else stats["spreads"].get(name, abs(value))
        error = np.maximum(standard_errors[name], np.nan_to_num(estimates.get(name, 0.0) * size))
        reach = stdtrit(freedom, (1 + level) / 2) * error
        reach = np.where(np.isnan(reach), np.inf, reach)  # no misfit is left to show the noise
        ends = np.clip([value - reach, value + reach], *(unknown.bounds or (-np.inf, np.inf)))
        found[name] = Interval(*(ends if np.ndim(value) else ends.tolist()))
    return found
