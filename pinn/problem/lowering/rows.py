"""Each kind of term as a function of the names at a point."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ...core.errors import ProblemError, choices
from ...notation.expression import Coordinate, Expression, Read
from ...notation.operators import d, dn, moved
from .. import terms
from ..data import Data
from ..problem import Problem
from .observations import observed_fields
from .scope import TAG, Names, call, flat_residual, value_of

Rows = Callable[[Names], object]


def rows_of(problem: Problem, term: terms.Term) -> Rows:
    if isinstance(term, terms.Prescribed):
        return lambda names: [_prescribed(problem, term, key, names) for key in term.values]
    if isinstance(term, Data):
        return lambda names: _misfit(problem, term, names)
    if isinstance(term, terms.Penalty) and (axis := problem.domain.radius) is not None:
        radius, middle = (
            problem.inputs[axis],
            problem.domain.middle[axis],
        )  # its mean is over the body
        return lambda names: flat_residual(call(term.fn, names)) * jnp.sqrt(names[radius] / middle)
    assert isinstance(
        term, terms.Equation | terms.Boundary | terms.Interface | terms.Point | terms.Penalty
    )
    return lambda names: call(term.fn, names)


def _prescribed(problem: Problem, term: terms.Prescribed, key: str, names: Names) -> jax.Array:
    field, count = prescribed_derivative(problem, term, key)
    left = dn(names[field]) if isinstance(term, terms.Neumann) else names[field]
    for _ in range(count):
        left = d(left, names[problem.inputs[time_axis(problem)]])
    return left - value_of(term.values[key], names, left.shape, key)


def prescribed_derivative(problem: Problem, term: terms.Term, key: str) -> tuple[str, int]:
    """The field that a keyword speaks of, and how many time derivatives: `u_tt` is (u, 2)."""
    if key in problem.axes:
        return key, 0
    known = list(problem.axes)
    if isinstance(term, terms.PrescribedAtTime):
        time = problem.inputs[time_axis(problem)]
        for field in problem.axes:
            count = (len(key) - len(field) - 1) // len(time)
            if count > 0 and key == f"{field}_{time * count}":
                return field, count
        known += [f"{field}_{time}" for field in problem.axes]
    if key in problem.domain.coordinates and isinstance(term, terms.Prescribed):
        raise ProblemError(f"{key!r} is a coordinate, not a field. {_placing(problem, term, key)}")
    raise ProblemError(f"{key!r} is not a field. {choices(key, known)}")


def _placing(problem: Problem, term: terms.Prescribed, key: str) -> str:
    """How to say where a term holds, for one who wrote it as `Dirichlet(x=0, u=1)`."""
    domain, kind = problem.domain, type(term).__name__
    axis = int(domain.index(key).flat[0])
    ends = {domain.lower[axis]: f"{key}_min", domain.upper[axis]: f"{key}_max"}
    place = term.values[key] if isinstance(term.values[key], int | float) else domain.lower[axis]
    if axis not in domain.space or isinstance(term, terms.PrescribedAtTime):
        return f"Leave it out, or hold it at one value with Point({{{key!r}: ...}}, fn)."
    if domain.is_box and place not in ends:
        return (
            f"And {key} = {place:.9g} is no side of the domain ({domain}). Name a part, as in "
            f"{kind}({domain.parts[0]!r}, ...), or inside use Point({{{key!r}: {place:.9g}}}, fn)."
        )
    values = ", ".join(f"{field}=..." for field in term.values if field in problem.axes) or "u=..."
    wheres = [repr(ends[place])] if ends.get(place) in domain.parts else []
    wheres.append(f"lambda {key}: jnp.isclose({domain.labels[axis]}, {place:.9g})")
    ways = " or ".join(f"{kind}({where}, {values})" for where in wheres)
    return f"The place comes first, as a part's name or a predicate: {ways}."


def implied_start(
    problem: Problem, term: terms.History, equations: Sequence[Expression]
) -> terms.Initial | None:
    """The initial values that the equations take and no `Initial` gives, from the end of a past."""
    time = time_axis(problem)
    label = problem.inputs[time]
    given = {k for t in problem.conditions if isinstance(t, terms.Initial) for k in t.values}

    def derivative(field: str, count: int, /, **names: jax.Array) -> jax.Array:
        value = value_of(term.values[field], names, names[field].shape, field)
        return d(value, *[names[label]] * count) if count else value

    values = {
        f"{read.field}_{label * count}" if count else read.field: functools.partial(
            derivative, read.field, count
        )
        for expression in equations
        for read, site, *_ in expression.nodes
        if isinstance(read, Read) and read.field in term.values
        if expression.nodes[site[time]].source == Coordinate(time)
        for count in range(read.order.count(time))
    }
    missing: dict[str, Any] = {key: value for key, value in values.items() if key not in given}
    return terms.Initial(**missing) if missing else None


def _misfit(problem: Problem, data: Data, names: Names) -> jax.Array:
    fields = [names[field] for field in observed_fields(problem, data)]
    result = call(data.fn, names) if data.fn else fields
    if data.fn and any(map(jnp.iscomplexobj, leaves := jax.tree.leaves(result))):
        result = jnp.concatenate([jnp.ravel(leaf) for leaf in leaves])  # as its values are one
    modelled = flat_residual(result)
    values, factors = jnp.split(names[TAG], 2)
    if modelled.shape != values.shape:
        raise ProblemError(
            f"the expression gives {modelled.size} value(s) at a point, but values= has "
            f"{values.size} in each row. Make them agree."
        )
    return (modelled - values) * factors


def periodic_rows(problem: Problem, axis: int, counts: Mapping[str, int]) -> Rows:
    """Across the two sides, each field's derivatives below its order in the equations agree."""
    coordinate = problem.domain.axes[axis].coordinate
    index = problem.domain.coordinates[coordinate]

    def rows(names: Names) -> list[jax.Array]:
        along = names[coordinate][axis - index[0]] if index.ndim else names[coordinate]
        gaps = []
        for field, count in counts.items():
            value = names[field]
            for k in range(count):
                value = d(value, along) if k else value
                gaps.append(moved(value, {axis: problem.domain.upper[axis]}) - value)
        return gaps

    return rows


def time_axis(problem: Problem) -> int:
    if problem.domain.time is None:
        raise ProblemError(
            "the domain has no time. Multiply it by Time(t=(start, end)), or use Point."
        )
    return problem.domain.time
