"""The rows that local networks take of a problem."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from ..analysis.structure import Structure
from ..core.errors import ProblemError
from ..notation.expression import Expression, degree_of
from ..problem.lowering import Layout
from ..problem.problem import Problem
from .elimination import Elimination, eliminations
from .fit import Fit
from .fluxes import Fluxes
from .forms import Form
from .limits import Unsuited
from .materials import end_of
from .pointwise import Pointwise
from .squares import Squares
from .suitability import (
    elliptic_order,
    is_plain_solid,
    materials_of,
    require_followed,
    require_plain,
)
from .weak import Weak


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    whole: Structure  # of the user's problem
    structure: Structure  # of the problem that is solved
    form: Form
    fit: Fit
    points: tuple[int, ...] = ()  # the groups of `Point`s that are among the form's own rows
    elimination: Elimination | None = None

    @property
    def problem(self) -> Problem:
        return self.whole.problem

    @property
    def solved(self) -> np.ndarray:
        """Whether each of the user's outputs is solved for, and not computed from the others."""
        every = np.ones(len(self.problem.outputs), bool)
        return ~self.elimination.outputs if self.elimination else every

    @property
    def sources(self) -> np.ndarray:
        """For each of the user's outputs, one that is solved for in the same cells."""
        return np.cumsum(self.solved).clip(1) - 1

    @functools.cached_property
    def definitions(self) -> Expression:
        assert self.elimination
        return self.elimination.definitions(self.structure.problem)

    def form_at(self, positions: np.ndarray) -> Form:
        """With these values of the unknowns."""
        if not len(positions):
            return self.form
        values = self.problem.values | self.fit.values(positions)
        return dataclasses.replace(self.form, pointwise=Pointwise(Layout.of(self.problem), values))


def plans(structure: Structure, is_forced: bool) -> Iterator[Plan]:
    """To try in turn: weak rows, and then least squares if the user has asked for local networks.

    Raises `Unsuited` if there is none.
    """
    problem, groups = structure.problem, structure.system.groups
    require_plain(structure)
    is_listed = [g.kind in ("data", "section") and end_of(g) is None for g in groups]
    listed = tuple(np.flatnonzero(is_listed).tolist())
    try:
        plan = _weak_plan(structure, Fit(structure, listed))
        if not is_forced and is_plain_solid(plan.structure, plan.form.materials):
            raise Unsuited("a deep network is faster in a stout, curved solid with one field")
        yield plan
    except Unsuited:
        if not is_forced:
            raise
    if is_forced:
        points = tuple(g for g in listed if groups[g].kind == "section" and not problem.unknowns)
        fit = Fit(structure, tuple(g for g in listed if g not in points))
        yield Plan(structure, structure, _squares(structure), fit, points)


def _weak_plan(structure: Structure, fit: Fit) -> Plan:
    if structure.problem.domain.time is not None:
        raise Unsuited("it has a Time")
    try:
        return Plan(structure, structure, _weak(structure), fit)
    except Unsuited:
        is_plain = all(group.kind != "section" for group in structure.system.groups)
        if fit.numbers or fit.size or structure.free_parts or not is_plain:
            raise
        for elimination in eliminations(structure):
            problem = elimination.reduced()
            reduced = Structure.of(problem, list(problem.axes), "float64")
            return Plan(structure, reduced, _weak(reduced), Fit(reduced, ()), (), elimination)
        raise


def _weak(structure: Structure) -> Weak:
    system, materials = structure.system, materials_of(structure)
    orders = {elliptic_order(structure, g, own) for g, own in enumerate(materials.outputs)}
    if len(orders) > 1 or (order := orders.pop()) not in (2, 4):
        raise Unsuited("its equations are not elliptic and all of order two, or all of order four")
    on_faces = [g for g in system.groups if g.kind in ("boundary", "interface") or end_of(g)]
    if any(degree_of(o) >= order for group in on_faces for o in group.expression.orders):
        raise Unsuited("a condition has derivatives as high as the equations have")
    try:
        fluxes = [Fluxes.of(group, order // 2) for group in system.equations]
    except ProblemError as error:
        raise Unsuited(str(error)) from None
    require_followed(structure, materials, [operand for own in fluxes for operand in own.operands])
    pointwise = Pointwise(Layout.of(structure.problem), structure.problem.values)
    return Weak(materials, pointwise, structure.is_linear, fluxes)


def _squares(structure: Structure) -> Squares:
    if structure.has_reentrant_corners:
        raise Unsuited("weak rows do not suit it, and least squares leaks at a re-entrant corner")
    materials, count = materials_of(structure), len(structure.system.equations)
    require_followed(structure, materials, [])
    reach = np.max([own.max(axis=0) for own in structure.orders[:count]], axis=0).clip(0)
    pointwise = Pointwise(Layout.of(structure.problem), structure.problem.values)
    return Squares(materials, pointwise, structure.is_linear, structure.scales.scale, reach)
