"""The optimality system: the state equations, the adjoint equations, and the controls' own."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...core.errors import ProblemError
from ...core.precision import precision
from ...notation.elsewhere import integral
from ...notation.operators import moved
from ...problem import terms
from ...problem.fields import Field
from ...problem.lowering.scope import Names
from ...problem.problem import Problem
from .bounds import Slope, clipped, complementary, inside, projection, unbounded
from .convexity import POINTS, check_convexity
from .energy import euler_lagrange
from .kinks import require_continuous_slope
from .lagrangian import Lagrangian
from .transversality import Transversality, transversality
from .variation import normal_of, sum_of
from .walls import label_of, walls

FLATTEST = 1e-6  # of a cost's usual curvature: the least that divides a slope


def optimality_system(problem: Problem) -> Problem:
    """What is solved for a problem with a `Minimize` or an `Energy`. Any other stays as it is."""
    if not _has(problem, terms.Minimize | terms.Energy):
        return problem
    is_energy = _has(problem, terms.Energy)
    try:
        with precision("float64"):
            derived = euler_lagrange(problem) if is_energy else _derived(Lagrangian(problem))
    except ProblemError as error:
        task = "vary the Energy" if is_energy else "minimise"
        raise ProblemError(f"Cannot {task}: {error}") from error.__cause__
    return _restating(problem, derived)


def with_exact_penalties(problem: Problem) -> Problem:
    """The optimality system, if penalties alone choose a control and it can be derived."""
    if not _has(problem, terms.Penalty):
        return problem
    if any(field.bounds for field in problem.fields):  # beside a Penalty, they are never touched
        return problem
    try:
        with precision("float64"):
            lagrangian = Lagrangian(problem)
            if len(lagrangian.controls) or problem.unknowns:
                return _restating(problem, _derived(lagrangian))
    except ProblemError:  # they stay terms of the loss, where any mistake in them is reported
        pass
    return problem


def _restating(problem: Problem, derived: Problem) -> Problem:
    """Its walls are those of one shape, so `given` must start again from what was stated."""
    if problem.shape_parameters and not problem.sweeps:
        derived.statement = problem.statement
    return derived


def _has(problem: Problem, kind: Any) -> bool:
    return any(isinstance(term, kind) for term in problem.conditions)


def _derived(lagrangian: Lagrangian) -> Problem:
    problem, domain = lagrangian.problem, lagrangian.problem.domain
    _require_summable(lagrangian)
    fields, equations = [*problem.fields, *lagrangian.adjoints], list(problem.equations)
    dropped = terms.Minimize | terms.Penalty | terms.Periodic
    conditions = [term for term in problem.conditions if not isinstance(term, dropped)]
    periodic = {t.coordinate: t for t in problem.conditions if isinstance(t, terms.Periodic)}
    conditions += [terms.Periodic(c, name=t.name, weight=t.weight) for c, t in periodic.items()]
    augmented = Problem(domain, fields, equations, conditions, problem.parameters)
    sides = [
        transversality(lagrangian, wall, augmented) for wall in walls(problem, lagrangian.on_walls)
    ]
    conditions += [_condition(side) for side in sides if side.chosen]

    def slope(name: str) -> Callable[..., jax.Array]:
        return lambda **names: lagrangian.varied(names)[0][name, ()]

    curvatures = np.zeros(len(problem.outputs))
    if _has(problem, terms.Minimize):
        points = domain.interior().spread(POINTS, len(domain.axes))[0]
        curvatures += check_convexity(lagrangian, lagrangian.costs, points, points)
        for wall in (side.wall for side in sides):
            curvatures += check_convexity(lagrangian, wall.costs, wall.points, wall.normals)

    for k, name in enumerate([*problem.axes, *problem.unknowns]):
        label, lacked = f"optimality in {name}", lagrangian.lacking.get(name, ())
        rows = _summed(lagrangian, name, sides) if lacked else slope(name)
        if name in problem.axes and fields[k].bounds:
            fields[k], rows = _bounded(lagrangian, fields[k], rows, curvatures)
        if lacked:
            conditions.append(terms.Point(_at(problem, lacked, domain.middle), rows, name=label))
        else:
            equations.append(terms.Optimality(rows, name=label))
    return Problem(domain, fields, equations, conditions, problem.parameters)


def _bounded(
    lagrangian: Lagrangian, field: Field, slope: Slope, curvatures: np.ndarray
) -> tuple[Field, Slope]:
    """A control with bounds, and its rows. `curvatures` are those of the costs, by output."""
    problem, domain = lagrangian.problem, lagrangian.problem.domain
    columns, lacked = problem.columns[field.name], lagrangian.lacking.get(field.name, ())
    lower, upper = field.bounds or (None, None)
    if (lower is None or lower < 0) and (upper is None or upper > 0):  # or else |u| is ±u
        for cost in lagrangian.costs:
            require_continuous_slope(cost, [field.name])
    if not np.isin(columns, lagrangian.algebraic).any():
        return unbounded(field), complementary(field, slope)
    if not (curvatures[columns] > 0).all() or not np.isin(columns, lagrangian.algebraic).all():
        raise ProblemError(
            f"no cost grows as the square of {field.name}, so it would jump between its bounds. "
            f"Add a small one, such as 1e-4 * {field.name}**2."
        )
    usual = curvatures[columns] * (domain.upper - domain.lower)[list(lacked)].prod()

    def curvature(names: Names) -> jax.Array:
        if lacked or not lagrangian.costs:
            return jnp.asarray(usual)
        # At one value of the control, so that its rows still rise with it.
        there = {**names, field.name: jnp.full(field.shape, inside(lower, upper))}
        return jnp.maximum(lagrangian.curvature(field.name, there), FLATTEST * usual)

    return clipped(field), projection(field, slope, curvature)


def _condition(side: Transversality) -> terms.Term:
    problem, wall = side.lagrangian.problem, side.wall
    domain = problem.domain
    if wall.end:
        at = _at(problem, [domain.time or 0], domain.upper if wall.end > 0 else domain.lower)
        name = f"optimality at the {'end' if wall.end > 0 else 'start'}"
        return terms.Point(
            at, lambda **names: side.rows(names, _normal(wall.normals[0])), name=name
        )

    def rows(**names: Any) -> jax.Array:
        return side.rows(names, normal_of(problem, names))

    return terms.Boundary(wall.where, rows, name=f"optimality{label_of(wall)}")


def _summed(
    lagrangian: Lagrangian, name: str, sides: Sequence[Transversality]
) -> Callable[..., jax.Array]:
    """The slope by what lacks some axes, integrated along them, with the walls' at their ends."""
    domain, lacked = lagrangian.problem.domain, lagrangian.lacking[name]
    ends: dict[tuple[int, int], Transversality] = {}
    for side in sides:
        for axis in lacked:
            for sign in set(side.wall.normals[:, axis].astype(int).tolist()) - {0}:
                if ends.setdefault((axis, sign), side) is not side:
                    raise ProblemError(
                        f"{name} lacks {domain.labels[axis]}, so each side across it must have "
                        "the same conditions all over. Name whole sides."
                    )

    def along(value: jax.Array, axis: int) -> jax.Array:
        return integral(lambda s: moved(value, {axis: s}), (domain.lower[axis], domain.upper[axis]))

    def rows(**names: Names) -> jax.Array:
        parts = [functools.reduce(along, lacked, jnp.ravel(lagrangian.varied(names)[0][name, ()]))]
        for (axis, sign), side in ends.items():
            value = side.slope(name, names, _normal(sign * np.eye(len(domain.axes))[axis]))
            value = moved(value, {axis: (domain.upper if sign > 0 else domain.lower)[axis]})
            parts.append(functools.reduce(along, [a for a in lacked if a != axis], value))
        return sum_of(parts)

    return rows


