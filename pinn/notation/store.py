"""A store of nodes in which equal ones are shared: copying traces in, and substitution.

The constants that a problem states are never shared, so other numbers give the same graph.
"""

import abc
import functools
import math
from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ..core.errors import ProblemError
from .elementary import ALGEBRA, rewritten
from .expression import Constant, Coordinate, Node, Read, Source, ancestors
from .jaxprs import Operation, Program, trace

CALLS = {"jit", "pjit", "closed_call", "core_call", "remat2", "checkpoint"}
SIDES = {"lt": 0, "le": 0, "gt": 1, "ge": 1}  # of a comparison: which is the lesser
SEALED = {"sinc"}  # their derivatives rely on stop_gradient, which `d` would pass through


class Store(abc.ABC):
    def __init__(self, dimension: int, elementary: bool = False) -> None:
        """`elementary` is for a formula, which knows fewer operations than JAX does."""
        self._elementary = elementary
        self.nodes: list[Node] = []
        self._numbers: dict[Node, int] = {}
        self._values: dict[Node, int] = {}
        self._alike: list[int] = []  # by node: the same for those that compute the same
        self._firsts: dict[tuple[int, ...], tuple[int, ...]] = {}
        self.dtype = jax.dtypes.canonicalize_dtype(float)
        self.point = tuple(self.leaf(Coordinate(axis), ()) for axis in range(dimension))

    @abc.abstractmethod
    def _resolve(self, operation: Operation, inputs: tuple[int, ...]) -> list[int]:
        """Carry out one of the notation's operations, or open a sub-program that holds one."""

    def add(self, node: Node) -> int:
        if isinstance(source := node.source, Read):  # each site costs a pass through the network
            node = node._replace(inputs=self.first(*node.inputs))
        if node not in self._numbers:
            self._numbers[node] = len(self.nodes)
            self.nodes.append(node)
            source = Constant(source.data) if isinstance(source, Constant) else source
            value = node._replace(source=source, inputs=tuple(self._alike[i] for i in node.inputs))
            self._alike.append(self._values.setdefault(value, len(self._values)))
        return self._numbers[node]

    def first(self, *nodes: int) -> tuple[int, ...]:
        """The first that were asked about and compute the same: for what must not count twice."""
        return self._firsts.setdefault(tuple(self._alike[i] for i in nodes), nodes)

    def leaf(self, source: Source, shape: tuple[int, ...], dtype: np.dtype | None = None) -> int:
        inputs = self.point if isinstance(source, Read) else ()
        return self.add(Node(source, inputs, shape, self.dtype if dtype is None else dtype))

    def constant(self, value: ArrayLike, stated: bool = False) -> int:
        if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
            wrap = functools.partial(jax.random.wrap_key_data, impl=jax.random.key_impl(value))
            return self.apply(wrap, self.constant(jax.random.key_data(value), stated))[0]
        array = np.asarray(value)
        array = array.astype(jax.dtypes.canonicalize_dtype(array.dtype))
        serial = len(self.nodes) if stated else None
        return self.leaf(Constant(array.tobytes(), serial), array.shape, array.dtype)

    def insert(self, program: Program, inputs: Sequence[int], stated: bool = False) -> list[int]:
        """Copy a program in, applied to nodes, and return the nodes of its outputs.

        It is `stated` if it is the problem's own, and not a rule that is the same for all.
        """
        known = dict(zip(program.inputs, inputs, strict=True))
        known |= {v: self.constant(value, stated) for v, value in program.constants.items()}
        for operation, variables, outputs in program.steps:
            arguments = tuple(known[variable] for variable in variables)
            if operation.name == "mul" and len({self._alike[i] for i in arguments}) == 1:
                arguments = arguments[:1] * 2  # a square has tighter bounds
            sealed = operation.params.get("name") in SEALED and not operation.uses_notation
            is_rewritten = self._elementary or operation.name_in_jax in ALGEBRA
            if is_rewritten and (plain := rewritten(operation, self._types(arguments))):
                results = self.insert(plain, arguments)
            elif operation.name in CALLS and not sealed:
                results = self.insert(operation.bodies[0], arguments, stated)
            elif (value := self._converted(operation, arguments)) is not None:
                results = [self.constant(value, stated=True)]
            elif operation.name in SIDES and (both := self._two_sided(operation, arguments)):
                results = both
            elif operation.uses_notation:
                results = self._resolve(operation, arguments)
            elif stated and operation.name == "cond":
                results = self._opened(operation.bodies, arguments)
            else:
                results = [
                    self.add(Node(operation, arguments, out.shape, out.dtype, i))
                    for i, out in enumerate(outputs)
                ]
            known.update(zip(outputs, results, strict=True))
        return [known[variable] for variable in program.outputs]

    def _converted(self, operation: Operation, inputs: tuple[int, ...]) -> np.ndarray | None:
        """If it only widens a stated constant, so that 1 and 1.0 give one graph."""
        if operation.name != "convert_element_type":
            return None
        node, dtype = self.nodes[inputs[0]], operation.params["new_dtype"]
        widens = node.is_stated and np.can_cast(node.dtype, dtype, "same_kind")
        return node.value.astype(dtype) if widens else None

    def _opened(self, branches: Sequence[Program], inputs: tuple[int, ...]) -> list[int]:
        """A `cond` that takes the real and complex constants of its branches as operands."""
        constants = {v: value for each in branches for v, value in each.constants.items()}
        moved = [v for v in constants if jnp.issubdtype(v.dtype, jnp.inexact)]

        def run(branch: Program, *operands: jax.Array) -> list[ArrayLike]:
            return branch.run(dict(zip([*branch.inputs, *moved], operands, strict=True)))

        def choose(index: jax.Array, *operands: jax.Array) -> object:
            return jax.lax.switch(index, [functools.partial(run, b) for b in branches], *operands)

        return self.apply(choose, *inputs, *(self.constant(constants[v], True) for v in moved))

    def _two_sided(self, comparison: Operation, pair: tuple[int, ...]) -> list[int]:
        """|a| < b as a < b and −a < b, so that each side of a thin layer is a plain surface."""
        nodes = [self.nodes[i] for i in pair]
        sizes = [k for k, node in enumerate(nodes) if getattr(node.source, "name", "") == "abs"]
        if not sizes or self.nodes[inner := nodes[k := sizes[0]].inputs[0]].dtype.kind != "f":
            return []
        join = jnp.logical_and if k == SIDES[comparison.name] else jnp.logical_or

        def both(a: jax.Array, b: jax.Array) -> jax.Array:
            return join(*(comparison(*((b, own) if k else (own, b)))[0] for own in (a, -a)))

        return self.apply(both, inner, pair[1 - k])

    def apply(self, function: Callable[..., object], *inputs: int) -> list[int]:
        return self.insert(trace(function, *self._types(inputs)), inputs)

    def reads(self, *targets: int) -> list[int]:
        """The nodes, among the targets and all that they depend on, that read a field."""
        return [i for i in ancestors(self.nodes, targets) if isinstance(self.nodes[i].source, Read)]

    def substitute(self, target: int, replacements: Mapping[int, int]) -> int:
        """A replacement may add a leading axis, and then so does all that depends on it."""
        nodes, new = self.nodes, dict(replacements)
        for i in ancestors(nodes, [target], stop=replacements.__contains__):
            node = nodes[i]._replace(inputs=tuple(new[j] for j in nodes[i].inputs))
            grown = [nodes[new[j]].shape != nodes[j].shape for j in nodes[i].inputs]
            if isinstance(node.source, Read) and self.reads(*node.inputs):
                raise ProblemError(
                    "a field is read at a point that itself depends on a field. Build the point "
                    "from coordinates and parameters alone."
                )
            new[i] = self._batched(node, grown) if any(grown) else self.add(node)
        return new[target]

    def spread(self, target: int, replacements: Mapping[int, int], batch: tuple[int, ...]) -> int:
        """Substitute, with leading axes that broadcast to `batch`, which the result then has."""
        size, shape = math.prod(batch), self.nodes[target].shape

        def flat(old: int, new: int) -> int:
            own = self.nodes[old].shape
            if self.nodes[new].shape == own:
                return new
            return self.apply(lambda x: jnp.broadcast_to(x, batch + own).reshape(-1, *own), new)[0]

        def shaped(x: jax.Array) -> jax.Array:
            return jnp.broadcast_to(x, (size, *shape)).reshape(batch + shape)

        result = self.substitute(target, {old: flat(old, new) for old, new in replacements.items()})
        return self.apply(shaped, result)[0] if batch else result

    def _batched(self, node: Node, grown: Sequence[bool]) -> int:
        """A node whose `grown` inputs have gained a leading axis."""
        shapes = [self.nodes[i].shape for i in node.inputs]
        if isinstance(operation := node.source, Operation):
            each = jax.vmap(
                lambda *xs: operation(*xs)[node.result], [0 if g else None for g in grown]
            )
            return self.apply(each, *node.inputs)[0]
        # The coordinates of a site broadcast, so the new axis goes in front of all that they have.
        rank = 1 + max(len(shape) - g for shape, g in zip(shapes, grown, strict=True))

        def aligned(x: jax.Array) -> jax.Array:
            return x.reshape(len(x), *[1] * (rank - x.ndim), *x.shape[1:])

        inputs = (
            self.apply(aligned, i)[0] if g else i for i, g in zip(node.inputs, grown, strict=True)
        )
        size = shapes[grown.index(True)][0]
        return self.add(node._replace(inputs=tuple(inputs), shape=(size, *node.shape)))

    def _types(self, nodes: Sequence[int]) -> list[jax.ShapeDtypeStruct]:
        return [jax.ShapeDtypeStruct(self.nodes[i].shape, self.nodes[i].dtype) for i in nodes]


def leading(x: ArrayLike, shape: tuple[int, ...], batch: tuple[int, ...]) -> jax.Array:
    """Something that broadcasts to a batch, repeated over the rest of a shape that starts so."""
    x = jnp.broadcast_to(x, batch)
    return jax.lax.broadcast_in_dim(x, shape, tuple(range(len(batch))))
