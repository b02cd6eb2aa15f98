"""Domains: how they combine, and the regions that they have."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..core.display import domain_html
from ..core.errors import ProblemError, choices, warn
from .axes import Axis, Range
from .bodies import Body
from .clouds import Cloud
from .faces import STEP, Face
from .frames import Frame
from .pools import Source
from .regions import SLACK, Patches, Region
from .solids import Combination, Slab, Solid

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclasses.dataclass
class _Known:
    """What was found of space alone, and is kept since pools take a while to fill."""

    body: Body | None = None
    subdomains: dict["Domain | str", "Domain"] = dataclasses.field(default_factory=dict)
    # By their faces, None for the inside, and the axes whose ends are left out.
    sources: dict[tuple[tuple[Face, ...] | None, tuple[int, ...]], Source] = dataclasses.field(
        default_factory=dict
    )


class Domain(Frame):
    """Where a problem is posed. Make one from `Box`, `Ball`, `Polygon`, `Mesh` and `Time`.

    `a | b`, `a & b` and `a - b` are the union, the intersection and the difference of two shapes.
    With `&` and `-`, `b` may lack some coordinates, and then extends along them. `a * b` is the
    product of domains with different coordinates. A named part of the boundary is what survives of
    it in the result.

    Example:
        ```python
        plate = pinn.Box(x=(0, 2), y=(0, 1)) - pinn.Ball(x=0.6, y=0.5, radius=0.2, name="hole")
        domain = plate * pinn.Time(t=(0, 10))
        print(domain.parts)
        ```
    """

    def __init__(self, axes: Sequence[Axis], solid: Solid | None = None) -> None:
        super().__init__(axes)
        self.solid = solid
        self._known = _Known()

    def __mul__(self, other: "Domain") -> "Domain":
        if not isinstance(other, Domain):
            return NotImplemented
        if shared := sorted(set(self.coordinates) & set(other.coordinates)):
            raise ProblemError(f"Both factors of a domain have {shared[0]!r}. Rename one.")
        if self.time is not None and other.time is not None:
            raise ProblemError("A domain has at most one Time. Make the other a Box.")
        axes = self.axes + other.axes
        if self.is_box and other.is_box:
            return Domain(axes)
        solids = [each._shape_in(Domain(axes)) for each in (self, other) if each.space]
        return Domain(axes, Combination.of("&", *solids) if len(solids) > 1 else solids[0])

    def __or__(self, other: "Domain") -> "Domain":
        return self._combined("|", other) if isinstance(other, Domain) else NotImplemented

    def __and__(self, other: "Domain") -> "Domain":
        return self._combined("&", other) if isinstance(other, Domain) else NotImplemented

    def __sub__(self, other: "Domain") -> "Domain":
        return self._combined("-", other) if isinstance(other, Domain) else NotImplemented

    def _combined(self, operator: Literal["|", "&", "-"], other: "Domain") -> "Domain":
        if operator == "&" and len(other.space) > len(self.space):
            return other & self
        subject = f"The domains ({self}) {operator} ({other})"
        self._check_operand(subject, other, is_whole=operator == "|")
        if self.radius is None and other.radius is not None:
            raise ProblemError(f"{subject}: combine the sections first, then use Axisymmetric.")
        solid = Combination.of(operator, self.shape, other._shape_in(self))
        if (domain := self._around(solid))._is_empty:
            raise ProblemError(f"{subject} leave nothing. Check their places, sizes and order.")
        return domain

    def _around(self, solid: Solid) -> "Domain":
        lower, upper = solid.bounds(*np.outer([-np.inf, np.inf], np.ones(len(self.axes))))
        axes = list(self.axes)
        for i in self.space:
            if axes[i].is_radius and abs(lower[i]) <= STEP * upper[i]:
                lower[i] = 0
            axes[i] = dataclasses.replace(axes[i], lower=float(lower[i]), upper=float(upper[i]))
        return Domain(axes, solid)

    def during(self, start: float, end: float) -> "Domain":
        """With another interval of time."""
        axes = [
            dataclasses.replace(axis, lower=float(start), upper=float(end))
            if axis.is_time
            else axis
            for axis in self.axes
        ]
        domain = Domain(axes, self.solid)
        domain._known = self._known
        return domain

    def _check_operand(self, subject: str, other: "Domain", is_whole: bool) -> None:
        ours, theirs = ({d.labels[i] for i in d.space} for d in (self, other))
        if not theirs or not (theirs == ours if is_whole else theirs <= ours):
            raise ProblemError(
                f"{subject} do not have the same coordinates in space. Name them alike, or use * "
                "for a product."
            )
        if other.time is not None and other.axes[other.time] not in self.axes:
            raise ProblemError(
                f"{subject} differ in time. Combine in space, then multiply by Time."
            )

    @property
    def is_box(self) -> bool:
        return self.solid is None

    @functools.cached_property
    def shape(self) -> Solid:
        """The solid, which for a box is made of slabs."""
        if self.solid is not None:
            return self.solid
        boxes = []
        for owner, own in itertools.groupby(self.space, lambda i: self.axes[i].owner):
            ends = ((i, self.axes[i]) for i in own)
            slabs = (Slab((i,), a.lower, a.upper, (a.parts(-1), a.parts(1))) for i, a in ends)
            boxes.append(Combination("&", tuple(slabs), owner))
        return boxes[0] if len(boxes) == 1 else Combination("&", tuple(boxes))

    def _shape_in(self, other: "Domain") -> Solid:
        places = {label: i for i, label in enumerate(other.labels)}
        return self.shape.moved([places.get(label, -1) for label in self.labels])

    @property
    def body(self) -> Body:
        if self._known.body is None:
            self._known.body = Body(self.shape, self.space, self.lower, self.upper)
        return self._known.body

    @property
    def _is_empty(self) -> bool:
        is_flat = self.upper - self.lower <= 1e-14 * np.abs(self.upper)  # but for rounding
        return is_flat[list(self.space)].any() or not len(self.body.sample(1)[0])

    def contains(self, points: ArrayLike) -> np.ndarray:
        """Whether points are inside the domain or on its boundary, to within 1e-6 of its size.

        Args:
            points: An array whose last axis has every coordinate, in the domain's order.

        Returns:
            An array of booleans, with one for each point.
        """
        points = np.asarray(points, float)
        if points.shape[-1:] != (len(self.axes),):
            raise ProblemError(
                f"contains takes points with a column for each of {', '.join(self.labels)}, not "
                f"an array of shape {points.shape}."
            )
        inside = np.asarray(~self.outside(points).any(axis=-1))
        if not self.is_box:
            inside[inside] = self.body.contains(points[inside])
        return inside

    def within(self, where: "Domain | str") -> "Domain":
        """The subdomain that a shape or a name stands for, cut down to this domain.

        Args:
            where: A shape, or one of the names in `subdomains`.

        Returns:
            A domain whose boundary parts are its share of this one's.
        """
        if not isinstance(where, Domain | str):
            raise ProblemError(
                f"a subdomain is a shape, such as Box(x=(0, 0.5)), or its name, not {where!r}."
            )
        if where not in (known := self._known.subdomains):
            if isinstance(where, Domain):
                self._check_operand(f"the domain and its subdomain ({where})", where, False)
                solid = where._shape_in(self)
            elif found := [solid for name, solid in self.shape.subdomains() if name == where]:
                solid = Combination("|", tuple(found))
            else:
                advice = choices(where, self.subdomains) if self.subdomains else "Give a shape."
                raise ProblemError(f"there is no subdomain {where!r}. {advice}")
            domain = self._around(Combination("&", (self.shape, solid), is_subdomain=True))
            if domain._is_empty:
                raise ProblemError(f"the subdomain ({where}) has nothing in the domain ({self}).")
            known[where] = domain
        if self.time is None:
            return known[where]
        return known[where].during(self.lower[self.time], self.upper[self.time])

    @property
    def subdomains(self) -> list[str]:
        """The names that `where=` takes for a piece of the inside: shapes, or a mesh's groups."""
        return list(dict(self.shape.subdomains())) if self.space else []

    def interface(self, a: "Domain | str", b: "Domain | str") -> Region:
        """The common boundary of two subdomains, with normals out of the first."""
        first, beyond = self.within(a), self.within(b).shape
        faces = (dataclasses.replace(face, beyond=beyond) for face in first.body.faces)
        if not (shared := tuple(face for face in faces if face.measure > 0)):
            raise ProblemError(
                f"the subdomains ({a}) and ({b}) have no common boundary. They must touch, and "
                "not overlap: around an inclusion, use domain - inclusion."
            )
        return first._cloud(Source(first.body, shared))

    def _cloud(self, source: Source) -> Cloud:
        frame = self.box().section(dict.fromkeys(self.space, 0.0))
        return Cloud(frame, np.isin(np.arange(len(self.axes)), self.space), source)

    def plot(self, path: str | os.PathLike[str] | None = None, /) -> "Figure":
        """Draw the boundary's parts by name, with outward normals and sampled points.

        Args:
            path: A file to save the picture to. Left out, the figure belongs to pyplot.

        Returns:
            The Matplotlib figure.
        """
        from .drawing import plot_domain  # Matplotlib is slow to import

        body = self.body if 0 < len(self.space) <= 3 else None
        return plot_domain(self, body, self.interior(), self.is_box, path)

    def _repr_html_(self) -> str:
        return domain_html(self)

    def swept(self, ranges: Mapping[str, "Range"]) -> "Domain":
        """With an axis for each of these parameters, in place of any that it had."""
        if not ranges and not self.ranges:
            return self
        extra = [axis for name, own in ranges.items() for axis in own.axes(name)]
        return Domain([axis for axis in self.axes if not axis.range] + extra, self.solid)

    def __repr__(self) -> str:
        return super().__repr__() if self.is_box else f"a shape with {super().__repr__()}"

    @property
    def parts(self) -> list[str]:
        """The names of the boundary's parts, for conditions. The axis of revolution is not one."""
        return [name for name in self._names if name not in self.axis_names]

    @functools.cached_property
    def axis_names(self) -> list[str]:
        """Those that were given to sides of the section, and name nothing but the axis."""
        return [name for name in self._names if self.has_axis and not self._walls([name]).pieces]

    @property
    def _names(self) -> list[str]:
        if self.is_box:
            return list(self._sides)
        return list(dict.fromkeys(name for face in self.body.walls for name in face.names))

    @property
    def _sides(self) -> dict[str, list[tuple[int, int]]]:
        """The faces of each part of a box, as (axis, sign of the outward normal)."""
        parts: dict[str, list[tuple[int, int]]] = {}
        for axis, sign in itertools.product(self.space, (-1, 1)):
            for name in self.axes[axis].parts(sign):
                parts.setdefault(name, []).append((axis, sign))
        return parts

    def interior(self) -> Patches | Cloud:
        if self.is_box:
            return self.box()
        return self._cloud(self._known.sources.setdefault((None, ()), Source(self.body)))

    def surface(self) -> Patches | Cloud:
        """The boundary, with the faces that part a subdomain from the rest."""
        if self.is_box or self.body.walls == self.body.faces:
            return self.boundary()
        source = Source(self.body, self.body.faces)
        return self._cloud(self._known.sources.setdefault((source.faces, ()), source))

    def boundary(
        self,
        names: Sequence[str] | None = None,
        skip: Iterable[int] = (),
        keeps: Callable[[Sequence[str]], bool] = lambda _: True,
    ) -> Patches | Cloud:
        """The named parts, or else every face but those at the ends of the axes in `skip`.

        With no names, `keeps` chooses among the faces by the parts that each is in.
        """
        for name in names or ():
            self._check_part(name)
        return self._walls(names, skip, keeps)

    def _walls(
        self,
        names: Sequence[str] | None,
        skip: Iterable[int] = (),
        keeps: Callable[[Sequence[str]], bool] = lambda _: True,
    ) -> Patches | Cloud:
        if not self.is_box:
            return self._boundary_of_shape(names, tuple(sorted(skip)) * (names is None), keeps)
        if names is None:
            every = itertools.product(set(self.space) - set(skip), (-1, 1))
            return self.box_faces(f for f in every if keeps(self.axes[f[0]].parts(f[1])))
        faces = self._sides
        return self.box_faces(face for name in names for face in faces[name])

    def parts_at(self, point: np.ndarray, normal: np.ndarray) -> list[str]:
        """Those that hold a point of the boundary; of a box, those that are its side alone."""
        if self.is_box:
            axis = int(np.flatnonzero(normal)[0])
            return [name for name, own in self._sides.items() if own == [(axis, normal[axis])]]
        regions = {name: self._boundary_of_shape([name], ()) for name in self.parts}
        return [name for name, own in regions.items() if own.holds(point[None], normal[None])[0]]

    def _boundary_of_shape(
        self,
        names: Sequence[str] | None,
        skip: tuple[int, ...],
        keeps: Callable[[Sequence[str]], bool] = lambda _: True,
    ) -> Patches | Cloud:
        walls = (face for face in self.body.walls if keeps(face.names))
        faces = tuple(f for f in walls if names is None or set(names) & set(f.names))
        if (key := (faces, skip)) not in self._known.sources:
            slack, both = SLACK * (self.upper - self.lower), (self.lower, self.upper)
            axis = [(a, 0.0, 1e-3 * slack[a]) for a in self.space if (a, -1) in self.axis_sides]
            if seams := (*((a, ends[a], slack[a]) for a in skip for ends in both), *axis):
                cut = (dataclasses.replace(face, seams=seams) for face in faces)
                faces = tuple(face for face in cut if face.measure > 0)
            self._known.sources[key] = Source(self.body, faces)
        cloud = self._cloud(source := self._known.sources[key])
        return cloud if source.faces else cloud.frame.subset([])

    def _check_part(self, name: str) -> None:
        if name in self._names:
            return None if self.is_box else self._warn_if_shared(name)
        advice = choices(name, self.parts) if self.space else "The domain has no space."
        if self.space and not self.parts:
            advice = "No part has a name. Give the shape name=, or use a predicate."
        if self.space and any(name in face for p in self.body.primitives for face in p.names):
            advice = f"Nothing of it is left on the boundary of the combined shape. {advice}"
        if self.time is not None:
            advice += " For the ends of the time interval use Initial or Final."
        raise ProblemError(f"there is no boundary part {name!r}. {advice}")

    def _warn_if_shared(self, name: str) -> None:
        """Every box with no name has an x_min, so an inlet may take in the front of an obstacle."""
        for i, end in itertools.product(self.space, range(2)):
            if name in dataclasses.replace(self.axes[i], owner=None).parts(2 * end - 1):
                solids = (face.primitive for face in self.body.walls if name in face.names)
                slabs = (solid for solid in solids if isinstance(solid, Slab))
                places = sorted(slab.extent()[end][0] for slab in slabs)
                if places and places[-1] - places[0] > SLACK * (self.upper - self.lower)[i]:
                    warn(
                        f"the part {name!r} has faces of several boxes, from {self.labels[i]} = "
                        f"{places[0]:g} to {places[-1]:g}. To tell them apart give a box a name, "
                        f"as in Box(..., name='step'), whose face is then 'step.{name}'."
                    )

    def fix(self, values: Mapping[str, ArrayLike]) -> dict[int, float]:
        fixed = super().fix(values)
        cuts = {i: value for i, value in fixed.items() if i in self.space}
        if cuts and not self.is_box:
            cut = self.body.section(cuts)
            if not (len(cut.sample(1)[0]) if cut.free else self.body.contains(cut.lower[None])[0]):
                place = ", ".join(f"{self.labels[i]} = {value:g}" for i, value in cuts.items())
                raise ProblemError(f"{place} is outside the domain ({self}). Move it inside.")
        return fixed
