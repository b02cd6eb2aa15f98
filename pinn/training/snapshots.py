"""The state of a running loop, as data.

What a loop starts with is built again by the script that resumes it. So a snapshot holds numbers
and plain records, and refers to all else, such as functions, by its place among those first things.
"""

import dataclasses
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import PyTreeDef

from ..geometry import Region
from ..notation.expression import Expression
from ..output.files.codec import Form, Reader, Stored, Unstorable, Writer
from ..problem.lowering import System
from ..spaces.assembly import Blueprint
from .optimizers.base import Trainer
from .run import Run

UNCHANGING = (Run, System, Expression, Region, Blueprint)  # records that are not looked into
PLAIN = (type(None), bool, int, float, complex, str)
ARRAYS = (np.ndarray, np.generic, jax.Array, jax.ShapeDtypeStruct)
PACKAGE = __name__.partition(".")[0]


class Snapshots:
    def __init__(self, first: Any) -> None:
        self._known: list[Any] = []
        self._learn(first)
        self._places = {id(thing): i for i, thing in reversed(list(enumerate(self._known)))}

    def write(self, value: Any) -> tuple[Any, list[bytes]]:
        writer = Writer(())
        return writer(self._stored(value, {})), writer.blocks

    def read(self, tree: Any, data: bytes) -> Any:
        made: list[Any] = []
        own = _own_records()

        def shared(value: Any) -> Any:
            made.append(value)
            return value

        builders: dict[str, Any] = {
            "known": lambda place: self._known[place],
            "own": lambda name: own[name],
            "shared": shared,
            "again": lambda number: made[number],
            "dtype": lambda name: jnp.dtype(name),
            "numbers": _array,
            "record": _record,
            "structure": lambda sample: jax.tree.structure(sample),
            "node": lambda structure, children: jax.tree.unflatten(structure, children),
        }
        return Reader([Form(tag, None, dict, build) for tag, build in builders.items()], data)(tree)

    def _learn(self, value: Any) -> None:
        if isinstance(value, ARRAYS) or type(value) in PLAIN:
            return
        inner: Iterable[Any] = ()
        if type(value) in (tuple, list, dict):
            inner = value.values() if type(value) is dict else value
        elif isinstance(value, PyTreeDef):
            self._known.append(value)
            inner = [_sample(value)]
        elif (parts := _parts(value)) is not None:
            self._known.append(type(value))
            inner = parts.values()
        else:
            self._known.append(value)
            if _is_node(value):
                inner, structure = eqx.tree_flatten_one_level(value)
                self._known.append(structure)
        for each in inner:
            self._learn(each)

    def _stored(self, value: Any, seen: dict[int, tuple[int, Any]]) -> Any:
        """What is one object stays one, since the loop both changes and compares by identity."""
        if type(value) in PLAIN:
            return value
        if type(value) is tuple:
            return tuple(self._stored(each, seen) for each in value)
        if id(value) in seen:
            return Stored("again", {"number": seen[id(value)][0]})
        stored = Stored("shared", {"value": self._fresh(value, seen)})
        seen[id(value)] = len(seen), value  # kept alive, so that its id is not used again
        return stored

    def _fresh(self, value: Any, seen: dict[int, tuple[int, Any]]) -> Any:
        if type(value) is list:
            return [self._stored(each, seen) for each in value]
        if type(value) is dict:
            return {key: self._stored(each, seen) for key, each in value.items()}
        if isinstance(value, ARRAYS):
            return _numbers(value)
        if isinstance(value, np.dtype):
            return Stored("dtype", {"name": value.name})
        if isinstance(value, PyTreeDef):
            for place, thing in enumerate(self._known):
                if isinstance(thing, PyTreeDef) and thing == value:
                    return Stored("known", {"place": place})
            return Stored("structure", {"sample": self._stored(_sample(value), seen)})
        if (parts := _parts(value)) is not None:
            kind = self._stored(type(value), seen)
            return Stored("record", {"kind": kind, "parts": self._fresh(parts, seen)})
        if isinstance(value, type) and value.__module__.startswith(f"{PACKAGE}."):
            return Stored("own", {"name": f"{value.__module__}.{value.__qualname__}"})
        if id(value) in self._places:
            return Stored("known", {"place": self._places[id(value)]})
        if _is_node(value):
            children, structure = eqx.tree_flatten_one_level(value)
            parts = {"structure": structure, "children": tuple(children)}
            return Stored("node", self._fresh(parts, seen))
        raise Unstorable(f"{value!r:.80} is neither data nor there from the start")


def _parts(value: Any) -> Mapping[str, Any] | None:
    """The attributes of a record, less its caches; None for anything else."""
    if isinstance(value, (type, *UNCHANGING)):
        return None
    if isinstance(value, Trainer):
        return vars(value)
    names = _names(type(value))
    return None if names is None else {name: getattr(value, name) for name in names}


def _names(kind: type) -> list[str] | None:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(kind._fields) if issubclass(kind, tuple) and hasattr(kind, "_fields") else None


def _record(kind: type, parts: dict[str, Any]) -> Any:
    if not issubclass(kind, Trainer) and list(parts) != _names(kind):
        raise ValueError(f"its {kind.__name__} has other parts")
    if issubclass(kind, tuple):
        return tuple.__new__(kind, parts.values())
    record = object.__new__(kind)
    for name, part in parts.items():
        object.__setattr__(record, name, part)
    return record


def _own_records() -> dict[str, type]:
    """By name, from the modules that are imported already."""
    modules = [m for name, m in list(sys.modules.items()) if name.startswith(f"{PACKAGE}.")]
    return {
        f"{kind.__module__}.{kind.__qualname__}": kind
        for module in modules
        for kind in vars(module).values()
        if isinstance(kind, type) and kind.__module__ == module.__name__
        if issubclass(kind, Trainer) or _names(kind) is not None
    }


def _is_node(value: Any) -> bool:
    """Whether it is a user's own kind of pytree."""
    return not isinstance(value, UNCHANGING) and not jax.tree_util.all_leaves([value])


def _sample(structure: PyTreeDef) -> Any:
    return jax.tree.unflatten(structure, [0] * structure.num_leaves)


def _numbers(array: Any) -> Stored:
    """With its order in memory, which decides the order of a sum and so its rounding."""
    kind = "scalar" if isinstance(array, np.generic) else "host"
    kind, dtype = "device" if isinstance(array, jax.Array) else kind, array.dtype.name
    if jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
        kind, dtype, array = "key", str(jax.random.key_impl(array)), jax.random.key_data(array)
    host = np.asarray(array, np.float32 if dtype == "bfloat16" else None)
    order = tuple(np.argsort([-abs(stride) for stride in host.strides], kind="stable").tolist())
    parts = {"kind": kind, "dtype": dtype, "order": order, "array": host.transpose(order)}
    return Stored("numbers", parts)


def _array(kind: str, dtype: str, order: tuple[int, ...], array: Any) -> Any:
    array = array.transpose(np.argsort(order).tolist())
    if kind == "key":
        return jax.random.wrap_key_data(array, impl=dtype)
    array = array.astype(jnp.dtype(dtype), copy=False)
    return jax.device_put(array) if kind == "device" else array[()] if kind == "scalar" else array
