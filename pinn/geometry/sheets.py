"""One face of a primitive within a solid: its points by parameter, and whether each survives."""

import dataclasses
import functools

import numpy as np

from .solids import Primitive, Solid


@dataclasses.dataclass(frozen=True, eq=False)
class Sheet:
    """Its parameters are the primitive's, and then one for each axis in `along`."""

    solid: Solid
    leaf: int
    primitive: Primitive
    index: int  # among the faces of the primitive
    along: tuple[int, ...]  # the axes of space across which the primitive extends
    lower: np.ndarray  # a box around what may survive
    upper: np.ndarray
    step: np.ndarray  # by axis
    beyond: Solid | None = None  # it survives only where this lies on its other side alone
    seams: tuple[tuple[int, float, float], ...] = ()  # nor in these planes: axis, place, slack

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
        near = self.primitive.reaches(cells, self.lower - self.step, self.upper + self.step)
        cells, measures = cells[near], measures[near]
        return cells, measures * np.prod((self.upper - self.lower)[list(self.along)])

    @property
    def is_uncut(self) -> bool:
        return self.solid is self.primitive and self.beyond is None and not self.seams

    def uncut(self, cells: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, ...]:
        """Points, the primitive's normals, and the measure per unit of `unit`."""
        own, along = list(self.primitive.axes), list(self.along)
        first, rest = np.split(unit, [self.primitive.parameters], axis=1)
        points = np.tile(self.lower, (len(unit), 1))
        normals, size = np.zeros_like(points), (self.upper - self.lower)[along]
        points[:, own], normals[:, own], stretch = self.primitive.surface(cells, first)
        points[:, along] += rest * size
        return points, normals, stretch * size.prod()

    def at(self, cells: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, ...]:
        """The same with outward normals; they and the measure are zero where nothing survives."""
        points, normals, stretch = self.uncut(cells, unit)
        sign = np.ones(len(points)) if self.is_uncut else self._sign(points, normals)
        return points, normals * sign[:, None] + 0.0, stretch * np.abs(sign)

    def beside(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """[side, point, axis]: a step behind each, and a step ahead."""
        step = normals * (np.abs(normals) @ self.step)[:, None]
        return np.stack([points - step, points + step])

    def _sign(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        sides = self.beside(points, normals)
        behind, ahead, owner = self.solid.across(*sides)
        sign = (behind.astype(float) - ahead) * (owner == self.leaf)
        if self.beyond is not None:
            sign *= (self.beyond.inside(sides[0]) == ahead) & (
                self.beyond.inside(sides[1]) == behind
            )
        return sign * ~self.in_seams(points, normals)

    def in_seams(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        found = np.zeros(len(points), bool)
        for axis, place, slack in self.seams:
            found |= (np.abs(points[:, axis] - place) <= slack) & (np.abs(normals[:, axis]) > 0.5)
        return found
