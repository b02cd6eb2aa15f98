"""Optax's optimisers differ in what they take and in where they keep their answer.

Here they are brought to one convention: `update(slopes, state, arrays, value=, grad=, value_fn=)`
on a list of arrays, and `answer` for the weights to evaluate. A wrapper such as `chain` or `masked`
hides an optimiser's functions but not its state, so each is known by the type of its state.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp

from ...core.errors import ProblemError

if TYPE_CHECKING:
    import optax  # slow to import, so that waits for its first use

Arrays = list[jax.Array]

NO_SCALARS = "It cannot train a single number, such as an Unknown. Use optax.{} instead."
# What to change when an optimiser with this state fails.
ADVICE = {
    "LookaheadState": (
        "optax.lookahead moves two sets of weights, which no wrapper around it can follow, and it "
        "gives the optimiser inside it only the gradient. Put it outermost, around one that needs "
        "no more, as in optax.lookahead(optax.chain(..., optax.adam(1e-3)), 5, 0.5)."
    ),
    "SAMState": (
        "optax.contrib.sam gives the optimisers inside it and beside it only the gradient. Use "
        "ones that need no more, such as optax.adam(1e-3)."
    ),
    "ScaleBySM3State": NO_SCALARS.format("adagrad"),
    "ScaleByDistanceOverGradientsState": NO_SCALARS.format("contrib.dog"),
}
GENERAL_ADVICE = (
    "It is given the weights as a list of arrays, and the keywords value, grad and value_fn. Make "
    "masks and labels functions of that list, and mask no optimiser that evaluates the loss "
    "itself. Or train with pinn.loss, in a loop of your own."
)


class _Paired(NamedTuple):
    """The state of a lookahead. Its fast weights are those that the gradient is taken at."""

    slow: Arrays
    inner: "optax.OptState"


@functools.lru_cache(256)  # the same object finds its compiled code again
def conventional(given: "optax.GradientTransformation") -> "optax.GradientTransformationExtraArgs":
    import optax

    given = optax.with_extra_args_support(given)
    return optax.GradientTransformationExtraArgs(
        functools.partial(_init, given), functools.partial(_update, given)
    )


def check(transformation: "optax.GradientTransformationExtraArgs") -> None:
    """Refuse a conventional transformation that would fail whatever the network."""
    arrays = [jax.ShapeDtypeStruct((2, 2), float)]

    def step(arrays: Arrays, state: "optax.OptState") -> object:
        extras = {"value": arrays[0].sum(), "grad": arrays, "value_fn": lambda a: a[0].sum()}
        return transformation.update(arrays, state, arrays, **extras)

    try:
        state = jax.eval_shape(transformation.init, arrays)
    except ProblemError:
        return  # its masks may fit only the network's own arrays
    if _kinds(state) & {"LookaheadState", "SAMState", "DifferentiallyPrivateAggregateState"}:
        jax.eval_shape(step, arrays, state)


@functools.partial(jax.jit, static_argnums=0)
def _answer(init: "optax.TransformInitFn", state: "optax.OptState", arrays: Arrays) -> Arrays:
    import optax

    def spread(number: int, field: str, kept: "optax.Params") -> tuple[Arrays, Arrays]:
        """A state's own weights laid out as the arrays are, and which entries it has.

        Wrappers select and flatten weights. The state begins as a copy of what it is given, so the
        transpose of `init` undoes them all.
        """
        back = jax.vjp(lambda a: getattr(list(_records(init(a)))[number], field), arrays)[1]
        return back(kept)[0], back(jax.tree.map(jnp.ones_like, kept))[0]

    for number, record in enumerate(_records(state)):
        if isinstance(record, _Paired):
            arrays = record.slow
        elif isinstance(record, optax.contrib.ScheduleFreeState):
            z, has = spread(number, "z", record.z)
            found = optax.contrib.schedule_free_eval_params(record._replace(z=z), arrays)
            arrays = jax.tree.map(jnp.where, has, found, arrays)
        elif isinstance(record, optax.contrib.SAMState) and record.cache is not None:
            # Between its real steps, it has moved the weights uphill.
            found, has = spread(number, "cache", record.cache)
            has = [entries * (record.steps_since_sync > 0) for entries in has]
            arrays = jax.tree.map(jnp.where, has, found, arrays)
    return arrays


def answer(
    transformation: "optax.GradientTransformation", state: "optax.OptState", arrays: Arrays
) -> Arrays:
    """The weights to evaluate, given those that the gradient is taken at."""
    if _kinds(state) & {"_Paired", "ScheduleFreeState", "SAMState"}:
        return _answer(transformation.init, state, arrays)
    return arrays


def shortened(old: "optax.OptState", new: "optax.OptState", length: jax.Array) -> "optax.OptState":
    """The state after a fraction of an update. A schedule-free one holds weights that move too."""
    import optax

    def is_free(node: object) -> bool:
        return isinstance(node, optax.contrib.ScheduleFreeState)

    def back(a: jax.Array, b: jax.Array) -> jax.Array:
        return (b - (1 - length) * (b - a)).astype(b.dtype)

    def one(old: "optax.OptState", new: "optax.OptState") -> "optax.OptState":
        return new._replace(z=jax.tree.map(back, old.z, new.z)) if is_free(new) else new

    return jax.tree.map(one, old, new, is_leaf=is_free)


def _init(given: "optax.GradientTransformationExtraArgs", arrays: Arrays) -> "optax.OptState":
    import optax

    # Pairs are tried first, since a lookahead logs a warning if it is given anything else.
    with contextlib.suppress(Exception):
        pair = optax.LookaheadParams.init_synced(arrays)
        if "LookaheadState" in _kinds(jax.eval_shape(given.init, pair)):
            return _Paired(arrays, given.init(pair))
    with _advised(set()):
        return given.init(arrays)


def _update(
    given: "optax.GradientTransformationExtraArgs",
    slopes: Arrays,
    state: "optax.OptState",
    arrays: Arrays,
    *,
    value: jax.Array,
    grad: Arrays,
    value_fn: Callable[[Arrays], jax.Array],
) -> tuple[Arrays, "optax.OptState"]:
    import optax

    kinds = _kinds(state)
    if "DifferentiallyPrivateAggregateState" in kinds:
        raise ProblemError(
            "optimizer: dpsgd and differentially_private_aggregate need the gradient of each "
            "example apart, and a solve has only their sum. For clipped, noisy steps without the "
            "privacy, use optax.chain(optax.clip_by_global_norm(1), optax.noisy_sgd(1e-3, key=0))."
        )
    extras: dict[str, object] = {"value": value, "grad": grad, "value_fn": value_fn}
    if kinds & {"SophiaState", "HutchinsonState"}:
        extras["obj_fn"] = value_fn
    if "SAMState" in kinds:  # which refuses every other keyword
        extras = {"grad_fn": lambda arrays, _: jax.grad(value_fn)(arrays)}
    with _advised(kinds):
        if isinstance(state, _Paired):
            pair = optax.LookaheadParams(arrays, state.slow)
            (updates, slow), inner = given.update(slopes, state.inner, pair, **extras)
            new = _Paired(optax.apply_updates(state.slow, slow), inner)
        else:
            updates, new = given.update(slopes, state, arrays, **extras)
        if jax.tree.map(jnp.shape, (updates, new)) != jax.tree.map(jnp.shape, (arrays, state)):
            raise ValueError("a step changes the shapes of its state or of the weights")
    return updates, new


@contextlib.contextmanager
def _advised(kinds: set[str]) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0].rstrip(". ")
        advice = next((text for kind, text in ADVICE.items() if kind in kinds), GENERAL_ADVICE)
        raise ProblemError(f"optimizer: Optax fails ({cause:.200}). {advice}") from error


def _records(state: object) -> Iterator[tuple[object, ...]]:
    """The named tuples in a state, each before those that it holds."""
    for node in jax.tree.leaves(state, is_leaf=lambda node: hasattr(node, "_fields")):
        if hasattr(node, "_fields"):
            yield node
            yield from _records(list(node))


def _kinds(state: object) -> set[str]:
    return {type(record).__name__ for record in _records(state)}
