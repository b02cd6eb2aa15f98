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

QUIET_START = 0.1  # of the usual output weights, so that fields start near their typical value
# With more inputs than this, the solver's narrow layers need trends to bend along all of them.
MOST_PLAIN_INPUTS, TREND_DEGREE, MOST_TRENDS = 8, 5, 4


@dataclasses.dataclass(frozen=True)
class Architecture:
    """`depth` hidden layers of `width`. The first varies about `frequency` times over a unit."""

    width: int = 16
    depth: int = 3
    frequency: float = 1.0

    def __post_init__(self) -> None:
        kind = type(self).__name__
        require_count(f"{kind}: width", self.width)
        require_count(f"{kind}: depth", self.depth)
        require_positive(f"{kind}: frequency", self.frequency)

    def __call__(self, in_size: int, out_size: int, key: jax.Array) -> Any:
        # NumPy draws the weights, because JAX would compile a program for every shape.
        typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
        seed = np.asarray(jax.random.key_data(key) if typed else key)
        return self.build(in_size, out_size, np.random.default_rng(seed))

    def build(self, in_size: int, out_size: int, random: np.random.Generator) -> Any:
        raise NotImplementedError

    def _stack(self, in_size: int, out_size: int, random: np.random.Generator) -> list[Dense]:
        """The layers after an input of order one."""
        sizes = [in_size] + [self.width] * self.depth
        hidden = [_dense(a, b, random) for a, b in itertools.pairwise(sizes)]
        return [*hidden, _dense(self.width, out_size, random, QUIET_START, 0.0)]

    def _first(self, in_size: int, random: np.random.Generator) -> Dense:
        """Each unit changes fastest somewhere inside the domain."""
        weight = random.normal(size=(self.width, in_size)) * self.frequency / np.sqrt(in_size)
        centres = random.uniform(-1, 1, weight.shape)
        return Dense(_array(weight), _array(-(weight * centres).sum(axis=1)))

    def _waves(self, in_size: int, random: np.random.Generator) -> Waves:
        size = ((self.width + 1) // 2, in_size)
        return Waves(_array(random.normal(size=size) * self.frequency / np.sqrt(in_size)))


@dataclasses.dataclass(frozen=True)
class MLP(Architecture):
    """A multilayer perceptron."""

    activation: Callable[[Any], Any] = jnp.tanh

    def build(self, in_size: int, out_size: int, random: np.random.Generator) -> Perceptron:
        layers = (self._first(in_size, random), *self._stack(in_size, out_size, random)[1:])
        return Perceptron(layers, (self.activation,) * self.depth)


@dataclasses.dataclass(frozen=True)
class Automatic(Architecture):
    """The solver's own choice: a layer of sines for waves, then tanh layers for fronts."""

    width: int = 13
    depth: int = 4
    amplitude: float = QUIET_START
    frequency: float = 2.0

    def build(self, in_size: int, out_size: int, random: np.random.Generator) -> Perceptron:
        layers = MLP(self.width, self.depth, self.frequency).build(in_size, out_size, random).layers
        last = _dense(self.width, out_size, random, self.amplitude, self.amplitude - QUIET_START)
        trends = None
        if in_size > MOST_PLAIN_INPUTS:
            trends = _array(np.zeros((TREND_DEGREE, min(out_size, MOST_TRENDS), in_size)))
        activations = (jnp.sin, *[jnp.tanh] * (self.depth - 1))
        return Perceptron((*layers[:-1], last), activations, trends=trends)

    @staticmethod
    def made(network: Any) -> bool:
        """No public architecture mixes its activations."""
        return type(network) is Perceptron and network.activations[:2] == (jnp.sin, jnp.tanh)


@dataclasses.dataclass(frozen=True)
class Siren(Architecture):
    """A perceptron with sine activations (Sitzmann et al., 2020)."""

    frequency: float = 3.0

    def build(self, in_size: int, out_size: int, random: np.random.Generator) -> Perceptron:
        mlp = MLP(self.width, self.depth, self.frequency, jnp.sin)
        return mlp.build(in_size, out_size, random)


@dataclasses.dataclass(frozen=True)
class FourierFeatures(Architecture):
    """A tanh perceptron on waves of fixed random frequencies (Tancik et al., 2020)."""

    frequency: float = 3.0

    def build(self, in_size: int, out_size: int, random: np.random.Generator) -> Perceptron:
        waves = self._waves(in_size, random)
        layers = self._stack(2 * len(waves.frequencies), out_size, random)
        return Perceptron(tuple(layers), (jnp.tanh,) * self.depth, waves)


@dataclasses.dataclass(frozen=True)
class PirateNet(Architecture):
    """Fourier features and `depth` gated residual blocks of three layers (Wang et al., 2024)."""

    depth: int = 1
    frequency: float = 2.0

    def build(self, in_size: int, out_size: int, random: np.random.Generator) -> GatedNetwork:
        waves = self._waves(in_size, random)
        size = 2 * len(waves.frequencies)

        def layer() -> Dense:
            return _dense(size, size, random)

        blocks = [GatedBlock((layer(), layer(), layer()), _array(0.0)) for _ in range(self.depth)]
        output = _dense(size, out_size, random, QUIET_START, 0.0)
        return GatedNetwork(waves, (layer(), layer()), tuple(blocks), output)


def widened(old: Perceptron, new: Perceptron) -> Perceptron:
    """The wider `new`, computing what `old` does: nothing listens to the added units yet."""
    layers = []
    for before, after in zip(old.layers, new.layers, strict=True):
        rows, columns = before.weight.shape
        weight, bias = np.array(after.weight), np.array(after.bias)
        weight[:rows] = 0
        weight[:rows, :columns], bias[:rows] = before.weight, before.bias
        layers.append(Dense(_array(weight), _array(bias)))
    return dataclasses.replace(old, layers=tuple(layers))


def width_of(network: Perceptron) -> int:
    return network.layers[0].weight.shape[-2]


def padded(network: Perceptron, width: int) -> Perceptron:
    """The same function, with idle units added."""
    sizes = network.layers[0].weight.shape[1], len(network.layers[-1].weight)
    blank = Automatic(width, len(network.activations)).build(*sizes, np.random.default_rng(0))
    return widened(network, blank)


def _dense(
    inputs: int, outputs: int, random: np.random.Generator, gain: float = 1.0, bias: float = 0.3
) -> Dense:
    weight = random.normal(size=(outputs, inputs)) * gain / np.sqrt(inputs)
    return Dense(_array(weight), _array(random.normal(size=outputs) * bias))


def _array(values: Sequence[float] | np.ndarray | float) -> jax.Array:
    return jax.device_put(np.asarray(values, jax.dtypes.canonicalize_dtype(float)))
