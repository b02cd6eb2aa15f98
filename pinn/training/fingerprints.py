"""Digests of what decides the course of a solve. They are the same in every process."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..notation.jaxprs import Operation, Program, trace
from ..output.files import domains
from ..output.files.codec import Writer
from ..results.goals import Target
from ..spaces.given import Given
from ..system.setup import Setup
from ..system.state import State
from .optimizers import Stage
from .optimizers.gradient import Gradient

TRIALS = 64  # points of a region
LOCAL, MARCHED, SHOCKS = "local", "marched", "shocks"  # in place of the digest of a network


def fingerprint(
    state: State, stages: Sequence[Stage], start: Any, **settings: Any
) -> dict[str, str]:
    """By the name that a message gives each."""
    setup, skeleton = state.setup, state.evaluator.skeleton
    arrays, point = skeleton.split(state.vector), np.zeros(len(setup.problem.inputs), setup.dtype)
    given = jax.tree.leaves([s.source if isinstance(s, Given) else s for s in setup.spaces])
    parts = {
        "dtype": setup.dtype,
        "problem": list(_problem(setup)),
        "start": jax.tree.leaves(start),
        "network": [
            given,
            trace(lambda s, a, x: s.join(a)(x), skeleton, arrays, point),
        ],
        "optimizer": [(_optimizer(stage.optimizer, arrays), stage.steps) for stage in stages],
        "sampler": [stage.sampler for stage in stages],
    }
    return {name: _digest(part) for name, part in (parts | settings).items()}


def settings(tol: float | None, seed: int, targets: Mapping[str, Target]) -> dict[str, Any]:
    """Those that a checkpoint must have been made with."""
    goals = [(name, own.group.expression.nodes, own.fixed) for name, own in targets.items()]
    return {"tol": tol, "seed": seed, "goals": goals}


def local_fingerprint(kind: str, setup: Setup, start: Any, **settings: Any) -> dict[str, str]:
    parts = {"problem": list(_problem(setup)), "start": jax.tree.leaves(start)} | settings
    return {name: _digest(part) for name, part in parts.items()} | {"network": kind}


def _problem(setup: Setup) -> Iterator[Any]:
    problem, writer = setup.problem, Writer(domains.FORMS)
    yield writer((problem.domain.swept({}), *(field.where for field in problem.fields)))
    yield writer.blocks, problem.values, problem.ranges
    yield setup.structure.formulas
    yield [(f.labels, problem.axes[f.name], f.bounds, f.scale) for f in problem.fields]
    yield [(name, unknown.bounds) for name, unknown in problem.unknowns.items()]
    yield [(name, term.weight) for name, term in problem.terms.items()], setup.data_fit.stated
    for group in (*setup.system.groups, *setup.system.guesses):
        yield group.kind, group.rows, group.expression.nodes, group.expression.outputs
        # In single precision, since another machine may round the points differently.
        points, tags = group.region.spread(group.region.count or TRIALS, len(problem.inputs))
        yield (points, tags) if group.region.count else points.astype(np.float32)


def _optimizer(optimizer: Any, arrays: list[np.ndarray]) -> Any:
    """Optax keeps its settings in closures, so they show only in what it computes."""
    if not isinstance(optimizer, Gradient):
        return optimizer
    import optax

    transformation = optax.with_extra_args_support(optimizer.transformation)

    def loss(arrays: list[jax.Array]) -> jax.Array:
        return jnp.stack([(array**2).sum() for array in arrays]).sum()

    def step(arrays: list[jax.Array]) -> Any:
        extras = {"value": loss(arrays), "grad": arrays, "value_fn": loss}
        return transformation.update(arrays, transformation.init(arrays), arrays, **extras)

    return trace(step, arrays)


def _digest(value: Any) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(piece if isinstance(piece, bytes) else piece.encode())
        digest.update(b",")
    return digest.hexdigest()


def _pieces(value: Any) -> Iterator[str | bytes]:
    """Of anything that is not listed here only the type counts: its text may hold an address."""
    inner: Any = ()
    if isinstance(value, bytes):
        yield value
    elif isinstance(value, np.ndarray | jax.Array | np.generic):
        is_key = jnp.issubdtype(value.dtype, jax.dtypes.prng_key)
        yield f"{value.dtype}{value.shape}"
        yield np.asarray(jax.random.key_data(jnp.asarray(value)) if is_key else value).tobytes()
    elif isinstance(value, str | int | float | complex | np.dtype | None):
        yield repr(value)
    elif isinstance(value, Operation):
        inner = value.name, sorted(value.params.items()), value.bodies
    elif isinstance(value, Program):
        inner = _outline(value)
    elif isinstance(value, dict | list | tuple):
        yield f"{len(value)} of"
        inner = value.items() if isinstance(value, dict) else value
    else:
        yield type(value).__name__
        if dataclasses.is_dataclass(value) and type(value).__module__.startswith("pinn."):
            inner = [getattr(value, field.name) for field in dataclasses.fields(value)]
    for each in inner:
        yield from _pieces(each)


def _outline(program: Program) -> Iterator[Any]:
    numbers: dict[Any, int] = {}

    def numbered(variables: Any) -> list[Any]:
        return [(numbers.setdefault(v, len(numbers)), v.shape) for v in variables]

    yield numbered(program.inputs), numbered(program.constants), list(program.constants.values())
    for operation, inputs, outputs in program.steps:
        yield operation, numbered(inputs), numbered(outputs)
    yield numbered(program.outputs)
