"""Checks before training. Each would sooner miss a mistake than refuse a valid problem."""

from ..model import Model
from ..preparation import Setup
from .finite import check_finite, first_bad_point
from .smoothness import check_smoothness
from .usage import check_usage

__all__ = ["check_finite", "check_model", "check_problem", "check_smoothness", "first_bad_point"]


def check_problem(setup: Setup) -> None:
    """Refuse, or warn of, the mistakes that show without a network."""
    check_usage(setup)


def check_model(setup: Setup, model: Model) -> None:
    """Refuse a starting network that cannot solve the problem."""
    check_smoothness(setup, model)
