"""The solutions for some values of the ranges, interpolated to all of them, as one module."""

import dataclasses
from collections.abc import Sequence
from typing import cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..core.trainable import PartlyFixed
from .local import Mosaic, Slabs
from .model import Model
from .morph import Morph


class Design(PartlyFixed):
    """From the coordinates and the values s of the ranges to the fields.

    The morph carries the point x to X_j in the shape of each member u_j, and with the weights
    ℓ_j(s) of polynomial interpolation, u = Σ ℓ_j u_j(X_j + x − Σ ℓ_k X_k). That interpolates along
    the path through the X_j, and along any path beside it. So the X_j are held fixed under
    derivatives, which are then interpolated as the fields are, however rough the morph is in x.
    """

    members: tuple[Mosaic, ...]  # for each subdomain, stacked
    combination: jax.Array  # [term, member]: from the members to the terms of Newton's form
    morph: Morph
    values: jax.Array  # [member, range]
    knots: jax.Array  # [range, level]: the values, or their logarithms
    degrees: jax.Array  # [term, range]
    columns: tuple[int, ...] = eqx.field(static=True)  # of each output, among the mosaics'
    fixed_fields = ("values", "knots")

    @eqx.filter_jit  # or each call outside `jit` would compile its loops afresh
    def __call__(self, point: jax.Array) -> jax.Array:
        x, values = jnp.split(point, [len(point) - len(self.knots)])
        logs = np.array(self.morph.logs)
        z = jnp.where(logs, jnp.log(jnp.where(logs, values, 1)), values)
        shares = newton_terms(z, self.knots, self.degrees) @ self.combination
        held = jax.lax.stop_gradient(point)
        places = jax.lax.map(lambda target: self.morph(held, target), self.values)
        shift = x - shares @ places

        def member(each: tuple[tuple[Mosaic, ...], jax.Array]) -> jax.Array:
            return jnp.concatenate([own(each[1] + shift) for own in each[0]])

        return (shares @ jax.lax.map(member, (self.members, places)))[np.array(self.columns)]


def newton_terms(z: jax.Array, knots: jax.Array, degrees: jax.Array) -> jax.Array:
    """Products over the ranges of Π (z − z_i) / (z_k − z_i), for i below the degree k."""
    below = np.tri(knots.shape[1], k=-1, dtype=bool)  # [k, i]
    gaps = knots[:, :, None] - knots[:, None] + ~below * np.eye(len(below))
    factors = (z[:, None] - knots)[:, None] / gaps * below + ~below
    return factors.prod(axis=2)[np.arange(len(z)), degrees].prod(axis=1)


def design_of(model: Model) -> Design | None:
    found = getattr(model.branches[0].network, "network", None)
    return found if isinstance(found, Design) else None


def stacked(mosaics: Sequence[Mosaic]) -> Mosaic:
    """Padded to one size, so that one program serves them all."""
    names = ["degree", "depth"] + ["stages"] * isinstance(mosaics[0], Slabs)
    most = {name: max(getattr(own, name) for own in mosaics) for name in names}

    def widened(own: Mosaic) -> Mosaic:
        wide, given = dataclasses.replace(own, **most), np.asarray(own.weights)
        places = {tuple(power): i for i, power in enumerate(wide.powers.tolist())}
        weights = np.zeros((len(given), wide.width, given.shape[2]))
        weights[:, [places[tuple(power)] for power in own.powers.tolist()]] = given
        return dataclasses.replace(wide, weights=cast(jax.Array, weights))

    def stack(*leaves: np.ndarray) -> np.ndarray:
        """No index leads to the added nodes and cells, and an added slot repeats the last."""
        shape = np.max([np.shape(own) for own in leaves], axis=0)
        pads = ([(0, extra) for extra in shape - np.shape(own)] for own in leaves)
        pairs = zip(map(np.asarray, leaves), pads, strict=True)
        return np.stack([np.pad(a, pad, "edge") if np.any(pad) else a for a, pad in pairs])

    return jax.device_put(jax.tree.map(stack, *map(widened, mosaics)))


def unstacked(stack: Mosaic) -> list[Mosaic]:
    leaves, structure = jax.tree.flatten(stack)
    return [
        jax.tree.unflatten(structure, own) for own in zip(*map(np.asarray, leaves), strict=True)
    ]
