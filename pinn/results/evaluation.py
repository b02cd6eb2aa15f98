"""A model's fields, and expressions of them, at users' points."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..core.arrays import Array
from ..core.chunks import in_chunks
from ..core.errors import ProblemError
from ..core.precision import cast, precision
from ..core.quick_compile import quick_jit
from ..core.trainable import Skeleton
from ..estimate.variants import Variant
from ..notation.expression import Coordinate, Expression, Order, Read, Tag
from ..notation.switches import switches
from ..problem.lowering import Layout, Scope, blame
from ..problem.lowering.scope import Names, call
from ..problem.lowering.sites import require_inside
from ..problem.problem import Problem
from ..spaces.hosted import mosaic_outputs
from ..spaces.local import mosaics
from ..spaces.model import Model
from .limits import Limits
from .points import axes_of, gather_points, normals_at, require_coordinates
from .regularity import Regularity

CHUNK = 1024  # every batch is cut and padded to this many points, so one program serves them all
SITES = 2**15  # the most points at which the network is evaluated at once
MANY_SITES = 256  # for each point, past which a shorter chunk saves more than it costs
FEW = 2**15  # points, for which the long program of a variant is not worth optimising
MOST_HOSTED = 2**17  # points, past which local networks repay compiling
MOST_SWITCHES = 48  # that quadrature follows; it finds the edges of the others by halving


def fields_of(problem: Problem, given: Mapping[str, Any]) -> list[str]:
    """Those that depend on the given coordinates alone."""
    known = axes_of(problem.domain, given)
    fields = [field for field, axes in problem.axes.items() if set(axes) <= known]
    if not fields:
        require_coordinates(problem.domain, given, min(problem.axes.values(), key=len))
    return fields


def fields_at(problem: Problem, model: Model, given: Mapping[str, Any]) -> dict[str, np.ndarray]:
    with blame("solution"):
        fields = fields_of(problem, given)
        points, shape = gather_points(problem, given, fields)
    values = np.where(problem.absent(points), np.nan, outputs_at(model, points))
    values, columns = values.reshape(*shape, values.shape[1]), problem.columns
    chosen = (field for field in problem.fields if field.name in fields)
    return {f.name: np.asarray(f.value(values[..., columns[f.name]])) for f in chosen}


def outputs_at(model: Model, points: np.ndarray) -> np.ndarray:
    """From [n, input] to [n, output], unchecked."""
    if isinstance(model, Model) and mosaics(model) and len(points) <= MOST_HOSTED:
        return mosaic_outputs(model, points).astype(dtype_of(model), copy=False)
    return _in_chunks(_outputs, model, points)[0]


def evaluate(problem: Problem, model: Model, fn: Any, given: Mapping[str, Any]) -> Any:
    with blame("evaluate"):
        quantity = Quantity.of(problem, model, fn)
        points, normals, shape = quantity.located(given)
    return quantity.arrange(quantity(points, normals), shape)


@dataclasses.dataclass(frozen=True)
class Quantity:
    """A user's function of a model, lowered."""

    problem: Problem
    model: Model
    expression: Expression
    keys: tuple[Any, ...] | None  # one per output, if the function returns a dict
    # If they were asked for, the outputs, and then the switches of these and of a predicate.
    with_switches: Expression | None = None
    limits: Limits | None = None  # if it may divide by zero on the axis of a body of revolution

    @classmethod
    def of(
        cls, problem: Problem, model: Model, fn: Any, edges: bool = False, where: Any = None
    ) -> "Quantity":
        if not callable(fn):
            raise ProblemError(f"{fn!r} is not a function. Pass one, as in lambda u: u**2.")
        keys = None

        def entry(i: int, names: Names) -> jax.Array:
            nonlocal keys
            result = call(fn, names)
            if isinstance(result, Mapping):
                if not (keys := tuple(result)):
                    raise ProblemError("it returns an empty dict. Return at least one value.")
                result = result[keys[i]]
            return jnp.asarray(result)

        with precision(dtype_of(model)):
            scope = Scope(problem, on_boundary=bool(problem.domain.space))
            outputs = [scope.add(functools.partial(entry, 0))]
            outputs += [scope.add(functools.partial(entry, i)) for i in range(1, len(keys or ()))]
            both = scope.expression(*outputs, *_edges(scope, outputs, where)) if edges else None
        expression = scope.expression(*outputs)
        return cls(
            problem, model, expression, keys, both, _limits(problem, model, both or expression)
        )

    def of_model(self, model: Any) -> "Quantity":
        return dataclasses.replace(self, model=model)

    def located(self, given: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
        """Points, their normals if those are needed, and their shape."""
        domain = self.problem.domain
        require_coordinates(domain, given, self.axes)
        points, shape = gather_points(self.problem, given, self.fields)
        return points, normals_at(domain, points) if self.needs_normal else points, shape

    @property
    def fields(self) -> set[str]:
        return {n.source.field for n in self.expression.nodes if isinstance(n.source, Read)}

    @property
    def needs_normal(self) -> bool:
        return any(isinstance(node.source, Tag) for node in self.expression.nodes)

    @property
    def axes(self) -> set[int]:
        """Those that its value depends on."""
        found: list[set[int]] = []
        for source, inputs, *_ in self.expression.nodes:
            if isinstance(source, Read):
                inputs = tuple(inputs[axis] for axis in self.problem.axes[source.field])
            own = {source.axis} if isinstance(source, Coordinate) else set()
            found.append(own.union(*(found[i] for i in inputs)))
        return set().union(*(found[i] for i in self.expression.outputs))

    def __call__(self, points: np.ndarray, normals: np.ndarray) -> list[np.ndarray]:
        parameters = cast(self.problem.values, dtype_of(self.model))
        expression = self.with_switches or self.expression
        with blame("evaluate"):
            found = parameters | self.model.parameters
            require_inside(self.problem, expression, points, normals, found)
        is_quick = isinstance(self.model, Variant) and len(points) <= FEW
        given = Layout.of(self.problem), self.limits.extended if self.limits else expression
        program = functools.partial(_program(is_quick), *given, parameters)
        blanks = np.where(self.problem.absent(points), *np.array([np.nan, 0], dtype_of(self.model)))
        size = CHUNK if expression.count <= MANY_SITES else SITES // MANY_SITES // 2
        run = functools.partial(_in_chunks, program, self.model, size=size)
        if self.limits:
            return self.limits(run, functools.partial(jets_at, self.model), points, normals, blanks)
        return run(points, normals, blanks)

    def arrange(self, values: list[np.ndarray], shape: tuple[int, ...]) -> Any:
        """In the points' shape, and in a dict if the function gave one."""
        arrays = [value.reshape(shape + value.shape[1:]) for value in values]
        return arrays[0] if self.keys is None else dict(zip(self.keys, arrays, strict=True))


def _limits(problem: Problem, model: Model, expression: Expression) -> Limits | None:
    if not problem.domain.has_axis:
        return None
    regularity = Regularity(problem, model, functools.partial(jets_at, model), expression.orders)
    return found if (found := Limits(expression, regularity)).divisors else None


def jets_at(model: Model, orders: tuple[Order, ...], points: np.ndarray) -> np.ndarray:
    """[point, order, output]"""
    if isinstance(model, Model) and mosaics(model):
        return np.stack([mosaic_outputs(model, points, order) for order in orders], axis=1)
    return _in_chunks(_jets(orders), model, points)[0].astype(float)


@functools.lru_cache(64)
def _jets(orders: tuple[Order, ...]) -> Callable[..., list[jax.Array]]:
    def at(skeleton: Skeleton, arrays: list[Array], point: jax.Array) -> list[jax.Array]:
        return [jnp.stack(skeleton.join(arrays).jet(point, orders))]

    return quick_jit(jax.vmap(at, (None, None, 0)))


def _edges(scope: Scope, outputs: list[int], where: Any) -> list[int]:
    """The nodes of the switches, and that of the predicate for the search for narrow features."""
    chosen = []
    if callable(where):
        with contextlib.suppress(Exception):  # plain Python is allowed there, and hides its edges
            chosen = [scope.add(lambda names: jnp.asarray(call(where, names)))]
    found = list(dict.fromkeys(switches(scope.graph, chosen + outputs)))
    sizes = np.cumsum([math.prod(scope.graph.nodes[i].shape) for i in found])
    return found[: np.searchsorted(sizes, MOST_SWITCHES, "right")] + chosen


def dtype_of(model: Model) -> str:
    return model.branches[0].inputs.offset.dtype.name


def _in_chunks(
    program: Callable[..., Any], model: Model, *batches: np.ndarray, size: int = CHUNK
) -> list[np.ndarray]:
    """Run `program(skeleton, arrays, *chunks)` over batches of any length."""
    with precision(dtype := dtype_of(model)):
        arrays, skeleton = Skeleton.of(model)
        given = (batch.astype(dtype, copy=False) for batch in batches)
        return in_chunks(functools.partial(program, skeleton, arrays), *given, size=size)


@jax.jit
def _outputs(skeleton: Skeleton, arrays: list[Array], points: Array) -> list[jax.Array]:
    model = skeleton.join(arrays)
    return [jax.vmap(lambda point: model(point))(points)]


@functools.cache
def _program(is_quick: bool) -> Callable[..., Any]:
    return (quick_jit if is_quick else jax.jit)(_values)


def _values(
    layout: Layout,
    expression: Expression,
    known: dict[str, Any],
    skeleton: Skeleton,
    arrays: list[Array],
    points: jax.Array,
    normals: jax.Array,
    blanks: Any,
) -> list[jax.Array]:
    model = skeleton.join(arrays)
    parameters = known | model.parameters

    def at(point: jax.Array, normal: jax.Array, blank: jax.Array) -> list[jax.Array]:
        jet = expression.jet(model.jet, point, normal, parameters)
        if expression.is_local:  # a field is NaN outside its subdomain
            jet = [jnp.stack(site) + blank for site in jet]

        def apply(found: dict[str, Any]) -> list[jax.Array]:
            return layout.apply(expression, point, normal, known | found, jet)

        return model.with_parameters(apply) if isinstance(model, Variant) else apply(parameters)

    if expression.count * CHUNK <= SITES:
        return jax.vmap(at)(points, normals, blanks)
    size = 2 ** (SITES // expression.count // 2).bit_length()  # a power of two divides the chunk
    return jax.lax.map(lambda each: at(*each), (points, normals, blanks), batch_size=size)
