"""One Radau step on one mesh, by Newton's method with a Jacobian that is kept while it serves.

A *state* is [cell, feature, level, output]: the fields, and their derivatives in time below the
highest. The iteration is accelerated as by Anderson (1965), since one Jacobian serves all stages.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.radau import Radau, radau
from ..local.mesh import RICHER, Mesh
from .lines import Lines
from .plan import Evolution
from .shifts import Pencil, Solve

MOST_ITERATIONS, MEMORY = 30, 8
SLOW = 0.3  # a correction over the last, from which the Jacobian is taken again
STUCK = 100.0  # times the tolerance: a correction that rounding may keep from falling
INSET = 1e-13  # of the largest time: a term may switch at the very end of a step


class Stages(NamedTuple):
    weights: np.ndarray  # [cell, feature, level, stage, output]
    squares: dict[int, np.ndarray]  # by group, the mean square of each row
    iterations: int
    rate: float  # at which the last correction fell

    @property
    def end(self) -> np.ndarray:
        return self.weights[:, :, :-1, -1]


def stage_times(plan: Evolution, rule: Radau, start: float, size: float) -> np.ndarray:
    inset = min(INSET * max(map(abs, plan.ends)) / abs(size), 1e-3)
    return start + size * rule.nodes.clip(0, 1 - inset)


def padded(weights: np.ndarray, width: int) -> np.ndarray:
    """With so many features."""
    found = np.zeros((len(weights), width, *weights.shape[2:]))
    found[:, : weights.shape[1]] = weights[:, :width]
    return found


@dataclasses.dataclass(eq=False)
class Stepper:
    """For the solution, and for a richer one that has its own points in space and time."""

    plan: Evolution
    mesh: Mesh
    stages: int
    watch: Callable[[], None]

    def __post_init__(self) -> None:
        rules = {0: self.mesh.gauss_rule(RICHER), RICHER: self.mesh.rule}
        self.lines = {
            k: Lines(self.plan, self.mesh, own, k, self.watch) for k, own in rules.items()
        }
        self._pencil: Pencil | None = None
        self._factors: dict[int, tuple[float, Solve]] = {}

    @np.errstate(all="ignore")
    def __call__(
        self,
        extra: int,
        span: tuple[float, float],
        state: np.ndarray,
        guess: np.ndarray,
        allowed: np.ndarray,
        renewals: int,
        rate: float = 1.0,
    ) -> Stages | None:
        """`span` is the start and the size, `guess` the change to each stage, and `allowed` the
        error of the iteration by output. The Jacobian may be taken again so many times.
        """
        lines, rule = self.lines[extra], radau(self.stages + extra)
        times, size = stage_times(self.plan, rule, *span), span[1]
        units = np.sqrt(self.mesh.shares[:, None, None] * rule.weights[:, None]) / allowed
        changes, best, least, past = guess, guess, math.inf, list[tuple[np.ndarray, np.ndarray]]()
        for count in range(1, MOST_ITERATIONS):
            weights = _levels(rule, size, state, changes)
            residual, squares = lines.residual(times, weights)
            if self._pencil is None:
                self._renew(times, weights)
                renewals -= 1
            step = self._step(extra, size, residual)
            norm = float(np.linalg.norm(step * units))
            rate = norm / least if past else rate
            is_stuck = len(past) > 1 and rate > 0.7 and norm < STUCK
            if norm * min(1, 3 * rate) <= 1 or is_stuck:
                means = {g: rule.weights @ own for g, own in squares.items()}
                return Stages(_levels(rule, size, state, changes + step), means, count, rate)
            if renewals > 0 and (past and rate > SLOW and norm > STUCK or not math.isfinite(norm)):
                changes = changes if rate < 1 else best
                self._renew(times, _levels(rule, size, state, changes))
                best, least, past, rate, renewals = changes, math.inf, [], 1.0, renewals - 1
                continue
            if not norm < 10 * least:
                return None
            best, least = (changes, norm) if norm < least else (best, least)
            past = [*past[-MEMORY:], (changes + step, (step * units).ravel())]
            changes = _mixed(past)
        return None

    def _renew(self, times: np.ndarray, weights: np.ndarray) -> None:
        lines, middle = self.lines[RICHER], len(times) // 2
        slopes = lines.slopes(times[middle], padded(weights[:, :, :, [middle]], lines.width))
        self._pencil, self._factors = Pencil(self.mesh, slopes, self.watch), {}

    def _step(self, extra: int, size: float, residual: np.ndarray) -> np.ndarray:
        assert self._pencil
        values, to_modes, from_modes = radau(self.stages + extra).modes
        if not math.isclose(self._factors.get(extra, [0])[0], size, rel_tol=1e-9):
            self._factors.pop(extra, None)  # to free the memory first
            self._factors[extra] = size, self._pencil.factorised(extra, 1 / (size * values))
        live, step = self.lines[extra].live, np.zeros_like(residual)
        modes = self._factors[extra][1](to_modes @ residual.swapaxes(2, 3)[live].T)
        step.swapaxes(2, 3)[live] = -(from_modes @ modes).real.T
        return step


def _levels(rule: Radau, size: float, state: np.ndarray, changes: np.ndarray) -> np.ndarray:
    found = [state[:, :, 0, None] + changes]
    for level in range(state.shape[2]):
        changes = found[level] - state[:, :, level, None] if level else changes
        found.append(rule.slopes / size @ changes)
    return np.stack(found, axis=2)


def _mixed(past: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The combination of the iterates whose correction would be least."""
    iterates, steps = map(np.array, zip(*past, strict=True))
    if len(past) == 1:
        return iterates[0]
    moves = steps[:-1] - steps[-1]
    norms = np.linalg.norm(moves, axis=1) + 1e-300
    moves /= norms[:, None]
    shares = np.linalg.lstsq(moves @ moves.T, moves @ steps[-1], rcond=1e-12)[0] / norms
    return iterates[-1] - np.tensordot(shares, iterates[:-1] - iterates[-1], 1)
