"""The errors of the modes on one mesh, and each cell's part in them.

Each mode is compared with its partner in the space with two more degrees, and a repeated one with
all of its partners. As for a steady problem, the residual of a rough cell is enlarged by what that
space cannot show, and adjoints charge the cells (Heuveline and Rannacher, 2001).
"""

from typing import NamedTuple

import numpy as np

from ..estimate.errors import NEARLY_CONSTANT
from ..local.estimate import Estimate, charged, completed, lost_in_jumps
from ..local.goals import DOUBT
from ..local.linearisation import State
from ..local.mesh import RICHER
from ..local.plan import Plan
from ..local.smoothness import Record, smoothness
from ..local.walls import walls_of
from ..local.weak import Weak
from .pairs import Pairs

SAME = 3.0  # errors: within which two eigenvalues are one, or one is real
ZERO = 10.0  # errors: within which an eigenvalue is zero, if it is far below the others
ROUNDING = 1e-11  # of their distance from the shift: within which two are one in any case
ROUGHLY = 0.05  # of that distance: the error that a spare eigenvalue may have


class Values(NamedTuple):
    """By mode."""

    z: np.ndarray
    errors: np.ndarray
    yardsticks: np.ndarray  # that those are measured against
    together: np.ndarray  # [mode, mode]: whether they have one eigenvalue


class Mode(NamedTuple):
    z: complex
    yardstick: float
    copies: int  # of its eigenvalue
    weights: np.ndarray  # of all the outputs of the user's problem; complex unless it is real
    changes: np.ndarray  # their error
    spreads: dict[str, float]  # by field
    errors: dict[str, float]  # relative ones, by field and of the eigenvalue


class Judged(NamedTuple):
    modes: list[Mode]
    estimate: Estimate  # of all of them, as if their fields were those of one problem
    loss: float  # the mean square of the changes that their residuals stand for


@np.errstate(all="ignore")
def judged(pairs: Pairs, count: int, record: Record | None, tol: float) -> Judged:
    """The modes beyond `count` are spare, and need only show that they lie beyond."""
    assemble, scale = pairs.pencil.assemble, pairs.pencil.assemble.plan.structure.scales.scale
    mesh, plan = assemble.mesh, assemble.plan
    sizes = (np.diff(mesh.cells.frames, axis=1) / mesh.cells.tree.sizes[0]).max(axis=2)[..., None]
    alike = np.where(plan.structure.multipliers, sizes, 1) / scale
    stacked = np.concatenate(pairs.weights(np.abs(pairs.richer.columns[:, :count])) * alike, axis=2)
    rough = smoothness(mesh, stacked, record, plan.form.half_order)
    more = (rough.hidden / (1 - rough.hidden))[:, None, None] * ~mesh.live(0)
    more = more[mesh.live(RICHER)][:, None]

    values = _values(pairs, more)
    mixes = pairs.mixes(values.together, values.z.imag == 0)
    columns, rows = pairs.columns @ mixes, pairs.rows @ mixes
    changes = pairs.projected(columns, values.together) - columns
    changes -= pairs.solve(rows * more, values.together, False)
    adjoints = pairs.solve(pairs.units**2 * changes.conj(), values.together, True)
    of_values, of_fields = (
        [_shares(own) for own in pairs.weights(each * (1 + more))]
        for each in (pairs.left * pairs.rows, adjoints * rows)
    )
    weights, changes = pairs.weights(columns[:, :count]), pairs.weights(changes[:, :count])
    # What is thinner than the cells shows in any mixture of the modes.
    mixture, better = _mixture(weights), _mixture(weights + changes)
    lost = np.zeros(len(scale))
    if isinstance(plan.form, Weak) and not pairs.pencil.stated.reaches_faces:
        lost = lost_in_jumps(assemble, mixture, better) / mesh.volumes[:, None] * mesh.shares
        lost = lost.sum(axis=0)
    modes = [_mode(pairs, values, j, weights[j], changes[j], lost) for j in range(count)]

    spares = tol / ROUGHLY * values.errors / np.abs(values.z - pairs.richer.shift)
    relative = {"the next eigenvalues": float(spares[count:].max(initial=0))}
    parts = np.tensordot(spares**2 * (np.arange(len(spares)) >= count), of_values, 1)
    for j, mode in enumerate(modes):
        relative |= {f"{name} of mode {j + 1}": own for name, own in mode.errors.items()}
        # A field that was put in errs where the slopes do, and so does the eigenvalue.
        for name, error in mode.errors.items():
            parts += error**2 * (of_fields if name in plan.structure.problem.axes else of_values)[j]
    change, units = _mixture(np.array([own.changes for own in modes])), plan.whole.scales.scale
    figures = relative, dict.fromkeys(relative, 1.0), units, np.nan_to_num(parts), rough
    walls = walls_of(assemble, better, scale)
    loss = np.linalg.norm(pairs.units * pairs.richer.inverses[0](rows[:, :count])) ** 2 / count
    return Judged(modes, Estimate(mesh, mixture, change, better, *figures, {}, walls, []), loss)


