"""Meshes for showing a solution: a grid, cut along the boundary. The solver uses none."""

from .cutting import Cells, blocks, lattice, outline, simplices
from .sections import section

__all__ = ["Cells", "blocks", "lattice", "outline", "section", "simplices"]
