"""A solve by finite volumes: again on a finer grid, until the estimate meets `tol`."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.threads import one_thread
from ..local.limits import Exhausted, Unsuited
from ..local.loop import ENDINGS, STOPPED
from ..results.decisions import Row
from . import estimate
from .answer import Answer, Progress, goals_of
from .estimate import Level, by_output, lengths
from .grid import Grid
from .march import March
from .plan import Plan
from .scheme import Scheme

AIM = 0.9  # of tol
# How many times finer than the last a grid is, at least; and at most, by the dimension of space.
LEAST_RATIO, MOST_RATIO = 1.2, {1: 6, 2: 4, 3: 3}
APART = 1.9  # the same, for the two to be compared. Nearer ones differ mostly by their cells' places
MOST_CELLS = {1: 2**18, 2: 2**22, 3: 2**22}
SMOOTH = 0.75  # the order at which the largest difference between cells falls, if nothing jumps
SCOUTING = 50_000  # steps that it may take to see whether smooth data make a shock

Stop = tuple[str, str]  # the status and the reason


class Smooth(Unsuited):
    """Nothing is seen to jump, so a march of high order will do better."""


class Watch(NamedTuple):
    budget: tuple[float, float]  # the most steps, and the deadline
    report: Callable[[Progress], bool] = lambda _: False  # after each grid; True stops the solve
    show: Callable[[int], None] = lambda _: None  # the steps, as they are made


def begin(plan: Plan) -> Progress:
    start = Row(0, "start", "finite volumes, since the solution of a conservation law jumps")
    return Progress([start], plan.waves.is_convex(*plan.data[:2]), list(plan.open_sides))


def scouted(plan: Plan, deadline: float) -> Progress:
    """After two coarse grids. Raises `Unsuited` unless they show a jump."""
    progress = begin(plan)
    most = math.inf if plan.may_start_with_jumps else SCOUTING
    watch = Watch((most, deadline), lambda progress: len(progress.levels) > 1)
    status, reason = solve(plan, progress, math.ulp(0), watch, may_leave=True)
    if status in ("stalled", "max_steps"):
        raise Smooth(reason)
    if status == "interrupted":
        raise KeyboardInterrupt
    return progress


@one_thread()
def solve(plan: Plan, progress: Progress, tol: float, watch: Watch, may_leave: bool) -> Stop:
    """If it `may_leave`, it raises `Smooth` once the steepest places are seen to be resolved."""
    march, seconds = None, 0.0
    try:
        while isinstance(grid := _decide(plan, progress, tol, seconds, watch.budget[1]), Grid):
            is_brief = math.prod(grid.counts) < 2**14 and len(progress.levels) < 2 and progress.steps < 1000
            march = March(Scheme(plan, grid, progress.is_convex), _units(plan, progress), is_brief)
            started = time.perf_counter()
            while not march.is_done:
                if time.perf_counter() > watch.budget[1]:
                    raise TimeoutError
                before = march.steps
                if not march.step(watch.budget[0] - progress.steps):
                    return _cut(plan, progress, march, ("max_steps", "the steps ran out"))
                progress.steps += march.steps - before
                watch.show(progress.steps)
            seconds = time.perf_counter() - started
            _record(plan, progress, march, tol)
            if may_leave and _is_smooth(plan, progress.levels):
                raise Smooth("nothing jumps in it")
            if watch.report(progress):
                return STOPPED
        return grid
    except (TimeoutError, KeyboardInterrupt, Exhausted) as error:
        if not (march or progress.answer):
            raise
        place = f" at {plan.when(march.time)}" if march else ""
        return _cut(plan, progress, march, ENDINGS.get(type(error), ("stalled", f"{error}{place}")))


def _cut(plan: Plan, progress: Progress, march: March | None, stop: Stop) -> Stop:
    """If no march has ended, the answer is the part of the first."""
    if march and not (progress.answer and progress.levels):
        tiling, spreads = march.tiling(), lengths(plan.structure, march.spreads)
        errors = np.broadcast_to(march.spreads, tiling.rest.shape)
        progress.answer = Answer(tiling, errors, errors, spreads, 1 + 0 * spreads, march.time)
    return stop


def _units(plan: Plan, progress: Progress) -> np.ndarray:
    structure = plan.structure
    if not progress.levels:
        return by_output(structure, lengths(structure, structure.scales.scale)) / 3
    return by_output(structure, estimate.spreads_of(structure, progress.levels))


def _record(plan: Plan, progress: Progress, march: March, tol: float) -> None:
    structure, grid, tiling = plan.structure, march.scheme.grid, march.tiling()
    deviations, levels = estimate.deviations_of(structure, tiling), progress.levels
    changes = sizes = np.broadcast_to(by_output(structure, deviations), tiling.rest.shape)
    distances, steepest = deviations, lengths(structure, march.steepest)
    before = progress.answer.tiling if levels and progress.answer else None
    if len(levels) > 2 and levels[-1].spacing < APART * grid.spacing:
        levels, before = levels[:-1], progress.before
    if before:
        distances, changes, sizes = estimate.compared(structure, tiling, before)
    levels = [*levels, Level(grid.fineness, grid.spacing, deviations, distances, steepest)]
    factors = by_output(structure, estimate.factors_of(levels)) if len(levels) > 1 else 1
    figures = estimate.spreads_of(structure, levels), estimate.errors_of(structure, levels)
    totals = np.vstack([march.flow.totals, plan.held(grid, march.last, 1) - plan.held(grid, march.first, 0)])
    answer = Answer(tiling, factors * changes, factors * sizes, *figures, march.time, totals, grid.counts)
    if len(levels) > 2 and answer.errors.max() <= tol:
        answer = answer._replace(goals=goals_of(plan, answer))
    progress.levels, progress.answer, progress.before = levels, answer, before
    progress.margins, progress.speed, progress.busy = march.stirred, march.speed, march.busy
    cells = np.random.default_rng(0).integers(len(tiling.leaves), size=4096)
    points = (tiling.tree.lower + tiling.tree.upper)[tiling.leaves[cells]] / 2
    if progress.is_convex and not plan.waves.is_convex(points, tiling.weights[cells, 0]):
        progress.is_convex, progress.levels = False, []
        progress.decide("restart", "the flux is not convex over the states that it has reached")


def _is_smooth(plan: Plan, levels: list[Level]) -> bool:
    if len(levels) < 2:
        return False
    before, last = levels[-2:]
    is_level = last.steepest < 1e-6 * estimate.spreads_of(plan.structure, levels)
    falls = last.steepest < before.steepest * (last.spacing / before.spacing) ** SMOOTH
    return bool((falls | is_level).all())


def _decide(plan: Plan, progress: Progress, tol: float, seconds: float, deadline: float) -> Grid | Stop:
    """The next grid, unless the solve ends. `seconds` are those that the last one took."""
    levels, answer, dimension = progress.levels, progress.answer, len(plan.materials.axes)
    fineness = 1.0
    if levels and answer:
        if len(levels) > 2 and answer.worst <= tol:
            return "converged", f"the estimated error, {answer.worst:.1e}, meets {tol:g}"
        least, ratio = LEAST_RATIO if len(levels) > 2 else APART, _wanted(levels, answer, tol, dimension)
        fitting = (MOST_CELLS[dimension] / math.prod(answer.counts)) ** (1 / dimension)
        if fitting < least:
            return "stalled", f"a finer grid would have more than {MOST_CELLS[dimension]:,} cells"
        # A march that cannot end in time is wasted. Small ones tell nothing of the time.
        affordable = math.inf
        if seconds > 1:
            affordable = (0.7 * max(deadline - time.perf_counter(), 0) / seconds) ** (1 / (dimension + 1))
        if affordable < least:
            return "max_time", "a finer grid would take more than the time that is left"
        fineness = levels[-1].fineness * min(ratio, fitting, affordable)
    span, is_system = plan.ends[1] - plan.ends[0], len(plan.structure.problem.outputs) > 1
    grid = Grid(plan.outline, fineness, progress.margins * is_system, progress.speed * span / 2, progress.busy)
    if math.prod(grid.counts) > 1.2 * MOST_CELLS[dimension]:
        raise Exhausted(f"its narrowest feature needs more than {MOST_CELLS[dimension]:,} cells")
    if levels and answer:
        size, known = " × ".join(f"{own:,}" for own in grid.counts), len(levels) > 1
        figure = f"the estimate is {answer.worst:.1e}" if known else "an estimate takes three grids"
        progress.decide("refine", f"{figure}; it marches again on {size} cells")
    return grid


def _wanted(levels: list[Level], answer: Answer, tol: float, dimension: int) -> float:
    """How many times finer the next grid should be. Even ratios measure the order best."""
    if len(levels) < 2:
        return max(MOST_RATIO[dimension] - 2, 2)
    excess, orders = answer.errors / (AIM * tol + 1e-30), estimate.orders_of(levels)
    if len(levels) < 3:  # it hopes for the first order
        excess /= estimate.factors_of(levels) * (levels[0].spacing / levels[1].spacing - 1)
        needed = max(1.2 * excess.max(), 2)
    else:
        needed = np.max(excess ** (1 / np.maximum(orders, 2 / 3)))
        needed = max(needed, answer.worst / (AIM * tol + 1e-30), LEAST_RATIO)
    return float(needed ** (1 / math.ceil(math.log(needed, MOST_RATIO[dimension]))))
