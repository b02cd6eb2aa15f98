"""A grid of equal cells between the planes where walls lie or terms jump."""

import dataclasses
import functools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ..local.materials import Materials
from .outline import BLOCK, Outline

MARGIN = 8  # cells inside, for each in a margin

Side = tuple[int, int]  # an axis of the grid, and the sign of the outward normal


class Faces(NamedTuple):
    """Those across one axis that have a cell on one side only."""

    places: tuple[np.ndarray, ...]  # among all faces
    cells: tuple[np.ndarray, ...]
    signs: np.ndarray  # of the outward normal
    points: np.ndarray  # [face, axis], at the start of time
    normals: np.ndarray
    areas: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Grid:
    """Its arrays have the axes of space. Beyond an open side it may go on, in a *margin* of ever
    wider cells, since merely copying the last cell would reflect a part of each shock.
    """

    outline: Outline
    fineness: float  # over that of the first grid
    margins: Collection[Side] = ()
    reach: float = 0.0  # of the margins
    busy: np.ndarray | None = None  # [axis, end] of a box, outside which the state is one constant

    def __str__(self) -> str:
        return " × ".join(f"{count:,}" for count in self.counts) + " cells"

    @property
    def materials(self) -> Materials:
        return self.outline.materials

    @functools.cached_property
    def _stretches(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """By axis: the planes, and between them the number of cells and whether they are busy."""
        found, block = [], self.outline.block / self.fineness
        for k, planes in enumerate(self.outline.planes):
            ends = planes[[0, -1]] if self.busy is None else self.busy[k] + [-block, block]
            for end in ends.clip(planes[0], planes[-1]):
                planes = np.union1d(planes, end) if np.abs(planes - end).min() >= block else planes
            is_busy = (planes[1:] > ends[0]) & (planes[:-1] < ends[1])
            blocks = np.where(is_busy, np.ceil(np.diff(planes) / block - 1e-9), 1)
            found.append((planes, BLOCK[len(self.outline.planes)] * blocks, is_busy))
        return found

    @functools.cached_property
    def inner(self) -> list[np.ndarray]:
        """By axis, the edges of the cells in the domain's box."""
        each = ((np.r_[0, np.cumsum(counts)], planes) for planes, counts, _ in self._stretches)
        return [np.interp(np.arange(ends[-1] + 1), ends, planes) for ends, planes in each]

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(len(own) - 1 for own in self.inner)

    @functools.cached_property
    def spacing(self) -> float:
        """The mean width of the cell at a busy point."""
        each = ((np.diff(planes), *rest) for planes, *rest in self._stretches)
        return float(np.mean([np.average(own / n, weights=own * on) for own, n, on in each]))

    @functools.cached_property
    def edges(self) -> list[np.ndarray]:
        return [
            np.r_[own[0] - self._margin(k, -1)[::-1], own, own[-1] + self._margin(k, 1)]
            for k, own in enumerate(self.inner)
        ]

    @functools.cached_property
    def core(self) -> tuple[slice, ...]:
        """The cells in the domain's box."""
        starts = (len(self._margin(k, -1)) for k in range(len(self.inner)))
        return tuple(slice(a, a + count) for a, count in zip(starts, self.counts, strict=True))

    def _margin(self, k: int, sign: int) -> np.ndarray:
        """The distances of its edges from the side."""
        if (k, sign) not in self.margins:
            return np.zeros(0)
        width, count = np.diff(self.inner[k])[-(sign > 0)], max(self.counts[k] // MARGIN, MARGIN)
        sums = np.cumsum(width * np.exp(np.outer(np.arange(100) / 5, np.arange(count) / count)), 1)
        return np.asarray(sums[sums[:-1, -1].searchsorted(self.reach)])

    def extended(self, values: np.ndarray) -> np.ndarray:
        """From the core to all cells."""
        pairs = zip(self.core, self.edges, strict=True)
        return np.pad(values, [(own.start, len(e) - 1 - own.stop) for own, e in pairs], "edge")

    def along(self, k: int, values: np.ndarray) -> np.ndarray:
        """Shaped to broadcast."""
        return values.reshape([-1 if k == axis else 1 for axis in range(len(self.edges))])

    def inset(self, k: int, places: np.ndarray) -> np.ndarray:
        """Terms are never read on the boundary, or beyond it."""
        step = self.materials.step[self.materials.axes[k]]
        return self.along(k, places.clip(self.inner[k][0] + step, self.inner[k][-1] - step))

    @functools.cached_property
    def centres(self) -> list[np.ndarray]:
        return [self.inset(k, (own[1:] + own[:-1]) / 2) for k, own in enumerate(self.edges)]

    @functools.cached_property
    def widths(self) -> list[np.ndarray]:
        return [self.along(k, np.diff(own)) for k, own in enumerate(self.edges)]

    def points(self, places: Sequence[np.ndarray]) -> np.ndarray:
        """[..., axis] at the start of time, from coordinates in space that broadcast."""
        domain = self.materials.domain
        stacked = np.stack(np.broadcast_arrays(*places), axis=-1)
        return np.insert(stacked, domain.time or 0, domain.lower[domain.time], axis=-1)

    @functools.cached_property
    def is_inside(self) -> np.ndarray:
        """By cell."""
        return self.materials.domain.contains(self.points(self.centres))

    @functools.cached_property
    def volumes(self) -> np.ndarray:
        """Zero outside the domain."""
        found = np.zeros(self.is_inside.shape)
        found[self.core] = (self.is_inside * functools.reduce(np.multiply, self.widths))[self.core]
        return found

    def is_periodic(self, k: int) -> bool:
        return self.materials.axes[k] in self.materials.periodic

    def faces(self, k: int, has_cell: np.ndarray) -> Faces:
        pads = [(int(k == axis),) * 2 for axis in range(has_cell.ndim)]
        padded = np.pad(1 * has_cell, pads, "wrap" if self.is_periodic(k) else "constant")
        index = np.nonzero(changes := -np.diff(padded, axis=k))
        signs, cells = changes[index], list(index)
        cells[k] = (index[k] - (signs > 0)) % has_cell.shape[k]
        places = [own.ravel()[at] for own, at in zip(self.centres, cells, strict=True)]
        places[k] = self.edges[k][index[k]].clip(*self.inner[k][[0, -1]])
        normals = np.outer(signs, np.arange(has_cell.ndim + 1) == self.materials.axes[k])
        areas = self.volumes[*cells] / self.widths[k].ravel()[cells[k]]
        return Faces(index, tuple(cells), signs, self.points(places), 1.0 * normals, areas)
