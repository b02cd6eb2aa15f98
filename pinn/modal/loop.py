"""The modes from start to end: search, estimate, decide, refine. They share one tree."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.errors import ProblemError
from ..core.threads import one_thread
from ..local import loop
from ..local.assembly import Assembler
from ..local.beginning import first_tree
from ..local.endings import EARLY, stop_for
from ..local.estimate import UNRESOLVED
from ..local.limits import Exhausted, Unsuited
from ..local.mesh import RICHER, Mesh
from ..local.plan import Plan
from ..local.planning import modal_plan
from ..local.rules import Cells
from ..local.series import halved
from ..results.decisions import Row
from .eigenproblem import Eigenproblem
from .estimate import Judged, judged
from .pairs import Pairs
from .pencil import Pencil
from .resolution import resolving
from .search import Request, Window, block_size, located, lowered, nearest

ROOM = 5  # weights, for each column of the search
ACCURACY, FINEST = 1e-3, 1e-11  # of the search, over the error that is expected; and of the last
MOST_TRIES = 4  # of finer first trees, for a problem that shows too few eigenvalues


class Pass(NamedTuple):
    found: Judged
    window: Window
    is_whole: bool  # no mode can lack
    is_confirmed: bool = False


class Ending(NamedTuple):
    last: Pass
    progress: loop.Progress
    status: str


def plan_of(stated: Eigenproblem) -> Plan:
    plan = modal_plan(stated.structure, np.asarray(stated.parts[0].any(axis=(0, 1, 3, 4))))
    if plan.is_flow and stated.reaches_faces:
        raise Unsuited("it has a constraint, and its eigenvalue is in a condition or a flux")
    return plan


@one_thread()
def adapt(
    request: Request,
    plan: Plan,
    tol: float,
    budget: tuple[float, float],
    report: Callable[[Pass, loop.Progress], None],
) -> Ending:
    """`budget` is the most passes and the deadline. The first pass is always made."""
    last: Pass | None = None

    def watch() -> None:
        if last and time.perf_counter() > budget[1]:
            raise TimeoutError

    try:
        progress, window = _begin(request, plan, watch)
        while True:
            last = _pass(request, plan, progress, window, tol, watch)
            window, found = last.window, last.found.estimate
            progress = progress.after(1, found.worst, found.mesh)
            report(last, progress)
            z, tree = np.array([own.z for own in last.found.modes]), progress.tree
            if found.worst < UNRESOLVED:
                tree = resolving(request.stated, plan, found.mesh, z)
            is_trusted = last.is_confirmed and tree is progress.tree
            if is_trusted and not last.is_whole:
                raise Exhausted("the search could not show that no mode is missing")
            if stop := loop.decide(progress, is_trusted, tol, budget[0]):
                break
            watch()
            if tree is progress.tree:
                progress = loop.next_tree(progress, found, tol)
            else:  # the modes may now be others
                progress = progress._replace(tree=tree, errors=(), sizes=(), record=None)
                progress = progress.decided("refine", "some boxes are too large for such modes")
    except EARLY as error:
        if last is None:
            raise
        stop = stop_for(error)
    return Ending(last, progress.decided("stop", stop[1]), stop[0])


def _begin(request: Request, plan: Plan, watch: Callable[[], None]) -> tuple[loop.Progress, Window]:
    tree, window = first_tree(plan.form.materials), request.window
    for _ in range(MOST_TRIES):
        least = ROOM * block_size(request.count + window.spare)
        while (mesh := Mesh(Cells.of(plan.form.materials, tree))).live(0).sum() < least:
            tree = halved(tree, tree.leaves)
        pencil = Pencil.of(request.stated, Assembler(plan, mesh, mesh.rule, watch))
        found, window, _ = located(request, pencil, window, 0, ACCURACY)
        if len(found.values) >= request.count:
            reason = f"local networks with weak rows, from {len(tree.leaves):,} boxes"
            return loop.Progress(tree, (Row(0, "start", reason),)), lowered(request, pencil, window)
        tree = halved(tree, tree.leaves)
    raise ProblemError(f"This problem has only {len(found.values)} eigenvalue(s). Ask for no more.")


def _pass(
    request: Request,
    plan: Plan,
    progress: loop.Progress,
    window: Window,
    tol: float,
    watch: Callable[[], None],
) -> Pass:
    """An estimate that is small enough is taken again, by the fine rule and a deeper search."""
    mesh, enough = (
        Mesh(Cells.of(plan.form.materials, progress.tree)),
        loop.aim(progress.errors, tol),
    )
    pencil = Pencil.of(request.stated, Assembler(plan, mesh, mesh.rule, watch))
    accuracy = ACCURACY * min(max(tol, min(progress.errors, default=math.inf) / 1e3), 1e-3)
    richer, window, is_whole = located(request, pencil, window, RICHER, accuracy)
    known = richer.columns[mesh.live(0)[mesh.live(RICHER)]]
    given = window.width, 0, len(richer.values), accuracy
    coarse = nearest(pencil, request.shift(window), *given, known)
    found = judged(Pairs.of(pencil, coarse, richer), request.count, progress.record, tol)
    if not found.estimate.worst <= enough:
        return Pass(found, window, is_whole)
    window = lowered(request, pencil, window)
    pencil = Pencil.of(request.stated, Assembler(plan, mesh, mesh.fine_rule(), watch))
    richer, window, is_whole = located(request, pencil, window, RICHER, min(accuracy, FINEST))
    found = judged(Pairs.of(pencil, coarse, richer), request.count, progress.record, tol)
    return Pass(found, window, is_whole, found.estimate.worst <= enough)
