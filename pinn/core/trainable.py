"""Which arrays of a model train, and those arrays as one flat vector."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np


class PartlyFixed(eqx.Module):
    """A module that keeps some of its arrays out of training."""

    fixed_fields: ClassVar[tuple[str, ...]] = ()

    def fixed(self) -> list[bool]:
        """One flag per leaf."""
        paths = jax.tree.leaves_with_path(self)
        return [path[0].name in self.fixed_fields for path, _ in paths]


def trains(tree: Any) -> list[bool]:
    """One flag per leaf: whether it is a floating-point array that nothing holds fixed."""
    flags = []
    for node in jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, PartlyFixed)):
        if isinstance(node, PartlyFixed):
            inner = trains(eqx.tree_flatten_one_level(node)[0])
            flags += [on and not off for on, off in zip(inner, node.fixed(), strict=True)]
        else:
            flags.append(eqx.is_inexact_array(node))
    return flags


def partition(tree: Any) -> tuple[Any, Any]:
    """What trains and the rest, for `eqx.combine`."""
    return eqx.partition(tree, jax.tree.unflatten(jax.tree.structure(tree), trains(tree)))


@dataclasses.dataclass(frozen=True)
class _Slot:
    """The place of a trainable array. A complex one is stored as two real ones."""

    shape: tuple[int, ...]
    dtype: Any

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return (2, *self.shape) if self.dtype.kind == "c" else self.shape


@dataclasses.dataclass(frozen=True)
class _Held:
    index: int


@functools.partial(jax.tree_util.register_dataclass, data_fields=["held"], meta_fields=["recipe"])
@dataclasses.dataclass(frozen=True)
class Skeleton:
    """A model less its trainable arrays. It can be an argument of `jax.jit`."""

    held: list[Any]
    recipe: tuple[Any, tuple[Any, ...]]  # the tree's structure, and what stands for each leaf

    @classmethod
    def of(cls, model: Any) -> tuple[list[Any], "Skeleton"]:
        """The trainable arrays, and the skeleton."""
        leaves, structure = jax.tree.flatten(model)
        held: list[Any] = []
        arrays, entries = [], []
        for leaf, flag in zip(leaves, trains(model), strict=True):
            entry = leaf
            if flag:
                entry = _Slot(leaf.shape, leaf.dtype)
                arrays.append(jnp.stack([leaf.real, leaf.imag]) if jnp.iscomplexobj(leaf) else leaf)
            elif eqx.is_array(leaf):
                entry = _Held(len(held))
                held.append(leaf)
            entries.append(entry)
        return arrays, cls(held, (structure, tuple(entries)))

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [entry.stored_shape for entry in self.recipe[1] if isinstance(entry, _Slot)]

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    def split(self, vector: Any) -> list[Any]:
        """The trainable arrays that a flat vector holds."""
        if vector.shape != (self.size,):
            raise ValueError(f"Expected a vector of shape ({self.size},), not {vector.shape}.")
        shapes = self.shapes
        ends = np.cumsum([math.prod(shape) for shape in shapes], dtype=int).tolist()
        return [
            vector[end - math.prod(shape) : end].reshape(shape)
            for shape, end in zip(shapes, ends, strict=True)
        ]

    def join(self, arrays: Sequence[Any]) -> Any:
        """The model with these trainable arrays."""
        remaining = iter(arrays)

        def leaf(entry: Any) -> Any:
            if isinstance(entry, _Slot):
                array = next(remaining)
                array = array[0] + 1j * array[1] if entry.dtype.kind == "c" else array
                array = array.astype(entry.dtype)
                return array if isinstance(array, jax.Array) else jax.device_put(array)
            return self.held[entry.index] if isinstance(entry, _Held) else entry

        structure, entries = self.recipe
        return jax.tree.unflatten(structure, map(leaf, entries))

    def rebuild(self, vector: Any) -> Any:
        return self.join(self.split(vector))


def pack(model: Any) -> tuple[np.ndarray, Skeleton]:
    """A model's trainable numbers, on the host, and its skeleton."""
    arrays, skeleton = Skeleton.of(model)
    return np.concatenate([np.asarray(array).ravel() for array in arrays]), skeleton


def flatten(model: Any) -> tuple[jax.Array, Callable[[Any], Any]]:
    """Gather the trainable numbers of a model in one vector, as SciPy's optimisers want them.

    Args:
        model: Any module, such as the model from `pinn.loss`.

    Returns:
        The vector, and a function that rebuilds the model from such a vector. That takes NumPy or
            JAX arrays, and can be differentiated. Frozen arrays, integer arrays and other leaves
            are not in the vector, and come back as they were.

    Example:
        ```python
        model, loss = pinn.loss(problem)
        vector, rebuild = pinn.flatten(model)
        gradient = jax.grad(lambda v: loss(rebuild(v), jax.random.key(0)))(vector)
        ```
    """
    arrays, skeleton = Skeleton.of(model)
    vector = jnp.concatenate([jnp.ravel(array) for array in arrays]) if arrays else jnp.zeros(0)
    return vector, skeleton.rebuild
