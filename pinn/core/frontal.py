"""LU factors of a block-sparse matrix, by nested dissection and the multifrontal method.

The blocks belong to cells in space. These are halved again and again, and the cells that part two
halves are eliminated after both (George, 1973), in one dense *front* (Duff and Reid, 1983). So
nearly all the work is in LAPACK. Pivots are sought within a front's own cells.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

SMALL = 160  # unknowns: a part with no more is one front

Blocks = Mapping[tuple[int, int], np.ndarray]  # by the cells of its rows and of its columns


class Front(NamedTuple):
    own: list[int]
    rest: list[int]  # the later cells that it couples, in the order of elimination
    children: int  # how many of the fronts before it, not yet used, add to it


def dissection(pairs: np.ndarray, places: np.ndarray, sizes: np.ndarray) -> list[Front]:
    """The fronts in order, for cells at these places [cell, axis] that couple in these pairs."""
    edges = pairs[pairs[:, 0] != pairs[:, 1]]
    edges, parts = np.concatenate([edges, edges[:, ::-1]]), []
    side = np.zeros(len(sizes), bool)

    def halves(cells: np.ndarray, edges: np.ndarray, axis: int) -> tuple[Any, ...]:
        side[cells] = places[cells, axis] >= np.sort(places[cells, axis])[len(cells) // 2]
        crossing = edges[side[edges[:, 0]] & ~side[edges[:, 1]]]
        wall = min(map(np.unique, crossing.T), key=lambda own: sizes[own].sum())
        left = cells[~np.isin(cells, wall)]
        share = side[cells].mean()
        cost = (1 + sizes[wall].sum()) / (share * (1 - share)) if share < 1 else np.inf
        return cost, wall, left[side[left]], left[~side[left]]

    def divide(cells: np.ndarray, edges: np.ndarray) -> None:
        cost, wall, sides = np.inf, cells, []
        if len(cells) > 2 and sizes[cells].sum() > SMALL:
            ways = (halves(cells, edges, axis) for axis in range(places.shape[1]))
            cost, wall, *sides = min(ways, key=lambda way: way[0])
        sides = [each for each in sides if len(each) and cost < np.inf]
        for each in sides:
            divide(each, edges[np.isin(edges, each).all(axis=1)])
        wall = wall if cost < np.inf else cells
        parts.append((wall[np.lexsort(places[wall].T)].tolist(), len(sides)))

    divide(np.arange(len(sizes)), edges)
    rank = {cell: i for i, cell in enumerate(cell for own, _ in parts for cell in own)}
    neighbours: list[set[int]] = [set() for _ in sizes]
    for i, j in edges.tolist():
        if rank[j] > rank[i]:
            neighbours[i].add(j)
    fronts, waiting = [], list[list[int]]()
    for own, children in parts:
        rest = set[int]().union(*(neighbours[i] for i in own), *(waiting.pop() for _ in range(children)))
        waiting.append(sorted(rest - set(own), key=rank.__getitem__))
        fronts.append(Front(own, waiting[-1], children))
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
        cls, blocks: Blocks, fronts: list[Front], sizes: np.ndarray, watch: Callable[[], None] = lambda: None
    ) -> "Factors":
        """Of a larger block, the leading `sizes` rows and columns are taken.

        `watch` is called before each front, and may raise.
        """
        size, starts = sizes.tolist(), (np.cumsum(sizes) - sizes).tolist()
        scales = [1 / np.abs(blocks[i, i][:n, :n]).max(axis=1) for i, n in enumerate(size)]
        home = {cell: f for f, front in enumerate(fronts) for cell in front.own}
        first: list[list[tuple[int, int]]] = [[] for _ in fronts]
        for i, j in blocks:
            first[min(home[i], home[j])].append((i, j))

        def numbers(cells: list[int]) -> np.ndarray:
            return np.array([k for i in cells for k in range(starts[i], starts[i] + size[i])], int)

        steps, updates = [], list[tuple[list[int], np.ndarray]]()
        for front, pairs in zip(fronts, first, strict=True):
            watch()
            cells = front.own + front.rest
            ends = np.cumsum(sizes[cells], dtype=int).tolist()
            span = {i: slice(end - size[i], end) for i, end in zip(cells, ends, strict=True)}
            matrix = np.zeros((sizes[cells].sum(),) * 2, order="F")
            for i, j in pairs:
                matrix[span[i], span[j]] = blocks[i, j][: size[i], : size[j]] * scales[i][:, None]
            for _ in range(front.children):
                rest, update = updates.pop()
                runs = _runs([span[i] for i in rest])
                for rows, own_rows in runs:
                    for columns, own_columns in runs:
                        matrix[rows, columns] += update[own_rows, own_columns]
            if n := sizes[front.own].sum():
                lu, pivots, _ = lapack.dgetrf(matrix[:n, :n])
                right, below = matrix[:n, n:].copy("F"), matrix[n:, :n].copy("F")
                matrix = matrix[n:, n:].copy("F")
                if front.rest:
                    right = lapack.dgetrs(lu, pivots, right, overwrite_b=True)[0]
                    matrix = blas.dgemm(-1.0, below, right, 1.0, matrix, overwrite_c=True)
                own, others = numbers(front.own), numbers(front.rest)
                steps.append(_Factor(own, others, lu, pivots, right, below))
            updates.append((front.rest, matrix))
        return cls(steps, np.concatenate(scales))

    def solve(self, b: np.ndarray) -> np.ndarray:
        """A⁻¹ b, for a vector or the columns of a matrix."""
        x = (b.T * self.scales).T
        for own, rest, lu, pivots, _, below in self.steps:
            x[own] = lapack.dgetrs(lu, pivots, x[own])[0]
            x[rest] -= below @ x[own]
        for own, rest, _, _, right, _ in reversed(self.steps):
            x[own] -= right @ x[rest]
        return x

    def solve_transposed(self, b: np.ndarray) -> np.ndarray:
        x = b.copy()
        for own, rest, _, _, right, _ in self.steps:
            x[rest] -= right.T @ x[own]
        for own, rest, lu, pivots, _, below in reversed(self.steps):
            x[own] = lapack.dgetrs(lu, pivots, x[own] - below.T @ x[rest], trans=1)[0]
        return (x.T * self.scales).T


def _runs(spans: list[slice]) -> list[tuple[slice, slice]]:
    """Spans that follow each other joined, each with its place when all are laid end to end."""
    runs, end = list[tuple[slice, slice]](), 0
    for span in spans:
        start, own_start, end = span.start, end, end + span.stop - span.start
        if runs and runs[-1][0].stop == start:
            start, own_start = (each.start for each in runs.pop())
        runs.append((slice(start, span.stop), slice(own_start, end)))
    return runs
