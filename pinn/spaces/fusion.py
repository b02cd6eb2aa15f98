"""Which networks the fused engine knows."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax

from ..notation.jets.taylor import elementwise, has_closed_form
from .layers import Dense, GatedNetwork, Perceptron
from .wrappers import Frozen, Physical

IDENTITY = inspect.signature(eqx.nn.MLP.__init__).parameters["final_activation"].default


def fused_form(network: Any) -> Callable[[Any], Any] | None:
    """The same function as `network`, able to take a `Taylor`; None if there is none."""
    # Exact types, because a subclass may compute something else.
    if type(network) is Physical:
        return fused_form(network.network)
    if type(network) is Frozen:
        return fused_form(network.stopped())
    if type(network) in (Perceptron, GatedNetwork):
        parts = jax.tree.leaves(network, is_leaf=lambda n: n is not network and _is_foreign(n))
        return None if any(map(_is_foreign, parts)) else network
    if type(network) is eqx.nn.MLP and all(type(n) is eqx.nn.Linear for n in network.layers):
        return functools.partial(_equinox_mlp, network)
    return None


def _is_foreign(node: Any) -> bool:
    return isinstance(node, eqx.Module) and type(node).__module__ != Dense.__module__


def _equinox_mlp(mlp: eqx.nn.MLP, x: Any) -> Any:
    layers = [Dense(layer.weight, layer.bias) for layer in mlp.layers]
    if mlp.scan and mlp.depth:
        layers[1:2] = [_entry(layers[1], i) for i in range(mlp.depth - 1)]
    for i, layer in enumerate(layers[:-1]):
        x = elementwise(_by_unit(_entry(mlp.activation, i)), layer(x))
    x = layers[-1](x)
    final = mlp.final_activation
    if mlp.depth == 0 or final is IDENTITY:  # Equinox skips the final activation at depth 0
        return x
    return elementwise(jax.vmap(final) if mlp.out_size == "scalar" else _by_unit(final), x)


def _entry(tree: Any, index: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[index] if eqx.is_array(leaf) else leaf, tree)


def _by_unit(activation: Any) -> Callable[[Any], Any]:
    """Equinox applies an activation to one unit at a time, each with its own weights if any."""
    if has_closed_form(activation):
        return activation
    return functools.partial(eqx.filter_vmap(lambda function, z: function(z)), activation)


def own_activations(network: object) -> tuple[Callable[..., Any], ...] | None:
    """Those that were chosen for one of the library's networks; None for any other module."""
    if type(network) not in (Perceptron, GatedNetwork) or fused_form(network) is None:
        return None
    return getattr(network, "activations", ())
