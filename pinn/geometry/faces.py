"""What survives of one face of a primitive, on the boundary of a solid."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .regions import SCATTERED_NODES, low_discrepancy
from .rules import FINE, Fineness, Nested, between, gauss
from .solids import Primitive, Solid, Sphere

STEP = 1e-10  # of the solid's size: how far to either side of a face a point is tried
TRIALS, MOST_TRIALS = 2**10, 2**19
PROBES = {1: 2048, 2: 160}  # along a line across a large cell, by the dimension of the face
HALVINGS, MOST_MARKS = 30, 256
MOST_NODES = 2**20


@dataclasses.dataclass(frozen=True, eq=False)
class Face:
    """Its parameters are the primitive's, and then one for each axis in `along`."""

    solid: Solid
    leaf: int
    primitive: Primitive
    index: int  # among the faces of the primitive
    along: tuple[int, ...]  # the axes of space across which the primitive extends
    lower: np.ndarray  # a box around what may survive
    upper: np.ndarray
    step: np.ndarray  # by axis
    beyond: Solid | None = None  # it survives only where this lies on its other side
    seams: tuple[tuple[int, float], ...] = ()  # and not in these planes, as axis and place

    @property
    def names(self) -> tuple[str, ...]:
        return self.primitive.names[self.index]

    @property
    def dimension(self) -> int:
        return self.primitive.parameters + len(self.along)

    @functools.cached_property
    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Their numbers, and their measures before any is cut."""
        cells, measures = self.primitive.cells(self.index)
        return cells, measures * np.prod((self.upper - self.lower)[list(self.along)])

    @property
    def is_uncut(self) -> bool:
        return self.solid is self.primitive and self.beyond is None and not self.seams

    def at(self, cells: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, ...]:
        """Points, outward normals, and the measure per unit of `unit`; the last two are zero
        where the face does not survive.
        """
        own, along = list(self.primitive.axes), list(self.along)
        first, rest = np.split(unit, [self.primitive.parameters], axis=1)
        points = np.tile(self.lower, (len(unit), 1))
        normals, size = np.zeros_like(points), (self.upper - self.lower)[along]
        points[:, own], normals[:, own], stretch = self.primitive.surface(cells, first)
        points[:, along] += rest * size
        sign = np.ones(len(points)) if self.is_uncut else self._sign(points, normals)
        return points, normals * sign[:, None] + 0.0, stretch * size.prod() * np.abs(sign)

    def _sign(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        step = normals * (np.abs(normals) @ self.step)[:, None]
        behind, ahead, owner = self.solid.across(points - step, points + step)
        sign = (behind.astype(float) - ahead) * (owner == self.leaf)
        if self.beyond is not None:
            sign *= self.beyond.inside(points + sign[:, None] * step)
        for axis, place in self.seams:
            in_plane = np.abs(points[:, axis] - place) <= self.step[axis] / STEP * 1e-6
            sign *= ~(in_plane & (np.abs(normals[:, axis]) > 0.5))
        return sign

    def _even(self, count: int, start: int = 0) -> tuple[np.ndarray, ...]:
        cells, measures = self.cells
        many = len(cells) > 1
        unit = low_discrepancy(start + count, self.dimension + many)[start:]
        pick = np.searchsorted(np.cumsum(measures)[:-1], unit[:, 0] * measures.sum()) if many else 0
        first, rest = np.split(unit[:, int(many) :], [self.primitive.parameters], axis=1)
        unit = np.hstack([self.primitive.evened(first), rest])
        return self.at(np.broadcast_to(cells[pick], count), unit)

    @functools.cached_property
    def measure(self) -> float:
        """Exact for a curve, and otherwise good enough to share points out by."""
        if not len(self.cells[0]) or self.is_uncut:
            return float(self.cells[1].sum())
        if self.dimension == 1:
            return float(self.pieces[3].sum())
        for count in (TRIALS, 32 * TRIALS)[: 1 + (self.dimension == 2)] if self.dimension else [1]:
            if (share := np.mean(self._even(count)[2] > 0)) > 0.02:
                break
        return float(share * self.cells[1].sum())

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Uniform points and their normals; fewer than `count` if next to nothing survives."""
        if self.dimension == 1:
            cells, starts, ends, lengths = self.pieces
            place = (np.arange(count) + 0.5) / count * lengths.sum()
            i = np.searchsorted(np.cumsum(lengths)[:-1], place)
            back = (np.cumsum(lengths)[i] - place) / lengths[i]
            found = self.at(cells[i], (ends[i] - back * (ends - starts)[i])[:, None])
        else:
            trials = min(count * self.cells[1].sum() / self.measure, MOST_TRIALS)
            found = self._even(math.ceil(trials) if self.dimension else 1)
        return found[0][found[2] > 0], found[1][found[2] > 0]

    @functools.cached_property
    def pieces(self) -> tuple[np.ndarray, ...]:
        """Of a curve: the cell, the first and last parameter and the length of each stretch."""
        cells, measures = self.cells
        lines = np.column_stack([np.arange(len(cells)), np.zeros(len(cells))])
        rows, starts, ends = self._chords(lines)
        long = ends - starts > 100 * STEP
        rows, starts, ends = rows[long], starts[long], ends[long]
        return cells[rows], starts, ends, (ends - starts) * measures[rows]

    def quadrature(self, fineness: Fineness | None = None) -> tuple[np.ndarray, ...]:
        """Nodes, normals and weights."""
        cells, measures = self.cells
        if self.dimension not in PROBES:
            count = SCATTERED_NODES // 8 if self.dimension else 1
            points, normals, stretch = self._even(count)
            weights = (stretch > 0) * measures.sum() / count
        else:
            nodes, weights = map(np.concatenate, zip(*self._rules(fineness), strict=True))
            points, normals, stretch = self.at(cells[nodes[:, 0].astype(int)], nodes[:, 1:])
            weights = weights * stretch
        return points[weights > 0], normals[weights > 0], weights[weights > 0]

    def _rules(self, fineness: Fineness | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Nodes as a cell's row and its parameters. Small, whole cells take a product rule."""
        (cells, measures), size = self.cells, self.dimension
        fineness = fineness or (FINE[1] if size == 1 else Fineness(8, 16, 64, 60, 1e-8))
        panels = (measures / measures.sum()) ** (1 / size) * fineness.panels
        plain = panels <= 1
        if plain.any() and not self.is_uncut:
            trial = _product(np.flatnonzero(plain), np.linspace(1e-6, 1 - 1e-6, 4), size)
            kept = (self.at(cells[trial[:, 0].astype(int)], trial[:, 1:])[2] > 0).reshape(
                -1, 4**size
            )
            plain[plain] = kept.all(axis=1) | ~kept.any(axis=1)
        order = int(np.clip((MOST_NODES / len(cells)) ** (1 / size), 2, fineness.order))
        nodes, weights = gauss(order)
        rows = np.flatnonzero(plain)
        yield _product(rows, nodes, size), _product(rows, weights, size)[:, 1:].prod(axis=1)
        if (rows := np.flatnonzero(~plain)).size:
            splits = min(fineness.splits, 3 + 2000 // len(rows))
            fineness = fineness._replace(panels=math.ceil(panels[rows].max()), splits=splits)
            is_curved = any(isinstance(leaf, Sphere) for leaf, _ in self._others)
            axes, lengths = tuple(range(1, size + 1)), np.ones(size + 1)
            nested = Nested(axes, lengths, self._breaks, self._chords, fineness, is_curved)
            yield nested.rule(np.column_stack([rows, np.zeros((len(rows), size))]))

    @functools.cached_property
    def _others(self) -> list[tuple[Primitive, Any]]:
        """The leaves that may cut it."""
        solids = [self.solid] if self.beyond is None else [self.solid, self.beyond]
        near = self.lower - self.step, self.upper + self.step
        leaves = (leaf for solid in solids for leaf in solid.leaves(*near))
        return [
            (p, box) for p, box in leaves if p is not self.primitive and (box[0] <= box[1]).all()
        ]

    @functools.cached_property
    def _marks(self) -> np.ndarray:
        """Points that show where the other leaves are, so that no small hole is stepped over."""
        marks = [np.zeros((0, len(self.lower)))]
        for leaf, (lower, upper) in self._others:
            own = getattr(leaf, "vertices", np.zeros((0, len(leaf.axes))))
            own = own[:: 1 + len(own) // 32]
            corners = np.tile((lower + upper) / 2, (len(own), 1))
            corners[:, leaf.axes] = own
            marks += [np.linspace(lower, upper, 3), corners]
        unique = np.unique(np.concatenate(marks), axis=0)
        return unique[:: 1 + len(unique) // MOST_MARKS]

    def _breaks(self, lines: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        distinct, rows = np.unique(lines[:, 0].astype(int), return_inverse=True)
        if axis <= self.primitive.parameters:
            places = self.primitive.locate(self.cells[0][distinct], self._marks)[rows, :, axis - 1]
        else:
            a = self.along[axis - 1 - self.primitive.parameters]
            places = (self._marks[:, a] - self.lower[a]) / (self.upper - self.lower)[a]
            places = np.tile(np.unique(places), (len(lines), 1))
        places = np.where((places > 1e-7) & (places < 1 - 1e-7), places, 0)
        places = np.column_stack([places, np.tile([0, 1], (len(lines), 1))])
        return np.arange(len(lines)).repeat(places.shape[1]), places.ravel()

    def _chords(self, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where it survives along the last parameter: probed, and then found by halving."""
        every = np.arange(len(lines))
        if self.is_uncut:
            return every, np.zeros(len(lines)), np.ones(len(lines))

        def kept(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
            unit = np.column_stack([lines[rows, 1:-1], places])
            return self.at(self.cells[0][lines[rows, 0].astype(int)], unit)[2] > 0

        count = max(6, int(PROBES[self.dimension] / len(self.cells[0]) ** (1 / self.dimension)))
        rows, places = self._breaks(lines, self.dimension)
        rows = np.concatenate([rows, every.repeat(count)])
        places = np.concatenate([places, np.tile(np.linspace(0, 1, count), len(lines))])
        # Probes lie between the breaks, and just short of the ends, where other faces meet it.
        rows, starts, ends = between(rows, places)
        rows = np.concatenate([rows, every, every])
        places = np.concatenate([(starts + ends) / 2, every * 0 + 1e-8, every * 0 + 1 - 1e-8])
        order = np.lexsort((places, rows))
        rows, places = rows[order], places[order]
        state = kept(rows, places)
        is_first = np.diff(rows, prepend=-1) > 0
        turns = np.flatnonzero(~is_first & (state != np.roll(state, 1)))
        low, high = places[turns - 1], places[turns]
        for _ in range(HALVINGS if len(turns) else 0):
            middle = (low + high) / 2
            past = kept(rows[turns], middle) == state[turns]
            low, high = np.where(past, low, middle), np.where(past, middle, high)
        opening, closing = rows[is_first & state], rows[np.roll(is_first, -1) & state]
        rows = np.concatenate([opening, rows[turns], closing])
        places = np.concatenate([0.0 * opening, low, 0.0 * closing + 1])
        order = np.lexsort((places, rows))
        return rows[order][::2], places[order][::2], places[order][1::2]


def faces_of(solid: Solid, space: tuple[int, ...], lower: Any, upper: Any) -> Iterator[Face]:
    """Before any is known to survive."""
    step = np.maximum(STEP * (upper - lower), 1e-14 * np.maximum(np.abs(lower), np.abs(upper)))
    for leaf, (primitive, box) in enumerate(solid.leaves(lower, upper)):
        along = tuple(axis for axis in space if axis not in primitive.axes)
        if (box[0] < box[1])[list(along)].all() and (box[0] <= box[1]).all():
            for index in range(len(primitive.names)):
                yield Face(solid, leaf, primitive, index, along, *box, step)


def _product(rows: np.ndarray, nodes: np.ndarray, size: int) -> np.ndarray:
    grids = np.meshgrid(rows, *[nodes] * size, indexing="ij")
    return np.stack(grids, axis=-1).reshape(-1, size + 1)
