"""Bases in space, each with the points at which equations are collocated."""

import abc
import dataclasses
from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre

from ..geometry.rules import gauss

GAUSS = 10  # collocation points in each element


class Grid(abc.ABC):
    """A state is one vector: the coefficients of the first output, then those of the next."""

    @property
    @abc.abstractmethod
    def sizes(self) -> list[int]:
        """How many coefficients each output has."""

    @abc.abstractmethod
    def rule(self, fineness: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Points, and weights that sum to one. The coarsest are the collocation points."""

    @abc.abstractmethod
    def basis(self, output: int, x: np.ndarray, order: int = 0) -> np.ndarray:
        """[point, coefficient]: a derivative of the functions that make up an output."""

    @property
    def slices(self) -> list[slice]:
        ends = np.cumsum(self.sizes)
        return [slice(end - size, end) for size, end in zip(self.sizes, ends, strict=True)]

    def matrix(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        """[point, output, state]"""
        matrix = np.zeros((len(x), len(self.sizes), sum(self.sizes)))
        for output, own in enumerate(self.slices):
            matrix[:, output, own] = self.basis(output, x, order)
        return matrix

    def fit(self, x: np.ndarray, values: np.ndarray) -> np.ndarray:
        """From [point, level, output] to [level, state], by least squares."""
        outputs = range(len(self.sizes))
        return np.vstack([np.linalg.lstsq(self.basis(i, x), values[..., i])[0] for i in outputs]).T


@dataclasses.dataclass(frozen=True)
class NoSpace(Grid):
    """For ordinary differential equations."""

    outputs: int

    @property
    def sizes(self) -> list[int]:
        return [1] * self.outputs

    def rule(self, fineness: int = 1) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(1), np.ones(1)

    def basis(self, output: int, x: np.ndarray, order: int = 0) -> np.ndarray:
        return np.ones((len(x), 1))

    def __str__(self) -> str:
        return ""


@dataclasses.dataclass(frozen=True)
class Fourier(Grid):
    lower: float
    upper: float
    modes: int
    outputs: int

    @property
    def sizes(self) -> list[int]:
        return [2 * self.modes + 1] * self.outputs

    def rule(self, fineness: int = 1) -> tuple[np.ndarray, np.ndarray]:
        count = fineness * self.sizes[0]
        unit = (np.arange(count) + 0.5) / count
        return self.lower + unit * (self.upper - self.lower), np.full(count, 1 / count)

    def basis(self, output: int, x: np.ndarray, order: int = 0) -> np.ndarray:
        k = 2j * np.pi * np.arange(self.modes + 1) / (self.upper - self.lower)
        waves = k**order * np.exp(np.outer(x - self.lower, k))
        return np.hstack([waves.real, waves.imag[:, 1:]])

    def tail(self, states: np.ndarray, spread: np.ndarray) -> float:
        """The norm of the highest modes in states [time, state], over the outputs' spread."""
        number = np.concatenate([np.arange(self.modes + 1), np.arange(1, self.modes + 1)])
        high = states.reshape(len(states), self.outputs, -1)[..., number > 0.85 * self.modes]
        return float((np.sqrt(((high / spread[:, None]) ** 2).sum(axis=(0, 2)))).max())

    def __str__(self) -> str:
        return f"Fourier collocation at {self.sizes[0]} points"


@dataclasses.dataclass(frozen=True, eq=False)
class Elements(Grid):
    """Splines, collocated at the Gauss points of each element.

    An output of order r in space has r - 1 continuous derivatives, which leaves it r more
    coefficients than there are points: one for each boundary condition, at whichever end.
    """

    edges: np.ndarray
    orders: tuple[int, ...]
    periodic: tuple[bool, ...]

    @property
    def sizes(self) -> list[int]:
        points = GAUSS * (len(self.edges) - 1)
        return [points + r * (not p) for r, p in zip(self.orders, self.periodic, strict=True)]

    def rule(self, fineness: int = 1) -> tuple[np.ndarray, np.ndarray]:
        return _gauss(self.edges, fineness * GAUSS)

    def basis(self, output: int, x: np.ndarray, order: int = 0) -> np.ndarray:
        edges, extra = self.edges, self.orders[output]
        before, after = edges[0], edges[-1]
        if self.periodic[output]:
            before, after = before - (edges[-1] - edges[-2]), after + (edges[1] - edges[0])
        knots = np.concatenate([[before] * extra, np.repeat(edges, GAUSS), [after] * extra])
        # Where periodic, the last splines are the first ones again.
        count = len(knots) - GAUSS - extra
        unit = np.eye(size := self.sizes[output])[np.arange(count) % size]
        from scipy.interpolate import BSpline  # slow to import, and seldom needed

        return BSpline(knots, unit, GAUSS + extra - 1)(x, order)

    def __str__(self) -> str:
        return f"spline collocation at {GAUSS} Gauss points in {len(self.edges) - 1} elements"


def graded(edges: np.ndarray, fields: Callable[[np.ndarray], np.ndarray], count: int) -> np.ndarray:
    """The edges of `count` elements that share out the error equally, after de Boor.

    fields: from x to [time, x, output], in units of the outputs' spread; smooth between `edges`.
    """
    nodes, weights = legendre.leggauss(2 * GAUSS)
    values = fields(_gauss(edges, 2 * GAUSS)[0])
    values = values.reshape(len(values), len(edges) - 1, len(nodes), -1)
    high = legendre.legvander(nodes, GAUSS)[:, -2:] * weights[:, None]
    tails = np.sqrt((np.einsum("teno,nk->teok", values, high) ** 2).sum(axis=(0, 2, 3)))
    shares = (tails + 1e-14) ** (1 / GAUSS)
    shares = shares / shares.sum() + 0.15 * np.diff(edges) / np.ptp(edges)  # leave no part bare
    total = np.concatenate([[0], np.cumsum(shares)])
    return np.interp(np.linspace(0, total[-1], count + 1), total, edges)


def _gauss(edges: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    (nodes, weights), widths = gauss(count), np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * nodes).ravel(), (widths * weights / np.ptp(edges)).ravel()
