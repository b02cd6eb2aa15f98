"""The optimisers, each run in rounds between which the solver looks at its progress."""

from .base import Limit, Optimizer, Round
from .gauss_newton import GaussNewton
from .gradient import LBFGS, SSBroyden
from .stage import Stage, stages_of

__all__ = [
    "LBFGS",
    "GaussNewton",
    "Limit",
    "Optimizer",
    "Round",
    "SSBroyden",
    "Stage",
    "stages_of",
]
