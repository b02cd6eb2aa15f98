"""How well a variance is known, when the noise was estimated from the misfit."""

import numpy as np

QUANTILE = 0.975  # of Student's t, at which it is matched to a larger variance


@np.errstate(all="ignore")
def degrees_of_freedom(variances: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Of each sum of `variances` [sum, column], from the `freedom` of each column's noise.

    That is the formula of Welch and Satterthwaite. But a column whose noise seems small by chance
    also gets more weight, so the sum is too small by Meier's (1953) factor. The count is lowered
    until t makes up for that.
    """
    shares = np.nan_to_num(variances / variances.sum(axis=1, keepdims=True))
    counts = np.asarray(1 / (shares**2 / freedom.clip(0.5)).sum(axis=1))
    # A weight is one over a mean square, whose expected value has two degrees fewer.
    excess = 4 * (shares * (1 - shares) / (freedom - 2).clip(1)).sum(axis=1)
    if not (is_mixed := excess > 1e-9).any():
        return counts
    from scipy.special import stdtridf, stdtrit  # slow to import

    wider = stdtrit(counts, QUANTILE) * np.sqrt(1 + excess)
    return np.where(is_mixed, stdtridf(QUANTILE, wider), counts)
