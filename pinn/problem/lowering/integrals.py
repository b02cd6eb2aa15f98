"""The condition `Integral`: a product rule over space, or over faces of its boundary."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from ...core.errors import ProblemError
from ...geometry import Cloud, Patches, Region
from ...geometry.rules import Fineness, compressed
from ...notation.elsewhere import gauss_rule
from ...notation.expression import Tag
from .. import terms
from ..problem import Problem
from .scope import Names, Scope, arguments, call, flat_residual, value_of
from .selection import Selection

POINTS = (1, 64, 32, 16)  # per axis, by the dimension of what is integrated over
CUT = (
    "the predicate selects only a piece of a face, and no accurate rule is known for that. Write "
    "the limits out, as in Point({'x': 0.0, 'y': 0.0}, lambda u: integral(lambda s: at(u, x=s), "
    "(0, 0.5)) - 1)."
)


def integral_region(problem: Problem) -> Region:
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
    if problem.domain.is_box:
        points, normals, weights = _rule(_patches(problem, term, skip), space, term.points)
    else:
        points, normals, weights = _rule_on_shape(problem, term, skip)
    weights = weights * problem.domain.circumference(points).astype(weights.dtype)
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
    region: Region = problem.domain.interior()
    if term.where is not None:
        region = Selection(problem, term.where, skip).region()
    if not isinstance(region, Patches):
        raise ProblemError(CUT)
    return region


def _rule_on_shape(problem: Problem, term: terms.Integral, skip: set[int]) -> Sequence[np.ndarray]:
    domain = problem.domain
    selection = None if term.where is None else Selection(problem, term.where, skip)
    _require_few(size := len(domain.space) - (selection is not None))
    others = {i: domain.middle[i] for i in range(len(domain.axes)) if i not in domain.space}
    region = (selection.faces if selection else domain.interior()).section(others)
    assert isinstance(region, Cloud)
    rule = region.quadrature()
    if selection and selection.predicate:
        selection.region()  # refuses a predicate that selects nothing
        rule, check = (
            tuple(array[chosen] for array in each)
            for each in (rule, region.quadrature(Fineness(7, 23, 64, 60, 1e-8)))
            for chosen in [selection.chooses(*each[:2])]
        )
        if not np.isclose(rule[2].sum(), check[2].sum(), rtol=1e-6, atol=0):
            raise ProblemError(CUT)
    count = len(gauss_rule(term.points or POINTS[size])[0]) ** size * (8 if size == 1 else 1)
    points, normals, weights = rule
    dtype = jax.dtypes.canonicalize_dtype(float)
    return [array.astype(dtype) for array in compressed(points, normals, weights, count)]


def _require_few(dimensions: int) -> None:
    if dimensions >= len(POINTS):
        raise ProblemError(
            f"it integrates over {dimensions} dimensions, and past {len(POINTS) - 1} no rule is "
            "both accurate and affordable. Use Point to fix a constant or an amplitude."
        )


def _rule(patches: Patches, space: tuple[int, ...], points: int | None) -> list[np.ndarray]:
    """Points, normals and weights."""
    rules = []
    for lower, upper, normal in zip(patches.lower, patches.upper, patches.normals, strict=True):
        free = [axis for axis in space if upper[axis] > lower[axis]]
        _require_few(len(free))
        nodes, weights = gauss_rule(points or POINTS[len(free)])
        index = np.indices((len(nodes),) * len(free)).reshape(len(free), len(nodes) ** len(free)).T
        places = np.tile(lower, (len(index), 1))
        places[:, free] += nodes[index] * (upper - lower)[free]
        shares = (weights[index] * (upper - lower)[free]).prod(axis=1)
        rules.append((places, np.broadcast_to(normal, places.shape), shares))
    return [np.concatenate(parts) for parts in zip(*rules, strict=True)]
