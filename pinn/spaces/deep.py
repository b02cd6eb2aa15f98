"""The solver's own deep network."""

import dataclasses
from collections.abc import Sequence
from typing import cast

import jax.numpy as jnp
import numpy as np
from numpy.polynomial import chebyshev

from .architectures import MLP, QUIET_START, as_weights, random_layer
from .layers import Dense, Perceptron
from .space import Affine, Network, Residuals, Space
from .spectrum import fast_waves

WIDENING, MOST_WEIGHTS = 1.4, 6000
# With more inputs than this, the narrow layers need trends to bend along all of them.
MOST_PLAIN_INPUTS, TREND_DEGREE, MOST_TRENDS = 8, 5, 4


@dataclasses.dataclass(frozen=True)
class Deep(Space):
    """One dense network: a layer of sines for waves, then tanh layers for fronts.

    It is enriched by widening, with new units that nothing listens to yet (as in Net2Net, Chen et
    al., 2016). Every weight touches every point, so a step costs the cube of their number: it suits
    smooth fields in any dimension, and cannot hold much local detail.
    """

    width: int = 13
    depth: int = 4
    frequency: float = 2.0  # of the first layer
    amplitude: float = QUIET_START  # of the last

    @staticmethod
    def holds(network: Network) -> bool:
        """No public architecture mixes its activations."""
        return type(network) is Perceptron and network.activations[:2] == (jnp.sin, jnp.tanh)

    def build(self, in_size: int, out_size: int, random: np.random.Generator) -> Perceptron:
        layers = MLP(self.width, self.depth, self.frequency).build(in_size, out_size, random).layers
        bias = self.amplitude - QUIET_START
        last, trends = random_layer(self.width, out_size, random, self.amplitude, bias), None
        if in_size > MOST_PLAIN_INPUTS:
            trends = as_weights(np.zeros((TREND_DEGREE, min(out_size, MOST_TRENDS), in_size)))
        activations = (jnp.sin, *[jnp.tanh] * (self.depth - 1))
        return Perceptron((*layers[:-1], last), activations, trends=trends)

    @property
    def most_weights(self) -> int:
        return int(MOST_WEIGHTS / WIDENING**2)

    def enriched(
        self, network: Network, residuals: Sequence[Residuals], random: np.random.Generator
    ) -> Perceptron:
        width = _width(network)
        wider = _widened(network, round(WIDENING * width), 2 * self.frequency, random)
        return _with_waves(wider, width, residuals, random)

    def tuned(
        self, network: Network, forcing: Sequence[Residuals], random: np.random.Generator
    ) -> Network:
        return _with_waves(_own(network), 0, forcing, random)

    @property
    def restarts(self) -> Sequence["Deep"]:
        """Faster first layers find oscillations; louder starts land in other basins."""
        starts = [(0.7, 0.1), (6.0, 0.1), (0.7, 1.0), (18.0, 0.1), (0.7, 1.0), (2.0, 1.0)]
        return [Deep(frequency=frequency, amplitude=amplitude) for frequency, amplitude in starts]

    def remapped(self, network: Network, inputs: Affine, outputs: Affine) -> Perceptron:
        own = _own(network)
        weights = [np.asarray(layer.weight, float) for layer in own.layers]
        biases = [np.asarray(layer.bias, float) for layer in own.layers]
        weights[0], biases[0] = weights[0] * inputs.scale, biases[0] + weights[0] @ inputs.shift
        if (trends := own.trends) is not None:
            series = _remapped_series(np.asarray(trends, float), inputs)
            trends, levels = as_weights(series[1:]), series[0].sum(1) / len(inputs.scale) ** 0.5
            pairs = zip(weights[1:], biases[1:], strict=True)
            biases[1:] = [bias + weight[:, : len(levels)] @ levels for weight, bias in pairs]
        weights[-1] = weights[-1] * outputs.scale[:, None]
        biases[-1] = biases[-1] * outputs.scale + outputs.shift
        layers = tuple(map(Dense, map(as_weights, weights), map(as_weights, biases)))
        return dataclasses.replace(own, layers=layers, trends=trends)

    @property
    def splits_in_time(self) -> bool:
        return True

    def aligned(self, networks: Sequence[Network]) -> list[Perceptron]:
        width, random = max(map(_width, networks)), np.random.default_rng(0)
        return [_widened(network, width, self.frequency, random) for network in networks]


def _own(network: Network) -> Perceptron:
    return cast(Perceptron, network)


def _width(network: Network) -> int:
    return len(_own(network).layers[0].weight)


def _widened(
    network: Network, width: int, frequency: float, random: np.random.Generator
) -> Perceptron:
    old, layers = _own(network), []
    sizes = old.layers[0].weight.shape[1], len(old.layers[-1].weight)
    new = Deep(width, len(old.activations), frequency).build(*sizes, random)
    for before, after in zip(old.layers, new.layers, strict=True):
        rows, columns = before.weight.shape
        weight, bias = np.array(after.weight), np.array(after.bias)
        weight[:rows] = 0
        weight[:rows, :columns], bias[:rows] = before.weight, before.bias
        layers.append(Dense(as_weights(weight), as_weights(bias)))
    return dataclasses.replace(old, layers=tuple(layers))


def _with_waves(
    network: Perceptron, first: int, residuals: Sequence[Residuals], random: np.random.Generator
) -> Perceptron:
    """With up to half of its sines from the `first` on given to the waves in the residuals."""
    weight, bias = np.array(network.layers[0].weight), np.array(network.layers[0].bias)
    if not (waves := fast_waves(residuals, (len(weight) - first + 2) // 4, random)):
        return network
    for i, wave in enumerate(waves):
        pair = slice(first + 2 * i, first + 2 * i + 2)
        weight[pair], bias[pair] = np.where(wave == 0, weight[pair], wave), [0, np.pi / 2]
    layers = Dense(as_weights(weight), as_weights(bias)), *network.layers[1:]
    return dataclasses.replace(network, layers=layers)


def _remapped_series(trends: np.ndarray, inputs: Affine) -> np.ndarray:
    """[degree, trend, input]: the Chebyshev series of the mapped inputs, with a constant first."""
    nodes = chebyshev.chebpts1(len(trends) + 1)
    mapped = chebyshev.chebvander(np.outer(nodes, inputs.scale) + inputs.shift, len(trends))
    values = np.einsum("nik,kti->nti", mapped[..., 1:], trends)
    return np.tensordot(np.linalg.inv(chebyshev.chebvander(nodes, len(trends))), values, 1)
