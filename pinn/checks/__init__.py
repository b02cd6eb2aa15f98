"""Checks before training. Each would sooner miss a mistake than refuse a valid problem."""

import numpy as np

from ..models.model import Model
from ..residuals.preparation import Setup
from .coefficients import check_coefficients
from .corners import check_corners
from .excess import check_excess
from .finite import check_finite, first_bad_point
from .laws import check_laws
from .materials import check_materials
from .reach import check_sites, nonlocal_error
from .shortage import check_shortage
from .smoothness import check_smoothness
from .usage import check_usage

__all__ = [
    "check_finite",
    "check_model",
    "check_problem",
    "check_smoothness",
    "first_bad_point",
    "nonlocal_error",
]


def check_problem(setup: Setup) -> None:
    """Refuse, or warn of, the mistakes that show without a network."""
    with np.errstate(all="ignore"):  # made-up fields may overflow, or leave a logarithm's domain
        check_sites(setup, setup.problem.values)
        check_usage(setup)
        check_materials(setup)
        check_excess(setup)
        check_shortage(setup)
        check_laws(setup)
        check_coefficients(setup)
        check_corners(setup)


def check_model(setup: Setup, model: Model) -> None:
    """Refuse a starting network that cannot solve the problem."""
    check_smoothness(setup, model)
