"""What is said of a solve by finite volumes, and of another model that is judged by one."""

import dataclasses

import numpy as np

from ..results.decisions import Row
from ..results.evaluation import outputs_at
from ..results.log import Log
from ..results.result import Result
from ..results.verdict import REASONS, RUNNING, figure_of, on_norms, unseen
from ..spaces.model import Model
from ..stepping.outcome import ADVICE
from .answer import Progress, goals_of, result_of
from .estimate import lengths, scattered
from .loop import Stop
from .plan import Plan


def losses(plan: Plan, progress: Progress) -> dict[str, float]:
    """A jump has no residual, so the equations share the square of the estimate."""
    names, error = plan.law.group.names, progress.answer.worst if progress.answer else 1.0
    shares = dict.fromkeys(names, error**2 / len(names))
    return dict.fromkeys(plan.structure.system.names, 0.0) | shares


def result(plan: Plan, progress: Progress, log: Log, tol: float, stop: Stop | None) -> Result:
    """Without a `stop`, the solve is still running."""
    answer, decisions = progress.answer, list(progress.decisions)
    assert answer is not None
    if stop and answer.goals is None:
        answer = answer._replace(goals=goals_of(plan, answer))
    decisions += [Row(progress.steps, "stop", stop[1])] if stop else []
    found = result_of(plan, answer, decisions, progress.steps)
    status, message = _verdict(plan, progress, found, tol, stop) if stop else ("running", RUNNING)
    changes = {"status": status, "message": message, "stats": found.stats | log.times}
    return dataclasses.replace(found, history=log.history, **changes)


def judged(plan: Plan, progress: Progress, model: Model, log: Log, tol: float, stop: Stop) -> Result:
    """The error of a model is its distance from a new answer, and at most that one's error more."""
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
    if stop[0] != "max_time":
        is_met = stop[0] == "converged" and answer.worst <= tol
        stop = "converged" if is_met else "unconverged", "it was compared with a new solve"
    log.note(0, losses(plan, progress), answer.worst)
    progress = dataclasses.replace(progress, answer=answer, decisions=[], steps=0)
    return dataclasses.replace(result(plan, progress, log, tol, stop), network=model)


def _verdict(plan: Plan, progress: Progress, found: Result, tol: float, stop: Stop) -> Stop:
    """The status and the message."""
    (status, reason), answer = stop, progress.answer
    assert answer is not None
    parts = [figure_of(found.error_estimates, tol), on_norms(list(found.stats["norms"]), "the solution jumps")]
    if bare := plan.structure.bare_parts:
        parts.append(f"No condition holds on {', '.join(bare)}, so waves leave there, and no new ones come in.")
    if status == "converged":
        if fault := plan.materials.blind_spot:
            return "unconverged", " ".join([*parts, unseen(fault)])
        return status, " ".join(parts)
    if answer.reached < plan.ends[1]:
        parts.append(f"Past {plan.when(answer.reached)} it only repeats the state there.")
    if len(progress.levels) < 3:
        parts.append("The estimate is a rough one, since it takes three grids.")
    opening, advice = REASONS[status], ADVICE.get(status)
    if status == "stalled":
        opening, advice = f"Refining stopped, since {reason}.", "Raise tol, or end the time sooner."
        if answer.reached < plan.ends[1]:
            advice = "The solution may blow up there, or its waves cease to have real speeds."
    return status, " ".join(filter(None, [opening, *parts, advice]))
