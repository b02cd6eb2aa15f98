"""Vectors of two and of three entries in one formula, as a body of revolution has them.

A textbook adds a force (f_r, f_z) to the divergence of a 3 × 3 stress. So while a function is
traced, `+`, `-`, `*` and `@` take a missing entry of a vector as zero. It is traced with the
shortest vectors first, and with longer ones if that fails or drops anything but zeros.
"""

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from ..core.errors import ProblemError
from ..core.quick_compile import quick_jit
from . import jaxprs
from .expression import JOINS, Constant, Expression, Read, ancestors, evaluate
from .graph import Graph
from .operators import Frame
from .revolution import LONGEST, Revolution, padded

MAGNITUDES = 0.1, 0.1, 1e-3, 1.0, 1e3, 1e6  # of made-up values, for some of which a law is finite
HOOP_NAMES = "theta", "phi", "θ", "φ"
Operator = Callable[[jax.Array, object], jax.Array]


def in_frame(graph: Graph, frame: Frame, add: Callable[[], int]) -> int:
    """`add` traces a function into the graph, and returns its node."""
    if (body := frame.revolution) is None:
        with jaxprs.frame(frame):
            return add()
    failures = list[Exception]()
    for size in range(body.hoop, LONGEST + 1):
        graph.dropped, graph.directed, graph.calls = [], [], set()
        sized = frame._replace(revolution=dataclasses.replace(body, size=size))
        try:
            with jaxprs.frame(sized), jaxprs.tracer_operators(OPERATORS):
                node = add()
        except ProblemError:
            raise
        except (TypeError, ValueError, IndexError) as error:
            failures.append(error)
            continue
        zeros = zero_entries(graph, graph.dropped + graph.directed)
        if all(own.all() for own in zeros[: len(graph.dropped)]):
            _check_order(graph, frame, body, zeros[len(graph.dropped) :])
            graph.vector_fields.update(*(_whole_fields(graph, own) for own in graph.directed))
            graph.is_lengthened = size > body.hoop
            return node
    if not re.search("shape|dimension", str(failures[0])):
        raise failures[0]
    raise ProblemError(
        f"it raised {type(failures[0]).__name__}: {failures[0]}\nIn a body of revolution the "
        f"gradient of a vector is {body.hoop + 1} × {body.hoop + 1}. The operators +, -, * and @ "
        "fill up a shorter vector with zeros, but functions such as jnp.dot do not. Use those "
        f"operators, or give every vector {body.hoop + 1} entries."
    ) from failures[0]


def without_zeros(graph: Graph, node: int) -> int:
    """Rows, less any hoop row that says nothing, as `jnp.dot(stress, normal)` may leave."""
    if not graph.is_lengthened or (is_zero := zero_entries(graph, [node])[0]).all():
        return node
    return graph.apply(lambda rows: rows[np.flatnonzero(~is_zero)], node)[0]


def zero_entries(graph: Graph, nodes: Sequence[int]) -> list[np.ndarray]:
    """For each node, whether its entries vanish whatever the fields are, as found by trial."""
    if not nodes:
        return []
    expression, random = Expression.of(graph.nodes, nodes), np.random.default_rng(0)
    leaves = {
        i: np.array([size * random.uniform(1, 2, node.shape) for size in MAGNITUDES], node.dtype)
        for i, node in enumerate(expression.nodes)
        if not isinstance(node.source, jaxprs.Operation | Constant)
    }
    found = map(np.asarray, _trials()(expression, leaves))
    return [(own == 0).any(axis=0) & ~(np.abs(own) > 0).any(axis=0) for own in found]


@functools.cache
def _trials() -> Callable[..., list[jax.Array]]:
    def trial(own: Expression, leaves: Mapping[int, jax.Array]) -> Sequence[object]:
        return evaluate(own.nodes, own.outputs, lambda node: own.fixed(node, {}), leaves)

    return quick_jit(jax.vmap(trial, (None, 0)))


