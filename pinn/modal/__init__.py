"""Eigenvalue problems, on the cells and rows of local networks."""
