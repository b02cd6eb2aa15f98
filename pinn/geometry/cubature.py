"""Adaptive quadrature over charts, one axis within another.

Along each axis, panels are halved until their errors are small. Beside its values the integrand
gives *levels*, which change sign where it jumps or kinks, and panels are cut at their roots. A
line hands the first, last, least and greatest value of each level to the axis outside it, as levels
of its own: they change sign where an edge leaves the line's box, or is tangent (after Saye, 2022).
"""

import dataclasses
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .casting import ranges
from .charts import Chart, whole
from .panels import Lobatto, Panels
from .tiles import Tiles

# From points and normals to values [point, column] and levels [point, level]. The last column is
# one where the point counts, so that it gives the measure.
Integrand = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Fineness(NamedTuple):
    nodes: int  # on a panel
    panels: int  # across a chart, at least
    breaks: int  # heeded across a chart, at most
    tolerance: float  # of a panel, over the integral of the absolute value


FINE = [Fineness(5, 1, 0, 0), Fineness(9, 226, 0, 1e-12), Fineness(9, 24, 4096, 1e-10)]
FINE += [Fineness(7, 6, 60, 1e-7)]  # by the number of axes
CREASED = 1e-6  # the tolerance, where a mesh has more creases than are heeded
ROUNDS, ROUNDS_OF_CUTS = 48, 10
EXTRA_NODES = 2**21  # that refining may take
AT_ONCE = 2**17  # nodes, about


class Sums(NamedTuple):
    """Each is [row, column]."""

    values: np.ndarray
    sizes: np.ndarray  # of the absolute values
    errors: np.ndarray


class _Lines(NamedTuple):
    """Tiles that are flat along the outer axes."""

    lower: np.ndarray
    upper: np.ndarray
    groups: np.ndarray
    across: np.ndarray  # their tile's measure along those axes
    weights: np.ndarray  # and their own

    def at(self, rows: np.ndarray | slice) -> "_Lines":
        return _Lines(*(each[rows] for each in self))


