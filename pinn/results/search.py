"""The local maxima of a quantity: the best nodes of its quadrature, moved uphill."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..core.errors import ProblemError
from ..geometry import Region
from ..geometry.charts import Chart, charts_of
from ..geometry.cubature import FINE
from ..geometry.regions import low_discrepancy
from ..geometry.tiles import Tiles
from .extents import Extent
from .integration import Integrand

EXTRA_NODES, SCATTERED = 2**17, 2**15
HIGHEST, NEIGHBOURS = 2**13, 12  # nodes, among which a start is higher than its neighbours
STARTS, MOST_CHARTS = 32, 8
TRIALS, STEPS, LEAST_STEP = 32, 120, 1e-11  # a step is a share of the chart


class Summits(NamedTuple):
    rows: np.ndarray  # of a chart's parameters
    groups: np.ndarray  # the place to which each belongs
    heights: np.ndarray
    steps: np.ndarray

    def at(self, rows: np.ndarray) -> "Summits":
        return Summits(*(each[rows] for each in self))


@dataclasses.dataclass(frozen=True)
class Search:
    extent: Extent
    sign: int  # the height is the quantity times this

    def summits(self, region: Region, places: np.ndarray) -> list[tuple[Chart, Summits]]:
        starts = [(chart, self._starts(chart, places)) for chart in self._charts(region, places[0])]
        best = np.full((len(starts), len(places)), -np.inf)
        for own, (_, found) in zip(best, starts, strict=True):
            np.maximum.at(own, found.groups, found.heights)
        chosen = (starts[i] for i in np.unique(np.argsort(-best, axis=0)[:MOST_CHARTS]))
        return [(chart, self._climbed(chart, own)) for chart, own in chosen if len(own.rows)]

    def heights(self, chart: Chart, rows: np.ndarray, model: object = None) -> np.ndarray:
        """At rows [..., parameter], of the solution or another model; −∞ outside the extent."""
        quantity, flat = self.extent.quantity, rows.reshape(-1, rows.shape[-1])
        points, normals, stretch = chart.place(flat)
        counts = (stretch > 0) & chart.holds(flat) & self.extent.chooses(points, normals)
        quantity = quantity if model is None else quantity.of_model(model)
        found = np.full(len(flat), -np.inf)
        found[counts] = self.sign * quantity(points[counts], normals[counts])[0].ravel()
        return np.where(np.isnan(found), -np.inf, found).reshape(rows.shape[:-1])

    def _charts(self, region: Region, place: np.ndarray) -> Iterator[Chart]:
        yield from charts_of(region)
        extent = self.extent
        is_cut = bool(set(extent.fixed) & set(extent.domain.space))
        if not (extent.selection or extent.domain.is_box or is_cut and region.count):
            with contextlib.suppress(ProblemError):  # a curved face has no cut, and is approached
                yield from charts_of(extent.cut(extent.domain.surface(), place))

    def _starts(self, chart: Chart, places: np.ndarray) -> Summits:
        rows, groups, heights = self._nodes(chart, places)
        found, axes = [], list(chart.axes)
        for group in range(len(places)):
            own = np.flatnonzero((groups == group) & (heights > -np.inf))
            own = own[np.argsort(-heights[own], kind="stable")[:HIGHEST]]
            steps = np.full(len(own), 0.1)
            if 0 < len(axes) < len(FINE) and len(own) > NEIGHBOURS:
                from scipy.spatial import KDTree  # slow to import

                size = np.nan_to_num(chart.upper - chart.lower)[0]
                unit = np.nan_to_num(rows[own]) / np.where(size > 0, size, 1)
                gaps, others = KDTree(unit).query(unit, NEIGHBOURS)
                is_top = others.min(axis=1) == np.arange(len(own))
                own, steps = own[is_top], gaps[is_top, -1].clip(0, 1)
            most = max(STARTS // len(places), 4)
            found.append((own[:most], steps[:most]))
        own, steps = map(np.concatenate, zip(*found, strict=True))
        return Summits(rows[own], groups[own], heights[own], steps)

    def _nodes(self, chart: Chart, places: np.ndarray) -> tuple[np.ndarray, ...]:
        """Rows, groups and heights. Quadrature crowds its nodes wherever something is narrow."""
        tiles = self.extent.tiles(chart, places)
        if len(chart.axes) >= len(FINE):
            count = max(SCATTERED * len(places) // len(tiles.groups), 16)
            lower, upper, groups = tiles.at(np.arange(len(tiles.groups)).repeat(count))
            unit = np.zeros_like(lower)
            unit[:, chart.axes] = low_discrepancy(len(unit), len(chart.axes))
            rows = lower + unit * (upper - lower)
            return rows, groups, self.heights(chart, rows)
        found = [(tiles.lower[:0], tiles.groups[:0], np.zeros(0))]

        def watch(nodes: Tiles, values: np.ndarray) -> None:
            found.append((nodes.lower, nodes.groups, self.sign * values[:, 0] / values[:, -1]))

        cubature = Integrand(self.extent).cubature(len(places))
        dataclasses.replace(cubature, budget=EXTRA_NODES, watch=watch).over(chart, tiles)
        return tuple(map(np.concatenate, zip(*found, strict=True)))

    def _climbed(self, chart: Chart, found: Summits) -> Summits:
        """By a random search, which needs no slope, so it ends on kinks, jumps and corners too."""
        axes, random = list(chart.axes), np.random.default_rng(0)
        lower, upper = chart.lower[0, axes], chart.upper[0, axes]
        rows, _, heights, steps = found
        for _ in range(STEPS * max(len(axes) // 3, 1) * bool(axes)):
            if not len(own := np.flatnonzero(steps > LEAST_STEP)):
                break
            moves = random.normal(size=(len(own), TRIALS, len(axes)))
            moves *= 0.1 ** random.random(moves.shape) * steps[own, None, None]
            moves[:, ::2] *= random.integers(len(axes), size=(TRIALS // 2, 1)) == range(len(axes))
            trials = rows[own, None].repeat(TRIALS, axis=1)
            trials[..., axes] = (trials[..., axes] + moves * (upper - lower)).clip(lower, upper)
            tried = self.heights(chart, trials)
            best = np.arange(len(own)), tried.argmax(axis=1)
            gains = tried[best] > heights[own]
            reach = 4 * np.abs(moves[best]).max(axis=1) * gains
            steps[own] = reach.clip(steps[own] / 3, 1)
            rows[own[gains]], heights[own[gains]] = trials[best][gains], tried[best][gains]
        return found
