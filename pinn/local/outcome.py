"""A pass as a `Result`."""

import dataclasses
import math

import numpy as np

from ..analysis.checks.outlets import crowded_side
from ..core import clock
from ..core.trainable import pack
from ..estimate import ErrorMap
from ..estimate.maps import DIRECTIONS
from ..results.advice import BY_ENDING, UNBOUNDED, UNSTABLE, on_leak
from ..results.confidence import FREEDOM
from ..results.decisions import Decisions
from ..results.inference import bars_of, by_unknown, misfit_verdict, warn_of_bounds
from ..results.log import Log
from ..results.result import Result
from ..results.verdict import (
    MEAN_ABSOLUTE,
    REASONS,
    figure_of,
    met,
    on_norms,
    unseen,
    warn_of_collapse,
)
from ..spaces.model import Model
from .assembly import Assembler
from .estimate import ROUNDING
from .goals import scrambled
from .limits import Unsuited
from .linearisation import State
from .loop import NEAR_ROUNDING, NO_STEADY_FLOW, Ending, Progress
from .mesh import Mesh
from .network import model_of
from .passes import Pass, run_pass
from .plan import Plan
from .readings import accounts_of
from .uncertainty import UNTESTED, Uncertainty, has_reached_noise, independent, widened


def losses(plan: Plan, by_group: dict[int, np.ndarray], misfits: np.ndarray) -> dict[str, float]:
    """Each term's mean square, over that which fields of the usual size would give it."""
    structure, found = plan.structure, dict.fromkeys(plan.whole.system.names, 0.0)
    for g, squares in (by_group | plan.fit.by_group(plan.fit.noise(misfits)[0] ** 2)).items():
        shares = squares / structure.usual_sizes(g) ** 2
        for name, share in zip(structure.system.groups[g].rows, shares, strict=True):
            found[name] += float(share)
    return found


def result(
    plan: Plan,
    last: Pass,
    progress: Progress,
    log: Log,
    status: str,
    message: str,
    joint: Uncertainty | None = None,
) -> Result:
    problem, found, mesh, fit = plan.problem, last.estimate, last.estimate.mesh, plan.fit
    model = model_of(plan, mesh, found.state)

    changes, noise, freedom, *_ = joint or (independent if status == "running" else widened)(
        plan, last
    )
    positions, band = found.state.positions, None
    rates = fit.rates(positions)
    root = np.reshape([own.positions for own in changes], (len(changes), len(positions)))
    if root.any():  # a long history can fix an unknown more closely than `tol` does
        root = np.vstack([root, found.error.positions])
    if any(np.nan_to_num(own.weights).any() for own in changes):
        # A map is the root mean square over whole batches of directions.
        changes = changes + [State(*(0 * own for own in changes[0]))] * (-len(changes) % DIRECTIONS)
        changes = [State(*(len(changes) ** 0.5 * own for own in each)) for each in changes]
        band = map_of(plan, mesh, model, changes)
    live, groups = mesh.live(0), plan.structure.system.groups
    stats = {
        "steps": progress.steps,
        "space": "local",
        "boxes": len(mesh.cells),
        "weights": int(live[..., plan.sources].sum()) + len(positions),
        "windows": 1,
        "points": last.points,
        "engine": model.engine,
        "dtype": "float64",
        "spreads": found.spreads,
        "norms": dict.fromkeys(found.singular, MEAN_ABSOLUTE),
        FREEDOM: by_unknown(fit.places, freedom),
        "noise": {
            groups[g].names[0]: own
            for g, own in fit.by_group(noise).items()
            if groups[g].kind == "data"
        },
    }
    plain = Result(
        problem,
        model,
        status,
        message,
        found.relative,
        undetermined=plan.whole.free_fields,
        history=log.history,
        stats=stats | log.times,
        decisions=Decisions(progress.decisions),
        **bars_of(fit.places, (root * rates).T @ (root * rates), ()),
        _error_map=map_of(plan, mesh, model, _directions(found.error)),
        _band_map=band,
    )
    if status == "running":
        return plain
    if (accounts := last.accounts) is None:
        accounts = accounts_of(Assembler(plan, mesh, mesh.rule, lambda: None), found.state)
    return dataclasses.replace(
        plain,
        goals={n: own.value(plain, found.aims[n].correction) for n, own in plan.targets.items()},
        balances={name: own.balance for name, own in accounts.items()},
    )


