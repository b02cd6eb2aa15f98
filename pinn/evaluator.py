"""Residuals and Jacobians over a whole batch, one compiled block at a time."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from .objective import Block, Objective, block_jacobian, block_residuals
from .sampling import CANDIDATES, Batch, Plan, blocks_of, host_uniforms
from .trainable import Skeleton


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


@dataclasses.dataclass(frozen=True)
class Evaluator:
    objective: Objective
    skeleton: Skeleton
    plan: Plan

    def residuals(self, vector: Any, blocks: Sequence[Block]) -> list[jax.Array]:
        vector = jax.device_put(vector)
        return [block_residuals(self.objective, self.skeleton, vector, b) for b in blocks]

    def jacobians(self, vector: Any, blocks: Sequence[Block]) -> Iterator[jax.Array]:
        vector = jax.device_put(vector)
        return (block_jacobian(self.objective, self.skeleton, vector, b) for b in blocks)

    def by_group(self, residuals: Any) -> list[np.ndarray]:
        """[block, point, row] for each group, from the residuals of whole blocks."""
        shapes = [(n, len(g.rows)) for n, g in zip(self.plan.counts, self.plan.groups, strict=True)]
        ends = np.cumsum([n * rows for n, rows in shapes])
        pieces = np.split(np.asarray(residuals).reshape(-1, ends[-1]), ends[:-1], axis=1)
        return [piece.reshape(-1, *shape) for piece, shape in zip(pieces, shapes, strict=True)]

    def squares(self, residuals: Any) -> np.ndarray:
        """The loss, by row."""
        with np.errstate(over="ignore"):
            return np.concatenate([(r**2).sum(axis=(0, 1)) for r in self.by_group(residuals)])

    def survey(self, vector: Any, plan: Plan, random: np.random.Generator) -> tuple[Batch, Any]:
        """Fresh points, and the residuals there by group."""
        batch = plan.draw(host_uniforms(random, vector.dtype))
        return batch, self.by_group(self.residuals(vector, blocks_of(batch)))

    def draw(
        self, vector: Any, plan: Plan, random: np.random.Generator, unbiased: bool = False
    ) -> list[Block]:
        """A batch on the device, as the plan's sampler would have it."""
        uniforms = host_uniforms(random, vector.dtype)
        if plan.sampler.adaptive:
            surveyed = self.survey(vector, plan.resized(CANDIDATES * plan.blocks), random)
            batch = plan.choose(*surveyed, uniforms, unbiased)
        else:
            batch = plan.draw(uniforms)
        return jax.device_put(blocks_of(batch))
