"""Bounds of an expression over a box of points, by interval arithmetic (Moore, 1966).

They are wider than the true range where a coordinate enters twice, by an amount that shrinks with
the box. Rounding is not directed. A library function with no rule here, such as a Bessel function,
has no narrow feature of its own, and is sampled between its arguments' bounds. A callback or a
user's `while_loop` may compute anything, so its result is unbounded.
"""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .expression import Coordinate, Expression
from .graph import MOVES
from .jaxprs import Operation, Program, trace

# These are monotone in all their arguments at once, so their ends give their bounds.
MONOTONE = {
    *MOVES,
    *("add", "add_any", "neg", "max", "min", "clamp", "and", "or", "not", "pad", "stop_gradient"),
    *("cumsum", "reduce_sum", "reduce_max", "reduce_min", "reduce_and", "reduce_or"),
    *("exp", "exp2", "expm1", "cbrt", "tanh", "logistic", "erf", "erfc", "atan", "sinh", "asinh"),
    *("floor", "ceil", "round", "sign", "real", "imag", "conj", "complex"),
}
# The same, within these domains.
DOMAINS = {
    **dict.fromkeys(("log", "sqrt", "rsqrt"), (0, np.inf)),
    **dict.fromkeys(("asin", "acos", "atanh", "erf_inv"), (-1, 1)),
    "log1p": (-1, np.inf),
    "acosh": (1, np.inf),
}


class Interval(NamedTuple):
    """Of complex numbers, each part is bounded apart. What has no width stays a plain array."""

    low: Any
    high: Any


def enclose(
    expression: Expression, lower: jax.Array, upper: jax.Array, parameters: Mapping[str, Any]
) -> list[Interval]:
    """For each output of an expression that reads no field and no tag."""
    values: list[Any] = []
    results: dict[tuple[Operation, tuple[int, ...]], list[Any]] = {}
    for node in expression.nodes:
        source, inputs, *_, result = node
        if isinstance(source, Coordinate):
            values.append(Interval(lower[source.axis], upper[source.axis]))
        elif not isinstance(source, Operation):
            values.append(expression.fixed(node, parameters))
        else:
            if (source, inputs) not in results:
                results[source, inputs] = _apply(source, [values[i] for i in inputs])
            values.append(results[source, inputs][result])
    return [_interval(values[i]) for i in expression.outputs]


def _apply(operation: Operation, inputs: Sequence[Any]) -> list[Any]:
    if not any(isinstance(each, Interval) for each in inputs):
        return operation(*inputs)
    name, ends = operation.name, list(map(_interval, inputs))
    if name == "mul" and inputs[0] is inputs[1]:
        return _through(jnp.square, ends[:1])
    if any(jnp.iscomplexobj(each.low) for each in ends):
        if name in BY_PARTS:
            return _through(functools.partial(BY_PARTS[name], **_power(operation)), inputs)
    elif name in RULES and not (name in ("eq", "ne") and inputs[0] is inputs[1]):
        return [RULES[name](operation, *ends)]
    if name == "select_n":
        return [_select(*ends)]
    if name in ("gather", "dynamic_slice") and not isinstance(inputs[0], Interval):
        return [_lookup(operation, inputs[0], inputs[1:])]
    if name in ("jit", "custom_jvp_call", "custom_vjp_call") and not _is_sampled(operation):
        return _run(operation.bodies[0], inputs)
    if name == "cond":
        cases = zip(*(_run(body, inputs[1:]) for body in operation.bodies), strict=True)
        return [_select(ends[0], *map(_interval, each)) for each in cases]
    # A loop with whole numbers alone, as in `searchsorted`, is taken to be monotone.
    if name == "scan" and any(out.dtype.kind == "f" for out in operation.bodies[0].outputs):
        return _scan(operation, inputs)
    if name in DOMAINS and not jnp.iscomplexobj(ends[0].low):
        ends = [Interval(*(jnp.clip(end, *DOMAINS[name]) for end in ends[0]))]
    trials = [operation(*own) for own in zip(*ends, strict=True)]
    if operation.is_opaque:
        return [_everything(each) for each in trials[0]]
    if name not in MONOTONE and name not in DOMAINS and name != "scan":
        trials += [operation(*(_between(own, share) for own in ends)) for share in (0.3, 0.6)]
    return [_hull(*each) for each in zip(*trials, strict=True)]


def _is_sampled(call: Operation) -> bool:
    """For JAX's own functions, whose guards and loops would spoil the bounds."""
    inner = (step.operation for body in call.bodies for step in body.steps)
    loops = (each.name == "while" or _is_sampled(each) for each in inner)
    return call.name_in_jax == "sinc" or any(loops)


def _run(program: Program, inputs: Sequence[Any]) -> list[Any]:
    known = dict(zip(program.inputs, inputs, strict=True)) | dict(program.constants)
    for operation, variables, outputs in program.steps:
        results = _apply(operation, [known[variable] for variable in variables])
        known.update(zip(outputs, results, strict=True))
    return [known[variable] for variable in program.outputs]


