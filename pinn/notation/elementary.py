"""Functions of JAX, rewritten in the operations that a formula has on every version.

JAX keeps moving functions into primitives of their own, or behind guards against overflow, which
look like jumps. A name alone is not trusted: each rewriting is tried against what it replaces.
"""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from .jaxprs import Operation, Program, trace

LOG_TWO = math.log(2)
TRIALS = 16

Types = tuple[jax.ShapeDtypeStruct, ...]


def _horner(x: jax.Array, *rising: jax.Array) -> jax.Array:
    return functools.reduce(lambda total, coefficient: total * x + coefficient, reversed(rising))


def _polar(x: jax.Array, y: jax.Array) -> tuple[jax.Array, ...]:
    """The derivatives of `hypot` and `arctan2` use the direction too."""
    radius = jnp.sqrt(x * x + y * y)
    return radius, x / radius, y / radius


def _cofactors(rows: jax.Array) -> jax.Array:
    if rows.shape == (2, 2):
        return rows[::-1, ::-1] * np.array([[1, -1], [-1, 1]], np.int8)
    if rows.shape != (3, 3):
        raise ValueError("it is no tensor of the plane or of space")
    a, b = (jnp.roll(rows, -k, axis=0) for k in (1, 2))
    return jnp.roll(a * jnp.roll(b, -1, axis=1) - jnp.roll(a, -1, axis=1) * b, -1, axis=1)


def _determinant(rows: jax.Array) -> jax.Array:
    return _cofactors(rows)[0] @ rows[0]


# Rewritten in any expression: XLA's threads can deadlock on several batched calls of LAPACK.
ALGEBRA: dict[str, Callable[..., jax.Array]] = {
    "det": _determinant,
    "inv": lambda rows: _cofactors(rows).T / _determinant(rows),
    "solve": lambda rows, side: _cofactors(rows).T @ side / _determinant(rows),
}

# By the name of JAX's primitive or function.
REWRITINGS: dict[str, Callable[..., jax.Array | tuple[jax.Array, ...]]] = {
    **ALGEBRA,
    "log2": lambda x: jnp.log(x) / LOG_TWO,
    "log2p1": lambda x: jnp.log1p(x) / LOG_TWO,
    "exp2m1": lambda x: jnp.expm1(x * LOG_TWO),
    "exp_neg_sq": lambda x: jnp.exp(-jnp.square(x)),
    "one_minus_square": lambda x: (1 + x) * (1 - x),
    "sinpi": lambda x: jnp.sin(math.pi * x),
    "cospi": lambda x: jnp.cos(math.pi * x),
    "tanpi": lambda x: jnp.tan(math.pi * x),
    "asinpi": lambda x: jnp.arcsin(x) / math.pi,
    "acospi": lambda x: jnp.arccos(x) / math.pi,
    "atanpi": lambda x: jnp.arctan(x) / math.pi,
    **dict.fromkeys(("fma", "fmuladd"), lambda x, y, z: x * y + z),
    "polynomial": _horner,
    "polyval": lambda falling, x: _horner(x, *reversed(jnp.unstack(falling))),
    "hypot": _polar,
    "soft_sign": lambda x: x / (jnp.abs(x) + 1),
    "squareplus": lambda x, b=4: (x + jnp.sqrt(jnp.square(x) + b)) / 2,
}


def rewritten(operation: Operation, inputs: Sequence[jax.ShapeDtypeStruct]) -> Program | None:
    """None if no rewriting is known, or if it computes something else."""
    return _tried(operation, tuple(inputs)) if operation.name_in_jax in REWRITINGS else None


@functools.lru_cache(256)
def _tried(operation: Operation, inputs: Types) -> Program | None:
    rewriting, outputs = REWRITINGS[operation.name_in_jax], trace(operation, *inputs).outputs

    def fitted(*operands: jax.Array) -> list[jax.Array]:
        results = jax.tree.leaves(rewriting(*operands))[: len(outputs)]
        pairs = zip(results, outputs, strict=True)
        return [jnp.broadcast_to(result, out.shape).astype(out.dtype) for result, out in pairs]

    if not all(jnp.issubdtype(out.dtype, jnp.inexact) for out in outputs):
        return None
    try:
        program = trace(fitted, *inputs)
    except (TypeError, ValueError):  # JAX keeps a function's name for its derivatives and maps
        return None
    random = np.random.default_rng(0)
    trials = [random.uniform(-2, 2, (TRIALS, *each.shape)).astype(each.dtype) for each in inputs]
    both = jax.jit(jax.vmap(lambda *operands: (fitted(*operands), operation(*operands))))
    with jax.ensure_compile_time_eval(), jax.debug_nans(False), jax.debug_infs(False):
        agree = all(map(_agree, *both(*trials)))
    return program if agree else None


def _agree(ours: jax.Array, theirs: jax.Array) -> bool:
    tolerance = float(jnp.finfo(theirs.dtype).eps) ** 0.5
    return np.allclose(ours, theirs, tolerance, tolerance, equal_nan=True)
