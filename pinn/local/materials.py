"""A problem's geometry as boxes see it: which equations and conditions hold at each point."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np

from ..analysis.features import Followed
from ..analysis.narrows import between_edges, blind_spot, features_of
from ..analysis.search import Features
from ..analysis.structure import Structure
from ..geometry import Cloud, Domain
from ..geometry.faces import step_of
from ..geometry.polytopes import Polytope
from ..geometry.solids import Slab
from ..notation.expression import Order, degree_of
from ..problem.lowering import Group, System
from ..problem.lowering.placement import fields_here
from ..problem.terms import Interface
from .cutting import Cutter
from .limits import MOST_FACETS, Exhausted, Unsuited
from .pixels import Pixels
from .surfaces import Wall
from .switches import Switches

MOST_VERTICES = 1000  # of one outline, at which Gauss rules break


@dataclasses.dataclass(frozen=True, eq=False)
class Materials:
    """A *material* is the subdomain of one group of equations. A *label* also tells apart the
    sides of the curved surfaces where terms jump: it is the material, plus a multiple of the
    number of materials.
    """

    structure: Structure
    goals: Sequence[Group] = ()  # whose edges the boxes follow too
    is_marched: bool = False  # so that the boxes divide space alone, and serve any time

    @property
    def system(self) -> System:
        return self.structure.system

    @functools.cached_property
    def axes(self) -> tuple[int, ...]:
        """Those along which boxes are split, and their units vary."""
        return tuple(self.domain.space if self.is_marched else range(len(self.domain.axes)))

    @functools.cached_property
    def is_spanned(self) -> np.ndarray:
        """By axis: whether it is one of those."""
        return np.isin(np.arange(len(self.step)), self.axes)

    @property
    def groups(self) -> list[Group]:
        return [*self.system.groups, *self.goals]

    @functools.cached_property
    def pixels(self) -> dict[Group, Pixels]:
        return {group: Pixels.of(self.system.problem, group) for group in self.groups}

    @functools.cached_property
    def _followed(self) -> dict[Group, Followed]:
        return {group: own.followed(group) for group, own in self.pixels.items() if own.images}

    @functools.cached_property
    def features(self) -> Features:
        if self._followed:
            return features_of(self.system.problem, self.groups, self._followed)
        parts = [self.structure.features, features_of(self.system.problem, self.goals)]
        return Features.joined(parts, len(self.step))

    @functools.cached_property
    def uncut(self) -> Features:
        """The features that cutting does not resolve, so that boxes must be as small."""
        if self.switches.curved is None or not len(self.features.lower):
            return self.features
        return between_edges(self.system.problem, self.groups, self.features, self._followed)

    @property
    def blind_spot(self) -> str | None:
        return blind_spot(self.system.problem, self.groups, self.uncut)

    @functools.cached_property
    def switches(self) -> Switches:
        return Switches.of(self.system.problem, self.groups, self.features, self.pixels)

    @property
    def domain(self) -> Domain:
        return self.system.problem.domain

    @functools.cached_property
    def way(self) -> int:
        """In which time runs: −1 if the state is given at its end."""
        time, origin = self.domain.time, self.structure.initial_time
        return -1 if time is not None and origin == self.domain.upper[time] else 1

    @functools.cached_property
    def outputs(self) -> list[np.ndarray]:
        """Of each material."""
        problem = self.system.problem
        return [
            np.sort(np.concatenate([problem.columns[field].ravel() for field in fields]))
            for group in self.system.equations
            for fields in [fields_here(problem, group.expression) or list(problem.axes)]
        ]

    def decay_rates(self, orders: Sequence[Order]) -> np.ndarray:
        """By order: its least size over the value's, in a layer that time or a flow along the wall
        has let grow for as long as they can.
        """
        time, lengths = self.domain.time, self.domain.upper - self.domain.lower
        counts = (set(order) <= {time} or degree_of(order) == 1 for order in orders)
        return np.array(
            [1 / lengths[list(o)].prod() if c else 0 for o, c in zip(orders, counts, strict=True)]
        )

    def share_fields(self, a: int, b: int) -> bool:
        return np.array_equal(self.outputs[a], self.outputs[b])

    @functools.cached_property
    def periodic(self) -> tuple[int, ...]:
        problem = self.system.problem
        axes = sorted(set[int]().union(*problem.periodic.values()))
        for field, axis in itertools.product(problem.axes, axes):
            if axis not in problem.periodic[field] and problem.ends_reached(field, axis):
                raise Unsuited("its fields differ in the axes along which they repeat")
        for group in self.system.groups if axes else ():
            normals = group.region.spread(256, len(problem.inputs))[1]
            is_on_seam = group.selection and (np.abs(normals[:, axes]) == 1).any()
            if is_on_seam and self.domain.is_box or (end := end_of(group)) and end[0] in axes:
                raise Unsuited("a condition holds on a periodic side")
        return tuple(axes)

    @functools.cached_property
    def step(self) -> np.ndarray:
        """By axis: surfaces that are closer than this coincide."""
        domain = self.domain
        if not domain.space:
            return 1e-10 * (domain.upper - domain.lower)
        shapes = (group.domain.shape for group in self.system.equations)
        return np.max([step_of(shape, domain.lower, domain.upper) for shape in shapes], axis=0)

    def inset(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Just behind a face, since a coefficient may jump on it or be infinite there."""
        return np.asarray(points - (np.abs(normals) @ self.step)[:, None] * normals)

    @functools.cached_property
    def cutter(self) -> Cutter:
        domains = [group.domain for group in self.system.equations if not group.domain.is_box]
        faces = [face for domain in domains for face in domain.body.faces]
        shapes = dict.fromkeys(f.primitive for f in faces if not isinstance(f.primitive, Slab))
        if sum(len(shape.facets) for shape in shapes if isinstance(shape, Polytope)) > MOST_FACETS:
            raise Exhausted(f"its meshes have more than {MOST_FACETS:,} facets")
        walls = [Wall(shape, self.step.max()) for shape in shapes]
        meetings = [own.body.ends[0] for own in domains if len(self.axes) == 2 == len(own.space)]
        few = [points for points in meetings if len(points) < MOST_VERTICES]
        vertices = np.vstack([np.zeros((0, len(self.step))), *few])
        vertices = np.where(self.is_spanned, vertices, self.domain.lower)
        surfaces = [*walls, *self.switches.surfaces]
        return Cutter(surfaces, self.labels, self.step, vertices, self.axes)

    def labels(self, points: np.ndarray) -> np.ndarray:
        found, groups = np.full(len(points), -1), self.system.equations
        for material, group in enumerate(groups):
            inside = _inside(group.domain, points)
            if (inside & (found >= 0)).sum() > 1e-3 * len(points):
                raise Unsuited("the subdomains of its equations overlap")
            found[inside] = material
        return np.where(found < 0, -1, found + len(groups) * self.switches.sides(points))

    def follows(self, point: np.ndarray) -> bool:
        """Whether cells end at this point because a term switches there."""
        slack, planes = 100 * self.step, self.switches.planes
        is_plane = any(abs(point[axis] - place) < slack[axis] for axis, place in planes)
        around = point + np.vstack([np.diag(slack), -np.diag(slack)])
        return is_plane or np.ptp(self.switches.sides(around)) > 0

    def conditions(
        self, points: np.ndarray, normals: np.ndarray, is_wall: np.ndarray, groups: Sequence[Group]
    ) -> np.ndarray:
        """[point, group]: 1 where it holds, and −1 where it does with the opposite normal."""
        problem, step = self.system.problem, normals * (np.abs(normals) @ self.step)[:, None]
        behind, ahead = points - 2 * step, points + 2 * step
        found, faces = np.zeros((len(points), len(groups)), np.int8), None
        for g, group in enumerate(groups):
            if group.kind == "interface":
                term = problem.terms[group.names[0]]
                assert isinstance(term, Interface)
                rows = np.flatnonzero(~is_wall)
                a, b = (
                    np.array([_inside(problem.piece(own), side[rows]) for side in (behind, ahead)])
                    for own in (term.a, term.b)
                )
                found[rows, g] = 1 * (a[0] & b[1]) - (a[1] & b[0])
            elif (end := end_of(group)) is not None:
                found[:, g] = is_wall & (points[:, end[0]] == end[1]) & (normals[:, end[0]] != 0)
                found[:, g] &= _inside(group.domain, behind)
            elif selection := group.selection:
                if isinstance(selection.faces, Cloud):
                    faces = self._faces(points, normals, behind, ahead) if faces is None else faces
                    own = selection.faces.origin.faces or ()
                    holds = np.isin(faces, [face.leaf + 1j * face.index for face in own])
                else:
                    holds = selection.faces.holds(points, normals)
                rows = np.flatnonzero(holds & is_wall)
                if group.domain is not self.domain:
                    rows = rows[_inside(group.domain, behind[rows])]
                found[rows, g] = selection.chooses(points[rows], normals[rows]) if len(rows) else 0
        return found

    def _faces(
        self, points: np.ndarray, normals: np.ndarray, behind: np.ndarray, ahead: np.ndarray
    ) -> np.ndarray:
        """The face of the shape that each point is on, as its leaf plus i times its index."""
        owners, found = self.domain.shape.across(behind, ahead)[2], np.full(len(points), -1 + 0j)
        for leaf in np.unique(owners[owners >= 0]):
            shape, own = self.domain.body.primitives[leaf], np.flatnonzero(owners == leaf)
            slack = 4 * self.step[list(shape.axes)].max()
            rows, indices, theirs = shape.touches(points[own], slack)
            order = np.argsort(np.abs((theirs * normals[own[rows]][:, shape.axes]).sum(axis=1)))
            found[own[rows[order]]] = leaf + 1j * indices[order]
        return found


def end_of(group: Group) -> tuple[int, float] | None:
    """The axis and the place, if the group holds on a whole end of one, as `Initial` does."""
    if group.kind == "section" and len(fixed := group.region.fixed) == 1:
        ((axis, place),) = fixed.items()
        is_on_axis = axis == group.domain.radius and place == 0
        if place in (group.domain.lower[axis], group.domain.upper[axis]) and not is_on_axis:
            return axis, place
    return None


def _inside(domain: Domain, points: np.ndarray) -> np.ndarray:
    within = np.asarray(((points >= domain.lower) & (points <= domain.upper)).all(axis=1))
    return within if domain.is_box else within & domain.shape.inside(points)
