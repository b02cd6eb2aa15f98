"""Boxes, intervals of time, balls and polygons."""

from collections.abc import Sequence
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import ProblemError, by_name, require_positive
from ..core.names import check_name
from .axes import Axis, axes_of, check_owner
from .domains import Domain
from .polytopes import Polytope
from .sketches import Sketch, names_in, sized
from .solids import Slab, Sphere

MOST_VERTICES = 20_000


class Sizeable:
    """A shape whose sizes may name parameters. If one does, a `Sketch` is made in its place."""

    options: tuple[str, ...] = ("name",)  # the keywords that are no sizes

    def __new__(cls, /, *arguments: object, **keywords: object) -> Self:
        arguments = (*map(sized, arguments[:1]), *arguments[1:])
        for key, own in keywords.items():
            if key not in cls.options and (cls is Ball or not isinstance(own, str)):  # no interval
                keywords[key] = sized(own)
        if not names_in((arguments, keywords)):
            return super().__new__(cls)
        return cast(Self, Sketch(cast(type[Domain], cls), arguments, keywords))


class Box(Sizeable, Domain):
    """An interval, a rectangle or a box in any dimension.

    Its sides are the boundary parts `"x_min"`, `"x_max"` and so on.

    Args:
        name: A name for its whole boundary as a part, and for its inside as a subdomain. With
            `name="step"`, its sides are `"step.x_min"` and so on.
        **intervals: `(lower, upper)` for each coordinate by name. A list of intervals makes that
            coordinate a vector. An end may name a parameter, as in `x=(0, "length")`.

    Example:
        ```python
        plate = pinn.Box(x=(0, 2), y=(0, 1))
        ```
    """

    @by_name("Box takes each interval by its coordinate's name, as in Box(x=(0, 1), y=(0, 2)).")
    def __init__(self, /, *, name: str | None = None, **intervals: ArrayLike) -> None:
        super().__init__(axes_of("Box", name, intervals))


class Time(Sizeable, Domain):
    """An interval of time: alone for an ordinary equation, or as `space * Time(...)`.

    Operators such as `grad` leave it out. Its ends take `Initial` and `Final` conditions.

    Args:
        name: Accepted as for the shapes, but the ends of time are not boundary parts.
        **interval: `(start, end)` under the coordinate's name, as `t=(0, 10)`.
    """

    @by_name("Time takes its interval by the coordinate's name, as in Time(t=(0, 10)).")
    def __init__(self, /, *, name: str | None = None, **interval: ArrayLike) -> None:
        axes = axes_of("Time", name, interval)
        if len(axes) != 1 or axes[0].label != axes[0].coordinate:
            raise ProblemError("Time takes one interval, as in Time(t=(0, 1)).")
        super().__init__(axes)


class Ball(Sizeable, Domain):
    """A disc, or a ball in any dimension.

    Args:
        radius: The radius, or the name of a parameter.
        name: A name for its boundary as a part, and for its inside as a subdomain.
        **centre: The centre, by coordinate: a number or the name of a parameter. A list makes that
            coordinate a vector.

    Example:
        ```python
        hole = pinn.Ball(x=0.6, y=0.5, radius=0.2, name="hole")
        ```
    """

    @by_name("Ball takes its centre and its radius by name, as in Ball(x=0, y=0, radius=1).")
    def __init__(
        self, /, *, radius: float | str = 1.0, name: str | None = None, **centre: ArrayLike
    ) -> None:
        check_owner("Ball", name)
        radius = require_positive("Ball: radius", radius)
        if not centre:
            raise ProblemError("Ball needs a centre, as in Ball(x=0, y=0, radius=1).")
        axes, middle = [], []
        for coordinate, given in centre.items():
            check_name("coordinate", coordinate)
            values = _numbers(given)
            if values.ndim > 1 or not values.size or not np.isfinite(values).all():
                raise ProblemError(
                    f"Ball: {coordinate}={given!r} is not a coordinate of the centre. Give a "
                    "number, or a list of numbers for a vector."
                )
            for i, value in enumerate(values.ravel().tolist()):
                label = f"{coordinate}[{i}]" if values.ndim else coordinate
                axes.append(Axis(coordinate, label, value - radius, value + radius, False, name))
                middle.append(value)
        names = (name,) if name else ()
        if len(axes) == 1:
            super().__init__(axes, Slab((0,), axes[0].lower, axes[0].upper, (names, names), name))
        else:
            sphere = Sphere(tuple(range(len(axes))), np.array(middle), radius, (names,), name)
            with np.errstate(over="ignore"):
                if not 1e-290 < sphere.cells(0)[1][0] < 1e290:
                    raise ProblemError(
                        f"Ball: in {len(axes)} dimensions, a radius of {radius:g} gives an area "
                        "beyond floating point. Choose units in which the radius is about "
                        f"{(len(axes) / 17) ** 0.5:.1g}."
                    )
            super().__init__(axes, sphere)


