"""The terms of a problem at points, for several members of its family at once."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ..core.chunks import in_chunks
from ..local.pointwise import CHUNK, Pointwise
from .inputs import Draws

BATCH = 32  # members, to which a smaller batch is padded
SINGLE = 256  # points at a time for one member, since waves make padding dear


@dataclasses.dataclass(frozen=True)
class Ensemble(Pointwise):
    """It serves the members last chosen, so that one plan and its tables serve them all.

    Points run through the members fastest, and differ between them only in their jets.
    """

    chosen: Draws = dataclasses.field(default_factory=dict)

    def choose(self, draws: Draws, members: np.ndarray | int) -> None:
        self.chosen.update({name: own[np.ravel(members)] for name, own in draws.items()})

    def _run(self, program: Callable[..., Any], terms: object, *batches: np.ndarray) -> Any:
        count = len(next(iter(self.chosen.values())))
        members = np.arange(BATCH if count > 1 else 1).clip(0, count - 1)
        waves = {
            name: own[members].reshape(-1, *self.parameters[name][-1].shape)
            for name, own in self.chosen.items()
        }
        points, tags, jets = batches
        if count == 1:
            first = _with(self.parameters, {name: own[0] for name, own in waves.items()})
            return in_chunks(functools.partial(program, terms, first), *batches, size=SINGLE)
        jets = jets.reshape(-1, count, *jets.shape[1:])
        given = points[::count], tags[::count], jets if count == BATCH else jets[:, members]
        run = functools.partial(_batched(program), terms, self.parameters, waves)
        found = in_chunks(run, *given, size=CHUNK[points.shape[1]] // BATCH)
        return jax.tree.map(lambda own: own[:, :count].reshape(len(points), *own.shape[2:]), found)


def _with(parameters: Any, waves: dict[str, Any]) -> dict[str, Any]:
    """The weights are the last array of a function."""
    return {**parameters, **{name: [*parameters[name][:-1], own] for name, own in waves.items()}}


@functools.lru_cache(256)
def _batched(program: Callable[..., Any]) -> Callable[..., Any]:
    def one(terms: object, parameters: Any, waves: dict[str, Any], *batches: jax.Array) -> Any:
        return program(terms, _with(parameters, waves), *batches)

    return jax.jit(jax.vmap(one, (None, None, 0, None, None, 1), 1))
