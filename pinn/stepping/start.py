"""The state that meets the initial conditions."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from ..local.limits import Unsuited
from ..local.mesh import RICHER, Mesh
from ..local.passes import first_state
from .plan import Evolution

MOST_ITERATIONS = 30
MORE_POINTS = {0: 0, 1: 32, 2: 5, 3: 1}  # along each axis, for the fine rule
RIDGE = 1e-10
ZERO = 1e-6  # of the scales: the size that a state in space is taken to have, at least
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
    conditions = _Conditions(plan, mesh)
    units, guess = conditions.units, first_state(plan, None, mesh).weights
    state = guess[:, :, None] * (np.arange(len(units)) == 0)[:, None]
    for _ in range(MOST_ITERATIONS):
        plain = mesh.plain(state.reshape(*state.shape[:2], -1)).reshape(state.shape)
        both = mesh.projected(
            functools.partial(conditions.changes, plain), conditions.orders, sites
        )
        change, squares = (own.reshape(state.shape) for own in np.split(both, 2, axis=2))
        if not np.isfinite(state := state + change).all():
            break
        each = (change**2).sum(axis=1), (state**2).sum(axis=1)
        rest = (squares[:, 0] - each[0]).clip(0)
        moved, size, left = ((mesh.shares[:, None] * own / units**2).sum() for own in (*each, rest))
        size += ZERO**2 * bool(mesh.cells.dimension)
        if moved <= max(SETTLED**2 * size, left / 100):
            state = state * mesh.live(RICHER)[:, :, None]
            return Start(state, rest[:, 0], conditions.is_given, conditions.squares)
    raise Unsuited("no state was found that meets its initial conditions")


@dataclasses.dataclass(eq=False)
class _Conditions:
    """It notes what they give, and their residuals, as it meets them."""

    plan: Evolution
    mesh: Mesh

    def __post_init__(self) -> None:
        plan, time, levels = self.plan, self.plan.time, np.arange(self.plan.rates.max())
        groups = plan.structure.system.groups
        self.groups = {g: own for g, own in enumerate(groups) if time in own.region.fixed}
        read = (order for group in self.groups.values() for order in group.expression.orders)
        self.orders = tuple(dict.fromkeys([*((time,) * k for k in levels.tolist()), *read]))
        self.units = plan.structure.scales.scale / plan.span ** levels[:, None]
        self.is_given, self.squares = np.zeros(len(plan.rates), bool), dict[int, np.ndarray]()

    def changes(
        self, plain: np.ndarray, cells: np.ndarray, points: np.ndarray, table: np.ndarray
    ) -> np.ndarray:
        """[tile, site, entry]: the least change of the state that meets them, and its square."""
        plan, units, flat = self.plan, self.units, points.reshape(-1, points.shape[2]).copy()
        flat[:, plan.time] = plan.origin
        levels = np.array([order.count(plan.time) for order in self.orders]).clip(0, len(units) - 1)
        jets = np.einsum("tsof,tfoi->tsoi", table, plain[cells][:, :, levels])
        found = (self._rows(g, flat, jets.reshape(len(flat), *jets.shape[2:])) for g in self.groups)
        rows, slopes = (np.concatenate(own, axis=1) for own in zip(*found, strict=True))
        inverse = np.linalg.solve(slopes.mT @ slopes + RIDGE * np.eye(units.size), slopes.mT)
        is_fixed = ((inverse * slopes.mT).sum(axis=2) > 0.99).reshape(len(cells), -1, *units.shape)
        is_needed = (np.arange(len(units))[:, None] < plan.rates) & self.mesh.live(0)[
            cells, None, :1
        ]
        unmet = np.abs(rows - slopes @ (change := inverse @ rows))
        if (is_needed & ~is_fixed).any() or (unmet > 1e-6 * (1 + np.abs(rows).max())).any():
            raise Unsuited("its initial conditions do not give one state")
        self.is_given |= is_fixed[:, :, 0].any(axis=(0, 1))
        change = -change.reshape(*points.shape[:2], -1) * units.ravel()
        return np.concatenate([change, change**2], axis=2)

    def _rows(self, g: int, points: np.ndarray, jets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[point, row, 1], and the slopes by the state, scaled alike; zero off its subdomain."""
        group, holds = self.groups[g], np.ones(len(points), bool)
        if group.domain is not self.plan.problem.domain:
            holds = group.domain.contains(points)
        given = group.expression, self.orders, points, points, jets
        rows, slopes = self.plan.form.pointwise.rows(*given)
        if holds.any():
            self.squares[g] = np.mean(rows[holds] ** 2, axis=0)
        slopes = (slopes[..., : len(self.units)].mT * self.units).reshape(*rows.shape, -1)
        sizes, holds = np.linalg.norm(slopes, axis=2, keepdims=True) + 1e-300, holds[:, None, None]
        return np.where(holds, rows[..., None] / sizes, 0), np.where(holds, slopes / sizes, 0)
