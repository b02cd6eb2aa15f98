"""The spread and the error of a control that is cut off at its bounds.

Its weights are those of the smooth field before the cut, which may be far larger.
"""

from collections.abc import Callable

import numpy as np

from .mesh import Mesh
from .plan import Plan


def clipped(plan: Plan, mesh: Mesh, weights: np.ndarray) -> np.ndarray:
    """The weights nearest to the fields as the user gets them."""
    if not (is_cut := np.isfinite(plan.limits).any(axis=0)).any():
        return weights
    return np.where(is_cut, _projected(mesh, lambda own: own.clip(*plan.limits), weights), weights)


def shown(plan: Plan, mesh: Mesh, weights: np.ndarray, error: np.ndarray) -> np.ndarray | float:
    """[cell, 1, output]: the share of the error that is left after the cut."""
    if not (is_cut := np.isfinite(plan.limits).any(axis=0)).any():
        return 1.0

    def squares(own: np.ndarray, change: np.ndarray) -> np.ndarray:
        return np.asarray(((own + change).clip(*plan.limits) - own.clip(*plan.limits)) ** 2)

    left = _projected(mesh, squares, weights, error)[:, :1]
    shares = np.sqrt(left / ((error**2).sum(axis=1, keepdims=True) + 1e-300))
    return np.where(is_cut, shares, 1)


def _projected(mesh: Mesh, function: Callable[..., np.ndarray], *weights: np.ndarray) -> np.ndarray:
    plain = list(map(mesh.plain, weights))

    def values(cells: np.ndarray, _: np.ndarray, table: np.ndarray) -> np.ndarray:
        return function(*(table[:, :, 0] @ own[cells, : table.shape[3]] for own in plain))

    # By many points, since the stretch between the bounds may be narrow.
    return mesh.projected(values, sites=mesh.fine_rule().inside)
