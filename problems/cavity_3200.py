"""The cavity under a rigid lid, at Reynolds number 3,200."""

from problems import cavity_400

problem, tol = cavity_400.cavity(3200), 1e-3


def reference(x, y, refinement=1):
    return cavity_400.reference(x, y, refinement, reynolds=3200)
