"""A problem with costs or energies, restated as the conditions that make them stationary."""

from .system import optimality_system, with_exact_penalties

__all__ = ["optimality_system", "with_exact_penalties"]
