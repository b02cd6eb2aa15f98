"""Every use of JAX's semi-public internals: the notation's primitives, and reading traces."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import ShapedArray
from jax.extend import core
from jax.interpreters import ad, batching
from jax.typing import ArrayLike

from ..core.errors import ProblemError

# The coordinates of the problem being traced. JAX keys its caches by this too, so a jitted
# helper is traced afresh for a problem of another dimension.
frame: Any = jax.make_user_context(None)
refinement: Any = jax.make_user_context(1)  # multiplies the points of every quadrature rule

CALLBACKS = {"pure_callback", "io_callback", "ffi_call"}
RULE_DEPTH = 3  # custom rules are compared to this order; training takes at most the second
# How a rule declines to run. JAX's errors for NumPy or `if` on a traced value are `TypeError`s.
REFUSALS = (RuntimeError, TypeError, ValueError, AssertionError)


Axes = Sequence[int | None]  # the axis of each operand that `vmap` maps, if any
Batched = tuple[jax.Array, int | None]


def _def_batching(primitive: core.Primitive, rule: Callable[..., Batched]) -> None:
    """`rule(size, operands, axes, **params)` is called only if some operand is mapped."""

    def batch(mapped: Any, inputs: Sequence[jax.Array], axes: Axes, /, **params: object) -> Batched:
        if all(axis is None for axis in axes):
            return primitive.bind(*inputs, **params), None
        return rule(mapped.size, inputs, axes, **params)

    batching.fancy_primitive_batchers[primitive] = batch


def _primitive(name: str) -> core.Primitive:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise ProblemError(
            "jax.grad, jax.jacfwd and jax.jvp cannot differentiate through d, grad and the like. "
            "Nest d instead, apply them to pinn.function(expression), or take the derivative "
            "first and pass it in as an argument."
        )

    def batch(_: int, inputs: Sequence[jax.Array], axes: Axes, /, **params: object) -> Batched:
        return primitive.bind(*inputs, **params), axes[0]

    primitive = core.Primitive(f"pinn_{name}")
    primitive.def_abstract_eval(lambda expression, *_, **__: expression)
    ad.primitive_jvps[primitive] = refuse
    _def_batching(primitive, batch)
    return primitive


partial_p = _primitive("partial")  # along the static `axis`; if it `is_radial`, ∂(r f)/∂r / r
laplacian_p = _primitive("laplacian")
grad_p = _primitive("grad")  # along a new last axis, of the static `size`
div_p = _primitive("div")
d_p = _primitive("d")  # each entry along the matching entry of a traced coordinate
at_p = _primitive("at")  # with the static `axes` moved to traced values, whose shape leads
hold_p = _primitive("hold")  # a variable of integration, which depends on nothing until...
release_p = _primitive("release")  # ...this puts its value into the first operand
normal_p = _primitive("normal")  # the normal, in the shape of the placeholder that it is given
coordinate_p = _primitive("coordinate")  # that of the static `axis`, for a placeholder
dropped_p = _primitive("dropped")  # marks entries of a vector that must be zero
directed_p = _primitive("directed")  # marks what is taken for a vector or a tensor
paired_p = _primitive("paired")  # marks one that meets a shorter vector
fractional_p = _primitive("fractional")  # of an order: along a given time, or else in space


def _batch_d(size: int, inputs: Sequence[jax.Array], axes: Axes) -> Batched:
    leading = (batching.bdim_at_front(x, a, size) for x, a in zip(inputs, axes, strict=True))
    return d_p.bind(*leading), 0


def _batch_div(_: int, inputs: Sequence[jax.Array], axes: Sequence[int]) -> Batched:
    return div_p.bind(jnp.moveaxis(inputs[0], axes[0], 0)), 0


def _batch_at(size: int, inputs: Sequence[jax.Array], batched: Axes, **params: object) -> Batched:
    (expression, *values), (own, *others) = inputs, batched
    if own is not None and all(axis is None for axis in others):
        return at_p.bind(*inputs, **params), own + jnp.ndim(values[0])
    values = [batching.bdim_at_front(x, a, size) for x, a in zip(values, others, strict=True)]
    result = at_p.bind(expression, *values, **params)
    if own is None:
        return result, 0
    return jnp.diagonal(result, 0, 0, own + values[0].ndim), result.ndim - 2


def _batch_fractional(_: int, inputs: Sequence[jax.Array], axes: Axes) -> Batched:
    if any(axis is not None for axis in axes[1:]):
        raise ProblemError(
            "a fractional operator takes one order, which jax.vmap and integral cannot vary. Sum "
            "over several in a Python loop."
        )
    return fractional_p.bind(*inputs), axes[0]


def _at_type(expression: ShapedArray, value: ShapedArray, *_: object, **__: object) -> ShapedArray:
    if not value.shape:
        return expression
    return ShapedArray(value.shape + expression.shape, expression.dtype)


def _at_jvp(
    inputs: Sequence[jax.Array], tangents: Sequence[jax.Array | ad.Zero], *, axes: tuple[int, ...]
) -> tuple[jax.Array, jax.Array]:
    expression, *values = inputs
    if not isinstance(tangents[0], ad.Zero):
        ad.primitive_jvps[d_p]()
    along = [
        jnp.expand_dims(tangent, range(-jnp.ndim(expression), 0))
        * at_p.bind(partial_p.bind(expression, axis=axis), *values, axes=axes)
        for axis, tangent in zip(axes, tangents[1:], strict=True)
        if not isinstance(tangent, ad.Zero)
    ]
    return at_p.bind(*inputs, axes=axes), sum(along[1:], along[0])


at_p.def_abstract_eval(_at_type)
grad_p.def_abstract_eval(lambda x, size: ShapedArray((*x.shape, size), x.dtype))
div_p.def_abstract_eval(lambda x: ShapedArray(x.shape[:-1], x.dtype))
_def_batching(div_p, _batch_div)
_def_batching(d_p, _batch_d)
_def_batching(at_p, _batch_at)
_def_batching(fractional_p, _batch_fractional)
ad.primitive_jvps[at_p] = _at_jvp


@contextlib.contextmanager
def tracer_operators(wrappers: Mapping[str, Callable[[Any], Any]]) -> Iterator[None]:
    """Wraps some of Python's operators on traced values for a while, since JAX has no hook."""
    plain = {name: getattr(jax.core.Tracer, name) for name in wrappers}
    try:
        for name, wrap in wrappers.items():
            setattr(jax.core.Tracer, name, wrap(plain[name]))
        yield
    finally:
        for name, method in plain.items():
            setattr(jax.core.Tracer, name, method)


