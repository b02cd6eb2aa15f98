"""The hidden units of the local networks and their derivatives, as tables on the host."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from numpy.polynomial import legendre

from ..notation.expression import LAPLACIAN, Expression, Order
from ..spaces.local import powers


def orders_up_to(dimension: int, degree: int) -> list[Order]:
    each = (itertools.combinations_with_replacement(range(dimension), k) for k in range(degree + 1))
    return list(itertools.chain(*each))


def with_value(expression: Expression) -> tuple[Order, ...]:
    """The orders that it reads, after the value."""
    return (*dict.fromkeys([(), *expression.orders]),)


def jets_of(table: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[cell and point, order, output], from a table and the weights [cell, feature, output]."""
    count, points, orders, size = table.shape
    jets = table.reshape(count, points * orders, size) @ weights[:, :size]
    return jets.reshape(count * points, orders, weights.shape[2])


def tabulate(
    points: np.ndarray,
    frames: np.ndarray,
    degree: int,
    orders: Sequence[Order] = ((),),
    space: Sequence[int] = (),
) -> np.ndarray:
    """[cell, point, order, feature], for points [cell, point, axis] and the cells' frames."""
    dimension, sizes = points.shape[-1], frames[:, 1] - frames[:, 0]
    if not dimension:
        return np.ones((*points.shape[:2], len(orders), 1))
    z = (2 * points - frames.sum(axis=1)[:, None]) / sizes[:, None]
    values = np.ascontiguousarray(legendre.legvander(np.moveaxis(z, -1, 0), degree))

    each, factors = powers(dimension, degree), {}

    def factor(axis: int, count: int) -> np.ndarray:
        if (axis, count) not in factors:
            own = values[axis] * (2 / sizes[:, axis, None, None]) ** count
            factors[axis, count] = (
                own.reshape(-1, degree + 1) @ _derivative(degree, count)[:, each[:, axis]]
            )
        return factors[axis, count]

    def product(order: Order, out: np.ndarray) -> np.ndarray:
        first, *rest = (factor(axis, order.count(axis)) for axis in range(dimension))
        if len(rest) == 2:
            first = first * rest.pop()
        return np.multiply(first, rest[0] if rest else 1, out=out)

    table = np.empty((z.size // dimension, len(orders), len(each)))
    for k, order in enumerate(orders):
        first, *rest = [(axis, axis) for axis in space] if order == LAPLACIAN else [order]
        product(first, table[:, k])
        for term in rest:
            table[:, k] += product(term, np.empty_like(table[:, k]))
    return table.reshape(*points.shape[:2], len(orders), len(each))


@functools.cache
def _derivative(degree: int, count: int) -> np.ndarray:
    """Column k is the Legendre series of a derivative of the k-th orthonormal polynomial."""
    found = legendre.legder(np.diag(np.sqrt(2 * np.arange(degree + 1.0) + 1)), count)
    return np.pad(found, ((0, degree + 1 - len(found)), (0, 0)))
