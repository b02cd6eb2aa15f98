"""The gradient and the divergence of a node.

Entry by entry, div(k grad u) reads every mixed derivative of u, of which a hundred dimensions have
thousands. There the product rule is used instead, which leaves the gradient and the Laplacian.
"""

import dataclasses
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np

from .expression import JOINS, Constant, Node
from .jaxprs import Operation
from .store import Store

MOST_BY_ENTRY = 3  # dimensions of space


@dataclasses.dataclass
class Vectors:
    store: Store
    space: tuple[int, ...]
    derivative: Callable[[int, int], int]  # of a node, along an axis
    laplacian: Callable[[int], int]
    potentials: dict[int, int] = dataclasses.field(default_factory=dict)  # of each gradient

    def gradient(self, node: int) -> int:
        parts = [self.derivative(node, axis) for axis in self.space]
        (result,) = self.store.apply(lambda *parts: jnp.stack(parts, axis=-1), *parts)
        self.potentials[result] = node
        return result

    def divergence(self, node: int) -> int:
        if len(self.space) > MOST_BY_ENTRY and (found := self._by_rule(node)) is not None:
            return found
        apply, count = self.store.apply, len(self.space)
        entries = apply(lambda vector: [vector[..., i] for i in range(count)], node)
        parts = map(self.derivative, entries, self.space)
        return apply(lambda first, *rest: sum(rest, first), *parts)[0]

    def fixed_tangent(self, node: Node, tangents: Sequence[int | None]) -> int | None:
        """That of a vector coordinate is a constant, which saves tracing a stack for each axis."""
        if getattr(node.source, "name", "") not in JOINS or len(node.shape) != 1:
            return None
        nodes, pieces = self.store.nodes, []
        for i, tangent in zip(node.inputs, tangents, strict=True):
            if tangent is None:
                pieces.append(np.zeros(nodes[i].shape or 1, node.dtype))
            elif isinstance(nodes[tangent].source, Constant):
                pieces.append(nodes[tangent].value.ravel())
            else:
                return None
        return self.store.constant(np.broadcast_to(np.concatenate(pieces), node.shape))

    def _by_rule(self, node: int) -> int | None:
        if node in self.potentials:
            return self.laplacian(self.potentials[node])
        apply, (source, inputs, shape, *_) = self.store.apply, self.store.nodes[node]
        if not isinstance(source, Operation):
            return None
        shapes = [self.store.nodes[i].shape for i in inputs]
        if source.name in ("add", "sub", "neg") and set(shapes) == {shape}:
            return apply(source, *map(self.divergence, inputs))[0]
        if source.name == "mul" and () in shapes:
            vector, factor = inputs if shapes[0] else inputs[::-1]
        elif source.name == "div" and shapes[1] == ():
            vector, factor = inputs[0], apply(jnp.reciprocal, inputs[1])[0]
        else:
            return None
        operands = factor, self.gradient(factor), vector, self.divergence(vector)
        return apply(lambda k, slope, v, spread: k * spread + v @ slope, *operands)[0]
