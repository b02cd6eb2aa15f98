"""The points of one step.

A batch is a stack of equally shaped *blocks*, each with some points of every group. Compiled code
sees one block, so adding points compiles nothing, and a block's work fits in a CPU's cache.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Points(NamedTuple):
    """A group's share of a sample. In a batch, each array has a leading axis of blocks."""

    points: Any
    tags: Any
    weights: Any  # their squares sum to one over the batch


Block = tuple[Points, ...]
Batch = tuple[Points, ...]


class Sample(NamedTuple):
    batch: Batch
    units: Sequence[Any]  # by group, the numbers [point, 1 + axis] that its region turned to points


def blocks_of(batch: Batch) -> list[Block]:
    return [
        tuple(Points(*(array[b] for array in points)) for points in batch)
        for b in range(len(batch[0].weights))
    ]
