"""A lowered expression: a function of the point, the parameters and a few field derivatives."""

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..core.arrays import Array
from .jaxprs import Operation

# The axes of a partial derivative, sorted: () is the value, (0, 0, 1) is ∂³/∂x²∂y.
Order = tuple[int, ...]
LAPLACIAN: Order = (-1,)  # an entry of its own, which costs one derivative and not one per axis
JOINS = {"stack", "concatenate", "broadcast_in_dim"}  # what `jnp.stack` is made of
STEERED = {"pow", "gather", "dynamic_slice"}  # by all their operands but the first


def degree_of(order: Order) -> int:
    return 2 if order == LAPLACIAN else len(order)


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
    """One that the problem states has a `serial`, since it may equal another only by chance."""

    data: bytes
    serial: int | None = None


@dataclasses.dataclass(frozen=True)
class Argument:
    """A stated constant, as compiled code has it: one of the expression's `arguments`."""

    index: int


@dataclasses.dataclass(frozen=True)
class Held:
    """A variable of integration. None is left once its integral is complete."""

    number: int


@dataclasses.dataclass(frozen=True)
class Read:
    """A derivative of a field, at the site whose coordinates are the node's inputs.

    If they are arrays, they broadcast to a batch of sites, whose shape leads the node's.
    """

    field: str
    order: Order


Source = Operation | Coordinate | Tag | Parameter | Constant | Argument | Held | Read


class Node(NamedTuple):
    source: Source
    inputs: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    result: int = 0  # which output of the operation

    @property
    def real_size(self) -> int:
        """Its length in a `real_vector`."""
        return math.prod(self.shape) * (1 + (self.dtype.kind == "c"))

    @property
    def is_stated(self) -> bool:
        return isinstance(self.source, Constant) and self.source.serial is not None

    @property
    def value(self) -> np.ndarray:
        """Of a constant."""
        assert isinstance(self.source, Constant)
        return np.frombuffer(self.source.data, self.dtype).reshape(self.shape)


Site = tuple[int, ...]  # the nodes of its coordinates
Reader = Callable[[int | slice, str, Order], Array]  # (sites, field, order) → that derivative


def real_vector(values: Iterable[Array]) -> jax.Array:
    """The entries of each in turn; of a complex one, the real parts and then the imaginary."""
    parts = []
    for value in values:
        part = jnp.ravel(jnp.asarray(value))
        parts += [part.real, part.imag] if jnp.iscomplexobj(part) else [part.astype(float)]
    return jnp.concatenate(parts)


def batch_of(nodes: Sequence[Node], site: Iterable[int]) -> tuple[int, ...]:
    return np.broadcast_shapes(*{nodes[i].shape for i in site})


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
    nodes: Sequence[Node],
    targets: Sequence[int],
    leaf: Callable[[Node], Array],
    known: Mapping[int, Array] | None = None,
) -> list[Array]:
    values = dict(known or {})
    results: dict[tuple[Operation, tuple[int, ...]], list[jax.Array]] = {}
    for i in ancestors(nodes, targets, stop=values.__contains__):
        node = nodes[i]
        if isinstance(node.source, Constant):
            values[i] = node.value
        elif isinstance(node.source, Operation):
            if (call := (node.source, node.inputs)) not in results:
                results[call] = node.source(*(values[j] for j in node.inputs))
            values[i] = results[call][node.result]
        else:
            values[i] = leaf(node)
    return [values[i] for i in targets]


