"""When a fit has reached the noise in its data, so that a smaller error would not improve it."""

from collections.abc import Mapping

import numpy as np

BELOW = 0.5  # of a standard error: a numerical error that adds an eighth to it
NEGLIGIBLE = 1e-3  # the same, for one that is not worth lowering even if that is easy
SETTLED = 0.03  # the relative error beyond which linearised error bars mean little


def spread_of(values: np.ndarray) -> float:
    """What a misfit is measured against."""
    return float(values.std() or np.abs(values).max() or np.inf)


def is_noise(share: float, error: float) -> bool:
    """Whether a misfit of this share of the spread is more than the fields' error makes."""
    return share > 3 * error


def is_below(
    errors: Mapping[str, float],
    spreads: Mapping[str, float],
    allowed: Mapping[str, float],
    tol: float,
) -> bool:
    """Whether each error meets `tol`, or is small and under what the noise allows."""
    return all(
        error <= tol * spreads[name] or error < min(allowed.get(name, 0), SETTLED * spreads[name])
        for name, error in errors.items()
    )
