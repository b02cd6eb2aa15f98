"""How wrong a model is: its numerical error, and its uncertainty from noise in data."""

from .equation import ErrorEquation
from .errors import estimate_error
from .findings import TRUSTED_SHARE, Estimate
from .maps import ErrorMap, WindowedMap

__all__ = [
    "TRUSTED_SHARE",
    "ErrorEquation",
    "ErrorMap",
    "Estimate",
    "WindowedMap",
    "estimate_error",
]
