"""Where a field with bounds is stationary: its slope vanishes, or it pushes against a bound."""

import copy
import dataclasses
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from ...problem import terms
from ...problem.fields import Clipped, Field
from ...problem.lowering.scope import Names, call
from ...problem.problem import Problem

Slope = Callable[..., jax.Array]
T = TypeVar("T", bound=terms.Term)


def complementary(field: Field, slope: Slope) -> Slope:
    """The same as an obstacle problem, for a slope that has derivatives of the field."""
    lower, upper = field.bounds or (None, None)

    def rows(**names: jax.Array) -> jax.Array:
        found = slope(**names)
        found = found if lower is None else jnp.minimum(found, names[field.name] - lower)
        return found if upper is None else jnp.maximum(found, names[field.name] - upper)

    return rows


def unbounded(field: Field) -> Field:
    return dataclasses.replace(Field(**vars(field)), bounds=None)


def clipped(field: Field) -> Clipped:
    return Clipped(**vars(field))


def projection(field: Field, slope: Slope, curvature: np.ndarray) -> Slope:
    """u = clip(u − slope / α). If α is the cost's own curvature, u drops out on the right."""

    def target(**names: jax.Array) -> jax.Array:
        return names[field.name] - slope(**names).reshape(field.shape) / curvature

    return _Projection(field, target)


@dataclasses.dataclass(frozen=True)
class _Projection:
    field: Field
    target: Slope

    def __call__(self, /, **names: jax.Array) -> jax.Array:
        return names[self.field.name] - jnp.clip(self.target(**names), *self.field.bounds or ())


def normal_map(problem: Problem) -> tuple[Problem, Callable[[Names], Names]]:
    """The problem for the controls before they are clipped, which have no kinks (Robinson, 1992);
    and what clips them.
    """
    limits = {f.name: f.bounds or () for f in problem.fields if isinstance(f, Clipped)}

    def clip(names: Names) -> Names:
        return {**names, **{name: jnp.clip(names[name], *own) for name, own in limits.items()}}

    def seen(fn: object) -> Slope:
        if isinstance(fn, _Projection):
            return lambda **names: names[fn.field.name] - fn.target(**clip(names))
        return lambda **names: call(fn, clip(names))

    def restated(term: T) -> T:
        term = copy.copy(term)
        term.name = repr(term)
        if isinstance(term, terms.Equation | terms.Boundary | terms.Point):
            term.fn = seen(term.fn)
        elif isinstance(term, terms.Prescribed):
            term.values = {key: seen(own) for key, own in term.values.items()}
        return term

    fields = [unbounded(f) if f.name in limits else f for f in problem.fields]
    stated = list(map(restated, problem.equations)), list(map(restated, problem.conditions))
    return Problem(problem.domain, fields, *stated, problem.parameters), clip
