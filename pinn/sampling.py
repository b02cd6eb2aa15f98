"""Where the collocation points lie, and how many there are.

A batch is a stack of equally shaped *blocks*, each with some points of every group. Compiled code
sees one block, so adding points compiles nothing, and a block's work fits in a CPU's cache.
The same code draws with NumPy on the host and with JAX on the device.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import jax
import numpy as np

from .errors import require_count
from .geometry import Patches
from .geometry.regions import low_discrepancy
from .lowering import Group
from .objective import Block, Points

Batch = tuple[Points, ...]
Uniforms = Callable[[int, tuple[int, ...]], Any]  # (group, shape) → numbers in [0, 1)

GRADED_SHARE = 0.15
MARGIN = 1e-6  # keeps the equations off the boundary itself
CANDIDATES = 6  # for each point that adaptive sampling keeps


@dataclasses.dataclass(frozen=True)
class Sampler:
    """interior: points for the equations.
    boundary: points for each region that has conditions.
    every: steps between redraws; None never redraws, and "auto" suits the optimiser.
    """

    interior: int | None = 1000
    boundary: int | None = 200
    every: int | Literal["auto"] | None = "auto"
    even: ClassVar[bool] = False
    adaptive: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name in ("interior", "boundary", "every"):
            if (value := getattr(self, name)) is not None and (name, value) != ("every", "auto"):
                require_count(f"{type(self).__name__}: {name}", value)

    def period(self, automatic: int) -> int:
        return automatic if self.every == "auto" else self.every or 2**30


@dataclasses.dataclass(frozen=True)
class Uniform(Sampler):
    """Independent, uniformly random points. See `Sampler` for the arguments."""


@dataclasses.dataclass(frozen=True)
class QuasiRandom(Sampler):
    """Evenly spread points, shifted at random. See `Sampler` for the arguments."""

    even: ClassVar[bool] = True


@dataclasses.dataclass(frozen=True)
class Adaptive(Sampler):
    """More points where the residual is large, and near the boundary.

    Counts left out are chosen, and raised as needed, by the solver. See `Sampler`.
    """

    interior: int | None = None
    boundary: int | None = None
    even: ClassVar[bool] = True
    adaptive: ClassVar[bool] = True


@dataclasses.dataclass(frozen=True)
class Plan:
    """The shape of a batch. `counts` are per block, and `totals` per batch, by group."""

    groups: tuple[Group, ...]
    sampler: Sampler
    blocks: int
    counts: tuple[int, ...]
    totals: tuple[int, ...]

    @classmethod
    def of(cls, groups: Sequence[Group], sampler: Sampler, rows: int, block_rows: int) -> "Plan":
        """About `rows` equation rows in all, unless the sampler says, in blocks of `block_rows`."""
        per_block = max(16, block_rows // len(groups[0].rows))
        interior = sampler.interior or per_block * math.ceil(rows / len(groups[0].rows) / per_block)

        def total(group: Group) -> int:
            if group is groups[0]:
                return interior
            faces = len(group.region.lower) if isinstance(group.region, Patches) else 1
            share = min(max(faces, 2) / 16, 0.5)
            return group.region.count or sampler.boundary or math.ceil(interior * share)

        totals = tuple(map(total, groups))
        blocks = math.ceil(max(totals) / per_block)
        return cls((*groups,), sampler, blocks, tuple(-(-n // blocks) for n in totals), totals)

    @property
    def rows(self) -> int:
        return self.blocks * sum(
            n * len(g.rows) for n, g in zip(self.counts, self.groups, strict=True)
        )

    def resized(self, blocks: int) -> "Plan":
        """More points, in blocks of the same shape."""
        totals = (
            g.region.count or n * blocks for g, n in zip(self.groups, self.counts, strict=True)
        )
        return dataclasses.replace(self, blocks=blocks, totals=tuple(totals))

    def draw(self, uniforms: Uniforms) -> Batch:
        """Points with no regard to the residual."""
        return tuple(self._draw(g, uniforms) for g in range(len(self.groups)))

    def _draw(self, g: int, uniforms: Uniforms) -> Points:
        region, total, slots = self.groups[g].region, self.totals[g], self.blocks * self.counts[g]
        dimension = self.groups[0].region.spread(1, 1)[1].shape[1]
        # Spare slots repeat points, which then share their weight.
        index = np.arange(slots) % total
        weights = 1 / np.sqrt(total * np.bincount(index)[index])
        shift = uniforms(g, (1 if self.sampler.even else slots, dimension + 1))
        xp, dtype = shift.__array_namespace__(), shift.dtype
        if region.count:
            pick = xp.asarray((index + 0.5) / total, dtype=dtype)
        else:
            pick = (xp.asarray(index, dtype=dtype) + shift[0, -1]) / total
        if self.sampler.even:
            unit = (
                xp.asarray(low_discrepancy(total, dimension)[index], dtype=dtype) + shift[:, :-1]
            ) % 1
        else:
            unit = shift[:, :-1] if slots == total else shift[index, :-1]
        if self.sampler.adaptive:
            unit = xp.where(_graded_entries(total, dimension)[index], _towards_ends(unit), unit)
        points, tags = region.place(pick, xp.clip(unit, MARGIN, 1 - MARGIN))
        return _in_blocks(Points(points, tags, xp.asarray(weights, dtype=dtype)), self.blocks)

    def choose(
        self, candidates: Batch, residuals: Sequence[Any], uniforms: Uniforms, unbiased: bool
    ) -> Batch:
        """Keep candidates with odds ∝ |r| / mean |r| + 1 (Wu et al., 2023).

        With `unbiased`, weights undo that preference (priority sampling, Duffield et al., 2007).
        """
        chosen = list(self.draw(uniforms))
        for g, (group, residual) in enumerate(zip(self.groups, residuals, strict=True)):
            if group.region.count:
                continue
            points, tags, weights = (a.reshape(-1, *a.shape[2:]) for a in candidates[g])
            xp, total = points.__array_namespace__(), self.totals[g]
            size = xp.sqrt((residual.reshape(len(points), -1) ** 2).sum(axis=1))
            size = xp.where(xp.isfinite(size), size, 0)
            odds = size / xp.where(size.any(), size.mean(), 1) + 1
            priority = odds / (1 - uniforms(len(self.groups) + g, odds.shape))
            ranking = xp.argsort(-priority)
            keep = ranking[np.arange(self.blocks * self.counts[g]) % total]
            share = chosen[g].weights.ravel()
            if unbiased:
                stands_for = xp.maximum(1, priority[ranking[total]] / odds[keep])
                share = share * weights[keep] * xp.sqrt(total * stands_for)
            chosen[g] = _in_blocks(Points(points[keep], tags[keep], share), self.blocks)
        return tuple(chosen)


def host_uniforms(random: np.random.Generator, dtype: str) -> Uniforms:
    return lambda _, shape: random.random(shape, dtype=np.dtype(dtype))  # type: ignore[arg-type]


def device_uniforms(key: jax.Array, dtype: str) -> Uniforms:
    return lambda group, shape: jax.random.uniform(jax.random.fold_in(key, group), shape, dtype)


def blocks_of(batch: Batch) -> list[Block]:
    return [
        tuple(Points(*(array[b] for array in points)) for points in batch)
        for b in range(len(batch[0].weights))
    ]


def _in_blocks(points: Points, blocks: int) -> Points:
    return Points(*(array.reshape(blocks, -1, *array.shape[1:]) for array in points))


def _graded_entries(count: int, dimension: int) -> np.ndarray:
    random = np.random.default_rng(0)
    axes = random.random((count, dimension)) < min(0.6, 1.5 / dimension)
    axes[np.arange(count), random.integers(dimension, size=count)] |= ~axes.any(axis=1)
    return axes & (random.random((count, 1)) < GRADED_SHARE)


def _towards_ends(unit: Any) -> Any:
    """Log-uniform distances of 1e-4 to 1e-1 from an end, where a network could hide a defect."""
    distance = 10 ** (-4 + 3 * (2 * unit % 1))
    return unit.__array_namespace__().where(unit < 0.5, distance, 1 - distance)
