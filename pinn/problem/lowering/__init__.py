"""From a stated problem to groups of residuals, each a function of a point and a jet."""

from .layout import Layout
from .scope import Scope, blame
from .selection import Selection
from .system import Group, System, lower

__all__ = ["Group", "Layout", "Scope", "Selection", "System", "blame", "lower"]
