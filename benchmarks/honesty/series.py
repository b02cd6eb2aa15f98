"""Piecewise Chebyshev series: integrals and trajectories to rounding, as functions for JAX."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from numpy.polynomial import chebyshev
from scipy.integrate import solve_ivp


@dataclasses.dataclass
class Series:
    edges: np.ndarray
    coefficients: np.ndarray  # by degree and panel

    @classmethod
    def fit(cls, function, edges, degree=15):
        """No node is on an edge, so the function may jump there."""
        nodes = chebyshev.chebpts1(degree + 1)
        points = edges[:-1] + np.diff(edges) * (1 + nodes[:, None]) / 2
        values = np.broadcast_to(function(points.ravel()), points.size).reshape(points.shape)
        return cls(edges, chebyshev.chebfit(nodes, values, degree))

    def integral(self):
        """From the first edge."""
        coefficients = chebyshev.chebint(self.coefficients, lbnd=-1) * np.diff(self.edges) / 2
        coefficients[0, 1:] += np.cumsum(coefficients.sum(axis=0))[:-1]
        return Series(self.edges, coefficients)

    @property
    def last(self):
        return self.coefficients[:, -1].sum()

    def __call__(self, x):
        lib = np if isinstance(x, np.ndarray) else jnp
        edges = lib.asarray(self.edges)
        panel = lib.searchsorted(edges[1:-1], x)
        s = 2 * (x - edges[panel]) / (edges[panel + 1] - edges[panel]) - 1
        first, *rest = lib.asarray(self.coefficients)[:, panel]
        b1 = b2 = 0.0
        for coefficient in reversed(rest):  # Clenshaw's recurrence
            b1, b2 = coefficient + 2 * s * b1 - b2, b1
        return first + s * b1 - b2


def trajectory(rates, start):
    """Each component of y' = rates(s, y) for s from 0 to 1, by SciPy, whose steps are septics."""
    found = solve_ivp(rates, (0, 1), start, "DOP853", rtol=1e-13, atol=1e-14, dense_output=True)
    return [Series.fit(lambda s, i=i: found.sol(s)[i], found.t, 7) for i in range(len(start))]
