"""Sizes and random starts for the library's networks."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..core.errors import require_count, require_positive
from .layers import Dense, GatedBlock, GatedNetwork, Perceptron, Waves
from .space import Network, Space

QUIET_START = 0.1  # of the usual output weights, so that fields start near their typical value


@dataclasses.dataclass(frozen=True)
class Architecture(Space):
    """`depth` hidden layers of `width`. The first varies about `frequency` times over a unit."""

    width: int = 16
    depth: int = 3
    frequency: float = 1.0

    def __post_init__(self) -> None:
        kind = type(self).__name__
        require_count(f"{kind}: width", self.width)
        require_count(f"{kind}: depth", self.depth)
        require_positive(f"{kind}: frequency", self.frequency)

    def __call__(self, in_size: int, out_size: int, key: jax.Array) -> Network:
        # NumPy draws the weights, because JAX would compile a program for every shape.
        typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
        seed = np.asarray(jax.random.key_data(key) if typed else key)
        return self.build(in_size, out_size, np.random.default_rng(seed))

    def _stack(self, in_size: int, out_size: int, random: np.random.Generator) -> list[Dense]:
        """The layers after an input of order one."""
        sizes = [in_size] + [self.width] * self.depth
        hidden = [random_layer(a, b, random) for a, b in itertools.pairwise(sizes)]
        return [*hidden, random_layer(self.width, out_size, random, QUIET_START, 0.0)]

    def _first(self, in_size: int, random: np.random.Generator) -> Dense:
        """Each unit changes fastest somewhere inside the domain."""
        weight = random.normal(size=(self.width, in_size)) * self.frequency / np.sqrt(in_size)
        centres = random.uniform(-1, 1, weight.shape)
        return Dense(as_weights(weight), as_weights(-(weight * centres).sum(axis=1)))

    def _waves(self, in_size: int, random: np.random.Generator) -> Waves:
        size = ((self.width + 1) // 2, in_size)
        return Waves(as_weights(random.normal(size=size) * self.frequency / np.sqrt(in_size)))


@dataclasses.dataclass(frozen=True)
class MLP(Architecture):
    """A multilayer perceptron, for `solve(network=...)`.

    Args:
        width: The number of units in each hidden layer.
        depth: The number of hidden layers.
        frequency: How fast the first layer varies at the start, on coordinates scaled to [−1, 1].
        activation: The activation. It must be as smooth as the equations' order needs.
    """

    activation: Callable[[Any], Any] = jnp.tanh

    def build(self, in_size: int, out_size: int, random: np.random.Generator) -> Perceptron:
        layers = (self._first(in_size, random), *self._stack(in_size, out_size, random)[1:])
        return Perceptron(layers, (self.activation,) * self.depth)


@dataclasses.dataclass(frozen=True)
class Siren(Architecture):
    """A perceptron with sine activations (Sitzmann et al., 2020). It suits waves.

    Args:
        width: The number of units in each hidden layer.
        depth: The number of hidden layers.
        frequency: The typical wavenumber of the first layer, on coordinates scaled to [−1, 1].
    """

    frequency: float = 3.0

    def build(self, in_size: int, out_size: int, random: np.random.Generator) -> Perceptron:
        mlp = MLP(self.width, self.depth, self.frequency, jnp.sin)
        return mlp.build(in_size, out_size, random)


@dataclasses.dataclass(frozen=True)
class FourierFeatures(Architecture):
    """A tanh perceptron on sines and cosines of fixed random frequencies (Tancik et al., 2020).

    Args:
        width: The number of those features, and of units in each hidden layer.
        depth: The number of hidden layers.
        frequency: The typical wavenumber of the features, on coordinates scaled to [−1, 1].
    """

    frequency: float = 3.0

    def build(self, in_size: int, out_size: int, random: np.random.Generator) -> Perceptron:
        waves = self._waves(in_size, random)
        layers = self._stack(2 * len(waves.frequencies), out_size, random)
        return Perceptron(tuple(layers), (jnp.tanh,) * self.depth, waves)


@dataclasses.dataclass(frozen=True)
class PirateNet(Architecture):
    """Fourier features followed by gated residual blocks (Wang et al., 2024).

    Args:
        width: The number of features, and of units in each layer.
        depth: The number of blocks, each of three layers.
        frequency: The typical wavenumber of the features, on coordinates scaled to [−1, 1].
    """

    depth: int = 1
    frequency: float = 2.0

    def build(self, in_size: int, out_size: int, random: np.random.Generator) -> GatedNetwork:
        waves = self._waves(in_size, random)
        size = 2 * len(waves.frequencies)

        def layer() -> Dense:
            return random_layer(size, size, random)

        blocks = [
            GatedBlock((layer(), layer(), layer()), as_weights(0.0)) for _ in range(self.depth)
        ]
        output = random_layer(size, out_size, random, QUIET_START, 0.0)
        return GatedNetwork(waves, (layer(), layer()), tuple(blocks), output)


def random_layer(
    inputs: int, outputs: int, random: np.random.Generator, gain: float = 1.0, bias: float = 0.3
) -> Dense:
    weight = random.normal(size=(outputs, inputs)) * gain / np.sqrt(inputs)
    return Dense(as_weights(weight), as_weights(random.normal(size=outputs) * bias))


def as_weights(values: Sequence[float] | np.ndarray | float) -> jax.Array:
    return jax.device_put(np.asarray(values, jax.dtypes.canonicalize_dtype(float)))
