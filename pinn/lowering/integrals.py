"""The condition `Integral`: a product rule over space, or over faces of its boundary."""

import jax
import jax.numpy as jnp
import numpy as np

from .. import terms
from ..errors import ProblemError
from ..geometry import Patches
from ..notation.elsewhere import gauss_rule
from ..notation.expression import Tag
from ..problem import Problem
from .scope import Names, Scope, arguments, call, flat_residual, value_of
from .selection import Selection

POINTS = (1, 64, 32, 16)  # per axis, by the dimension of what is integrated over


def integral_region(problem: Problem) -> Patches:
    """Where the condition holds: it has no place in space, so the centre stands for all of it."""
    domain = problem.domain
    if not domain.space:
        raise ProblemError(
            "it integrates over space, and this domain has none. Over time, write "
            "Point({'t': 0.0}, lambda u: integral(lambda s: at(u, t=s), (0, 1)) - 1)."
        )
    return domain.interior().section({axis: domain.middle[axis] for axis in domain.space})


def add_integral(problem: Problem, scope: Scope, term: terms.Integral, skip: set[int]) -> int:
    """The node of the residual. `skip` holds the periodic axes, which have no faces."""
    graph, space = scope.graph, problem.domain.space
    graph.integrals += 1
    points, normals, weights = _rule(_patches(problem, term, skip), space, term.points)
    integrand = scope.add(lambda names: jnp.asarray(call(term.fn, names)))
    shape = graph.nodes[integrand].shape
    equals = scope.add(lambda names: _equals(problem, term, names, shape))
    replacements = {graph.point[axis]: graph.constant(points[:, axis]) for axis in space}
    replacements[graph.leaf(Tag(), normals.shape[1:])] = graph.constant(normals)

    def residual(values: jax.Array, equals: jax.Array) -> jax.Array:
        return flat_residual(jnp.tensordot(weights, values, 1) - equals)

    return graph.apply(residual, graph.spread(integrand, replacements, weights.shape), equals)[0]


def _equals(
    problem: Problem, term: terms.Integral, names: Names, shape: tuple[int, ...]
) -> jax.Array:
    domain = problem.domain
    axes = {name: index.ravel().tolist() for name, index in domain.coordinates.items()}
    for name in arguments(term.equals, names)[1] if callable(term.equals) else ():
        if name == "normal" or set(axes.get(name) or problem.axes.get(name, ())) & set(
            domain.space
        ):
            raise ProblemError(
                f"equals takes {name!r}, which varies in space, and the integral does not. Move "
                "that part into the integrand."
            )
    return value_of(term.equals, names, shape, "the integral")


def _patches(problem: Problem, term: terms.Integral, skip: set[int]) -> Patches:
    if term.where is None:
        return problem.domain.interior()
    if not isinstance(region := Selection(problem, term.where, skip).region(), Patches):
        raise ProblemError(
            "the predicate selects only a piece of a face, and no accurate rule is known for "
            "that. Write the limits out, as in Point({'x': 0.0, 'y': 0.0}, lambda u: "
            "integral(lambda s: at(u, x=s), (0, 0.5)) - 1)."
        )
    return region


def _rule(patches: Patches, space: tuple[int, ...], points: int | None) -> list[np.ndarray]:
    """Points, normals and weights."""
    rules = []
    for lower, upper, normal in zip(patches.lower, patches.upper, patches.normals, strict=True):
        free = [axis for axis in space if upper[axis] > lower[axis]]
        if len(free) >= len(POINTS):
            raise ProblemError(
                f"it integrates over {len(free)} dimensions, and past {len(POINTS) - 1} no rule is "
                "both accurate and affordable. Use Point to fix a constant or an amplitude."
            )
        nodes, weights = gauss_rule(points or POINTS[len(free)])
        index = np.indices((len(nodes),) * len(free)).reshape(len(free), len(nodes) ** len(free)).T
        places = np.tile(lower, (len(index), 1))
        places[:, free] += nodes[index] * (upper - lower)[free]
        shares = (weights[index] * (upper - lower)[free]).prod(axis=1)
        rules.append((places, np.broadcast_to(normal, places.shape), shares))
    return [np.concatenate(parts) for parts in zip(*rules, strict=True)]
