"""Where a field with bounds is stationary: its slope vanishes, or it pushes against a bound."""

import copy
import dataclasses
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from ...problem import terms
from ...problem.fields import Clipped, Field, limits_of
from ...problem.lowering.scope import Names, call
from ...problem.problem import Problem
from ..structure import Structure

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


def inside(lower: float | None, upper: float | None) -> float:
    """A value between two bounds, of which one may be missing."""
    if lower is None or upper is None:
        bound = lower or upper or 0.0
        return bound + (abs(bound) or 1.0) * (1 if upper is None else -1) / 2
    return (lower + upper) / 2


def unbounded(field: Field) -> Field:
    return dataclasses.replace(field, bounds=None)


def clipped(field: Field) -> Clipped:
    return Clipped(**vars(field))


def projection(field: Field, slope: Slope, curvature: Callable[[Names], jax.Array]) -> Slope:
    """u = clip(u − slope / α). If α is the curvature of a quadratic cost, u drops out there."""

    def target(**names: jax.Array) -> jax.Array:
        return names[field.name] - slope(**names).reshape(field.shape) / curvature(names)

    return _Projection(field, target)


@dataclasses.dataclass(frozen=True)
class _Projection:
    field: Field
    target: Slope

    def __call__(self, /, **names: jax.Array) -> jax.Array:
        return names[self.field.name] - jnp.clip(self.target(**names), *self.field.bounds or ())


def straddling(structure: Structure, bounded: Problem) -> Structure:
    """Of the `normal_map`, with made-up jets on both sides of each bound.

    Those of the usual size may all miss the stretch between them, and make the terms seem linear.
    """
    fields, scales = bounded.fields, structure.scales
    limits = limits_of((f.bounds for f in fields), [f.size for f in fields])
    offset, scale = scales.offset.copy(), scales.scale.copy()
    for output in np.flatnonzero(np.isfinite(limits).any(axis=0)):
        ends = limits[np.isfinite(limits[:, output]), output]
        offset[output], scale[output] = ends.mean(), np.ptp(ends) or scale[output]
    scales = dataclasses.replace(scales, offset=offset, scale=scale)
    return dataclasses.replace(structure, scales=scales)


def normal_map(problem: Problem) -> tuple[Problem, Callable[[Names], Names]]:
    """The problem for the controls before they are clipped, which have no kinks (Robinson, 1992);
    and what clips them. They stay marked as `Clipped`, with no bounds.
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
