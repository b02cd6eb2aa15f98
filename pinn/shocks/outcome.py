"""What is said of a solve by finite volumes."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from ..local.endings import ADVICE, OUT_OF_TIME, Stop, sentences
from ..results.decisions import Row
from ..results.log import Log
from ..results.result import Result
from ..results.verdict import REASONS, RUNNING, figure_of, on_norms, unseen
from .answer import Answer, Progress, goals_of, result_of
from .estimate import by_output
from .plan import Plan

UNMET = 0.1  # of a field's spread: a mean gap from its boundary values that is worth a word


def losses(plan: Plan, progress: Progress) -> dict[str, float]:
    """A jump has no residual, so the equations share the square of the estimate."""
    names = plan.law.group.names
    shares = dict.fromkeys(names, progress.error**2 / len(names))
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
    found = dataclasses.replace(found, history=log.history, stats=found.stats | log.times)
    return dataclasses.replace(found, status=status, message=message)


def _verdict(plan: Plan, progress: Progress, found: Result, tol: float, stop: Stop) -> Stop:
    """The status and the message."""
    (status, reason), answer = stop, progress.answer
    assert answer is not None
    parts = [
        figure_of(found.error_estimates, tol),
        on_norms(list(found.stats["norms"]), "the solution jumps"),
    ]
    if bare := " or ".join(plan.bare_sides):
        parts.append(f"No condition holds at {bare}, so waves leave there and no new ones come in.")
    if status == "converged":
        for name in _unmet(plan, answer):
            parts.append(f"{name} is not met where waves leave, since it cannot act on them.")
        if fault := plan.materials.blind_spot:
            return "unconverged", " ".join([*parts, unseen(fault)])
        return status, " ".join(parts)
    if answer.reached < plan.ends[1]:
        parts.append(f"Past {plan.when(answer.reached)} it only repeats the state there.")
    if len(progress.levels) < 3:
        parts.append("The estimate is a rough one, since it takes three grids.")
    opening, advice = REASONS[status], ADVICE.get(status)
    if status == "stalled" or status == "max_time" and stop != OUT_OF_TIME:
        opening, advice = f"Refining stopped, since {reason}.", advice or "Raise tol."
        if progress.levels and progress.levels[-1].stiffness > 1 and status == "stalled":
            advice = (
                "A front may then have the wrong speed. Slow the source, or shorten the domain."
            )
        if answer.reached < plan.ends[1]:
            advice = "The solution may blow up there, or its waves cease to have real speeds."
    return status, sentences(opening, *parts, advice)


def _unmet(plan: Plan, answer: Answer) -> Iterator[str]:
    tiling, spreads = answer.tiling, by_output(plan.structure, answer.spreads)
    for g, walls, normals in plan.samples.walls():
        inner = plan.materials.inset(walls, normals)
        states = tiling.at(inner, tiling.numbers[tiling.tree.locate(inner)])
        gaps = np.abs(plan.samples.met(g, walls, normals, states) - states).mean(axis=0)
        if (gaps > UNMET * spreads).any():
            yield plan.boundary.groups[g].names[0]
