"""The library's modules. Each takes an array or a `Taylor`, so all run on the fused engine."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from ..core.trainable import PartlyFixed
from ..notation.jets.taylor import concatenate, elementwise, has_closed_form, linear


class Dense(eqx.Module):
    weight: jax.Array
    bias: jax.Array | None

    def __call__(self, x: Any) -> Any:
        # With the vector on the left, `vmap` keeps the batch axis first and transposes nothing.
        y = linear(lambda part: part @ self.weight.T, x)
        return y if self.bias is None else y + self.bias


class Waves(PartlyFixed):
    """Sines and cosines of fixed frequencies."""

    frequencies: jax.Array
    fixed_fields = ("frequencies",)

    def __call__(self, x: Any) -> Any:
        phase = Dense(jax.lax.stop_gradient(self.frequencies), None)(x)
        return concatenate([elementwise(jnp.cos, phase), elementwise(jnp.sin, phase)])


class Perceptron(eqx.Module):
    layers: tuple[Dense, ...]
    activations: tuple[Callable[[Any], Any], ...] = eqx.field(static=True)
    waves: Waves | None = None
    trends: jax.Array | None = None  # [degree, trend, input], added to the first hidden units

    def __call__(self, x: Any) -> Any:
        sums = None if self.trends is None else _trends(self.trends, x)
        x = x if self.waves is None else self.waves(x)
        for layer, activation in zip(self.layers[:-1], self.activations, strict=True):
            # One unit at a time, as in Equinox: the fused engine assumes that units do not mix.
            by_unit = activation if has_closed_form(activation) else jnp.vectorize(activation)
            x = elementwise(by_unit, layer(x))
            if sums is not None:
                x = x + linear(functools.partial(_padded, size=len(layer.weight)), sums)
        return self.layers[-1](x)


def _trends(coefficients: jax.Array, x: Any) -> Any:
    """Sums of a Chebyshev series in each input.

    A layer narrower than its input sees only so many directions, and is flat along all the others.
    These bend along every axis, for a few weights each.
    """
    degree, count, size = coefficients.shape

    def series(z: jax.Array) -> jax.Array:
        basis = [jnp.ones_like(z), z]
        while len(basis) <= degree:
            basis.append(2 * z * basis[-1] - basis[-2])
        return (jnp.stack(basis[1:]) * coefficients.reshape(degree, -1)).sum(axis=0)

    terms = elementwise(series, linear(lambda part: jnp.tile(part, count), x))
    return linear(lambda part: part.reshape(count, size).sum(axis=1) / size**0.5, terms)


def _padded(x: jax.Array, size: int) -> jax.Array:
    return jnp.pad(x, (0, size - len(x)))


class GatedBlock(eqx.Module):
    layers: tuple[Dense, Dense, Dense]
    share: jax.Array  # of the block in its output; zero at first, so the network starts shallow

    def __call__(self, x: Any, open_: Any, shut: Any) -> Any:
        y = x
        for layer in self.layers[:2]:
            y = shut + elementwise(jnp.tanh, layer(y)) * (open_ - shut)
        return x + (elementwise(jnp.tanh, self.layers[2](y)) - x) * self.share


class GatedNetwork(eqx.Module):
    waves: Waves
    gates: tuple[Dense, Dense]
    blocks: tuple[GatedBlock, ...]
    output: Dense

    def __call__(self, x: Any) -> Any:
        x = self.waves(x)
        gates = [elementwise(jnp.tanh, gate(x)) for gate in self.gates]
        for block in self.blocks:
            x = block(x, *gates)
        return self.output(x)