def _values(pairs: Pairs, more: np.ndarray) -> Values:
    """`more` is the share of each row that is added for what the richer space cannot show."""
    coarse, richer, shares = pairs.coarse, pairs.richer, -pairs.left * pairs.rows
    z, sizes, reaches = coarse.values, np.abs(coarse.values), np.abs(coarse.values - richer.shift)
    errors = np.abs(richer.values - z + (shares * more).sum(axis=0))
    errors = np.hypot(errors, DOUBT * np.linalg.norm(shares, axis=0))
    errors += (richer.residuals + np.finfo(float).eps) * reaches
    slack = errors + (coarse.residuals + ROUNDING) * reaches
    # A rigid motion has no relative error, so it is measured against the first true vibration.
    first = min(sizes[sizes >= ZERO * slack], default=0.0)
    is_zero = (sizes < ZERO * slack) & (sizes < NEARLY_CONSTANT * first)
    z = np.where(np.abs(z.imag) < SAME * slack, z.real, z) * ~is_zero
    is_near = np.abs(z[:, None] - z) <= SAME * (slack[:, None] + slack)
    errors = np.hypot(errors, np.abs(z - coarse.values))
    together = np.linalg.matrix_power(is_near, len(z))
    return Values(z, errors, np.where(is_zero, first, sizes), together)


def _mode(
    pairs: Pairs, values: Values, j: int, weights: np.ndarray, change: np.ndarray, lost: np.ndarray
) -> Mode:
    plan, mesh, stated = pairs.pencil.assemble.plan, pairs.pencil.assemble.mesh, pairs.pencil.stated
    shares, is_free = mesh.shares[:, plan.sources], _is_free(plan)
    is_real = pairs.has_real_fields and values.z[j].imag == 0

    def whole_of(own: np.ndarray) -> np.ndarray:
        own = mesh.centred(own, is_free)
        found = completed(plan, mesh, own.real)
        return found if is_real else found + 1j * completed(plan, mesh, own.imag)

    def squares(own: np.ndarray, is_centred: bool = False) -> np.ndarray:
        own = own.copy()
        own[:, 0] -= is_centred * (shares * own[:, 0]).sum(axis=0)
        return np.asarray((shares[:, None] * np.abs(own) ** 2).sum(axis=(0, 1)))

    whole = whole_of(weights) * mesh.live(0).any(axis=2, keepdims=True)
    true, doubt = whole_of(weights + change), pairs.coarse.doubts[j] + pairs.richer.doubts[j]
    totals = squares(true - whole) + (doubt + np.finfo(float).eps) ** 2 * squares(whole)
    totals[plan.solved] += lost
    figures = totals, squares(whole, True), squares(true, True), plan.whole.scales.scale**2
    errors, spreads = {}, {}
    for name, own in plan.problem.columns.items():
        error, before, after, usual = (float(np.sqrt(each[own].sum())) for each in figures)
        is_flat = 2 * after < before < NEARLY_CONSTANT * usual or after < NEARLY_CONSTANT**2 * usual
        spreads[name] = usual if is_flat else after
        errors[name] = error / spreads[name]
    share, power = float(values.errors[j] / values.yardsticks[j]), abs(stated.power)
    errors[stated.name] = share / power if values.z[j] else share ** (1 / power)
    copies = int(values.together[j].sum())
    return Mode(values.z[j], values.yardsticks[j], copies, whole, true - whole, spreads, errors)


def _is_free(plan: Plan) -> np.ndarray:
    """By output: whether its level is."""
    return plan.floating | np.isin(np.arange(len(plan.floating)), list(plan.structure.free_parts))


def _mixture(weights: np.ndarray) -> State:
    return State((weights.real + weights.imag).sum(axis=0), np.zeros(0))


def _shares(signed: np.ndarray) -> np.ndarray:
    """[cell, feature], which add up to one."""
    parts = charged(signed.sum(axis=2))
    return np.asarray(np.nan_to_num(parts / parts.sum()))
