"""The verdict on a model as it is: its distance from a solve by finite volumes."""

import dataclasses
import math

import numpy as np

from ..core.errors import require_positive
from ..core.precision import precision
from ..local.limits import Unsuited
from ..problem.problem import Problem
from ..results.evaluation import outputs_at
from ..results.log import Log
from ..results.result import Result
from ..spaces.assembly import require_fields
from ..spaces.local import mosaics
from ..spaces.model import Model
from ..system.setup import set_up
from . import loop, outcome
from .answer import Progress
from .estimate import lengths, scattered
from .law import is_first_order
from .plan import Plan

FINER = 0.5  # of tol: that of the new solve
USUAL = 1e-2  # if none is given


def assess_if_it_jumps(problem: Problem, model: Model, tol: float | None) -> Result | None:
    """Of local networks. Only those of finite volumes are linear."""
    if mosaics(model)[0].degree > 1:
        return None
    tol = USUAL if tol is None else require_positive("tol", tol)
    with precision("float64"), Log() as log:
        plan = Plan(set_up(problem, None, "float64").structure, {})
        require_fields(plan.structure.problem, model)
        try:
            progress = loop.begin(plan) if is_first_order(plan.structure) else None
        except Unsuited:
            return None
        return assess(plan, progress, model, tol, log, math.inf) if progress else None


def assess(
    plan: Plan, progress: Progress, model: Model, tol: float, log: Log, deadline: float
) -> Result:
    """The error is at most the distance, plus that of the new answer."""
    stop = loop.solve(plan, progress, FINER * tol, loop.Watch((math.inf, deadline)), False)
    assert (answer := progress.answer) is not None
    tiling, (points, cells) = answer.tiling, scattered(answer.tiling)
    gaps = outputs_at(model, points) - tiling.at(points, cells)
    gaps = gaps.reshape(len(tiling.leaves), -1, gaps.shape[1])
    distances = tiling.volumes @ lengths(plan.structure, gaps).mean(axis=1) / tiling.volumes.sum()
    answer = answer._replace(
        changes=answer.changes + gaps.mean(axis=1),
        sizes=answer.sizes + np.abs(gaps).mean(axis=1),
        errors=answer.errors + distances / answer.spreads,
        totals=None,
    )
    is_met = len(progress.levels) > 2 and answer.worst <= tol
    if is_met or stop[0] not in ("max_time", "interrupted"):
        stop = "converged" if is_met else "unconverged", "it was compared with a new solve"
    progress = dataclasses.replace(progress, answer=answer, decisions=[], steps=0)
    log.note(0, outcome.losses(plan, progress), answer.worst)
    found = dataclasses.replace(outcome.result(plan, progress, log, tol, stop), network=model)
    goals = {name: own.value(found) for name, own in plan.targets.items()}
    return dataclasses.replace(found, goals=goals)
