"""A round as a `Result`, and the verdict on it."""

import dataclasses
import itertools
from collections.abc import Mapping

import numpy as np

from ..core.trainable import pack
from ..estimate import ErrorMap
from ..estimate.noise_floor import SETTLED
from ..estimate.widening import NO_CAUSES
from ..results.advice import BY_ENDING
from ..results.decisions import Decisions
from ..results.goals import Target
from ..results.inference import Column, error_bars, misfit_verdict, warn_of_bounds
from ..results.log import Log
from ..results.result import Result
from ..results.verdict import REASONS, RUNNING, figure_of, unseen
from .evidence import noises_of
from .fit import rates
from .loop import Progress, Round
from .prior import VAGUE

BLIND = 0.5  # of its spread: a band from which the data have not shown a field's shape
AT_NOISE = (
    "That is the band which the noise in the data and the prior leave, so only more or better data "
    "would narrow it. The prior takes {0} to be as smooth everywhere as where the data see it, and "
    "the data chose how smooth: see solution.decisions."
)
TOO_FINE = (
    "The series have reached their largest size, and the answer still moves. The fields may have a "
    "jump or a narrow feature, or the noise may be larger than stated."
)


def result(
    last: Round, after: Progress, log: Log, tol: float, targets: Mapping[str, Target], ending: str
) -> Result:
    fit, basis, plan = last.fit, last.fit.basis, last.fit.basis.plan
    setup, model = plan.setup, basis.model(fit.point.vector)
    noise: dict[str, np.ndarray] = {}
    for column, own in zip(plan.columns, noises_of(plan, fit.point.traits), strict=True):
        term = setup.system.groups[column.group].names[0]
        noise[term] = np.append(noise.get(term, []), own if column.stated else 0.0)
    stats = {
        "steps": after.steps,
        "space": "series",
        "degrees": basis.counts,
        "weights": basis.size,
        "windows": 1,
        "points": fit.points,
        "engine": model.engine,
        "dtype": "float64",
        "spreads": dict(last.spreads),
        "noise": noise,
    }

    def map_of(changes: np.ndarray) -> ErrorMap:
        directions = np.array([pack(basis.model(own))[0] for own in changes])
        return ErrorMap.of(setup, model, directions * len(changes) ** 0.5)

    positions = basis.positions(fit.point.vector).items()
    slopes = np.concatenate([[], *(rates(plan.numbers[n].units, z).ravel() for n, z in positions)])
    names = [name for name, z in positions for _ in range(z.size)]
    # What the data narrow no more than this is held by the prior alone.
    free = sorted(set(itertools.compress(names, fit.covariance.diagonal() > (VAGUE / 10) ** 2)))
    found = Result(
        setup.problem,
        model,
        "running",
        RUNNING,
        last.figures,
        setup.structure.free_fields | dict.fromkeys(free, "a change that no term notices"),
        log.history,
        stats | log.times,
        decisions=Decisions(after.decisions),
        _error_map=map_of(last.changes),
        _band_map=map_of(fit.band),
        **error_bars(setup.problem, fit.covariance * np.outer(slopes, slopes), free),
    )
    if ending == "running":
        return found
    for name, target in targets.items():
        found.goals[name] = target.value(found)
        found.stats["spreads"][name] = size = float(np.linalg.norm(found.goals[name])) + 1e-300
        whole = dataclasses.replace(found, _error_map=map_of(np.vstack([last.changes, fit.band])))
        found.error_estimates[name] = target.error(whole) / size
    status, message = _verdict(last, found, free, tol, ending)
    return dataclasses.replace(found, status=status, message=message)


def _verdict(
    last: Round, found: Result, free: list[str], tol: float, ending: str
) -> tuple[str, str]:
    plan, problem = last.fit.basis.plan, found.problem
    groups, figure = plan.setup.system.groups, figure_of(found.error_estimates, tol)
    if ending not in ("converged", "stalled"):
        return ending, " ".join([REASONS[ending], figure, BY_ENDING.get(ending, "")]).strip()
    left = last.fit.evidence.linear.held @ np.append(last.fit.point.vector, 1)
    if np.linalg.norm(left) > max(tol, SETTLED):
        fault = "no smooth fields meet all the conditions. Check that they agree with each other"
        return "unconverged", f"{figure} {unseen(fault)}"
    columns = (
        Column(groups[c.group].names[0], c.points, c.values, own, np.mean(own**2) ** 0.5, c.stated)
        for c, own in zip(plan.columns, last.fit.misfits, strict=True)
    )
    unknown = [f for f, own in problem.columns.items() if not np.isin(own, plan.matched).all()]
    errors = (last.errors[f] / last.spreads[f] for f in problem.columns if f not in unknown)
    if misfit := misfit_verdict(problem, columns, max(errors, default=0.0), tol, NO_CAUSES):
        return "misfit", misfit
    if ending == "stalled":
        return ending, f"{TOO_FINE} {figure}"
    warn_of_bounds(problem, found.network.parameters, last.spreads)
    if blind := free or [name for name in problem.axes if last.figures[name] > BLIND]:
        return "undetermined", (
            f"{figure} The data say little of {' and '.join(blind)}, so the answer and its band "
            "are mostly those of the prior. Add data where the band is wide, or conditions."
        )
    is_met = found.error_estimate <= tol
    return "converged", figure if is_met else f"{figure} {AT_NOISE.format(' and '.join(unknown))}"
