"""The Jacobian as blocks, in which cells are coupled only through *joints*.

Two cells feel each other through a few functions on their common face. Those get unknowns of their
own, as in hybridised finite elements, so that a factorisation's fronts grow with the features of a
face and not with those of a cell.
"""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.linalg import lapack

RANK = 1e-13  # of the largest: a function on a face that is only rounding
PIN = 1e-4  # of the stiffness with which a cell's faces hold it


@dataclasses.dataclass
class Matrix:
    """Its nodes are the cells and then the joints. A block has the coarse unknowns first."""

    coarse: list[int]  # by node, the unknowns of the space of the solution
    richer: list[int]
    # By cell of a flow: the rows of the mean constraints, and the columns of the mean pressures.
    means: Mapping[int, tuple[np.ndarray, np.ndarray]] = dataclasses.field(default_factory=dict)
    blocks: dict[tuple[int, int], np.ndarray] = dataclasses.field(default_factory=dict)
    pairs: list[tuple[int, int]] = dataclasses.field(default_factory=list)  # of each joint

    def add(self, i: int, j: int, block: np.ndarray) -> None:
        if (i, j) in self.blocks:
            self.blocks[i, j] += block
        else:
            self.blocks[i, j] = block.copy()

    def plus(self, other: "Matrix", factor: complex) -> "Matrix":
        """With the joints of both."""
        count, offset, blocks = other.count, len(self.pairs), dict(self.blocks)
        for nodes, block in other.blocks.items():
            i, j = (node + offset * (node >= count) for node in nodes)
            block = factor * block if i < count else block
            blocks[i, j] = blocks[i, j] + block if (i, j) in blocks else block
        sizes = self.coarse + other.coarse[count:], self.richer + other.richer[count:]
        return Matrix(*sizes, self.means, blocks, self.pairs + other.pairs)

    def times(self, extra: int, columns: np.ndarray) -> np.ndarray:
        """Of the cells' unknowns, in the richer space if there are `extra` degrees."""
        sizes, count = self.richer if extra else self.coarse, self.count
        given, found = (np.zeros((sum(sizes), columns.shape[1])) for _ in range(2))
        given[: len(columns)] = columns
        x, y = (np.split(own, np.cumsum(sizes)) for own in (given, found))
        for (i, j), block in self.blocks.items():
            if j < count <= i:
                x[i] -= block[: sizes[i], : sizes[j]] @ x[j]
        for (i, j), block in self.blocks.items():
            if i < count:
                y[i] += block[: sizes[i], : sizes[j]] @ x[j]
        return found[: len(columns)]

    @property
    def count(self) -> int:
        """Of the cells."""
        return len(self.coarse) - len(self.pairs)

    def fill(self, cell: int) -> None:
        """Give a row to each weight whose feature is zero, which keeps it so."""
        block = self.blocks[cell, cell]
        unused = np.flatnonzero(~block.any(axis=1) & ~block.any(axis=0))
        block[unused, unused] = 1

    def pin(self, cell: int, output: int) -> None:
        """Tie an output's mean in a cell to its present value, since nothing else fixes its level.

        If the rows cannot all hold, each step then moves the level, which counts as error.
        """
        self.blocks[cell, cell][output, output] *= 1 + PIN

    def pin_pressure(self, cell: int, output: int) -> None:
        """The same for the mean pressure. It is a source of mass, if the flows do not add up."""
        block, places = self.blocks[cell, cell], (self.means[cell][0], output)
        is_joined = any(cell in pair for pair in self.pairs)
        block[places] += block[places] if is_joined else 1

    def couple(
        self, cells: tuple[int, int], tests: Sequence[np.ndarray], slopes: Sequence[np.ndarray]
    ) -> None:
        """As `join` does, but with no joint, whose unknowns would mix the rows."""
        for i, test in zip(cells, tests, strict=True):
            for j, slope in zip(cells, slopes, strict=True):
                self.add(i, j, test.T @ slope)

    def join(
        self, cells: tuple[int, int], tests: Sequence[np.ndarray], slopes: Sequence[np.ndarray]
    ) -> None:
        """Couple two cells by Σ testᵀ slope. By side, these are [point and row, weight]."""
        a, b = (self.coarse[cell] for cell in cells)
        for side in (k for k, cell in enumerate(cells) if cell in self.means):
            tests, slopes = self._with_mean(cells[side], side, tests, slopes)
        floor = RANK * max(np.abs(own).max() for own in slopes)
        first = _range(np.hstack([slopes[0][:, :a], slopes[1][:, :b]]), floor)
        rest = np.hstack([slopes[0][:, a:], slopes[1][:, b:]])
        second = _range(rest - first @ (first.T @ rest), floor)
        basis, joint = np.hstack([first, second - first @ (first.T @ second)]), len(self.coarse)
        self.coarse.append(first.shape[1])
        self.richer.append(basis.shape[1])
        self.pairs.append(cells)
        self.blocks[joint, joint] = np.eye(basis.shape[1])
        for cell, test, slope in zip(cells, tests, slopes, strict=True):
            self.add(cell, joint, test.T @ basis)
            self.add(joint, cell, -basis.T @ slope)

    def _with_mean(
        self, cell: int, side: int, tests: Sequence[np.ndarray], slopes: Sequence[np.ndarray]
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """With the velocity given on its joints, any set of cells leaves its mean pressure free,
        and its front would be singular. So the cell's own block takes over the slope by that.
        """
        (rows, columns), size = self.means[cell], np.abs(slopes[side]).max()
        own = tests[side][:, rows].T @ slopes[side][:, columns]
        self.blocks[cell, cell][np.ix_(rows, columns)] += own
        tests, slopes = (
            [np.vstack([each, np.zeros((len(rows), each.shape[1]))]) for each in part]
            for part in (tests, slopes)
        )
        tests[side][-len(rows) :, rows] = -own.T / size
        slopes[side][-len(rows) :, columns] = size * np.eye(len(rows))
        return tests, slopes


def _range(matrix: np.ndarray, floor: float) -> np.ndarray:
    """An orthonormal basis of the columns, by QR with pivoting."""
    packed, _, scales, _, _ = lapack.dgeqp3(matrix)
    rank = np.count_nonzero(np.abs(packed.diagonal()) > floor)
    return lapack.dorgqr(packed[:, :rank], scales[:rank])[0] if rank else packed[:, :0]
