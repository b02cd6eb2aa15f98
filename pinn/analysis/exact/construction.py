"""The lift and the gate of each field that has exact conditions.

The gate is a product of smooth distances. The lift carries the values inside: between the faces
of a box by transfinite interpolation (Gordon and Hall, 1973), and between parts that do not touch
by weights made of their distances.
"""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ...core.errors import ProblemError
from ...geometry import Domain
from ...notation.expression import Coordinate, Expression, Parameter, Read, Tag
from ...notation.formula import Formula
from ...notation.operators import as_inexact, moved
from ...problem.fields import Field
from ...problem.lowering import Scope, Selection, blame
from ...problem.lowering.placement import selection_of
from ...problem.lowering.scope import Names, value_of
from ...problem.problem import Problem
from ...problem.terms import Dirichlet
from .soundness import CHUNK, lift_at, require_periodic, require_smooth
from .surfaces import ON, Plane, Surface, require_few, surfaces_through

POINTS = CHUNK // 2
TOUCH = 1e-2  # the level of one surface, on another, below which they count as meeting
AGREEMENT = 1e-12  # of the largest value
MOST_AXES = 3  # of an interpolation, which takes 3ⁿ values


@dataclasses.dataclass(frozen=True, eq=False)
class _Wall:
    """A surface, with the points of it on which a term gives a value."""

    surface: Surface
    points: np.ndarray
    value: object
    selection: Selection


def exact_formulas(problem: Problem) -> dict[str, Formula]:
    exact = {n: t for n, t in problem.terms.items() if isinstance(t, Dirichlet) and t.exact}
    formulas = {}
    for field in problem.fields:
        if own := {name: term for name, term in exact.items() if field.name in term.values}:
            with blame(" and ".join(own)), _refusal(field), np.errstate(all="ignore"):
                formulas[field.name] = _formula(problem, field, list(own.values()))
    return formulas


@contextlib.contextmanager
def _refusal(field: Field) -> Iterator[None]:
    try:
        yield
    except ProblemError as error:
        raise ProblemError(
            f"{field.name} cannot be made exact, since {error} Drop exact=True, and the condition "
            "is met to the tolerance like any other."
        ) from None


def _formula(problem: Problem, field: Field, terms: Sequence[Dirichlet]) -> Formula:
    if field.bounds:
        raise ProblemError("it has bounds, which would no longer hold.")
    domain = problem.domain_of(field.name)
    givens = [_given(problem, field, term.values[field.name]) for term in terms]
    by_term = [_walls(problem, term, term.values[field.name], domain) for term in terms]
    walls = [wall for own in by_term for wall in own]
    surfaces = _distinct(walls)
    require_few(len(surfaces))
    inside = domain.interior().spread(POINTS, len(domain.axes))[0]
    rim, normals = domain.surface().spread(POINTS, len(domain.axes))
    _require_clear(domain, walls, inside, rim, normals)
    height = _product(surfaces, inside.T).max()

    def lift(names: Names) -> ArrayLike:
        x, clusters = _point(problem, names), _clusters(walls)
        lifts = [_lift(field, cluster, names, x) for cluster in clusters]
        if len(lifts) == 1:
            return lifts[0]
        gates = [_product(_distinct(cluster), x) for cluster in clusters]
        weights = [math.prod(g for g in gates if g is not own) for own in gates]
        return sum(w * each for w, each in zip(weights, lifts, strict=True)) / sum(weights)

    def gate(names: Names) -> jax.Array:
        return _product(surfaces, _point(problem, names))[None] / height

    scope = Scope(problem, elementary=True)
    expression = scope.expression(scope.add(lift), scope.add(gate))
    for axis in _axes_used(expression) - set(problem.axes[field.name]):
        raise ProblemError(f"it does not depend on {domain.labels[axis]}, and the condition does.")
    formula = Formula.of(expression, problem.values)
    require_smooth(formula, domain, np.concatenate([inside, rim]))
    require_periodic(formula, domain, inside, problem.periodic[field.name])
    points = [np.concatenate([wall.points for wall in own]) for own in by_term]
    _require_met(domain, formula, givens, points, np.abs(lift_at(formula, inside)).max())
    return formula


def _product(surfaces: Sequence[Surface], x: Any) -> Any:
    return math.prod(surface.level(x) for surface in surfaces)


def _value(field: Field, value: object, names: Names) -> jax.Array:
    """As the network lists it: flat, with the real parts first."""
    result = as_inexact(value_of(value, names, field.shape, field.name)).ravel()
    if field.complex:
        return jnp.concatenate([result.real, result.imag])
    if jnp.iscomplexobj(result):
        raise ProblemError("it is real, and the value complex. Declare it with complex=True.")
    return result


