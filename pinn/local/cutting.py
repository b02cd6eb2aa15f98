"""Gauss rules on boxes that surfaces cut, one axis within another (after Saye, 2015 and 2022).

Along each axis, panels end wherever the cross-section changes its form. Lines along the last axis
are cut into *chords* of one material each. The chords' ends give a rule on the surfaces too, since
dS = Σ |nₐ| dAₐ, where dAₐ is an area as seen along axis a.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..geometry.casting import ranges
from ..geometry.rules import gauss
from ..geometry.trimming import OFF_CENTRE
from .surfaces import Surface

MOST_PANELS = {2: 32, 3: 8}  # along a line, by the dimension; a finer mesh has its creases ignored
FULL_PANELS = 3  # up to which each has as many nodes as the whole line would
MOST_NODES = 96  # of one Gauss rule
ROUND_NODES = 1.5  # times as many, where they are crowded to the ends


class Boxes(NamedTuple):
    lower: np.ndarray  # [box, axis]
    upper: np.ndarray
    counts: np.ndarray  # [box, axis]: the nodes that a line needs if nothing cuts it
    near: np.ndarray  # [box, surface]: whether that may cut it


class Lines(NamedTuple):
    boxes: np.ndarray
    points: np.ndarray
    weights: np.ndarray

    def at(self, rows: np.ndarray) -> "Lines":
        return Lines(self.boxes[rows], self.points[rows], self.weights[rows])


class Chords(NamedTuple):
    lines: Lines  # of each chord
    rows: np.ndarray  # the number of its line; they come in order along it
    starts: np.ndarray
    ends: np.ndarray
    surfaces: np.ndarray  # that it ends on, or −1

    def at(self, rows: np.ndarray) -> "Chords":
        return Chords(self.lines.at(rows), *(each[rows] for each in self[1:]))

    def middles(self, axis: int) -> np.ndarray:
        return placed(self.lines.points, axis, self.starts + OFF_CENTRE * (self.ends - self.starts))


class Crossings(NamedTuple):
    """Where the label changes, along the lines of one axis."""

    lines: Lines
    rows: np.ndarray  # as in `Chords`
    points: np.ndarray
    normals: np.ndarray  # the way that the lines run
    before: np.ndarray  # the labels on the two sides
    after: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Cutter:
    surfaces: Sequence[Surface]
    labels: Callable[[np.ndarray], np.ndarray]  # the material at each point, or −1
    step: np.ndarray  # by axis: surfaces that are closer coincide
    vertices: np.ndarray  # where surfaces are known to meet
    axes: tuple[int, ...]  # that are integrated along; nothing changes along another

    def near(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        found = [each.cuts(lower + self.step, upper - self.step) for each in self.surfaces]
        return np.reshape(found, (len(found), len(lower))).T.astype(bool)

    def normals(self, points: np.ndarray, surfaces: np.ndarray) -> np.ndarray:
        """To either side, of the surface that each point lies on."""
        normals = np.zeros_like(points)
        for number in np.unique(surfaces):
            normals[surfaces == number] = self.surfaces[number].normals(points[surfaces == number])
        return normals

    def chords(self, boxes: Boxes, axes: Sequence[int]) -> Chords:
        """Along the last of the axes, at the nodes of a rule over the others."""
        lines = Lines(np.arange(len(boxes.lower)), boxes.lower, np.ones(len(boxes.lower)))
        for level, axis in enumerate(axes[:-1]):
            panels = self._panels(boxes, lines, axes, level)
            is_round = boxes.near @ np.array([each.is_round for each in self.surfaces], bool)
            lines = nodes(boxes, panels, axis, is_round[panels.lines.boxes])[1]
        return self._panels(boxes, lines, axes, len(axes) - 1)

    def scans(self, boxes: Boxes) -> Iterator[tuple[int, Chords, np.ndarray]]:
        """Along each axis in turn: the chords, and their labels."""
        for axis in self.axes if len(boxes.lower) else ():
            chords = self.chords(boxes, [a for a in self.axes if a != axis] + [axis])
            yield axis, chords, self.labels(chords.middles(axis))

    def crossings(self, boxes: Boxes) -> Iterator[tuple[int, Crossings]]:
        for axis, chords, labels in self.scans(boxes):
            turns = np.flatnonzero((np.diff(chords.rows) == 0) & (np.diff(labels) != 0))
            lines, rows, _, ends, surfaces = chords.at(turns)
            points = placed(lines.points, axis, ends)
            normals = self.normals(points, surfaces)
            normals = normals * np.sign(normals[:, axis, None]) + 0.0
            yield axis, Crossings(lines, rows, points, normals, labels[turns], labels[turns + 1])

    def _panels(self, boxes: Boxes, lines: Lines, axes: Sequence[int], level: int) -> Chords:
        axis, every = axes[level], np.arange(len(lines.boxes))
        start, end = boxes.lower[lines.boxes, axis], boxes.upper[lines.boxes, axis]
        rows, places, surfaces = self._breaks(boxes, lines, axes, level)
        inner = (places > start[rows] + self.step[axis]) & (places < end[rows] - self.step[axis])
        rows, places = np.r_[rows[inner], every], np.r_[places[inner], end]
        order = np.lexsort((places, rows))
        rows, ends, surfaces = (
            rows[order],
            places[order],
            np.r_[surfaces[inner], 0 * every - 1][order],
        )
        kept = np.r_[(np.diff(rows) > 0) | (np.diff(ends) > self.step[axis]), True][: len(rows)]
        if level < len(axes) - 1:
            counts = np.bincount(rows[kept], minlength=len(every))
            stride = -(-counts // MOST_PANELS[len(self.axes)])[rows[kept]]
            kept[kept] = (counts[rows[kept]] - 1 - ranges(counts)[1]) % stride == 0
        rows, ends, surfaces = rows[kept], ends[kept], surfaces[kept]
        starts = np.where(np.diff(rows, prepend=-1) > 0, start[rows], np.roll(ends, 1))
        return Chords(lines.at(rows), rows, starts, ends, surfaces)

    def _breaks(
        self, boxes: Boxes, lines: Lines, axes: Sequence[int], level: int
    ) -> tuple[np.ndarray, ...]:
        """Rows, places and surfaces: their outlines, and their crossings of the box's sides."""
        axis, later = axes[level], axes[level + 1 :]
        flat = [a for a in self.axes if a not in axes]
        found = [(np.zeros(0, int), np.zeros(0), np.zeros(0, int))]
        for number in np.flatnonzero(boxes.near.any(axis=0)).tolist():
            own = np.flatnonzero(boxes.near[lines.boxes, number])
            lower, upper = boxes.lower[lines.boxes[own]], boxes.upper[lines.boxes[own]]
            ways = [[None, lower[:, a] + self.step[a], upper[:, a] - self.step[a]] for a in later]
            ways += [[lower[:, a] - self.step[a], lower[:, a] + self.step[a]] for a in flat]
            for way in itertools.product(*ways):
                points, free = lines.points[own], []
                for a, place in zip([*later, *flat], way, strict=True):
                    free += [a] * (place is None)
                    points[:, a] = points[:, a] if place is None else place
                rows, places = self.surfaces[number].breaks(points, axis, free, lower, upper)
                found.append((own[rows], places, np.full(len(rows), number)))
        if later and not level and len(own := np.flatnonzero(boxes.near.any(axis=1))):
            holds = (boxes.lower[own, None] <= self.vertices) & (
                self.vertices <= boxes.upper[own, None]
            )
            rows, vertices = np.nonzero(holds.all(axis=2))
            found.append((own[rows], self.vertices[vertices, axis], 0 * rows - 1))
        return tuple(map(np.concatenate, zip(*found, strict=True)))


