"""A *switch* changes sign where an operation jumps or kinks: a − b for a comparison."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..core.chunks import in_chunks
from ..core.quick_compile import quick_jit
from .expression import Coordinate, Expression, Tag, ancestors
from .formula import Formula
from .graph import Graph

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


def levels_of(source: Expression | Formula, values: Mapping[str, Any]) -> tuple[Level, Level]:
    """From points to [point, switch], and to the slopes [point, switch, axis]."""

    def run(program: Callable[..., jax.Array]) -> Level:
        return functools.partial(in_chunks, functools.partial(program, source, values))

    level, slope = _programs()
    return run(level), run(slope)


@functools.cache
def _programs() -> list[Callable[..., jax.Array]]:
    both = _levels, jax.jacfwd(_levels, 2)
    return [quick_jit(jax.vmap(each, (None, None, 0))) for each in both]