@dataclasses.dataclass
class Cubature:
    """Of so many integrals at once, each over the tiles of its group."""

    integrand: Integrand
    count: int
    columns: int
    rounding: float  # of the integrand's numbers
    budget: float = EXTRA_NODES
    watch: Callable[[Tiles, np.ndarray], None] | None = None  # is shown nodes and their values

    def __post_init__(self) -> None:
        self._sizes = np.zeros((self.count, self.columns))  # as far as they are known

    @np.errstate(all="ignore")
    def over(self, chart: Chart, tiles: Tiles) -> Sums:
        fine, ones = FINE[len(chart.axes)], np.ones(len(tiles.groups))
        affordable = (EXTRA_NODES / len(chart.lower)) ** (1 / max(len(chart.axes), 1))
        self._chart, self._fine = chart, fine
        self._rule = Lobatto(int(np.clip(affordable, 5, fine.nodes)))
        self._widest = (chart.upper - chart.lower)[0] / chart.shares / fine.panels
        if not len(ones):
            return Sums(*np.zeros((3, self.count, self.columns)))
        sums, _ = self._within(_Lines(*tiles, ones, ones), 0, False)
        return Sums(*(_summed(tiles.groups, each, self.count) for each in sums))

    def _within(self, lines: _Lines, depth: int, is_extra: bool) -> tuple[Sums, np.ndarray]:
        """The integral over the axes from this one inwards, and the levels for those outside."""
        if depth == len(self._chart.axes):
            points, normals, stretch = self._chart.place(lines.lower)
            values, levels = self.integrand(points, normals)
            values = np.where(stretch[:, None] > 0, values * stretch[:, None], 0)
            if self.watch:
                self.watch(Tiles(*lines[:3]), values)
            self.budget -= is_extra * len(points)
            return Sums(values, np.abs(values), np.zeros_like(values)), levels
        nodes, parts = np.cumsum(self._nodes(lines, depth)), []
        ends = [0, *np.flatnonzero(np.diff(nodes // AT_ONCE)) + 1, len(nodes)]
        for start, end in itertools.pairwise(ends):
            for_later = max(self.budget, 0) * (len(nodes) - end) / (len(nodes) - start)
            self.budget -= for_later
            parts.append(self._along(lines.at(slice(start, end)), depth, is_extra))
            self.budget += for_later
        sums, found = zip(*parts, strict=True)
        width = max(each.shape[1] for each in found)
        padded = [own if own.shape[1] else np.full((len(own), width), np.nan) for own in found]
        return Sums(*map(np.concatenate, zip(*sums, strict=True))), np.concatenate(padded)

    def _nodes(self, lines: _Lines, depth: int) -> np.ndarray:
        """About how many each takes at first."""
        inner = list(self._chart.axes[depth:])
        panels = np.ceil((lines.upper - lines.lower)[:, inner] / self._widest[inner])
        return (self._rule.count * panels).prod(axis=1)

    def _along(self, lines: _Lines, depth: int, is_extra: bool) -> tuple[Sums, np.ndarray]:
        axis, rule, count = self._chart.axes[depth], self._rule, len(lines.groups)
        panels, total, outlines = self._first(lines, depth), np.zeros((3, count, self.columns)), []
        tolerance = max(self._fine.tolerance / 4**depth, 8 * self.rounding)
        for turn in range(ROUNDS + 1):
            if not len(panels.rows):
                break
            own, (places, slopes) = lines.at(panels.rows), panels.placed(rule.nodes)
            nodes = own.at(np.arange(len(places)).repeat(rule.count))
            span = nodes.upper[:, axis] - nodes.lower[:, axis]
            nodes.lower[:, axis] = nodes.upper[:, axis] = places.ravel()
            weights = nodes.weights * (slopes * rule.weights).ravel()
            nodes = nodes._replace(across=nodes.across * span, weights=weights)
            inner, levels = self._within(nodes, depth + 1, is_extra or turn > 0)
            found = np.reshape(inner, (3, *places.shape, -1)) * slopes[..., None]
            ends = found[:, :, :: rule.count - 1]  # which rounding may put on a pole
            ends[~np.isfinite(ends)] = 0
            sums, errors = rule.weights @ found, rule.errors(found[0])
            sizes = rule.weights[1:-1] @ found[1, :, 1:-1] * own.weights[:, None]
            self._sizes = np.fmax(self._sizes, _summed(own.groups, sizes, self.count))
            noise = 8 * self.rounding * self._sizes[:, :-1].max()
            allowed = tolerance * self._sizes[own.groups] + noise
            excess = np.fmax.reduce((errors - sums[2]) * own.across[:, None] / allowed, axis=1)

            which, unit, outline = rule.scan(levels.reshape(*places.shape, levels.shape[1]))
            roots = panels.at(which).placed(unit[:, None])[0][:, 0]
            widths, grain = panels.ends - panels.starts, 4 * self.rounding * np.abs(panels.ends)
            room = np.minimum(roots - panels.starts[which], panels.ends[which] - roots)
            is_edge = room > (tolerance * widths + grain)[which]
            is_edge &= (excess[which] > 1) | (turn < ROUNDS_OF_CUTS)
            which, roots = which[is_edge], roots[is_edge]
            is_cut = np.isin(np.arange(len(widths)), which)
            is_split = is_cut | (excess > 1) & (widths > 16 * grain)
            # With little left, the worst alone are split, so that they can be again and again.
            order = np.argsort(-np.where(is_split, np.nan_to_num(excess) + is_cut, -1))
            costs = np.cumsum(2 * rule.count * self._nodes(own, depth + 1)[order])
            is_split[order] &= (costs < self.budget / 3) & (turn < ROUNDS)

            sums[2] += errors
            total += [_summed(panels.rows[~is_split], each[~is_split], count) for each in sums]
            outlines += [(panels.at(~is_split), outline[~is_split])] * bool(outline.size)
            number, halved = np.cumsum(is_split) - 1, np.flatnonzero(is_split & ~is_cut)
            which, roots = which[is_split[which]], roots[is_split[which]]
            cuts = np.r_[roots, (panels.starts + widths / 2)[halved]]
            crowded = (np.arange(len(cuts)) < len(roots)) & (axis != self._chart.axes[-1])
            panels = panels.at(is_split).cut(number[np.r_[which, halved]], cuts, crowded)
        return Sums(*total), _handed_on(outlines if depth else [], count)

    def _first(self, lines: _Lines, depth: int) -> Panels:
        chart, axis = self._chart, self._chart.axes[depth]
        if depth == len(chart.axes) - 1:
            return chart.chords(lines.lower, lines.upper).divided(self._widest[axis])
        starts, ends = lines.lower[:, axis], lines.upper[:, axis]
        rows, places = chart.breaks(lines.lower, lines.upper, axis)
        slack = 1e-9 * (ends - starts)[rows]
        crowded = np.zeros((len(starts), 2), bool)
        for k, end in enumerate((starts, ends)):
            crowded[rows[np.abs(places - end[rows]) <= slack], k] = chart.is_curved
        kept = (places > starts[rows] + slack) & (places < ends[rows] - slack)
        order = np.flatnonzero(kept)[np.lexsort((places[kept], rows[kept]))]
        rows, places, slack = rows[order], places[order], slack[order]
        is_new = (np.diff(rows, prepend=-1) > 0) | (np.diff(places, prepend=-np.inf) > slack)
        rows, places = rows[is_new], places[is_new]
        most = 4 + self._fine.breaks * (ends - starts) / (self._fine.panels * self._widest[axis])
        counts = np.bincount(rows, minlength=len(starts))
        steps = ranges(counts)[1]
        kept = (steps % np.ceil(counts / most)[rows] == 0) | (steps == counts[rows] - 1)
        if not kept.all():
            self._fine = self._fine._replace(tolerance=CREASED)
        is_crowded = chart.is_curved & (counts <= most)[rows[kept]]
        panels = whole(starts, ends)._replace(crowded=crowded)
        return panels.cut(rows[kept], places[kept], is_crowded).divided(self._widest[axis])


def _summed(rows: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    return np.stack([np.bincount(rows, column, count) for column in values.T], axis=1)


def _handed_on(outlines: list[tuple[Panels, np.ndarray]], count: int) -> np.ndarray:
    """By line: the first, last, least and greatest of each level; NaN if it has no panel."""
    if not outlines:
        return np.zeros((count, 0))
    panels = Panels(*map(np.concatenate, zip(*(own for own, _ in outlines), strict=True)))
    order = np.lexsort((panels.starts, panels.rows))
    outline = np.concatenate([own for _, own in outlines])[order]
    rows, first, sizes = np.unique(panels.rows[order], return_index=True, return_counts=True)
    found = np.full((count, *outline.shape[1:]), np.nan)
    if len(rows):
        found[rows, 0], found[rows, 1] = outline[first, 0], outline[first + sizes - 1, 1]
        found[rows, 2] = np.fmin.reduceat(outline[:, 2], first)
        found[rows, 3] = np.fmax.reduceat(outline[:, 3], first)
    return found.reshape(count, -1)
