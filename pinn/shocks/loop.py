"""A solve by finite volumes: again on a finer grid, until the estimate meets `tol`."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.threads import one_thread
from ..local.endings import EARLY, OUT_OF_STEPS, STOPPED, Stop, stop_for
from ..local.limits import Unsuited
from ..stepping.loop import EXPECTED
from . import control, estimate
from .answer import Answer, Progress, goals_of
from .estimate import APART, Level, by_output, lengths
from .grid import Grid
from .march import March
from .plan import Plan
from .scheme import Scheme

# The steps, and those times the cells of the first grid, that may go into seeing whether smooth
# data make a shock.
SCOUTING_STEPS, SCOUTING_WORK = 50_000, 3e7
BRIEF = 10**6  # cells times steps, about
ON_A_LINE = 1.1  # times the estimate, which is sharp there, and in a plane has more to spare
TIMED = 1.0  # seconds: a march that tells how long a finer one will take


class Watch(NamedTuple):
    budget: tuple[float, float]  # the most steps, and the deadline
    report: Callable[[Progress], bool] = lambda _: False  # after each grid; True stops the solve
    show: Callable[[int], None] = lambda _: None  # the steps, as they are made


def begin(plan: Plan) -> Progress:
    is_convex = plan.waves.spectrum.is_convex(plan.samples.points, plan.samples.states)
    progress = Progress([], is_convex, [])
    grid, progress.margins = control.first_grid(plan, progress), plan.open_sides
    progress.decide("start", f"finite volumes on {grid}, since the solution jumps")
    return progress


def scouted(plan: Plan, deadline: float) -> Progress:
    """After two coarse grids. Raises `Unsuited` unless they show a jump."""
    progress = begin(plan)
    cells = math.prod(control.first_grid(plan, progress).counts)
    most = math.inf if plan.may_start_with_jumps else min(SCOUTING_STEPS, SCOUTING_WORK // cells)
    watch = Watch((most, deadline), lambda progress: len(progress.levels) > 1)
    status, reason = solve(plan, progress, math.ulp(0), watch, may_leave=True)
    if status == "interrupted":
        raise KeyboardInterrupt
    if status == "max_steps" or status == "stalled" and not plan.samples.have_jumps:
        raise Unsuited(reason)
    return progress


@one_thread()
def solve(plan: Plan, progress: Progress, tol: float, watch: Watch, may_leave: bool) -> Stop:
    """If it `may_leave`, it raises `Unsuited` once the steepest places are seen to be smooth."""
    march, left, deadline = None, math.inf, watch.budget[1]
    try:
        while isinstance(grid := control.decide(plan, progress, tol, left), Grid):
            if progress.answer and time.perf_counter() > deadline:
                raise TimeoutError
            is_brief = math.prod(grid.counts) * 4 * max(progress.steps, 16) < BRIEF
            march = March(Scheme(plan, grid, progress.is_convex), _units(plan, progress), is_brief)
            started = time.perf_counter()
            while not march.is_done:
                if time.perf_counter() > deadline:
                    raise TimeoutError
                before = march.steps
                if not march.step(watch.budget[0] - progress.steps):
                    return _cut(plan, progress, march, OUT_OF_STEPS)
                progress.steps += march.steps - before
                watch.show(progress.steps)
            seconds = time.perf_counter() - started
            _record(plan, progress, march, tol)
            if may_leave and control.is_smooth(plan, progress.levels):
                raise Unsuited("nothing jumps in it")
            if watch.report(progress):
                return STOPPED
            is_timed = seconds > TIMED and not is_brief
            left = max(deadline - time.perf_counter(), 0) / seconds if is_timed else math.inf
        return grid
    except EARLY as error:
        if not (march or progress.answer):
            raise
        place = f" at {plan.when(march.time)}" if march else ""
        return _cut(plan, progress, march, stop_for(error, place))


def _cut(plan: Plan, progress: Progress, march: March | None, stop: Stop) -> Stop:
    """If no march has ended, the answer is a part of the first, and counts as wholly wrong."""
    if march and not progress.levels:
        spreads = lengths(plan.structure, march.spreads)
        sizes = np.broadcast_to(march.spreads, march.tiling.rest.shape)
        progress.answer = Answer(march.tiling, sizes, sizes, spreads, 1 + 0 * spreads, march.time)
    return stop


def _units(plan: Plan, progress: Progress) -> np.ndarray:
    """By output: the spreads, as far as they are known."""
    structure = plan.structure
    if not progress.levels:
        return by_output(structure, EXPECTED * lengths(structure, structure.scales.scale))
    return by_output(structure, estimate.spreads_of(structure, progress.levels))


def _record(plan: Plan, progress: Progress, march: March, tol: float) -> None:
    """A grid that is hardly finer than the last takes its place."""
    structure, grid, tiling, levels = (
        plan.structure,
        march.scheme.grid,
        march.tiling,
        progress.levels,
    )
    distances = deviations = estimate.deviations_of(structure, tiling)
    changes = sizes = np.broadcast_to(by_output(structure, deviations), tiling.rest.shape)
    before = progress.answer.tiling if levels and progress.answer else None
    if len(levels) > 2 and levels[-1].spacing < APART * grid.spacing:
        levels, before = levels[:-1], progress.before
    if before:
        distances, changes, sizes = estimate.compared(structure, tiling, before)
    steepest = lengths(structure, march.steepest)
    level = Level(grid.fineness, grid.spacing, deviations, distances, steepest, march.stiffness)
    levels = [*levels, level]
    factors, spreads = estimate.factors_of(levels), estimate.spreads_of(structure, levels)
    factors = factors * (ON_A_LINE if len(grid.counts) == 1 else 1)
    errors = factors * distances / spreads if before and level.stiffness <= 1 else 1 + 0 * spreads
    factors = by_output(structure, factors)
    figures = factors * changes, factors * sizes, spreads, errors
    answer = Answer(tiling, *figures, march.time, march.totals, grid.counts, march.blocks)
    if len(levels) > 2 and answer.errors.max() <= tol:
        answer = answer._replace(goals=goals_of(plan, answer))
    progress.levels, progress.answer, progress.before = levels, answer, before
    progress.margins, progress.speed, progress.busy = march.stirred, march.speed, march.busy
    cells = np.random.default_rng(0).integers(len(tiling.leaves), size=4096)
    points = (tiling.tree.lower[tiling.leaves[cells]] + tiling.tree.upper[tiling.leaves[cells]]) / 2
    if progress.is_convex and not plan.waves.spectrum.is_convex(points, tiling.weights[cells, 0]):
        progress.is_convex, progress.levels, progress.busy = False, [], None
        progress.decide("restart", "the flux is not convex over the states that it has reached")
