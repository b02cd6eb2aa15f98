"""Parameters that are functions. An expression reads a module's arrays by their position."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np

from ..core.trainable import trains


def arrays_of(law: Any) -> list[Any]:
    """On the host, and in double precision where they are floating-point."""
    return [
        np.asarray(leaf, np.result_type(leaf.dtype, float)) if eqx.is_inexact_array(leaf) else leaf
        for leaf in jax.tree.leaves(law)
        if eqx.is_array(leaf)
    ]


def with_arrays(law: Any, arrays: Sequence[Any]) -> Any:
    remaining = iter(arrays)
    return jax.tree.map(lambda leaf: next(remaining) if eqx.is_array(leaf) else leaf, law)


def free_arrays(law: Any) -> list[bool]:
    """For each array, whether it trains."""
    leaves = zip(jax.tree.leaves(law), trains(law), strict=True)
    return [flag for leaf, flag in leaves if eqx.is_array(leaf)]


def turned(law: Any, angle: float) -> list[Any]:
    """The arrays, with those that train turned towards random ones. At π they have changed sign."""
    random = np.random.default_rng(0)
    return [
        np.cos(angle) * array + np.sin(angle) * random.normal(size=array.shape) if free else array
        for array, free in zip(arrays_of(law), free_arrays(law), strict=True)
    ]


def taught(law: Any, earlier: Any) -> Any:
    """With the trained arrays of an earlier law, if they fit. Loading remakes its functions."""
    old, new, free = arrays_of(earlier), arrays_of(law), free_arrays(law)
    if [a.shape for a in old] != [a.shape for a in new] or free_arrays(earlier) != free:
        return law
    return with_arrays(law, [a if flag else b for a, b, flag in zip(old, new, free, strict=True)])