class Operation:
    """A JAX primitive with its static parameters. Equal operations compute the same thing.

    Sub-programs and custom rules count by identity here, and by what they do in `structure`.
    """

    def __init__(self, primitive: core.Primitive, params: dict[str, Any]) -> None:
        self.primitive, self.params, self.name = primitive, params, primitive.name
        self._key = (primitive, tuple((k, _hashable(v)) for k, v in sorted(params.items())))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Operation) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __call__(self, *inputs: ArrayLike) -> list[jax.Array]:
        result = self.primitive.bind(*inputs, **self.primitive.get_bind_params(self.params))
        return list(result) if self.primitive.multiple_results else [result]

    @property
    def bodies(self) -> list["Program"]:
        """The sub-programs of a `jit`, `cond`, `scan` and so on."""
        values = [v for p in self.params.values() for v in (p if isinstance(p, tuple) else [p])]
        return [_read(v) for v in values if isinstance(v, core.ClosedJaxpr | core.Jaxpr)]

    @functools.cached_property
    def name_in_jax(self) -> str:
        """For a call of one of JAX's own functions, the function's name; else the primitive's."""
        if self.name in ("jit", "custom_jvp_call"):
            body = self.params["jaxpr" if self.name == "jit" else "call_jaxpr"]
            return _name_in_jax(body) or self.name
        return self.name

    @property
    def is_opaque(self) -> bool:
        """Whether it runs code that JAX does not see, or a user's loop of unknown length."""
        if self.name == "while":
            return not _name_in_jax(self.params["body_jaxpr"])
        inner = (step.operation for body in self.bodies for step in body.steps)
        is_users = self.name_in_jax == self.name
        return self.name in CALLBACKS or is_users and any(each.is_opaque for each in inner)

    @property
    def uses_notation(self) -> bool:
        inner = (step.operation for body in self.bodies for step in body.steps)
        return self.name.startswith("pinn_") or any(each.uses_notation for each in inner)

    @functools.cached_property
    def structure(self) -> Hashable:
        """Equal for the same operation traced again."""
        return _structure(self, RULE_DEPTH)


def _name_in_jax(body: Any) -> str | None:
    """If the body is one of JAX's own functions."""
    source = getattr(body, "jaxpr", body).debug_info
    is_own = (source.func_filename or "").startswith(os.path.dirname(jax.__file__) + os.sep)
    return source.func_name if is_own else None


