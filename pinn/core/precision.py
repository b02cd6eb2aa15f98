"""One floating-point type for a whole solve."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any, TypeVar

import equinox as eqx
import jax
import numpy as np

from .errors import ProblemError

Tree = TypeVar("Tree")


def dtype_name(dtype: Any) -> str:
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = ""
    if name not in ("float32", "float64"):
        raise ProblemError(f"dtype must be 'float64' or 'float32', not {dtype!r}.")
    return name


def full_products() -> contextlib.AbstractContextManager[None]:
    """GPUs otherwise round float32 to 10 bits in matrix products. Their derivatives inherit it."""
    return jax.default_matmul_precision("highest")


@contextlib.contextmanager
def precision(dtype: str) -> Iterator[None]:
    """Make `dtype` JAX's default, so that arrays made inside users' code follow it too."""
    with jax.enable_x64(dtype == "float64"), full_products(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Explicitly requested dtype")
        yield


def cast(tree: Tree, dtype: str) -> Tree:
    """Put the floating-point arrays of a pytree on the device, in `dtype`."""

    def one(leaf: Any) -> Any:
        if not eqx.is_inexact_array(leaf):
            return leaf
        kind = np.result_type(dtype, np.complex64) if np.iscomplexobj(leaf) else dtype
        # NumPy converts without compiling anything, and drops JAX's weak types.
        return jax.device_put(np.asarray(leaf).astype(kind))

    with jax.enable_x64(True):
        return jax.tree.map(one, tree)
