"""Which components of a vector vanish, and whether they seem listed in another order."""

import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence

import jax
import numpy as np

from ..core.errors import ProblemError
from ..core.quick_compile import quick_jit
from . import jaxprs
from .expression import JOINS, Constant, Expression, Read, ancestors, evaluate
from .graph import Graph
from .operators import Frame
from .revolution import LONGEST, Revolution

MAGNITUDES = 0.1, 0.1, 1e-3, 1.0, 1e3, 1e6  # of made-up values, for some of which a law is finite
HOOP_NAMES = "theta", "phi", "θ", "φ"


def trials(graph: Graph, nodes: Sequence[int]) -> dict[int, np.ndarray]:
    """By node, [trial, ...]: its values for made-up points, parameters and fields."""
    if not nodes:
        return {}
    expression, random = Expression.of(graph.nodes, nodes), np.random.default_rng(0)
    leaves = {
        i: np.array([size * random.uniform(1, 2, node.shape) for size in MAGNITUDES], node.dtype)
        for i, node in enumerate(expression.nodes)
        if not isinstance(node.source, jaxprs.Operation | Constant)
    }
    return dict(zip(nodes, map(np.asarray, _program()(expression, leaves)), strict=True))


def vanishes(values: np.ndarray) -> np.ndarray:
    """By entry: in every trial that gives a number."""
    return np.asarray((values == 0).any(axis=0) & ~(np.abs(values) > 0).any(axis=0))


@functools.cache
def _program() -> Callable[..., list[jax.Array]]:
    def trial(own: Expression, leaves: Mapping[int, jax.Array]) -> Sequence[object]:
        return evaluate(own.nodes, own.outputs, lambda node: own.fixed(node, {}), leaves)

    return quick_jit(jax.vmap(trial, (None, 0)))


def check_order(
    graph: Graph, frame: Frame, body: Revolution, values: Mapping[int, np.ndarray]
) -> None:
    """Refuses what looks like components in another order, such as the usual (r, θ, z)."""
    labels = {axes: name for name, axes in frame.coordinates}
    order = [labels.get(axis, "") for axis in body.space] + ["θ", "z"][: LONGEST - body.hoop]
    fix = f"The components here are in the order ({', '.join(order)})."
    if "cross" in graph.calls and not body.is_right_handed:
        raise ProblemError(
            f"jnp.cross would have the wrong sign. {fix} That is left-handed. Write the product "
            f"out, or put {order[1]} before {order[0]} in the domain."
        )
    zeros = {node: vanishes(values[node]) for node in graph.directed + graph.paired}
    has_swirl = any(_swirls(zeros[node]) for node in graph.directed)
    for node, is_zero in zeros.items():
        for place, field in enumerate(_listed_fields(graph, node)):
            for other, name in enumerate(order):
                ending = "|".join(HOOP_NAMES) if other == body.hoop else re.escape(name)
                if other != place and name and re.fullmatch(rf"(\w|\w+_)({ending})", field):
                    raise ProblemError(f"a vector has {field} as its {order[place]} entry. {fix}")
        if body.is_right_handed or len(is_zero) < LONGEST:
            continue
        is_idle = node in graph.paired and not has_swirl and _ends_apart(values[node])
        if is_idle or _skips_the_middle(is_zero):
            raise ProblemError(
                f"a {'tensor' if is_zero.ndim > 1 else 'vector'} has a part along {order[1]} in "
                f"its last place, it seems, as if the hoop came second. {fix}"
            )


def _swirls(is_zero: np.ndarray) -> bool:
    return len(is_zero) == LONGEST and not is_zero[_along(is_zero, 2)].all()


def _along(entries: np.ndarray, direction: int) -> np.ndarray:
    """Whether each entry has this direction just once among its indices."""
    return np.asarray((np.indices(entries.shape) == direction).sum(axis=0) == 1)


@np.errstate(invalid="ignore")
def _ends_apart(values: np.ndarray) -> bool:
    """As (0, 0, w) and diag(a, a, b) do, whose last entry would do nothing without swirl."""
    if values.ndim > 2:
        if not vanishes(values)[~np.eye(LONGEST, dtype=bool)].all():
            return False
        values = np.einsum("tii->ti", values)
    first, middle, last = values.T
    is_plain = vanishes(middle) or vanishes(first - middle)
    return bool(is_plain and not vanishes(last) and not vanishes(last - middle))


def _skips_the_middle(is_zero: np.ndarray) -> bool:
    """Whether it has a radial entry, and couples that to the last direction but not the middle."""
    return bool(is_zero[_along(is_zero, 1)].all() and _swirls(is_zero) and not is_zero.flat[0])


def _listed_fields(graph: Graph, node: int) -> list[str]:
    """By entry of a vector that lists scalars: the field that it is, or nothing."""
    source, inputs, shape, *_ = graph.nodes[node]
    if len(shape) > 1:
        return []
    if getattr(source, "name", "") in JOINS | {"stop_gradient", "convert_element_type"}:
        parts = [name for i in inputs for name in _listed_fields(graph, i)]
        if len(parts) == math.prod(shape):
            return parts
    if isinstance(source, Read) and not source.order and not shape:
        return [source.field]
    return [""] * math.prod(shape)


def fields_of(graph: Graph, node: int) -> set[tuple[str, ...]]:
    """The arrays, and the lists of different scalar fields, that enter a vector entry by entry."""
    nodes, shape, found = graph.nodes, graph.nodes[node].shape, set[tuple[str, ...]]()
    below = ancestors(nodes, [node], stop=lambda i: nodes[i].shape != shape)
    for source, inputs, *_ in (nodes[i] for i in below if len(shape) == 1):
        if isinstance(source, Read):
            found.add((source.field,))
        elif getattr(source, "name", "") in JOINS:
            names = tuple(_only_scalar(graph, i) for i in inputs)
            found |= {names} if len(set(names) - {""}) == shape[0] else set()
    return found


def _only_scalar(graph: Graph, node: int) -> str:
    """The one field that a node reads, if that is a scalar; or nothing."""
    below = (graph.nodes[i] for i in ancestors(graph.nodes, [node]))
    names = {own.source.field * (not own.shape) for own in below if isinstance(own.source, Read)}
    return names.pop() if len(names) == 1 else ""