class Variable(NamedTuple):
    key: Hashable
    shape: tuple[int, ...]
    dtype: Any  # also that of a random key, or None for a token


class Step(NamedTuple):
    operation: Operation
    inputs: list[Variable]
    outputs: list[Variable]


@dataclasses.dataclass(frozen=True)
class Program:
    """A traced function, in the same form on every version of JAX."""

    inputs: list[Variable]
    constants: Mapping[Variable, ArrayLike]
    steps: list[Step]
    outputs: list[Variable]

    def run(self, given: Mapping[Variable, ArrayLike]) -> list[ArrayLike]:
        """From the inputs, and any constants that are to have other values."""
        known = {**self.constants, **given}
        for operation, inputs, outputs in self.steps:
            known.update(zip(outputs, operation(*(known[v] for v in inputs)), strict=True))
        return [known[variable] for variable in self.outputs]


def trace(function: Callable[..., object], *arguments: object) -> Program:
    # A fresh wrapper, since JAX would reuse a trace made when the globals had other values.
    return _read(jax.make_jaxpr(lambda *inputs: function(*inputs))(*arguments))


def _read(closed: Any) -> Program:
    jaxpr = getattr(closed, "jaxpr", closed)
    constants = {}

    def variable(atom: core.Var | core.Literal) -> Variable:
        shape, dtype = getattr(atom.aval, "shape", ()), getattr(atom.aval, "dtype", None)
        if not isinstance(atom, core.Literal):
            return Variable(atom, shape, dtype)
        literal = Variable(object(), shape, dtype)
        constants[literal] = np.asarray(atom.val, dtype)
        return literal

    def variables(atoms: Iterable[core.Var | core.Literal]) -> list[Variable]:
        return [variable(atom) for atom in atoms]

    constants.update(zip(variables(jaxpr.constvars), getattr(closed, "consts", ()), strict=False))
    steps = [
        Step(Operation(e.primitive, e.params), variables(e.invars), variables(e.outvars))
        for e in jaxpr.eqns
    ]
    return Program(variables(jaxpr.invars), constants, steps, variables(jaxpr.outvars))


class _Opaque(Exception):
    """What an operation does cannot be told, so it is equal only to itself."""


def _structure(operation: Operation, depth: int) -> Hashable:
    def described(value: object) -> Hashable:
        if isinstance(value, core.ClosedJaxpr | core.Jaxpr):
            return _outline(_read(value), depth)
        return tuple(map(described, value)) if isinstance(value, tuple) else value

    params = dict(operation.params)
    try:
        if operation.name == "custom_jvp_call" and not params["symbolic_zeros"]:
            params["jvp_jaxpr_fun"] = _rule(operation, depth)
        key = (operation.primitive, *((name, described(params[name])) for name in sorted(params)))
    except _Opaque:
        return operation
    try:
        hash(key)
    except TypeError:
        return operation
    return key


def _rule(operation: Operation, depth: int) -> Hashable:
    """What a custom rule computes, its closure included. It may call itself, hence the depth."""
    rule = operation.params["jvp_jaxpr_fun"]
    if not depth:
        return rule.debug_info.func_src_info
    count = len(operation.bodies[0].inputs) - operation.params["num_consts"]
    try:
        jaxpr, constants, zeros = rule.call_wrapped(*[False] * count)
    except REFUSALS as error:  # harmless here: the solve may never need this derivative
        raise _Opaque from error
    return _outline(_read(jaxpr), depth - 1), tuple(map(_contents, constants)), tuple(zeros)


def _outline(program: Program, depth: int) -> Hashable:
    numbers: dict[Variable, int] = {}

    def numbered(variables: Iterable[Variable]) -> Hashable:
        return tuple((numbers.setdefault(v, len(numbers)), v.shape, v.dtype) for v in variables)

    start = numbered(program.inputs), numbered(program.constants)
    steps = [
        (_structure(op, depth), numbered(ins), numbered(outs)) for op, ins, outs in program.steps
    ]
    return *start, *map(_contents, program.constants.values()), *steps, numbered(program.outputs)


def _contents(constant: object) -> Hashable:
    try:
        array = np.asarray(constant)
    except TypeError as error:  # a random key, or a traced value that a rule closes over
        raise _Opaque from error
    if array.dtype.hasobject:  # its bytes are only an address
        raise _Opaque
    return array.shape, array.dtype, array.tobytes()


def _hashable(value: object) -> Hashable:
    try:
        hash(value)
    except TypeError:
        return id(value)  # safe, because the operation keeps the value alive
    return value
