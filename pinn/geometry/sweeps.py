"""A shape that changes with some `Range`s."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NoReturn, cast

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import ProblemError
from .bodies import Body
from .clouds import Cloud
from .domains import Domain
from .frames import Frame
from .polytopes import Polytope
from .regions import Patches
from .solids import Combination, Slab, Solid, Sphere

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Swept(Domain):
    """Its box is around all the shapes, and a point is inside if it is at its own sizes.

    The sizes move the solid linearly. Its parts, and pictures of it, are those of the middle one.
    """

    def __init__(self, shapes: Sequence[Domain], sizes: Sequence[int], solids: Sequence[Solid]):
        """From the shapes at many values, the middle first; and the `solids` at the lower ends
        of the axes `sizes`, and then with each of those at its upper end.
        """
        lower = np.min([own.lower for own in shapes], axis=0).tolist()
        upper = np.max([own.upper for own in shapes], axis=0).tolist()
        ends = zip(shapes[0].axes, lower, upper, strict=True)
        axes = [dataclasses.replace(axis, lower=a, upper=b) for axis, a, b in ends]
        super().__init__(axes, shapes[0].shape)
        self.sizes, self.solids, self.typical = list(sizes), tuple(solids), shapes[0]

    def shares(self, values: np.ndarray) -> np.ndarray:
        """How far these values of the sizes are along their ranges."""
        return np.asarray((values - self.lower[self.sizes]) / (self.upper - self.lower)[self.sizes])

    def named(self, values: np.ndarray) -> dict[str, float]:
        return {self.labels[i]: own for i, own in zip(self.sizes, values.tolist(), strict=True)}

    def at(self, values: np.ndarray) -> Domain:
        return self._around(blend(self.solids, self.shares(values)))

    def groups(self, points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each set of values that the sizes have among the points, and the rows that have it."""
        values, which, counts = np.unique(
            points[:, self.sizes], axis=0, return_inverse=True, return_counts=True
        )
        rows = np.split(np.argsort(which.ravel(), kind="stable"), np.cumsum(counts)[:-1])
        return zip(values, rows, strict=False)

    def by_shape(
        self,
        function: Callable[[Domain, np.ndarray], np.ndarray],
        points: np.ndarray,
        out: np.ndarray,
    ) -> np.ndarray:
        for values, rows in self.groups(points):
            out[rows] = function(self.at(values), points[rows])
        return out

    def wrapped(self, points: np.ndarray, axes: Sequence[int]) -> np.ndarray:
        """Brought back along periodic axes, whose period may be a size."""

        def wrap(shape: Domain, own: np.ndarray) -> np.ndarray:
            wraps = shape.outside(own) & np.isin(np.arange(len(self.axes)), axes) & np.isfinite(own)
            with np.errstate(invalid="ignore"):
                return np.where(
                    wraps, shape.lower + (own - shape.lower) % (shape.upper - shape.lower), own
                )

        is_valid = axes and not self.outside(points)[:, self.sizes].any()
        return self.by_shape(wrap, points, points.copy()) if is_valid else points

    @property
    def body(self) -> Body:
        return cast(Body, Bodies(self))

    @property
    def parts(self) -> list[str]:
        return self.typical.parts

    def interior(self) -> Patches | Cloud:
        return self.typical.interior()

    def plot(self, path: str | os.PathLike[str] | None = None, /) -> "Figure":
        return self.typical.plot(path)

    def fix(self, values: Mapping[str, ArrayLike]) -> dict[int, float]:
        return Frame.fix(self, values)

    def swept(self, *_: object, **__: object) -> NoReturn:
        raise ProblemError(
            "This domain belongs to a problem whose sizes have a Range. Pass the shape that names "
            "the sizes, or use problem.given(values)."
        )

    __mul__ = _combined = swept


@dataclasses.dataclass(frozen=True)
class Bodies:
    """All that can be asked of many bodies at once."""

    domain: Swept

    def contains(self, points: np.ndarray) -> np.ndarray:
        def holds(shape: Domain, own: np.ndarray) -> np.ndarray:
            inside = shape.shape.inside(own)  # the quick test, which leaves the walls open
            return inside if inside.all() else shape.body.contains(own)

        return self.domain.by_shape(holds, points, np.zeros(len(points), bool))

    def normals(self, points: np.ndarray) -> np.ndarray:
        return self.domain.by_shape(lambda shape, own: shape.body.normals(own), points, 0 * points)


def numbers_of(solid: Solid) -> np.ndarray:
    """The sizes of its primitives, in order."""
    if isinstance(solid, Combination):
        return np.concatenate(list(map(numbers_of, solid.operands)))
    return np.hstack([np.ravel(getattr(solid, name)) for name in SIZES[type(solid)]])


def blend(solids: Sequence[Solid], shares: np.ndarray) -> Solid:
    """The first solid, moved by these shares of the way to each of the others."""
    if isinstance(first := solids[0], Combination):
        columns = zip(*(cast(Combination, own).operands for own in solids), strict=True)
        return dataclasses.replace(first, operands=tuple(blend(own, shares) for own in columns))
    moved = {}
    for name in SIZES[type(first)]:
        start, *others = (getattr(own, name) for own in solids)
        if any(np.any(own != start) for own in others):
            moved[name] = start + sum(
                k * (own - start) for k, own in zip(shares, others, strict=True)
            )
    return dataclasses.replace(first, **moved) if moved else first  # type: ignore[type-var]


SIZES: dict[type, tuple[str, ...]] = {
    Slab: ("lower", "upper"),
    Sphere: ("centre", "radius"),
    Polytope: ("vertices",),
}
