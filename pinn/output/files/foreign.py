"""Users' own modules. A file holds their arrays and some of their results, but not their code.

On loading, the arrays are put into a module that the user supplies, which must then give the same
results. That tests everything that is not an array, the activation included.
"""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ...core.errors import ProblemError, brief
from ...core.precision import cast, precision
from ...spaces.wrappers import Frozen, Physical, is_module
from .codec import Stored

TRIALS = 16  # inputs, of each magnitude
MAGNITUDES = (1e-6, 1e-3, 1.0, 1e3, 1e6)  # for a law, whose arguments have the problem's units
LONGEST = 8  # of the vectors that a law is tried on
AGREEMENT = 1e-8  # relative; far above what another machine's rounding does


def stored(module: Any, role: str, inputs: Sequence[np.ndarray] | None = None) -> Stored:
    """`inputs` has trial values of each argument along a first axis; else they are guessed."""
    outputs = None
    for guess in _guesses(module) if inputs is None else [inputs]:
        try:
            outputs, inputs = _steady_results(module, guess), guess
            break
        except Exception:  # it takes other arguments
            continue
    parts = {
        "name": brief(module),
        "role": role,
        "arrays": tuple(jax.random.key_data(a) if _is_key(a) else a for a in _arrays(module)),
        "functions": _functions(module),
        "inputs": None if outputs is None else tuple(inputs or ()),
        "outputs": outputs,
    }
    return Stored("foreign", parts)


class Likeness:
    """Finds each foreign module of a file among those that were passed as `like`."""

    def __init__(self, like: Any) -> None:
        self.named = dict(like) if isinstance(like, Mapping) else {}
        if isinstance(like, Mapping) or like is None:
            like = list(self.named.values())
        self._offers = like if type(like) in (list, tuple) else [like]
        if not all(map(callable, self._offers)):
            raise ProblemError(
                "like must be a module or a factory, or a list or a dict of them, as they were "
                f"given to solve, not {like!r:.60}."
            )

    def __call__(self, name: str, role: str, **record: Any) -> Any:
        subject = f"{role!s:.80} is a module of your own ({name!s:.80})"
        if not self._offers:
            raise Unmatched(
                f"{subject}, whose code the file does not hold. Build one with any weights, and "
                "pass it as pinn.load(path, like=module), or use pinn show --like FILE.py."
            )
        faults = []
        for offer in self._offers:
            try:
                return _restored(_module(offer, record["inputs"], record["outputs"]), **record)
            except Unmatched as fault:
                faults.append(f"{brief(offer)} {fault}")
        raise Unmatched(f"{subject}, and like= does not match it: {'; '.join(faults)}.")


class Unmatched(Exception):
    pass


def _module(offer: Any, inputs: Any, outputs: Any) -> Any:
    """What a factory makes, less our wrappers, which the file holds itself."""
    if type(offer) in (Physical, Frozen):
        return _module(offer.network, inputs, outputs)
    if is_module(offer) or outputs is None:
        return offer
    try:
        made = offer(inputs[0][0].size, outputs[0].size, jax.random.key(0))
    except Exception as error:
        raise Unmatched(f"is no module, and fails as a factory ({error})") from error
    return _module(made, inputs, outputs) if is_module(made) else offer


def _restored(
    module: Any, arrays: Sequence[np.ndarray], functions: Any, inputs: Any, outputs: Any
) -> Any:
    leaves = [(p, leaf) for p, leaf in jax.tree.leaves_with_path(module) if eqx.is_array(leaf)]
    if len(leaves) != len(arrays):
        raise Unmatched(f"has {len(leaves)} arrays, not {len(arrays)}")
    remaining = iter([_fitted(*pair, array) for pair, array in zip(leaves, arrays, strict=True)])
    module = jax.tree.map(lambda leaf: next(remaining) if eqx.is_array(leaf) else leaf, module)
    if outputs is None:
        if _functions(module) != functions:
            raise Unmatched(f"holds the functions {_functions(module)}, not {functions}")
        return module
    try:
        found = _results(module, [inputs])[0]
    except Exception as error:
        raise Unmatched(f"fails on the saved trial inputs ({error})") from error
    if found.shape != outputs.shape or not (_agree(found, outputs) | np.isnan(outputs)).all():
        raise Unmatched(
            "computes something else from the same weights. Check its activations and settings"
        )
    return module


def _fitted(path: Any, leaf: Any, array: Any) -> Any:
    own = jax.random.key_data(leaf) if _is_key(leaf) else leaf
    kind = "f" if jnp.issubdtype(own.dtype, jnp.floating) else own.dtype.kind  # bfloat16 too
    if (own.shape, kind) != (array.shape, array.dtype.kind):
        raise Unmatched(
            f"has {own.dtype}{list(own.shape)} at {jax.tree_util.keystr(path)}, not "
            f"{array.dtype}{list(array.shape)}"
        )
    if _is_key(leaf):
        return jax.random.wrap_key_data(array, impl=jax.random.key_impl(leaf))
    with jax.enable_x64(True):
        return jax.device_put(array) if isinstance(leaf, jax.Array) else array


def _guesses(law: Any) -> Iterator[list[np.ndarray]]:
    """Trial arguments: as many scalars as it takes, or one vector."""
    try:
        parameters = inspect.signature(law).parameters.values()
    except ValueError:
        return
    count = max(1, sum(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters))
    random, sizes = np.random.default_rng(0), np.repeat(MAGNITUDES, TRIALS)
    yield [sizes * random.uniform(-1, 2, len(sizes)) for _ in range(count)]
    for length in range(1, LONGEST + 1):
        yield [sizes[:, None] * random.uniform(-1, 2, (len(sizes), length)) for _ in range(count)]


def _steady_results(module: Any, inputs: Sequence[np.ndarray]) -> np.ndarray:
    """NaN where rounding alone could change a result."""
    results, nudged = _results(module, [inputs, [x * (1 + 1e-4 * AGREEMENT) for x in inputs]])
    steady = _agree(nudged, results, AGREEMENT / 10)
    if not steady.any():
        raise ValueError("no result can be compared")
    return np.where(steady, results, np.nan)


def _results(module: Any, batches: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """For each batch of inputs, [trial, output] in double precision."""
    with precision("float64"):
        module = cast(module, "float64")
        return [np.asarray(_applied(module, *inputs)) for inputs in batches]


@eqx.filter_jit
def _applied(module: Any, *inputs: Any) -> jax.Array:
    def flat(*arguments: jax.Array) -> jax.Array:
        return jnp.concatenate([jnp.ravel(part) for part in jax.tree.leaves(module(*arguments))])

    return jax.vmap(flat)(*inputs)


def _agree(found: np.ndarray, expected: np.ndarray, tolerance: float = AGREEMENT) -> np.ndarray:
    """Beside the largest result of the same trial."""
    size = np.abs(np.where(np.isfinite(expected), expected, 0)).max(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        return np.abs(found - expected) <= tolerance * size


def _arrays(module: Any) -> list[Any]:
    return [leaf for leaf in jax.tree.leaves(module) if eqx.is_array(leaf)]


def _functions(module: Any) -> tuple[str, ...]:
    return tuple(brief(leaf) for leaf in jax.tree.leaves(module) if callable(leaf))


def _is_key(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jax.dtypes.prng_key)