def _check_order(graph: Graph, frame: Frame, body: Revolution, zeros: list[np.ndarray]) -> None:
    """Refuses what looks like components in another order, such as the usual (r, θ, z)."""
    labels = {axes: name for name, axes in frame.coordinates}
    order = [labels.get(axis, "") for axis in body.space] + ["θ", "z"][: LONGEST - body.hoop]
    fix = f"The components here are in the order ({', '.join(order)})."
    if "cross" in graph.calls and not body.is_right_handed:
        raise ProblemError(
            f"jnp.cross would have the wrong sign. {fix} That is left-handed. Write the product "
            f"out, or put {order[1]} before {order[0]} in the domain."
        )
    for node, is_zero in zip(graph.directed, zeros, strict=True):
        for place, field in enumerate(_listed_fields(graph, node)):
            for other, name in enumerate(order):
                ending = "|".join(HOOP_NAMES) if other == body.hoop else re.escape(name)
                if other != place and name and re.fullmatch(rf"(\w|\w+_)({ending})", field):
                    raise ProblemError(f"a vector has {field} as its {order[place]} entry. {fix}")
        if not body.is_right_handed and len(is_zero) == LONGEST and _skips_the_middle(is_zero):
            raise ProblemError(
                f"a {'tensor' if is_zero.ndim > 1 else 'vector'} has a hoop part, and none along "
                f"{order[1]}, as if the hoop came second. {fix}"
            )


def _skips_the_middle(is_zero: np.ndarray) -> bool:
    """Whether it has a radial entry, and couples that to the last direction but not the middle."""
    middle, last = ((np.indices(is_zero.shape) == k).sum(axis=0) == 1 for k in (1, 2))
    return bool(is_zero[middle].all() and not is_zero[last].all() and not is_zero.flat[0])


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


def _whole_fields(graph: Graph, node: int) -> set[str]:
    """Those that enter a vector entry by entry."""
    shape = graph.nodes[node].shape
    below = ancestors(graph.nodes, [node], stop=lambda i: graph.nodes[i].shape != shape)
    sources = (graph.nodes[i].source for i in below if len(shape) == 1)
    return {own.field for own in sources if isinstance(own, Read)}


def _body() -> Revolution | None:
    return frame.revolution if (frame := jaxprs.frame.value) else None


def _entrywise(plain: Operator) -> Operator:
    def apply(a: jax.Array, b: object) -> jax.Array:
        shapes, body = sorted([a.shape, getattr(b, "shape", ())]), _body()
        if not body or shapes[0] == shapes[1] or len(shapes[0]) != len(shapes[1]):
            return plain(a, b)
        # One entry broadcasts as usual, unless that is the size of a vector.
        if len(shapes[0]) == 1 and min(body.size, 2) <= shapes[0][0] < shapes[1][0] <= LONGEST:
            return plain(*(body.fitted(jnp.asarray(own)) for own in (a, b)))
        if shapes == [(2, 2), (3, 3)] and body.hoop == 1:
            return plain(*(padded(jnp.asarray(own), LONGEST, range(2)) for own in (a, b)))
        if shapes[0] == (body.hoop,) * 2 and shapes[1] in ((2, 2), (3, 3)):
            raise ProblemError(f"it mixes tensors of {shapes[0]} and {shapes[1]}. {body.advice}")
        return plain(a, b)

    return apply


def _product(plain: Operator, is_swapped: bool) -> Operator:
    def apply(a: jax.Array, b: object) -> jax.Array:
        shapes, body = [a.shape, getattr(b, "shape", ())][:: 1 - 2 * is_swapped], _body()
        if not (body and all(shapes)) or max(map(max, shapes)) > LONGEST:
            return plain(a, b)
        lengths = shapes[0][-1], shapes[1][0]
        short = int(np.argmin(lengths))
        if lengths[0] == lengths[1] or len(shapes[short]) > 1 or lengths[short] < body.hoop:
            return plain(a, b)
        pair = (jnp.asarray(own) for own in (a, b))
        found = plain(*(padded(own, max(lengths)) if own.ndim == 1 else own for own in pair))
        return body.fitted(found) if found.ndim == 1 else found

    return apply


def _entry(plain: Operator) -> Operator:
    """JAX would give the last entry for one past the end."""

    def apply(a: jax.Array, index: object) -> jax.Array:
        for i, size in zip(index if isinstance(index, tuple) else (index,), a.shape, strict=False):
            if not isinstance(i, int | slice):
                break
            if isinstance(i, int) and i >= size and _body():
                raise IndexError(f"index {i} is out of bounds for an axis of size {size}")
        return plain(a, index)

    return apply


OPERATORS: dict[str, Callable[[Operator], Operator]] = {
    **{f"__{r}{name}__": _entrywise for name in ("add", "sub", "mul") for r in ("", "r")},
    "__matmul__": functools.partial(_product, is_swapped=False),
    "__rmatmul__": functools.partial(_product, is_swapped=True),
    "__getitem__": _entry,
}
