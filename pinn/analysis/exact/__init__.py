"""`Dirichlet(..., exact=True)`: the field is lift + gate × network, and the gate is zero there."""

from .construction import exact_formulas

__all__ = ["exact_formulas"]
