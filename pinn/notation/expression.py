"""A lowered expression: a function of the point, the parameters and a few field derivatives."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from .jaxprs import Operation

# The axes of a partial derivative, sorted: () is the value, (0, 0, 1) is ∂³/∂x²∂y.
Order = tuple[int, ...]
LAPLACIAN: Order = (-1,)  # an entry of its own, which costs one derivative and not one per axis


@dataclasses.dataclass(frozen=True)
class Coordinate:
    axis: int


@dataclasses.dataclass(frozen=True)
class Tag:
    """What the region attaches to the point: a normal, or observed values."""


@dataclasses.dataclass(frozen=True)
class Parameter:
    name: str
    leaf: int


@dataclasses.dataclass(frozen=True)
class Constant:
    data: bytes


@dataclasses.dataclass(frozen=True)
class Read:
    """A derivative of a field, at the site whose coordinates are the node's inputs."""

    field: str
    order: Order


class Node(NamedTuple):
    source: Operation | Coordinate | Tag | Parameter | Constant | Read
    inputs: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: Any
    result: int = 0  # which output of the operation


Reader = Callable[[int, str, Order], Any]  # (site, field, order) → that derivative


def ancestors(
    nodes: Sequence[Node], targets: Iterable[int], stop: Callable[[int], bool] = lambda _: False
) -> list[int]:
    """The targets and all that they depend on, inputs first, without passing a `stop`."""
    found: set[int] = set()
    stack = list(targets)
    while stack:
        i = stack.pop()
        if i not in found and not stop(i):
            found.add(i)
            stack.extend(nodes[i].inputs)
    return sorted(found)


def evaluate(
    nodes: Sequence[Node], targets: Sequence[int], leaf: Callable[[Node], Any]
) -> list[Any]:
    values: dict[int, Any] = {}
    results: dict[Any, list[Any]] = {}
    for i in ancestors(nodes, targets):
        node = nodes[i]
        if isinstance(node.source, Constant):
            values[i] = np.frombuffer(node.source.data, node.dtype).reshape(node.shape)
        elif isinstance(node.source, Operation):
            if (call := (node.source, node.inputs)) not in results:
                results[call] = node.source(*(values[j] for j in node.inputs))
            values[i] = results[call][node.result]
        else:
            values[i] = leaf(node)
    return [values[i] for i in targets]


@dataclasses.dataclass(frozen=True)
class Expression:
    """Compared by structure, so that stating the same thing again reuses compiled code."""

    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    @classmethod
    def of(cls, nodes: Sequence[Node], outputs: Sequence[int]) -> "Expression":
        number = {old: new for new, old in enumerate(ancestors(nodes, outputs))}
        kept = (nodes[i]._replace(inputs=tuple(number[j] for j in nodes[i].inputs)) for i in number)
        return cls(tuple(kept), tuple(number[i] for i in outputs))

    @functools.cached_property
    def _hash(self) -> int:
        return hash((self.nodes, self.outputs))

    def __hash__(self) -> int:
        return self._hash

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [self.nodes[i].shape for i in self.outputs]

    @functools.cached_property
    def sites(self) -> tuple[tuple[int, ...], ...]:
        """The points at which fields are read, each as the nodes of its coordinates."""
        return tuple(dict.fromkeys(n.inputs for n in self.nodes if isinstance(n.source, Read)))

    @functools.cached_property
    def orders(self) -> tuple[Order, ...]:
        """The derivatives that the jet must hold."""
        return tuple(sorted({n.source.order for n in self.nodes if isinstance(n.source, Read)}))

    def locate(self, point: Any, tag: Any, parameters: Mapping[str, Any]) -> list[Any]:
        """The sites, for one point."""
        leaf = self._leaves(point, tag, parameters, None)
        home = [Coordinate(axis) for axis in range(len(point))]
        return [
            point
            if [self.nodes[i].source for i in site] == home
            else jnp.stack(evaluate(self.nodes, site, leaf))
            for site in self.sites
        ]

    def __call__(
        self, point: Any, tag: Any, parameters: Mapping[str, Any], read: Reader | None = None
    ) -> list[Any]:
        return evaluate(self.nodes, self.outputs, self._leaves(point, tag, parameters, read))

    def _leaves(
        self, point: Any, tag: Any, parameters: Mapping[str, Any], read: Reader | None
    ) -> Callable[[Node], Any]:
        def leaf(node: Node) -> Any:
            match node.source:
                case Coordinate(axis):
                    return point[axis]
                case Parameter(name, index):
                    return array_leaves(parameters[name])[index]
                case Read(field, order):
                    assert read is not None
                    return read(self.sites.index(node.inputs), field, order)
            return tag

        return leaf


def array_leaves(tree: Any) -> list[Any]:
    return [leaf for leaf in jax.tree.leaves(tree) if eqx.is_array(leaf)]
