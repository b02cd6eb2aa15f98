"""What survives of one face of a primitive, on the boundary of a solid."""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from .casting import ranges
from .regions import SCATTERED_NODES, low_discrepancy, stratified
from .rules import FINE, Fineness, Nested, between, gauss
from .sheets import Sheet
from .solids import Solid
from .trimming import PROBES, Trimming

STEP = 1e-10  # of the solid's size: how far to either side of a face a point is tried
TRIALS, MOST_TRIALS = 2**10, 2**19
SPARSE = 0.02  # the share of a face below which lines are cast for it, and not points
STRIPS, MOST_CAST_CELLS = 64, 512
MOST_NODES = 2**20


class Face(Sheet):
    """The surviving share of a sheet, to be sampled and integrated over."""

    @functools.cached_property
    def trimming(self) -> Trimming:
        return Trimming(self)

    def _even(self, count: int, start: int = 0) -> tuple[np.ndarray, ...]:
        cells, measures = self.cells
        many = len(cells) > 1
        unit = low_discrepancy(start + count, self.dimension + many)[start:]
        pick = np.searchsorted(np.cumsum(measures)[:-1], unit[:, 0] * measures.sum()) if many else 0
        first, rest = np.split(unit[:, int(many) :], [self.primitive.parameters], axis=1)
        unit = np.hstack([self.primitive.evened(first), rest])
        return self.at(np.broadcast_to(cells[pick], count), unit)

    def _cast(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Of a surface: chords on about so many lines, as lines, starts, ends and areas."""

        def chords(
            cells: np.ndarray, places: np.ndarray, widths: np.ndarray
        ) -> tuple[np.ndarray, ...]:
            lines = np.column_stack([cells, places, 0 * places])
            rows, starts, ends = self.trimming.chords(lines)
            stretch = self.uncut(self.cells[0][cells[rows]], lines[rows, 1:])[2]
            return rows, lines[rows], starts, ends, (ends - starts) * stretch * widths[rows]

        every = np.arange(len(self.cells[0]))
        grid = np.linspace(0, 1, 2 + int(STRIPS / len(every) ** 0.5))
        cells, places = self.trimming.breaks(np.column_stack([every, np.zeros((len(every), 2))]), 1)
        cells, starts, ends = between(
            np.r_[cells, every.repeat(len(grid))], np.r_[places, np.tile(grid, len(every))]
        )
        # One line across each strip tells how many it deserves.
        rows, *_, areas = chords(cells, (starts + ends) / 2, ends - starts)
        counts = np.ceil(count * np.bincount(rows, areas / areas.sum())).astype(int)
        strip, step = ranges(counts)
        widths = (ends - starts)[strip] / counts[strip]
        places = starts[strip] + (step + 0.5) * widths
        _, lines, starts, ends, areas = chords(cells[strip], places, widths)
        return lines, starts, ends, areas

    @functools.cached_property
    def _share(self) -> float:
        """How much of it survives, by trial."""
        for count in (TRIALS, 32 * TRIALS) if self.dimension else [1]:
            share = float(np.mean(self._even(count)[2] > 0))
            if share > SPARSE or self._can_cast:
                break
        return share

    @property
    def _can_cast(self) -> bool:
        return self.dimension == 2 and len(self.cells[0]) <= MOST_CAST_CELLS

    @functools.cached_property
    def measure(self) -> float:
        """Exact for a curve, and otherwise good enough to share points out by."""
        if not len(self.cells[0]) or self.is_uncut:
            return float(self.cells[1].sum())
        step = self.step[[*self.primitive.axes, *self.along]].min()
        # Rounding leaves ledges where faces were meant to be flush, narrower than a step.
        if self.dimension == 1:
            return length if (length := float(self.pieces[3].sum())) > step else 0.0
        if self._share > SPARSE or not self._can_cast:
            return float(self._share * self.cells[1].sum())
        if not len((chords := self._cast(4 * STRIPS))[0]):
            return 0.0
        area, points = float(chords[3].sum()), self._along(*chords, STRIPS)[0]
        return area if area > step * np.ptp(points, axis=0).max() else 0.0

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """About so many uniform points, and their normals."""
        if self.dimension == 1:
            cells, starts, ends, lengths = self.pieces
            place = (np.arange(count) + 0.5) / count * lengths.sum()
            i = np.searchsorted(np.cumsum(lengths)[:-1], place)
            back = (np.cumsum(lengths)[i] - place) / lengths[i]
            found = self.at(cells[i], (ends[i] - back * (ends - starts)[i])[:, None])
        elif self._can_cast and self._share <= SPARSE:
            found = self._along(*self._cast(min(count, TRIALS)), count)
        else:
            trials = min(count * self.cells[1].sum() / self.measure, MOST_TRIALS)
            found = self._even(math.ceil(trials) if self.dimension else 1)
        return found[0][found[2] > 0], found[1][found[2] > 0]

    def _along(
        self, lines: np.ndarray, starts: np.ndarray, ends: np.ndarray, areas: np.ndarray, count: int
    ) -> tuple[np.ndarray, ...]:
        """As `at`, for uniform points on chords."""
        total = np.cumsum(areas)
        i = np.searchsorted(total[:-1], place := stratified(count) * total[-1])
        last = ends[i] - (total[i] - place) / areas[i] * (ends - starts)[i]
        return self.at(self.cells[0][lines[i, 0].astype(int)], np.column_stack([lines[i, 1], last]))

    @functools.cached_property
    def pieces(self) -> tuple[np.ndarray, ...]:
        """Of a curve: the cell, the first and last parameter and the length of each stretch."""
        cells, measures = self.cells
        lines = np.column_stack([np.arange(len(cells)), np.zeros(len(cells))])
        rows, starts, ends = self.trimming.chords(lines)
        return cells[rows], starts, ends, (ends - starts) * measures[rows]

    def quadrature(self, fineness: Fineness | None = None) -> tuple[np.ndarray, ...]:
        """Nodes, normals and weights."""
        cells, measures = self.cells
        if not len(cells):  # a cut that misses it
            return np.zeros((0, len(self.lower))), np.zeros((0, len(self.lower))), np.zeros(0)
        if self.dimension not in PROBES:
            count = SCATTERED_NODES // 8 if self.dimension else 1
            points, normals, stretch = self._even(count)
            weights = (stretch > 0) * measures.sum() / count
        else:
            nodes, weights = map(np.concatenate, zip(*self._rules(fineness), strict=True))
            points, normals, stretch = self.at(cells[nodes[:, 0].astype(int)], nodes[:, 1:])
            weights = weights * stretch
        return points[weights > 0], normals[weights > 0], weights[weights > 0]

    @functools.cached_property
    def is_plain(self) -> np.ndarray:
        """By cell: whether it needs no trimming. Only among very many is that judged by trial."""
        count = len(self.cells[0])
        is_tried = self.is_uncut or count > MOST_CAST_CELLS and not self.along
        return self._seem_whole(np.arange(count)) if is_tried else np.zeros(count, bool)

    def _seem_whole(self, rows: np.ndarray) -> np.ndarray:
        """Whether all or nothing survives of these cells, at a few points."""
        if self.is_uncut or not len(rows):
            return np.ones(len(rows), bool)
        trial = _product(rows, np.linspace(1e-6, 1 - 1e-6, 4), self.dimension)
        kept = self.at(self.cells[0][trial[:, 0].astype(int)], trial[:, 1:])[2] > 0
        return np.ptp(1 * kept.reshape(len(rows), -1), axis=1) == 0

    def _rules(self, fineness: Fineness | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Nodes as a cell's row and its parameters. Small, whole cells take a product rule."""
        (cells, measures), size = self.cells, self.dimension
        fineness = fineness or (FINE[1] if size == 1 else Fineness(8, 16, 256, 60, 1e-8))
        panels = (measures / measures.sum()) ** (1 / size) * fineness.panels
        plain = panels <= 1
        plain[plain] = self._seem_whole(np.flatnonzero(plain))
        order = int(np.clip((MOST_NODES / len(cells)) ** (1 / size), 2, fineness.order))
        nodes, weights = gauss(order)
        rows = np.flatnonzero(plain)
        yield _product(rows, nodes, size), _product(rows, weights, size)[:, 1:].prod(axis=1)
        if (rows := np.flatnonzero(~plain)).size:
            splits = min(fineness.splits, 3 + 2000 // len(rows))
            fineness = fineness._replace(panels=math.ceil(panels[rows].max()), splits=splits)
            trimming, axes = self.trimming, tuple(range(1, size + 1))
            is_curved = any(leaf.is_curved for leaf, _ in trimming.others)
            nested = Nested(
                axes, np.ones(size + 1), trimming.breaks, trimming.chords, fineness, is_curved
            )
            yield nested.rule(np.column_stack([rows, np.zeros((len(rows), size))]))


def step_of(solid: Solid, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """By axis: surfaces that are closer than this coincide."""
    rounding = max(primitive.rounding for primitive, _ in solid.leaves(lower, upper))
    least = np.maximum(STEP * (upper - lower), 1e-14 * np.maximum(np.abs(lower), np.abs(upper)))
    return np.maximum(least, np.minimum(rounding, 1e-3 * (upper - lower)))


def faces_of(
    solid: Solid, space: tuple[int, ...], lower: np.ndarray, upper: np.ndarray
) -> Iterator[Face]:
    """Before any is known to survive."""
    step = step_of(solid, lower, upper)
    for leaf, (primitive, box) in enumerate(solid.leaves(lower, upper)):
        along = tuple(axis for axis in space if axis not in primitive.axes)
        if (box[1] - box[0] > step)[list(along)].all() and (box[0] <= box[1]).all():
            for index in range(len(primitive.names)):
                yield Face(solid, leaf, primitive, index, along, *box, step)


def _product(rows: np.ndarray, nodes: np.ndarray, size: int) -> np.ndarray:
    grids = np.meshgrid(rows, *[nodes] * size, indexing="ij")
    return np.stack(grids, axis=-1).reshape(-1, size + 1)


def on_faces(faces: Sequence[Face], count: int) -> tuple[np.ndarray, np.ndarray]:
    """About so many points and normals: half shared out by measure, and half by face."""
    measures = np.array([face.measure for face in faces])
    counts = np.ceil(count / 2 * (measures / measures.sum() + 1 / len(faces))).astype(int)
    samples = [face.sample(own) for face, own in zip(faces, counts.tolist(), strict=True)]
    points, normals = map(np.concatenate, zip(*samples, strict=True))
    return points, normals
