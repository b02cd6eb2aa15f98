"""The checks before training, and those that need a model."""

import numpy as np

from ...analysis import checks
from ...core.errors import ProblemError, warn
from ...spaces.model import Model
from ..setup import Setup
from .diagnosis import check_gradients
from .finite import check_finite, first_bad_point
from .quadrature import nonlocal_error
from .smoothness import check_smoothness

__all__ = [
    "check_ends",
    "check_finite",
    "check_problem",
    "check_smoothness",
    "check_start",
    "first_bad_point",
    "nonlocal_error",
]


def check_start(setup: Setup, model: Model) -> None:
    """Refuse, or warn of, what would mislead the training of this model."""
    checks.check_coefficients(setup.structure)
    check_gradients(setup, model)
    check_smoothness(setup, model)


def check_problem(setup: Setup, may_jump: bool = False) -> None:
    """Refuse, or warn of, the mistakes in a problem's statement.

    If its solution `may_jump`, `check_ends` is left until it is known not to.
    """
    structure = setup.structure
    with np.errstate(all="ignore"):  # made-up fields may overflow, or leave a logarithm's domain
        checks.check_sites(structure, setup.problem.values)
        checks.check_usage(structure)
        checks.check_materials(structure)
        checks.check_excess(structure)
        checks.check_laws(structure)
        checks.check_axis(structure)
    if not may_jump:
        check_ends(setup)


def check_ends(setup: Setup) -> None:
    """Missing conditions, and values that disagree at a corner."""
    with np.errstate(all="ignore"):
        _check_shortage(setup)
        checks.check_outlets(setup.structure)
        checks.check_corners(setup.structure)


def _check_shortage(setup: Setup) -> None:
    """A network may have the missing conditions built in."""
    held = {space.holds_conditions for space in setup.spaces}
    if "likely" in held or not (message := checks.shortage(setup.structure)):
        return
    if "maybe" not in held:
        raise ProblemError(message)
    warn(f"{message} If the network has the conditions built in, all is well.")
