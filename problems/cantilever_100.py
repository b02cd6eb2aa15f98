"""The cantilever, a hundred times as long as it is deep."""

from problems import cantilever

problem, tol = cantilever.beam(0.01), 1e-5


def reference(x, y, count=48):
    return cantilever.reference(x, y, 0.01, count)