def _given(problem: Problem, field: Field, value: object) -> Formula:
    scope = Scope(problem, on_boundary=True, elementary=True)
    expression = scope.expression(scope.add(lambda names: _value(field, value, names)))
    for source, *_ in expression.nodes:
        match source:
            case Read(name):
                raise ProblemError(f"the value depends on the field {name}.")
            case Parameter(name) if name in problem.unknowns or name in problem.laws:
                raise ProblemError(f"the value depends on the Unknown {name}.")
            case Tag():
                raise ProblemError("the value depends on the normal, which has no meaning inside.")
    return Formula.of(expression, problem.values)


def _walls(problem: Problem, term: Dirichlet, value: object, domain: Domain) -> list[_Wall]:
    selection = selection_of(problem, term, domain)
    points, normals = selection.region().spread(POINTS, len(domain.axes))
    found = surfaces_through(points, normals, domain.upper - domain.lower)
    return [_Wall(surface, own, value, selection) for surface, own in found]


def _distinct(walls: Sequence[_Wall]) -> list[Surface]:
    """A surface that is counted twice would hold the normal derivative too."""
    found: list[Surface] = []
    for wall in walls:
        if not any((np.abs(surface.level(wall.points.T)) < ON).all() for surface in found):
            found.append(wall.surface)
    return found


def _require_clear(
    domain: Domain, walls: Sequence[_Wall], inside: np.ndarray, rim: np.ndarray, normals: np.ndarray
) -> None:
    """The gate must vanish nowhere else."""
    everywhere = np.concatenate([inside, rim])
    held = np.any([s.holds(rim, normals) for s in {wall.selection for wall in walls}], axis=0)
    for wall in walls:
        if (wall.surface.level(everywhere.T) < -ON).any():
            raise ProblemError(
                f"the side through {domain.describe(wall.points[0])}, if extended, cuts through "
                "the domain, as at a re-entrant corner, and has no smooth distance function."
            )
        for point in rim[(wall.surface.level(rim.T) < ON) & ~held][:1]:
            raise ProblemError(
                f"the condition covers only a piece of a side: not {domain.describe(point)}. No "
                "smooth function vanishes on that piece alone."
            )


def _clusters(walls: Sequence[_Wall]) -> list[list[_Wall]]:
    """The sets of walls that meet each other."""
    clusters: list[list[_Wall]] = []
    for wall in walls:
        near = [c for c in clusters if any(_meet(wall, other) for other in c)]
        joined = [other for cluster in near for other in cluster] + [wall]
        clusters = [cluster for cluster in clusters if cluster not in near] + [joined]
    return clusters


def _meet(a: _Wall, b: _Wall) -> bool:
    return min(a.surface.level(b.points.T).min(), b.surface.level(a.points.T).min()) < TOUCH


def _lift(field: Field, walls: Sequence[_Wall], names: Names, x: Sequence[jax.Array]) -> jax.Array:
    """For walls that meet. Unless they are faces of a box, one function must serve them all."""
    faces: dict[int, dict[bool, tuple[float, object]]] = {}
    for wall in walls:
        if not isinstance(plane := wall.surface, Plane) or (axis := plane.axis) is None:
            return _value(field, walls[0].value, names)
        faces.setdefault(axis, {})[plane.slope[axis] > 0] = plane.point[axis], wall.value
    if len(faces) > MOST_AXES:
        return _value(field, walls[0].value, names)
    lift = jnp.zeros(field.size)
    for axis, sides in faces.items():
        places = [place for place, _ in sides.values()]
        gaps = [moved(_value(field, g, names) - lift, {axis: at}) for at, g in sides.values()]
        lift += gaps[0]
        if len(gaps) == 2:
            lift += (gaps[1] - gaps[0]) * ((x[axis] - places[0]) / (places[1] - places[0]))
    return lift


def _require_met(
    domain: Domain,
    formula: Formula,
    givens: Sequence[Formula],
    points: Sequence[np.ndarray],
    size: float,
) -> None:
    wanted = np.concatenate(list(map(lift_at, givens, points)))
    everywhere = np.concatenate(points)
    gaps = np.abs(np.concatenate([lift_at(formula, own) for own in points]) - wanted).max(axis=1)
    # Rounding in a coordinate far from zero moves a value too.
    far = np.max(np.maximum(-domain.lower, domain.upper) / (domain.upper - domain.lower))
    if not gaps.max() <= AGREEMENT * max(far, 1) * max(np.abs(wanted).max(), size):
        raise ProblemError(
            f"no one smooth function was found with all its values: it is off by {gaps.max():.3g} "
            f"at {domain.describe(everywhere[gaps.argmax()])}. Values must agree at corners, and "
            f"sides that meet need one function for both, unless they are faces of a box of up to "
            f"{MOST_AXES} dimensions."
        )


def _point(problem: Problem, names: Names) -> list[jax.Array]:
    coordinates = problem.domain.coordinates
    found = {
        int(axis): names[name][i] if index.ndim else names[name]
        for name, index in coordinates.items()
        for i, axis in enumerate(index.flat)
    }
    return [found[axis] for axis in range(len(found))]


def _axes_used(expression: Expression) -> set[int]:
    return {node.source.axis for node in expression.nodes if isinstance(node.source, Coordinate)}
