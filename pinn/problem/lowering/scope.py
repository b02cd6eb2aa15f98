"""Tracing users' functions, with their arguments matched by name."""

import contextlib
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from ...core.errors import ProblemError, choices
from ...notation import jaxprs
from ...notation.expression import Expression, Parameter, Read, Tag, array_leaves, real_vector
from ...notation.fractional import Fractions
from ...notation.graph import Graph, NeedsUnrolling
from ...notation.operators import Frame, as_inexact, as_normal
from ...notation.revolution import Revolution
from ...notation.sizes import in_frame
from ..laws import with_arrays
from ..problem import Problem
from ..terms import Prescribed
from ..waves import AtPoint
from .history import histories, with_past

Names = Mapping[str, Any]
TAG = "<tag>"  # the key of a point's tag among the names, which no argument can match
WHOLE = "<{}>"  # that of a function whose own name stands for its value


class Scope:
    """The names that exist at a point, and a graph of the expressions made from them."""

    def __init__(
        self,
        problem: Problem,
        on_boundary: bool = False,
        tag_size: int = 0,
        elementary: bool = False,
    ) -> None:
        for name in problem.functions:
            raise ProblemError(
                f"{name!r} is a RandomFunction, and this needs one function. Use "
                f"problem.given({{{name!r}: function}})."
            )
        domain = problem.domain
        dimension = len(domain.axes)
        self._domain = domain
        self._problem, self._histories = problem, histories(problem)
        named = domain.coordinates.items()
        axes = tuple((n, tuple(i.tolist()) if i.ndim else int(i)) for n, i in named)
        body = None if domain.radius is None else Revolution(domain.space, domain.radius)
        self._frame = Frame(dimension, domain.space, on_boundary, axes, body)
        ends = [(axis.lower, axis.upper) for axis in domain.axes]
        periods = {f: {a: ends[a] for a in along} for f, along in problem.periodic.items()}
        self.graph = graph = Graph(dimension, domain.space, problem.axes, periods, elementary)
        self._leaves: dict[Any, int] = {TAG: graph.leaf(Tag(), (tag_size or dimension,))}
        self._leaves |= {f.name: graph.leaf(Read(f.name, ()), f.real_shape) for f in problem.fields}
        self.fractions = graph.fractions = Fractions(domain, problem.values)
        self._fields = problem.fields
        self._parameters = problem.stated
        for name, value in problem.values.items():
            for i, array in enumerate(array_leaves(value)):
                if eqx.is_inexact_array(array):  # the others are constants
                    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
                    self._leaves[name, i] = graph.leaf(Parameter(name, i), array.shape, dtype)

    def add(self, function: Callable[[Names], object]) -> int:
        """Trace a function of the names, and return the node of its one result."""
        return with_past(self._problem, self.graph, self._trace(function), self._past)

    def _past(self, field: str) -> int | None:
        if (name := self._histories.get(field)) is None:
            return None
        term = self._problem.terms[name]
        assert isinstance(term, Prescribed)

        def past(names: Names) -> jax.Array:
            value = as_inexact(value_of(term.values[field], names, names[field].shape, field))
            if jnp.iscomplexobj(names[field]):
                return jnp.stack([value.real, value.imag])
            if jnp.iscomplexobj(value):
                raise ProblemError(f"it is complex. Declare Field({field!r}, complex=True).")
            return value

        with blame(name):
            node = self._trace(past)
            if self.graph.reads(node):
                raise ProblemError(
                    "it depends on a field, and the fields are not known before the start. Build "
                    "it from coordinates and parameters alone."
                )
        return node

    def _trace(self, function: Callable[[Names], object]) -> int:
        inputs = [*self.graph.point, *self._leaves.values()]
        nodes = [self.graph.nodes[i] for i in inputs]
        types = [jax.ShapeDtypeStruct(node.shape, node.dtype) for node in nodes]

        def traced(*values: jax.Array) -> object:
            names = dict(zip(self._leaves, values[self._frame.dimension :], strict=True))
            names |= {field.name: field.value(names[field.name]) for field in self._fields}
            for name, value in self._parameters.items():
                arrays = [names.pop((name, i), a) for i, a in enumerate(array_leaves(value))]
                names[name] = with_arrays(value, arrays)
            for name, index in self._domain.coordinates.items():
                names[name] = jnp.stack([values[i] for i in index]) if index.ndim else values[index]
            for name in self._parameters:
                if isinstance(own := names[name], AtPoint):
                    names[WHOLE.format(name)] = own
                    names[name] = as_inexact(own(*(names[each] for each in own.of)))
            if self._frame.on_boundary:
                names["normal"] = as_normal([names[TAG][axis] for axis in self._frame.space])
            return function(names)

        def add() -> int:
            try:
                return self.graph.insert(jaxprs.trace(traced, *types), inputs, stated=True)[0]
            except NeedsUnrolling:
                with jax.disable_jit():  # makes JAX unroll loops of a known length
                    program = jaxprs.trace(traced, *types)
                return self.graph.insert(program, inputs, stated=True)[0]

        return in_frame(self.graph, self._frame, add)

    def expression(self, *outputs: int) -> Expression:
        return Expression.of(self.graph.nodes, outputs)


