"""A *switch* changes sign where an operation jumps or kinks: a − b for a comparison."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .expression import Coordinate, Expression, Node, Parameter, Read, Tag, ancestors
from .formula import Formula
from .graph import Graph
from .interpreter import at_points

Level = Callable[[np.ndarray], np.ndarray]
Kinds = dict[str, Callable[..., jax.Array]]  # by operation: its switch, from its inputs
JUMPS: Kinds = {
    **dict.fromkeys(("lt", "le", "gt", "ge"), lambda *pair: pair[0] - pair[1]),
    **dict.fromkeys(("floor", "ceil", "convert_element_type"), lambda *x: jnp.sin(np.pi * x[0])),
    "round": lambda x: jnp.cos(np.pi * x),
    "rem": lambda x, period: jnp.sin(np.pi * x / period),
    "sign": jnp.positive,
}
KINKS: Kinds = {
    "max": jnp.subtract,
    "min": jnp.subtract,
    "abs": jnp.positive,
}


def switch_at(graph: Graph, node: int, kinds: Kinds) -> list[int]:
    """The node of its switch, if it is one of these kinds of operation."""
    source, inputs, _, dtype, _ = graph.nodes[node]
    name = getattr(source, "name", "")
    if name not in kinds or (name == "convert_element_type" and dtype.kind != "i"):
        return []
    if name in JUMPS | KINKS and any(graph.nodes[i].dtype.kind != "f" for i in inputs):
        return []
    return list(graph.first(*graph.apply(kinds[name], *inputs)))


def axes_of(
    nodes: Sequence[Node], targets: Sequence[int], unknowns: Collection[str]
) -> dict[int, frozenset[int]]:
    """For each node that depends on the point, and on no field or unknown: along which axes."""
    found, barred = dict[int, frozenset[int]](), set[int]()
    for i in ancestors(nodes, targets):
        source, inputs, *_ = nodes[i]
        is_unknown = isinstance(source, Parameter) and source.name in unknowns
        if isinstance(source, Read | Tag) or is_unknown or barred.intersection(inputs):
            barred.add(i)
        elif isinstance(source, Coordinate):
            found[i] = frozenset([source.axis])
        elif own := [found[j] for j in inputs if j in found]:
            found[i] = frozenset().union(*own)
    return found


def switches(graph: Graph, outputs: Sequence[int]) -> Iterator[int]:
    """The nodes of all that vary with the point, also through the fields."""
    moving, kinds = set[int](), JUMPS | KINKS
    for i in ancestors(graph.nodes, outputs):
        source, inputs, *_ = graph.nodes[i]
        if isinstance(source, Coordinate | Tag) or moving.intersection(inputs):
            moving.add(i)
            yield from switch_at(graph, i, kinds)


def _levels(source: Expression | Formula, values: Mapping[str, Any], point: jax.Array) -> jax.Array:
    found = source(point) if isinstance(source, Formula) else source(point, point, values)
    return jnp.concatenate([jnp.ravel(each) for each in found])


_slopes = jax.jacfwd(_levels, 2)


def levels_of(source: Expression | Formula, values: Mapping[str, Any]) -> tuple[Level, Level]:
    """From points to [point, switch], and to the slopes [point, switch, axis]."""
    level, slope = (functools.partial(at_points, f, (source, values)) for f in (_levels, _slopes))
    return level, slope
