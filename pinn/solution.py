"""What `solve` returns."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from .model import Model
from .problem import Problem


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """Fields that can be evaluated anywhere in the domain, with a verdict on them.

    network: the trained Equinox module, from `problem.inputs` to `problem.outputs`.
    status, message: why the solve ended, in a word and in full.
    error_estimates: for each field and unknown, its estimated RMS error over its spread.
    undetermined: for each field that the problem does not fix, what is left free.
    history: columns `step`, `time`, `loss`, `error_estimate`, and each term's share of the loss.
    stats: steps, sizes, the jet engine, and compile and run time apart.
    """

    problem: Problem
    network: Model
    status: str
    message: str
    error_estimates: dict[str, float]
    undetermined: dict[str, str]
    history: dict[str, np.ndarray]
    stats: dict[str, Any]
    # From points [n, input] to the estimated error [n, output], in the fields' own units.
    _error_map: Callable[[np.ndarray], np.ndarray] | None = None

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    @property
    def error_estimate(self) -> float:
        """The worst of `error_estimates`; NaN if there are none, as after `tol=None`."""
        return max(self.error_estimates.values(), default=float("nan"))

    @property
    def parameters(self) -> dict[str, Any]:
        """Every parameter by name, with the unknowns at their inferred values."""
        values = self.problem.values | self.network.parameters
        return {name: np.array(v) if np.ndim(v) else float(v) for name, v in values.items()}
