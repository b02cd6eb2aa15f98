"""The same problems solved classically, by the method of lines."""

from .solver import reference

__all__ = ["reference"]
