"""The boxes of a chart's parameters with which adaptive quadrature starts."""

import itertools
from typing import NamedTuple

import numpy as np

from .charts import Chart
from .solids import Bounds

GRADING = 4  # how many times wider than a feature a tile that touches it may be
PAIRS, MOST_TILES, MOST_HALVINGS = 2**22, 2**14, 150


class Tiles(NamedTuple):
    lower: np.ndarray  # [tile, parameter]
    upper: np.ndarray
    groups: np.ndarray  # the integral to which each belongs

    def at(self, rows: np.ndarray) -> "Tiles":
        return Tiles(*(each[rows] for each in self))


def tiles_of(
    chart: Chart, places: np.ndarray, fixed: list[int], cells: Bounds, features: Bounds
) -> Tiles:
    """For each of the places, which give the `fixed` coordinates.

    `cells` are boxes that fill space, in each of which the integrand is smooth. Tiles follow those
    where the chart is flat, and elsewhere are graded towards them, as towards the `features`.
    """
    size, count = places.shape[1], len(chart.lower)
    lower, upper = (np.tile(end, (len(places), 1)) for end in (chart.lower, chart.upper))
    lower[:, fixed] = upper[:, fixed] = places[:, fixed].repeat(count, axis=0)
    tiles = Tiles(lower, upper, np.arange(len(places)).repeat(count))
    if np.isnan(lower).any():
        features = np.vstack([features[0], cells[0]]), np.vstack([features[1], cells[1]])
    elif len(cells[0]):
        least = np.where(cells[0] == cells[0].min(axis=0), -np.inf, cells[0])
        most = np.where(cells[1] == cells[1].max(axis=0), np.inf, cells[1])
        rows, own = _pairs((lower[:, :size], upper[:, :size]), (least, most))
        tiles, axes = tiles.at(rows), list(chart.axes)
        is_flat = ~np.isin(range(size), axes)  # a side between two cells is given to the upper
        kept = (tiles.lower[:, :size] < most[own])[:, is_flat].all(axis=1)
        tiles.lower[:, axes] = np.maximum(tiles.lower[:, axes], least[own][:, axes])
        tiles.upper[:, axes] = np.minimum(tiles.upper[:, axes], most[own][:, axes])
        tiles = tiles.at(kept & (tiles.lower < tiles.upper)[:, axes].all(axis=1))
    return _graded(chart, tiles, features) if len(features[0]) and chart.axes else tiles


def _pairs(first: Bounds, second: Bounds) -> tuple[np.ndarray, np.ndarray]:
    """The rows of boxes that touch."""
    found, every = [], np.arange(len(first[0]))
    for rows in np.array_split(every, 1 + len(every) * len(second[0]) // PAIRS):
        meet = (first[0][rows, None] <= second[1]) & (first[1][rows, None] >= second[0])
        own, other = np.nonzero(meet.all(axis=2))
        found.append((rows[own], other))
    own, other = map(np.concatenate, zip(*found, strict=True))
    return own, other


def _graded(chart: Chart, tiles: Tiles, features: Bounds) -> Tiles:
    """Halved until none is far wider than a feature that it touches."""
    done, most, axes = list[Tiles](), len(tiles.groups) + MOST_TILES, np.array(chart.axes)
    widths = GRADING * (features[1] - features[0]).clip(1e-300)
    for _ in range(MOST_HALVINGS):
        if not len(tiles.groups) or sum(len(each.groups) for each in (*done, tiles)) > most:
            break
        bounds, moves = _images(chart, tiles)
        rows, own = _pairs(bounds, features)
        allowed = np.full(bounds[0].shape, np.inf)
        np.minimum.at(allowed, rows, widths[own])
        excess = (moves / allowed[:, None]).max(axis=2)
        is_wide = excess.max(axis=1) > 1
        done.append(tiles.at(~is_wide))
        cut = np.arange(is_wide.sum()), axes[excess[is_wide].argmax(axis=1)]
        below, above = tiles.at(is_wide), tiles.at(is_wide)
        below.upper[cut] = above.lower[cut] = (below.lower[cut] + below.upper[cut]) / 2
        tiles = Tiles(*map(np.concatenate, zip(below, above, strict=True)))
    return Tiles(*map(np.concatenate, zip(*done, tiles, strict=True)))


def _images(chart: Chart, tiles: Tiles) -> tuple[Bounds, np.ndarray]:
    """A box around each tile's points, and [tile, parameter, axis] how far each moves them."""
    count = len(chart.axes)
    grid = np.zeros((3**count, tiles.lower.shape[1]))
    grid[:, chart.axes] = list(itertools.product((0, 0.45, 1), repeat=count))
    rows = tiles.lower[:, None] + grid * (tiles.upper - tiles.lower)[:, None]
    points = chart.place(rows.reshape(-1, grid.shape[1]))[0].reshape(len(rows), *[3] * count, -1)
    every = tuple(range(1, count + 1))
    moves = np.stack([np.ptp(points, k, keepdims=True).max(axis=every) for k in every], axis=1)
    lower, upper = points.min(axis=every), points.max(axis=every)
    curved = np.isnan(chart.lower[0, : lower.shape[1]])  # it may bulge between the samples
    margin = curved * (curved * (upper - lower)).max(axis=1, keepdims=True) / 2
    return (lower - margin, upper + margin), moves
