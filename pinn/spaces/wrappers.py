"""Wrappers that change how `solve` treats a network."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax

from ..core.errors import ProblemError
from ..core.trainable import PartlyFixed


class Physical(eqx.Module):
    """Marks a network that takes coordinates and gives fields in the problem's own units.

    Any other network is given coordinates scaled to [−1, 1], and its outputs are scaled to the size
    of the fields.

    Attributes:
        network: A module from `problem.inputs` to `problem.outputs`, for one point.
    """

    network: Any

    def __call__(self, point: Any) -> Any:
        return self.network(point)


class Frozen(PartlyFixed):
    network: Any
    flags: tuple[bool, ...] = eqx.field(static=True)

    def fixed(self) -> list[bool]:
        return list(self.flags)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.stopped()(*arguments, **keywords)

    def stopped(self) -> Any:
        """The network, giving no gradient to its frozen arrays even in a loop of one's own."""
        leaves, structure = jax.tree.flatten(self.network)
        stopped = (
            jax.lax.stop_gradient(leaf) if flag and eqx.is_inexact_array(leaf) else leaf
            for leaf, flag in zip(leaves, self.flags, strict=True)
        )
        return jax.tree.unflatten(structure, stopped)


def freeze(network: Any, where: Callable[[Any], Any]) -> Any:
    """Keep a part of a network fixed while the rest trains.

    Args:
        network: An Equinox module, or a factory such as `pinn.nn.MLP()`.
        where: A function that takes the module, and returns the layer or the array to hold fixed,
            or a list or tuple of them.

    Returns:
        A module or a factory like the one given, to pass to `solve` as `network`.

    Example:
        ```python
        network = pinn.freeze(pinn.nn.MLP(), lambda n: n.layers[0])
        ```
    """
    if not is_module(network):
        return lambda in_size, out_size, key: freeze(network(in_size, out_size, key), where)
    if isinstance(network, Physical):
        inner = freeze(network.network, lambda module: where(Physical(module)))
        return Physical(inner)
    earlier = network.flags if isinstance(network, Frozen) else None
    module = network.network if isinstance(network, Frozen) else network
    leaves, structure = jax.tree.flatten(module)
    markers = [object() for _ in leaves]
    try:
        chosen = set(map(id, jax.tree.leaves(where(jax.tree.unflatten(structure, markers)))))
    except (AttributeError, IndexError, KeyError, TypeError) as error:
        raise ProblemError(
            f"freeze: the selector failed ({error}). It must return parts of the module, as "
            "lambda n: n.layers[0] does."
        ) from error
    flags = [id(marker) in chosen for marker in markers]
    if not any(flag and eqx.is_array(leaf) for flag, leaf in zip(flags, leaves, strict=True)):
        raise ProblemError("freeze: the selector picks no array. Return a layer or an array.")
    return Frozen(module, tuple(a or b for a, b in zip(flags, earlier or flags, strict=True)))


def is_module(network: object) -> bool:
    """A module is a pytree of its own, where a factory is a plain function or object."""
    return not jax.tree_util.treedef_is_leaf(jax.tree.structure(network)) or isinstance(
        network, eqx.Module
    )
