"""What a problem must be like for local networks, and for weak rows."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping

import numpy as np

from ..analysis.checks.coefficients import crossings
from ..analysis.evolution import initial_time
from ..analysis.freedom import CONSTANT
from ..analysis.structure import Structure
from ..geometry.regions import low_discrepancy
from ..notation.expression import Expression, degree_of
from ..problem.fields import Clipped
from ..problem.lowering import Group
from ..problem.terms import Dirichlet, Variation
from ..results.goals import Target
from .beginning import first_tree
from .forms import normal_parts
from .limits import MOST_UNKNOWNS, Unsuited
from .materials import Materials, end_of
from .weak import layer_widths

DIRECTIONS = 32  # in which an equation is tried for ellipticity
STOUT = 30.0  # area^(3/2) over volume: a cube has 15, and a rod 15 diameters long 29
FEW_BOXES = 16
SMALL_STRAIN = 0.01  # of the typical one


def require_plain(structure: Structure, is_marched: bool = False) -> None:
    problem = structure.problem
    groups = [own for g, own in enumerate(structure.system.groups) if g not in structure.gauges]
    dimension, count = len(problem.inputs), sum(u.guess.size for u in problem.unknowns.values())
    is_exact = [isinstance(term, Dirichlet) and term.exact for term in problem.conditions]
    sections = [g for g in groups if not (is_marched and problem.domain.time in g.region.fixed)]
    is_slice = [g.kind == "section" and not g.region.count and end_of(g) is None for g in sections]
    free = [own for i, own in structure.free_parts.items() if not structure.multipliers[i]]
    is_loose = structure.system.is_divided or set(free) - {CONSTANT}
    expression = groups[0].expression
    has_delays = is_marched and dimension == 1 and expression.count == len(expression.sites)
    obstacles = {
        "it has more than three coordinates": dimension - is_marched > 3,
        "it has a Range": problem.ranges,
        "it has an unknown law": problem.laws,
        "it has a Penalty": any(group.kind == "penalty" for group in groups),
        "a field has bounds": any(f.bounds and not isinstance(f, Clipped) for f in problem.fields),
        "a field lacks a coordinate": min(map(len, problem.axes.values())) < dimension,
        "a condition has exact=True": any(is_exact),
        "a term reads the fields elsewhere": not all(
            g.expression.is_local for g in groups[has_delays:]
        ),
        "a Point holds along a line inside": any(is_slice),
        f"it has more than {MOST_UNKNOWNS} unknown numbers": count > MOST_UNKNOWNS,
    }
    for reason in filter(obstacles.__getitem__, obstacles):
        raise Unsuited(reason)
    if structure.has_free_corner:
        raise Unsuited("two free edges meet, and their conditions leave a force at the corner open")
    if structure.free_slopes or free and is_loose:
        raise Unsuited("its terms do not single out one solution")


def require_forward(structure: Structure, may_go_back: bool = False) -> None:
    """Of a problem in time."""
    problem, groups = structure.problem, structure.system.groups
    time = problem.domain.time
    starts = [problem.domain.lower[time], *[problem.domain.upper[time]] * may_go_back]
    if initial_time(structure.system) not in starts:
        raise Unsuited("it is not an initial-value problem")
    if mixes_time(groups, time):
        raise Unsuited("a derivative mixes space and time")


def mixes_time(groups: Iterable[Group], time: int | None) -> bool:
    """Whether any of them has a derivative in both space and time."""
    return any(time in o and set(o) != {time} for group in groups for o in group.expression.orders)


def time_orders(structure: Structure, materials: Materials) -> np.ndarray:
    """By output, the highest derivative in time that the equations depend on."""
    problem, found = structure.problem, np.zeros(len(structure.problem.outputs), int)
    for group, response in zip(structure.system.equations, structure.responses, strict=False):
        counts = [[order.count(problem.domain.time or 0)] for order in group.expression.orders]
        found = np.maximum(found, ((response.by_jet != 0).any(axis=(0, 1, 2)) * counts).max(axis=0))
    rows = (len(group.rows) for group in structure.system.equations)
    if any(len(own) != next(rows) or not found[own].any() for own in materials.outputs):
        raise Unsuited("a subdomain has no derivative in time, or not an equation for each field")
    if found.max() > 1 and materials.switches.curved:
        raise Unsuited("its waves meet a curved jump")
    return found


def is_plain_solid(structure: Structure, materials: Materials) -> bool:
    """Whether boxes would be cut, which costs most in three dimensions, around nothing local."""
    domain, outputs = structure.problem.domain, structure.problem.outputs
    if len(domain.space) < 3 or len(outputs) > 1 or structure.system.is_divided:
        return False
    has_predicates = any(g.selection and g.selection.predicate for g in structure.system.groups)
    if domain.is_box or has_predicates or materials.switches.planes or materials.switches.curved:
        return False
    area, volume = sum(face.measure for face in domain.body.faces), domain.body.sample(256)[1]
    if area**1.5 > STOUT * volume or structure.has_reentrant_corners:
        return False
    tree = first_tree(materials)
    leaves = tree.lower[tree.leaves], tree.upper[tree.leaves]
    return len(tree.leaves) <= FEW_BOXES and bool(materials.cutter.near(*leaves).any())


def materials_of(
    structure: Structure, targets: Mapping[str, Target], is_marched: bool = False
) -> Materials:
    goals = [own.group for own in targets.values() if not own.point]
    materials = Materials(structure, goals, is_marched)
    for a, b in itertools.combinations(materials.outputs, 2):
        if structure.multipliers[np.intersect1d(a, b)].any():
            raise Unsuited("one flow has other equations in two subdomains")
        if np.intersect1d(a, b).size and not np.array_equal(a, b):
            raise Unsuited("two subdomains share some of their fields, but not all")
    if len(np.unique(np.concatenate(materials.outputs))) < len(structure.problem.outputs):
        raise Unsuited("a field is in no equation")
    return materials


@np.errstate(all="ignore")
def require_followed(structure: Structure, materials: Materials, fluxes: list[Expression]) -> None:
    """Whatever jumps under a derivative must be a flux, and do so between cells."""
    for term, operand, axis, point in crossings(structure, materials.features):
        is_flux = operand in fluxes and axis != structure.problem.domain.time
        if not (is_flux and materials.follows(point)):
            place = structure.problem.domain.describe(point)
            raise Unsuited(f"{term} differentiates a jump at {place}, which no weak row can hold")


def principal_part(
    structure: Structure, g: int, outputs: np.ndarray, below: int = 0
) -> tuple[int, np.ndarray]:
    """The highest order in space, and the slopes [point, direction, row, output] by it, or by one
    so far `below` it.
    """
    orders, domain = structure.system.groups[g].expression.orders, structure.problem.domain
    slopes = structure.responses[g].by_jet[::8, :, 0][..., outputs]  # [point, row, order, output]
    used = (o for k, o in enumerate(orders) if slopes[:, :, k].any() and domain.time not in o)
    top, dimension = max(map(degree_of, used), default=0), len(domain.space)
    directions = np.vstack([np.eye(dimension), 2 * low_discrepancy(DIRECTIONS, dimension) - 1])
    directions = directions @ np.eye(len(domain.axes))[list(domain.space)]
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    along = normal_parts(orders, directions, top + 1)[:, top - below]
    return top, np.einsum("proj,no->pnrj", slopes, along)


@np.errstate(all="ignore")
def elliptic_order(structure: Structure, g: int, outputs: np.ndarray) -> int:
    """Zero unless the principal part has an inverse along every direction."""
    top, symbols = principal_part(structure, g, outputs)
    constraints, multipliers, _ = structure.saddles[g]
    if constraints.any():  # in the sense of Douglis and Nirenberg (1955)
        is_lower = constraints[:, None] | multipliers[outputs]
        symbols = np.where(is_lower, principal_part(structure, g, outputs, 1)[1], symbols)
        symbols[..., multipliers[outputs]] *= np.abs(symbols[..., ~is_lower]).max()
    if symbols.shape[2] != len(outputs) or not np.isfinite(symbols).all():
        return 0
    symbols /= np.abs(symbols).max(axis=3, keepdims=True)
    symbols /= np.abs(symbols).max(axis=2, keepdims=True)
    sizes = np.linalg.det(symbols)
    return top * bool((sizes > 1e-12).all() or (sizes < -1e-12).all())


def near_rest(structure: Structure) -> Structure:
    """An energy need only be elliptic for small strains. Made-up ones may turn it inside out."""
    problem, is_whole = structure.problem, not structure.system.is_divided
    has_energy = is_whole and any(isinstance(term, Variation) for term in problem.equations)
    if (
        has_energy
        and problem.domain.space
        and not elliptic_order(structure, 0, np.arange(len(problem.outputs)))
    ):
        return dataclasses.replace(structure, amplitude=SMALL_STRAIN)
    return structure


@np.errstate(all="ignore")
def thinnest_layer(structure: Structure, materials: Materials) -> float:
    """That equations of the second order can make, at the probe's points."""
    found, time = [np.inf], materials.domain.time
    for g, outputs in enumerate(materials.outputs if materials.domain.space else ()):
        outputs = outputs[~structure.multipliers[outputs]]
        top, symbols = principal_part(structure, g, outputs)
        orders = structure.system.groups[g].expression.orders
        slopes = np.abs(structure.responses[g].by_jet[::8, :, 0][..., outputs]).swapaxes(2, 3)
        speeds = slopes @ [degree_of(order) == 1 and time not in order for order in orders]
        sizes = np.abs(symbols).min(axis=1), speeds, slopes @ materials.decay_rates(orders)
        found += [np.nanmin(layer_widths(*(own.T for own in sizes)), initial=np.inf)] * (top == 2)
    return float(min(found))
