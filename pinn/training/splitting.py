"""An initial-value problem on a part of its time, starting from where another part ended."""

import functools
import inspect
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..core.trainable import Skeleton, pack
from ..notation.expression import Coordinate, Read
from ..problem import terms
from ..problem.data import Data
from ..problem.lowering.orders import order_along
from ..problem.problem import Problem
from ..spaces.model import Model
from ..system.setup import Setup

EARLIER = "the_window_before"  # the name of a parameter


class Earlier(eqx.Module):
    """The fields of a solved window, moved to first order by a change of its weights."""

    skeleton: Skeleton
    vector: Any
    change: Any

    @classmethod
    def of(cls, model: Model, change: np.ndarray | None = None) -> "Earlier":
        vector, skeleton = pack(model)
        return cls(skeleton, vector, np.zeros_like(vector) if change is None else change)

    def __call__(self, point: jax.Array) -> jax.Array:
        fields, moves = jax.jvp(
            lambda vector: self.skeleton.rebuild(vector)(point), (self.vector,), (self.change,)
        )
        return fields + moves


def anchor_of(setup: Setup) -> float | None:
    """The one time at which the problem's state is given; None if it cannot be split in time."""
    problem, axis = setup.problem, setup.problem.domain.time
    if axis is None or problem.unknowns or problem.laws or not all(setup.owns):
        return None
    if any(axis not in problem.axes[f] or axis in problem.periodic[f] for f in problem.axes):
        return None
    for term in problem.conditions:
        where = getattr(term, "where", None)
        if isinstance(term, Data | terms.Penalty | terms.History):
            return None
        if callable(where) and _may_take(where, problem.inputs[axis]):
            return None
    for expression in (group.expression for group in setup.system.groups):
        if any(expression.nodes[s[axis]].source != Coordinate(axis) for s in expression.sites):
            return None  # it remembers other times
    times = {_time_of(problem, term) for term in problem.conditions} - {None}
    return times.pop() if len(times) == 1 and _rates(setup) else None


def window_problem(setup: Setup, start: float, end: float, earlier: Earlier | None) -> Problem:
    """From `start` to `end`, which may lie before it. Without `earlier`, `start` is the anchor."""
    problem = setup.problem
    domain = problem.domain.during(min(start, end), max(start, end))
    conditions, parameters = list(problem.conditions), dict(problem.parameters)
    if earlier is not None:
        given = [n for n, term in problem.terms.items() if _time_of(problem, term) is not None]
        conditions = [term for term in conditions if _time_of(problem, term) is None]
        values: dict[str, Any] = {
            key: functools.partial(_handed_over, problem, field, count)
            for key, (field, count) in _rates(setup).items()
        }
        kind = terms.Initial if start < end else terms.Final
        conditions.append(kind(name=given[0], **values))  # one column in the history
        parameters[EARLIER] = earlier
    return Problem(domain, problem.fields, problem.equations, conditions, parameters)


def _may_take(function: Any, name: str) -> bool:
    arguments = inspect.signature(function).parameters.values()
    return any(each.name == name or each.kind is each.VAR_KEYWORD for each in arguments)


def _time_of(problem: Problem, term: terms.Term) -> float | None:
    domain, axis = problem.domain, problem.domain.time
    assert axis is not None
    if isinstance(term, terms.Initial | terms.Final):
        return float((domain.lower if isinstance(term, terms.Initial) else domain.upper)[axis])
    return domain.fix(term.at).get(axis) if isinstance(term, terms.Point) else None


def _rates(setup: Setup) -> dict[str, tuple[str, int]]:
    """What the equations need at a start, by its keyword in `Initial`: a field and an order."""
    problem, axis = setup.problem, setup.problem.domain.time
    assert axis is not None
    return {
        f"{read.field}_{problem.inputs[axis] * count}" if count else read.field: (read.field, count)
        for group in setup.system.groups
        if axis not in group.region.fixed
        for read, *_ in group.expression.nodes
        if isinstance(read, Read)
        for count in range(order_along(read.order, axis, problem.domain.space))
    }


def _handed_over(problem: Problem, name: str, count: int, /, **names: Any) -> jax.Array:
    point = jnp.concatenate([jnp.ravel(names[each]) for each in problem.domain.coordinates])
    forward = (np.arange(len(point)) == problem.domain.time).astype(point.dtype)

    def rate(function: Any, point: jax.Array) -> jax.Array:
        return jax.jvp(function, (point,), (forward,))[1]

    function = names[EARLIER]
    for _ in range(count):
        function = functools.partial(rate, function)
    columns = problem.columns[name]
    value = function(point)[columns.flat[0] : columns.flat[-1] + 1].reshape(columns.shape)
    is_complex = next(field.complex for field in problem.fields if field.name == name)
    return value[0] + 1j * value[1] if is_complex else value
