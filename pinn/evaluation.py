"""A model's fields, and expressions of them, at users' points or integrated over a region."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .errors import ProblemError
from .geometry import Domain
from .geometry.domains import SLACK
from .lowering import Layout, Scope, Selection, blame
from .lowering.placement import common_domain, touched
from .lowering.scope import Names, call
from .lowering.sites import require_inside
from .model import Model
from .notation.expression import Coordinate, Expression, Read, Tag
from .precision import cast, precision
from .problem import Problem
from .terms import Where
from .trainable import Skeleton

CHUNK = 1024  # every batch is cut and padded to this many points, so one program serves them all
SITES = 2**15  # the most points at which the network is evaluated at once
NODES = 2**18  # about how many quadrature nodes are held at once


def fields_at(problem: Problem, model: Model, given: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The fields that depend on the given coordinates alone."""
    with blame("solution"):
        known = _axes(problem.domain, given)
        fields = [field for field, axes in problem.axes.items() if set(axes) <= known]
        if not fields:
            require_coordinates(problem.domain, given, min(problem.axes.values(), key=len))
        points, shape = gather_points(problem, given, fields)
    values = np.where(problem.absent(points), np.nan, outputs_at(model, points))
    values, columns = values.reshape(*shape, values.shape[1]), problem.columns
    chosen = (field for field in problem.fields if field.name in fields)
    return {f.name: np.asarray(f.value(values[..., columns[f.name]])) for f in chosen}


def outputs_at(model: Model, points: np.ndarray) -> np.ndarray:
    """From [n, input] to [n, output], unchecked."""
    return _in_chunks(_outputs, model, points)[0]


def evaluate(problem: Problem, model: Model, fn: Any, given: Mapping[str, Any]) -> Any:
    with blame("evaluate"):
        quantity = Quantity.of(problem, model, fn)
        require_coordinates(problem.domain, given, quantity.axes)
        points, shape = gather_points(problem, given, quantity.fields)
        normals = _normals(problem.domain, points) if quantity.needs_normal else points
    return quantity.arrange(quantity(points, normals), shape)


