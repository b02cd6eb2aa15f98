"""How well a variance is known, when the noise was estimated from the misfit."""

import numpy as np


@np.errstate(all="ignore")
def degrees_of_freedom(variances: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Of each sum of `variances` [sum, column], from the `freedom` of each column's noise, by the
    formula of Welch and Satterthwaite.
    """
    shares = np.nan_to_num(variances / variances.sum(axis=1, keepdims=True))
    return np.asarray(1 / (shares**2 / freedom.clip(0.5)).sum(axis=1))
