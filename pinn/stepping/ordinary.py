"""Steps of ordinary equations, by Newton's method. They may read the fields at earlier times."""

import bisect
import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from ..core.radau import units
from ..notation.expression import Coordinate, Expression, Order, Read
from ..problem.lowering.sites import sites_at
from .records import Step
from .stages import Stages, Stepper, Task

MOST_ITERATIONS, FIRST_ITERATIONS = 15, 60
ECHO = 4.0  # a step over the shortest that it reads, whose detail could hide between its stages


@dataclasses.dataclass(eq=False)
class Ordinary(Stepper):
    past: Sequence[Step]  # which grows as the march goes on

    @np.errstate(all="ignore")
    def __call__(self, task: Task) -> Stages | None:
        rule, changes, least = task.rule, task.guess, math.inf
        times = task.span.times(self.plan, rule.nodes)
        if self._echoes(task.span.start, sites := self._sites(times)) < abs(task.span.size) / ECHO:
            return None
        for count in range(1, FIRST_ITERATIONS if task.is_first else MOST_ITERATIONS):
            weights = task.levels(changes)
            rows, slopes = self._rows(task, times, sites, weights[0, 0], weights)
            self._slopes = slopes
            step = self._step(task, rows)
            sizes = np.sqrt(rule.weights @ step[0, 0] ** 2)
            norm = float(np.linalg.norm(sizes / task.noise))
            rate, changes = norm / least if count > 1 else 1.0, changes + step
            if task.is_settled(sizes, rate, count > 2):
                return Stages(task.levels(changes), {0: rule.weights @ rows**2}, count, rate)
            if not norm < 10 * least:
                break
            least = min(least, norm)
        return None

    @np.errstate(all="ignore")
    def missed(self, task: Task, found: Stages) -> np.ndarray:
        rule, time = task.rule, task.span.times(self.plan, np.zeros(1))
        first = (rule.at_start @ found.weights)[0, 0, :, None]
        rows = self._rows(task, time, self._sites(time), first, found.weights)[0]
        return np.nan_to_num(self._step(task, rows * rule.gap[:, None]))

    def _rows(
        self,
        task: Task,
        times: np.ndarray,
        sites: np.ndarray,
        levels: np.ndarray,
        stages: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """And their slopes [time, row, output, level], with the fields elsewhere held fixed."""
        self.watch()
        expression, remote = _localised(self._expression)
        jets = [
            *levels,
            *(self._earlier(task, stages, sites[:, -2 - o[0]], len(o) - 1) for o in remote),
        ]
        orders, points = (*((0,) * k for k in range(len(levels))), *remote), times[:, None]
        rows, slopes = self.plan.form.pointwise.rows(
            expression, orders, points, points, np.stack(jets, axis=1)
        )
        return rows, slopes[..., : len(levels)]

    def _step(self, task: Task, rows: np.ndarray) -> np.ndarray:
        slopes, rate = (
            np.nan_to_num(self._slopes, posinf=0, neginf=0),
            task.rule.slopes / task.span.size,
        )
        powers = np.array([np.linalg.matrix_power(rate, k) for k in range(slopes.shape[3])])
        matrix = np.einsum("arjk,kab->arbj", slopes * task.noise[:, None], powers).reshape(
            rows.size, -1
        )
        scales = 1 / np.abs(matrix).max(axis=1)  # since the rows are in any units
        try:
            step = np.linalg.solve(matrix * scales[:, None], -rows.ravel() * scales)
        except np.linalg.LinAlgError:
            step = rows * np.nan
        return np.asarray(step.reshape(task.guess.shape) * task.noise)

    @property
    def _expression(self) -> Expression:
        return self.plan.structure.system.equations[0].expression

    def _sites(self, times: np.ndarray) -> np.ndarray:
        """[time, site]: the times at which the fields are read."""
        if self._expression.is_local:
            return np.zeros((len(times), 0))
        return sites_at(self._expression, times[:, None], self.plan.problem.values)[..., 0]

    def _earlier(self, task: Task, stages: np.ndarray, times: np.ndarray, order: int) -> np.ndarray:
        """[time, output]: a derivative of the task's own solution, which this step is part of."""
        found, (start, size) = [], task.span
        for time in times.tolist():
            if time > start or not self.past:
                lower, length, series = start, size, task.rule.series @ stages[0, 0, 0]
            else:
                step = self.past[self._index(time)]
                lower, length = step.lower, step.upper - step.lower
                series = (step.widened + bool(task.extra) * step.error)[0, 0]
            place = np.array([(time - lower) / length])
            found.append(units(place, len(series), order)[0] @ series / length**order)
        return np.array(found)

    def _echoes(self, start: float, sites: np.ndarray) -> float:
        """The shortest of the earlier steps that are read."""
        spans = [(own.min(), own.max()) for own in sites.T if own.min() < min(start, own.max())]
        read = (own for a, b in spans for own in self.past[self._index(a) : self._index(b) + 1])
        return min((own.upper - own.lower for own in read), default=math.inf)

    def _index(self, time: float) -> int:
        return max(bisect.bisect_left(self.past, time, key=lambda step: step.lower) - 1, 0)


@functools.lru_cache(64)
def _localised(expression: Expression) -> tuple[Expression, tuple[Order, ...]]:
    """Each read at the k-th site becomes one here, of an order that starts with −2 − k."""
    nodes, remote = list(expression.nodes), dict[Order, None]()
    here = next(i for i, node in enumerate(nodes) if node.source == Coordinate(0))
    for i, node in enumerate(expression.nodes):
        if isinstance(read := node.source, Read) and node.inputs != (here,):
            remote[order := (-2 - expression.sites.index(node.inputs), *read.order)] = None
            nodes[i] = node._replace(source=Read(read.field, order), inputs=(here,))
    return Expression.of(nodes, expression.outputs), tuple(remote)
