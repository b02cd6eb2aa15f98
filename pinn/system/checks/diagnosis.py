"""Which parameters training can reach, and what stands in the way of the others."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ...core.errors import ProblemError, warn
from ...core.precision import precision
from ...core.trainable import trains
from ...notation.dataflow import FORWARD, OPEN, Flow, Path, State, into_output, into_result, join
from ...notation.expression import Expression, Parameter
from ...notation.jaxprs import trace
from ...notation.jets.taylor import has_closed_form
from ...problem.laws import free_arrays
from ...problem.lowering import blame
from ...problem.problem import Problem
from ...spaces.fusion import own_activations
from ...spaces.model import Branch, Model
from ...spaces.wrappers import Frozen, Physical
from ..setup import Setup, set_up

UNUSED = Path(State.CUT, "unused")
MOST_SHOWN = 12  # paths on one line of a report


@dataclasses.dataclass(frozen=True, repr=False)
class Diagnosis:
    """What `diagnose` returns. Arrays go by their path in the module, and unknowns by their name.

    Attributes:
        trainable: Those that receive a gradient.
        frozen: Those that are held fixed on purpose.
        dead: Those that receive none, each with the operation responsible, or "unused".
    """

    trainable: tuple[str, ...]
    frozen: tuple[str, ...]
    dead: dict[str, str]

    def __repr__(self) -> str:
        rows = [
            ("trainable", _listed(self.trainable) or "nothing"),
            ("frozen", _listed(self.frozen)),
        ]
        rows += [("dead", line) for line in _by_cause(self.dead) or ["nothing"]]
        return "\n".join(["Diagnosis", *(f"  {label:<11}{text}" for label, text in rows if text)])


def diagnose(problem: Problem, network: Any = None) -> Diagnosis:
    """Report which arrays of a network, and which unknowns, can train, and why not the others.

    An operation such as `argmax`, `round` or `stop_gradient` blocks a gradient. The check follows
    operations and not numbers, so a gradient that merely starts at zero is not reported.

    Args:
        problem: The problem to train on.
        network: A deep network, as for `solve`.

    Returns:
        The names that are `trainable`, `frozen` and `dead`. It prints as a report.
    """
    setup = set_up(problem, network, "float64")
    return _examine(setup, setup.model(np.random.default_rng(0)))


def check_gradients(setup: Setup, model: Model) -> None:
    """Refuse a model in which nothing can train, and warn of one in which a part cannot."""
    found = _examine(setup, model)
    if not found.dead:
        if found.trainable:
            return
        raise ProblemError(
            "Nothing can train: the problem has no Unknown, and the network has no floating-point "
            "array that is not frozen. Keep its weights as JAX arrays, in fields that are not "
            "static, or freeze less."
        )
    causes = set(found.dead.values())
    fixes = [
        ("Remove the stop_gradient.", "stop_gradient" in causes),
        ("Use or remove what is unused.", UNUSED.cause in causes),
        (
            "Replace the step by a smooth function (softmax for argmax, tanh for sign, sigmoid "
            "for a comparison), or give it a derivative with jax.custom_jvp.",
            causes - {"stop_gradient", UNUSED.cause},
        ),
    ]
    report = "".join(f"\n  {line}" for line in _by_cause(found.dead))
    report += "\n" + " ".join(fix for fix, applies in fixes if applies)
    if not found.trainable:
        raise ProblemError(f"Nothing can train, because no parameter receives a gradient:{report}")
    if found.dead.keys() - model.unknowns.keys():
        report += " If an array is meant to stay fixed, pinn.freeze silences this warning."
    warn(f"These parameters receive no gradient, and will not train:{report}")


def _examine(setup: Setup, model: Model) -> Diagnosis:
    laws = {name: _arrays(name, law) for name, law in model.laws.items()}
    sought = [*model.unknowns, *(path for arrays in laws.values() for path, _ in arrays)]
    reach = join(into_result(_by_array(g.expression, laws), sought) for g in setup.system.groups)
    paths: dict[str, Path | None] = {}  # None is frozen
    for branch in model.branches:
        with blame("network"), precision(setup.dtype):
            arrays = _into_fields(branch)
        onward = max(reach.get(field, UNUSED) for field in branch.fields)
        ambiguous = len(model.branches) > 1 or arrays.keys() & model.unknowns.keys()
        prefix = f"{', '.join(branch.fields)}: " if ambiguous else ""
        paths |= {prefix + name: onward if p == OPEN else p for name, p in arrays.items()}
    for name, law in model.laws.items():
        for (path, array), free in zip(laws[name], free_arrays(law), strict=True):
            if eqx.is_inexact_array(array) and array.size:
                paths[path] = reach.get(path, UNUSED) if free else None
    paths |= {name: reach.get(name, UNUSED) for name in model.unknowns}
    return Diagnosis(
        tuple(name for name, path in paths.items() if path == OPEN),
        tuple(name for name, path in paths.items() if path is None),
        {name: path.cause for name, path in paths.items() if path and path != OPEN},
    )


def _arrays(name: str, law: Any) -> list[tuple[str, Any]]:
    """Those of a law, with their paths."""
    leaves = zip(_paths(law, name), jax.tree.leaves(law), strict=True)
    return [(path, leaf) for path, leaf in leaves if eqx.is_array(leaf)]


def _by_array(expression: Expression, laws: dict[str, list[tuple[str, Any]]]) -> Expression:
    """With each array of a law as a parameter of its own, named by its path."""
    nodes = (
        node._replace(source=Parameter(laws[source.name][source.leaf][0], 0))
        if isinstance(source := node.source, Parameter) and source.name in laws
        else node
        for node in expression.nodes
    )
    return Expression(tuple(nodes), expression.outputs)


def _into_fields(branch: Branch) -> dict[str, Path | None]:
    """From each floating-point array of a network to its output; None if it is frozen."""
    leaves, structure = jax.tree.flatten(branch.network)
    names, flags = list(_paths(branch.network)), trains(branch.network)
    arrays = [i for i, leaf in enumerate(leaves) if eqx.is_inexact_array(leaf) and leaf.size]
    free = [i for i in arrays if flags[i]]

    def output(x: jax.Array, *values: jax.Array) -> jax.Array:
        given = dict(enumerate(leaves)) | dict(zip(free, values, strict=True))
        return jnp.asarray(jax.tree.unflatten(structure, given.values())(x))

    flow: Flow = {names[i]: OPEN for i in free}
    if not _is_known(branch.network):
        shape = () if branch.scalar_input else (branch.in_size,)
        point = jax.ShapeDtypeStruct(shape, branch.inputs.offset.dtype)
        program = trace(output, point, *(leaves[i] for i in free))
        flow = into_output(program, [FORWARD, *flow])
    return {names[i]: flow.get(names[i], UNUSED) if flags[i] else None for i in arrays}


def _is_known(network: Any) -> bool:
    """The library's networks need no trace, unless they hold a user's activation or layer."""
    if type(network) in (Physical, Frozen):
        return _is_known(network.network)
    activations = own_activations(network)
    return activations is not None and all(map(has_closed_form, activations))


def _paths(tree: Any, prefix: str = "") -> Iterator[str]:
    """Of each leaf, as the user would write it: without the library's wrappers."""
    wrappers = Physical | Frozen
    for keys, leaf in jax.tree.leaves_with_path(tree, lambda node: isinstance(node, wrappers)):
        path = prefix + jax.tree_util.keystr(keys)
        yield from _paths(leaf.network, path) if isinstance(leaf, wrappers) else [path.lstrip(".")]


def _by_cause(dead: dict[str, str]) -> list[str]:
    return [
        _listed(name for name in dead if dead[name] == cause)
        + (" (unused)" if cause == UNUSED.cause else f" (blocked by {cause})")
        for cause in dict.fromkeys(dead.values())
    ]


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    rest = len(names) - MOST_SHOWN
    return ", ".join(names[:MOST_SHOWN]) + (f" and {rest} more" if rest > 0 else "")
