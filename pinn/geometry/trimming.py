"""Where the other primitives of a solid cut a face, along lines of its parameters.

A *line* is the row of a cell among the face's, followed by a value for each parameter.
"""

import dataclasses
import functools
import itertools

import numpy as np

from .rules import between
from .sheets import Sheet
from .solids import Bounds, Primitive

PROBES = {1: 2048, 2: 160}  # along a line across a large cell, by the dimension of the face
HALVINGS, MOST_MARKS = 30, 256
END = 1e-8  # of a line: a cut this near its end is where the next face meets it
OFF_CENTRE = 0.47  # since the middle of a stretch is often where another surface is tangent


@dataclasses.dataclass(frozen=True, eq=False)
class Trimming:
    face: Sheet

    @functools.cached_property
    def others(self) -> list[tuple[Primitive, Bounds]]:
        """The leaves that may cut it."""
        face = self.face
        solids = [face.solid] if face.beyond is None else [face.solid, face.beyond]
        near = face.lower - 2 * face.step, face.upper + 2 * face.step
        leaves = (leaf for solid in solids for leaf in solid.leaves(*near))
        return [
            (p, box) for p, box in leaves if p is not face.primitive and (box[0] <= box[1]).all()
        ]

    def breaks(self, lines: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows and places: exact along an axis of space, and otherwise found by probes."""
        is_straight = axis > self.face.primitive.parameters
        rows, places = (self._outlines if is_straight else self._probed)(lines, axis)
        inner, every = (places > END) & (places < 1 - END), np.arange(len(lines))
        return np.r_[rows[inner], every, every], np.r_[places[inner], 0 * every, 0 * every + 1]

    def chords(self, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, starts and ends of the stretches that survive along the last parameter."""
        face = self.face
        if face.is_uncut:
            return np.arange(len(lines)), np.zeros(len(lines)), np.ones(len(lines))
        found = between(*self.breaks(lines, face.dimension))
        rows, starts, ends = (each[found[2] - found[1] > END**1.5] for each in found)
        within = starts + OFF_CENTRE * (ends - starts)
        kept = face.at(*self._placed(lines[rows], face.dimension, within))[2] > 0
        goes_on = np.r_[False, kept[1:] & kept[:-1] & (rows[1:] == rows[:-1])][: len(rows)]
        first, last = kept & ~goes_on, kept & ~np.roll(goes_on, -1)
        long = ends[last] - starts[first] > END
        return rows[first][long], starts[first][long], ends[last][long]

    def _placed(self, lines: np.ndarray, axis: int, places: np.ndarray) -> tuple[np.ndarray, ...]:
        """Cells and parameters, for these places along one axis."""
        unit = np.column_stack([lines[:, 1:axis], places, lines[:, axis + 1 :]])
        return self.face.cells[0][lines[:, 0].astype(int)], unit

    def _beside(self, lines: np.ndarray, axis: int, places: np.ndarray) -> np.ndarray:
        return self.face.beside(*self.face.uncut(*self._placed(lines, axis, places))[:2])

    def _outlines(self, lines: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        face = self.face
        own, *later = face.along[axis - 1 - face.primitive.parameters :]
        sides = self._beside(lines, axis, lines[:, axis])
        found = [(np.zeros(0, int), np.zeros(0))]
        for leaf, _ in self.others:
            found += [leaf.breaks(side, own, later) for side in sides if own in leaf.axes]
        rows, places = map(np.concatenate, zip(*found, strict=True))
        return rows, (places - face.lower[own]) / (face.upper - face.lower)[own]

    def _hints(self, lines: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        distinct, rows = np.unique(lines[:, 0].astype(int), return_inverse=True)
        places = self.face.primitive.locate(self.face.cells[0][distinct], self._marks)
        return np.arange(len(lines)).repeat(len(self._marks)), places[rows, :, axis - 1].ravel()

    @functools.cached_property
    def _marks(self) -> np.ndarray:
        """Points that show where the other leaves are, so that no small hole is stepped over."""
        face, axes = self.face, list(self.face.primitive.axes)
        marks = [np.zeros((0, len(face.lower)))]
        for leaf, (lower, upper) in self.others:
            own = getattr(leaf, "vertices", np.zeros((0, len(leaf.axes))))
            own = own[:: 1 + len(own) // 32]
            vertices = np.tile((lower + upper) / 2, (len(own), 1))
            vertices[:, leaf.axes] = own
            marks += [np.linspace(lower, upper, 3), vertices]
        unique = np.unique(np.concatenate(marks), axis=0)
        corners = np.tile(face.lower, (2 ** len(axes), 1))
        corners[:, axes] = list(itertools.product(*np.transpose([face.lower, face.upper])[axes]))
        return np.concatenate([unique[:: 1 + len(unique) // MOST_MARKS], corners])

    def _probed(self, lines: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """The hints, and the crossings with each other surface, found by halving.

        The surfaces are taken one by one, since two of them may be closer than the probes are.
        """
        face, every, hints = self.face, np.arange(len(lines)), self._hints(lines, axis)
        count = max(6, int(PROBES[face.dimension] / len(face.cells[0]) ** (1 / face.dimension)))
        rows = np.r_[hints[0], every.repeat(count)]
        places = np.r_[hints[1].clip(0, 1), np.tile(np.linspace(0, 1, count), len(lines))]
        # A chord is judged piece by piece, so that a cut which the probes miss costs little.
        found = [(rows, places) if axis == face.dimension else hints]
        rows, starts, ends = between(rows, places)
        rows = np.r_[rows, every, every]
        places = np.r_[starts + OFF_CENTRE * (ends - starts), 0 * every + END, 0 * every + 1 - END]
        order = np.lexsort((places, rows))
        rows, places = rows[order], places[order]
        points, same = self._beside(lines[rows], axis, places), (rows[1:] == rows[:-1])[:, None]
        for (leaf, _), side in itertools.product(self.others, range(2)):
            state = leaf.sides(points[side])
            turns, surface = np.nonzero(same & (state[1:] != state[:-1]))
            low, high, was = places[turns], places[turns + 1], state[turns, surface]
            for _ in range(HALVINGS if len(turns) else 0):
                middle = (low + high) / 2
                now = leaf.sides(self._beside(lines[rows[turns]], axis, middle)[side])
                stays = now[np.arange(len(turns)), surface] == was
                low, high = np.where(stays, middle, low), np.where(stays, high, middle)
            found.append((rows[turns], low))
        rows, places = map(np.concatenate, zip(*found, strict=True))
        return rows, places
