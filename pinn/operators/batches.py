"""Radau steps for a batch of members, by Newton's method with Jacobians that are kept.

Arrays are those of `stepping/stages.py`, with an axis of members before that of the outputs.
"""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from ..core.condensed import Condensed
from ..core.radau import Radau
from ..stepping.lines import Lines
from ..stepping.shifts import Pencil
from ..stepping.stages import Span, padded
from .ensemble import Ensemble
from .inputs import Draws

MOST_ITERATIONS, RENEWALS = 40, 4  # in one step
SLOW = 0.3  # a correction over the last, from which a member takes its own Jacobian
EXACT = 1e-9  # the same, at which the Jacobian is its own


class Shared(Pencil):
    """For several right-hand sides."""

    _factorised: tuple[np.ndarray, list[Condensed]] | None = None

    @np.errstate(all="ignore")
    def solve_all(self, shifts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[member, shift, weight]"""
        if self.mesh.cells.dimension == 1:
            return np.array([self.solve(shifts, own) for own in rows])
        if not self._factorised or not np.allclose(self._factorised[0], shifts, 1e-9, 0):
            self._factorised = None  # to free its memory first
            self._factorised = shifts, list(map(self._factors, shifts))
        found = [own.solve(rows[:, k].T) for k, own in enumerate(self._factorised[1])]
        return np.transpose(found, (2, 0, 1))


@dataclasses.dataclass(eq=False)
class Batch:
    """All begin with the Jacobian of the first, which serves if the equations are alike."""

    lines: Lines
    richer: Lines  # on the same points, for the Jacobians
    rule: Radau
    ensemble: Ensemble
    draws: Draws
    state: np.ndarray  # [cell, feature, level, member, output]
    wanted: np.ndarray  # by output, the error of the iteration
    is_constant: bool  # the Jacobian of each member, so that one correction may do

    def __post_init__(self) -> None:
        self._is_exact = np.zeros(self.state.shape[3], bool)
        self._pencils: dict[int, Shared] = {}

    @np.errstate(all="ignore")
    def step(self, span: Span) -> np.ndarray:
        """[cell, feature, level, stage, member, output], and NaN for a member that fails."""
        times, count = span.times(self.lines.plan, self.rule.nodes), self.state.shape[3]
        changes = np.zeros((*self.state.shape[:2], self.rule.stages, *self.state.shape[3:]))
        active = np.flatnonzero(np.isfinite(self.state).all(axis=(0, 1, 2, 4)))
        last, renewals = np.full(count, np.inf), np.zeros(count, int)
        if len(active) and not self._pencils:
            first = self._pencil(times, self._levels(span, changes), active[0])
            self._pencils = dict.fromkeys(range(count), first)
        for _ in range(MOST_ITERATIONS):
            if not len(active):
                break
            self.ensemble.choose(self.draws, active)
            weights = flat(self._levels(span, changes, active))
            rows = self.lines.residual(times.repeat(len(active)), weights).rows
            steps = self._corrections(
                span, rows.reshape(*rows.shape[:2], -1, len(active), rows.shape[3]), active
            )
            rates, is_known = (sizes := self._sizes(steps)) / last[active], last[active] < np.inf
            self._is_exact[active] |= is_known & (rates < EXACT) & self.is_constant
            is_settled = sizes * np.where(is_known, np.fmin(3 * rates, 1), 1) <= 1
            is_settled |= self._is_exact[active]
            is_slow = ~is_settled & ~(rates < SLOW) & (renewals[active] < RENEWALS)
            for k, rate in zip(active[is_slow], rates[is_slow], strict=True):
                changes[:, :, :, k] *= rate < 1  # a Jacobian that diverges has spoilt them
                self._pencils[k] = self._pencil(times, self._levels(span, changes, [k]), k, 0)
            steps[:, :, :, is_slow], sizes[is_slow] = 0, np.inf
            changes[:, :, :, active] += steps
            last[active], renewals[active] = sizes, renewals[active] + is_slow
            is_lost = ~is_settled & ~is_slow & ~(rates < 1)
            changes[:, :, :, active[is_lost]] = np.nan
            active = active[~is_settled & ~is_lost]
        changes[:, :, :, active] = np.nan
        found = self._levels(span, changes)
        self.state = found[:, :, :-1, -1]
        return found

    def _levels(
        self, span: Span, changes: np.ndarray, members: np.ndarray | list[int] | slice = slice(None)
    ) -> np.ndarray:
        state, changes = self.state[:, :, :, members], changes[:, :, :, members]
        found = [state[:, :, :1] + changes]
        for level in range(state.shape[2]):
            changes = found[level] - state[:, :, [level]] if level else changes
            slopes = self.rule.slopes / span.size @ changes.reshape(*changes.shape[:3], -1)
            found.append(slopes.reshape(changes.shape))
        return np.stack(found, axis=2)

    def _pencil(
        self, times: np.ndarray, weights: np.ndarray, member: int, place: int | None = None
    ) -> Shared:
        self.ensemble.choose(self.draws, member)
        there = weights[:, :, :, [middle := len(times) // 2], member if place is None else place]
        matrices = self.richer.slopes(times[middle], padded(there, self.richer.width))[0]
        return Shared(self.lines.mesh, matrices, self.lines.extra, self.lines.watch)

    def _corrections(self, span: Span, rows: np.ndarray, members: np.ndarray) -> np.ndarray:
        (values, to_modes, from_modes), live = self.rule.modes, self.lines.live
        modes = to_modes @ np.moveaxis(rows, 4, 2)[live].T  # [member, mode, weight]
        for pencil, own in self._groups(members):
            modes[own] = pencil.solve_all(1 / (span.size * values), modes[own])
        steps = np.zeros_like(rows)
        np.moveaxis(steps, 4, 2)[live] = -(from_modes @ modes).real.T
        floating = self.lines.plan.floating
        return self.lines.mesh.centred(steps, floating) if floating.any() else steps

    def _groups(self, members: np.ndarray) -> Iterator[tuple[Shared, list[int]]]:
        groups: dict[Shared, list[int]] = {}
        for i, member in enumerate(members.tolist()):
            groups.setdefault(self._pencils[member], []).append(i)
        return iter(groups.items())

    def _sizes(self, steps: np.ndarray) -> np.ndarray:
        return np.sqrt((steps**2 * self._shares).sum(axis=(0, 1, 2, 4)))

    @functools.cached_property
    def _shares(self) -> np.ndarray:
        by_cell = self.lines.mesh.shares[:, None, None, None] / self.wanted**2
        return np.asarray(by_cell * self.rule.weights[:, None, None])


def flat(weights: np.ndarray) -> np.ndarray:
    """As `Lines` takes them, with the members of each stage as times."""
    return weights.reshape(*weights.shape[:3], -1, weights.shape[5])
