"""The hidden units of the local networks and their derivatives, as tables on the host."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from numpy.polynomial import legendre

from ..notation.expression import LAPLACIAN, Order
from ..spaces.local import powers


def orders_up_to(dimension: int, degree: int) -> list[Order]:
    each = (itertools.combinations_with_replacement(range(dimension), k) for k in range(degree + 1))
    return list(itertools.chain(*each))


def degree_of(order: Order) -> int:
    return 2 if order == LAPLACIAN else len(order)


def tabulate(
    points: np.ndarray,
    frames: np.ndarray,
    degree: int,
    orders: Sequence[Order] = ((),),
    space: Sequence[int] = (),
) -> np.ndarray:
    """[cell, point, order, feature], for points [cell, point, axis] and frames [cell, end, axis]."""
    dimension, sizes = points.shape[-1], frames[:, 1] - frames[:, 0]
    z = (2 * points - frames.sum(axis=1)[:, None]) / sizes[:, None]
    values = np.ascontiguousarray(legendre.legvander(np.moveaxis(z, -1, 0), degree))

    @functools.cache
    def factor(axis: int, count: int) -> np.ndarray:
        stretch = (2 / sizes[:, axis, None, None]) ** count
        return values[axis] @ (_derivative(degree, count)[:, powers(dimension, degree)[:, axis]] * stretch)

    @functools.cache
    def product(*counts: int) -> np.ndarray:
        last = factor(len(counts) - 1, counts[-1])
        return product(*counts[:-1]) * last if len(counts) > 1 else last

    table = np.empty((*points.shape[:2], len(orders), len(powers(dimension, degree))))
    for k, order in enumerate(orders):
        terms = [(axis, axis) for axis in space] if order == LAPLACIAN else [order]
        table[:, :, k] = functools.reduce(np.add, (product(*map(t.count, range(dimension))) for t in terms))
    factor.cache_clear(), product.cache_clear()  # they refer to themselves, and would linger
    return table


@functools.cache
def _derivative(degree: int, count: int) -> np.ndarray:
    """Column k holds the Legendre coefficients of a derivative of the k-th orthonormal polynomial."""
    found = legendre.legder(np.diag(np.sqrt(2 * np.arange(degree + 1.0) + 1)), count)
    return np.pad(found, ((0, degree + 1 - len(found)), (0, 0)))