def arguments(function: Callable[..., Any], names: Names) -> tuple[list[Any], dict[str, Any]]:
    """What to call a user's function with."""
    known = {name: value for name, value in names.items() if name != TAG}
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        raise ProblemError(f"{function!r} has no named arguments. Wrap it in a lambda.") from None
    positional = []
    keywords: dict[str, Any] = {}
    for p in parameters:
        if p.kind is p.VAR_KEYWORD:
            taken = {other.name for other in parameters}
            keywords |= {name: value for name, value in known.items() if name not in taken}
        elif p.kind is p.VAR_POSITIONAL:
            continue
        elif p.name not in known and p.default is p.empty:
            if p.name == "normal":
                raise ProblemError("only a boundary has a 'normal'. Use it in Boundary(where, fn).")
            raise ProblemError(
                f"the argument {p.name!r} names no coordinate, field or parameter. "
                f"{choices(p.name, known)} Or add it to parameters=, or give it a default."
            )
        elif p.kind is p.POSITIONAL_ONLY:
            positional.append(known.get(p.name, p.default))
        elif p.name in known:
            keywords[p.name] = known[p.name]
    return positional, keywords


def call(function: object, names: Names) -> Any:
    """A user's function applied to the names; anything else stands for itself."""
    if not callable(function):
        return function
    positional, keywords = arguments(function, names)
    result = function(*positional, **keywords)
    if result is None:
        raise ProblemError("the function returns nothing. Add a return statement.")
    return result


def value_of(function: object, names: Names, shape: tuple[int, ...], label: str) -> jax.Array:
    """A number or function that stands for something of a known shape."""
    if function is None or isinstance(function, str):
        raise ProblemError(
            f"the value of {label} must be a number or a function, such as lambda x: jnp.sin(x), "
            f"not {function!r}."
        )
    value = jnp.asarray(call(function, names))
    if value.shape != shape and value.size != 1:
        raise ProblemError(
            f"the value of {label} has shape {value.shape}, but {label} has shape {shape}. Give "
            "its value at one point, as a number or as a function of the coordinates."
        )
    return value if value.shape == shape else jnp.broadcast_to(value.reshape(()), shape)


def flat_residual(result: object) -> jax.Array:
    """A scalar, an array or a nested list of them as one real vector."""
    parts = list(map(jnp.asarray, jax.tree.leaves(result)))
    if any(part.dtype == bool for part in parts):
        raise ProblemError("it returns a comparison. Return left - right, not left == right.")
    if not sum(part.size for part in parts):
        raise ProblemError("it returns no residual. Return at least one value.")
    return real_vector(parts)


@contextlib.contextmanager
def blame(label: str) -> Iterator[None]:
    """Turn whatever goes wrong in a user's function into an error that names the term."""
    errors = jax.errors
    try:
        yield
    except ProblemError as error:
        raise ProblemError(f"{label}: {error}") from error.__cause__
    except errors.TracerBoolConversionError as error:
        raise ProblemError(
            f"{label}: it uses if, and, or, min or max on a traced value, which has no value yet. "
            "Use jnp.where(condition, a, b), & and |, jnp.minimum and jnp.maximum."
        ) from error
    except (errors.TracerArrayConversionError, errors.ConcretizationTypeError) as error:
        raise ProblemError(
            f"{label}: it calls NumPy, SciPy or math on a traced value, which they cannot "
            "differentiate. Use jax.numpy instead: jnp.sin for np.sin or math.sin."
        ) from error
    except Exception as error:
        # Parameters are floats, for which JAX raises a plain TypeError.
        if isinstance(error, errors.TracerIntegerConversionError) or "scalar index" in str(error):
            raise ProblemError(
                f"{label}: it uses a traced value as a count or an index. Keep whole numbers out "
                "of parameters=, and use them as ordinary Python variables."
            ) from error
        if isinstance(error, TypeError) and re.search(r"(\b|_)xor\b|for \^", str(error)):
            raise ProblemError(
                f"{label}: it uses ^, which in Python is no power. Write u**2 for u^2."
            ) from error
        if isinstance(error, NameError) and error.name:
            raise ProblemError(
                f"{label}: it raised NameError: {error}. If {error.name} is a coordinate, a field "
                "or a parameter, add it to the function's arguments."
            ) from error
        raise ProblemError(
            f"{label}: it raised {type(error).__name__}: {error}\nFunctions receive the values at "
            "one point, as JAX arrays; see the traceback above for the line to change."
        ) from error
