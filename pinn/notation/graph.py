"""Symbolic differentiation of traced programs.

A trace is copied into a graph in which equal nodes are shared. Each `d` is carried out on the
spot, by pushing JAX's own derivative rules through the nodes down to the fields, so that none
survives. All walks are iterative, and each derivative of a node is built once.
"""

import functools
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from ..core.errors import ProblemError
from .expression import (
    LAPLACIAN,
    Constant,
    Coordinate,
    Held,
    Node,
    Order,
    Read,
    Tag,
    ancestors,
    batch_of,
    evaluate,
)
from .jaxprs import Operation, Program, trace
from .store import Store, leading
from .vectors import Vectors

MOVES = {
    *("slice", "squeeze", "reshape", "broadcast_in_dim", "concatenate", "stack", "unstack"),
    *("split", "transpose", "rev", "copy", "convert_element_type", "dynamic_slice", "gather"),
}
LINEAR = MOVES | {"add", "add_any", "sub", "neg", "reduce_sum", "complex", "real", "imag", "conj"}
NO_FORWARD_MODE = (
    "a derivative passes through jax.custom_vjp, which JAX cannot differentiate in forward mode. "
    "Write the rule with jax.custom_jvp; in Diffrax pass adjoint=DirectAdjoint()."
)


class NeedsUnrolling(ProblemError):
    """The notation was used inside a loop."""


