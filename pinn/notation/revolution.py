"""The operators in a body of revolution, where nothing depends on the angle θ.

Components are listed along the section's coordinates, and then along the hoop. The basis turns
with the angle: ∂e_r/∂θ = e_θ and ∂e_θ/∂θ = −e_r. Every hoop term comes from that.
"""

import dataclasses
import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np

from ..core.errors import ProblemError
from . import jaxprs

LONGEST = 3  # entries of a vector; a longer array is a list of scalars


@dataclasses.dataclass(frozen=True)
class Revolution:
    space: tuple[int, ...]
    radius: int  # the axis of the point
    size: int = LONGEST  # of the vectors that operators return; `sizes` finds the least that serves

    @property
    def hoop(self) -> int:
        """Its place among the components."""
        return len(self.space)

    @property
    def radial(self) -> int:
        return self.space.index(self.radius)

    @property
    def is_right_handed(self) -> bool:
        """As (r, θ, z) and (z, r, θ) are, and (r, z, θ) is not."""
        return self.hoop == self.radial + 1

    def grad(self, value: jax.Array) -> jax.Array:
        is_directed = self._is_directed(value, "grad")
        value = self._completed(value) if is_directed else value
        parts = [jaxprs.partial_p.bind(value, axis=axis) for axis in self.space]
        if not is_directed:
            return padded(jnp.stack(parts, axis=-1), self.size)
        hoop = self._turned(value) / self._r()
        return padded(jnp.stack([*parts, hoop], axis=-1), len(value))

    def div(self, value: jax.Array) -> jax.Array:
        if not value.ndim or not self.hoop <= value.shape[-1] <= LONGEST:
            raise ProblemError(
                f"div needs a last axis of length {self.hoop} to {LONGEST}, but got shape "
                f"{value.shape}. Pass a vector, such as grad(T) or [ur{', uz' * (self.hoop > 1)}]."
            )
        is_tensor = self._is_directed(value, "div") and value.ndim > 1
        parts = [
            jaxprs.partial_p.bind(value[..., i], axis=axis, is_radial=axis == self.radius)
            for i, axis in enumerate(self.space)
        ]
        parts += [self._turned(value[..., self.hoop]) / self._r()] if is_tensor else []
        found = functools.reduce(operator.add, parts)
        return self.fitted(found) if is_tensor and found.ndim == 1 else found

    def laplacian(self, value: jax.Array) -> jax.Array:
        found = self.div(self.grad(value))
        return found if found.ndim < 2 else found[tuple(map(slice, value.shape))]

    def curl(self, value: jax.Array) -> jax.Array:
        """A scalar stands for a hoop component, and that of a vector in the section is one."""
        if value.shape not in ((), *((n,) for n in range(self.hoop, LONGEST + 1))):
            raise ProblemError(f"curl got shape {value.shape}. Pass a vector, or its hoop entry.")
        vector = padded(value, LONGEST) if value.ndim else value * np.eye(LONGEST)[self.hoop]
        g = self.grad(vector)
        found = jnp.stack([g[2, 1] - g[1, 2], g[0, 2] - g[2, 0], g[1, 0] - g[0, 1]])
        found = found if self.is_right_handed else -found
        if self.hoop == 1 or value.shape == (LONGEST,):
            return found
        return found[self.hoop] if value.ndim else self.fitted(found)

    def fitted(self, vector: jax.Array) -> jax.Array:
        """With `size` entries. Any that are dropped must turn out to be zero."""
        if len(vector) > self.size:
            jaxprs.dropped_p.bind(jax.lax.stop_gradient(vector[self.size :]))
        return padded(vector[: self.size], self.size)

    def _r(self) -> jax.Array:
        return jaxprs.coordinate_p.bind(jnp.zeros(()), axis=self.radius)

    def _is_directed(self, value: jax.Array, name: str) -> bool:
        """Whether it is a vector or a tensor, and not one or many scalars."""
        if not value.ndim or max(value.shape) > LONGEST or value.size < self.hoop:
            return False
        if value.ndim > 1 and (len(set(value.shape)) > 1 or len(value) <= self.hoop):
            raise ProblemError(f"{name} got a tensor of shape {value.shape}. {self.advice}")
        if len(value) > self.hoop or self.hoop > 1:
            jaxprs.directed_p.bind(jax.lax.stop_gradient(value))
        return True

    @property
    def advice(self) -> str:
        """On a tensor that is too small."""
        size = self.hoop + 1
        return (
            f"In a body of revolution a tensor is {size} × {size}, since its last entry, such as "
            f"the hoop stress, is seldom zero. Build it from grad(u) and jnp.eye({size}), or from "
            f"vectors of {size} entries."
        )

    def _completed(self, value: jax.Array) -> jax.Array:
        return padded(value, max(self.hoop + 1, self.size, len(value)), range(value.ndim))

    def _turned(self, value: jax.Array) -> jax.Array:
        """Its derivative by the angle."""
        turn = np.zeros((len(value), len(value)))
        turn[self.hoop, self.radial], turn[self.radial, self.hoop] = 1, -1
        parts = (jnp.moveaxis(jnp.tensordot(turn, value, (1, a)), 0, a) for a in range(value.ndim))
        return functools.reduce(operator.add, parts)


def padded(value: jax.Array, size: int, axes: range = range(-1, 0)) -> jax.Array:
    """With zeros added along some axes, up to a size."""
    for axis in axes:
        if (more := size - value.shape[axis]) > 0:
            shape = list(value.shape)
            shape[axis] = more
            value = jnp.concatenate([value, np.zeros(shape, value.dtype)], axis)
    return value
