"""Factors for many solves, of a matrix whose cells are coupled only through joints.

The cells are eliminated first, in stacks of equal shape, which is static condensation. Only the
joints are left for fronts, so that a solve takes a few calls for many cells.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .frontal import Blocks, Factors, Front
from .krylov import by_parts

STACKED = 2**18  # entries of the cells' own blocks in one stack, so that it stays in the cache


class Stack(NamedTuple):
    cells: list[int]
    own: np.ndarray  # [cell, unknown]: their numbers
    joints: np.ndarray  # [cell, unknown]: those of its joints, among all the joints'
    blocks: list[np.ndarray]  # by power, [cell, own, own]
    right: np.ndarray  # [cell, own, joints]
    below: np.ndarray  # [cell, joints, own]


@dataclasses.dataclass(frozen=True)
class Polynomial:
    """Σ Aₖ λᵏ, in which only A₀ has joints. Its block for each of those is the identity."""

    stacks: list[Stack]
    sizes: np.ndarray  # by node, with none for a cell
    sums: Any  # sparse, from the joints of every stack to the distinct ones

    @classmethod
    def of(cls, powers: Sequence[Blocks], sizes: np.ndarray, count: int) -> "Polynomial":
        """For `count` cells. Of a larger block, the leading `sizes` rows and columns are taken."""
        from scipy import sparse  # slow to import

        size, first, shapes = sizes.tolist(), powers[0], dict[tuple[int, ...], list[int]]()
        around: list[list[int]] = [[] for _ in range(count)]
        for i, j in first:
            if i < count <= j:
                around[i].append(j)
        for cell, joints in enumerate(around):
            shapes.setdefault((size[cell], sum(size[j] for j in joints)), []).append(cell)
        starts, total = np.cumsum(sizes) - sizes, sizes[:count].sum()

        def stack(n: int, cells: list[int]) -> Stack:
            pairs, none = [(i, j) for i in cells for j in around[i]], np.zeros((n, n))
            nodes = np.array([j for _, j in pairs], int)
            offsets = starts[nodes] - total - np.cumsum(sizes[nodes]) + sizes[nodes]
            joints = offsets.repeat(sizes[nodes]) + np.arange(sizes[nodes].sum())
            blocks = [np.array([own.get((i, i), none)[:n, :n] for i in cells]) for own in powers]
            right = np.vstack([none[:0], *(first[i, j][:n, : size[j]].T for i, j in pairs)])
            below = np.vstack([none[:0], *(first[j, i][: size[j], :n] for i, j in pairs)])
            right, below = (own.reshape(len(cells), -1, n) for own in (right, below))
            own = starts[cells, None] + np.arange(n)
            return Stack(cells, own, joints.reshape(len(cells), -1), blocks, right.mT, below)

        stacks = [
            stack(n, cells[i : i + most])
            for (n, _), cells in shapes.items()
            for most in [STACKED // n**2 + 1]
            for i in range(0, len(cells), most)
        ]
        rows = np.concatenate([own.joints.ravel() for own in stacks])
        given = np.ones(len(rows)), rows, np.arange(len(rows) + 1)
        sums = sparse.csc_array(given, (sizes[count:].sum(), len(rows)))
        return cls(stacks, sizes * (np.arange(len(sizes)) >= count), sums)

    def times(self, power: int, x: np.ndarray) -> np.ndarray:
        """Aₖ x, for the columns of the cells' unknowns and k > 0."""
        found = np.empty_like(x)
        for stack in self.stacks:
            found[stack.own] = stack.blocks[power] @ x[stack.own]
        return found

    def at(self, shift: complex, fronts: list[Front], watch: Callable[[], None]) -> "Condensed":
        parts, elements = [], dict[int, tuple[np.ndarray, np.ndarray]]()
        for cells, _, joints, blocks, right, below in self.stacks:
            watch()
            inverse = _inverses(
                sum((shift**k * own for k, own in enumerate(blocks) if k), blocks[0])
            )
            parts.append((inverse, right := inverse @ -right))
            elements |= zip(cells, zip(joints, below @ right, strict=True), strict=True)
        size = self.sizes.tolist()
        units = {n: np.eye(n, dtype=type(shift)) for n in set(size)}
        ones = {(j, j): units[n] for j, n in enumerate(size)}
        return Condensed(self, parts, Factors.of(ones, fronts, self.sizes, watch, elements))


@dataclasses.dataclass(frozen=True)
class Condensed:
    matrix: Polynomial
    parts: list[tuple[np.ndarray, np.ndarray]]  # by stack: A⁻¹, and from the joints to the cells
    joints: Factors

    def solve(self, b: np.ndarray) -> np.ndarray:
        """For the columns of a matrix, whose rows are those of the cells."""
        pairs = list(zip(self.matrix.stacks, self.parts, strict=True))
        inner = [inverse @ b[stack.own] for stack, (inverse, _) in pairs]
        loads = [
            by_parts(stack.below.__matmul__, own).reshape(-1, b.shape[1])
            for (stack, _), own in zip(pairs, inner, strict=True)
        ]
        joints = self.joints.solve(-(self.matrix.sums @ np.concatenate(loads)))
        found = np.zeros(b.shape, joints.dtype)
        for (stack, (_, right)), own in zip(pairs, inner, strict=True):
            found[stack.own] = own + right @ joints[stack.joints]
        return found


def _inverses(blocks: np.ndarray) -> np.ndarray:
    """NaN if one is singular. The rows are scaled, since pivots are chosen by size."""
    scales = 1 / np.abs(blocks).max(axis=2, keepdims=True)
    try:
        return np.linalg.inv(blocks * scales) * scales.mT
    except np.linalg.LinAlgError:
        return blocks * np.nan
