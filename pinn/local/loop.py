"""An adaptive solve from start to end: solve, estimate, decide, refine."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core import clock
from ..core.threads import one_thread
from ..estimate.noise_floor import NEGLIGIBLE
from ..results.decisions import Row
from ..spaces.local import Mosaic, mosaics
from ..spaces.model import Model
from .beginning import first_tree
from .continuation import continued, from_rest
from .endings import EARLY, OUT_OF_STEPS, STOPPED, Stop, converged, stop_for
from .estimate import UNRESOLVED, Estimate
from .limits import MOST_LEAVES, Exhausted, Unsettled, Unsuited
from .mesh import Mesh
from .minima import require_explained
from .network import tree_of
from .passes import Carried, Pass, run_pass
from .plan import Plan
from .profiling import profiled
from .refinement import refined
from .series import following, halved
from .shooting import Shooting
from .smoothness import Record
from .squares import Squares
from .tree import Tree
from .uncertainty import has_reached_noise

AIM, SECOND_AIM = 0.5, 0.75  # of tol: for the first estimate that meets it, and for later ones
# Over so many passes, and so many times the weights, the estimate must fall so many times.
PATIENCE, GROWTH, GAIN = 4, 4, 1.5
SMALL = 20_000  # weights
NEAR_ROUNDING = 1e-9
MOST_DOUBTS = MOST_CONTINUATIONS = 3
MOST_TO_HALVE = {1: 512, 2: 256, 3: 16}  # boxes, by the dimension, when Newton's method fails
NO_STEADY_FLOW = "a steady flow was found for only"
RELAXED = "the flow is unstable, so it is followed from rest in a pseudo-time"


class Progress(NamedTuple):
    """All that one pass hands to the next."""

    tree: Tree  # to solve on next
    decisions: tuple[Row, ...]
    steps: int = 0
    errors: tuple[float, ...] = ()  # the estimate of each pass
    sizes: tuple[int, ...] = ()  # its weights
    doubts: int = 0  # passes that were doubtful
    carried: Carried | None = None
    record: Record | None = None
    continuations: int = 0

    def decided(self, action: str, reason: str) -> "Progress":
        return self._replace(decisions=(*self.decisions, Row(self.steps, action, reason)))

    def after(self, steps: int, error: float, mesh: Mesh, is_doubtful: bool = False) -> "Progress":
        """A pass."""
        return self._replace(
            steps=self.steps + steps,
            errors=(*self.errors, error),
            sizes=(*self.sizes, int(mesh.sizes.sum())),
            doubts=self.doubts + is_doubtful,
        )


class Ending(NamedTuple):
    last: Pass
    progress: Progress
    status: str
    closing: float  # the time by which the checks of the answer must end


def begin(plan: Plan, earlier: Model | None) -> Progress:
    domain, tree = plan.problem.domain, None
    for mosaic in mosaics(earlier)[:1] if earlier else ():
        if type(mosaic) is Mosaic and np.array_equal(mosaic.bounds, [domain.lower, domain.upper]):
            tree = tree_of(mosaic)
    tree = first_tree(plan.form.materials, tree)
    if isinstance(plan.form, Shooting):
        tree = following(plan.fit.series.values(), tree)
    rows = "least squares" if isinstance(plan.form, Squares) else "weak rows"
    origin = "an earlier solution" if earlier else f"{len(tree.leaves):,} boxes"
    return Progress(tree, (Row(0, "start", f"local networks with {rows}, from {origin}"),))


@one_thread()
def adapt(
    plan: Plan,
    progress: Progress,
    earlier: Model | None,
    tol: float,
    budget: tuple[float, float],
    report: Callable[[Pass, Progress, Progress], bool] = lambda *_: False,
) -> Ending:
    """`budget` is the most steps and the deadline. `report` gets each pass, with the progress
    before and after it, and stops the solve by returning True. The first is always made, if
    only to judge the start, unless the caller's clock rings.
    """
    last: Pass | None = None
    reached = 1.0  # by continuation
    # Other problems relax at once. For a flow that is slow, and seldom needed.
    is_relaxed = bool(not plan.is_flow or earlier or plan.whole.system.guesses or not budget[0])
    closing = clock.Clock.of(time.perf_counter(), budget[1]).closing

    def watch() -> None:
        clock.check()
        if last and time.perf_counter() > budget[1]:
            raise TimeoutError

    try:
        while True:
            if isinstance(plan.form, Shooting) and budget[0] and not progress.carried:
                tree, carried = profiled(plan, progress.tree, earlier, budget[1])
                progress = progress._replace(tree=tree, carried=carried)
            start = progress.carried or earlier
            is_late = time.perf_counter() > budget[1] or reached < 1
            steps, before = 0 if is_late else budget[0] - progress.steps, progress
            enough = tol if steps <= 1 else aim(progress.errors, tol)
            try:
                given = progress.tree, start, progress.record, tol, enough, steps
                new = run_pass(plan, *given, watch, math.inf if last else budget[1])
            except Unsettled as error:
                if isinstance(plan.form, Shooting):  # whose start has made the cells short enough
                    raise
                if plan.is_flow and progress.continuations < MOST_CONTINUATIONS:
                    progress, reached = _continued(plan, progress, budget)
                else:
                    progress = _started_again(progress, error, time.perf_counter() < budget[1])
                continue
            if last and _is_swamped(new, last):
                raise Exhausted("rounding error swamps the rows of smaller boxes")
            if plan.problem.domain.time is not None and new.steps < steps and not new.is_cut:
                require_explained(plan, new, tol)
            last = new
            progress = progress.after(last.steps, last.error, last.estimate.mesh, last.is_doubtful)
            is_stopped = report(last, before, progress)
            if not (last.is_stable or is_stopped or is_relaxed):
                is_relaxed = True
                if settled := from_rest(plan, last.estimate.mesh, watch):
                    progress = progress._replace(carried=settled).decided("restart", RELAXED)
                    continue
            if stop := STOPPED if is_stopped else decide(progress, last.meets(tol), tol, budget[0]):
                break
            if last.is_cut:
                raise TimeoutError
            if last.error > tol and has_reached_noise(plan, last, tol, NEGLIGIBLE):
                raise Exhausted("the error is far below that from the noise")
            watch()
            if reached < 1:
                raise Exhausted(f"{NO_STEADY_FLOW} {100 * reached:.2g}% of what drives it")
            progress = next_tree(progress, last.estimate, tol, plan.has_waves, last.is_doubtful)
    except EARLY as error:
        if last is None:
            raise
        stop = stop_for(error)
    if last.meets(tol):
        plan.fit.check(last.misfits, tol)
    return Ending(last, progress.decided("stop", stop[1]), stop[0], closing)


def decide(progress: Progress, is_trusted: bool, tol: float, most_steps: float) -> Stop | None:
    """The status and the reason, if the solve ends. An estimate `is_trusted` once confirmed."""
    errors, sizes = progress.errors, progress.sizes
    if progress.doubts >= MOST_DOUBTS or errors[-1] == math.inf:
        raise Unsuited("its equations and conditions seem to have no solution, or many")
    if is_trusted and errors[-1] <= aim(errors[:-1], tol):
        return converged(errors[-1], tol)
    if progress.steps >= most_steps:
        return OUT_OF_STEPS
    smaller = [i for i, size in enumerate(sizes[:-PATIENCE]) if GROWTH * size < sizes[-1]]
    since = errors[smaller[-1] :] if smaller else (math.inf,)
    # A small mesh may only now have come upon a narrow feature, and costs little to refine.
    level = UNRESOLVED if sizes[-1] > SMALL else NEAR_ROUNDING
    if max(since) < level and since[0] < GAIN * min(since[1:]):
        return "stalled", f"{GROWTH} times the weights have hardly lowered the estimate"
    return None


def aim(earlier: tuple[float, ...], tol: float) -> float:
    return (SECOND_AIM if min(earlier, default=math.inf) <= tol else AIM) * tol


def _is_swamped(new: Pass, last: Pass) -> bool:
    """Whether very small boxes have made nonsense of fields that had their shape."""
    sizes, is_lost = new.estimate.mesh.cells.tree.sizes, not new.estimate.worst < 1 / UNRESOLVED
    return is_lost and last.estimate.worst < UNRESOLVED and bool((sizes < 1e-3 * sizes[0]).any())


def _continued(
    plan: Plan, progress: Progress, budget: tuple[float, float]
) -> tuple[Progress, float]:
    """And the share of its load that the flow has reached."""
    found = continued(plan, progress.tree, (budget[0] - progress.steps, budget[1]))
    progress = progress._replace(tree=found.tree, carried=found.carried, record=None)
    progress = progress._replace(
        steps=progress.steps + found.steps, continuations=progress.continuations + 1
    )
    reason = (
        f"Newton's method failed; the load was raised to {found.share:.0%} in {found.stages} stages"
    )
    return progress.decided("continue", reason), found.share


def _started_again(progress: Progress, error: Unsettled, has_time: bool) -> Progress:
    """Rows on boxes that are far too large for a nonlinear solution may have none."""
    tree, leaves = progress.tree, progress.tree.leaves
    if len(leaves) > MOST_TO_HALVE[tree.lower.shape[1]] or not has_time:
        raise error
    progress = progress._replace(tree=halved(tree, leaves), carried=None, record=None)
    return progress.decided("restart", f"{error}; all {len(leaves):,} boxes are split")


def next_tree(
    progress: Progress,
    found: Estimate,
    tol: float,
    has_waves: bool = False,
    is_doubtful: bool = False,
) -> Progress:
    old = progress.tree
    if is_doubtful:
        tree = dataclasses.replace(old, degrees=old.degrees + 2)
    elif (tree := refined(found, AIM * tol, has_waves)) is old:
        raise Exhausted("the worst boxes are as small as they can be")
    if len(tree.leaves) > MOST_LEAVES:
        raise Exhausted(f"the next tree would have more than {MOST_LEAVES:,} boxes")
    carried, record = Carried.of(found), found.smoothness.record
    progress = progress._replace(tree=tree, carried=carried, record=record)
    return progress.decided("refine", _change(old, tree, found.worst))


def _change(old: Tree, new: Tree, error: float) -> str:
    kept = np.intersect1d(old.leaves, new.leaves)
    grown = np.count_nonzero(new.degrees[kept] > old.degrees[kept])
    split = len(old.leaves) - len(kept)
    return f"the estimate is {error:.1e}; {split:,} boxes are split, and {grown:,} gain features"
