"""A subdomain as comparisons of the coordinates, whose jumps local networks follow."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from ...core.errors import ProblemError
from ...geometry import Domain
from ...geometry.polytopes import Polytope
from ...geometry.solids import Combination, Slab, Solid, Sphere
from ...problem.lowering.scope import Names
from ...problem.problem import Problem
from ...problem.terms import Where

MOST_EDGES = 48  # of a polygon, each of which cuts boxes


def indicator(problem: Problem, where: Where | Domain) -> Callable[[Names], jax.Array]:
    """One in the subdomain, or everywhere if there is none, and otherwise zero."""
    if not isinstance(where, str | Domain):
        return lambda _: jnp.ones(())
    domain, piece = problem.domain, problem.piece(where).shape
    assert isinstance(piece, Combination)
    for leaf, _ in piece.operands[1].leaves(domain.lower, domain.upper):
        is_mesh = isinstance(leaf, Polytope) and (len(leaf.axes) > 2 or leaf.is_curved)
        if is_mesh or isinstance(leaf, Polytope) and len(leaf.facets) > MOST_EDGES:
            raise ProblemError(
                f"a subdomain must be made of boxes, balls and polygons of up to {MOST_EDGES} "
                "straight edges. Write this one into the function with jnp.where."
            )

    def share(names: Names) -> jax.Array:
        parts = [names[name] for name in domain.coordinates]
        point = [each for part in parts for each in (part if jnp.ndim(part) else [part])]
        return jnp.where(_holds(piece.operands[1], point), 1.0, 0.0)

    return share


def _holds(solid: Solid, point: list[jax.Array]) -> jax.Array:
    if isinstance(solid, Combination):
        first, *rest = (_holds(operand, point) for operand in solid.operands)
        rest = [~each for each in rest] if solid.operator == "-" else rest
        join = jnp.logical_or if solid.operator == "|" else jnp.logical_and
        return functools.reduce(join, rest, first)
    assert isinstance(solid, Slab | Sphere | Polytope)
    x = [point[axis] for axis in solid.axes]
    if isinstance(solid, Slab):
        return (x[0] >= solid.lower) & (x[0] < solid.upper)
    if isinstance(solid, Sphere):
        return jnp.sum((jnp.stack(x) - solid.centre) ** 2) < solid.radius**2
    # A ray along the first axis crosses the outline an odd number of times.
    found = jnp.array(False)
    for (x0, y0), (x1, y1) in solid.corners:
        if not np.isclose(y0, y1, rtol=1e-14, atol=0):
            crossing = x0 if x0 == x1 else x0 + (x[1] - y0) * ((x1 - x0) / (y1 - y0))
            found ^= ((x[1] < y0) ^ (x[1] < y1)) & (x[0] < crossing)
    return found
