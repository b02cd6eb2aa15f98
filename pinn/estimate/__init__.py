"""How wrong a model is: its numerical error, and its uncertainty from noise in data."""

from .errors import CONSTANT_SPREAD, estimate_error
from .findings import TRUSTED_SHARE, Estimate
from .linearised import fresh_plan
from .moves import Moves

__all__ = [
    "CONSTANT_SPREAD",
    "TRUSTED_SHARE",
    "Estimate",
    "Moves",
    "estimate_error",
    "fresh_plan",
]
