"""The Radau IIA rule: a polynomial in time that meets the equations at the nodes of each step."""

import dataclasses
import functools

import numpy as np
from numpy.polynomial import legendre


def units(places: np.ndarray, count: int, order: int = 0) -> np.ndarray:
    """[place, unit]: a derivative of the Legendre polynomials that are orthonormal on [0, 1]."""
    series = _series(count, order)
    return np.asarray(legendre.legvander(2 * places - 1, len(series) - 1) @ series)


@functools.cache
def _series(count: int, order: int) -> np.ndarray:
    return legendre.legder(np.diag(np.sqrt(2 * np.arange(count) + 1.0)), order, 2)


def lagrange(nodes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """[place, node]: the weights that interpolate between nodes in [0, 1]."""
    return units(places, len(nodes)) @ np.linalg.inv(units(nodes, len(nodes)))


@dataclasses.dataclass(frozen=True)
class Radau:
    """On [0, 1], whose end is the last node. See Hairer and Wanner (1996)."""

    stages: int  # even, so that the eigenvalues pair up

    @functools.cached_property
    def nodes(self) -> np.ndarray:
        roots = np.sort(legendre.legroots([0] * (self.stages - 1) + [-1, 1]).real)
        return np.r_[(roots[:-1] + 1) / 2, 1]

    @functools.cached_property
    def series(self) -> np.ndarray:
        """[unit, node]: from values to the weights of `units`."""
        return np.linalg.inv(units(self.nodes, self.stages))

    @property
    def weights(self) -> np.ndarray:
        return self.series[0]

    @functools.cached_property
    def at_start(self) -> np.ndarray:
        """[node]: what extrapolates values to 0."""
        return lagrange(self.nodes, np.zeros(1))[0]

    @property
    def gap(self) -> np.ndarray:
        """[node]: values whose integral is that of a one from 0 to the first node."""
        return np.eye(self.stages)[0] * self.nodes[0] / self.weights[0]

    def integrals(self, ends: np.ndarray) -> np.ndarray:
        """[end, node]: from 0 to each end, of the polynomial through the nodes."""
        return np.array(
            [end * self.weights @ lagrange(self.nodes, end * self.nodes) for end in ends]
        )

    @functools.cached_property
    def slopes(self) -> np.ndarray:
        """[node, node]: from the changes since the start to the derivative."""
        return np.linalg.inv(self.integrals(self.nodes))

    @functools.cached_property
    def modes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In the eigenvectors of the integrals the stages decouple, and of each conjugate pair one
        will do. The eigenvalues, what takes stages to modes, and what has them as its real part.
        """
        values, vectors = np.linalg.eig(self.integrals(self.nodes))
        kept = values.imag > 0
        return values[kept], np.linalg.inv(vectors)[kept], 2 * vectors[:, kept]


radau = functools.cache(Radau)
