"""The cantilever, a hundred times as long as it is deep."""

from problems import cantilever

problem, tol = cantilever.beam(0.01), 1e-5


def reference(x, y, refinement=1):
    return cantilever.reference(x, y, refinement, depth=0.01)
