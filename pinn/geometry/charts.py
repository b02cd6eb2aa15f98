"""The pieces of a region, each as the image of a box of parameters.

A row of parameters starts with the point's own coordinates. On a face of a shape it goes on with
the row of a cell among the face's, and with that cell's parameters.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator

import numpy as np

from .bodies import Body
from .clouds import Cloud
from .faces import Face, step_of
from .panels import Panels
from .polytopes import FEW_EDGES, Polytope
from .regions import Patches, Region
from .solids import Slab

Places = tuple[np.ndarray, np.ndarray]  # rows of lines, and places along them


@dataclasses.dataclass(frozen=True, eq=False)
class Chart:
    """A box or a side of one, whose parameters are its coordinates."""

    lower: np.ndarray  # [cell, parameter]
    upper: np.ndarray
    normal: np.ndarray  # by axis

    @functools.cached_property
    def axes(self) -> tuple[int, ...]:
        """The parameters that vary, the outermost first."""
        return tuple(np.flatnonzero(self.upper[0] > self.lower[0]).tolist())

    @property
    def shares(self) -> np.ndarray:
        """By parameter: about how much of the whole piece one cell spans."""
        return np.ones(self.lower.shape[1])

    @property
    def is_curved(self) -> bool:
        return False

    def place(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points, normals, and the measure per unit of the parameters."""
        return rows, np.broadcast_to(self.normal, rows.shape), np.ones(len(rows))

    def holds(self, rows: np.ndarray) -> np.ndarray:
        return self.place(rows)[2] > 0

    def breaks(self, lower: np.ndarray, upper: np.ndarray, axis: int) -> Places:
        """Where the cross-section of each box changes its form. They are flat along outer axes."""
        return np.zeros(0, int), np.zeros(0)

    def chords(self, lower: np.ndarray, upper: np.ndarray) -> Panels:
        """What it holds of lines along the last axis."""
        return whole(lower[:, self.axes[-1]], upper[:, self.axes[-1]])


@dataclasses.dataclass(frozen=True, eq=False)
class Inside(Chart):
    """That of a shape, or of a cut through it."""

    body: Body

    @functools.cached_property
    def axes(self) -> tuple[int, ...]:
        every = np.flatnonzero(self.upper[0] > self.lower[0]).tolist()
        return tuple(sorted(every, key=self.body.free.__contains__))

    @property
    def is_curved(self) -> bool:
        """Also with a mesh so fine that its outline alone gives breaks."""
        fine = (len(getattr(own, "facets", ())) > FEW_EDGES / 1.5 for own in self.body.primitives)
        return any(fine) and len(self.axes) == 3 or any(p.is_curved for p in self.body.primitives)

    @property
    def volume(self) -> float | None:
        """That of a mesh, which may have more edges than a rule can heed."""
        solid, is_whole = self.body.solid, len(self.body.free) == 3
        return solid.volume if isinstance(solid, Polytope) and is_whole else None

    def holds(self, rows: np.ndarray) -> np.ndarray:
        return self.body.solid.inside(rows + self.body.inward)

    def breaks(self, lower: np.ndarray, upper: np.ndarray, axis: int) -> Places:
        """The outlines of the primitives, and their crossings of the boxes' sides."""
        body, found = self.body, [(np.zeros(0, int), np.zeros(0))]
        step, later = step_of(body.solid, body.lower, body.upper), self.axes.index(axis) + 1
        for shape in (each for each in body.primitives if axis in each.axes):
            least, most = shape.extent()
            meets = (lower[:, shape.axes] <= most) & (upper[:, shape.axes] >= least)
            own = np.flatnonzero(meets.all(axis=1))
            inner = [a for a in self.axes[later:] if a in shape.axes]
            for way in itertools.product((None, 0, 1), repeat=len(inner)):
                points, rows = lower[own] + body.inward, np.ones(len(own), bool)
                for a, end in zip(inner, way, strict=True):
                    if end is not None:
                        side = (lower, upper)[end][own, a]
                        points[:, a] = side + (1 - 2 * end) * step[a]
                        rows &= (side > least[k := shape.axes.index(a)]) & (side < most[k])
                free = [a for a, end in zip(inner, way, strict=True) if end is None]
                if rows.any():
                    lines, places = shape.breaks(points[rows], axis, free)
                    found.append((own[rows][lines], places))
        lines, places = map(np.concatenate, zip(*found, strict=True))
        return lines, places

    def chords(self, lower: np.ndarray, upper: np.ndarray) -> Panels:
        rows, starts, ends = self.body.chords(lower)
        axis = self.axes[-1]
        starts, ends = np.maximum(starts, lower[rows, axis]), np.minimum(ends, upper[rows, axis])
        return whole(starts, ends)._replace(rows=rows).at(starts < ends)


