"""A quantity with the part of the domain over which it is integrated, or searched for a peak."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..analysis.features import survey
from ..core.errors import ProblemError
from ..core.precision import cast
from ..geometry import Domain, Region
from ..geometry.charts import Chart
from ..geometry.sketches import Sketch
from ..geometry.solids import Bounds
from ..geometry.tiles import Tiles, tiles_of
from ..problem.lowering import Selection
from ..problem.lowering.placement import common_domain, touched
from ..problem.problem import Problem
from ..problem.terms import Where
from ..spaces.local import Mosaic, mosaics
from ..spaces.model import Model
from ..spaces.windows import Windows
from .evaluation import Quantity, dtype_of
from .points import axes_of, gather_points, periodic_axes, require_coordinates


@dataclasses.dataclass(frozen=True, eq=False)
class Extent:
    quantity: Quantity
    precise: Quantity  # the same in float64, which the search for narrow features needs
    domain: Domain
    selection: Selection | None  # of the boundary; without one, the inside is meant
    fixed: list[int]  # the axes whose values are given
    places: np.ndarray  # [place, axis]: those values
    shape: tuple[int, ...]  # of the places

    @classmethod
    def of(
        cls, problem: Problem, model: Model, fn: Any, where: Where, given: Mapping[str, Any]
    ) -> "Extent":
        precise = quantity = Quantity.of(problem, model, fn, edges=True, where=where)
        if dtype_of(model) != "float64":
            precise = Quantity.of(problem, cast(model, "float64"), fn, edges=True, where=where)
        domain, where = meant(problem, quantity.fields, where)
        if where is None and quantity.needs_normal:
            raise ProblemError("only a boundary has a normal. Name the part, as in where='x_min'.")
        view = problem.confined(domain)
        selection = None if where is None else Selection(view, where, periodic_axes(problem))
        require_coordinates(domain, given, quantity.axes & set(domain.ranges))
        places, shape = gather_points(problem, given, quantity.fields)
        fixed = sorted(axes_of(domain, given) | set(domain.ranges))
        extent = cls(quantity, precise, domain, selection, fixed, places, shape)
        if not extent.cut(extent.whole, domain.lower).pieces:
            raise ProblemError(
                "the part already fixes a coordinate that is given. Leave that coordinate out."
            )
        if selection:  # refuses a predicate that is none
            selection.chooses(*selection.faces.spread(1, len(domain.axes)))
        return extent

    @property
    def whole(self) -> Region:
        return self.selection.faces if self.selection else self.domain.interior()

    def cut(self, region: Region, place: np.ndarray) -> Region:
        return region.section({axis: place[axis] for axis in self.fixed})

    def regions(self, most: int) -> Iterator[tuple[Region, np.ndarray]]:
        """Each with the places, up to so many, at which it has the same outline."""
        is_alike = self.domain.is_box or not set(self.fixed) & set(self.domain.space)
        for start in range(0, len(self.places), step := most if is_alike else 1):
            yield self.cut(self.whole, self.places[start]), self.places[start : start + step]

    def chooses(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        if self.selection is None:
            return np.ones(len(points), bool)
        return self.selection.chooses(points, normals)

    def tiles(self, chart: Chart, places: np.ndarray) -> Tiles:
        return tiles_of(chart, places, self.fixed, self.cells, self._features)

    @functools.cached_property
    def cells(self) -> Bounds:
        """The boxes between which the fields jump: those of local networks, or windows of time."""
        model, domain = self.quantity.model, self.quantity.problem.domain
        if self.quantity.fields and (found := mosaics(model)):
            return _leaves(found[0])
        edges = np.zeros(1)
        if self.quantity.fields and isinstance(model, Windows):
            edges = np.asarray(model.edges, float)
        is_time = np.arange(len(domain.axes)) == domain.time
        lower = np.where(is_time, edges[:-1, None], domain.lower)
        return lower, np.where(is_time, edges[1:, None], domain.upper)

    @functools.cached_property
    def _features(self) -> Bounds:
        """Boxes around what is narrow in the quantity's own functions of the point."""
        quantity, lower, upper = self.precise, self.domain.lower.copy(), self.domain.upper.copy()
        lower[self.fixed] = self.places[:, self.fixed].min(axis=0)
        upper[self.fixed] = self.places[:, self.fixed].max(axis=0)
        assert quantity.with_switches
        found = survey(quantity.with_switches, quantity.problem.values, lower, upper)
        return found.lower, found.upper


def meant(problem: Problem, fields: set[str], where: Any) -> tuple[Domain, Where]:
    """The subdomain that `where` names, or else that of the fields, and the parts of its walls."""
    whole = problem.domain
    where = where.given(problem.known) if isinstance(where, Sketch) else where
    is_named = isinstance(where, str) and where not in whole.parts and where in whole.subdomains
    if isinstance(where, Domain) or is_named:
        return problem.piece(where), None
    domain = common_domain(problem, fields)
    return domain, touched(problem, where, domain)


def _leaves(mosaic: Mosaic) -> Bounds:
    axes, cuts, children = map(np.asarray, (mosaic.axes, mosaic.cuts, mosaic.children))
    boxes, nodes = np.tile(np.asarray(mosaic.bounds, float), (len(axes), 1, 1)), np.zeros(1, int)
    is_split = children[:, 0] != children[:, 1]
    while len(nodes := nodes[is_split[nodes]]):
        for side, own in enumerate(children[nodes].T):
            boxes[own] = boxes[nodes]
            boxes[own, 1 - side, axes[nodes]] = cuts[nodes]
        nodes = children[nodes].ravel()
    return boxes[~is_split, 0], boxes[~is_split, 1]
