"""A *switch* changes sign where an operation jumps or kinks: a − b for a comparison."""

from collections.abc import Callable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from .expression import Coordinate, Tag, ancestors
from .graph import Graph

JUMPS: dict[str, Callable[..., jax.Array]] = {
    **dict.fromkeys(("lt", "le", "gt", "ge"), lambda *pair: pair[0] - pair[1]),
    **dict.fromkeys(("floor", "ceil", "convert_element_type"), lambda *x: jnp.sin(np.pi * x[0])),
    "round": lambda x: jnp.cos(np.pi * x),
    "rem": lambda x, period: jnp.sin(np.pi * x / period),
    "sign": jnp.positive,
}
KINKS: dict[str, Callable[..., jax.Array]] = {
    "max": jnp.subtract,
    "min": jnp.subtract,
    "abs": jnp.positive,
}


def switches(graph: Graph, outputs: Sequence[int]) -> Iterator[int]:
    """The nodes of all that vary with the point, also through the fields."""
    moving, kinds = set[int](), JUMPS | KINKS
    for i in ancestors(graph.nodes, outputs):
        source, inputs, _, dtype, _ = graph.nodes[i]
        if isinstance(source, Coordinate | Tag) or moving.intersection(inputs):
            moving.add(i)
            name = getattr(source, "name", "")
            is_real = all(graph.nodes[j].dtype.kind == "f" for j in inputs)
            if name in kinds and is_real and (name != "convert_element_type" or dtype.kind == "i"):
                yield from graph.apply(kinds[name], *inputs)
