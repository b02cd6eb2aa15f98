"""The numbers behind a picture: a solution's values, what is known of their errors, and data."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from ...classical.result import Reference
from ...core.errors import ProblemError, choices
from ...geometry import Domain
from ...geometry.cells import outline, section
from ...geometry.regions import SLACK, low_discrepancy
from ...problem.data import Data
from ...problem.lowering.observations import observations, observed_fields
from ...problem.lowering.scope import call
from ...problem.problem import Problem
from ...results.evaluation import outputs_at
from ...results.result import Result
from .views import Cut, View

Layer = Literal["value", "band", "error", "reference"]
TRIES = 16  # places along the axes that a field ignores, at which to look for the domain
OUTLINE_POINTS = 129


class Samples:
    """Each layer of all the outputs, computed once for each cut."""

    def __init__(self, solution: Result, reference: Callable[..., Any] | None) -> None:
        if not (reference is None or callable(reference)):
            raise ProblemError(
                "reference must be a result of pinn.reference, or a function of the coordinates "
                f"that returns a dict by field, not {type(reference).__name__}."
            )
        self._problem = problem = solution.problem
        self.domain = problem.domain
        self._layers: dict[Layer, Any] = {
            "value": lambda points: outputs_at(solution.network, points),
            "band": solution._band_map,
            "error": solution._error_map,
            "reference": reference and (lambda points: _referred(problem, reference, points)),
        }
        self._known: dict[tuple[Any, ...], np.ndarray] = {}
        self._data = _observed(problem)

    def meets(self, view: View) -> bool:
        """Whether the field's subdomain reaches any cut of its row."""
        return view.region is self.domain or any(
            self._inside(cut, view).any() for cut, _ in view.planes(self.domain)
        )

    def has(self, view: View, layer: Layer) -> bool:
        if view.flow or view.derived:
            return layer == "value"
        if layer == "reference" and self._layers[layer]:  # it may speak of some fields only
            return bool(np.isfinite(self(view.cut, view, layer)).any())
        return self._layers[layer] is not None

    def __call__(self, cut: Cut, view: View, layer: Layer = "value") -> np.ndarray:
        """NaN where the field does not exist. For a flow, the speed."""
        table = self.table(cut, view, layer)
        return (
            np.linalg.norm(table[..., view.flow], axis=-1) if view.flow else table[..., view.column]
        )

    def table(self, cut: Cut, view: View, layer: Layer = "value") -> np.ndarray:
        if (key := (cut, layer, view.region, view.ignored, view.derived)) not in self._known:
            grid, inside = cut.points(self.domain), self._inside(cut, view)
            labels = view.derived.labels if view.derived else self._problem.outputs
            values = np.full((*inside.shape, len(labels)), np.nan)
            if inside.any():
                values[inside] = (view.derived or self._layers[layer])(grid[inside])
            self._known[key] = np.where(np.isfinite(values), values, np.nan)
        return self._known[key]

    def _inside(self, cut: Cut, view: View) -> np.ndarray:
        region, ignored = view.region, view.ignored
        if (key := ("inside", self._in_space(cut), region, ignored)) not in self._known:
            grid, axes = cut.points(self.domain), list(ignored)
            points = grid.reshape(-1, grid.shape[-1])
            inside = np.zeros(len(points), bool)
            for unit in low_discrepancy(TRIES, len(axes)) if axes else [0]:
                points[:, axes] = region.lower[axes] + unit * (region.upper - region.lower)[axes]
                inside[~inside] = region.contains(points[~inside])
            self._known[key] = inside.reshape(grid.shape[:-1])
        return self._known[key]

    def edges(self, cut: Cut, view: View) -> np.ndarray:
        """Segments [segment, end, axis] around the domain and the field's subdomain, in a plane."""
        found = [np.zeros((0, 2, 2))]
        if set(cut.free) <= set(self.domain.space) and not view.ignored:
            for region in dict.fromkeys([self.domain, view.region]):
                found += [] if region.is_box else [self._outline(self._in_space(cut), region)]
        return np.concatenate(found)

    def _outline(self, cut: Cut, region: Domain) -> np.ndarray:
        if (key := ("outline", cut, region)) not in self._known:
            ends = region.lower, region.upper
            lines = {a: np.linspace(ends[0][a], ends[1][a], OUTLINE_POINTS) for a in cut.free}
            cells = section(region, np.array(cut.point), lines)
            self._known[key] = cells.points[:, cut.free][outline(cells)]
        return self._known[key]

    def _in_space(self, cut: Cut) -> Cut:
        """The same for every time, since shapes do not move."""
        time = self.domain.time
        return cut if time is None or time in cut.free else cut.moved(time, self.domain.lower[time])

    def data(self, line: Cut, view: View) -> tuple[np.ndarray, np.ndarray]:
        """The observations of a component that lie on a line: places along it, and values."""
        if view.derived:
            return np.zeros(0), np.zeros(0)
        points, values = self._data
        held = [axis for axis in (*view.cut.free, *view.held) if axis not in line.free]
        near = np.abs(points - line.point) <= SLACK * (self.domain.upper - self.domain.lower)
        on = near[:, held].all(axis=1) & np.isfinite(values[:, view.column])
        return points[on, line.free[0]], values[on, view.column]


