"""Quadrature over a set that is known by its chords, one axis within another."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .casting import ranges

ROUNDS = 30  # of halving
DEGREES, MOST_MOMENTS = 32, 512  # of the polynomials that a compressed rule integrates


class Fineness(NamedTuple):
    order: int  # of the Gauss rule on a panel
    panels: int  # across the whole, at least
    breaks: int  # heeded along one line, at most
    splits: int  # of panels along one line, on average, at most
    tolerance: float


FINE = {1: Fineness(8, 256, 0, 0, 0), 2: Fineness(8, 32, 4096, 400, 1e-10)}
FINE[3] = Fineness(6, 8, 64, 24, 1e-6)

Breaks = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]  # lines, axis → rows, places
Chords = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]  # → rows, starts, ends


def between(rows: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, starts and ends of the intervals into which the places cut each row's line."""
    order = np.lexsort((places, rows))
    rows, places = rows[order], places[order]
    kept = np.flatnonzero((rows[1:] == rows[:-1]) & (places[1:] > places[:-1]))
    return rows[kept], places[kept], places[kept + 1]


@functools.cache
def gauss(order: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def composite(order: int, panels: int) -> tuple[np.ndarray, np.ndarray]:
    """The same, on equal panels."""
    nodes, weights = gauss(order)
    return ((np.arange(panels)[:, None] + nodes) / panels).ravel(), np.tile(
        weights / panels, panels
    )


class _Fibres(NamedTuple):
    rows: np.ndarray  # of the lines from which they came
    points: np.ndarray
    weights: np.ndarray  # across the fibre
    starts: np.ndarray
    ends: np.ndarray


@dataclasses.dataclass(frozen=True)
class Nested:
    """Chords lie along the last axis. Along each other one, panels end at its `breaks` and are
    halved where the measure of the cross-sections is not smooth.
    """

    axes: tuple[int, ...]
    lengths: np.ndarray  # by axis
    breaks: Breaks
    chords: Chords
    fineness: Fineness
    is_curved: bool

    def rule(self, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Nodes and weights. The origins give the entries that no axis sets."""
        _, points, across, starts, ends = self._fibres(origins, 0)
        axis, (nodes, weights) = self.axes[-1], gauss(self.fineness.order)
        fibre, start, width = self._panels(ends - starts, axis, 1)
        length = (ends - starts)[fibre, None]
        points = points[fibre].repeat(len(nodes), axis=0)
        unit = start[:, None] + width[:, None] * nodes
        points[:, axis] = (starts[fibre, None] + length * unit).ravel()
        return points, ((across[fibre] * width)[:, None] * length * weights).ravel()

    def _panels(self, widths: np.ndarray, axis: int, least: int) -> tuple[np.ndarray, ...]:
        """Each panel's interval, and its start and width as shares of that."""
        counts = np.ceil(widths / self.lengths[axis] * self.fineness.panels).astype(int).clip(least)
        interval, step = ranges(counts)
        return interval, step / counts[interval], 1 / counts[interval]

    def _fibres(self, lines: np.ndarray, level: int) -> _Fibres:
        if level == len(self.axes) - 1:
            rows, starts, ends = self.chords(lines)
            return _Fibres(rows, lines[rows], np.ones(len(rows)), starts, ends)
        axis, order = self.axes[level], self.fineness.order
        rows, starts, ends = _thinned(*between(*self.breaks(lines, axis)), self.fineness.breaks)
        interval, start, width = self._panels(ends - starts, axis, 1)
        nodes, weights = gauss(order)
        # These give a panel's two highest Legendre coefficients, which are small if it is smooth.
        roughness = np.polynomial.legendre.legvander(2 * nodes - 1, order - 1)[:, -2:]
        found, budget, limit = [], self.fineness.splits * len(lines), None
        for remaining in range(ROUNDS, -1, -1):
            unit, stretch = start[:, None] + width[:, None] * nodes, 1.0
            if self.is_curved:  # a chord of a ball grows as the root of the distance from a break
                unit, stretch = np.sin(np.pi / 2 * unit) ** 2, np.pi / 2 * np.sin(np.pi * unit)
            length = (ends - starts)[interval, None]
            points = lines[rows[interval]].repeat(order, axis=0)
            points[:, axis] = (starts[interval, None] + length * unit).ravel()
            shares = (length * width[:, None] * weights * stretch).ravel()
            inner = self._fibres(points, level + 1)
            inner = inner._replace(weights=inner.weights * shares[inner.rows])
            parts = np.bincount(
                inner.rows, inner.weights * (inner.ends - inner.starts), len(points)
            )
            errors = np.abs(parts.reshape(-1, order) @ roughness).sum(axis=1)
            limit = self.fineness.tolerance * parts.sum() / len(lines) if limit is None else limit
            # A third of what is left, so that the worst panels can be halved again and again.
            worst = np.argsort(-errors)[: budget // 3 if remaining else 0]
            split = np.isin(np.arange(len(errors)), worst) & (errors > limit)
            panel = inner.rows // order
            inner = inner._replace(rows=rows[interval[panel]])
            found.append([array[~split[panel]] for array in inner])
            if not split.any():
                break
            budget -= split.sum()
            interval, width = np.tile(interval[split], 2), np.tile(width[split] / 2, 2)
            start = np.concatenate([start[split], start[split] + width[: split.sum()]])
        return _Fibres(*map(np.concatenate, zip(*found, strict=True)))


def _thinned(rows: np.ndarray, starts: np.ndarray, ends: np.ndarray, most: int) -> tuple:
    """Intervals joined to their neighbours, until no row has more than `most`."""
    counts = np.bincount(rows)
    step, stride = ranges(counts)[1], -(-counts[rows] // most)
    first = step % stride == 0
    return rows[first], starts[first], ends[np.roll(first, -1)]


def compressed(
    points: np.ndarray, normals: np.ndarray, weights: np.ndarray, count: int
) -> tuple[np.ndarray, ...]:
    """About `count` of a rule's nodes, reweighted to agree with it on low polynomials, and on
    their products with the normal.
    """
    if len(weights) <= count:
        return points, normals, weights
    size = np.ptp(points, axis=0)
    varies = size > 1e-9 * np.abs(points).max(axis=0)
    unit = 2 * (points - points.min(axis=0))[:, varies] / size[varies] - 1
    factors = np.column_stack([np.ones(len(points)), normals[:, np.ptp(normals, axis=0) > 1e-9]])
    powers = np.indices((DEGREES,) * unit.shape[1]).reshape(unit.shape[1], -1).T
    powers = powers[np.argsort(powers.sum(axis=1), kind="stable")]
    powers = powers[: min(count // 6, MOST_MOMENTS) // factors.shape[1] + 1]

    def basis(rows: np.ndarray) -> np.ndarray:
        each = np.polynomial.legendre.legvander(unit[rows], powers.max())
        return np.prod([each[:, i, own] for i, own in enumerate(powers.T)], axis=0)

    chunks = np.array_split(np.arange(len(points)), 1 + len(points) // 4096)
    moments = sum((factors[rows].T * weights[rows]) @ basis(rows) for rows in chunks)
    # Light nodes, which lie near edges, are favoured a little: that keeps the correction small.
    order, odds = np.random.default_rng(0).permutation(len(points)), weights**0.75
    total = np.cumsum(odds[order])
    rows = np.unique(order[np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])])
    start = weights[rows] / (odds[rows] * count / total[-1]).clip(None, 1)
    matrix = (factors[rows, :, None] * basis(rows)[:, None]).reshape(len(rows), -1).T * start
    change = np.linalg.lstsq(matrix, np.ravel(moments) - matrix.sum(axis=1), rcond=1e-8)[0]
    return points[rows], normals[rows], start * (1 + change)
