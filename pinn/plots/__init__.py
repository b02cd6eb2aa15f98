"""Pictures of a solution. Importing this imports Matplotlib, so it is done on first use."""

from .canvas import check_path
from .fields import plot_fields
from .history import plot_history

__all__ = ["check_path", "plot_fields", "plot_history"]
