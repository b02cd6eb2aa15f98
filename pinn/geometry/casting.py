"""Which of many segments or triangles an axis-aligned line crosses."""

from collections.abc import Iterator

import numpy as np

MOST_ENTRIES = 2**22  # of the grid, over all its cells
PAIRS = 2**18  # of a line and a facet, tested at once
PADDING = 4e-6  # of the facets' extent, so that a point finds those that it nearly touches


def ranges(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths laid end to end: each entry's run, and its place in it."""
    runs = np.repeat(np.arange(len(counts)), counts)
    return runs, np.arange(len(runs)) - (np.cumsum(counts) - counts)[runs]


class Shadows:
    """Facets [facet, vertex, axis] as seen along their last axis, filed in a grid."""

    def __init__(self, facets: np.ndarray) -> None:
        # Neighbours then order the ends of a shared edge alike, and so round alike.
        order = np.argsort(facets[:, :, 0], axis=1)
        self._facets = np.take_along_axis(facets, order[:, :, None], axis=1)
        flat = self._facets[:, :, :-1]
        self._padding = PADDING * np.ptp(facets, axis=(0, 1)).max()
        self._lower = flat.min(axis=(0, 1))
        self._size = np.ptp(flat, axis=(0, 1)) + self._padding
        self._side = int(2 * len(facets) ** (1 / flat.shape[2]))
        while (filed := self._file(flat)) is None:
            self._side = int(self._side / 1.5)
        owners, cells = filed
        self._owners = owners[np.argsort(cells, kind="stable")].astype(np.int32)
        self._counts = np.bincount(cells, minlength=self._side ** flat.shape[2])
        self._starts = np.cumsum(self._counts) - self._counts

    def _cell(self, values: np.ndarray, axis: int) -> np.ndarray:
        place = (values - self._lower[axis]) / self._size[axis] * self._side
        return np.nan_to_num(place).clip(0, self._side - 1).astype(int)

    def _covered(self, low: np.ndarray, high: np.ndarray, axis: int) -> tuple[np.ndarray, ...]:
        first = self._cell(low - self._padding, axis)
        return first, self._cell(high + self._padding, axis) - first + 1

    def _file(self, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Strip by strip, since a long thin triangle covers little of its bounding box."""
        first, counts = self._covered(flat[:, 0, 0], flat[:, -1, 0], 0)
        if counts.sum() > MOST_ENTRIES and self._side > 1:
            return None
        owners, steps = ranges(counts)
        strips = first[owners] + steps
        if flat.shape[2] == 1:
            return owners, strips
        width = self._size[0] / self._side
        left = self._lower[0] + strips * width - self._padding
        low, high = np.full(len(left), np.inf), np.full(len(left), -np.inf)
        for i, j in ((0, 1), (1, 2), (0, 2)):
            (x0, y0), (x1, y1) = flat[owners, i].T, flat[owners, j].T
            ends = left, left + width + 2 * self._padding
            meets, run = (x1 >= ends[0]) & (x0 <= ends[1]), np.where(x1 > x0, x1 - x0, 1)
            for upright, x in zip((y0, y1), ends, strict=True):
                y = np.where(x1 > x0, y0 + (y1 - y0) * (x.clip(x0, x1) - x0) / run, upright)
                low, high = (
                    np.where(meets, f(v, y), v) for f, v in ((np.fmin, low), (np.fmax, high))
                )
        first, counts = self._covered(low, high, 1)
        if counts.clip(0).sum() > MOST_ENTRIES and self._side > 1:
            return None
        runs, steps = ranges(counts.clip(0))
        return owners[runs], strips[runs] * self._side + first[runs] + steps

    def candidates(self, points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """In chunks, rows of the points and facets that may lie before or behind them."""
        cells = self._cell(points[:, 0], 0)
        if len(self._size) == 2:
            cells = cells * self._side + self._cell(points[:, 1], 1)
        counts = self._counts[cells]
        cuts = np.flatnonzero(np.diff(np.cumsum(counts) // PAIRS)) + 1
        for rows in np.split(np.arange(len(points)), cuts):
            runs, steps = ranges(counts[rows])
            yield rows[runs], self._owners[self._starts[cells[rows]][runs] + steps]

    def crossings(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows and heights. A line through an edge meets just one of the facets that share it."""
        found = [self._crossings(points, *pair) for pair in self.candidates(points)]
        rows, heights = map(np.concatenate, zip(*found, strict=True))
        return rows, heights

    def _crossings(self, points: np.ndarray, rows: np.ndarray, facets: np.ndarray) -> tuple:
        x, xs = points[rows, 0], self._facets[:, :, 0]
        spanned = (xs[facets, 0] <= x) & (x < xs[facets, -1])
        rows, facets, x = rows[spanned], facets[spanned], x[spanned]

        def cut(i: int | np.ndarray, j: int | np.ndarray) -> np.ndarray:
            start, end = self._facets[facets, i], self._facets[facets, j]
            return (start + (end - start) * ((x - start[:, 0]) / (end - start)[:, 0])[:, None]).T

        if len(self._size) == 1:
            return rows, cut(0, 1)[1]
        past = (x >= xs[facets, 1]).astype(int)
        (_, y0, z0), (_, y1, z1), y = cut(0, 2), cut(past, past + 1), points[rows, 1]
        hit = (y0 <= y) != (y1 <= y)
        return rows[hit], z0[hit] + (z1 - z0)[hit] * (y - y0)[hit] / (y1 - y0)[hit]
