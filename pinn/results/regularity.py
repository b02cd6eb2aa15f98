"""What vanishes on the axis of a body of revolution, in a model that has it only nearly so.

A smooth field is even or odd in r, so its slope or its value is zero on the axis. A network leaves
a small error ε there, which ε/r would magnify without bound. So near the axis ε is taken out.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from ..notation.expression import Order
from ..problem.lowering.axis import axis_points
from ..problem.problem import Problem
from ..spaces.model import Model

Jets = Callable[[tuple[Order, ...], np.ndarray], np.ndarray]  # to [point, order, output]
POINTS = 512
NODES = 2.0 ** np.arange(6)  # at which values are taken, in least steps from the axis
FLAT = 0.1  # of its scale: the least spread that a field is taken to have
ROUGHER = 30.0  # the relative error of a derivative, over that of the one below
SMALL, STEEPER = 0.1, 3.0  # of the spread: the most that an error can be, and more for a derivative
ALIKE, EXACT = 100.0, 1e-8  # the factor within which errors agree; and one that is surely none


@dataclasses.dataclass(frozen=True, eq=False)
class Regularity:
    problem: Problem
    model: Model
    jets: Jets  # of that model
    orders: tuple[Order, ...]  # that an expression reads

    @property
    def radius(self) -> int:
        return self.problem.domain.radius or 0

    def shifts(
        self, jets: Jets, points: np.ndarray, steps: np.ndarray, radii: np.ndarray
    ) -> np.ndarray:
        """[point, radius, order, output]: what makes a model's jets regular, level with the points
        and at these distances [point, radius] from the axis.

        Those on the axis are extrapolated from a few steps away, since it may touch another cell.
        """
        found = np.zeros((*radii.shape, len(self.orders), len(self.problem.outputs)))
        beside = jets(self._needed, at_radii(points, self.radius, np.outer(steps, NODES[:4])))
        beside = beside.reshape(len(points), 4, *beside.shape[1:]).transpose(1, 2, 0, 3)
        on_axis = dict(zip(self._needed, cubic(NODES[:4], list(beside), np.zeros(())), strict=True))
        for (i, order), k in itertools.product(enumerate(self.orders), range(self._count)):
            if (power := k - order.count(self.radius)) >= 0:
                errors = on_axis[self._with(order, k)] @ self._vanishing[k].T
                found[:, :, i] -= (
                    errors[:, None] * radii[..., None] ** power / math.factorial(power)
                )
        return found

    def units(self, orders: Sequence[Order]) -> np.ndarray:
        """[order, output]: of fields that vary by their spreads over the domain."""
        lengths = self.problem.domain.upper - self.problem.domain.lower
        return np.outer([1 / lengths[list(order)].prod() for order in orders], self._spreads)

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """[order, output]: as `units`, with the levels of the fields."""
        levels = np.nan_to_num(np.abs(self._inside[:, 0])).max(axis=0)
        return self.units(self.orders) * (1 + levels / self._spreads)

    @property
    def _count(self) -> int:
        """Of the derivatives along the radius that may be divided by it."""
        return max([2, *(order.count(self.radius) for order in self.orders)])

    def _with(self, order: Order, count: int) -> Order:
        return tuple(sorted([*(a for a in order if a != self.radius), *[self.radius] * count]))

    @functools.cached_property
    def _needed(self) -> tuple[Order, ...]:
        """The first are those along the radius alone."""
        pairs = itertools.product([(), *self.orders], range(self._count))
        return tuple(dict.fromkeys(itertools.starmap(self._with, pairs)))

    def _sampled(self, points: np.ndarray) -> np.ndarray:
        found = self.jets(self._needed, points)[:, : self._count]
        return np.where(self.problem.absent(points)[:, None], np.nan, found)

    @functools.cached_property
    def _inside(self) -> np.ndarray:
        domain = self.problem.domain
        return self._sampled(domain.interior().spread(POINTS, len(domain.axes))[0])

    @functools.cached_property
    def _spreads(self) -> np.ndarray:
        found = np.ma.masked_invalid(self._inside[:, 0]).std(axis=0).filled(0)
        for branch in self.model.branches:
            for field, units in zip(branch.fields, branch.outputs, strict=True):
                own = self.problem.columns[field]
                found[own] = max(found[own].max(), FLAT * np.max(np.asarray(units.scale)))
        return found

    @functools.cached_property
    def _vanishing(self) -> np.ndarray:
        """[k, output, output]: takes the k-th derivatives on the axis to their errors."""
        found = np.zeros((self._count, *[len(self.problem.outputs)] * 2))
        if not len(points := axis_points(self.problem.domain)[0]):
            return found
        values, k = np.ma.masked_invalid(self._sampled(points)), np.arange(self._count)[:, None]
        sizes = np.abs(values) / self.units(self._needed[: self._count])
        usual, most = (own.filled(np.inf) for own in (np.ma.median(sizes, 0), sizes.max(axis=0)))
        errors, largest = usual / ROUGHER**k, most / ROUGHER**k
        # The smaller of the value and the slope tells the parity. The other may vanish too.
        is_zero = (k % 2 == largest[:2].argmin(axis=0)) | (
            largest < ALIKE * errors[:2].min(axis=0) + EXACT
        )
        is_zero &= usual < SMALL * STEEPER**k
        found += is_zero[:, None] * np.eye(is_zero.shape[1])
        # Two fields may agree there, as the radial and the hoop stress do.
        for i, j in itertools.combinations(np.flatnonzero(is_zero[1] & ~is_zero[0]), 2):
            gap = np.abs(values[:, 0, i] - values[:, 0, j]).max() / self._spreads[j]
            if not found[0, j].any() and gap < min(SMALL, most[1, [i, j]].max() + EXACT):
                found[0, j, [j, i]] = 1, -1
        return found


def at_radii(points: np.ndarray, axis: int, radii: np.ndarray) -> np.ndarray:
    """Each point in turn, at each of its radii [point, radius]."""
    found = points.repeat(radii.shape[1], axis=0)
    found[:, axis] = radii.ravel()
    return found


def cubic(nodes: np.ndarray, values: list[np.ndarray], x: np.ndarray) -> np.ndarray:
    """By Lagrange's formula."""
    factors = (np.prod([(x - b) / (a - b) for b in nodes if b != a], axis=0) for a in nodes)
    return np.sum([factor * value for factor, value in zip(factors, values, strict=True)], axis=0)
