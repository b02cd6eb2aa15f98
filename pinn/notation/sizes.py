"""Vectors of two and of three entries in one formula, as a body of revolution has them.

A textbook adds a force (f_r, f_z) to the divergence of a 3 × 3 stress. So while a function is
traced, `+`, `-`, `*` and `@` take a missing entry of a vector as zero. It is traced with the
shortest vectors first, and with longer ones if that fails or drops anything but zeros.
"""

import dataclasses
import functools
import re
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from ..core.errors import ProblemError
from . import jaxprs
from .components import check_order, fields_of, trials, vanishes
from .graph import Graph
from .operators import Frame
from .revolution import LONGEST, Revolution, padded

Operator = Callable[[jax.Array, object], jax.Array]


def in_frame(graph: Graph, frame: Frame, add: Callable[[], int]) -> int:
    """`add` traces a function into the graph, and returns its node."""
    if (body := frame.revolution) is None:
        with jaxprs.frame(frame):
            return add()
    failures = list[Exception]()
    for size in range(body.hoop, LONGEST + 1):
        graph.dropped, graph.directed, graph.paired, graph.calls = [], [], [], set()
        sized = frame._replace(revolution=dataclasses.replace(body, size=size))
        try:
            with jaxprs.frame(sized), jaxprs.tracer_operators(OPERATORS):
                node = add()
        except ProblemError:
            raise
        except (TypeError, ValueError, IndexError) as error:
            failures.append(error)
            continue
        values = trials(graph, graph.dropped + graph.directed + graph.paired)
        check_order(graph, frame, body, values)
        if all(vanishes(values[own]).all() for own in graph.dropped):
            graph.vector_fields.update(*(fields_of(graph, own) for own in graph.directed))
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
    if not graph.is_lengthened or (is_zero := vanishes(trials(graph, [node])[node])).all():
        return node
    return graph.apply(lambda rows: rows[np.flatnonzero(~is_zero)], node)[0]


def _body() -> Revolution | None:
    return frame.revolution if (frame := jaxprs.frame.value) else None


def _alike(a: object, b: object, size: int) -> list[jax.Array]:
    """With the shorter filled up to the other's size."""
    pair = [jnp.asarray(own) for own in (a, b)]
    longer = max(pair, key=len)
    if set(longer.shape) == {size} and longer.ndim < 3:
        jaxprs.paired_p.bind(jax.lax.stop_gradient(longer))
    return [padded(own, size) if own.ndim == 1 else own for own in pair]


def _entrywise(plain: Operator) -> Operator:
    def apply(a: jax.Array, b: object) -> jax.Array:
        shapes, body = sorted([a.shape, getattr(b, "shape", ())]), _body()
        if not body or shapes[0] == shapes[1] or len(shapes[0]) != len(shapes[1]):
            return plain(a, b)
        # One entry broadcasts as usual, unless that is the size of a vector.
        if len(shapes[0]) == 1 and min(body.size, 2) <= shapes[0][0] < shapes[1][0] <= LONGEST:
            return body.fitted(plain(*_alike(a, b, shapes[1][0])))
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
        found = plain(*_alike(a, b, max(lengths)))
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
