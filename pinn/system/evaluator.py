"""Residuals and Jacobians over a whole batch, one compiled block at a time."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from ..core import clock
from ..core.arrays import Array
from ..core.quick_compile import quick_at_first
from ..core.trainable import Skeleton
from .blocks import block_jacobian, block_residuals
from .objective import Objective
from .sampling import Block, Plan, Sample, blocks_of, host_uniforms


class Validation(NamedTuple):
    """The residuals on fresh points, as [block, point, row] for each group."""

    sample: Sample
    residuals: list[np.ndarray]

    @property
    def squares(self) -> np.ndarray:
        """The loss, by row."""
        with np.errstate(over="ignore"):
            return np.concatenate([np.square(r, dtype=float).sum((0, 1)) for r in self.residuals])

    @property
    def loss(self) -> float:
        return float(self.squares.sum())


@dataclasses.dataclass(frozen=True)
class Evaluator:
    objective: Objective
    skeleton: Skeleton
    plan: Plan
    fitted: np.ndarray  # by row of the system: whether it is not expected to vanish

    @property
    def row_numbers(self) -> np.ndarray:
        """For each residual of a block, its row of the system."""
        ends = np.cumsum(self.plan.widths)
        return self.flat([np.arange(a, b) for a, b in zip([0, *ends], ends, strict=False)])[0]

    def flat(self, groups: Sequence[np.ndarray]) -> np.ndarray:
        """[block, residual], from arrays that broadcast to each group's [block, point, row]."""
        shapes = zip(groups, self.plan.counts, self.plan.widths, strict=True)
        full = (np.broadcast_arrays(array, np.empty((1, n, w)))[0] for array, n, w in shapes)
        return np.concatenate([array.reshape(len(array), -1) for array in full], axis=1)

    def residuals(self, vector: Array, blocks: Sequence[Block]) -> list[jax.Array]:
        program = quick_at_first(block_residuals)
        return [program(self.objective, self.skeleton, vector, b) for b in clock.checked(blocks)]

    def jacobians(
        self, vector: Array, blocks: Sequence[Block], spares: Sequence[Array] = ()
    ) -> Iterator[Array]:
        """`spares` are earlier ones, to write over: fresh memory costs more than the writing."""
        for block, spare in itertools.zip_longest(clock.checked(blocks), spares):
            yield block_jacobian(self.objective, self.skeleton, vector, block, spare)

    def by_group(self, residuals: Array | Sequence[Array]) -> list[np.ndarray]:
        """[block, point, row] for each group, from the residuals of whole blocks."""
        shapes = list(zip(self.plan.counts, self.plan.widths, strict=True))
        ends = np.cumsum([count * width for count, width in shapes])
        pieces = np.split(np.asarray(residuals).reshape(-1, ends[-1]), ends[:-1], axis=1)
        return [piece.reshape(-1, *shape) for piece, shape in zip(pieces, shapes, strict=True)]

    def validation(self, vector: Array, plan: Plan, random: np.random.Generator) -> Validation:
        sample = plan.draw(host_uniforms(random, vector.dtype))
        residuals = self.by_group(self.residuals(vector, blocks_of(sample.batch)))
        # The order in memory decides that of a sum, and a resumed solve must round alike.
        return Validation(sample, list(map(np.ascontiguousarray, residuals)))
