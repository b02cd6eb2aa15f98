"""Values as JSON and raw arrays. Each object is stored under a tag, with parts by name."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

TAG = "$"
MOST_DEPTH, MOST_VALUES = 200, 10**6
DTYPES = {
    name: np.dtype(name).newbyteorder("<")
    for name in (
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float16", "float32", "float64", "complex64", "complex128"),
    )
}


class Form(NamedTuple):
    """How one type is stored. Tags and the names of parts are the format, and never change."""

    tag: str
    kind: type | None  # None for a tag that is only read
    parts: Callable[[Any], dict[str, Any]]
    build: Callable[..., Any]  # from the parts, as keywords


class Stored(NamedTuple):
    """Parts to be written under a tag, where the type alone does not say how to store a value."""

    tag: str
    parts: dict[str, Any]


class Omitted(NamedTuple):
    """What is written in the place of something that the file cannot hold, and what to say."""

    substitute: Stored | None
    subject: str
    cause: str
    fix: str


def attributes(*names: str, **renamed: str) -> Callable[[Any], dict[str, Any]]:
    """Parts that are attributes, under their own names or as `part="attribute"`."""
    sources = dict(zip(names, names, strict=True)) | renamed
    return lambda value: {part: getattr(value, source) for part, source in sources.items()}


class Unstorable(TypeError):
    """A value has no form."""


class UnknownTag(ValueError):
    pass


BASIC = [
    Form("list", list, lambda x: {"items": tuple(x)}, lambda items: list(items)),
    Form("dict", dict, lambda x: {"items": tuple(x.items())}, lambda items: dict(items)),
    Form("float", float, lambda x: {"text": repr(x)}, lambda text: float(text)),
    Form("complex", complex, attributes("real", "imag"), complex),
]


class Writer:
    """Turns values into JSON, and collects the bytes of their arrays and what is omitted."""

    def __init__(self, forms: Iterable[Form]) -> None:
        self._forms = {form.kind: form for form in (*BASIC, *forms)}
        self.blocks: list[bytes] = []
        self.omitted: list[Omitted] = []

    def __call__(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        kind = type(value)
        if value is None or kind in (bool, int, str) or kind is float and math.isfinite(value):
            return value
        if kind is tuple:
            return [self(item) for item in value]
        if isinstance(value, np.ndarray | jax.Array):
            return self._array(value)
        if kind is Omitted:
            self.omitted.append(value)
            return self(value.substitute)
        if kind is not Stored:
            if (form := self._forms.get(kind)) is None:  # a subclass may compute something else
                raise Unstorable(f"a {kind.__name__} cannot be stored")
            value = Stored(form.tag, form.parts(value))
        return {TAG: value.tag} | {name: self(part) for name, part in value.parts.items()}

    def _array(self, array: Any) -> dict[str, Any]:
        if (name := array.dtype.name) not in DTYPES:
            raise Unstorable(f"an array of {name} cannot be stored")
        self.blocks.append(np.asarray(array, DTYPES[name]).tobytes())
        return {TAG: "array", "dtype": name, "shape": list(array.shape)}


class Reader:
    """Arrays are read one after another, so they cannot hold more than the file does."""

    def __init__(self, forms: Iterable[Form], data: bytes) -> None:
        self._builders = {form.tag: form.build for form in (*BASIC, *forms)}
        self._builders["array"] = self._array
        self._data, self._used, self._values = data, 0, 0

    def __call__(self, node: Any, depth: int = 0) -> Any:
        self._values += 1
        if depth > MOST_DEPTH:
            raise ValueError(f"it is nested more than {MOST_DEPTH} deep")
        if self._values > MOST_VALUES:
            raise ValueError(f"it has more than {MOST_VALUES:,} values outside its arrays")
        if isinstance(node, list):
            return tuple([self(item, depth + 1) for item in node])
        if not isinstance(node, Mapping):
            return node
        if (build := self._builders.get(node[TAG])) is None:
            raise UnknownTag(f"{node[TAG]!r:.60}")
        return build(**{name: self(part, depth + 1) for name, part in node.items() if name != TAG})

    def _array(self, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
        if len(shape) > 32 or not all(type(n) is int for n in shape):
            raise ValueError(f"{shape!s:.60} is not the shape of an array")
        kind, count = DTYPES[dtype], math.prod(shape)
        # An empty array costs no bytes, but a loop over it is as long as its other sides.
        self._values += 0 if count else math.prod(max(n, 1) for n in shape)
        if self._values > MOST_VALUES:
            raise ValueError(f"an array of shape {shape!s:.60} is too large")
        if min(shape, default=0) < 0 or self._used + count * kind.itemsize > len(self._data):
            raise ValueError(f"an array of shape {shape} does not fit in its data")
        array = np.frombuffer(self._data, kind, count, self._used).reshape(shape)
        self._used += array.nbytes
        return array.astype(dtype)  # a copy, aligned and in this machine's order


def require(value: Any, kind: Any) -> Any:
    """A part of a file, if it has the type that it should."""
    if not isinstance(value, kind):
        raise ValueError(f"{value!r:.40} is not a {getattr(kind, '__name__', kind)}")
    return value
