"""A march as a `Result`, and what is said of it."""

import dataclasses
from typing import Any

import numpy as np

from ..analysis.checks.outlets import crowded_side
from ..local import outcome
from ..local.confirmation import with_goals
from ..local.endings import ADVICE
from ..local.estimate import ROUNDING
from ..local.loop import NEAR_ROUNDING
from ..results.advice import UNBOUNDED, on_leak
from ..results.decisions import Decisions
from ..results.log import Log
from ..results.result import Result
from ..results.verdict import MEAN_ABSOLUTE, REASONS, figure_of, on_norms, unseen, warn_of_collapse
from .estimate import Estimate
from .loop import Ending, Progress
from .march import Marcher
from .network import network_of


def losses(marcher: Marcher) -> dict[str, float]:
    """Over the steps so far."""
    steps, totals = marcher.march.steps, dict[int, list[tuple[Any, float]]]()
    for step in steps:
        for g, own in step.squares.items():
            totals.setdefault(g, []).append((own, step.upper - step.lower))
    pairs = {g: tuple(zip(*own, strict=True)) for g, own in totals.items()}
    means = {
        g: np.average(squares, axis=0, weights=lengths) for g, (squares, lengths) in pairs.items()
    }
    return outcome.losses(marcher.plan, means, np.zeros(0))


def result(found: Estimate, progress: Progress, log: Log, status: str, message: str) -> Result:
    marcher, steps = found.marcher, found.steps
    plan, meshes = marcher.plan, [marcher.meshes[step.tree] for step in steps]
    model, error_map = network_of(marcher, steps)
    sites = sum(len(own.weights) for mesh in meshes for own in mesh.rule)
    stats = {
        "steps": progress.steps,
        "space": "local",
        "boxes": sum(len(mesh.cells) for mesh in meshes),
        "weights": sum(step.weights.size for step in steps),
        "windows": len(steps),
        "points": marcher.march.stages * sites,
        "engine": model.engine,
        "dtype": "float64",
        "spreads": found.spreads | {name: own.spread for name, own in found.aims.items()},
        "norms": dict.fromkeys(found.singular, MEAN_ABSOLUTE),
        "noise": {},
    }
    plain = Result(
        plan.problem,
        model,
        status,
        message,
        found.relative,
        undetermined=plan.whole.free_fields,
        history=log.history,
        stats=stats | log.times,
        decisions=Decisions(progress.decisions),
        balances={name: own.balance for name, own in (found.accounts or {}).items()},
        _error_map=error_map,
    )
    if not found.aims and status != "running":  # it ended before they were integrated
        return with_goals(plain, plan.targets)
    goals = {
        name: plan.targets[name].value(plain, own.correction) for name, own in found.aims.items()
    }
    return dataclasses.replace(plain, goals=goals)


def verdict(ending: Ending, tol: float) -> tuple[str, str]:
    """The status and the message."""
    found, progress, status = ending
    figure = f"{figure_of(found.relative, tol)} {on_norms(found.singular, UNBOUNDED)}".strip()
    marcher, plan, steps = found.marcher, found.marcher.plan, found.steps
    if found.meets(tol):
        sizes = np.max([np.hypot(*step.moments[0]) for step in steps], axis=0)
        warn_of_collapse(plan.whole, sizes < ROUNDING * plan.structure.scales.scale)
        if fault := plan.materials.blind_spot:
            return "unconverged", f"{figure} {unseen(fault)}"
        return "converged", figure
    if found.worst > tol:
        state = _on_reach(found, tol)
    elif found.accounts:
        state = on_leak({name: own.leak for name, own in found.accounts.items()})
    else:
        state = "The checks of that were cut short."
    state = f"{state} {crowded_side(plan.whole) or ''}".strip()
    if status != "stalled":
        return status, " ".join(filter(None, [REASONS[status], figure, state, ADVICE.get(status)]))
    advice = "Raise tol, or end the time sooner."
    if found.worst < NEAR_ROUNDING:
        advice = "That is near rounding error. Raise tol."
    elif marcher.has_blown_up and not marcher.is_done:
        advice = "The solution seems to blow up there. End the time sooner."
    elif plan.has_switches and not marcher.is_done:
        advice = "A term may switch with the fields there. Smooth it, or widen its range."
    reason = f"The march stopped, since {progress.decisions[-1].reason}."
    return status, f"{reason} {figure} {state} {advice}"


def _on_reach(found: Estimate, tol: float) -> str:
    marcher, when, (lower, upper) = found.marcher, found.marcher.plan.when, found.good(tol)
    if lower == upper:
        good = "The answer is not yet good for any stretch of time."
    elif lower == marcher.plan.ends[0]:
        good = f"The answer is good up to {when(upper)}."
    else:
        good = f"The answer is good from {when(lower)} to {when(upper)}."
    rest = f"Past {when(marcher.march.fronts[-1].time)} it only repeats the state there."
    return good if marcher.is_done else f"{good} {rest}"
