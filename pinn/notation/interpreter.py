"""A JAX function of one point, run at many points by NumPy, so that nothing is compiled.

Most such functions are short, and would take far longer to compile than they ever run. Here every
value has the points as its last axis, of length one if it is the same at all of them. So NumPy's
loops are long, and what does not vary, as the slopes of a linear term, is computed once.
"""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ..core.chunks import CHUNK, in_chunks
from ..core.quick_compile import quick_jit
from .jaxprs import Program, Step, trace
from .numpy_rules import Rule, rule_of
from .store import CALLS

ENTRIES, FEWEST_POINTS = 2**17, 16  # of the largest value in a chunk, to stay in the cache
INLINED = {*CALLS, "custom_jvp_call"}


def at_points(
    function: Callable[..., Any], shared: tuple[Any, ...], *batches: np.ndarray, size: int = CHUNK
) -> Any:
    """`function(*shared, *rows)` for each row of the batches, as a pytree of NumPy arrays.

    If it has an operation with no rule in NumPy, it is compiled, for chunks of `size` points.
    """
    leaves, structure = jax.tree.flatten(shared)
    rows = tuple((batch.shape[1:], jax.dtypes.canonicalize_dtype(batch.dtype)) for batch in batches)
    real = jax.dtypes.canonicalize_dtype(float)
    program = _prepared(function, structure, tuple(map(jax.typeof, leaves)), rows, real)
    if isinstance(program, _Script):
        return program.run(leaves, batches)
    return in_chunks(functools.partial(program, leaves), *batches, size=size)


@functools.lru_cache(1024)
def _prepared(
    function: Callable[..., Any],
    structure: Any,
    types: tuple[Any, ...],
    rows: tuple[tuple[tuple[int, ...], np.dtype], ...],
    real: np.dtype,  # JAX's default, which the trace follows
) -> "_Script | Callable[..., Any]":
    @jax.jit  # so that it is traced once, whichever way it is run
    def one(leaves: Sequence[jax.Array], *row: jax.Array) -> Any:
        return function(*jax.tree.unflatten(structure, leaves), *row)

    shared = [jax.ShapeDtypeStruct(own.shape, own.dtype, weak_type=own.weak_type) for own in types]
    given = shared, *(jax.ShapeDtypeStruct(*own) for own in rows)
    results = jax.tree.structure(one.eval_shape(*given))
    script = _Script.of(trace(one, *given), len(shared), results)
    return script or quick_jit(jax.vmap(one, (None, *[0] * len(rows))))


class _Script(NamedTuple):
    """A program without calls, repetitions or dead ends. Values are numbered, the inputs first."""

    program: Program
    start: list[Any]  # the values that are constants
    read: list[int]  # the inputs that matter
    lines: list[tuple[Rule, tuple[int, ...], int, list[int]]]  # from, to, and what is then spent
    outputs: list[int]
    results: Any  # their pytree
    chunk: int

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, program: Program, shared: int, results: Any) -> "_Script | None":
        start: list[Any] = [None] * len(program.inputs)
        steps: dict[int, tuple[Step, int, tuple[int, ...]]] = {}
        numbers: dict[Hashable, int] = {}

        def number(key: Hashable, value: Any = None) -> int:
            if numbers.setdefault(key, len(start)) == len(start):
                start.append(value)
            return numbers[key]

        def inline(body: Program, inputs: Sequence[int]) -> list[int]:
            known = dict(zip(body.inputs, inputs, strict=True))
            for variable, constant in body.constants.items():
                value = np.asarray(constant, variable.dtype)[..., None]
                known[variable] = number((value.shape, value.dtype, value.tobytes()), value)
            for step in body.steps:
                own = tuple(known[variable] for variable in step.inputs)
                if step.operation.name in INLINED:
                    found = inline(step.operation.bodies[0], own)
                else:
                    found = [number((step.operation, own, k)) for k in range(len(step.outputs))]
                    steps.update({i: (step, k, own) for k, i in enumerate(found)})
                known.update(zip(step.outputs, found, strict=True))
            return [known[variable] for variable in body.outputs]

        try:
            outputs = inline(program, range(len(start)))
        except TypeError:  # a constant is a random key
            return None
        last = dict.fromkeys(outputs, -1)  # by value that is needed, its last user
        for i, (_, _, inputs) in reversed(steps.items()):
            last.update({j: i for j in inputs if j not in last} if i in last else ())
        lines, sizes = [], dict.fromkeys(range(shared, len(program.inputs)), 1)
        for i, (step, k, inputs) in ((i, own) for i, own in steps.items() if i in last):
            if (rule := rule_of(step, k)) is None:
                return None
            if all(start[j] is not None for j in inputs):
                start[i] = rule(*(start[j] for j in inputs))
                continue
            lines.append((rule, inputs, i, [j for j in inputs if last[j] == i]))
            if any(j in sizes for j in inputs):
                sizes[i] = math.prod(step.outputs[k].shape)
        read = [i for i in range(len(program.inputs)) if i in last]
        chunk = max(ENTRIES // max(sizes.values()), FEWEST_POINTS)
        return cls(program, start, read, lines, outputs, results, chunk)

    @np.errstate(all="ignore")
    def run(self, shared: Sequence[Any], batches: Sequence[np.ndarray]) -> Any:
        count = len(batches[0])
        found = [np.empty((count, *own.shape), own.dtype) for own in self.program.outputs]
        for first in range(0, count, self.chunk):
            values, rows = self.start.copy(), slice(first, first + self.chunk)
            for i in self.read:
                dtype = self.program.inputs[i].dtype
                if i < len(shared):
                    values[i] = np.asarray(shared[i], dtype)[..., None]
                else:
                    values[i] = np.ascontiguousarray(_last(batches[i - len(shared)][rows]), dtype)
            for rule, inputs, output, spent in self.lines:
                values[output] = rule(*[values[i] for i in inputs])
                for i in spent:
                    values[i] = None
            for result, i in zip(found, self.outputs, strict=True):
                _last(result[rows])[...] = values[i]
        return jax.tree.unflatten(self.results, found)


def _last(batch: np.ndarray) -> np.ndarray:
    """A view with the points as the last axis."""
    return batch.transpose(*range(1, batch.ndim), 0)
