"""Pictures of solutions. This imports Matplotlib, so it is imported on first use."""

from .fields import plot_fields
from .history import plot_history

__all__ = ["plot_fields", "plot_history"]
