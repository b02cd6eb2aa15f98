"""Checks that need no network. Each would sooner miss a mistake than refuse a valid problem."""

from .axis import check_axis
from .coefficients import check_coefficients
from .corners import check_corners
from .excess import check_excess
from .laws import check_laws
from .materials import check_materials
from .outlets import check_outlets
from .shortage import shortage
from .sites import check_sites
from .usage import check_usage

__all__ = [
    "check_axis",
    "check_coefficients",
    "check_corners",
    "check_excess",
    "check_laws",
    "check_materials",
    "check_outlets",
    "check_sites",
    "check_usage",
    "shortage",
]