def swept_values(problem: Problem, reference: object) -> dict[str, Any]:
    """Where to cut each Range, so as to compare like with like."""
    values = reference.parameters if isinstance(reference, Reference) else {}
    return {name: values[name] for name in problem.ranges if name in values}


def _observed(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Points, and values [point, output] that are NaN where nothing was observed."""
    points, tables = [np.zeros((0, len(problem.inputs)))], [np.zeros((0, len(problem.outputs)))]
    for term in problem.conditions:
        if isinstance(term, Data) and term.fn is None:
            pool = observations(problem, term)
            values, factors = np.split(pool.tags, 2, axis=1)
            columns = [i for f in observed_fields(problem, term) for i in problem.columns[f].flat]
            table = np.full((len(values), len(problem.outputs)), np.nan)
            table[:, columns] = np.where(factors != 0, values, np.nan)
            points.append(pool.points)
            tables.append(table)
    return np.concatenate(points), np.concatenate(tables)


def _referred(problem: Problem, reference: Callable[..., Any], points: np.ndarray) -> np.ndarray:
    """[point, output], and NaN where the reference says nothing."""
    table = np.full((len(points), len(problem.outputs)), np.nan)
    inside: Any = np.ones(len(points), bool)
    coordinates = problem.domain.coordinates
    if isinstance(reference, Reference):
        # It has no Range, whose axes come last, and it may stop earlier.
        coordinates = {n: index for n, index in coordinates.items() if n not in problem.ranges}
        own = reference.problem.inputs
        if own != problem.inputs[: len(problem.inputs) - len(problem.domain.ranges)]:
            raise ProblemError(
                f"the reference is a function of {', '.join(own)}, but the solution of "
                f"{', '.join(problem.inputs)}. Make it from the same problem."
            )
        inside = ~reference.problem.domain.outside(points[:, : len(own)]).any(axis=1)
    names = {name: points[inside][:, index] for name, index in coordinates.items()}
    fields = call(reference, names)
    if not isinstance(fields, Mapping) or not fields:
        first = problem.fields[0].name
        raise ProblemError(f"the reference must return a dict by field, as {{{first!r}: values}}.")
    if not set(fields) & set(problem.columns):
        name = next(iter(fields))
        raise ProblemError(
            f"the reference gives {name!r}, which is not a field. {choices(name, problem.columns)}"
        )
    for field, (name, columns) in zip(problem.fields, problem.columns.items(), strict=True):
        if name in fields:
            shape = (int(inside.sum()), *field.shape)
            if np.shape(fields[name]) not in (shape, field.shape, ()):
                raise ProblemError(
                    f"the reference gives {name} the shape {np.shape(fields[name])}, where {shape} "
                    "is needed. Return a value for each point, with the components last."
                )
            values = np.broadcast_to(fields[name], shape)
            values = np.stack([values.real, values.imag], axis=1) if field.complex else values
            table[np.ix_(inside, columns.ravel())] = values.reshape(-1, columns.size)
    return table
