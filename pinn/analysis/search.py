"""The search for narrow features of functions that have interval bounds.

Boxes are halved for as long as the bounds leave room in them for a good share of a function's
range, so a pulse or a spot is found however it lies among points. A box becomes a *feature* if its
samples show what its parent's did not, or if the function bends sharply on its scale.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

Inside = Callable[[np.ndarray], np.ndarray]

# By the number of axes that a function varies along: the share of its range that may hide.
SHARE = {1: 1 / 256, 2: 1 / 8, 3: 1 / 3, 4: 1 / 2}
# These are shares of the domain's width.
SMALL, UNSEEN, NARROWEST, DEEPEST = 1 / 32, 1 / 256, 1e-8, 1e-11
SHARP = 1000.0  # a second difference over the squared width, in ranges: ten waves have 2,000
GAIN = 1.5  # the widths of two halves' bounds over that of the whole, below which a cut helps
SURPRISE = 4.0  # times the variation that the parent's samples show
# For one axis and for more: the boxes that are halved at once, and the features of one function.
MOST_BOXES, MOST_FEATURES = (2**14, 2**10), (2**12, 2**9)
WARP = 0.0731  # of the boxes' grid, so that no sample falls on a feature at a round place
ZOOM = 4  # halvings along each axis


class Features(NamedTuple):
    """Boxes [feature, axis]. Along an axis where one is not narrow, it spans the whole."""

    lower: np.ndarray
    upper: np.ndarray
    is_resolved: np.ndarray  # if not, it is too narrow, or one of too many like it

    @classmethod
    def joined(cls, parts: "list[Features]", dimension: int) -> "Features":
        none = cls(np.zeros((0, dimension)), np.zeros((0, dimension)), np.zeros(0, bool))
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))


class _Boxes(NamedTuple):
    """In the unit cube of the searched axes. The last axis of the rest is by function."""

    lower: np.ndarray
    size: np.ndarray
    parents: np.ndarray  # among the boxes of all levels
    width: np.ndarray  # of the bounds; zero once the function is no longer followed there
    before: np.ndarray  # the parent's `inner`
    inner: np.ndarray  # `seen`, or zero if it is only on the sides of the domain
    seen: np.ndarray  # the variation among its samples
    bends: np.ndarray  # [box, axis, function]: the largest second difference
    changes: np.ndarray  # the same for first differences

    def at(self, rows: np.ndarray) -> "_Boxes":
        return _Boxes(*(each[rows] for each in self))


@dataclasses.dataclass(frozen=True)
class Search:
    """Of the functions that vary along the same axes."""

    bounds: Callable[..., Any]
    columns: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    axes: tuple[int, ...]
    inside: Inside | None
    has_slack: bool
    planes: Sequence[tuple[int, float]] = ()  # axis and place, of kinks that are known

    @np.errstate(all="ignore")
    def features(self) -> Features:
        *parts, ranges = zip(*self._levels(), strict=True)
        boxes, ends = (_Boxes(*map(np.concatenate, zip(*own, strict=True))) for own in parts)
        found = [self._of_function(boxes, ends, k, own) for k, own in enumerate(ranges[-1])]
        lower, upper, is_resolved = Features.joined(found, len(self.axes))
        distinct = np.unique(np.c_[lower, upper, is_resolved], axis=0, return_index=True)[1]
        lower, upper = self._placed(lower[distinct], 0), self._placed(upper[distinct], 1)
        return Features(lower, upper, is_resolved[distinct])

    def _levels(self) -> Iterator[tuple[_Boxes, _Boxes, np.ndarray]]:
        """The boxes of each level, those where the search ends unsettled, and the ranges so far."""
        count, share = len(self.axes), SHARE[len(self.axes)]
        lower, size, parents, done = np.zeros((1, count)), np.ones((1, count)), np.zeros(1, int), 0
        width, before = self._widths(lower, size), np.full((1, len(self.columns)), np.inf)
        least, most = np.full((2, len(self.columns)), np.nan)
        while len(lower):
            samples = self._samples(lower, size)
            least = np.fmin(least, np.fmin.reduce(samples, axis=(0, 1)))
            most = np.fmax(most, np.fmax.reduce(samples, axis=(0, 1)))
            ranges = np.nan_to_num(most - least) + 1e-12 * np.nan_to_num(abs(most))
            boxes = _Boxes(
                lower,
                size,
                parents,
                width,
                before,
                self._inner(lower, size, samples),
                *_variations(samples, count),
            )
            is_open = width > share * ranges
            is_ended = is_open & (size < DEEPEST).any(axis=1, keepdims=True)
            if is_open.any(axis=1).sum() > MOST_BOXES[count > 1] / 4:
                # A step along a curve would need boxes without end, and does not hide.
                is_many = is_open.sum(axis=0) > is_open.sum(axis=0).max() / 4
                is_ended |= is_open & is_many & (2 * boxes.seen > width)
            goes_on = is_open & ~is_ended
            urgency = np.where(goes_on, width / (boxes.seen + share * ranges + 1e-300), 0).max(1)
            rows = np.argsort(-urgency, kind="stable")[: goes_on.any(axis=1).sum()]
            rows, dropped = np.split(rows, [MOST_BOXES[count > 1]])
            is_ended[dropped] = is_open[dropped]
            ends = boxes._replace(width=np.where(is_ended, width, 0)).at(is_ended.any(axis=1))
            yield boxes, ends, ranges
            kept = boxes._replace(width=np.where(goes_on, width, 0)).at(rows)
            lower, size, width = self._halved(kept)
            before, parents = np.tile(kept.inner, (2, 1)), np.tile(done + rows, 2)
            done += len(boxes.lower)

    def _inner(self, lower: np.ndarray, size: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """Their variation, unless only samples on the sides show any, as of an early pulse."""
        points = self._grid(lower, size)
        is_inner = ((points > 0) & (points < 1)).all(axis=2, keepdims=True) | self.has_slack
        is_level = _spread(np.where(is_inner, samples, np.nan)) == 0
        return np.where(is_level & (size < 1).all(axis=1, keepdims=True), 0, _spread(samples))

    def _halved(self, boxes: _Boxes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each across the longest of the axes that narrow the most bounds."""
        steps = np.eye(len(self.axes))[:, None] * boxes.size / 2  # [cut, box, axis]
        lower = boxes.lower + np.stack([0 * steps, steps], axis=1)
        size = np.broadcast_to((boxes.size - steps)[:, None], lower.shape)
        widths = np.where(boxes.width > 0, self._widths(lower, size), 0)
        left = np.nan_to_num(widths / boxes.width, nan=1.0).sum(axis=1)
        cut = ((left < GAIN).sum(axis=2) + boxes.size.T / 2).argmax(axis=0)
        chosen = (
            each[cut, :, np.arange(len(cut))].swapaxes(0, 1) for each in (lower, size, widths)
        )
        lower, size, widths = (each.reshape(2 * len(cut), each.shape[2]) for each in chosen)
        return lower, size, widths

    def _of_function(self, boxes: _Boxes, ends: _Boxes, k: int, whole: float) -> Features:
        least, most = SHARE[len(self.axes)] * whole, MOST_FEATURES[len(self.axes) > 1]
        ends = ends.at((ends.width[:, k] > 0) & (ends.seen[:, k] > least))
        seen, before, bends = boxes.seen[:, [k]], boxes.before[:, [k]], boxes.bends[..., k]
        is_narrow = (boxes.size < SMALL) & (boxes.changes[..., k] > seen / 4)
        is_narrow &= (boxes.width[:, [k]] > 0) & (seen > np.maximum(least, before / 2))
        is_found = (is_narrow & (boxes.inner[:, [k]] > SURPRISE * before)).any(axis=1)
        is_sharp = (is_narrow & (bends > seen / 4) & (bends > SHARP * whole * boxes.size**2)).any(1)
        is_sharp = _innermost(is_sharp & ~self._holds_plane(boxes), boxes.parents)
        # A jump or a pole is sharp on every scale, and refinement finds what it needs of those.
        for i in np.flatnonzero(is_sharp):
            gaps = np.abs(ends.lower - boxes.lower[i] + (ends.size - boxes.size[i]) / 2)
            is_sharp[i] = not (gaps < 2 * boxes.size[i] + ends.size / 2).all(axis=1).any()
        narrowest = np.where(is_narrow, boxes.size, 1).min(axis=1)
        is_resolved = narrowest > NARROWEST
        # What is too narrow is no fault if it is the top of a pole, or a side itself.
        is_at_side = (is_narrow & ((boxes.lower == 0) | (boxes.lower + boxes.size == 1))).any(
            axis=1
        )
        is_found = _innermost(is_found, boxes.parents)
        is_found &= is_resolved | ~(is_at_side | np.isinf(ends.width[:, k]).any())
        if is_found.sum() > most:
            is_found &= narrowest < UNSEEN
            is_resolved &= is_found.sum() <= most
        rows = np.flatnonzero(is_sharp & is_resolved)
        for _ in range(2 * len(self.axes)):  # a bend is a fraction of the feature that has it
            rows = np.unique(boxes.parents[rows])
        rows, found = rows[: len(rows) * (len(rows) <= most)], np.flatnonzero(is_found)
        sharp = Features(boxes.lower[rows], (boxes.lower + boxes.size)[rows], is_resolved[rows])
        closer = _hulls(boxes, found, boxes.width[:, k] > least, ZOOM * len(self.axes))
        return Features.joined([sharp, Features(*closer, is_resolved[found])], len(self.axes))

    def _holds_plane(self, boxes: _Boxes) -> np.ndarray:
        ends = self._placed(boxes.lower, 0), self._placed(boxes.lower + boxes.size, 1)
        found = np.zeros(len(boxes.lower), bool)
        for axis in self.axes:
            places = np.sort([place for own, place in self.planes if own == axis])
            found |= places.searchsorted(ends[0][:, axis]) < places.searchsorted(ends[1][:, axis])
        return found

    def _placed(self, unit: np.ndarray, others: float) -> np.ndarray:
        shares = np.full((*unit.shape[:-1], len(self.lower)), others, float)
        shares[..., self.axes] = unit + WARP * unit * (1 - unit)
        return self.lower + shares * (self.upper - self.lower)

    def _bounded(self, lower: np.ndarray, upper: np.ndarray) -> list[np.ndarray]:
        flat = (each.reshape(-1, len(self.lower)) for each in (lower, upper))
        found = self.bounds(*flat)
        return [
            each[:, self.columns].reshape(*lower.shape[:-1], len(self.columns)) for each in found
        ]

    def _widths(self, lower: np.ndarray, size: np.ndarray) -> np.ndarray:
        low, high = self._bounded(self._placed(lower, 0), self._placed(lower + size, 1))
        return np.nan_to_num(high - low, posinf=np.inf)

    def _grid(self, lower: np.ndarray, size: np.ndarray) -> np.ndarray:
        grid = np.array(list(itertools.product((0, 0.5, 1), repeat=len(self.axes))))
        return np.asarray(lower[:, None] + grid * size[:, None])

    def _samples(self, lower: np.ndarray, size: np.ndarray) -> np.ndarray:
        """[box, point, function], on a grid of three points a side. NaN where they do not count."""
        points = self._placed(self._grid(lower, size), 0.5)
        flat = points.reshape(-1, points.shape[2])
        # Outside, nothing ends the search along a jump, so most of its points may be there.
        rows = np.flatnonzero(self.inside(flat)) if self.inside else np.arange(len(flat))
        low, high = self._bounded(flat[rows], flat[rows])
        found = np.full((len(flat), len(self.columns)), np.nan, low.dtype)
        found[rows] = np.where(np.isfinite(low + high), low, np.nan)
        return found.reshape(*points.shape[:2], -1)


