"""An initial-value problem on a part of its time, starting from where another part ended."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..analysis.evolution import time_of
from ..analysis.structure import Structure
from ..core.arrays import Array
from ..core.trainable import Skeleton, pack
from ..problem import terms
from ..problem.problem import Problem
from ..spaces.model import Model

EARLIER = "the_window_before"  # the name of a parameter


class Earlier(eqx.Module):
    """The fields of a solved window, moved to first order by a change of its weights."""

    skeleton: Skeleton
    vector: Array
    change: Array

    @classmethod
    def of(cls, model: Model, change: np.ndarray | None = None) -> "Earlier":
        vector, skeleton = pack(model)
        return cls(skeleton, vector, np.zeros_like(vector) if change is None else change)

    def __call__(self, point: jax.Array) -> jax.Array:
        fields, change = jax.jvp(
            lambda vector: self.skeleton.rebuild(vector)(point), (self.vector,), (self.change,)
        )
        return fields + change


def window_problem(
    structure: Structure, start: float, end: float, earlier: Earlier | None
) -> Problem:
    """From `start` to `end`, which may lie before it. The first has no `earlier`."""
    problem = structure.problem
    domain = problem.domain.during(min(start, end), max(start, end))
    conditions, parameters = list(problem.conditions), dict(problem.parameters)
    if earlier is not None:
        given = [n for n, term in problem.terms.items() if time_of(problem, term) is not None]
        conditions = [term for term in conditions if time_of(problem, term) is None]
        time = problem.inputs[domain.time or 0]
        values: dict[str, Any] = {
            f"{field}_{time * count}" if count else field: functools.partial(
                _handed_over, problem, field, count
            )
            for field, order in structure.time_orders.items()
            for count in range(order)
        }
        kind = terms.Initial if start < end else terms.Final
        conditions.append(kind(name=given[0], **values))  # one column in the history
        parameters[EARLIER] = earlier
    return problem.replace(domain=domain, conditions=conditions, parameters=parameters)


def _handed_over(problem: Problem, name: str, count: int, /, **names: Any) -> jax.Array:
    point = jnp.concatenate([jnp.ravel(names[each]) for each in problem.domain.coordinates])
    forward = (np.arange(len(point)) == problem.domain.time).astype(point.dtype)

    def rate(function: Callable[[jax.Array], jax.Array], point: jax.Array) -> jax.Array:
        return jax.jvp(function, (point,), (forward,))[1]

    function = names[EARLIER]
    for _ in range(count):
        function = functools.partial(rate, function)
    columns = problem.columns[name]
    value = function(point)[columns.flat[0] : columns.flat[-1] + 1].reshape(columns.shape)
    is_complex = next(field.complex for field in problem.fields if field.name == name)
    return value[0] + 1j * value[1] if is_complex else value
