"""The networks and unknowns of a problem, as a function in the problem's own units."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..core.precision import full_products
from ..core.trainable import PartlyFixed
from ..notation.expression import Order
from ..notation.formula import Formula
from ..notation.jets import fused_jet, general_jet, of_point
from ..notation.jets.taylor import concatenate, elementwise, linear
from ..problem.fields import Bounds, limits_of
from .fusion import fused_form
from .wrappers import Physical


class Units(PartlyFixed):
    """Takes a number of order one to a quantity: 0 goes to `offset`, with slope `scale`."""

    offset: jax.Array
    scale: jax.Array
    bounds: Bounds | None = eqx.field(static=True, default=None)
    fixed_fields = ("offset", "scale")

    def __call__(self, z: Any) -> Any:
        if self.bounds is None:
            return z * self.scale + self.offset
        lower, upper = self.bounds
        if lower is None or upper is None:
            bound = upper if lower is None else lower
            assert bound is not None
            gap = self.offset - bound
            return elementwise(jnp.exp, z * (self.scale / gap)) * gap + bound
        below, above = self.offset - lower, upper - self.offset
        odds = z * (self.scale / below + self.scale / above) + jnp.log(below / above)
        return elementwise(jax.nn.sigmoid, odds) * (upper - lower) + lower


class ClippedUnits(Units):
    """They cut a quantity off at its bounds, so that it can rest on them."""

    def __call__(self, z: Any) -> Any:
        return self.clip(z * self.scale + self.offset)

    def clip(self, value: Any) -> Any:
        return elementwise(lambda own: own.clip(*self.bounds or ()), value)


class Inferred(eqx.Module):
    """An unknown parameter."""

    position: jax.Array
    units: Units

    @property
    def value(self) -> jax.Array:
        is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(self))
        own = self if is_traced else jax.tree.map(np.asarray, self)  # each operation would compile
        return own.units(own.position)


class Pin(PartlyFixed):
    """A field with boundary values built in. The formula gives a lift and a gate."""

    formula: Formula
    level: jax.Array  # the network's value at which the field is the lift
    fixed_fields = ("formula", "level")

    def __call__(self, point: Any, free: Any) -> Any:
        both, size = of_point(lambda x: jnp.hstack(self.formula(x)), point), self.level.size
        lift, gate = linear(lambda part: part[:size], both), linear(lambda part: part[size:], both)
        return lift + gate * (free - self.level)


class Branch(eqx.Module):
    """One network, with what it sees of the point and the fields that it gives."""

    network: Any
    inputs: Units  # of the whole point
    outputs: tuple[Units, ...]  # one per field, flat
    fields: tuple[str, ...] = eqx.field(static=True)
    plain_axes: tuple[int, ...] = eqx.field(static=True)
    periodic_axes: tuple[int, ...] = eqx.field(static=True)
    log_axes: tuple[int, ...] = eqx.field(static=True, default=())  # `inputs` are of logarithms
    scalar_input: bool = eqx.field(static=True, default=False)
    pins: tuple[Pin | None, ...] = ()  # one per field, if any has exact conditions

    @property
    def in_size(self) -> int:
        return len(self.plain_axes) + 2 * len(self.periodic_axes)

    def features(self, points: np.ndarray) -> np.ndarray:
        """What the network is given for these points."""
        points, logs = points.astype(float), list(self.log_axes)
        points[:, logs] = np.log(points[:, logs])  # in NumPy, since `_features` would compile
        x = (points - np.asarray(self.inputs.offset)) / np.asarray(self.inputs.scale)
        angles = np.pi * x[:, list(self.periodic_axes)]
        return np.hstack([x[:, list(self.plain_axes)], np.cos(angles), np.sin(angles)])

    def __call__(self, point: jax.Array) -> jax.Array:
        def network(x: jax.Array) -> jax.Array:
            y = self.network(x[0] if self.scalar_input else x)
            return jnp.ravel(jnp.asarray(y)).astype(point.dtype)

        return self._through(network, point)

    def jet(self, point: jax.Array, orders: Sequence[Order], space: Sequence[int]) -> list[Any]:
        if (network := fused_form(self.network)) is None:
            return general_jet(self, point, orders, space)
        return fused_jet(lambda x: self._through(network, x), point, orders, space)

    @property
    def limits(self) -> np.ndarray:
        """[end, output]: at which they are cut off."""
        ends = (u.bounds if isinstance(u, ClippedUnits) else None for u in self.outputs)
        return limits_of(ends, [units.offset.size for units in self.outputs])

    def _through(self, network: Callable[[Any], Any], x: Any) -> Any:
        y = self._free(network, x)
        if not self.pins:
            return y
        pairs = zip(self.pins, self._by_field(y), strict=True)
        return concatenate([part if pin is None else pin(x, part) for pin, part in pairs])

    def _free(self, network: Callable[[Any], Any], x: Any) -> Any:
        if isinstance(self.network, Physical):
            y = network(_take(x, self.plain_axes, self.inputs.offset.size))
            if not any(isinstance(units, ClippedUnits) for units in self.outputs):
                return y
            pairs = zip(self.outputs, self._by_field(y), strict=True)
            return concatenate([u.clip(p) if isinstance(u, ClippedUnits) else p for u, p in pairs])
        y = network(self._features(x))
        if all(units.bounds is None for units in self.outputs):
            return jax.tree.map(lambda *parts: jnp.concatenate(parts), *self.outputs)(y)
        pairs = zip(self.outputs, self._by_field(y), strict=True)
        return concatenate([units(part) for units, part in pairs])

    def _features(self, x: Any) -> Any:
        if self.log_axes:
            like = self.inputs.offset
            mask = np.isin(np.arange(like.size), self.log_axes).astype(like.dtype)
            x = x * (1 - mask) + elementwise(jnp.log, x * mask + (1 - mask))
        x = (x - self.inputs.offset) * (1 / self.inputs.scale)
        features = _take(x, self.plain_axes, self.inputs.offset.size)
        if self.periodic_axes:
            angles = _take(x, self.periodic_axes, self.inputs.offset.size) * np.pi
            waves = [elementwise(jnp.cos, angles), elementwise(jnp.sin, angles)]
            features = concatenate([features, *waves] if self.plain_axes else waves)
        return features

    def _by_field(self, y: Any) -> list[Any]:
        ends = np.cumsum([0, *(units.offset.size for units in self.outputs)]).tolist()
        return [_take(y, range(a, b), ends[-1]) for a, b in itertools.pairwise(ends)]


class Model(eqx.Module):
    """From a point, ordered as `problem.inputs`, to the fields, ordered as `problem.outputs`."""

    branches: tuple[Branch, ...]
    laws: dict[str, Any]
    unknowns: dict[str, Inferred]  # after all else that trains, so last in the flat vector
    columns: tuple[int, ...] = eqx.field(static=True)  # of each output, among the branches'
    space: tuple[int, ...] = eqx.field(static=True)

    def __hash__(self) -> int:
        return id(self)  # `jax.jit` hashes its function, and Equinox would try to hash the arrays

    def __eq__(self, other: object) -> bool:
        # `jax.jit` also compares its function with itself, and under a trace arrays give no answer.
        return self is other or bool(super().__eq__(other))

    @property
    def networks(self) -> dict[str, Any]:
        """The network of each field."""
        return {field: branch.network for branch in self.branches for field in branch.fields}

    @property
    def values(self) -> dict[str, jax.Array]:
        """Of the unknown numbers and arrays."""
        return {name: unknown.value for name, unknown in self.unknowns.items()}

    @property
    def parameters(self) -> dict[str, Any]:
        """The value of each unknown, which for a law is its module."""
        return self.laws | self.values

    @property
    def engine(self) -> str:
        used = {"general" if fused_form(b.network) is None else "fused" for b in self.branches}
        return " and ".join(sorted(used))

    def __call__(self, point: Any) -> jax.Array:
        like = self.branches[0].inputs.offset
        point = jnp.atleast_1d(jnp.asarray(point, like.dtype))
        if point.shape != like.shape:
            raise ValueError(
                f"The network takes one point of shape {like.shape}, not {point.shape}. "
                "Use jax.vmap for many."
            )
        with full_products():
            return self._gather([branch(point) for branch in self.branches])

    def jet(self, point: jax.Array, orders: Sequence[Order]) -> list[jax.Array]:
        """The given derivatives of all the outputs."""
        with full_products():
            jets = [branch.jet(point, orders, self.space) for branch in self.branches]
        return [self._gather(pieces) for pieces in zip(*jets, strict=True)]

    def _gather(self, pieces: Sequence[jax.Array]) -> jax.Array:
        return _take(jnp.concatenate(pieces), self.columns, len(self.columns))


def _take(x: Any, indices: Sequence[int], size: int) -> Any:
    if tuple(indices) == tuple(range(size)):
        return x
    # Slices, since the transpose of a gather is a scatter, which is slow.
    runs = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1)
    spans = [slice(int(run[0]), int(run[-1]) + 1) if len(run) else slice(0) for run in runs]
    return linear(lambda part: jnp.concatenate([part[span] for span in spans]), x)
