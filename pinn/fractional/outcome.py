"""A round as a `Result`, and the verdict on it."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..estimate import ErrorMap
from ..estimate.maps import DIRECTIONS
from ..local.endings import Stop, opening, sentences
from ..local.limits import Unsuited
from ..results.advice import BY_ENDING
from ..results.confidence import FREEDOM
from ..results.decisions import Decisions, Row
from ..results.goals import Target
from ..results.inference import by_unknown, error_bars, misfit_verdict, warn_of_bounds
from ..results.log import Log
from ..results.result import Result
from ..results.verdict import RUNNING, figure_of, met, unseen, warn_of_collapse
from .estimate import Change, Estimate
from .uncertainty import Uncertainty, uncertainty_of

WILD = 30.0  # an error that lack of resolution does not explain
ILL_POSED = (
    "The problem may be ill-posed. Check its conditions and its signs: fractional_laplacian has "
    "the sign of -laplacian, so diffusion is d(u, t) + fractional_laplacian(u, s)."
)


class Round(NamedTuple):
    estimate: Estimate
    plain: Result  # with no verdict, history or error bars
    is_confirmed: bool

    @property
    def worst(self) -> float:
        return self.plain.error_estimate

    def meets(self, tol: float) -> bool:
        return self.is_confirmed and self.worst <= tol


def round_of(found: Estimate, targets: Mapping[str, Target], before: float) -> Round:
    """`before` is the error in space at the last counts, or infinite."""
    plan, series, figures = found.plan, found.series, dict(found.figures)
    # Where a term jumps between the nodes, two solutions can agree by chance.
    if plan.breaks.is_rough and before < math.inf:
        figures = {name: max(own, before / 2) for name, own in figures.items()}
    cells, stages = len(series.weights), series.resolution.stages
    stats = {
        "space": "series",
        "cells": (cells, *series.resolution.counts),
        "weights": cells * stages * sum(map(len, series.basis.powers)) + plan.fit.size,
        "windows": 1,
        "points": cells * stages * len(series.basis.rule[0]),
        "engine": found.model.engine,
        "dtype": "float64",
        "spreads": dict(found.spreads),
    }
    plain = Result(
        plan.problem,
        found.model,
        "running",
        RUNNING,
        figures,
        {},
        {},
        stats,
        _error_map=_map(found, found.errors),
    )
    for name, target in targets.items():
        plain.goals[name] = target.value(plain)
        plain.stats["spreads"][name] = size = float(np.linalg.norm(plain.goals[name])) + 1e-300
        figures[name] = target.error(plain) / size
    return Round(found, plain, not plan.breaks.is_rough or before < math.inf)


def _map(found: Estimate, changes: Sequence[Change]) -> ErrorMap | None:
    """A map is the root mean square over whole batches of directions."""
    if not len(changes):
        return None
    vectors = np.array([own.vector for own in changes])
    vectors = vectors[vectors.any(axis=1)] if vectors.any() else vectors[:1]
    if len(vectors) > 2:
        vectors = np.pad(vectors, [(0, -len(vectors) % DIRECTIONS), (0, 0)])
    return ErrorMap(found.plan.problem.domain, {}, found.model, vectors * len(vectors) ** 0.5)


def losses(last: Round) -> dict[str, float]:
    """The rows hold exactly, so the equations share the square of the estimate."""
    plan = last.estimate.plan
    structure, fit, names = plan.structure, plan.fit, plan.equations.group.names
    found = dict.fromkeys(structure.system.names, 0.0)
    for g, noise in fit.by_group(fit.noise(last.estimate.series.misfits).found).items():
        shares = (noise / structure.usual_sizes(g)) ** 2
        found[structure.system.groups[g].names[0]] = float(shares.sum())
    return found | dict.fromkeys(names, last.worst**2 / len(names))


def result(
    last: Round, steps: int, decisions: Sequence[Row], log: Log, tol: float, stop: Stop | None
) -> Result:
    """Without a `stop`, the solve is still running."""
    found, plan = last.estimate, last.estimate.plan
    fit, groups, bars = plan.fit, plan.structure.system.groups, uncertainty_of(found, bool(stop))
    status, message = _verdict(last, bars, tol, stop) if stop else ("running", RUNNING)
    root, noises = bars.moves * fit.rates(found.series.positions), fit.by_group(bars.noise).items()
    stats = {"steps": steps, **last.plain.stats, **log.times}
    stats["noise"] = {groups[g].names[0]: own for g, own in noises if groups[g].kind == "data"}
    if fit.size:
        freedom = fit.freedom(found.fitted.slopes, found.series.misfits)
        stats[FREEDOM] = by_unknown(fit.places, freedom)
    return dataclasses.replace(
        last.plain,
        status=status,
        message=message,
        undetermined=dict.fromkeys(bars.free, "a change that no term notices"),
        history=log.history,
        stats=stats,
        decisions=Decisions(decisions),
        _band_map=_map(found, [found.along(own) for own in bars.moves if np.nan_to_num(own).any()]),
        **error_bars(plan.problem, root.T @ root, bars.free),
    )


def _verdict(last: Round, bars: Uncertainty, tol: float, stop: Stop) -> Stop:
    """The status and the message."""
    (status, reason), found, plan = stop, last.estimate, last.estimate.plan
    *_, columns, causes, free = bars
    if failure := found.series.failure:
        return status, (
            f"The solve stopped, since {failure}. Past that it only repeats the state there. The "
            "solution may blow up, or leave the domain of a function."
        )
    if free:
        cause = f"cannot tell {' and '.join(free)} apart" if free[1:] else f"do not fix {free[0]}"
        return "undetermined", f"The data {cause}. Give one a value, or add other data."
    figure, misfits = figure_of(last.plain.error_estimates, tol), found.series.misfits
    misfit = misfit_verdict(plan.problem, columns, last.worst, tol, causes)
    warn_of_bounds(plan.problem, plan.fit.values(found.series.positions), found.spreads)
    warn_of_collapse(plan.structure, np.array([not found.series.weights.any()]))
    if last.meets(tol):
        try:
            plan.fit.check(misfits, 10 * tol)
        except Unsuited as error:
            misfit = f"The problem has no solution, since {error}."
        if plan.breaks.fault:
            return "unconverged", f"{figure} {unseen(plan.breaks.fault)}"
        return met(figure, True, misfit, causes)
    advice = "Raise tol." if status == "stalled" and "fit" not in reason else BY_ENDING.get(status)
    if plan.breaks.fault:
        advice = unseen(plan.breaks.fault)
    elif last.worst > WILD or "far away" in reason:
        advice = ILL_POSED
    return status, sentences(opening(*stop), figure, misfit, advice, *causes)
