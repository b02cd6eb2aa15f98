"""What a column of data in time shows with no equation: how fast it varies, and its noise."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .tree import Tree

DEGREE = 3  # of the pieces that smooth a series
CLOSE = 1e-3  # of its spread: clean data are followed ever better, but a start needs no more
ROUGH, SHAPELESS = 0.1, 0.5  # of its spread: misfits that leave it little shape, and none
MOST_BLIND = 1024  # pieces, for a series that has none
LEAST_SPAN = 1 / 8  # of the time: what a shorter series is taken to span


class Series(NamedTuple):
    times: np.ndarray  # distinct
    pieces: int
    spread: float
    noise: float  # at most

    @classmethod
    def of(cls, times: np.ndarray, values: np.ndarray) -> "Series":
        """The pieces are chosen by generalised cross-validation (Craven and Wahba, 1979)."""
        order, size, spread = np.argsort(times), len(times), float(values.std())
        counts = 2 ** np.arange(int(size / (1.5 * (DEGREE + 1))).bit_length())
        misfits = np.array(
            [_misfit(times[order], values[order], count) for count in counts.tolist()]
        )
        scores = np.fmax(misfits / (1 - (DEGREE + 1) * counts / size), CLOSE * spread)
        noise, distinct = scores.min(initial=spread), np.unique(times)
        count = counts[scores <= noise][:1].sum()
        # Samples that are too few for any smoothing may still be enough for the equations.
        is_short = count == counts[-1:].sum()
        if noise > (ROUGH if is_short else SHAPELESS) * spread:
            count = max(MOST_BLIND, count)
        return cls(distinct, int(np.clip(count, 1, len(distinct))), spread, float(noise))

    def width(self, span: float) -> float:
        """Of a piece, on average."""
        return max(float(np.ptp(self.times)), LEAST_SPAN * span) / self.pieces


def following(series: Iterable[Series], tree: Tree) -> Tree:
    """Split until no cell is much longer than a piece, in samples or in time."""
    for own in series:
        most, width = 1.5 * len(own.times) / own.pieces + 1, own.width(tree.sizes[0, 0])
        while True:
            held = np.bincount(tree.locate(own.times[:, None]), minlength=len(tree))
            is_long = ((held > most) | (tree.sizes[:, 0] > 2 * width))[tree.leaves]
            if not is_long.any():
                break
            tree = halved(tree, tree.leaves[is_long])
    return tree


def halved(tree: Tree, nodes: np.ndarray) -> Tree:
    return tree.divided(nodes, (tree.lower + tree.upper)[nodes] / 2)


def _misfit(times: np.ndarray, values: np.ndarray, count: int) -> float:
    """Of polynomials on so many runs of samples."""
    rows = (np.arange(count) * len(times) // count)[:, None] + np.arange(len(times) // count)
    places = times[rows] - times[rows].mean(axis=1, keepdims=True)
    places /= np.abs(places).max(axis=1, keepdims=True) + 1e-300
    basis, own = np.linalg.qr(places[..., None] ** np.arange(DEGREE + 1))[0], values[rows, None]
    return float(np.sqrt(np.mean((own - basis @ (basis.mT @ own)) ** 2)))