@dataclasses.dataclass(frozen=True, eq=False)
class Surface(Chart):
    """A face of a shape. Along the axes where it is straight, the coordinates are parameters."""

    face: Face

    @classmethod
    def of(cls, face: Face, lower: np.ndarray, upper: np.ndarray) -> "Surface":
        count, shape, ends = len(face.cells[0]), face.primitive, []
        place = (shape.lower, shape.upper)[face.index] if isinstance(shape, Slab) else np.nan
        for end, point in enumerate([lower, upper]):
            point = np.where(np.isin(range(len(point)), shape.axes), place, point)
            unit = np.full((count, shape.parameters), end)
            ends.append(np.column_stack([np.tile(point, (count, 1)), np.arange(count), unit]))
        return cls(ends[0], ends[1], 0 * lower, face)

    @functools.cached_property
    def axes(self) -> tuple[int, ...]:
        every = np.flatnonzero(self.upper[0] > self.lower[0]).tolist()
        return (*(a for a in every if a not in self._columns), *self._columns[1:])

    @property
    def shares(self) -> np.ndarray:
        shares, size = np.ones(self.lower.shape[1]), len(self.normal)
        shares[size:] = len(self.lower) ** (-1 / max(self.face.primitive.parameters, 1))
        return shares

    @property
    def is_curved(self) -> bool:
        return any(leaf.is_curved for leaf, _ in self.face.trimming.others)

    @functools.cached_property
    def _columns(self) -> list[int]:
        """Those of the parameters that make a line of the face's `Trimming`."""
        return [*range(len(self.normal), self.lower.shape[1]), *self.face.along]

    @functools.cached_property
    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        """The origin and the length of each entry of such a line."""
        lower, upper = self.lower[0, self._columns], self.upper[0, self._columns]
        return lower, np.r_[1, (upper - lower)[1:]]

    def _lines(self, rows: np.ndarray) -> np.ndarray:
        return (rows[:, self._columns] - self._units[0]) / self._units[1]

    def place(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        face, lines, own = self.face, self._lines(rows), self.face.primitive.axes
        found, normals, stretch = face.at(face.cells[0][lines[:, 0].astype(int)], lines[:, 1:])
        points = rows[:, : len(self.normal)].copy()
        points[:, own] = found[:, own]
        return points, normals, stretch / self._units[1].prod()

    def _trimmed(self, lower: np.ndarray) -> np.ndarray:
        return ~self.face.is_plain[lower[:, len(self.normal)].astype(int)]

    def breaks(self, lower: np.ndarray, upper: np.ndarray, axis: int) -> Places:
        own = np.flatnonzero(self._trimmed(lower))
        if axis not in self._columns or not len(own):
            return super().breaks(lower, upper, axis)
        k = self._columns.index(axis)
        rows, places = self.face.trimming.breaks(self._lines(lower[own]), k)
        return own[rows], self._units[0][k] + places * self._units[1][k]

    def chords(self, lower: np.ndarray, upper: np.ndarray) -> Panels:
        is_trimmed, found = self._trimmed(lower), super().chords(lower, upper)
        if not self.face.dimension or not len(own := np.flatnonzero(is_trimmed)):
            return found
        rows, *ends = self.face.trimming.chords(self._lines(lower[own]))
        rows, (origin, length) = own[rows], (each[-1] for each in self._units)
        starts, ends = (
            (origin + length * end).clip(found.starts[rows], found.ends[rows]) for end in ends
        )
        cut = whole(starts, ends)._replace(rows=rows).at(starts < ends)
        return Panels(*map(np.concatenate, zip(found.at(~is_trimmed), cut, strict=True)))


def whole(starts: np.ndarray, ends: np.ndarray) -> Panels:
    return Panels(np.arange(len(starts)), starts, ends, np.zeros((len(starts), 2), bool))


def charts_of(region: Region) -> Iterator[Chart]:
    if isinstance(region, Patches):
        yield from map(Chart, region.lower[:, None], region.upper[:, None], region.normals)
        return
    assert isinstance(region, Cloud)
    body, frame = region.origin.body, region.frame
    if region.origin.faces is None:
        lower = np.where(region.in_space, body.lower, frame.lower)
        yield Inside(lower, np.where(region.in_space, body.upper, frame.upper), 0 * lower[0], body)
    for face in region.origin.faces or ():
        if len(face.cells[0]):
            lower = np.where(region.in_space, face.lower, frame.lower)
            yield Surface.of(face, lower[0], np.where(region.in_space, face.upper, frame.upper)[0])
