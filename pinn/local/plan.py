"""Whether local networks suit a problem, and the rows that they would take."""

import dataclasses
import functools
import itertools

import numpy as np

from ..analysis.checks.coefficients import crossings
from ..analysis.structure import Structure
from ..core.errors import ProblemError
from ..geometry.regions import low_discrepancy
from ..notation.expression import Expression
from ..problem.lowering import Layout
from ..problem.problem import Problem
from ..problem.terms import Dirichlet
from .basis import degree_of
from .elimination import Elimination, eliminations
from .fluxes import Fluxes
from .forms import Form, normal_parts
from .limits import Unsuited
from .materials import Materials
from .pointwise import Pointwise
from .switches import Switches
from .weak import Weak

DIRECTIONS = 32  # in which an equation is tried for ellipticity


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    whole: Structure  # of the user's problem
    structure: Structure  # of the problem that is solved
    form: Form
    elimination: Elimination | None = None

    @property
    def problem(self) -> Problem:
        return self.whole.problem

    @property
    def solved(self) -> np.ndarray:
        """Whether each of the user's outputs is solved for, and not computed from the others."""
        return (
            ~self.elimination.outputs
            if self.elimination
            else np.ones(len(self.problem.outputs), bool)
        )

    @property
    def sources(self) -> np.ndarray:
        """For each of the user's outputs, one that is solved for in the same cells."""
        return np.cumsum(self.solved).clip(1) - 1

    @functools.cached_property
    def definitions(self) -> Expression:
        assert self.elimination
        return self.elimination.definitions(self.structure.problem)


def plan_of(structure: Structure, is_forced: bool) -> Plan:
    return weak_plan(structure)


def weak_plan(structure: Structure) -> Plan:
    """For a steady elliptic problem with one solution. Raises `Unsuited` for any other."""
    _require_plain(structure)
    if structure.problem.domain.time is not None:
        raise Unsuited("it has a Time")
    if any(
        group.kind not in ("interior", "boundary", "interface") for group in structure.system.groups
    ):
        raise Unsuited("it has terms that hold neither inside nor on a boundary")
    if structure.free_parts or structure.free_slopes or structure.is_homogeneous:
        raise Unsuited("its terms do not single out one solution")
    try:
        return Plan(structure, structure, _weak(structure))
    except Unsuited:
        for elimination in itertools.islice(eliminations(structure), 1):
            problem = elimination.reduced()
            reduced = Structure.of(problem, list(problem.axes), "float64")
            return Plan(structure, reduced, _weak(reduced), elimination)
        raise


def _require_plain(structure: Structure) -> None:
    problem = structure.problem
    obstacles = {
        "it has more than three coordinates": len(problem.inputs) > 3,
        "it has a Range": problem.ranges,
        "it has an Unknown": problem.unknowns or problem.laws,
        "a field has bounds": any(field.bounds for field in problem.fields),
        "a field does not depend on every coordinate": min(map(len, problem.axes.values()))
        < len(problem.inputs),
        "a condition has exact=True": any(
            isinstance(t, Dirichlet) and t.exact for t in problem.conditions
        ),
        "a term reads the fields at other points": not all(
            g.expression.is_local for g in structure.system.groups
        ),
    }
    for reason in filter(obstacles.__getitem__, obstacles):
        raise Unsuited(reason)


def _weak(structure: Structure) -> Weak:
    problem, system = structure.problem, structure.system
    materials = Materials(system, Switches.of(problem, system.groups))
    for a, b in itertools.combinations(materials.outputs, 2):
        if np.intersect1d(a, b).size and not np.array_equal(a, b):
            raise Unsuited("two subdomains share some of their fields, but not all")
    orders = {_elliptic_order(structure, g, own) for g, own in enumerate(materials.outputs)}
    if len(orders) > 1 or (order := orders.pop()) not in (2, 4):
        raise Unsuited("its equations are not all elliptic and of order two, or all of order four")
    if any(
        degree_of(o) >= order
        for g in system.groups[len(materials.outputs) :]
        for o in g.expression.orders
    ):
        raise Unsuited("a condition has derivatives as high as the equations have")
    try:
        fluxes = [Fluxes.of(group, order // 2) for group in system.equations]
    except ProblemError as error:
        raise Unsuited(str(error)) from None
    operands = [operand for own in fluxes for operand in own.operands]
    with np.errstate(all="ignore"):
        for term, operand, _, point in crossings(structure):
            if operand not in operands or not materials.follows(point):
                place = problem.domain.describe(point)
                raise Unsuited(f"{term} differentiates a jump at {place} that is no flux's")
    return Weak(
        materials, Pointwise(Layout.of(problem), problem.values), fluxes, structure.is_linear
    )


def _elliptic_order(structure: Structure, g: int, outputs: np.ndarray) -> int:
    """Zero unless the slopes by the highest derivatives along any direction have an inverse."""
    orders, domain = structure.system.groups[g].expression.orders, structure.problem.domain
    slopes = structure.responses[g].by_jet[::8, :, 0][..., outputs]  # [point, row, order, output]
    if slopes.shape[1] != len(outputs) or not np.isfinite(slopes).all():
        return 0
    top = max((degree_of(o) for k, o in enumerate(orders) if slopes[:, :, k].any()), default=0)
    dimension = len(domain.axes)
    directions = np.vstack([np.eye(dimension), 2 * low_discrepancy(DIRECTIONS, dimension) - 1])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    symbols = np.einsum("proj,no->pnrj", slopes, normal_parts(orders, directions, top + 1)[:, top])
    with np.errstate(all="ignore"):
        symbols /= np.abs(symbols).max(axis=3, keepdims=True)
        symbols /= np.abs(symbols).max(axis=2, keepdims=True)
        sizes = np.linalg.det(symbols)
    return top * bool((sizes > 1e-12).all() or (sizes < -1e-12).all())
