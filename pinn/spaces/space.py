"""What the solver asks of the family of functions in which it seeks some fields."""

import abc
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import jax
import numpy as np

Network = Callable[[jax.Array], jax.Array]  # an Equinox module, of one point


class Residuals(NamedTuple):
    """Those of one group of terms, at points that were not trained on."""

    points: np.ndarray  # [point, axis]; a space gets them as its network's inputs
    weights: np.ndarray  # [point]
    rows: np.ndarray  # [point, row], times the weights


class Affine(NamedTuple):
    """x ↦ scale · x + shift, entry by entry."""

    scale: np.ndarray
    shift: np.ndarray


class Space(abc.ABC):
    """A kind of network, and the changes that the solver may make to one. It holds no weights.

    A network maps inputs in [−1, 1] to outputs of order one, and its jets and Jacobian come from
    automatic differentiation. Only `build` is required: the other methods change nothing unless a
    kind of space overrides them. A change may alter the shapes of the network's arrays, but not its
    structure as a pytree, since checkpoints hold the arrays alone.
    """

    @abc.abstractmethod
    def build(self, in_size: int, out_size: int, random: np.random.Generator) -> Network:
        """A network to start from."""

    @property
    def most_weights(self) -> int:
        """The solver enriches the network as long as the whole model has no more than these."""
        return 0

    def enriched(
        self, network: Network, residuals: Sequence[Residuals], random: np.random.Generator
    ) -> Network:
        """The same function with more weights, which should be able to lower these residuals."""
        return network

    def tuned(
        self, network: Network, forcing: Sequence[Residuals], random: np.random.Generator
    ) -> Network:
        """A better start, given the residuals of constant fields: the problem's own data."""
        return network

    @property
    def restarts(self) -> Sequence["Space"]:
        """Spaces whose starts to try in turn, if training finds nothing like a solution."""
        return ()

    def remapped(self, network: Network, inputs: Affine, outputs: Affine) -> Network | None:
        """The network of x ↦ outputs(network(inputs(x))), or None if it keeps its first units."""
        return None

    @property
    def splits_in_time(self) -> bool:
        """Whether each time window may have a network of its own."""
        return False

    def aligned(self, networks: Sequence[Network]) -> Sequence[Network]:
        """The same functions, with arrays of equal shapes, so that windows can be stacked."""
        return networks

    @property
    def holds_conditions(self) -> Literal["no", "maybe", "likely"]:
        """Whether the network has conditions built in that the problem does not state."""
        return "no"
