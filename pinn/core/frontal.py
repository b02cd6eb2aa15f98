"""LU factors of a block-sparse matrix, by nested dissection and the multifrontal method.

The blocks belong to *nodes*: cells in space, and then joints, each of which couples two cells. The
cells are halved again and again, and the joints between two halves are eliminated after both
(George, 1973), in one dense *front* (Duff and Reid, 1983). So nearly all the work is in LAPACK.
Pivots are sought within a front's own nodes.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from .threads import all_threads

SMALL = 100  # unknowns: cells with no more are one front
LARGE = 1500  # a front with more is worth several threads

GETRF = {"f": lapack.dgetrf, "c": lapack.zgetrf}  # by the kind of number
GETRS = {"f": lapack.dgetrs, "c": lapack.zgetrs}
GEMM = {"f": blas.dgemm, "c": blas.zgemm}

Blocks = Mapping[tuple[int, int], np.ndarray]  # by the nodes of its rows and of its columns


class Front(NamedTuple):
    own: list[int]
    rest: list[int]  # the later nodes that it couples, in the order of elimination
    children: int  # how many of the fronts before it, not yet used, add to it


def dissection(pairs: np.ndarray, places: np.ndarray, sizes: np.ndarray) -> list[Front]:
    """The fronts in order, for cells at `places` [cell, axis] and the `pairs` of their joints."""
    count, fronts = len(places), []
    rank = np.zeros(count, int)

    def halves(cells: np.ndarray, joints: np.ndarray, axis: int) -> tuple[float, np.ndarray]:
        """The cells before the cut that is cheapest for its balance."""
        order = cells[np.argsort(places[cells, axis], kind="stable")]
        rank[order] = np.arange(len(cells))
        ends = np.sort(rank[pairs[joints]], axis=1).T
        opened, closed = (np.bincount(own, sizes[count + joints], len(cells)) for own in ends)
        before = np.arange(1, len(cells))
        costs = (1 + np.cumsum(opened - closed)[:-1]) / (before * (len(cells) - before))
        return costs.min(), order[: costs.argmin() + 1]

    def divide(cells: np.ndarray, joints: np.ndarray, outer: np.ndarray) -> None:
        if len(cells) == 1 or sizes[cells].sum() <= SMALL:
            own = [*cells.tolist(), *(count + joints).tolist()]
            return fronts.append(Front(own, (count + outer).tolist(), 0))
        ways = (halves(cells, joints, axis) for axis in range(places.shape[1]))
        first = min(ways, key=lambda way: way[0])[1]
        rank[cells], rank[first] = 1, 0
        sides = rank[pairs[joints]].sum(axis=1)
        wall, parts = joints[sides == 1], (first, cells[rank[cells] == 1])
        around = np.concatenate([wall, outer])
        for part, inner in zip(parts, (joints[sides == 0], joints[sides == 2]), strict=True):
            divide(part, inner, around[np.isin(pairs[around], part, kind="table").any(axis=1)])
        fronts.append(Front((count + wall).tolist(), (count + outer).tolist(), 2))

    divide(np.arange(count), np.arange(len(pairs)), np.zeros(0, int))
    return fronts


def entries(fronts: list[Front], sizes: np.ndarray) -> int:
    """How many numbers a factorisation holds at its peak, about."""
    own, rest = np.transpose([(sizes[f.own].sum(), sizes[f.rest].sum()) for f in fronts])
    return int((own * (own + 2 * rest)).sum() + 2 * ((own + rest) ** 2).max())


class _Factor(NamedTuple):
    own: np.ndarray  # the numbers of its unknowns
    rest: np.ndarray
    lu: np.ndarray
    pivots: np.ndarray
    right: np.ndarray  # A₁₁⁻¹ A₁₂
    below: np.ndarray  # A₂₁


@dataclasses.dataclass(frozen=True)
class Factors:
    steps: list[_Factor]
    scales: np.ndarray  # of the rows, since pivots are chosen by size

    @classmethod
    def of(
        cls,
        blocks: Blocks,
        fronts: list[Front],
        sizes: np.ndarray,
        watch: Callable[[], None] = lambda: None,
        elements: Mapping[int, tuple[np.ndarray, np.ndarray]] | None = None,
    ) -> "Factors":
        """Of a larger block, the leading `sizes` rows and columns are taken.

        `watch` is called before each front, and may raise. `elements` are what cells that are
        eliminated already add: the numbers of some unknowns, and a matrix for those.
        """
        size, starts = sizes.tolist(), np.cumsum(sizes) - sizes
        scales = [
            1 / np.abs(blocks[i, i][:n, :n]).max(axis=1, initial=0) for i, n in enumerate(size)
        ]
        places = np.zeros(sizes.sum(), int)
        home = {node: f for f, front in enumerate(fronts) for node in front.own}
        first: list[list[tuple[int, int]]] = [[] for _ in fronts]
        for i, j in blocks:
            first[min(home[i], home[j])].append((i, j))

        dtype = np.result_type(*{block.dtype for block in blocks.values()})
        steps, updates = [], list[tuple[list[int], np.ndarray]]()
        for front, pairs in zip(fronts, first, strict=True):
            watch()
            nodes = front.own + front.rest
            ends = np.cumsum(sizes[nodes], dtype=int)
            span = {
                i: slice(end - size[i], end) for i, end in zip(nodes, ends.tolist(), strict=True)
            }
            matrix = np.zeros((sizes[nodes].sum(),) * 2, dtype, order="F")
            numbers = np.arange(len(matrix)) + (starts[nodes] + sizes[nodes] - ends).repeat(
                sizes[nodes]
            )
            for i, j in pairs:
                matrix[span[i], span[j]] = blocks[i, j][: size[i], : size[j]] * scales[i][:, None]
            places[numbers] = np.arange(len(matrix))
            for unknowns, element in (elements[i] for i in front.own if elements and i in elements):
                rows = places[unknowns]
                matrix[rows[:, None], rows] += element
            for _ in range(front.children):
                rest, update = updates.pop()
                runs = _runs([span[i] for i in rest])
                rows = np.r_[*(run for run, _ in runs), :0]
                for columns, own in runs:
                    matrix[rows, columns] += update[:, own]
            if n := sizes[front.own].sum():
                with all_threads() if len(matrix) > LARGE else contextlib.nullcontext():
                    lu, pivots, right, below, matrix = _eliminated(matrix, n)
                steps.append(_Factor(numbers[:n], numbers[n:], lu, pivots, right, below))
            updates.append((front.rest, matrix))
        return cls(steps, np.concatenate(scales))

    def solve(self, b: np.ndarray) -> np.ndarray:
        """A⁻¹ b, for a vector or the columns of a matrix."""
        x = (b.T * self.scales).T
        for own, rest, lu, pivots, _, below in self.steps:
            x[own] = GETRS[lu.dtype.kind](lu, pivots, x[own])[0]
            x[rest] -= below @ x[own]
        for own, rest, _, _, right, _ in reversed(self.steps):
            x[own] -= right @ x[rest]
        return x

    def solve_transposed(self, b: np.ndarray) -> np.ndarray:
        x = b.copy()
        for own, rest, _, _, right, _ in self.steps:
            x[rest] -= right.T @ x[own]
        for own, rest, lu, pivots, _, below in reversed(self.steps):
            x[own] = GETRS[lu.dtype.kind](lu, pivots, x[own] - below.T @ x[rest], trans=1)[0]
        return (x.T * self.scales).T


def _eliminated(matrix: np.ndarray, n: int) -> tuple[np.ndarray, ...]:
    """The parts of a `_Factor` for the first n unknowns, and the Schur complement."""
    kind = matrix.dtype.kind
    lu, pivots, _ = GETRF[kind](matrix[:n, :n])
    right, below, rest = (own.copy("F") for own in (matrix[:n, n:], matrix[n:, :n], matrix[n:, n:]))
    if len(rest):
        right = GETRS[kind](lu, pivots, right, overwrite_b=True)[0]
        rest = GEMM[kind](-1.0, below, right, 1.0, rest, overwrite_c=True)
    return lu, pivots, right, below, rest


def _runs(spans: list[slice]) -> list[tuple[slice, slice]]:
    """Spans that follow each other joined, each with its place when all are laid end to end."""
    runs, end = list[tuple[slice, slice]](), 0
    for span in spans:
        start, own_start, end = span.start, end, end + span.stop - span.start
        if runs and runs[-1][0].stop == start:
            start, own_start = (each.start for each in runs.pop())
        runs.append((slice(start, span.stop), slice(own_start, end)))
    return runs
