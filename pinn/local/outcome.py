"""A pass as a `Result`."""

import numpy as np

from ..core.trainable import pack
from ..estimate import ErrorMap
from ..results.advice import BY_ENDING
from ..results.decisions import Decisions
from ..results.log import Log
from ..results.result import Result
from ..results.verdict import REASONS, figure_of
from .loop import Ending, Progress
from .network import model_of
from .passes import Pass
from .plan import Plan


def losses(plan: Plan, last: Pass) -> dict[str, float]:
    """Each term's mean square, over that which fields of the usual size would give it."""
    structure, found = plan.structure, dict.fromkeys(plan.whole.system.names, 0.0)
    for g, squares in last.squares.items():
        group = structure.system.groups[g]
        slopes = structure.responses[g].by_jet * structure.probe.reach(
            group, structure.scales.scale
        )
        usual = np.nan_to_num(slopes**2).sum(axis=(2, 3, 4)).mean(axis=0)
        for name, share in zip(group.rows, squares / np.where(usual > 0, usual, 1), strict=True):
            found[name] += float(share)
    return found


def result(
    plan: Plan, last: Pass, progress: Progress, log: Log, status: str, message: str
) -> Result:
    found, mesh = last.estimate, last.estimate.mesh
    model, error = (model_of(plan, mesh, each) for each in (found.weights, found.error))
    stats = {
        "steps": progress.steps,
        "space": "local",
        "boxes": len(mesh.cells),
        "weights": int(
            mesh.live(0).any(axis=2).sum(axis=1) @ mesh.live(0)[:, 0][:, plan.sources].sum(axis=1)
        ),
        "windows": 1,
        "points": last.points,
        "engine": model.engine,
        "dtype": "float64",
        "spreads": found.spreads,
        "noise": {},
    }
    return Result(
        plan.problem,
        model,
        status,
        message,
        found.relative,
        undetermined={},
        history=log.history,
        stats=stats | log.times,
        decisions=Decisions(progress.decisions),
        _error_map=ErrorMap(plan.problem.domain, {}, model, pack(error)[0][None]),
    )


def verdict(plan: Plan, ending: Ending, tol: float) -> tuple[str, str]:
    """The status and the message."""
    (best, progress, status), found = ending, ending.best.estimate
    figure = figure_of(found.relative, tol)
    if found.worst <= tol and not best.is_resonant:
        return "converged", figure
    frame = found.mesh.cells.frames[found.parts.sum(axis=1).argmax()]
    place = f"Most of it arises near {plan.problem.domain.describe(frame.mean(axis=0))}."
    if status != "stalled":
        return status, " ".join(
            filter(None, [REASONS[status], figure, place, BY_ENDING.get(status)])
        )
    cause = f"Refining stopped, since {progress.decisions[-1].reason}."
    advice = "Raise tol, or round off a corner there, or solve a symmetric part of the shape."
    if found.worst < 1e-9:
        place, advice = "That is near rounding error.", "Raise tol."
    return status, f"{cause} {figure} {place} {advice}"
