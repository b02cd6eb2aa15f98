"""The Radau IIA rule: a polynomial in time that meets the equations at the nodes of each step."""

import numpy as np
from numpy.polynomial import legendre

STAGES = 8  # even, so that the eigenvalues below pair up
NODES = (np.sort(legendre.legroots([0] * (STAGES - 1) + [-1, 1]).real) + 1) / 2
KNOTS = np.concatenate([[0], NODES])


def lagrange(nodes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """[place, node]: the weights that interpolate between nodes in [0, 1]."""
    at_nodes, at_places = (legendre.legvander(2 * x - 1, len(nodes) - 1) for x in (nodes, places))
    return at_places @ np.linalg.inv(at_nodes)


def _integrals(ends: np.ndarray) -> np.ndarray:
    x, weights = legendre.leggauss(STAGES)
    return np.array([end / 2 * weights @ lagrange(NODES, end * (x + 1) / 2) for end in ends])


INTEGRALS = _integrals(NODES)  # from 0 to each node, of the polynomial through the nodes

# In its eigenvectors the stages decouple. Of each conjugate pair one will do.
_values, _vectors = np.linalg.eig(INTEGRALS)
EIGENVALUES = _values[_values.imag > 0]
TO_MODES = np.linalg.inv(_vectors)[_values.imag > 0]
FROM_MODES = 2 * _vectors[:, _values.imag > 0]

# The equations are checked at the start of a step, and in the widest gap between its nodes.
CHECKS = np.array([0, NODES[STAGES // 2 - 1 : STAGES // 2 + 1].mean()])
CHECK_VALUES, CHECK_INTEGRALS = lagrange(NODES, CHECKS), _integrals(CHECKS)
