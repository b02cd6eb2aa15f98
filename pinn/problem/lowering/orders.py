"""The orders of the derivatives that an expression takes."""

from collections.abc import Sequence

import numpy as np

from ...notation.expression import LAPLACIAN, Expression, Order, Read
from ..problem import Problem

ABSENT = -1  # the order of an output that is not read at all


def order_along(order: Order, axis: int, space: Sequence[int]) -> int:
    return 2 * (axis in space) if order == LAPLACIAN else order.count(axis)


def highest_orders(problem: Problem, expression: Expression) -> np.ndarray:
    """[output, axis]: the highest derivative of each output's field along each axis."""
    axes, space = range(len(problem.inputs)), problem.domain.space
    orders = np.full((len(problem.outputs), len(axes)), ABSENT)
    for read in {node.source for node in expression.nodes if isinstance(node.source, Read)}:
        outputs = problem.columns[read.field]
        orders[outputs] = orders[outputs].clip([order_along(read.order, a, space) for a in axes])
    return orders
