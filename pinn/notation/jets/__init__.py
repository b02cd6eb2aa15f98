"""Two engines for the derivatives of a network with respect to its input, at one point."""

from .general import general_jet
from .taylor import fused_jet, of_point

__all__ = ["fused_jet", "general_jet", "of_point"]