def integrate(
    problem: Problem, model: Model, fn: Any, where: Where, given: Mapping[str, Any]
) -> Any:
    """Over every coordinate that is not given, once for each value of those that are."""
    with blame("integrate"):
        quantity = Quantity.of(problem, model, fn)
        domain, where = _extent(problem, quantity, where)
        if where is None and quantity.needs_normal:
            raise ProblemError(
                "only a boundary has a normal. Name the part, as in integrate(fn, 'x_min')."
            )
        view = problem.confined(domain)
        selection = None if where is None else Selection(view, where, _periodic(problem))
        require_coordinates(domain, given, quantity.axes & set(domain.ranges))
        places, shape = gather_points(problem, given, quantity.fields)
        fixed = sorted(_axes(domain, given) | set(domain.ranges))
        whole = selection.faces if selection else domain.interior()
        region = whole.section({axis: domain.lower[axis] for axis in fixed})
        if not region.pieces:
            raise ProblemError(
                "the part already fixes a coordinate that is given. Leave that coordinate out."
            )
        if selection:
            selection.region()  # refuses a predicate that selects nothing

    def totals(batch: np.ndarray, nodes: Any, normals: Any, weights: Any) -> list[np.ndarray]:
        points, tags = np.tile(nodes, (len(batch), 1)), np.tile(normals, (len(batch), 1))
        points[:, fixed] = np.repeat(batch[:, fixed], len(nodes), axis=0)
        chosen = np.flatnonzero(selection.chooses(points, tags)) if selection else np.s_[:]
        sums = []
        for values in quantity(points[chosen], tags[chosen]):
            integrand = np.zeros((len(points), *values.shape[1:]), values.dtype)
            integrand[chosen] = values
            integrand = integrand.reshape(len(batch), len(nodes), *values.shape[1:])
            total = np.tensordot(weights, integrand, (0, 1))
            sums.append(total.astype(values.dtype if values.dtype.kind in "fc" else _dtype(model)))
        return sums

    if domain.is_box or not set(fixed) & set(domain.space) or not len(places):
        rule = region.quadrature()
        step = max(1, NODES // max(len(rule[0]), 1))
        pieces = [totals(places[i : i + step], *rule) for i in range(0, len(places) or 1, step)]
    else:  # each cut through a shape has an outline of its own
        cuts = (whole.section({axis: place[axis] for axis in fixed}) for place in places)
        pieces = [totals(p[None], *cut.quadrature()) for p, cut in zip(places, cuts, strict=True)]
    return quantity.arrange([np.concatenate(each) for each in zip(*pieces, strict=True)], shape)


def _extent(problem: Problem, quantity: "Quantity", where: Any) -> tuple[Domain, Where]:
    """The subdomain that `where` names, or else that of the fields, and the parts of its walls."""
    whole = problem.domain
    is_named = isinstance(where, str) and where not in whole.parts and where in whole.subdomains
    if isinstance(where, Domain) or is_named:
        return problem.piece(where), None
    domain = common_domain(problem, quantity.fields)
    return domain, touched(problem, where, domain)


@dataclasses.dataclass(frozen=True)
class Quantity:
    """A user's function of a model, lowered."""

    problem: Problem
    model: Model
    expression: Expression
    keys: tuple[Any, ...] | None  # one per output, if the function returns a dict

    @classmethod
    def of(cls, problem: Problem, model: Model, fn: Any) -> "Quantity":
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

        with precision(_dtype(model)):
            scope = Scope(problem, on_boundary=bool(problem.domain.space))
            outputs = [scope.add(functools.partial(entry, 0))]
            outputs += [scope.add(functools.partial(entry, i)) for i in range(1, len(keys or ()))]
        return cls(problem, model, scope.expression(*outputs), keys)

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
        parameters = cast(self.problem.values, _dtype(self.model))
        with blame("evaluate"):
            found = parameters | self.model.parameters
            require_inside(self.problem, self.expression, points, normals, found)
        program = functools.partial(_values, Layout.of(self.problem), self.expression, parameters)
        blanks = np.where(self.problem.absent(points), np.nan, 0)
        return _in_chunks(program, self.model, points, normals, blanks)

    def arrange(self, values: list[np.ndarray], shape: tuple[int, ...]) -> Any:
        """In the points' shape, and in a dict if the function gave one."""
        arrays = [value.reshape(shape + value.shape[1:]) for value in values]
        return arrays[0] if self.keys is None else dict(zip(self.keys, arrays, strict=True))


def gather_points(
    problem: Problem,
    given: Mapping[str, Any],
    fields: Collection[str],
    beyond: str = "call solution.network to extrapolate",
) -> tuple[np.ndarray, tuple[int, ...]]:
    """Points [n, input] in the domain, and their shape. Other coordinates take their middle."""
    domain = problem.domain
    arrays = {name: _coordinate(name, v, domain.index(name).shape) for name, v in given.items()}
    try:
        shape = np.broadcast_shapes(*(array.shape[:-1] for array in arrays.values()))
    except ValueError:
        shapes = ", ".join(f"{name} {np.shape(value)}" for name, value in given.items())
        raise ProblemError(
            f"the shapes of the coordinates do not broadcast: {shapes}. For a grid, give each "
            "its own axis, as in x=xs[:, None], t=ts."
        ) from None
    points = np.tile(domain.middle, (*shape, 1))
    for name, array in arrays.items():
        points[..., domain.index(name).ravel()] = array
    points = points.reshape(-1, len(domain.axes))
    outside = domain.outside(points)
    for axis in _periodic(problem, fields):
        lower, upper = domain.lower[axis], domain.upper[axis]
        wraps = outside[:, axis] & np.isfinite(points[:, axis])
        points[wraps, axis] = lower + (points[wraps, axis] - lower) % (upper - lower)
        outside[wraps, axis] = False
    if outside.any():
        row, axis = np.argwhere(outside)[0]
        raise ProblemError(
            f"{domain.labels[axis]} = {points[row, axis]:.9g} is outside the domain ({domain}), "
            f"at the point {domain.describe(points[row])}. The error estimate says nothing there. "
            f"Move the point inside, or {beyond}."
        )
    if not domain.is_box and set(domain.space) <= _axes(domain, given):
        for row in np.flatnonzero(~domain.contains(points))[:1]:
            raise ProblemError(
                f"the point {domain.describe(points[row])} is outside the domain ({domain}). The "
                "error estimate says nothing there. Keep the points for which "
                f"problem.domain.contains is true, or {beyond}."
            )
    return points, shape


def _coordinate(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    """With its components, of which a scalar coordinate has one, along the last axis."""
    try:
        array = np.asarray(value)
    except jax.errors.TracerArrayConversionError:
        raise ProblemError(
            "it returns NumPy arrays, so JAX cannot trace it. Use solution.network under jit, "
            "vmap and grad."
        ) from None
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "iuf":
        raise ProblemError(f"{name} must be a real number or an array of them, not {value!r}.")
    if shape and array.ndim and array.shape[-1:] != shape:
        raise ProblemError(
            f"{name} is a vector, so its last axis must have length {shape[0]}, but its shape is "
            f"{array.shape}. Stack the components last."
        )
    return array if shape and array.ndim else array[..., None]


def _axes(domain: Domain, names: Collection[str]) -> set[int]:
    return {int(axis) for name in names for axis in domain.index(name).flat}


def require_coordinates(domain: Domain, given: Collection[str], needed: Collection[int]) -> None:
    missing = sorted(set(needed) - _axes(domain, given))
    if names := list(dict.fromkeys(domain.axes[axis].coordinate for axis in missing)):
        keywords = ", ".join(f"{name}=..." for name in names)
        raise ProblemError(f"the result depends on {' and '.join(names)}. Pass {keywords}")


def _periodic(problem: Problem, fields: Collection[str] = ()) -> set[int]:
    """The axes along which these fields, or else all of them, repeat."""
    bounded = (set(problem.axes[f]) - problem.periodic[f] for f in fields or problem.axes)
    return set().union(*problem.periodic.values()).difference(*bounded)


def _normals(domain: Domain, points: np.ndarray) -> np.ndarray:
    """Outward. At a corner, that of the face on which all the points lie."""
    normals = _box_normals(domain, points) if domain.is_box else domain.body.normals(points)
    if (unclear := ~(np.abs(np.linalg.norm(normals, axis=1) - 1) < 0.1)).any():
        raise ProblemError(
            f"there is no normal at {domain.describe(points[unclear][0])}, which is inside or at "
            "a corner. Give points on one face, or use integrate(fn, where)."
        )
    return normals


def _box_normals(domain: Domain, points: np.ndarray) -> np.ndarray:
    position = (points - domain.lower) / (domain.upper - domain.lower)
    normals = (position >= 1 - SLACK).astype(float) - (position <= SLACK)
    normals *= np.isin(range(len(domain.axes)), domain.space)
    shared = ((normals == normals[:1]) & (normals != 0)).all(axis=0)
    if shared.sum() == 1:
        normals *= shared
    return normals


def _dtype(model: Model) -> str:
    return model.branches[0].inputs.offset.dtype.name


def _in_chunks(program: Callable[..., Any], model: Model, *batches: np.ndarray) -> list[np.ndarray]:
    """Run `program(skeleton, arrays, *chunks)` over batches of any length."""
    count, dtype = len(batches[0]), _dtype(model)
    if not count:  # a stand-in point, to learn the results' shapes
        batches = tuple(np.zeros((1, batch.shape[1])) for batch in batches)
    results: list[np.ndarray] = []
    with precision(dtype):
        arrays, skeleton = Skeleton.of(model)
        for start in range(0, count or 1, CHUNK):
            rows = np.arange(start, start + CHUNK)
            chunks = (batch.take(rows, axis=0, mode="clip").astype(dtype) for batch in batches)
            values = program(skeleton, arrays, *chunks)
            results = results or [np.empty((count, *v.shape[1:]), v.dtype) for v in values]
            for result, value in zip(results, values, strict=True):
                result[start : start + CHUNK] = np.asarray(value)[: count - start]
    return results


@jax.jit
def _outputs(skeleton: Skeleton, arrays: list[Any], points: Any) -> list[jax.Array]:
    model = skeleton.join(arrays)
    return [jax.vmap(lambda point: model(point))(points)]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _values(
    layout: Layout,
    expression: Expression,
    known: dict[str, Any],
    skeleton: Skeleton,
    arrays: list[Any],
    points: Any,
    normals: Any,
    blanks: Any,
) -> list[jax.Array]:
    model = skeleton.join(arrays)
    parameters = known | model.parameters

    def at(point: jax.Array, normal: jax.Array, blank: jax.Array) -> list[jax.Array]:
        jet = expression.jet(model.jet, point, normal, parameters)
        if expression.is_local:  # a field is NaN outside its subdomain
            jet = jax.tree.map(lambda part: part + blank, jet)
        return layout.apply(expression, point, normal, parameters, jet)

    if expression.count * CHUNK <= SITES:
        return jax.vmap(at)(points, normals, blanks)
    size = 2 ** (SITES // expression.count // 2).bit_length()  # a power of two divides the chunk
    return jax.lax.map(lambda each: at(*each), (points, normals, blanks), batch_size=size)
