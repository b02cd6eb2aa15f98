"""Whether a problem suits, and the part that each of its outputs and rows plays."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..analysis.checks.coefficients import crossings
from ..local.limits import Unsuited
from ..notation.expression import LAPLACIAN, Order
from ..spaces.assembly import Blueprint, field_units, inferred
from ..spaces.model import Inferred, Units
from ..system.setup import Setup
from ..system.unknown_fields import entries, states_of

MOST_AXES = 4


class Output(NamedTuple):
    """One real function to be found. It is `units` of a series, whose weights have a prior."""

    column: int
    label: str
    blueprint: Blueprint
    scale: float
    is_state: bool


class Column(NamedTuple):
    """A row of a `Data` term."""

    group: int
    row: int
    points: np.ndarray  # at which it has a value
    values: np.ndarray
    stated: float  # its noise, or NaN
    size: float  # by which fields of the typical size change it


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    setup: Setup
    matched: np.ndarray  # for each row of the equations, the output that it determines

    @classmethod
    def of(cls, setup: Setup) -> "Plan":
        """Raises `Unsuited`."""
        structure, problem, groups = setup.structure, setup.problem, setup.system.groups
        obstacles = {
            "its data are exact": not setup.data_fit.observed.any(),
            f"it has more than {MOST_AXES} coordinates": len(problem.inputs) > MOST_AXES,
            "it has a Range": problem.ranges,
            "it has an unknown law": problem.laws,
            "it has subdomains": setup.system.is_divided,
            "a condition has exact=True": structure.formulas,
            "a term reads the fields elsewhere": not all(g.expression.is_local for g in groups),
        }
        for reason in filter(obstacles.__getitem__, obstacles):
            raise Unsuited(reason)
        if len(structure.features.lower) or next(crossings(structure), None):
            raise Unsuited("a term has a narrow feature, or a jump under a derivative")
        plan = cls(setup, states_of(structure))
        if any(own.is_state and len(own.blueprint.axes) < plan.dimension for own in plan.outputs):
            raise Unsuited("a field that has an equation lacks a coordinate")
        return plan

    @property
    def dimension(self) -> int:
        return len(self.setup.problem.inputs)

    @functools.cached_property
    def outputs(self) -> list[Output]:
        problem, scale = self.setup.problem, self.setup.scales.scale
        found = [
            Output(i, problem.outputs[i], blueprint, scale[i], i in self.matched)
            for blueprint in self.setup.blueprints
            for name in blueprint.fields
            for i in problem.columns[name].ravel().tolist()
        ]
        return sorted(found, key=lambda own: own.column)

    @functools.cached_property
    def units(self) -> list[Units]:
        """By field."""
        problem = self.setup.problem
        return [field_units(problem, field.name, self.setup.scales) for field in problem.fields]

    @functools.cached_property
    def numbers(self) -> dict[str, Inferred]:
        """The unknown ones, at their guesses."""
        problem = self.setup.problem
        return {name: inferred(problem, name, self.setup.scales) for name in problem.unknowns}

    @functools.cached_property
    def columns(self) -> list[Column]:
        found, stated = [], iter(self.setup.data_fit.stated)
        for g, group in enumerate(self.setup.system.groups):
            noises, width = [next(stated) for _ in group.rows], len(group.rows)
            if group.kind == "data":
                points, tags = group.region.spread(group.region.count or 0, self.dimension)
                for row, size in enumerate(self.setup.structure.usual_sizes(g)):
                    there = tags[:, width + row] > 0
                    found.append(Column(g, row, points[there], tags[there, row], noises[row], size))
        return found

    def scale_of(self, name: str) -> float:
        """Of a field or an unknown."""
        scales, columns = self.setup.scales, self.setup.problem.columns
        own = scales.scale[columns[name]] if name in columns else scales.unknowns[name]
        return float(np.linalg.norm(own))

    def shifts(self, row: int) -> np.ndarray:
        """[derivative, axis]: how often an equation differentiates the states."""
        orders, space = (
            self.setup.system.groups[0].expression.orders,
            self.setup.problem.domain.space,
        )
        used = entries(self.setup.structure, 0)[row][:, self.matched].any(axis=1)
        parts = [p for k in np.flatnonzero(used) for p in partials(orders[k], space)]
        return np.array([[part.count(a) for a in range(self.dimension)] for part in [(), *parts]])


def partials(order: Order, space: Sequence[int]) -> list[Order]:
    """The plain derivatives whose sum it is."""
    return [(axis, axis) for axis in space] if order == LAPLACIAN else [order]