def _through(function: Callable[..., Any], inputs: Sequence[Any]) -> list[Any]:
    return _run(trace(function, *(_interval(each).low for each in inputs)), inputs)


def _scan(operation: Operation, inputs: Sequence[Any]) -> list[Any]:
    def unrolled(*arrays: jax.Array) -> list[jax.Array]:
        return operation(*arrays)

    body, length, reverse = operation.bodies[0], *map(operation.params.get, ("length", "reverse"))
    outputs = jax.eval_shape(unrolled, *(_interval(each).low for each in inputs))
    # What is stacked, in or out, has one more axis than the body's own.
    stacked = sum(o.ndim > len(own.shape) for o, own in zip(outputs, body.outputs, strict=True))
    pairs = zip(inputs, body.inputs, strict=True)
    end = sum(jnp.ndim(_interval(each).low) == len(own.shape) for each, own in pairs)
    start = end - (len(outputs) - stacked)

    def step(carry: list[Interval], entries: Sequence[Any]) -> tuple[list[Interval], list[Any]]:
        found = _run(body, [*inputs[:start], *carry, *entries])
        return list(map(_interval, found[: len(carry)])), found[len(carry) :]

    first = list(map(_interval, inputs[start:end]))
    return operator.add(*lax.scan(step, first, inputs[end:], length, bool(reverse)))


def _lookup(operation: Operation, table: Any, indices: Sequence[Any]) -> Interval:
    """Between two entries, a table rises and falls by no more than the sum of its steps."""
    first, last = zip(*map(_interval, indices), strict=True)
    if operation.name == "gather":
        axes = operation.params["dimension_numbers"].start_index_map
    else:
        axes = tuple(a for a, index in enumerate(indices) if isinstance(index, Interval))
    (start,), (end,) = operation(table, *first), operation(table, *last)
    if table.dtype.kind != "f":
        return _hull(start, end)
    xp = np if isinstance(table, np.ndarray) else jnp

    def reach(sign: int) -> jax.Array:
        sums = xp.zeros_like(table)
        for axis in axes:
            steps = sign * xp.diff(table, axis=axis, prepend=table.take(np.zeros(1, int), axis))
            others = tuple(a for a in axes if a != axis)
            sums = sums + steps.clip(0).max(axis=others, keepdims=True).cumsum(axis)
        return jnp.abs(operation(sums, *last)[0] - operation(sums, *first)[0])

    return Interval((start - reach(-1)).clip(table.min()), (start + reach(1)).clip(max=table.max()))


def _interval(value: Any) -> Interval:
    return value if isinstance(value, Interval) else Interval(value, value)


def _hull(*values: Any) -> Interval:
    """What is not a number is left out."""
    if jnp.iscomplexobj(values[0]):
        real, imag = (_hull(*map(part, values)) for part in (jnp.real, jnp.imag))
        return Interval(*map(lax.complex, real, imag))
    return Interval(*(functools.reduce(pick, values) for pick in (jnp.fmin, jnp.fmax)))


def _between(ends: Interval, share: float) -> Any:
    is_real = jnp.issubdtype(jnp.result_type(ends.low), jnp.inexact)
    return ends.low + share * (ends.high - ends.low) if is_real else ends.low


def _everything(like: jax.Array) -> Interval:
    if not jnp.issubdtype(like.dtype, jnp.floating):
        return Interval(like, like)
    return Interval(jnp.full_like(like, -np.inf), jnp.full_like(like, np.inf))


def _unless(is_wild: jax.Array, tame: Interval, low: float, high: float) -> Interval:
    return Interval(jnp.where(is_wild, low, tame.low), jnp.where(is_wild, high, tame.high))


def _corners(operation: Operation, a: Interval, b: Interval) -> Interval:
    return _hull(*(operation(x, y)[0] for x in _ends(a) for y in _ends(b)))


def _ends(a: Interval) -> Sequence[Any]:
    return a[:1] if a.low is a.high else a


def _holds(a: Interval, place: float, period: float | None = None) -> jax.Array:
    """Whether the place is strictly inside, or any that is whole periods from it."""
    turns = 0 if period is None else period * (jnp.floor((a.low - place) / period) + 1)
    return (a.low < place + turns) & (place + turns < a.high)


def _even(operation: Operation, a: Interval) -> Interval:
    nearest = jnp.clip(jnp.zeros_like(a.low), a.low, a.high)
    return _hull(*(operation(x)[0] for x in (*a, nearest)))


def _quotient(operation: Operation, a: Interval, b: Interval) -> Interval:
    if not jnp.issubdtype(jnp.result_type(b.low), jnp.floating) or b.low is b.high:
        return _corners(operation, a, b)
    b = Interval(b.low + 0.0, jnp.where(b.high == 0, -0.0, b.high))  # each zero has its own side
    return _unless(_holds(b, 0), _corners(operation, a, b), -np.inf, np.inf)


