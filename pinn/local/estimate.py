"""The error of a solution on one mesh, and each cell's part in it.

The error is one Newton step in the space with two more degrees, in which the residual of each
rough cell is enlarged by what that space cannot show. The parts come from the adjoint of the error's
own norm, as in the dual-weighted residual method (Becker and Rannacher, 2001), so a corner is
charged with the error that it causes far away.
"""

import dataclasses
import math

import numpy as np

from ..estimate.errors import CONSTANT_SPREAD, NEARLY_CONSTANT
from .assembly import projected
from .mesh import RICHER, Mesh
from .newton import Jacobian
from .plan import Plan
from .smoothness import Record, Smoothness, smoothness

UNRESOLVED = 0.1  # an error at which the fields have not even the right shape
CANCELLED = 0.2
ROUNDING = 1e-11  # of a field's scale and level: a spread that is none


@dataclasses.dataclass(frozen=True, eq=False)
class Estimate:
    """Weights are by the outputs of the user's problem, but `parts` by those that are solved for."""

    mesh: Mesh
    weights: np.ndarray
    error: np.ndarray
    richer: np.ndarray  # the solution in the richer space
    errors: dict[str, float]  # by field, the root mean square
    spreads: dict[str, float]
    units: np.ndarray  # by output, the spread of its field
    parts: np.ndarray  # [cell, feature]: of the squares of the relative errors
    smoothness: Smoothness

    @property
    def relative(self) -> dict[str, float]:
        return {name: error / self.spreads[name] for name, error in self.errors.items()}

    @property
    def worst(self) -> float:
        return float(
            np.nan_to_num(list(self.relative.values()), nan=math.inf, posinf=math.inf).max()
        )


@np.errstate(all="ignore")  # failed factors give an infinite estimate
def estimate(
    plan: Plan,
    mesh: Mesh,
    weights: np.ndarray,
    residual: np.ndarray,
    jacobian: Jacobian,
    record: Record | None,
) -> Estimate:
    columns, solved, coarse = plan.problem.columns, plan.solved, mesh.live(0)
    richer = weights - jacobian.solve(residual)
    whole = completed(plan, mesh, weights) * coarse.any(axis=2, keepdims=True)
    shares = mesh.shares[:, plan.sources]
    spreads = _spreads(plan, shares, whole, completed(plan, mesh, richer))
    units = np.zeros(len(solved))
    for name, own in columns.items():
        units[own] = spreads[name]

    found = smoothness(mesh, richer / units[solved], record, plan.form.half_order)
    residual = np.where(coarse, residual, residual / (1 - found.hidden[:, None, None]))
    error = completed(plan, mesh, weights - jacobian.solve(residual)) - whole
    squares = shares[:, None] * error**2
    loads = (shares[:, None] * error / units**2)[..., solved]
    signed = (residual * jacobian.solve(loads, transposed=True)).sum(axis=2)
    # A cell is charged with its net part, and with a little of what cancels, which may be chance.
    parts = np.abs(signed)
    parts *= (CANCELLED + np.abs(signed.sum(axis=1)) / (parts.sum(axis=1) + 1e-300))[:, None]
    derived = (squares / units**2)[..., ~solved].sum(axis=(1, 2))
    finest = ((richer / units[solved]) ** 2 * ~coarse).sum(axis=2) + 1e-300 * mesh.live(RICHER).any(
        axis=2
    )
    parts += derived[:, None] * finest / finest.sum(axis=1, keepdims=True)
    rounding = (shares[:, None] * (np.finfo(float).eps * whole) ** 2).sum(axis=(0, 1))
    totals = squares.sum(axis=(0, 1)) + rounding
    errors = {name: float(np.sqrt(totals[own].sum())) for name, own in columns.items()}
    return Estimate(mesh, whole, error, richer, errors, spreads, units, np.nan_to_num(parts), found)


def completed(plan: Plan, mesh: Mesh, weights: np.ndarray) -> np.ndarray:
    """With those of the fields that were put in."""
    if plan.elimination is None:
        return weights
    whole = np.zeros((*weights.shape[:2], len(plan.solved)))
    whole[..., plan.solved] = weights
    whole[..., ~plan.solved] = projected(plan.form.pointwise, mesh, plan.definitions, weights)
    return whole


def _spreads(
    plan: Plan, shares: np.ndarray, coarse: np.ndarray, richer: np.ndarray
) -> dict[str, float]:
    """A constant field is given a share of its scale, as is one that the richer space shows to be."""
    found, scales = {}, plan.whole.scales.scale
    for name, own in plan.problem.columns.items():
        share, own = shares[:, own.ravel()], own.ravel()
        before, after = (_deviation(share, each[..., own]) for each in (coarse, richer))
        scale, level = np.linalg.norm(scales[own]), np.abs(richer[:, 0, own]).max()
        vanishes = 2 * after < before < NEARLY_CONSTANT * scale and len(plan.problem.fields) > 1
        is_flat = vanishes or after < ROUNDING * (scale + level / 100)
        found[name] = float(CONSTANT_SPREAD * scale if is_flat else after)
    return found


def _deviation(shares: np.ndarray, weights: np.ndarray) -> float:
    about = weights[:, 0] - (shares * weights[:, 0]).sum(axis=0)
    return math.sqrt((shares * (about**2 + (weights[:, 1:] ** 2).sum(axis=1))).sum())
