"""Steps of partial equations, by Newton's method with one Jacobian, kept for as long as it serves.

Since that is not the Jacobian of each stage, the iteration is accelerated (Anderson, 1965).
"""

import dataclasses
import math

import numpy as np

from ..local.mesh import RICHER
from .lines import Lines
from .shifts import Pencil
from .stages import Stages, Stepper, Task, padded
from .upwind import Upwind

MOST_ITERATIONS, MEMORY = 30, 8
RENEWALS, FIRST_RENEWALS = 3, 12  # of the Jacobian, in one step
SLOW = 0.3  # a correction over the last, from which the Jacobian is taken again
# The relative error of a linear solve, if the Jacobian is not exact. A pressure magnifies it.
ROUGH, ROUGH_IN_FLOW = 0.2, 0.05
NEGLIGIBLE = 0.1  # of the error that is wanted: that of any linear solve
LAST = 10 / NEGLIGIBLE  # times that: a correction that may be the last
SEED = 1e-5  # of all that a step changes: the most error that such a correction leaves
TOO_STIFF = 100.0  # times the true slopes: a Jacobian whose small corrections mean nothing


@dataclasses.dataclass(eq=False)
class Partial(Stepper):
    """The richer solution has its own points, so that what one rule misses shows."""

    def __post_init__(self) -> None:
        rules = {0: self.mesh.gauss_rule(RICHER), RICHER: self.mesh.rule}
        self._lines = {
            k: Lines(self.plan, self.mesh, own, k, self.watch, True) for k, own in rules.items()
        }
        self._pencils: dict[int, Pencil] = {}
        self._is_wave = self.plan.rates.max() > 1 or isinstance(self.plan.form, Upwind)
        self._stiffness = np.zeros(0)  # where those were taken

    @np.errstate(all="ignore")
    def __call__(self, task: Task) -> Stages | None:
        # A flow's is slow because the stages differ, which a second new one does not mend.
        renewals = 1 if self.plan.is_flow and not task.is_first else RENEWALS
        has_rates = (self.plan.rates + self.plan.structure.multipliers).all()
        if task.is_first and (self.mesh.cells.dimension == 1 or not has_rates):
            renewals = FIRST_RENEWALS
        rule, rate, rough = task.rule, task.rate, ROUGH_IN_FLOW if self.plan.is_flow else ROUGH
        times = task.span.times(self.plan, rule.nodes)
        shares = np.sqrt(self.mesh.shares[:, None, None] * rule.weights[:, None])
        changes = best = task.guess
        least, past = math.inf, list[tuple[np.ndarray, np.ndarray]]()
        for count in range(1, MOST_ITERATIONS):
            weights = task.levels(changes)
            residual, squares, stiffness = self._lines[task.extra].residual(times, weights)
            if not self._pencils or renewals > 0 and self._is_too_stiff(task, stiffness):
                self._renew(times, weights)
                least, past, rate, renewals = math.inf, [], 1.0, renewals - 1
            tol = rough * (count > 2 or not self.plan.form.is_linear)
            step = self._step(task, residual, tol, changes)
            sizes = np.sqrt(((step * shares) ** 2).sum(axis=(0, 1, 2)))
            norm = float(np.linalg.norm(sizes / task.noise))
            rate = norm / least if past else rate
            if task.is_settled(sizes, rate, len(past) > 1):
                means = {g: rule.weights @ own for g, own in squares.items()}
                found = Stages(task.levels(changes + step), means, count, rate)
                return None if self._is_too_stiff(task, stiffness) else found
            if renewals > 0 and (past and rate > SLOW and norm > 100 or not math.isfinite(norm)):
                changes, self._pencils = changes if past and rate < 1 else best, {}
                continue
            if not norm < 10 * least:
                break
            best, least = (changes, norm) if norm < least else (best, least)
            past = [*past[-MEMORY:], (changes + step, (step * shares / task.noise).ravel())]
            changes = _mixed(past)
        self._pencils = {}  # it may be of a wild iterate
        return None

    @np.errstate(all="ignore")
    def missed(self, task: Task, found: Stages) -> np.ndarray | None:
        """Before the first stage, or on and off again between two."""
        if not self.plan.has_switches:
            return None
        rule, time = task.rule, task.span.times(self.plan, np.zeros(1))
        first = (rule.at_start @ found.weights)[:, :, :, None]
        rows = self._lines[RICHER].residual(time, first).rows
        times, gaps = task.span.times(self.plan, rule.nodes), np.diff(rule.nodes, append=1)
        between = self._lines[RICHER].passed_over(times, found.weights, gaps / rule.weights)
        return np.nan_to_num(self._step(task, rows * rule.gap[:, None] + between, ROUGH, np.inf))

    def growth(self, task: Task, found: Stages) -> float:
        times, way = task.span.times(self.plan, task.rule.nodes[[0, -1]]), np.sign(task.span.size)
        return self._lines[RICHER].growth(times, found.weights[:, :, :, [0, -1]], way)

    def skipped(self, task: Task, found: Stages) -> np.ndarray:
        """Beyond a line, each stage that is looked at stands for its neighbours too."""
        rule, run = task.rule, 3 if self.mesh.cells.dimension > 1 else 1
        starts = np.arange(0, rule.stages, run)
        chosen = (starts + run // 2).clip(0, rule.stages - 1)
        times = task.span.times(self.plan, rule.nodes[chosen])
        each = self._lines[RICHER].skipped(times, found.weights[:, :, :, chosen])
        return np.asarray(np.add.reduceat(rule.weights, starts) @ each)

    def has_jump(self, task: Task, found: Stages, spreads: np.ndarray) -> bool:
        if not self.plan.is_flow:
            return False
        lines, (start, end) = (
            self._lines[RICHER],
            task.span.times(self.plan, np.array([[0.0], [1.0]])),
        )
        units, weights = (
            np.maximum(spreads, self.mesh.deviations(found.end[:, :, 0])),
            found.weights[:, :, :, -1:].copy(),
        )
        if lines.has_jump(end, weights, units, False):
            return True
        weights[:, :, :-1, 0] = task.state
        return task.span.start in self.plan.breaks and lines.has_jump(start, weights, units, True)

    def _is_too_stiff(self, task: Task, stiffness: np.ndarray) -> bool:
        rates = (task.rule.stages / abs(task.span.size)) ** np.arange(stiffness.shape[3])
        return bool((self._stiffness @ rates > TOO_STIFF * stiffness @ rates).any())

    def _renew(self, times: np.ndarray, weights: np.ndarray) -> None:
        lines, middle, self._pencils = self._lines[RICHER], len(times) // 2, {}
        there = padded(weights[:, :, :, [middle]], lines.width)
        slopes, self._stiffness = lines.slopes(times[middle], there)
        self._pencils = {k: Pencil(self.mesh, slopes, k, self.watch) for k in self._lines}

    def _step(
        self, task: Task, residual: np.ndarray, tol: float, before: np.ndarray | float
    ) -> np.ndarray:
        """`tol` is its relative error, and it adds to the changes `before` it."""
        rule, size = task.rule, task.span.size
        live, step = self._lines[task.extra].live, np.zeros_like(residual)
        pencil, rows = self._pencils[task.extra], residual.swapaxes(2, 3)[live]
        if pencil.is_direct(rule.stages, size, self._is_wave):
            values, to_modes, from_modes = rule.modes
            found = (from_modes @ pencil.solve(1 / (size * values), to_modes @ rows.T)).real.T
        else:
            # An output may be of no concern, but it needs a unit.
            wanted = np.fmin(
                task.wanted, 1e9 * task.wanted.max(initial=0, where=task.wanted < np.inf)
            )
            units = np.broadcast_to(wanted / np.sqrt(self.mesh.shares)[:, None], live.shape)[live]
            units = NEGLIGIBLE * units[:, None] / np.sqrt(rule.weights)
            whole = np.linalg.norm(np.broadcast_to(before, step.shape).swapaxes(2, 3)[live] / units)

            def allowed(own: float) -> float:
                """However little changes in a step, it may be the seed of an instability."""
                error = max(tol * own, 1.0)
                return error if own > LAST else min(error, SEED * float(whole + own))

            found = pencil.iterated(rule, size, rows, units, allowed)
        step.swapaxes(2, 3)[live] = -found
        return self.mesh.centred(step, self.plan.floating) if self.plan.floating.any() else step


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