class Graph(Store):
    def __init__(
        self,
        dimension: int,
        space: Sequence[int],
        field_axes: Mapping[str, Sequence[int]],
        periods: Mapping[str, Mapping[int, tuple[float, float]]],
        elementary: bool = False,
    ) -> None:
        """`periods` gives, for each field, the ends of the axes along which it repeats."""
        super().__init__(dimension, elementary)
        self.differentiated: list[tuple[int, int]] = []  # (node, axis) of every `d` written
        self.operands: dict[int, list[tuple[int, int]]] = {}  # the same, by the derivative's node
        self.radial: set[int] = set()  # those of them that are ∂(r f)/∂r / r
        self.dropped: list[int] = []  # what `sizes` has to check, of the last trace
        self.directed: list[int] = []
        self.paired: list[int] = []
        self.calls: set[object] = set()  # the names of the jitted functions in it
        self.vector_fields: set[tuple[str, ...]] = set()  # arrays, or lists, taken for vectors
        self.is_lengthened = False  # whether it needed vectors with a hoop entry
        self.integrals = 0  # how many were written
        self.fractions: Callable[..., int]  # carries out the fractional operators; a scope sets it
        self._space, self._field_axes, self._periods = tuple(space), field_axes, periods
        self._held: dict[int, int] = {}  # the value of each variable of integration
        self._derivatives: dict[tuple[int, int], int | None] = {}  # None is zero
        self._laplacians: dict[int, int] = {}  # the operand of each that was written
        self._rules: dict[Hashable, Program] = {}  # tracing is most of the cost of a derivative
        self._vectors = Vectors(self, self._space, self._written, self._written_laplacian)

    def insert(self, program: Program, inputs: Sequence[int], stated: bool = False) -> list[int]:
        self.calls.update(step.operation.params.get("name") for step in program.steps)
        return super().insert(program, inputs, stated)

    def partial(self, node: int, order: Order) -> int:
        if order == LAPLACIAN:
            return self._or_zero(self._laplacian(node), node)
        for axis in order:
            node = self._or_zero(self._derivative(node, axis), node)
        return node

    def _sum(self, parts: Sequence[int | None]) -> int | None:
        present = [part for part in parts if part is not None]
        if len(present) < 2:
            return present[0] if present else None
        return self.apply(lambda *xs: functools.reduce(operator.add, xs), *present)[0]

    def _or_zero(self, node: int | None, like: int) -> int:
        if node is None:
            return self.constant(np.zeros(self.nodes[like].shape, self.nodes[like].dtype))
        return node

    def _resolve(self, operation: Operation, inputs: tuple[int, ...]) -> list[int]:
        match operation.name:
            case "pinn_partial" if operation.params.get("is_radial"):
                return [self._written_radial(inputs[0], operation.params["axis"])]
            case "pinn_partial":
                return [self._written(inputs[0], operation.params["axis"])]
            case "pinn_d":
                return [self._along(*inputs)]
            case "pinn_laplacian":
                return [self._written_laplacian(inputs[0])]
            case "pinn_grad":
                return [self._vectors.gradient(inputs[0])]
            case "pinn_div":
                return [self._vectors.divergence(inputs[0])]
            case "pinn_at":
                return [self._at(inputs[0], operation.params["axes"], inputs[1:])]
            case "pinn_fractional":
                return [self.fractions(self, *inputs)]
            case "pinn_hold":
                self.integrals += 1
                variable = self.leaf(Held(self.integrals), self.nodes[inputs[0]].shape)
                self._held[variable] = inputs[0]
                return [variable]
            case "pinn_release":
                value = {inputs[1]: self._held[inputs[1]]}
                self.differentiated = [
                    (self.substitute(i, value), a) for i, a in self.differentiated
                ]
                return [self.substitute(inputs[0], value)]
            case "pinn_normal":
                tag = self.leaf(Tag(), (len(self.point),))
                return self.apply(lambda tag: jnp.stack([tag[i] for i in self._space]), tag)
            case "pinn_coordinate":
                return [self.point[operation.params["axis"]]]
            case "pinn_dropped" | "pinn_directed" | "pinn_paired" as name:
                getattr(self, name.removeprefix("pinn_")).append(inputs[0])
                return list(inputs)
            case "cond":
                branches = [self.insert(body, inputs[1:], True) for body in operation.bodies]
                cases = zip(*branches, strict=True)
                return [self.apply(jax.lax.select_n, inputs[0], *case)[0] for case in cases]
            case "custom_jvp_call" | "custom_vjp_call":
                return self.insert(operation.bodies[0], inputs, True)
        raise NeedsUnrolling(
            f"a derivative is taken inside a {operation.name!r} operation, whose number of steps "
            "is not known in advance. Take the derivative outside and pass its value in."
        )

    def _written(self, node: int, axis: int) -> int:
        self.differentiated.append((node, axis))
        if (result := self._derivative(node, axis)) is not None:
            self.operands.setdefault(result, [(node, axis)])
        return self._or_zero(result, node)

    def _written_radial(self, node: int, axis: int) -> int:
        """One derivative as a whole, so that its flux is f and no part of it seems convection."""
        self.differentiated.append((node, axis))
        parts = self.partial(node, (axis,)), node, self.point[axis]
        (result,) = self.apply(lambda slope, value, r: slope + value / r, *parts)
        self.operands.setdefault(result, [(node, axis)])
        self.radial.add(result)
        return result

    def _written_laplacian(self, node: int) -> int:
        self.differentiated += [(node, axis) for axis in self._space]
        self._laplacians[result := self.partial(node, LAPLACIAN)] = node
        return result

    def outermost(self, targets: Sequence[int]) -> dict[int, list[tuple[int, int]]]:
        """The derivatives of fields that were written last, each as a sum of (operand, axis)."""

        def is_written(i: int) -> bool:
            return (i in self.operands or i in self._laplacians) and bool(self.reads(i))

        above = ancestors(self.nodes, targets, stop=is_written)
        reached = {*targets, *(j for i in above for j in self.nodes[i].inputs)}
        found = sorted(filter(is_written, reached))
        for i in found:
            if i not in self.operands:
                firsts = ((self._derivative(self._laplacians[i], a), a) for a in self._space)
                self.operands[i] = [(first, a) for first, a in firsts if first is not None]
                for first, axis in self.operands[i]:
                    self.operands.setdefault(first, [(self._laplacians[i], axis)])
        return {i: self.operands[i] for i in found}

    def _along(self, node: int, coordinate: int) -> int:
        axes = self._axes_of(coordinate)
        if axes is None:
            raise ProblemError(
                "d(expression, c) needs c to be a coordinate itself, such as x or x[0], not a "
                "field, a parameter or an expression like 2 * x. To differentiate a formula with "
                "respect to a value, use jax.grad: jax.grad(lambda u: u**2)(u). Inside an "
                "integral over s, write at(d(u, t), t=s)."
            )
        distinct = np.unique(axes)
        parts = [self._written(node, int(axis)) for axis in distinct]
        if len(parts) == 1:
            return parts[0]
        which = np.searchsorted(distinct, axes).astype("int32")
        return self.apply(lambda *cases: jax.lax.select_n(which, *cases), *parts)[0]

    def _axes_of(self, target: int) -> np.ndarray | None:
        """The axis that each entry of a node is a plain copy of, if it is nothing but copies."""
        varying: set[int] = set()
        for i in ancestors(self.nodes, [target]):
            source, inputs, _, dtype, _ = self.nodes[i]
            if isinstance(source, Operation) and varying.intersection(inputs):
                if source.name not in MOVES or dtype != self.dtype:
                    return None
                varying.add(i)
            elif isinstance(source, Coordinate):
                varying.add(i)
            elif not isinstance(source, Operation | Constant):
                return None

        # Two sets of labels tell a copied coordinate from a constant that looks like a label.
        def labelled(shift: int) -> np.ndarray:
            def label(node: Node) -> np.ndarray:
                assert isinstance(node.source, Coordinate)
                return np.asarray(node.source.axis + shift, self.dtype)

            with jax.ensure_compile_time_eval():
                return np.asarray(evaluate(self.nodes, [target], label)[0])

        labels = labelled(0)
        return labels.astype(int) if np.array_equal(labels + 1, labelled(1)) else None

    def _at(self, target: int, axes: Sequence[int], values: Sequence[int]) -> int:
        batch, moved = batch_of(self.nodes, values), {}
        for axis, value in zip(axes, values, strict=True):
            if not batch and (copied := self._axes_of(value)) is not None:
                value = self.point[int(copied)]
            if value != self.point[axis]:
                moved[self.point[axis]] = self._wrapped(value, axis, target)
        return self.spread(target, moved, batch)

    def _wrapped(self, value: int, axis: int, target: int) -> int:
        """A coordinate brought into its period, if every field that the target reads repeats."""
        sources = [self.nodes[i].source for i in self.reads(target)]
        read = [
            s.field for s in sources if isinstance(s, Read) and axis in self._field_axes[s.field]
        ]
        fields = read or [field for field, axes in self._field_axes.items() if axis in axes]
        if not fields or any(axis not in self._periods[field] for field in fields):
            return value
        lower, upper = self._periods[fields[0]][axis]

        def wrap(x: jax.Array) -> jax.Array:
            # Both ends stay as they are, since a periodic condition compares them.
            turns = jnp.where(x == upper, 0, jnp.floor((x - lower) / (upper - lower)))
            return x - turns * (upper - lower)

        return self.apply(wrap, value)[0]

    def _derivative(self, target: int, axis: int) -> int | None:
        known = self._derivatives
        for i in ancestors(self.nodes, [target], stop=lambda i: (i, axis) in known):
            node = self.nodes[i]
            tangents = [known[j, axis] for j in node.inputs]
            if node.source == Coordinate(axis):
                known[i, axis] = self.constant(np.ones((), self.dtype))
            elif isinstance(node.source, Read):
                known[i, axis] = self._chain(node, tangents)
            else:
                known[i, axis] = self._push(node, tangents)
        return known[target, axis]

    def _push(self, node: Node, tangents: Sequence[int | None]) -> int | None:
        """The tangent of an operation's result, by JAX's own rule."""
        moving = {k: tangent for k, tangent in enumerate(tangents) if tangent is not None}
        if not moving or not jnp.issubdtype(node.dtype, jnp.inexact):
            return None
        operation, count = node.source, len(node.inputs)
        assert isinstance(operation, Operation)
        if operation.name == "stop_gradient":  # it hides from training, not from the equation
            return self.add(node._replace(inputs=(moving[0],)))
        if operation.name == "custom_vjp_call":
            raise ProblemError(NO_FORWARD_MODE)
        if (fixed := self._vectors.fixed_tangent(node, tangents)) is not None:
            return fixed

        def tangent(*values: jax.Array) -> jax.Array:
            def result(*varied: jax.Array) -> jax.Array:
                inputs = dict(enumerate(values[:count])) | dict(zip(moving, varied, strict=True))
                return operation(*inputs.values())[node.result]

            return jax.jvp(result, tuple(values[k] for k in moving), values[count:])[1]

        operands = (*node.inputs, *moving.values())
        types = self._types(operands)
        if (rule := (operation, node.result, *moving, *types)) not in self._rules:
            self._rules[rule] = trace(tangent, *types)
        return self.insert(self._rules[rule], operands)[0]

    def _chain(self, node: Node, tangents: Sequence[int | None]) -> int | None:
        """The tangent of a field's derivative, from the tangents of its site."""
        assert isinstance(node.source, Read)
        field, order = node.source.field, node.source.order
        axes = self._field_axes[field]
        orders = [(a, a) for a in self._space if a in axes] if order == LAPLACIAN else [order]
        one = self.constant(np.ones((), self.dtype))
        batch, parts = batch_of(self.nodes, node.inputs), []

        def times(part: jax.Array, tangent: jax.Array) -> jax.Array:
            return part * (leading(tangent, part.shape, batch) if batch else tangent)

        for axis in axes:
            if (tangent := tangents[axis]) is not None:
                for base in orders:
                    part = self.add(node._replace(source=Read(field, tuple(sorted((*base, axis))))))
                    parts += [part] if tangent == one else self.apply(times, part, tangent)
        return self._sum(parts)

    def _laplacian(self, target: int) -> int | None:
        """Passes through linear operations, so that a field's Laplacian stays one jet entry."""
        varying: set[int] = {self.point[axis] for axis in self._space}
        for i in ancestors(self.nodes, [target]):
            if varying.intersection(self.nodes[i].inputs):
                varying.add(i)

        def is_linear(i: int) -> bool:
            source, inputs, *_ = self.nodes[i]
            moving = [k for k, j in enumerate(inputs) if j in varying]
            name = source.name if isinstance(source, Operation) else ""
            scaled = len(moving) == 1 and (name == "mul" or name == "div" and moving == [0])
            return scaled or name in LINEAR

        def directly(i: int) -> int | None:
            source, inputs, *_ = node = self.nodes[i]
            if isinstance(source, Read) and not source.order and inputs == self.point:
                return self.add(node._replace(source=Read(source.field, LAPLACIAN)))
            firsts = {axis: self._derivative(i, axis) for axis in self._space}
            present = [(first, axis) for axis, first in firsts.items() if first is not None]
            self.differentiated += present
            return self._sum([self._derivative(first, axis) for first, axis in present])

        found: dict[int, int | None] = {}

        def of(i: int) -> int | None:
            if i not in found:
                found[i] = directly(i) if i in varying else None
            return found[i]

        for i in ancestors(self.nodes, [target], stop=lambda i: not is_linear(i)):
            found[i] = self._push(self.nodes[i], [of(j) for j in self.nodes[i].inputs])
        return of(target)
