"""A Lobatto rule on the panels of lines: its error, and the roots of what it has sampled."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre, polynomial

from .casting import ranges

INSET = 1e-5  # of a panel: its end nodes are this far inside, since a jump may lie on the end
GRID, HALVINGS = 33, 50  # in search of a polynomial's roots
RESOLVED = 1e-2  # its highest coefficients over the others, if its roots are to mean anything


class Panels(NamedTuple):
    rows: np.ndarray  # the line of each
    starts: np.ndarray
    ends: np.ndarray
    # [panel, end]: whether nodes crowd there, as they must where a chord grows as a square root
    crowded: np.ndarray

    def at(self, rows: np.ndarray) -> "Panels":
        return Panels(*(each[rows] for each in self))

    def placed(self, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Places [panel, node] for numbers in [0, 1], and their slopes by those."""
        first, last = ((1.0 + self.crowded[:, ::-1]) * ~self.crowded).T[..., None]
        second, third = 3 - 2 * first - last, first + last - 2
        width = (self.ends - self.starts)[:, None]
        places = self.starts[:, None] + width * unit * (first + unit * (second + unit * third))
        return places, width * (first + unit * (2 * second + 3 * unit * third))

    def cut(self, which: np.ndarray, places: np.ndarray, crowded: np.ndarray | bool) -> "Panels":
        """With these panels cut at these places."""
        which = np.r_[which, np.tile(np.arange(len(self.rows)), 2)]
        flags = np.r_[np.broadcast_to(crowded, places.shape), self.crowded.T.ravel()]
        places = np.r_[places, self.starts, self.ends]
        order = np.lexsort((places, which))
        which, places, flags = which[order], places[order], flags[order]
        i = np.flatnonzero((np.diff(which) == 0) & (np.diff(places) > 0))
        return Panels(self.rows[which[i]], places[i], places[i + 1], np.c_[flags[i], flags[i + 1]])

    def divided(self, widest: float) -> "Panels":
        widths = self.ends - self.starts
        counts = np.ceil(widths / widest * (1 - 1e-9)).astype(int).clip(1)
        which, steps = ranges(counts - 1)
        return self.cut(which, self.starts[which] + (steps + 1) * (widths / counts)[which], False)


@dataclasses.dataclass(frozen=True)
class Lobatto:
    """On [0, 1]. Unlike Gauss's rule it sees the ends, so no jump hides beside them."""

    count: int

    @functools.cached_property
    def nodes(self) -> np.ndarray:
        inner = legendre.Legendre.basis(self.count - 1).deriv().roots().real
        return np.r_[INSET, (inner - inner[::-1] + 2) / 4, 1 - INSET]

    @functools.cached_property
    def _analysis(self) -> np.ndarray:
        """From values to Legendre coefficients."""
        return np.linalg.inv(legendre.legvander(2 * self.nodes - 1, self.count - 1))

    @property
    def weights(self) -> np.ndarray:
        return self._analysis[0]

    def errors(self, values: np.ndarray) -> np.ndarray:
        """Of the rule for [panel, node, column]: the highest coefficients, taken further at the
        rate at which they fall (Berntsen and Espelid, 1991).
        """
        sizes = np.abs(self._analysis[-4:] @ values)
        before, last = sizes[:, :2].sum(axis=1), sizes[:, 2:].sum(axis=1)
        return last * np.fmin(2 * last / before, 1) ** (self.count // 2 - 1)

    def scan(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the polynomials through [panel, node, level]: the panels and places of their roots,
        and [panel, 4, level] their first, last, least and greatest values.
        """
        count, width = len(levels), levels.shape[2]
        if not levels.size:
            return np.zeros(0, int), np.zeros(0), np.zeros((count, 4, width))
        values = levels.swapaxes(0, 1).reshape(self.count, -1)
        powers = np.linalg.solve(polynomial.polyvander(2 * self.nodes - 1, self.count - 1), values)
        grid = np.linspace(-1, 1, GRID)
        seen = polynomial.polyvander(grid, self.count - 1) @ powers
        # Two roots that are close lie about an extremum.
        turns = grid[np.stack([seen.argmin(axis=0), seen.argmax(axis=0)])]
        slopes, bends = polynomial.polyder(powers), polynomial.polyder(powers, 2)
        for _ in range(3):
            step = np.nan_to_num(_at(turns, slopes) / _at(turns, bends))
            turns = (turns - np.where(np.abs(step) < 2 / GRID, step, 0)).clip(-1, 1)
        least, most = extremes = _at(turns, powers)
        sizes = np.abs(self._analysis @ values)
        is_resolved = sizes[-2:].sum(axis=0) < RESOLVED * sizes[1:].sum(axis=0)
        own = np.flatnonzero((least < 0) & (most > 0) & is_resolved)
        places = np.sort(np.vstack([grid[:, None].repeat(len(own), 1), turns[:, own]]), axis=0)
        which, roots = _roots(powers[:, own], places)
        outline = np.vstack([seen[[0, -1]], extremes]).reshape(4, count, width).swapaxes(0, 1)
        return own[which] // width, (roots + 1) / 2, outline


def _at(places: np.ndarray, powers: np.ndarray) -> np.ndarray:
    return polynomial.polyval(places, powers, tensor=False)


def _roots(powers: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where polynomials [power, which] change sign between the `places` [place, which]."""
    is_on = _at(places, powers) > 0
    steps, which = np.nonzero(np.diff(is_on, axis=0))
    low, high, was = places[steps, which], places[steps + 1, which], is_on[steps, which]
    powers = powers[:, which]
    for _ in range(HALVINGS if len(which) else 0):
        stays = (_at(middle := (low + high) / 2, powers) > 0) == was
        low, high = np.where(stays, middle, low), np.where(stays, high, middle)
    return which, low
