"""The state that meets the initial conditions."""

from typing import NamedTuple

import numpy as np

from ..local.limits import Unsuited
from ..local.mesh import RICHER, Mesh
from ..local.passes import first_state
from .plan import Evolution

MOST_ITERATIONS = 30
MORE_POINTS = {0: 0, 1: 32, 2: 5, 3: 1}  # along each axis, for the fine rule
RIDGE = 1e-10
SETTLED = 1e-9  # of the state: a change after which the next is rounding


class Start(NamedTuple):
    state: np.ndarray  # [cell, feature, level, output], in the richer space
    rest: np.ndarray  # [cell, output]: the mean square of the values that this cannot hold
    is_given: np.ndarray  # by output, its value; one with no derivative in time need not be
    squares: dict[int, np.ndarray]  # by group, the mean square of each row


@np.errstate(all="ignore")
def start_on(plan: Evolution, mesh: Mesh, is_fine: bool) -> Start:
    """By Newton's method at each point of a rule, with each change projected onto the cells.

    A cut cell's features are orthonormal by its usual rule alone, so that is never made finer.
    """
    is_finer = is_fine & ~mesh.cells.near.any(axis=1)
    sites = mesh.gauss_rule(RICHER + 1 + MORE_POINTS[mesh.cells.dimension] * is_finer).inside
    system, time, count = plan.structure.system, plan.time, int(plan.rates.max())
    groups = {g: own for g, own in enumerate(system.groups) if time in own.region.fixed}
    read = (order for group in groups.values() for order in group.expression.orders)
    orders = tuple(dict.fromkeys([*((time,) * k for k in range(count)), *read]))
    levels = np.array([order.count(time) for order in orders]).clip(0, count - 1)
    units = plan.structure.scales.scale / plan.span ** np.arange(count)[:, None]
    is_needed = np.arange(count)[:, None] < plan.rates
    guess = first_state(plan, None, mesh).weights
    state = guess[:, :, None] * (np.arange(count) == 0)[:, None]
    is_given, squares = np.zeros(len(plan.rates), bool), dict[int, np.ndarray]()

    def changes(cells: np.ndarray, points: np.ndarray, table: np.ndarray) -> np.ndarray:
        flat = points.reshape(-1, points.shape[2]).copy()
        flat[:, time] = plan.origin
        jets = np.einsum("tsof,tfoi->tsoi", table, plain[cells][:, :, levels])
        rows, slopes = [], []
        for g, group in groups.items():
            given = flat, flat, jets.reshape(len(flat), len(orders), -1)
            own, by_jet = plan.form.pointwise.rows(group.expression, orders, *given)
            holds = (
                np.ones(len(flat), bool)
                if group.domain is plan.problem.domain
                else group.domain.contains(flat)
            )
            by_state = (by_jet[..., :count].swapaxes(2, 3) * units).reshape(*own.shape, -1)
            sizes = np.linalg.norm(by_state, axis=2) + 1e-300
            rows.append(np.where(holds[:, None], own / sizes, 0))
            slopes.append(np.where(holds[:, None, None], by_state / sizes[..., None], 0))
            squares[g] = (
                np.mean(own[holds] ** 2, axis=0) if holds.any() else squares.get(g, 0 * own[0])
            )
        r, s = np.hstack(rows)[..., None], np.concatenate(slopes, axis=1)
        inverse = np.linalg.solve(s.mT @ s + RIDGE * np.eye(units.size), s.mT)
        is_fixed = ((inverse * s.mT).sum(axis=2) > 0.99).reshape(len(cells), -1, *units.shape)
        is_short = is_needed & ~is_fixed & mesh.live(0)[cells, None, :1]
        if is_short.any() or (np.abs(r - s @ inverse @ r) > 1e-6 * (1 + np.abs(r).max())).any():
            raise Unsuited("its initial conditions do not give one state")
        is_given[:] |= is_fixed[:, :, 0].any(axis=(0, 1))
        found = -(inverse @ r).reshape(*points.shape[:2], -1) * units.ravel()
        return np.concatenate([found, found**2], axis=2)

    for _ in range(MOST_ITERATIONS):
        plain = mesh.plain(state.reshape(*state.shape[:2], -1)).reshape(state.shape)
        change, rest = np.split(mesh.projected(changes, orders, sites), 2, axis=2)
        state = state + (change := change.reshape(state.shape))
        if not np.isfinite(state).all():
            break
        rest = (rest[:, 0].reshape(change[:, 0].shape) - (change**2).sum(axis=1)).clip(0)
        moved, size, left = (
            (mesh.shares[:, None] * own / units**2).sum()
            for own in ((change**2).sum(axis=1), (state**2).sum(axis=1), rest)
        )
        if moved <= max(SETTLED**2 * size, left / 100):
            return Start(state * mesh.live(RICHER)[:, :, None], rest[:, 0], is_given, squares)
    raise Unsuited("no state was found that meets its initial conditions")
