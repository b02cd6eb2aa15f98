"""Whether a quantity grows without bound towards a point.

No network is infinite, so the growth is measured on rings around the point, as far in as the error
allows. Near r^λ the rise from one ring to the next, of half the radius, changes by the factor 2^−λ.
Towards a finite peak the rises shrink, and towards a pole or a logarithm they do not.
"""

from collections.abc import Sequence

import numpy as np

from ..geometry.charts import Chart, Surface
from ..notation.expression import LAPLACIAN
from ..spaces.local import mosaics
from .evaluation import dtype_of
from .extents import Extent
from .search import Search

RADII = 0.25 * 0.5 ** np.arange(28)  # over the size of the chart
DIRECTIONS = 32
TRUSTED = 0.5  # the error of a ring's height, over its rise
SHRINKING = 0.95  # a rise over that before it
LAST = 3  # such ratios, whose mean decides
BLUR = 0.05  # of the shape's width: over this a deep network rounds off a singularity


def is_unbounded(
    search: Search, chart: Chart, centres: np.ndarray, variants: Sequence[object]
) -> np.ndarray:
    """At each of the centres, which are rows of the chart's parameters."""
    rows, is_within = _rings(search, chart, centres)
    heights, *others = (
        _high(np.where(is_within, search.heights(chart, rows, model), -np.inf))
        for model in (None, *variants)
    )
    with np.errstate(all="ignore"):
        squares = sum((other - heights) ** 2 for other in others) / max(len(others), 1)
        rounding = 1e3 * np.finfo(dtype_of(search.extent.quantity.model)).eps
        errors = np.sqrt(squares) + rounding * np.abs(heights)
        return np.array(list(map(_keeps_rising, np.diff(heights), errors[:, 1:])), bool)


def smoothed_corners(extent: Extent, peaks: np.ndarray) -> np.ndarray:
    """For a deep network, the re-entrant corner beside each peak of a slope, or else NaN.

    Such a network shows too little of the growth there for rings to measure.
    """
    quantity, found = extent.quantity, np.full_like(peaks, np.nan)
    domain, space = quantity.problem.domain, list(extent.domain.space)
    has_slope = any({*LAPLACIAN, *space} & set(order) for order in quantity.expression.orders)
    is_whole = not (extent.selection or domain.is_box or set(extent.fixed) & set(space))
    if has_slope and is_whole and not mosaics(quantity.model):
        corners, reach = domain.body.corners, BLUR * (domain.upper - domain.lower)[space].min()
        for own, peak in zip(found, peaks, strict=True) if len(corners) else ():
            gaps = np.linalg.norm((corners - peak)[:, space], axis=1)
            if gaps.min() < reach:
                own[:], own[space] = peak, corners[gaps.argmin(), space]
    return found


def _keeps_rising(rises: np.ndarray, errors: np.ndarray) -> bool:
    is_trusted = errors < TRUSTED * rises
    runs = np.flatnonzero(is_trusted[1:] & is_trusted[:-1]) + 1
    if not len(runs):
        return False
    last = first = runs[-1]
    while first > max(last - LAST, 0) and is_trusted[first - 1]:
        first -= 1
    # A richer space changes a finite peak by less than it rose on the way there.
    is_open = last > len(rises) - LAST or np.nanmax(errors[last:]) > rises[first : last + 1].max()
    return bool(is_open and rises[last] > rises[first] * SHRINKING ** (last - first))


def _rings(search: Search, chart: Chart, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows [centre, radius, direction, parameter], and whether each is within the chart's box."""
    domain = search.extent.domain
    axes = [a for a in chart.axes if a != domain.time] or list(chart.axes)
    lower, upper = chart.lower[0, axes], chart.upper[0, axes]
    turns = 2 * np.pi * (np.arange(DIRECTIONS) + 0.37) / DIRECTIONS
    ways = np.random.default_rng(0).normal(size=(DIRECTIONS, len(axes)))
    ways = np.c_[np.cos(turns), np.sin(turns)] if len(axes) == 2 else ways
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    size = upper - lower if isinstance(chart, Surface) else (upper - lower).min()
    rows = np.tile(centres[:, None, None], (1, len(RADII), DIRECTIONS, 1))
    moved = rows[..., axes] + RADII[:, None, None] * ways * size
    rows[..., axes] = moved.clip(lower, upper)
    return rows, (rows[..., axes] == moved).all(axis=-1)


def _high(heights: np.ndarray) -> np.ndarray:
    """The mean of each ring's higher half. Its very top may lie on a singular edge."""
    counts = -(-(heights > -np.inf).sum(axis=-1) // 2)
    is_high = np.arange(DIRECTIONS) < counts[..., None]
    with np.errstate(all="ignore"):
        return np.where(is_high, -np.sort(-heights), 0).sum(axis=-1) / counts
