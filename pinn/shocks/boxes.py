"""Arrays of boxes in time and space, each with a linear fit of the fields, and their merging.

Every array ends in the axes of the boxes: time, those of space, and one for a batch.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

LEAF, OUTSIDE = -1, -2  # in place of the number of a box's first child


class Boxes(NamedTuple):
    lower: np.ndarray  # [axis, ...]
    upper: np.ndarray
    weights: np.ndarray  # [unit, output, ...]: the mean, then the orthonormal slope along each axis
    rest: np.ndarray  # [output, ...]: the mean square of what the fit lacks
    least: np.ndarray  # [output, ...]: of the values in the box and next to it
    most: np.ndarray
    child: np.ndarray

    @classmethod
    def fitted(cls, values: np.ndarray, edges: Sequence[np.ndarray], sizes: list[int]) -> "Boxes":
        """Of so many intervals and cells each. The `values` [output, ...] are at the ends of the
        intervals, and have one more cell at each end in space. The `edges` are [edge, batch].
        """
        level = values[:, *[slice(1)] * len(sizes)]  # so that squares keep their digits
        moments, least, most = [values - level], values, values
        squares, explained = moments[0] ** 2, [1.0]
        for k, size in enumerate(sizes):
            places, shares = _rule(size, k == 0)
            pooled = functools.partial(_windows, axis=k + 1, width=len(shares), step=size)
            explained.append(3 * shares @ places**2)
            slope = _summed(pooled(moments[0]), 3**0.5 * shares * places / explained[-1])
            squares, *moments = (_summed(pooled(own), shares) for own in (squares, *moments))
            least, most, moments = pooled(least).min(-1), pooled(most).max(-1), [*moments, slope]
        weights = np.stack(moments)
        rest = np.minimum(squares - np.tensordot(explained, weights**2, 1), (most - least) ** 2)
        weights[0] += level
        shape, ends = rest.shape[1:], [own[::size] for own, size in zip(edges, sizes, strict=True)]
        lower, upper = (
            np.stack([_spread(own[part], k, shape) for k, own in enumerate(ends)])
            for part in (slice(-1), slice(1, None))
        )
        return cls(lower, upper, weights, rest.clip(0), least, most, np.full(shape, LEAF))

    @classmethod
    def joined(cls, parts: Sequence["Boxes"], axis: int) -> "Boxes":
        return cls(
            *(np.concatenate(own, axis - parts[0].child.ndim) for own in zip(*parts, strict=True))
        )

    def at(self, *index: slice | np.ndarray) -> "Boxes":
        return Boxes(*(own[..., *index] for own in self))

    def along(self, axis: int, part: slice) -> "Boxes":
        return self.at(part, *[slice(None)] * (self.child.ndim - axis - 1))

    def errors(self, spreads: np.ndarray) -> np.ndarray:
        """A bound on the integral over each of the absolute error, relative to the spreads."""
        volumes = (self.upper - self.lower).prod(axis=0)
        return np.asarray(volumes * np.sqrt(np.tensordot(spreads**-2, self.rest, 1)))

    def merged(self, above: "Boxes", axis: int) -> "Boxes":
        """With the next ones along an axis. The new fit is the projection of the two."""
        a = (self.upper - self.lower)[axis] / (above.upper - self.lower)[axis]
        b, gaps, own = 1 - a, above.weights - self.weights, 1 + axis
        first, second, weights = (
            self.weights[own],
            above.weights[own],
            self.weights + (1 - a) * gaps,
        )
        weights[own], gaps[own] = 3**0.5 * a * b * gaps[0] + a * a * first + b * b * second, 0
        rest = a * (self.rest + first**2) + b * (above.rest + second**2) - weights[own] ** 2
        rest = (rest + a * b * (gaps**2).sum(axis=0)).clip(0)
        ends = np.minimum(self.least, above.least), np.maximum(self.most, above.most)
        return Boxes(self.lower, above.upper, weights, rest, *ends, self.child.copy())

    @np.errstate(all="ignore")
    def limited(self) -> np.ndarray:
        """The weights, with slopes that leave no corner beyond the values nearby (Barth and
        Jespersen, 1989). So a jump does not overshoot, and a density stays positive.
        """
        mean, slopes = self.weights[0].clip(self.least, self.most), self.weights[1:]
        room = (1 - 1e-9) * np.minimum(self.most - mean, mean - self.least)
        return np.vstack([mean[None], slopes * np.fmin(room / (3**0.5 * np.abs(slopes).sum(0)), 1)])


def _rule(size: int, has_ends: bool) -> tuple[np.ndarray, np.ndarray]:
    """The places in [−1, 1] of the values in a window, and their shares."""
    if has_ends:
        return np.linspace(-1, 1, size + 1), np.convolve(np.ones(size), [0.5, 0.5]) / size
    return (2 * np.arange(size + 2) - 1) / size - 1, np.pad(np.ones(size), 1) / size


def _windows(values: np.ndarray, axis: int, width: int, step: int) -> np.ndarray:
    return sliding_window_view(values, width, axis)[*[slice(None)] * axis, ::step]


def _summed(windows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("...w,w->...", windows, weights))


def _spread(edges: np.ndarray, axis: int, shape: tuple[int, ...]) -> np.ndarray:
    others = [k for k in range(len(shape) - 1) if k != axis]
    return np.broadcast_to(np.expand_dims(edges, others), shape)