def _variations(samples: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of all of a box's samples; and along each axis, the largest second and first difference."""
    grid = samples.reshape(len(samples), *[3] * count, -1)

    def largest(order: int) -> np.ndarray:
        each = (np.abs(np.diff(grid, order, axis + 1)) for axis in range(count))
        flat = (own.reshape(len(own), -1, own.shape[-1]) for own in each)
        return np.stack([np.fmax.reduce(own, axis=1, initial=0) for own in flat], axis=1)

    return _spread(samples), largest(2), largest(1)


def _spread(samples: np.ndarray) -> np.ndarray:
    return np.asarray(np.nan_to_num(np.fmax.reduce(samples, 1) - np.fmin.reduce(samples, 1)))


def _innermost(is_chosen: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Those of the chosen boxes that hold no other."""
    is_chosen, rows = is_chosen.copy(), np.flatnonzero(is_chosen)
    while len(rows := np.unique(parents[rows[rows > 0]])):
        is_chosen[rows] = False
    return is_chosen


def _hulls(
    boxes: _Boxes, rows: np.ndarray, is_open: np.ndarray, depth: int
) -> tuple[np.ndarray, np.ndarray]:
    """Around what is still open in each of some boxes, so many halvings later.

    A sample may have hit a feature by luck, in a box that is far wider.
    """
    owners = np.full(len(is_open), -1)
    owners[rows] = np.arange(len(rows))
    for _ in range(depth if len(rows) else 0):
        children = np.flatnonzero(is_open & (owners[boxes.parents] >= 0))
        owners[children], owners[boxes.parents[children]] = owners[boxes.parents[children]], -1
    lower, upper = np.ones_like(boxes.lower[rows]), np.zeros_like(boxes.lower[rows])
    np.minimum.at(lower, owners[owners >= 0], boxes.lower[owners >= 0])
    np.maximum.at(upper, owners[owners >= 0], (boxes.lower + boxes.size)[owners >= 0])
    return lower, upper