def _steering(nodes: Sequence[Node]) -> set[int]:
    """Fixed indices and whole exponents, which XLA must see to make slices and products."""
    varying = set[int]()
    for i, (source, inputs, *_) in enumerate(nodes):
        if not isinstance(source, Constant | Operation) or varying.intersection(inputs):
            varying.add(i)
    users = (node for node in nodes if getattr(node.source, "name", "") in STEERED)
    below = ancestors(nodes, (i for node in users for i in node.inputs[1:] if i not in varying))
    constants = (i for i in below if isinstance(nodes[i].source, Constant))
    return {i for i in constants if np.array_equal(nodes[i].value, nodes[i].value.real // 1)}


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True, eq=False)
class Expression:
    """A pytree whose leaves are the constants that the problem states.

    As an argument of `jax.jit`, it shares its code with all that differ from it only in those.
    """

    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]
    arguments: tuple[Array, ...] = ()

    @classmethod
    def of(cls, nodes: Sequence[Node], outputs: Sequence[int]) -> "Expression":
        number = {old: new for new, old in enumerate(ancestors(nodes, outputs))}
        kept = (nodes[i]._replace(inputs=tuple(number[j] for j in nodes[i].inputs)) for i in number)
        return cls(tuple(kept), tuple(number[i] for i in outputs))

    def __post_init__(self) -> None:
        hash(self)  # traces custom rules now, at the precision and with the globals of the rest

    @functools.cached_property
    def _key(self) -> Hashable:
        sources = [getattr(node.source, "structure", node.source) for node in self.nodes]
        links = tuple(node[1:] for node in self.nodes)
        return tuple(sources), links, self.outputs, tuple(map(id, self.arguments))

    @functools.cached_property
    def _hash(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return self is other or isinstance(other, Expression) and self._key == other._key

    def __hash__(self) -> int:
        return self._hash

    def tree_flatten(self) -> tuple[tuple[Array, ...], "Expression"]:
        return self._parted

    @classmethod
    def tree_unflatten(cls, form: "Expression", arguments: Iterable[Array]) -> "Expression":
        return cls(form.nodes, form.outputs, tuple(arguments))

    @functools.cached_property
    def _parted(self) -> tuple[tuple[Array, ...], "Expression"]:
        """The stated constants, on the device, and the expression without their values."""
        nodes, steering = list(self.nodes), _steering(self.nodes)
        arguments = list(self.arguments)
        for i, node in enumerate(self.nodes):
            if i in steering:
                nodes[i] = node._replace(source=Constant(node.value.tobytes()))
            elif node.is_stated:
                nodes[i] = node._replace(source=Argument(len(arguments)))
                with jax.enable_x64(True), jax.ensure_compile_time_eval():
                    arguments.append(jax.device_put(node.value))
        return tuple(arguments), _first_of_its_kind(Expression(tuple(nodes), self.outputs))

    def fixed(self, node: Node, parameters: Mapping[str, Any]) -> Array:
        """The value of a node that is the same at every point, and has no inputs."""
        match node.source:
            case Parameter(name, index):
                return array_leaves(parameters[name])[index]
            case Argument(index):
                return self.arguments[index].astype(node.dtype)
        return node.value

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [self.nodes[i].shape for i in self.outputs]

    @functools.cached_property
    def sites(self) -> tuple[Site, ...]:
        """The points, or batches of points, at which fields are read."""
        return tuple(dict.fromkeys(n.inputs for n in self.nodes if isinstance(n.source, Read)))

    @functools.cached_property
    def spans(self) -> dict[Site, slice]:
        """Where each lies along the jet's first axis, on which batches are laid out flat."""
        ends = np.cumsum([0, *(math.prod(batch_of(self.nodes, s)) for s in self.sites)]).tolist()
        return {site: slice(*ends[i : i + 2]) for i, site in enumerate(self.sites)}

    @property
    def count(self) -> int:
        """Of all the points at which fields are read."""
        return max((span.stop for span in self.spans.values()), default=0)

    @property
    def breadths(self) -> np.ndarray:
        """For each of those points, the size of its batch."""
        sizes = np.array([span.stop - span.start for span in self.spans.values()], int)
        return np.repeat(sizes, sizes)

    @functools.cached_property
    def is_local(self) -> bool:
        """Whether fields are read only at the point itself."""
        return all(
            self.nodes[i].source == Coordinate(axis)
            for site in self.sites
            for axis, i in enumerate(site)
        )

    @functools.cached_property
    def orders(self) -> tuple[Order, ...]:
        """The derivatives that the jet must hold."""
        return tuple(sorted({n.source.order for n in self.nodes if isinstance(n.source, Read)}))

    def locate(self, point: Array, tag: Array, parameters: Mapping[str, Any]) -> Any:
        """The sites [site, axis], for one point."""
        if self.is_local:
            return [point] * self.count
        needed = [i for site in self.sites for i in site]
        values = evaluate(self.nodes, needed, self._leaves(point, tag, parameters, None))
        size = len(point)
        batches = (jnp.broadcast_arrays(*values[i : i + size]) for i in range(0, len(values), size))
        return jnp.concatenate([jnp.stack(batch, -1).reshape(-1, size) for batch in batches])

    def jet(
        self,
        jet_at: Callable[..., Sequence[jax.Array]],
        point: Array,
        tag: Array,
        parameters: Mapping[str, Any],
    ) -> Any:
        """[site][order][output], from `jet_at(site, orders)`. What is never read is left zero."""
        sites = self.locate(point, tag, parameters)
        if self.is_local:
            return [jet_at(site, self.orders) for site in sites]
        reads = {(n.inputs, n.source.order) for n in self.nodes if isinstance(n.source, Read)}
        alike: dict[tuple[Order, ...], list[slice]] = {}  # these share one trace of the network
        for site, span in self.spans.items():
            alike.setdefault(tuple(o for o in self.orders if (site, o) in reads), []).append(span)
        pieces: dict[int, jax.Array] = {}
        for orders, spans in alike.items():
            batch = jnp.concatenate([sites[span] for span in spans])
            found = jax.vmap(functools.partial(jet_at, orders=orders))(batch)
            by_order = dict(zip(orders, found, strict=True))
            full = jnp.stack([by_order.get(o, jnp.zeros_like(found[0])) for o in self.orders], 1)
            ends = np.cumsum([span.stop - span.start for span in spans])
            pieces |= dict(zip([s.start for s in spans], jnp.split(full, ends[:-1]), strict=True))
        return jnp.concatenate([pieces[start] for start in sorted(pieces)])

    def __call__(
        self,
        point: Array,
        tag: Array,
        parameters: Mapping[str, Any],
        read: Reader | None = None,
        given: Mapping[int, Array] | None = None,
    ) -> list[Any]:
        """`given` holds values that stand in for those of some nodes."""
        # Reads and vectors are taken whole, or the program would hold a slice for every axis.
        leaf = self._leaves(point, tag, parameters, read)
        known = {
            i: leaf(node) for i, node in enumerate(self.nodes) if isinstance(node.source, Read)
        }
        known |= {i: point[span] for i, span in self._vectors.items()}
        return evaluate(self.nodes, self.outputs, leaf, known | dict(given or {}))

    @functools.cached_property
    def _vectors(self) -> dict[int, slice]:
        """The nodes that do no more than list a run of the point's coordinates."""
        runs: dict[int, range] = {}
        for i, (source, inputs, shape, *_) in enumerate(self.nodes):
            if isinstance(source, Coordinate):
                runs[i] = range(source.axis, source.axis + 1)
            elif getattr(source, "name", "") in JOINS and all(j in runs for j in inputs):
                axes = [axis for j in inputs for axis in runs[j]]
                run = range(axes[0], axes[-1] + 1)
                if axes == list(run) and shape == (len(run),):
                    runs[i] = run
        used = {j for i, node in enumerate(self.nodes) if i not in runs for j in node.inputs}
        return {
            i: slice(run.start, run.stop) for i, run in runs.items() if len(run) > 1 and i in used
        }

    def _leaves(
        self, point: Array, tag: Array, parameters: Mapping[str, Any], read: Reader | None
    ) -> Callable[[Node], Array]:
        def leaf(node: Node) -> Array:
            match node.source:
                case Coordinate(axis):
                    return point[axis]
                case Parameter() | Argument():
                    return self.fixed(node, parameters)
                case Read(field, order):
                    assert read is not None
                    span = self.spans[node.inputs]
                    if batch_of(self.nodes, node.inputs):
                        return read(span, field, order).reshape(node.shape)
                    return read(span.start, field, order)
            return tag

        return leaf


@functools.lru_cache(1024)
def _first_of_its_kind(form: Expression) -> Expression:
    """Every call of compiled code compares its expressions, which is quick for the same object."""
    return form


def array_leaves(tree: object) -> list[Array]:
    return [leaf for leaf in jax.tree.leaves(tree) if eqx.is_array(leaf)]
