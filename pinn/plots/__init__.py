"""Pictures of domains and solutions. This imports Matplotlib, so it is imported on first use."""

from .canvas import check_path
from .domains import plot_domain
from .fields import plot_fields
from .history import plot_history

__all__ = ["check_path", "plot_domain", "plot_fields", "plot_history"]
