"""Steps of ordinary equations, by Newton's method. They may read the fields at earlier times."""

import bisect
import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from ..core.radau import lagrange, units
from ..notation.expression import Coordinate, Expression, Order, Read
from ..problem.lowering.sites import sites_at
from .growth import growth_rates
from .records import Step
from .stages import Stages, Stepper, Task

MOST_ITERATIONS, FIRST_ITERATIONS = 15, 60
POINTS = 192
EVENT, INSTANT = 100.0, 1e-11  # how much more an error counts at a switch; and a step too short
ECHO = 4.0  # a step over the shortest that it reads, whose detail could hide between its stages


@dataclasses.dataclass(eq=False)
class Ordinary(Stepper):
    past: Sequence[Step]  # which grows as the march goes on

    @np.errstate(all="ignore")
    def __call__(self, task: Task) -> Stages | None:
        rule, changes, least = task.rule, task.guess, math.inf
        sites = self._sites(task.span.times(self.plan, rule.nodes))
        if self._echoes(task.span.start, sites) < abs(task.span.size) / ECHO:
            return None
        for count in range(1, FIRST_ITERATIONS if task.is_first else MOST_ITERATIONS):
            rows, _, self._slopes = self._rows(task, task.levels(changes))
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
        """The residual is integrated again on many points, and on more where switches show."""
        places = np.linspace(0, 1, POINTS)
        rows, switches, _ = self._rows(task, found.weights, places)
        if len(more := _events(places, switches)):
            rows = self._rows(task, found.weights, places := np.union1d(places, more))[0]
        shares = np.convolve(np.diff(places), [0.5, 0.5])
        tests = lagrange(task.rule.nodes, places) * shares[:, None] / task.rule.weights
        missed = np.nan_to_num(self._step(task, tests.T @ np.nan_to_num(rows)))
        # At a switch the richer solution is no better than the other, so both must be far better
        # than is asked, in their rates too.
        plan, size = self.plan, abs(task.span.size)
        is_event = (switches[:-1] * switches[1:] < 0).any() and size > INSTANT * max(
            map(abs, plan.ends)
        )
        return missed * (EVENT * (plan.span / size) ** (plan.rates - 1) if is_event else 1)

    def growth(self, task: Task, found: Stages) -> float:
        return float(growth_rates(self._slopes, self.plan.rates, np.sign(task.span.size)).max())

    def _rows(
        self, task: Task, weights: np.ndarray, places: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At some places of the step, or else its stages; the switches there; and the rows' slopes
        [place, row, output, level], with the fields at other times held fixed.
        """
        self.watch()
        nodes, (expression, remote) = task.rule.nodes, _localised(self.plan.with_switches[0])
        levels = weights[0, 0] if places is None else lagrange(nodes, places) @ weights[0, 0]
        times = task.span.times(self.plan, nodes if places is None else places)
        sites, points, count = self._sites(times), times[:, None], len(self.plan.rates)
        earlier = (self._earlier(task, weights, sites[:, -2 - o[0]], len(o) - 1) for o in remote)
        orders = (*((0,) * k for k in range(len(levels))), *remote)
        jets = np.stack([*levels, *earlier], axis=1)
        rows, slopes = self.plan.form.pointwise.rows(expression, orders, points, points, jets)
        slopes = slopes[:, :count, :, : len(levels)]
        if not (is_finite := np.isfinite(slopes)).all():  # as that of a square root at zero
            slopes = np.where(is_finite, slopes, self._leading)
        return rows[:, :count], rows[:, count:], slopes

    @functools.cached_property
    def _leading(self) -> np.ndarray:
        """[row, output, level]: the usual slopes by the highest derivatives alone."""
        structure, rates = self.plan.structure, self.plan.rates
        slopes = np.ma.masked_invalid(structure.responses[0].by_jet.sum(axis=2)).mean(axis=0)
        levels = np.array([len(order) for order in structure.system.groups[0].expression.orders])
        highest = (slopes.filled(0) * (levels[:, None] == rates)).sum(axis=1)
        return np.asarray(highest[..., None] * (np.arange(rates.max() + 1) == rates[:, None]))

    def _step(self, task: Task, rows: np.ndarray) -> np.ndarray:
        slopes, rate = self._slopes, task.rule.slopes / task.span.size
        powers = np.array([np.linalg.matrix_power(rate, k) for k in range(slopes.shape[3])])
        matrix = np.einsum("arjk,kab->arbj", slopes * task.noise[:, None], powers)
        matrix = matrix.reshape(rows.size, -1)
        scales = 1 / np.abs(matrix).max(axis=1)  # since the rows are in any units
        try:
            step = np.linalg.solve(matrix * scales[:, None], -rows.ravel() * scales)
        except np.linalg.LinAlgError:
            step = rows * np.nan
        return np.asarray(step.reshape(task.guess.shape) * task.noise)

    def _sites(self, times: np.ndarray) -> np.ndarray:
        """[time, site]: the times at which the fields are read, if any is another."""
        if (expression := self.plan.with_switches[0]).is_local:
            return np.zeros((len(times), 0))
        return sites_at(expression, times[:, None], self.plan.problem.values)[..., 0]

    def _earlier(
        self, task: Task, weights: np.ndarray, times: np.ndarray, order: int
    ) -> np.ndarray:
        """[time, output]: a derivative of the task's own solution, which this step is part of."""
        found, (start, size) = np.zeros((len(times), weights.shape[-1])), task.span
        indices = np.array(
            [self._index(own) if self.past and own <= start else -1 for own in times]
        )
        for index in np.unique(indices).tolist():
            if index < 0:
                lower, length, series = start, size, task.rule.series @ weights[0, 0, 0]
            else:
                step = self.past[index]
                lower, length = step.lower, step.upper - step.lower
                series = (step.widened + bool(task.extra) * step.error)[0, 0]
            places = (times[indices == index] - lower) / length
            found[indices == index] = units(places, len(series), order) @ series / length**order
        return found

    def _echoes(self, start: float, sites: np.ndarray) -> float:
        """The shortest of the earlier steps that are read."""
        spans = [(own.min(), own.max()) for own in sites.T if own.min() < min(start, own.max())]
        read = (own for a, b in spans for own in self.past[self._index(a) : self._index(b) + 1])
        return min((own.upper - own.lower for own in read), default=math.inf)

    def _index(self, time: float) -> int:
        return max(bisect.bisect_left(self.past, time, key=lambda step: step.lower) - 1, 0)


def _events(places: np.ndarray, switches: np.ndarray) -> np.ndarray:
    """Where switches [place, switch] change sign or turn, by their values at even places."""
    changes, gap = np.diff(switches, axis=0), places[1]
    roots = places[:-1, None] - gap * switches[:-1] / changes
    turns = places[:-2, None] + gap * (0.5 - changes[:-1] / np.diff(changes, axis=0))
    roots = np.sort(roots[switches[:-1] * switches[1:] < 0])
    return np.r_[roots, (roots[:-1] + roots[1:]) / 2, turns[changes[:-1] * changes[1:] < 0]]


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