class Polygon(Sizeable, Domain):
    """The inside of a closed chain of straight edges, convex or not.

    Args:
        vertices: The corners in order, in either direction. A coordinate may name a parameter.
        coordinates: The names of the two coordinates.
        edges: The name of a boundary part, or None, for each edge. Edge i runs from vertex i to the
            next.
        name: A name for its whole boundary as a part, and for its inside as a subdomain.

    Example:
        ```python
        wedge = pinn.Polygon([(0, 0), (2, 0), (0, 1)], edges=["base", "slope", None])
        ```
    """

    options = ("name", "coordinates", "edges")

    def __init__(
        self,
        vertices: ArrayLike,
        coordinates: Sequence[str] = ("x", "y"),
        edges: Sequence[str | None] | None = None,
        *,
        name: str | None = None,
    ) -> None:
        check_owner("Polygon", name)
        points = _vertices(vertices)
        count = len(points)
        if edges is None:
            edges = [None] * count
        if not isinstance(edges, list | tuple) or not all(isinstance(e, str | None) for e in edges):
            raise ProblemError(f"Polygon: edges= takes a list of names, not {edges!r}.")
        if len(edges) != count:
            raise ProblemError(
                f"Polygon: it has {count} edges, but edges= has {len(edges)} names. Give one for "
                "each, from the first vertex on, with None for an edge that needs no name."
            )
        _check_simple(points)
        facets = np.column_stack([np.arange(count), np.roll(np.arange(count), -1)])
        arms = points - points[0]
        if _cross(arms, np.roll(arms, -1, axis=0)).sum() < 0:
            facets = facets[:, ::-1]
        faces = {edge: i for i, edge in enumerate(dict.fromkeys(edges))}
        names = tuple(tuple(dict.fromkeys(filter(None, (edge, name)))) for edge in faces)
        solid = Polytope((0, 1), points, facets, np.array([faces[e] for e in edges]), names, name)
        super().__init__(axes_around("Polygon", points, coordinates, name), solid)


def axes_around(
    kind: str, points: np.ndarray, coordinates: Sequence[str], owner: str | None
) -> list[Axis]:
    size = points.shape[1]
    if (
        not isinstance(coordinates, list | tuple)
        or not len(set(coordinates)) == len(coordinates) == size
    ):
        raise ProblemError(
            f"{kind}: coordinates= takes {size} different names, as in {tuple('xyz'[:size])}, not "
            f"{coordinates!r}."
        )
    for coordinate in coordinates:
        check_name("coordinate", coordinate)
    spans = zip(coordinates, points.min(axis=0).tolist(), points.max(axis=0).tolist(), strict=True)
    return [Axis(name, name, lower, upper, False, owner) for name, lower, upper in spans]


def _numbers(given: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(given)
    except ValueError:
        return np.zeros(0)
    return array.astype(float) if array.dtype.kind in "iuf" else np.zeros(0)


def _vertices(given: ArrayLike) -> np.ndarray:
    points = _numbers(given)
    if points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all():
        raise ProblemError(
            "Polygon: the vertices must be pairs of finite numbers, as in "
            "Polygon([(0, 0), (1, 0), (0, 1)])."
        )
    rounding = 1e-12 * np.abs(points).max(initial=0)
    if len(points) > 1 and np.abs(points[0] - points[-1]).max() <= rounding:
        points = points[:-1]
    if not 3 <= len(points) <= MOST_VERTICES:
        raise ProblemError(
            f"Polygon: it has {len(points):,} vertices, and takes from 3 to {MOST_VERTICES:,}."
        )
    for i in np.flatnonzero(np.abs(points - np.roll(points, 1, axis=0)).max(1) <= rounding)[:1]:
        raise ProblemError(f"Polygon: vertex {i}, {_shown(points[i])}, is repeated. Remove one.")
    return points


def _check_simple(points: np.ndarray) -> None:
    """Edges may meet only their two neighbours, and only end to end."""
    ends = np.roll(points, -1, axis=0)
    edges, before = ends - points, points - np.roll(points, 1, axis=0)
    dot = (edges * before).sum(axis=1)
    for i in np.flatnonzero((dot < 0) & (np.abs(_cross(edges, before)) <= -1e-12 * dot))[:1]:
        raise ProblemError(
            f"Polygon: it doubles back on itself at vertex {i}, {_shown(points[i])}, so it has no "
            "area there. Move or remove that vertex."
        )
    lower, upper = np.minimum(points, ends), np.maximum(points, ends)
    for i in range(len(points) - 2):
        rest = np.s_[i + 2 : len(points) - (i == 0)]
        spans = (lower[rest, 0] <= upper[i, 0]) & (upper[rest, 0] >= lower[i, 0])
        near = i + 2 + np.flatnonzero(spans)
        near = near[(lower[near, 1] <= upper[i, 1]) & (upper[near, 1] >= lower[i, 1])]
        if not len(near):
            continue
        ours = [np.sign(_cross(edges[i], p[near] - points[i])) for p in (points, ends)]
        theirs = [np.sign(_cross(edges[near], p[i] - points[near])) for p in (points, ends)]
        for j in near[(ours[0] * ours[1] <= 0) & (theirs[0] * theirs[1] <= 0)][:1]:
            raise ProblemError(
                f"Polygon: it crosses or touches itself, where the edge from {_shown(points[i])} "
                f"to {_shown(ends[i])} meets that from {_shown(points[j])} to {_shown(ends[j])}. "
                "List the vertices in order around the outline; for a hole, subtract a Polygon."
            )


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _shown(point: np.ndarray) -> str:
    return f"({point[0]:g}, {point[1]:g})"