def _integer_power(operation: Operation, a: Interval) -> Interval:
    power, found = operation.params["y"], _even(operation, a)
    return _unless(_holds(a, 0), found, -np.inf, np.inf) if power < 0 and power % 2 else found


def _real_power(operation: Operation, a: Interval, b: Interval) -> Interval:
    nearest = jnp.clip(jnp.zeros_like(a.low), a.low, a.high)
    return _hull(*(operation(x, y)[0] for x in (*_ends(a), nearest) for y in _ends(b)))


def _wave(operation: Operation, a: Interval) -> Interval:
    crest = np.pi / 2 * (operation.name == "sin")
    low, high = _hull(*(operation(x)[0] for x in a))
    has_trough, has_crest = (_holds(a, at, 2 * np.pi) for at in (crest + np.pi, crest))
    return Interval(jnp.where(has_trough, -1, low), jnp.where(has_crest, 1, high))


def _tangent(operation: Operation, a: Interval) -> Interval:
    tame = _hull(*(operation(x)[0] for x in a))
    return _unless(_holds(a, np.pi / 2, np.pi), tame, -np.inf, np.inf)


def _angle(operation: Operation, y: Interval, x: Interval) -> Interval:
    return _unless(_holds(y, 0) & (x.low < 0), _corners(operation, y, x), -np.pi, np.pi)


def _remainder(operation: Operation, a: Interval, b: Interval) -> Interval:
    period = jnp.maximum(abs(b.low), abs(b.high))
    wraps = jnp.trunc(a.low / period) != jnp.trunc(a.high / period)
    return _unless(wraps, _corners(operation, a, b), -period * (a.low < 0), period * (a.high > 0))


def _opposed(operation: Operation, a: Interval, b: Interval) -> Interval:
    """For what is monotone in a − b."""
    return _hull(operation(a.low, b.high)[0], operation(a.high, b.low)[0])


def _equality(operation: Operation, a: Interval, b: Interval) -> Interval:
    """Real numbers that vary are equal almost nowhere."""
    is_surely = (a.low == b.high) & (a.high == b.low)
    is_real = jnp.issubdtype(jnp.result_type(a.low), jnp.floating)
    may_be = is_surely if is_real else (a.low <= b.high) & (b.low <= a.high)
    return Interval(is_surely, may_be) if operation.name == "eq" else Interval(~may_be, ~is_surely)


def _select(which: Interval, *cases: Interval) -> Interval:
    trials = [
        lax.select_n(jnp.clip(k, *which).astype(jnp.result_type(which.low)), *ends)
        for k in range(len(cases))
        for ends in zip(*cases, strict=True)
    ]
    return _hull(*trials)


def _product(operation: Operation, a: Interval, b: Interval) -> Interval:
    """Of matrices, by their middles and radii."""
    (p, dp), (q, dq) = (((high + low) / 2, (high - low) / 2) for low, high in (a, b))
    middle, radius = operation(p, q)[0], operation(abs(p) + dp, dq)[0] + operation(dp, abs(q))[0]
    return Interval(middle - radius, middle + radius)


def _power(operation: Operation) -> dict[str, int]:
    return {"y": operation.params["y"]} if operation.name == "integer_pow" else {}


def _complex_power(z: jax.Array, y: int) -> jax.Array:
    found = functools.reduce(operator.mul, [z] * abs(y), jnp.ones_like(z))
    return found if y >= 0 else 1 / found


RULES: dict[str, Callable[..., Interval]] = {
    **dict.fromkeys(("sub", "lt", "le", "gt", "ge", "lt_to", "le_to"), _opposed),
    **dict.fromkeys(("abs", "square", "cosh"), _even),
    **dict.fromkeys(("sin", "cos"), _wave),
    **dict.fromkeys(("eq", "ne"), _equality),
    "mul": _corners,
    "div": _quotient,
    "pow": _real_power,
    "integer_pow": _integer_power,
    "tan": _tangent,
    "atan2": _angle,
    "rem": _remainder,
    "dot_general": _product,
}
BY_PARTS: dict[str, Callable[..., jax.Array]] = {
    "sub": lambda a, b: a + -b,
    "mul": lambda a, b: lax.complex(
        a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real
    ),
    "div": lambda a, b: a * b.conj() * (1 / (b.real**2 + b.imag**2)),
    "abs": lambda z: jnp.sqrt(z.real**2 + z.imag**2),
    "exp": lambda z: jnp.exp(z.real) * lax.complex(jnp.cos(z.imag), jnp.sin(z.imag)),
    "square": lambda z: lax.complex(z.real**2 - z.imag**2, 2 * z.real * z.imag),
    "integer_pow": _complex_power,
}
