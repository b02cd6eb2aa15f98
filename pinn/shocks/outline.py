"""What all the grids of a problem share: the planes where walls lie or terms jump."""

import dataclasses
import functools

import numpy as np

from ..local.materials import Materials
from .suitability import Refused

# By the dimension of space: the cells along a block, and the blocks along the first grid.
BLOCK, FIRST = {1: 32, 2: 8, 3: 4}, {1: 8, 2: 6, 3: 4}
IN_FEATURE = 2  # cells across the narrowest


@dataclasses.dataclass(frozen=True, eq=False)
class Outline:
    materials: Materials

    @functools.cached_property
    def block(self) -> float:
        """The width of a block of the first grid, which must see every narrow feature."""
        domain, space = self.materials.domain, list(self.materials.axes)
        lengths, dimension = (domain.upper - domain.lower)[space], len(space)
        widest = lengths.prod() ** (1 / dimension) / FIRST[dimension]
        gaps = min(np.diff(own).min() for own in self._walls)
        return float(min(widest, 2 * gaps, self.narrowest[space].min() * BLOCK[dimension]))

    @functools.cached_property
    def narrowest(self) -> np.ndarray:
        """By axis: the most that a cell or a step may span."""
        lower, upper, is_resolved = self.materials.features
        widths = (upper - lower)[is_resolved]
        return np.asarray(widths.min(axis=0, where=widths > 0, initial=np.inf) / IN_FEATURE)

    @functools.cached_property
    def planes(self) -> list[np.ndarray]:
        """By axis of space. A jump is left inside a cell if its plane would make cells thin."""
        found = []
        for axis, places in zip(self.materials.axes, self._walls, strict=True):
            for place in sorted(at for a, at in self.materials.switches.planes if a == axis):
                if np.abs(places - place).min() >= self.block / 2:
                    places = np.union1d(places, place)
            found.append(places)
        return found

    @functools.cached_property
    def _walls(self) -> list[np.ndarray]:
        domain, step = self.materials.domain, self.materials.step
        points, normals = np.array([domain.lower, domain.upper]), np.ones((2, len(step)))
        if not domain.is_box:
            found = [face.sample(16) for face in domain.body.faces]
            points, normals = (np.vstack([own[k] for own in found]) for k in range(2))
            for point in points[np.abs(normals).max(axis=1) < 1 - 1e-12][:1]:
                place = ", ".join(f"{domain.labels[a]} = {point[a]:.3g}" for a in domain.space)
                raise Refused(
                    f"its wall at {place} does not lie along an axis, as the cells that follow "
                    "jumps do. Build the shape from boxes, or add a little viscosity."
                )
        each = (np.sort(points[np.abs(normals[:, a]) > 0.5, a]) for a in domain.space)
        pairs = zip(each, domain.space, strict=True)
        inner = ((own[np.diff(own, prepend=-np.inf) > step[a]], a) for own, a in pairs)
        return [np.r_[domain.lower[a], own[1:-1], domain.upper[a]] for own, a in inner]
