"""Optimal control: a problem with costs, restated as its optimality conditions."""

from .system import optimality_system, with_exact_penalties

__all__ = ["optimality_system", "with_exact_penalties"]
