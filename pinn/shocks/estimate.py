"""The mean absolute error of a history, from its distance to those on coarser grids.

If errors fall as hᵖ, the distance between two histories is at least (rᵖ − 1) times the finer one's
error, where r is the ratio of their cells (after Richardson, 1911). The order p is measured from
three of them, since it is one at a shock and less at a contact. The histories are the compressed
ones, so the estimate holds what that loses.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..analysis.structure import Structure
from ..estimate.errors import CONSTANT_SPREAD, NEARLY_CONSTANT
from ..local.estimate import MOST_SPREAD, ROUNDING
from .history import Tiling

POINTS = 50_000  # at least, on each history
ORDERS = np.linspace(0.2, 1, 81)
# The order at a contact, and by how much one near that may yet fall as that error takes over.
CONTACT, DRIFT = 2 / 3, 0.17
UNMEASURED = 0.5  # the order until it is known
APART = 1.9  # times finer, for two grids to be compared. Nearer ones differ mostly by chance


class Level(NamedTuple):
    """What is remembered of the march on one grid. Its arrays are by field."""

    fineness: float
    spacing: float
    deviations: np.ndarray
    distances: np.ndarray  # from the level before
    steepest: np.ndarray  # the largest difference between two cells
    stiffness: float  # over one, a source can pin a front to the cells of every such grid


class Comparison(NamedTuple):
    distances: np.ndarray  # by field
    changes: np.ndarray  # [cell, output]: the mean of the finer history less the coarser
    sizes: np.ndarray  # and that of the absolute value


def lengths(structure: Structure, values: np.ndarray) -> np.ndarray:
    """From [..., output] to [..., field]."""
    columns = structure.problem.columns.values()
    return np.stack([np.linalg.norm(values[..., own.ravel()], axis=-1) for own in columns], -1)


def by_output(structure: Structure, values: np.ndarray) -> np.ndarray:
    return np.repeat(values, [own.size for own in structure.problem.columns.values()])


def deviations_of(structure: Structure, tiling: Tiling) -> np.ndarray:
    """The standard ones, but no more than a few mean absolute ones. Otherwise a narrow pulse would
    meet `tol` with an error as large as itself.
    """
    (points, cells), shares = scattered(tiling), tiling.volumes / tiling.volumes.sum()
    gaps = lengths(structure, tiling.at(points, cells) - shares @ tiling.weights[:, 0])
    mean, square = shares[cells] @ np.array([gaps, gaps**2]) / shares[cells].sum()
    return np.asarray(np.minimum(np.sqrt(square), MOST_SPREAD * mean))


def compared(structure: Structure, fine: Tiling, coarse: Tiling) -> Comparison:
    """On random points in every cell of both, since the two differ most in their smallest cells.

    Each is weighted by the balance heuristic (Veach and Guibas, 1995).
    """
    both, sets = (fine, coarse), (scattered(fine), scattered(coarse))
    points, found = np.vstack([own for own, _ in sets]), []
    for k, tiling in enumerate(both):
        cells = [own for _, own in sets]
        cells[1 - k] = tiling.numbers[tiling.tree.locate(sets[1 - k][0])]
        found.append(np.concatenate(cells))
    repeats = (len(cells) / len(own.leaves) for own, (_, cells) in zip(both, sets, strict=True))
    weights = 1 / sum(n / own.volumes[at] for n, own, at in zip(repeats, both, found, strict=True))
    gaps = fine.at(points, found[0]) - coarse.at(points, found[1])
    changes, sizes = (
        np.transpose([np.bincount(found[0], weights * own) for own in each.T])
        / np.bincount(found[0], weights)[:, None]
        for each in (gaps, np.abs(gaps))
    )
    return Comparison(weights @ lengths(structure, gaps) / fine.volumes.sum(), changes, sizes)


def orders_of(levels: Sequence[Level]) -> np.ndarray:
    """By field, the p that is relied on."""
    if len(levels) < 3:
        return np.full(len(levels[-1].distances), UNMEASURED)
    first, second, third = (own.spacing**ORDERS for own in levels[-3:])
    gains = levels[-2].distances / (levels[-1].distances + 1e-300)
    measured = np.interp(gains, (first - second) / (second - third), ORDERS)
    lowered = measured - DRIFT * np.clip((1 - measured) / (1 - CONTACT), 1 / 3, 1)
    return np.asarray(np.maximum(lowered, np.minimum(measured, CONTACT) - DRIFT / 4))


def factors_of(levels: Sequence[Level]) -> np.ndarray:
    """By field, the error of the last level over its distance from the one before."""
    if len(levels) < 2:
        return np.ones(len(levels[0].distances))
    return np.asarray(1 / ((levels[-2].spacing / levels[-1].spacing) ** orders_of(levels) - 1))


def spreads_of(structure: Structure, levels: Sequence[Level]) -> np.ndarray:
    """A field that is constant, or whose deviation is all error, gets a share of its scale."""
    scales, last = lengths(structure, structure.scales.scale), levels[-1]
    level = lengths(structure, structure.scales.offset)
    is_flat = last.deviations < ROUNDING * (scales + level)
    if len(levels) > 1 and len(scales) > 1:
        is_flat |= last.deviations < np.minimum(2 * last.distances, NEARLY_CONSTANT**0.5 * scales)
    return np.where(is_flat, CONSTANT_SPREAD * scales, last.deviations)


def scattered(tiling: Tiling) -> tuple[np.ndarray, np.ndarray]:
    """Points, and their cells."""
    count, tree = len(tiling.leaves), tiling.tree
    cells = np.arange(count).repeat(math.ceil(POINTS / count))
    shares = np.random.default_rng(count).random((len(cells), tree.lower.shape[1]))
    leaves = tiling.leaves[cells]
    return tree.lower[leaves] + shares * tree.sizes[leaves], cells
