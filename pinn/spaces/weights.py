"""A model whose only leaves are the arrays that train."""

import dataclasses
import itertools
from typing import Any

import equinox as eqx
import jax

from ..core.trainable import Skeleton, trains
from .model import Model


@dataclasses.dataclass(frozen=True, eq=False)
class _Rest:
    """Compared by identity, so that it can be static although it holds arrays."""

    skeleton: Skeleton
    paths: tuple[str, ...]


class Weights(eqx.Module):
    """Scales and frozen arrays are out of sight, so no optimiser or weight decay can move them."""

    arrays: dict[str, jax.Array]  # by their path in the whole model
    rest: _Rest = eqx.field(static=True, repr=False)

    @classmethod
    def of(cls, model: Model) -> "Weights":
        arrays, skeleton = Skeleton.of(model)
        paths = (jax.tree_util.keystr(path)[1:] for path, _ in jax.tree.leaves_with_path(model))
        rest = _Rest(skeleton, tuple(itertools.compress(paths, trains(model))))
        return cls(dict(zip(rest.paths, arrays, strict=True)), rest)

    @property
    def whole(self) -> Model:
        return self.rest.skeleton.join([self.arrays[path] for path in self.rest.paths])

    @property
    def networks(self) -> dict[str, Any]:
        """The network of each field."""
        return self.whole.networks

    @property
    def parameters(self) -> dict[str, Any]:
        """The value of each unknown."""
        return self.whole.parameters

    def __call__(self, point: Any) -> jax.Array:
        """The fields at one point, in the problem's own units."""
        return self.whole(point)
