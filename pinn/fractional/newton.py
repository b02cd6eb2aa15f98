"""Newton's method for a dense system, keeping its factors for as long as they serve."""

import contextlib
import warnings
from collections.abc import Callable
from typing import Protocol

import numpy as np
import scipy.linalg

from ..core import clock
from ..core.threads import all_threads
from ..local.limits import Unsettled

SETTLED, ROUNDING = 1e-11, 1e-7  # a step's size: one that ends it, and one that may be noise
MOST_STEPS, LEAST_DAMPING = 60, 1e-4
LARGE = 1000  # rows, from which threads pay


class System(Protocol):
    def residual(self, unknowns: np.ndarray) -> np.ndarray: ...

    def jacobian(self) -> np.ndarray:
        """Where the residual was last taken."""

    def measure(self, unknowns: np.ndarray, step: np.ndarray) -> Callable[[np.ndarray], float]:
        """The relative size of any change, near this step."""


def newton(system: System, unknowns: np.ndarray) -> np.ndarray:
    """A step is damped until the next one is smaller (Deuflhard, 2004).

    The residual is last taken at the answer. Raises `Unsettled`.
    """
    residual, solve = system.residual(unknowns), None
    for count in range(MOST_STEPS):
        clock.check()
        is_fresh, solve = solve is None, solve or _factors(system.jacobian())
        if not np.isfinite(step := -solve(residual)).all():
            raise Unsettled("a term is not finite there, or does not determine its field")
        size, damping = system.measure(unknowns, step), 1.0
        if count and size(step) < SETTLED:
            return unknowns
        while True:
            residual = system.residual(trial := unknowns + damping * step)
            ratio = size(solve(residual)) / max(size(step), SETTLED)
            if ratio < 1 - damping / 4:
                unknowns, solve = trial, solve if ratio < 0.1 else None
                break
            if size(step) < ROUNDING and np.isfinite(ratio):
                return trial
            if not is_fresh:
                residual, solve = system.residual(unknowns), None
                break
            if (damping := damping / 2) < LEAST_DAMPING:
                raise Unsettled("Newton's method fails")
    raise Unsettled("Newton's method does not settle")


def _factors(matrix: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    sizes = np.maximum(matrix.max(axis=1), -matrix.min(axis=1))
    matrix /= sizes[:, None]
    threads = all_threads() if len(matrix) > LARGE else contextlib.nullcontext()
    with threads, warnings.catch_warnings(action="ignore", category=scipy.linalg.LinAlgWarning):
        factors = scipy.linalg.lu_factor(matrix, overwrite_a=True, check_finite=False)
    return lambda rows: scipy.linalg.lu_solve(factors, rows / sizes, check_finite=False)
