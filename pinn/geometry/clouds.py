"""The regions of a domain that is no box."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from ..core.arrays import Array
from ..core.errors import ProblemError
from .pools import Dots, Source
from .regions import Numbers, Patches, Region, low_discrepancy, stratified
from .rules import Fineness, composite
from .solids import Slab

ALONG_TIME = 8  # panels, where space has hundreds of thousands of nodes already


@dataclasses.dataclass(frozen=True, eq=False)
class Cloud(Region):
    """A pool of points in space, from which `pick` chooses, times intervals of the other axes."""

    frame: Patches  # one box, which is flat and at zero along the axes of space
    in_space: np.ndarray  # by axis
    source: Source | Dots  # in compiled code, the dots alone

    @property
    def origin(self) -> Source:
        assert isinstance(self.source, Source), "dots alone have no faces to cut or integrate over"
        return self.source

    @property
    def count(self) -> int | None:
        faces = getattr(self.source, "faces", None)
        is_finite = faces and not faces[0].dimension and self.frame.count
        return len(self.source.dots.points) if is_finite else None

    @property
    def pieces(self) -> int:
        """The faces of a box that would need as many points."""
        faces = getattr(self.source, "faces", None)
        if not faces:
            return 4
        return sum(min(len(face.cells[0]), 8) + (face.primitive.parameters > 0) for face in faces)

    @property
    def active(self) -> tuple[bool, ...]:
        return (True, *self.frame.active[1:])

    @property
    def fixed(self) -> dict[int, float]:
        fixed = {a: value for a, value in self.frame.fixed.items() if not self.in_space[a]}
        if body := getattr(self.source, "body", None):
            fixed |= {a: float(body.lower[a]) for a in body.space if a not in body.free}
        return fixed

    def place(self, pick: Array, uniform: Numbers) -> tuple[Numbers, Numbers]:
        xp = uniform.__array_namespace__()
        shares = xp.asarray(self.source.dots.shares, dtype=uniform.dtype)
        return self._at(xp.searchsorted(shares[:-1], pick), uniform)

    def spread(self, count: int, dimension: int) -> tuple[np.ndarray, np.ndarray]:
        return self.place(stratified(count), low_discrepancy(count, dimension))

    def favour(self, pick: Array, uniform: Numbers) -> tuple[Numbers, Numbers, Numbers | float]:
        xp = uniform.__array_namespace__()
        weights = xp.asarray(self.source.dots.weights)
        index = xp.minimum((pick * len(weights)).astype("int32"), len(weights) - 1)
        points, normals = self._at(index, uniform)
        return points, normals, weights[index].astype(uniform.dtype)

    def _at(self, index: Array, uniform: Numbers) -> tuple[Numbers, Numbers]:
        xp, dots = uniform.__array_namespace__(), self.source.dots
        points, normals = (xp.asarray(array)[index].astype(uniform.dtype) for array in dots[:2])
        others = self.frame.place(xp.zeros(len(uniform)), uniform)[0]
        return xp.where(self.in_space, points, others), normals

    def section(self, fixed: Mapping[int, float]) -> Region:
        cuts = {axis: value for axis, value in fixed.items() if self.in_space[axis]}
        frame = self.frame.section({a: value for a, value in fixed.items() if a not in cuts})
        if not cuts:
            return Cloud(frame, self.in_space, self.source)
        body, faces = self.origin.body.section(cuts), self.origin.faces
        if faces is None and not body.free:
            return frame.section({axis: body.lower[axis] for axis in body.space})
        if faces is None:
            return Cloud(frame, self.in_space, Source(body))
        kept = []
        for face in faces:
            if cuts.keys() <= set(face.along):
                lower, upper = face.lower.copy(), face.upper.copy()
                axes = list(cuts)
                lower[axes] = upper[axes] = (body.lower + body.inward)[axes]
                along = tuple(axis for axis in face.along if axis not in cuts)
                kept.append(dataclasses.replace(face, along=along, lower=lower, upper=upper))
            elif not isinstance(face.primitive, Slab):
                raise ProblemError(
                    "a part can be cut only across an axis along which it is straight, such as a "
                    "cylinder's. Leave that coordinate out, or use evaluate at points of the part."
                )
        return Cloud(frame, self.in_space, Source(body, tuple(kept))) if kept else frame.subset([])

    def quadrature(self, fineness: Fineness | None = None) -> tuple[np.ndarray, ...]:
        """Nodes, normals and weights."""
        lower, upper = self.frame.lower[0], self.frame.upper[0]
        others = np.flatnonzero(upper > lower)
        if len(others) and fineness is None and len(self.origin.body.free) > 1:
            fineness = Fineness(6, 8 if len(self.origin.body.free) == 2 else 3, 32, 6, 1e-6)
        points, normals, weights = self.origin.quadrature(fineness)
        points = np.where(self.in_space, points, lower)
        nodes, shares = composite(8, ALONG_TIME)
        for axis in others:
            length = upper[axis] - lower[axis]
            points, normals = points.repeat(len(nodes), 0), normals.repeat(len(nodes), 0)
            points[:, axis] += np.tile(nodes * length, len(weights))
            weights = np.outer(weights, shares * length).ravel()
        return points, normals, weights

    def holds(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Whether each point of the boundary, with its normal, lies on these faces."""
        body, walls = self.origin.body, self.origin.faces
        assert walls
        first, own = walls[0], {(face.leaf, face.index) for face in walls}
        chosen = np.array([(face.leaf, face.index) in own for face in body.faces])
        rows, faces, found = body.touching(points)
        agrees = chosen[faces] & ((found * normals[rows]).sum(axis=1) > 0.99)
        agrees &= ~first.in_seams(points[rows], found)
        # Of faces that coincide, only one has the point.
        behind, ahead, owner = body.solid.across(*first.beside(points[rows], found))
        agrees &= (behind == ahead) | (owner == np.array([face.leaf for face in body.faces])[faces])
        return np.isin(np.arange(len(points)), rows[agrees])

    def kept(self, keep: np.ndarray) -> "Cloud":
        """With some of its pool, and so with no rule of quadrature."""
        return Cloud(self.frame, self.in_space, self.source.dots.kept(keep))
