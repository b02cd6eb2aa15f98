"""What the equations do where one switch on the fields has changed and another not yet.

A narrow range of a field, such as that of melting, can pass between two stages at every point.
"""

import functools

import numpy as np

from ..local.forms import Side
from ..notation.expression import Order
from .plan import Evolution


def passed_over(plan: Evolution, side: Side, orders: tuple[Order, ...], count: int) -> np.ndarray:
    """[site, time, row]: that residual, times its share of the gap to the next of so many times."""
    terms = functools.partial(plan.form.pointwise.rows, plan.with_switches[side.material], orders)
    size = len(plan.materials.outputs[side.material])
    values = terms(side.points, side.normals, side.jets)[0]
    found, switches = np.zeros((len(values), size)), values[:, size:]
    flips = (switches[:-1] * switches[1:] < 0) & (np.arange(1, len(values)) % count > 0)[:, None]
    if len(at := np.flatnonzero(flips.sum(axis=1) > 1)):
        roots = np.where(flips[at], switches[at] / (switches[at] - switches[at + 1]), np.nan)
        first, last = np.nanmin(roots, axis=1), np.nanmax(roots, axis=1)

        def between(each: np.ndarray) -> np.ndarray:
            return np.asarray(each[at] + ((each[at + 1] - each[at]).T * (first + last) / 2).T)

        inside = terms(*map(between, (side.points, side.normals, side.jets)))[0] - between(values)
        found[at] = inside[:, :size] * (last - first)[:, None]
    return np.nan_to_num(found).reshape(-1, count, size)
