"""How random functions, their members and a learned operator are stored."""

import numpy as np

from ...core.trainable import pack
from ...operators.inputs import Expansion, Inputs
from ...operators.operator import Operator, Trials
from ...operators.regression import Regression
from ...problem.random_functions import MOST_WAVES, Process
from ...problem.waves import AtPoint, Waves
from ...results.result import Result
from ...spaces.local import mosaics
from .codec import Form, attributes, require

MOST_ENTRIES = 2**26  # of the table of a process


def check(solution: Result) -> None:
    """That its operator fits the rest, by using it once."""
    operator, functions = solution._operator, solution.problem.functions
    if operator is None and not functions:
        return
    shape = require(operator, Operator).rows[2].stop, len(pack(solution.network)[0])
    is_local = len(mosaics(solution.network)) == len(solution.network.branches)
    if (
        list(operator.expansions) != list(functions)
        or operator.trunk.shape != shape
        or not is_local
    ):
        raise ValueError("its operator does not fit its model")
    inputs = Inputs(functions, operator.expansions)
    member = inputs.functions(inputs.draw(1, np.random.default_rng(0)))
    operator.factors(expanded := inputs.expanded(member)[0])
    operator.error_factors(expanded)


def _waves(
    of: tuple[str, ...], origins: np.ndarray, steps: np.ndarray, weights: np.ndarray
) -> Waves:
    most = 2 * MOST_WAVES[len(of)] + 1
    is_odd = weights.ndim == len(of) and all(count % 2 and count <= most for count in weights.shape)
    if not is_odd or not origins.shape == steps.shape == (len(of),):
        raise ValueError("the waves of a function do not fit its coordinates")
    return Waves(of, origins, steps, weights)


def _process(
    mean: Waves, amplitudes: np.ndarray, minimum: float | None, sensors: np.ndarray
) -> Process:
    is_alike = amplitudes.shape == require(mean, Waves).weights.shape
    if (
        not is_alike
        or sensors.shape[1:] != (len(mean.of),)
        or len(sensors) * amplitudes.size > MOST_ENTRIES
    ):
        raise ValueError("the parts of a random function do not fit each other")
    return Process(mean, amplitudes, minimum, sensors)


_OPERATOR = attributes("expansions", "trunk", "regression", "trials", "checked", "curvature")
_REGRESSION = attributes("network", "affine", "metric", "kernel", "centres", "weights")
FORMS = [
    Form("sum of waves", Waves, attributes("of", "origins", "steps", "weights"), _waves),
    Form("at point", AtPoint, attributes("of", "function"), AtPoint),
    Form("process", Process, attributes("mean", "amplitudes", "minimum", "sensors"), _process),
    Form(
        "function modes", Expansion, attributes("centre", "modes", "deviations", "size"), Expansion
    ),
    Form("regression", Regression, _REGRESSION, Regression),
    Form("trials", Trials, attributes("positions", "errors", "power"), Trials),
    Form("operator", Operator, _OPERATOR, Operator),
]
