"""Many observations as fewer, so that an estimate's work and memory do not grow with their number.

Neighbours respond almost alike to a change of the weights. So each bin of them becomes one
observation at one of them, with their weighted mean misfit and the precision of that mean. All else
that a fit needs of them is the sum of squares about that mean.
"""

import dataclasses
import math
import weakref
from typing import NamedTuple

import numpy as np

from ..core import clock
from ..geometry import Region
from ..system.blocks import block_transpose
from ..system.evaluator import Validation
from ..system.sampling import Points, Sample, blocks_of
from ..system.state import State
from .correlation import binned, sums

BINS = 8192  # for a table that has over twice as many rows
BLOCK_POINTS = 768

_BINS = weakref.WeakKeyDictionary[Region, tuple[np.ndarray, np.ndarray]]()


class Merged(NamedTuple):
    state: State
    scatter: list[np.ndarray]  # like its residuals: the sum of squares that each leaves out


def merged(state: State) -> Merged:
    """The same state, if no table is long."""
    (sample, residuals), groups = state.validation, state.setup.system.groups
    is_long = [g.kind == "data" and (g.region.count or 0) > 2 * BINS for g in groups]
    if not any(is_long):
        return Merged(state, [np.zeros_like(own) for own in residuals])
    parts = []
    for group, long, points, rows in zip(groups, is_long, sample.batch, residuals, strict=True):
        live = [array[points.weights > 0] for array in (*points, rows)]
        parts.append(_in_bins(group.region, *live) if long else [*live, 0 * live[-1]])
    clock.check(pauses=1)  # blocks of another size are compiled anew
    blocks = math.ceil(max(len(part[0]) for part in parts) / BLOCK_POINTS)
    dealt = [_dealt(part, blocks) for part in parts]
    plan = dataclasses.replace(state.plan, counts=tuple(part[0].shape[1] for part in dealt))
    batch = tuple(Points(*part[:3]) for part in dealt)
    validation = Validation(Sample(batch, ()), [part[3] for part in dealt])
    state = dataclasses.replace(state.with_plan(plan), validation=validation)
    return Merged(state, [part[4] for part in dealt])


def fitted_slope(state: State) -> np.ndarray:
    """Jᵀr over the fitted rows, which needs no J."""
    clock.check(pauses=1)  # it compiles
    evaluator, (sample, residuals) = state.evaluator, state.validation
    rows = evaluator.flat(residuals) * evaluator.fitted[evaluator.row_numbers]
    pairs = (pair for pair in zip(blocks_of(sample.batch), rows, strict=True) if pair[1].any())
    given, total = (evaluator.objective, evaluator.skeleton, state.vector), 0.0 * state.vector
    return sum((np.asarray(block_transpose(*given, p), float) for p in clock.checked(pairs)), total)


def _in_bins(
    region: Region, points: np.ndarray, tags: np.ndarray, weights: np.ndarray, rows: np.ndarray
) -> list[np.ndarray]:
    """Points, tags, weights, residuals and scatter. A tag holds values, and then their factors."""
    if region not in _BINS:
        bins = binned(points, BINS)
        # A random member, since the middles would leave the edges of the domain unobserved.
        order = np.random.default_rng(0).permutation(len(bins))
        _BINS[region] = bins, order[np.unique(bins[order], return_index=True)[1]]
    (bins, chosen), (values, factors) = _BINS[region], np.split(tags, 2, axis=1)
    precisions = np.sqrt(sums(bins, factors**2))
    shares = factors / np.where(precisions > 0, precisions, 1)[bins]
    means = sums(bins, shares * rows)
    scatter = sums(bins, (rows - shares * means[bins]) ** 2)
    tags = np.hstack([sums(bins, shares**2 * values), precisions]).astype(tags.dtype)
    return [points[chosen], tags, weights[chosen], means, scatter]


def _dealt(part: list[np.ndarray], blocks: int) -> list[np.ndarray]:
    """In blocks. Spare slots repeat points, with no weight."""
    slots = np.arange(blocks * math.ceil(len(part[0]) / blocks)).reshape(blocks, -1)
    points, tags, weights, *rows = (array[slots % len(array)] for array in part)
    is_live = slots < len(part[0])
    return [points, tags, weights * is_live, *(own * is_live[..., None] for own in rows)]
