"""Seeded problems with known answers, on which the solver's estimates and error bars are judged.

A kind is a function from a random generator to a `Case`. Build and use cases under
`jax.enable_x64`.
"""

import numpy as np

from . import lines, mechanics, odes, potentials, transients, transport

TOPICS = (potentials, transport, lines, mechanics, odes, transients)
KINDS = [kind for topic in TOPICS for kind in topic.KINDS]


def kind_of(seed):
    """Seeds take the kinds in turn, so that any run of them is evenly mixed."""
    return KINDS[seed % len(KINDS)]


def draw(seed):
    """The case of a seed, its tolerance, and a random point of its domain."""
    random = np.random.default_rng(seed)
    tol = 10.0 ** -random.integers(2, 7)
    case = kind_of(seed)(random)
    return case, float(tol), case.random_point(random)
