"""Time: cells that shrink towards the start, and the Caputo derivative of polynomials on them."""

import math

import numpy as np

from ..core.radau import Radau, lagrange
from ..geometry.rules import gauss
from ..notation.kernels import power_weights
from .plan import Plan

FIRST, AFTER_SWITCH = 1e-12, 1e-8  # the shortest cells at first, over the time that follows
MOST_GRADED = 32  # switches
CLOSE = 0.1  # of a cell: how near to it its polynomial is followed
FAR_NODES = 32


def first_edges(plan: Plan) -> np.ndarray:
    """In the time since the start. Solutions go as powers of that, and of the time since a jump."""
    domain, breaks = plan.problem.domain, plan.breaks
    if domain.time is None:
        return np.array([0.0, 1.0])
    ratio = 4.0 if len(domain.space) < 2 else 10.0  # where cells are dear, fewer will do
    fixed = np.r_[0, breaks.switches, (domain.upper - domain.lower)[domain.time]]
    found = [fixed, breaks.features]
    for start, end in list(zip(fixed, fixed[1:], strict=False))[
        : 1 if len(fixed) > MOST_GRADED else None
    ]:
        steps = (end - start) * ratio ** -np.arange(0.5, 30)
        least = max((AFTER_SWITCH if start else FIRST) * (end - start), shortest(plan, start))
        found.append(start + steps[steps > least])
    return np.unique(np.concatenate(found))


def shortest(plan: Plan, elapsed: float) -> float:
    """The cell whose nodes can just be told apart at that time."""
    domain = plan.problem.domain
    start, end = domain.lower[domain.time], domain.upper[domain.time]
    return float(max(1e4 * math.ulp(abs(start) + elapsed), 1e-30 * (end - start)))


def cut_of(plan: Plan, lower: float, upper: float) -> float:
    """Where to split a cell: in the middle, by the logarithm of the time since the last switch."""
    origin = max(own for own in (0, *plan.breaks.switches) if own <= lower)
    return float(origin + (math.sqrt((lower - origin) * (upper - origin)) or (upper - origin) / 8))


def caputo_weights(rule: Radau, edges: np.ndarray, alpha: float) -> np.ndarray:
    """[node, cell, node]: the derivative at the last cell's nodes, from the changes in each cell.

    The kernel is integrated against the polynomials to rounding error.
    """
    nodes, widths, count = rule.nodes, np.diff(edges), rule.stages
    lags, exact = gauss(count)[0], power_weights(count, -alpha)

    def until(ends: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Of a cell's polynomial, over a length of time that ends at the kernel's pole."""
        tables = lagrange(nodes, ends[:, None] - lengths[:, None] * lags)
        return np.asarray(lengths[:, None] ** (1 - alpha) * (exact @ tables))

    gaps = (edges[-2] - edges[1:-1] + nodes[:, None] * widths[-1]) / widths[:-1]
    places, weights = gauss(FAR_NODES)
    past = (
        (1 - alpha) * (gaps[..., None] + (1 - places)) ** -alpha * weights @ lagrange(nodes, places)
    )
    if len(close := gaps[gaps < CLOSE]):
        past[gaps < CLOSE] = until(1 + close, 1 + close) - until(1 + close, close)
    by_rates = np.concatenate([past, until(nodes, nodes)[:, None]], axis=1)
    return np.asarray(by_rates @ rule.slopes * widths[:, None] ** -alpha / math.gamma(2 - alpha))
