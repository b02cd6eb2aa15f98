"""How far a gradient can travel through a trace, read from its operations and not its numbers.

Each value carries a *flow*: for every source that it depends on, the best path from there.
Whatever is in doubt counts as open.
"""

import enum
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from ..core.errors import ProblemError
from .expression import Expression, Node, Parameter, Read
from .graph import NO_FORWARD_MODE
from .jaxprs import Operation, Program, Variable
from .store import CALLS

FORWARD = "<forward>"  # the source of all that is differentiated in forward mode

FLAT = {"round", "floor", "ceil", "sign", "stop_gradient", "bitcast_convert_type"}
FLAT_CALLS = {"floor_divide", "trunc", "argsort", "searchsorted", "digitize"}  # of jax.numpy
CALLBACKS = {"pure_callback", "io_callback"}
COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge", "is_finite"}

REFUSALS = {
    "while_loop": (
        "the gradient of {} passes through lax.while_loop, which JAX cannot differentiate in "
        "reverse mode. Use lax.scan, or lax.fori_loop with fixed bounds, or give the loop a "
        "derivative with jax.custom_jvp or lax.custom_root."
    ),
    "custom_vjp": NO_FORWARD_MODE,
}


class State(enum.IntEnum):
    """Where paths meet, the highest holds."""

    CUT = 0  # the gradient is zero
    OPEN = 1
    BROKEN = 2  # JAX cannot take the gradient


class Path(NamedTuple):
    state: State
    cause: str = ""


OPEN = Path(State.OPEN)
Flow = dict[str, Path]


def join(flows: Iterable[Flow]) -> Flow:
    joined: Flow = {}
    for flow in flows:
        for source, path in flow.items():
            joined[source] = max(path, joined.get(source, path))
    return joined


def into_output(program: Program, sources: Sequence[str]) -> Flow:
    """From the inputs of a network, which `sources` names, to its output."""
    return _unbroken(join(_through(program, [{source: OPEN} for source in sources])))


def into_result(expression: Expression, unknowns: Collection[str]) -> Flow:
    """From the fields and the unknowns, by name, to all the outputs."""
    flows: list[Flow] = []
    for source, inputs, _, dtype, result in expression.nodes:
        given = [flows[i] for i in inputs]
        match source:
            case Operation() if any(given):
                inner = _inside(source, given, [expression.nodes[i] for i in inputs])
                flows.append(inner[result] if inner else _plain(source, given, dtype))
            case Read(field):
                flows.append(join([*given, {field: OPEN, FORWARD: OPEN}]))
            case Parameter(name) if name in unknowns:
                flows.append({name: OPEN, FORWARD: OPEN})
            case _:
                flows.append({})
    return _unbroken(join(flows[i] for i in expression.outputs))


def _through(program: Program, inputs: Sequence[Flow]) -> list[Flow]:
    known = dict(zip(program.inputs, inputs, strict=True))
    for operation, variables, outputs in program.steps:
        if any(flows := [known.get(variable, {}) for variable in variables]):
            inner = _inside(operation, flows, variables)
            results = inner or [_plain(operation, flows, output.dtype) for output in outputs]
            known.update(zip(outputs, results, strict=True))
    return [known.get(variable, {}) for variable in program.outputs]


def _plain(operation: Operation, flows: list[Flow], dtype: np.dtype | None) -> Flow:
    """A result that depends on every operand. A custom rule is trusted, and never opened."""
    flow, name = join(flows), operation.name
    if name in CALLBACKS and any(path.state != State.CUT for path in flow.values()):
        raise ProblemError(
            f"it calls {name} on a value that must be differentiated, and a callback has no "
            "derivative. Write that part in jax.numpy, or give it one with jax.custom_jvp."
        )
    if name in CALLS and operation.params.get("name") in FLAT_CALLS:
        return _cut(flow, operation.params["name"])
    if dtype is not None and not jnp.issubdtype(dtype, jnp.inexact):
        if name == "convert_element_type":
            name = "a cast to bool" if dtype == jnp.bool_ else "an integer cast"
        return _cut(flow, "a comparison" if name in COMPARISONS else name)
    if name in FLAT and not (name == "sign" and dtype is not None and dtype.kind == "c"):
        return _cut(flow, name)
    if name == "custom_vjp_call":
        return _break(flow, "custom_vjp", [FORWARD])
    return flow


def _inside(
    operation: Operation, flows: list[Flow], inputs: Sequence[Node | Variable]
) -> list[Flow] | None:
    """The results of an operation whose sub-programs can be followed."""
    if operation.name in CALLS and operation.params.get("name") not in FLAT_CALLS:
        return _through(operation.bodies[0], flows)
    if operation.name == "cond":
        branches = [_through(body, flows[1:]) for body in operation.bodies]
        return [join([flows[0], *cases]) for cases in zip(*branches, strict=True)]
    if operation.name == "scan":
        return _scan(operation.bodies[0], flows, inputs)
    if operation.name == "while":
        return _while(operation.bodies, flows)
    return None


def _scan(body: Program, flows: list[Flow], inputs: Sequence[Node | Variable]) -> list[Flow]:
    """The operands are constants, carries, then the sequences, which lose an axis inside."""
    end = sum(outer.shape == inner.shape for outer, inner in zip(inputs, body.inputs, strict=True))

    def can_carry(count: int) -> bool:
        pairs = zip(body.inputs[end - count : end], body.outputs, strict=False)
        return all((a.shape, a.dtype) == (b.shape, b.dtype) for a, b in pairs)

    # JAX's versions count the carries in different ways, so allow each count that the types do.
    counts = filter(can_carry, range(min(end, len(body.outputs)) + 1))
    results = [_repeat(body, flows, range(end - count, end)) for count in counts]
    return [join(cases) for cases in zip(*results, strict=True)]


def _while(bodies: list[Program], flows: list[Flow]) -> list[Flow]:
    """The operands are the test's constants, the body's, then the carries."""
    body = max(bodies, key=lambda each: [v.dtype for v in each.outputs] != [jnp.dtype(bool)])
    own, count = flows[len(flows) - len(body.inputs) :], len(body.outputs)
    results = _repeat(body, own, range(len(own) - count, len(own)))
    test = _cut(join(flows), "a comparison")
    return [
        _break(flow := join([start, result, test]), "while_loop", flow.keys() - {FORWARD})
        for start, result in zip(own[len(own) - count :], results, strict=True)
    ]


def _repeat(body: Program, inputs: list[Flow], carries: range) -> list[Flow]:
    """Feed the first results back into the carries until nothing changes."""
    inputs = list(inputs)
    while True:
        results, before = _through(body, inputs), list(inputs)
        for i, result in zip(carries, results, strict=False):
            inputs[i] = join([inputs[i], result])
        if inputs == before:
            return results


def _cut(flow: Flow, cause: str) -> Flow:
    cut = Path(State.CUT, cause)
    return {source: path if path.state == State.CUT else cut for source, path in flow.items()}


def _break(flow: Flow, cause: str, sources: Iterable[str]) -> Flow:
    return flow | {
        source: Path(State.BROKEN, cause) for source in sources if flow.get(source) == OPEN
    }


def _unbroken(flow: Flow) -> Flow:
    for cause, message in REFUSALS.items():
        if sources := [source for source in flow if flow[source] == Path(State.BROKEN, cause)]:
            raise ProblemError(
                message.format(", ".join(sources[:4]) + ", ..." * (len(sources) > 4))
            )
    return flow