def _normal(normal: np.ndarray) -> jax.Array:
    return jnp.asarray(normal, float)


def _at(problem: Problem, axes: Sequence[int], point: np.ndarray) -> dict[str, Any]:
    coordinates = problem.domain.coordinates.items()
    return {name: point[index].tolist() for name, index in coordinates if index.flat[0] in axes}


def _require_summable(lagrangian: Lagrangian) -> None:
    problem, domain = lagrangian.problem, lagrangian.problem.domain
    integrands = [*lagrangian.equations, *lagrangian.costs, *lagrangian.on_walls]
    derived = {name for each in integrands for name, order in each.reads([each.root]) if order}
    for name, lacked in lagrangian.lacking.items():
        if set(lacked) & set(domain.ranges):
            raise ProblemError(f"{name} must depend on each Range. Make it a field that does.")
        if not domain.is_box or len(lacked) > 2:
            raise ProblemError(
                f"{name} lacks a coordinate, which is allowed only on a Box or a Time, and for at "
                "most two. Make it a field of all the coordinates."
            )
        if domain.radius is not None and set(lacked) & set(domain.space):
            raise ProblemError(
                f"{name} lacks a coordinate of space, which an Axisymmetric domain does not allow. "
                "Make it a field of all the coordinates."
            )
        if name in derived:
            raise ProblemError(
                f"{name} lacks a coordinate, so it can only be a control that no term "
                "differentiates. Make it a field of all the coordinates."
            )
    for each in lagrangian.equations:
        if all(name in lagrangian.lacking for name, _ in each.reads([each.root])):
            raise ProblemError(
                f"{each.name} has no field of all the coordinates, so its adjoint is not fixed. "
                f"Put it into the other terms, or use a field in it ({', '.join(problem.axes)})."
            )
