"""Whether a first series can hold what the known terms make.

If it cannot, an unknown field learns to cancel that detail, and larger series keep the mistake.
"""

import numpy as np

from .basis import Basis
from .rows import Rows, merged, trapezoid

UNHELD = 0.2  # of the known terms or of a state: a share that the series must not miss
FINE, SMALL = 0.01, 500  # the same for a state, while the series has fewer weights than that
RIDGE = 1e-8  # which picks the smoothest state, where conditions are lacking
POINTS = 2000


def is_too_coarse(basis: Basis, vector: np.ndarray) -> bool:
    if basis.size >= SMALL:
        return _tail(basis, vector) > UNHELD
    return _unheld(basis) > UNHELD or _tail(basis, vector) > FINE


def _unheld(basis: Basis) -> float:
    """The largest share of an equation's residual, for constant fields, that its series misses."""
    plan, group = basis.plan, basis.plan.setup.system.groups[0]
    points, tags = group.region.spread(POINTS, plan.dimension)
    rows = Rows(basis).respond(group, points, tags, np.zeros(basis.size))[0]
    rows = np.where(np.isfinite(rows), rows, 0)
    table = basis.series[plan.matched[0]].table(points)
    left = np.linalg.norm(rows - table @ np.linalg.lstsq(table, rows)[0], axis=0)
    return float(np.max(left / (np.linalg.norm(rows, axis=0) + 1e-300)))


def _tail(basis: Basis, vector: np.ndarray) -> float:
    """The share of the last degrees in the states that the linearised equations give.

    They are driven by the known terms, and by a constant change of each unknown field.
    """
    if (linear := Rows(basis).linear(vector)) is None:
        return 0.0
    states = [own for own in basis.series if own.output.is_state]
    levels = [own.span.stop - 1 for own in basis.series if not own.output.is_state]
    columns = np.concatenate([np.r_[own.span][:-1] for own in states])
    reach = np.concatenate([own.reach(own.degrees[:-1]) for own in states])
    loads = np.column_stack([linear.held @ np.append(vector, 1), linear.held[:, levels]])
    ridge = np.diag([*RIDGE * (1 + 30 * reach) ** 2, *np.zeros(loads.shape[1])])
    root = merged(ridge, trapezoid(np.hstack([linear.held[:, columns], loads])))[: len(columns)]
    found = np.linalg.solve(*np.hsplit(root, [len(columns)]))
    tails, sizes = (np.linalg.norm(own, axis=0) for own in (found[reach > 0.8], found))
    return float(np.max(tails / (sizes + RIDGE)))
