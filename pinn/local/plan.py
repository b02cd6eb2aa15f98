"""Whether local networks suit a problem, and the rows that they would take."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator

import numpy as np

from ..analysis.checks.coefficients import crossings
from ..analysis.freedom import CONSTANT
from ..analysis.structure import Structure
from ..core.errors import ProblemError
from ..geometry.regions import low_discrepancy
from ..notation.expression import Expression
from ..problem.lowering import Layout
from ..problem.problem import Problem
from ..problem.terms import Dirichlet
from .basis import degree_of
from .elimination import Elimination, eliminations
from .fit import Fit
from .fluxes import Fluxes
from .forms import Form, normal_parts
from .limits import MOST_UNKNOWNS, Unsuited
from .materials import Materials, end_of
from .pointwise import Pointwise
from .squares import Squares
from .weak import Weak

DIRECTIONS = 32  # in which an equation is tried for ellipticity
STOUT = 25.0  # area^(3/2) over volume: a cube has 15, and a rod ten diameters long 24
FEW_BOXES = 16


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
        pointwise = Pointwise(
            self.form.pointwise.layout, self.problem.values | self.fit.values(positions)
        )
        return dataclasses.replace(self.form, pointwise=pointwise)


def plans(structure: Structure, is_forced: bool) -> Iterator[Plan]:
    """To try in turn: weak rows, and then least squares if the user has asked for local networks.

    Raises `Unsuited` if there is none.
    """
    problem, groups = structure.problem, structure.system.groups
    _require_plain(structure)
    is_listed = [g.kind in ("data", "section") and end_of(g) is None for g in groups]
    listed = tuple(np.flatnonzero(is_listed).tolist())
    try:
        plan = _weak_plan(structure, Fit(structure, listed))
        if not is_forced and _is_plain_solid(plan):
            raise Unsuited("a deep network is faster in a stout, curved solid with one field")
        yield plan
    except Unsuited:
        if not is_forced:
            raise
    if is_forced:
        points = tuple(g for g in listed if groups[g].kind == "section" and not problem.unknowns)
        fit = Fit(structure, tuple(g for g in listed if g not in points))
        yield Plan(structure, structure, _squares(structure), fit, points)


def _require_plain(structure: Structure) -> None:
    problem, groups, dimension = (
        structure.problem,
        structure.system.groups,
        len(structure.problem.inputs),
    )
    is_exact = [isinstance(term, Dirichlet) and term.exact for term in problem.conditions]
    is_slice = [g.kind == "section" and not g.region.count and end_of(g) is None for g in groups]
    is_loose = structure.system.is_divided or set(structure.free_parts.values()) - {CONSTANT}
    obstacles = {
        "it has more than three coordinates": dimension > 3,
        "it has a Range": problem.ranges,
        "it has an unknown law": problem.laws,
        "it has a Penalty": any(group.kind == "penalty" for group in groups),
        "a field has bounds": any(field.bounds for field in problem.fields),
        "a field lacks a coordinate": min(map(len, problem.axes.values())) < dimension,
        "a condition has exact=True": any(is_exact),
        "a term reads the fields elsewhere": not all(g.expression.is_local for g in groups),
        "a Point holds along a line inside": any(is_slice),
        f"it has more than {MOST_UNKNOWNS} unknown numbers": Fit(structure, ()).size
        > MOST_UNKNOWNS,
    }
    for reason in filter(obstacles.__getitem__, obstacles):
        raise Unsuited(reason)
    if structure.has_free_corner:
        raise Unsuited("two free edges meet, and their conditions leave a force at the corner open")
    if structure.free_slopes or structure.free_parts and is_loose:
        raise Unsuited("its terms do not single out one solution")


def _is_plain_solid(plan: Plan) -> bool:
    """Whether boxes would be cut, which costs most in three dimensions, around nothing local."""
    structure, materials, domain = plan.structure, plan.form.materials, plan.problem.domain
    if len(domain.space) < 3 or len(plan.problem.outputs) > 1 or structure.system.is_divided:
        return False
    has_predicates = any(g.selection and g.selection.predicate for g in structure.system.groups)
    if domain.is_box or has_predicates or materials.switches.planes or materials.switches.curved:
        return False
    area, volume = sum(face.measure for face in domain.body.faces), domain.body.sample(256)[1]
    if area**1.5 > STOUT * volume or structure.has_reentrant_corners:
        return False
    tree = materials.first_tree()
    leaves = tree.lower[tree.leaves], tree.upper[tree.leaves]
    return len(tree.leaves) <= FEW_BOXES and bool(materials.cutter.near(*leaves).any())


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
    system, materials = structure.system, _materials(structure)
    orders = {_elliptic_order(structure, g, own) for g, own in enumerate(materials.outputs)}
    if len(orders) > 1 or (order := orders.pop()) not in (2, 4):
        raise Unsuited("its equations are not elliptic and all of order two, or all of order four")
    on_faces = [g for g in system.groups if g.kind in ("boundary", "interface") or end_of(g)]
    if any(degree_of(o) >= order for group in on_faces for o in group.expression.orders):
        raise Unsuited("a condition has derivatives as high as the equations have")
    try:
        fluxes = [Fluxes.of(group, order // 2) for group in system.equations]
    except ProblemError as error:
        raise Unsuited(str(error)) from None
    _require_followed(structure, materials, [operand for own in fluxes for operand in own.operands])
    pointwise = Pointwise(Layout.of(structure.problem), structure.problem.values)
    return Weak(materials, pointwise, structure.is_linear, fluxes)


def _squares(structure: Structure) -> Squares:
    materials, count = _materials(structure), len(structure.system.equations)
    _require_followed(structure, materials, [])
    reach = np.max([own.max(axis=0) for own in structure.orders[:count]], axis=0).clip(0)
    pointwise = Pointwise(Layout.of(structure.problem), structure.problem.values)
    return Squares(materials, pointwise, structure.is_linear, structure.scales.scale, reach)


def _materials(structure: Structure) -> Materials:
    materials = Materials(structure.system)
    for a, b in itertools.combinations(materials.outputs, 2):
        if np.intersect1d(a, b).size and not np.array_equal(a, b):
            raise Unsuited("two subdomains share some of their fields, but not all")
    if len(np.unique(np.concatenate(materials.outputs))) < len(structure.problem.outputs):
        raise Unsuited("a field is in no equation")
    return materials


@np.errstate(all="ignore")
def _require_followed(structure: Structure, materials: Materials, fluxes: list[Expression]) -> None:
    """Whatever jumps under a derivative must be a flux, and do so between cells."""
    for term, operand, _, point in crossings(structure):
        if operand not in fluxes or not materials.follows(point):
            place = structure.problem.domain.describe(point)
            raise Unsuited(f"{term} differentiates a jump at {place}, which no weak row can hold")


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
