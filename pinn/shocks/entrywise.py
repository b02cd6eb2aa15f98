"""A function of short vectors at one point, run on whole grids with an array for each entry.

Under `vmap`, the stacks, slices and small products of a flux would stay in the compiled code, and
so would the zeros of its Jacobian. On a CPU they cost many times the arithmetic. Here they are
carried out once, on the names of the entries.
"""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..core.arrays import Array
from ..notation.jaxprs import Operation, Program, trace
from ..notation.store import CALLS
from .moves import FOLDS, MOVES

MOST_ENTRIES = 512  # an operation on more, as on a table, is left whole
ARITHMETIC = {"add": "add", "add_any": "add", "sub": "sub", "mul": "mul", "div": "truediv"}
_ELEMENTWISE = (
    "neg abs sign max min sqrt rsqrt square pow integer_pow exp log tanh logistic sin cos "
    "lt le gt ge eq ne and or not select_n convert_element_type"
)
ELEMENTWISE = set(_ELEMENTWISE.split())


@dataclasses.dataclass(frozen=True, eq=False)
class _Entry:
    """What is computed on the grid. Any other entry is a number."""

    function: Callable[..., Any]
    inputs: tuple[Any, ...]


class Entrywise:
    """From lists of arrays that broadcast, one for each vector, to the entries of the result."""

    def __init__(self, function: Callable[..., jax.Array], *sizes: int) -> None:
        program = trace(function, *map(np.zeros, sizes))
        self._inputs = [[_Entry(float, ()) for _ in range(size)] for size in sizes]
        self._entry = functools.cache(lambda function, *inputs: _Entry(function, inputs))
        (result,) = self._run(program, [np.array(own) for own in self._inputs])
        self._outputs = list(result.ravel())

    @property
    def vanishes(self) -> np.ndarray:
        """By entry: whether it is zero whatever the inputs."""
        return np.array([not isinstance(own, _Entry) and own == 0 for own in self._outputs])

    def __call__(self, *vectors: Sequence[Array]) -> list[jax.Array]:
        known = dict(zip(itertools.chain(*self._inputs), itertools.chain(*vectors), strict=True))
        shape = np.broadcast_shapes(*map(np.shape, known.values()))

        def value(entry: Any) -> Any:
            if isinstance(entry, _Entry) and entry not in known:
                known[entry] = entry.function(*map(value, entry.inputs))
            return known[entry] if isinstance(entry, _Entry) else entry

        return [jnp.broadcast_to(value(entry), shape) for entry in self._outputs]

    def _run(self, program: Program, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        known = {variable: np.asarray(own) for variable, own in program.constants.items()}
        known.update(zip(program.inputs, inputs, strict=True))
        for operation, variables, outputs in program.steps:
            found = self._applied(operation, [known[own] for own in variables], variables, outputs)
            results = found if isinstance(found, list) else [found]
            known.update(zip(outputs, map(np.asarray, results), strict=True))
        return [known[variable] for variable in program.outputs]

    def _applied(self, operation: Operation, operands: list[np.ndarray], *types: Any) -> Any:
        name, params = operation.name, operation.params
        if name in CALLS or name == "custom_jvp_call":
            return self._run(operation.bodies[0], operands)
        if name in MOVES:
            return MOVES[name](*operands, **params)
        if max((own.size for own in operands), default=0) > MOST_ENTRIES:
            return self._whole(operation, operands, *types)
        if name in ARITHMETIC and (types[1][0].dtype.kind == "f" or name != "div"):
            return self._arithmetic(ARITHMETIC[name])(*operands)
        if name == "reduce_sum" and operands[0].size:
            return functools.reduce(self._summed, sorted(params["axes"])[::-1], operands[0])
        if name == "dot_general":
            return self._product(operands, *params["dimension_numbers"])
        if name in ELEMENTWISE:
            bound = _bound(operation, *(own.dtype for own in types[0]))
            each = functools.partial(self._single, operation, bound)
            return np.frompyfunc(each, len(operands), 1)(*operands)
        return self._whole(operation, operands, *types)

    def _single(self, operation: Operation, bound: Callable[..., Any], *inputs: Any) -> Any:
        is_known = [not isinstance(own, _Entry) for own in inputs]
        if operation.name == "select_n" and is_known[0]:
            return inputs[1 + int(inputs[0])]
        if operation.name == "neg":
            return self._arithmetic("sub")(0, inputs[0])
        if operation.name in FOLDS and all(is_known):
            return FOLDS[operation.name](*inputs, **operation.params)
        return self._entry(bound, *inputs)

    def _arithmetic(self, name: str) -> np.ufunc:
        function, neutral = getattr(operator, name), int(name in ("mul", "truediv"))

        def folded(a: Any, b: Any) -> Any:
            if neutral and (a == 0 or b == 0 and name == "mul"):
                return a if a == 0 else b
            if b == neutral or a == neutral and name in ("add", "mul"):
                return a if b == neutral else b
            if isinstance(a, _Entry) or isinstance(b, _Entry):
                return self._entry(function, a, b)
            return function(np.asarray(a)[()], b)

        return np.frompyfunc(folded, 2, 1)

    def _summed(self, terms: np.ndarray, axis: int) -> np.ndarray:
        return np.asarray(self._arithmetic("add").reduce(terms.astype(object), axis))

    def _product(self, operands: list[np.ndarray], summed: Any, batched: Any) -> np.ndarray:
        """With the axes of `dot_general`: the batch, the rest of the first, that of the second."""
        count, depth = len(batched[0]), len(summed[0])
        first, second = (
            np.moveaxis(own, (*batch, *inner), (*range(count), *range(-depth, 0)))
            for own, batch, inner in zip(operands, batched, summed, strict=True)
        )
        rest = first.ndim - depth, second.ndim - depth
        terms = self._arithmetic("mul")(
            np.expand_dims(first, tuple(range(rest[0], sum(rest) - count))),
            np.expand_dims(second, tuple(range(count, rest[0]))),
        )
        return functools.reduce(self._summed, [-1] * depth, np.asarray(terms))

    def _whole(
        self, operation: Operation, operands: list[np.ndarray], inputs: Any, outputs: Any
    ) -> list[np.ndarray]:
        """An operation that is not known is mapped over the grid as it is."""
        varying = [k for k, own in enumerate(operands) if own.dtype == object]

        def at_point(*entries: jax.Array) -> tuple[jax.Array, ...]:
            given, rest = list[Any](operands), iter(entries)
            for k in varying:
                own = list(itertools.islice(rest, operands[k].size))
                given[k] = jnp.array(own, inputs[k].dtype).reshape(operands[k].shape)
            return tuple(entry for own in operation(*given) for entry in own.ravel())

        entries = tuple(entry for k in varying for entry in operands[k].ravel())
        every = _Entry(functools.partial(_mapped, at_point), entries)
        names = (_Entry(operator.itemgetter(k), (every,)) for k in itertools.count())
        return [
            np.fromiter(names, object, np.prod(own.shape, dtype=int)).reshape(own.shape)
            for own in outputs
        ]


@functools.lru_cache(256)
def _bound(operation: Operation, *dtypes: np.dtype) -> Callable[..., jax.Array]:
    return lambda *inputs: operation(*jnp.broadcast_arrays(*map(jnp.asarray, inputs, dtypes)))[0]


def _mapped(function: Callable[..., Any], *entries: Array) -> Any:
    arrays = jnp.broadcast_arrays(*entries) if entries else []
    for _ in range(arrays[0].ndim if arrays else 0):
        function = jax.vmap(function)
    return function(*arrays)
