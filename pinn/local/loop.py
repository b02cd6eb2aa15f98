"""An adaptive solve from start to end: solve, estimate, decide, refine."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..results.decisions import Row
from ..spaces.local import mosaics
from ..spaces.model import Model
from .estimate import UNRESOLVED
from .limits import MOST_LEAVES, TooLarge, Unsuited
from .network import tree_of
from .passes import Carried, Pass, first_weights, run_pass
from .plan import Plan
from .refinement import refined
from .smoothness import Record
from .tree import Tree

AIM = 0.5  # of tol
PATIENCE, GAIN = 5, 1.5  # passes, over which the estimate must fall so many times
MOST_DOUBTS = 3


class Progress(NamedTuple):
    """All that one pass hands to the next."""

    tree: Tree  # to solve on next
    decisions: tuple[Row, ...]
    steps: int = 0
    errors: tuple[float, ...] = ()  # the estimate of each pass
    doubts: int = 0  # passes that met tol, but seemed resonant
    carried: Carried | None = None
    record: Record | None = None

    def decided(self, action: str, reason: str) -> "Progress":
        return self._replace(decisions=(*self.decisions, Row(self.steps, action, reason)))


class Ending(NamedTuple):
    best: Pass
    progress: Progress
    status: str


def begin(plan: Plan, earlier: Model | None) -> Progress:
    domain, tree = plan.problem.domain, None
    for mosaic in mosaics(earlier)[:1] if earlier else ():
        if np.array_equal(mosaic.bounds, [domain.lower, domain.upper]):
            tree = tree_of(mosaic)
    tree = plan.form.materials.first_tree(tree)
    origin = (
        "an earlier solution" if earlier else f"{len(tree.leaves):,} boxes that follow the shape"
    )
    return Progress(tree, (Row(0, "start", f"local networks, from {origin}"),))


def adapt(
    plan: Plan,
    progress: Progress,
    earlier: Model | None,
    tol: float,
    budget: tuple[float, float],
    report: Callable[[Pass, Progress, Progress], bool],
) -> Ending:
    """`budget` is the most steps and the deadline. `report` gets each pass, with the progress
    before and after it, and stops the solve by returning True. The first pass is always made.
    """
    best: Pass | None = None

    def watch() -> None:
        if best and time.perf_counter() > budget[1]:
            raise TimeoutError

    while True:
        start = progress.carried or functools.partial(first_weights, plan, earlier)
        try:
            if len(progress.tree.leaves) > MOST_LEAVES:
                raise TooLarge(f"the next tree would have more than {MOST_LEAVES:,} boxes")
            last = run_pass(
                plan, progress.tree, start, progress.record, tol, budget[0] - progress.steps, watch
            )
            found, before = last.estimate, progress
            best = min(last, best or last, key=_rank)
            progress = progress._replace(
                steps=progress.steps + last.steps,
                errors=(*progress.errors, found.worst),
                doubts=progress.doubts + last.is_resonant,
            )
            if report(last, before, progress):
                return _ended(best, progress, "stopped", "a callback asked for it")
            if progress.doubts >= MOST_DOUBTS:
                raise Unsuited("some change of its fields costs next to no residual")
            if verdict := decide(progress, last, tol, budget[0]):
                return _ended(best, progress, *verdict)
            tree = refined(found, AIM * tol)
            if last.is_resonant:
                tree = dataclasses.replace(progress.tree, degrees=progress.tree.degrees + 2)
            if tree is progress.tree:
                return _ended(
                    best, progress, "stalled", "the worst boxes are as small as they can be"
                )
            progress = progress._replace(
                tree=tree, carried=Carried.of(found), record=found.smoothness.record
            )
            progress = progress.decided("refine", _change(found.mesh.cells.tree, tree, found.worst))
        except (TimeoutError, KeyboardInterrupt, TooLarge) as error:
            if best is None:
                raise
            endings = {
                TimeoutError: ("max_time", "the time ran out"),
                KeyboardInterrupt: ("interrupted", "it was interrupted"),
            }
            return _ended(best, progress, *endings.get(type(error), ("stalled", str(error))))


def decide(progress: Progress, last: Pass, tol: float, most_steps: float) -> tuple[str, str] | None:
    """The status and the reason, if the solve ends."""
    errors = progress.errors
    if errors[-1] <= AIM * tol and not last.is_resonant:
        return "converged", f"the estimate, {errors[-1]:.1e}, meets half of tol"
    if progress.steps >= most_steps:
        return "max_steps", "the steps ran out"
    before, since = min(errors[:-PATIENCE], default=math.inf), min(errors[-PATIENCE:])
    if before < UNRESOLVED and GAIN * since > before and max(errors[-PATIENCE:]) < UNRESOLVED:
        return "stalled", f"{PATIENCE} refinements have hardly lowered the estimate"
    return None


def _rank(each: Pass) -> tuple[bool, float]:
    return each.is_resonant, each.estimate.worst


def _ended(best: Pass, progress: Progress, status: str, reason: str) -> Ending:
    return Ending(best, progress.decided("stop", reason), status)


def _change(old: Tree, new: Tree, error: float) -> str:
    kept = np.intersect1d(old.leaves, new.leaves)
    grown = np.count_nonzero(new.degrees[kept] > old.degrees[kept])
    split = len(old.leaves) - len(kept)
    return f"the estimate is {error:.1e}; {split:,} boxes are split, and {grown:,} gain features"
