"""Solve, estimate and refine, until the estimate meets `tol`."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ..core.clock import Clock
from ..local.endings import EARLY, OUT_OF_STEPS, STOPPED, Stop, converged, stop_for
from ..local.limits import Exhausted, Unsettled, Unsuited
from ..results.decisions import Row
from ..results.goals import Target
from ..results.result import Result
from ..spaces.expansion import is_expansion
from ..spaces.model import Model
from .basis import Basis
from .estimate import Estimate
from .fitting import Fitted, fitted
from .march import MOST_CELLS, Stuck, march
from .memory import cut_of, first_edges, shortest
from .outcome import WILD, Round, round_of
from .plan import Plan
from .series import Resolution, Series

# By the dimension of space: the first rows along an axis, and the most.
FIRST, MOST_IN_BOX, MOST_IN_SHAPE = (0, 12, 8, 4), (0, 480, 62, 14), (0, 0, 27, 14)
MOST_WEIGHTS = 6500  # of one cell, whose matrix is dense
GROWTH, MORE_STAGES = 1.5, 3  # of the richer solutions
# The share of an error that is left in the richer solution: at least, and at most.
LEAST_LEFT, MOST_LEFT = 0.25, 0.8
PATIENCE = 4  # rounds in which a small error must halve
NEAR_ROUNDING = 1e-13
SHAPELESS = 0.03  # an error that says nothing of how it will fall


class Progress(NamedTuple):
    """All that one round hands to the next."""

    resolution: Resolution
    positions: np.ndarray
    decisions: tuple[Row, ...]
    steps: int = 0
    before: float = math.inf  # the error in space, before the counts last grew
    errors: tuple[float, ...] = ()

    def decided(self, action: str, reason: str) -> "Progress":
        return self._replace(decisions=(*self.decisions, Row(self.steps, action, reason)))


def begin(plan: Plan, tol: float, start: Result | None) -> Progress:
    size = len(plan.shape.half)
    stages = int(np.clip(math.ceil(-math.log10(tol)) + (3 if size < 2 else 1), 4, 12))
    counts = _odd(plan, (FIRST[size],) * size)
    resolution = Resolution(
        first_edges(plan), 1 if plan.problem.domain.time is None else stages, counts
    )
    if not _fits(plan, resolution):
        raise Unsuited(f"a cell of time would have more than {MOST_WEIGHTS:,} weights")
    if start and is_expansion(start.network) and "cells" in start.stats:
        edges = np.asarray(start.network.branches[0].network.network.edges)
        is_finer = np.isin(resolution.edges, edges).all() and edges[-1] == resolution.edges[-1]
        counts = _odd(plan, tuple(start.stats["cells"][1:]))
        own = Resolution(edges if is_finer else resolution.edges, resolution.stages, counts)
        resolution = (
            own if _fits(plan, own) and (plan.shape.is_box or len(set(counts)) == 1) else resolution
        )
    positions = plan.fit.positions(start.network.values if start else {})
    return Progress(resolution, positions, (Row(0, "start", "a series, for fractional operators"),))


def solve(
    plan: Plan,
    progress: Progress,
    earlier: Model | None,
    tol: float,
    budget: tuple[float, float],
    targets: Mapping[str, Target],
    report: Callable[[Round, Progress, Progress], bool],
) -> tuple[Round, Progress, Stop]:
    """The best round. The first is not timed, since there is no answer without it.

    `report` gets the best round so far, and the progress before and after the last.
    """
    best, stop, known = None, None, None
    while stop is None:
        try:
            with Clock().until(budget[1] if best else math.inf):
                found = _estimate(plan, progress, earlier, known)
            last = round_of(found, targets, progress.before)
            before, series = progress, found.series
            progress = progress._replace(
                resolution=series.resolution,
                positions=series.positions,
                steps=progress.steps + 1,
                errors=(*progress.errors, last.worst),
            )
            best = best if best and best.is_confirmed and best.worst < last.worst else last
            earlier, known = series.model, found.richer.get("space")
            if report(best, before, progress):
                stop = STOPPED
            elif not (stop := _decide(progress, last, tol, budget[0])):
                progress = _refined(plan, progress, found)
        except (*EARLY, Unsettled) as error:
            if best is None:
                raise
            stop = stop_for(error)
    assert best is not None
    return best, progress.decided("stop", stop[1]), stop


def _estimate(
    plan: Plan, progress: Progress, earlier: Model | None, known: Series | None
) -> Estimate:
    """A cell in which any of the solves fails is split for all of them."""
    resolution, positions = progress.resolution, progress.positions
    while True:
        first = known if known and _is_at(known, resolution, positions) else None
        first = first or march(plan, resolution, positions, earlier, may_split=True)
        if first.failure and plan.fit.size:
            raise Unsettled(f"with the unknowns at their guesses, {first.failure}")
        if first.failure:
            return Estimate(Fitted(first, [], np.zeros(0)), {}, {})
        resolution = first.resolution
        found = fitted(functools.partial(march, plan, resolution, earlier=first.model), first)
        positions, richer = found.series.positions, {}
        try:
            for name, finer in _richer(plan, resolution).items():
                richer[name] = march(plan, finer, positions, found.series.model)
        except Stuck as error:
            if plan.problem.domain.time is None:
                raise
            resolution = _split(plan, resolution, resolution.edges[:-1] == error.elapsed)
            continue
        plain = Estimate(found, richer, {})
        left = {"time": 0.0, "space": plain.shares.get("space", 0) / progress.before}
        margins = {name: 1 / (1 - np.clip(left[name], LEAST_LEFT, MOST_LEFT)) for name in richer}
        margins |= {"time": margins["time"] * plain.persistence} if "time" in richer else {}
        return dataclasses.replace(plain, margins=margins)


def _is_at(series: Series, resolution: Resolution, positions: np.ndarray) -> bool:
    own = series.resolution
    is_alike = own[1:] == resolution[1:] and np.array_equal(own.edges, resolution.edges)
    return is_alike and np.array_equal(series.positions, positions)


def _richer(plan: Plan, resolution: Resolution) -> dict[str, Resolution]:
    found, (_, stages, counts) = {}, resolution
    if plan.problem.domain.time is not None:
        found["time"] = resolution._replace(stages=stages + MORE_STAGES)
    if counts:
        wider = _odd(plan, tuple(math.ceil(GROWTH * own) for own in counts))
        found["space"] = resolution._replace(counts=wider)
    return found


def _odd(plan: Plan, counts: tuple[int, ...]) -> tuple[int, ...]:
    """Waves come in pairs, beside the constant."""
    return tuple(own | (axis in plan.periodic) for axis, own in enumerate(counts))


def _fits(plan: Plan, resolution: Resolution) -> bool:
    most = (MOST_IN_BOX if plan.shape.is_box else MOST_IN_SHAPE)[len(resolution.counts)]
    return all(
        math.prod(own.counts) <= most ** len(own.counts)
        and max(own.counts, default=0) <= MOST_IN_BOX[1]
        and own.stages * sum(map(len, Basis(plan, own.counts, ()).powers)) <= MOST_WEIGHTS
        for own in _richer(plan, resolution).values()
    )


def _decide(progress: Progress, last: Round, tol: float, most_steps: float) -> Stop | None:
    errors, found = progress.errors, last.estimate
    if failure := found.series.failure:
        return "stalled", failure
    if last.meets(tol):
        return converged(last.worst, tol)
    if progress.steps >= most_steps:
        return OUT_OF_STEPS
    if found.fitted.is_free.any():
        return "stalled", "the data do not determine the unknowns"
    if max(found.shares, key=found.shares.__getitem__) == "fit" and len(errors) > 1:
        return "stalled", "the fit does not settle, as when an order would have to pass 0, 1 or 2"
    if last.worst < NEAR_ROUNDING and last.is_confirmed:
        return "stalled", "the error is near that of rounding"
    if len(errors) > 2 and min(errors[-3:]) > WILD:
        return "stalled", "richer series move far away"
    earlier = min(errors[:-PATIENCE], default=math.inf)
    if earlier < SHAPELESS and min(errors[-PATIENCE:]) > earlier / 2:
        return "stalled", "the error no longer falls"
    return None


def _refined(plan: Plan, progress: Progress, found: Estimate) -> Progress:
    """In time, in space or in both, wherever there is a good share of the error."""
    resolution, shares = progress.resolution, {name: found.shares[name] for name in found.richer}
    shares |= {"time": shares["time"] * found.persistence} if "time" in shares else {}
    chosen = [name for name, own in shares.items() if own >= max(shares.values()) / 10]
    is_untried = plan.breaks.is_rough and progress.before == math.inf
    if "space" in chosen or is_untried:
        wider, tails = found.richer["space"].resolution.counts, found.by_axis
        is_short = (tails >= tails.max() / 100) | (not plan.shape.is_box)
        counts = tuple(np.where(is_short, wider, resolution.counts).tolist())
        if _fits(plan, resolution._replace(counts=counts)):
            resolution = resolution._replace(counts=counts)
            progress = progress._replace(before=max(shares["space"], 1e-300))
            progress = progress.decided("refine", f"{' × '.join(map(str, counts))} rows in space")
        elif shares["space"] == max(shares.values()):
            raise Exhausted("the series in space has reached its largest size")
    if "time" in chosen:
        resolution = _split(plan, resolution, found.by_cell >= found.by_cell.max() / 1000)
        progress = progress.decided("refine", f"{len(resolution.edges) - 1} cells in time")
    return progress._replace(resolution=resolution)


def _split(plan: Plan, resolution: Resolution, is_marked: np.ndarray) -> Resolution:
    edges = resolution.edges
    cells = zip(edges[:-1][is_marked], edges[1:][is_marked], strict=True)
    cuts = [cut_of(plan, a, b) for a, b in cells if b - a > shortest(plan, a)]
    if not cuts or len(edges) + len(cuts) > MOST_CELLS:
        raise Exhausted("the cells of time have reached their limit of number or size")
    return resolution._replace(edges=np.union1d(edges, cuts))
