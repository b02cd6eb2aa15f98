"""Saved solutions and checkpoints. A file holds data alone: it can name no code to run."""

from .container import check_path
from .solutions import read, save

__all__ = ["check_path", "read", "save"]