def _directions(error: State) -> list[State]:
    """A map is the root mean square of its directions."""
    both = error, State(scrambled(error.weights), 0 * error.positions)
    return [State(*(math.sqrt(2) * own for own in each)) for each in both]


def map_of(plan: Plan, mesh: Mesh, model: Model, changes: list[State]) -> ErrorMap:
    directions = np.stack([pack(model_of(plan, mesh, each))[0] for each in changes])
    return ErrorMap(plan.problem.domain, plan.whole.free_parts, model, directions)


def verdict(plan: Plan, ending: Ending, tol: float) -> tuple[str, str]:
    """The status and the message."""
    (last, progress, status, closing), found, fit = ending, ending.last.estimate, plan.fit
    figure = f"{figure_of(found.relative, tol)} {on_norms(found.singular, UNBOUNDED)}".strip()
    try:
        with clock.Clock().until(closing):
            *_, columns, causes = widened(plan, last)
            is_met = causes != UNTESTED and (last.meets(tol) or _is_at_noise(plan, ending, tol))
        is_late = causes == UNTESTED
    except TimeoutError:
        is_met, is_late = False, True
    if is_late and status in ("converged", "stalled"):
        status = "max_time"
    misfit = misfit_verdict(plan.problem, columns, found.worst, tol, causes)
    warn_of_bounds(plan.problem, fit.values(found.state.positions), found.spreads)
    warn_of_collapse(
        plan.whole, found.mesh.norms(found.richer.weights) < ROUNDING * plan.structure.scales.scale
    )
    if is_met:
        if fault := plan.form.materials.blind_spot:
            return "unconverged", f"{figure} {unseen(fault)}"
        status, message = met(figure, last.meets(tol), misfit, causes)
        return status, message if last.is_stable else f"{message} {UNSTABLE}"
    frame = found.mesh.cells.frames[found.parts.sum(axis=1).argmax()]
    place = f"Most of it arises near {plan.problem.domain.describe(frame.mean(axis=0))}."
    if found.worst <= tol < last.error:
        place = on_leak({name: own.leak for name, own in (last.accounts or {}).items()})
    elif last.meets(tol):
        place = ""
    elif found.worst <= tol:
        place = "But that has not been confirmed on other points."
    place = f"{place} {crowded_side(plan.whole) or ''}".strip()
    if status != "stalled":
        parts = [REASONS[status], figure, place, BY_ENDING.get(status), *causes]
        return status, " ".join(filter(None, parts))
    advice = "Raise tol, or round off a corner there, or solve a symmetric part of the shape."
    if progress.decisions[-1].reason.startswith(NO_STEADY_FLOW):
        place, advice = "", "There may be none. Solve it in time, or give Field(guess=...)."
    elif found.worst < NEAR_ROUNDING:
        place, advice = "That is near rounding error.", "Raise tol."
    reason = f"Refining stopped, since {progress.decisions[-1].reason}."
    return status, " ".join(filter(None, [reason, figure, place, advice, *causes]))


def _is_at_noise(plan: Plan, ending: Ending, tol: float) -> bool:
    """As for `tol`, the estimate counts only once it is confirmed on other points."""
    last, found = ending.last, ending.last.estimate
    is_wanted = ending.status != "interrupted" and tol > math.ulp(0)  # the least stands for none
    if last.is_cut or not is_wanted or not has_reached_noise(plan, last, tol):
        return False
    tree, record = found.mesh.cells.tree, found.smoothness.record
    model = model_of(plan, found.mesh, found.state)
    try:
        last = run_pass(plan, tree, model, record, tol, math.inf, 0, clock.check)
        plan.fit.check(last.misfits, max(tol, last.estimate.worst))
    except Unsuited:
        return False
    return last.meets(last.error) and has_reached_noise(plan, last, tol)