def nodes(
    boxes: Boxes, panels: Chords, axis: int, is_round: np.ndarray | bool = False
) -> tuple[np.ndarray, Lines]:
    """The Gauss nodes of panels along an axis, and the panel of each."""
    counts = boxes.counts[panels.lines.boxes, axis] * np.where(is_round, ROUND_NODES, 1)
    share = np.sqrt(FULL_PANELS / np.bincount(panels.rows)[panels.rows].clip(FULL_PANELS))
    counts = np.ceil(counts * share).astype(int)
    rows, steps = ranges(counts)
    distinct, which = np.unique(counts, return_inverse=True)
    table = np.hstack([np.zeros((2, 0)), *map(_gauss, distinct.tolist())])
    unit, weights = table[:, (np.cumsum(distinct) - distinct)[which][rows] + steps]
    if np.any(is_round):
        crowded = np.broadcast_to(is_round, counts.shape)[rows]
        weights = np.where(crowded, weights * np.pi / 2 * np.sin(np.pi * unit), weights)
        unit = np.where(crowded, np.sin(np.pi / 2 * unit) ** 2, unit)
    lines, lengths = panels.lines.at(rows), (panels.ends - panels.starts)[rows]
    lines.points[:, axis] = panels.starts[rows] + lengths * unit
    return rows, lines._replace(weights=lines.weights * lengths * weights)


def placed(points: np.ndarray, axis: int, places: np.ndarray) -> np.ndarray:
    points = points.copy()
    points[:, axis] = places
    return points


@functools.cache
def _gauss(count: int) -> np.ndarray:
    """Nodes and weights on [0, 1]. Very many are those of several rules, side by side."""
    if count <= MOST_NODES:
        return np.stack(gauss(count))
    left, right = _gauss(count // 2), _gauss(count - count // 2)
    return np.hstack([left, right + [[1], [0]]]) / 2
