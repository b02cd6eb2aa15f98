"""A round as a `Result`, and the verdict on it."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..estimate import ErrorMap
from ..estimate.correlation import span
from ..estimate.maps import DIRECTIONS
from ..estimate.noise_floor import is_noise, spread_of
from ..estimate.widening import NO_CAUSES, Causes, Series, widening
from ..local.limits import Unsuited
from ..results.advice import BY_ENDING
from ..results.decisions import Decisions, Row
from ..results.goals import Target
from ..results.inference import Column, error_bars, misfit_verdict, warn_of_bounds
from ..results.log import Log
from ..results.result import Result
from ..results.verdict import REASONS, RUNNING, figure_of, met, unseen, warn_of_collapse
from .estimate import Change, Estimate

Stop = tuple[str, str]  # the status and the reason


class Round(NamedTuple):
    estimate: Estimate
    plain: Result  # with no verdict, history or error bars
    is_confirmed: bool

    @property
    def worst(self) -> float:
        return self.plain.error_estimate

    def meets(self, tol: float) -> bool:
        return self.is_confirmed and self.worst <= tol


def round_of(found: Estimate, targets: Mapping[str, Target], tol: float, before: float) -> Round:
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
        "noise": {},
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
        stats["spreads"][name] = size = float(np.linalg.norm(plain.goals[name])) + 1e-300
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
    found = dict.fromkeys(structure.system.names, 0.0) | dict.fromkeys(
        names, last.worst**2 / len(names)
    )
    for g, noise in fit.by_group(fit.noise(last.estimate.series.misfits)[0]).items():
        found[structure.system.groups[g].names[0]] = float(
            np.sum((noise / structure.usual_sizes(g)) ** 2)
        )
    return found


def result(
    last: Round, steps: int, decisions: Sequence[Row], log: Log, tol: float, stop: Stop | None
) -> Result:
    """Without a `stop`, the solve is still running."""
    found, plan = last.estimate, last.estimate.plan
    fit, positions, groups = plan.fit, found.series.positions, plan.structure.system.groups
    _, suggested, noise = found.fitted.influence
    columns = list(fit.columns(found.series.misfits, suggested))
    root, causes = _noise(found, columns, stop is not None)
    names = np.repeat(
        list(plan.problem.unknowns), [u.guess.size for u in plan.problem.unknowns.values()]
    )
    free = list(dict.fromkeys(names[found.fitted.is_free].tolist()))
    rates = (fit.entries(positions + 1e-6) - fit.entries(positions - 1e-6)) / 2e-6
    noises = {
        groups[g].names[0]: own
        for g, own in fit.by_group(noise).items()
        if groups[g].kind == "data"
    }
    status, message = (
        _verdict(last, tol, stop, columns, causes, free) if stop else ("running", RUNNING)
    )
    parts: dict[str, Any] = error_bars(plan.problem, (root * rates).T @ (root * rates), free)
    return dataclasses.replace(
        last.plain,
        status=status,
        message=message,
        undetermined=dict.fromkeys(free, "a change that no term notices"),
        history=log.history,
        stats={"steps": steps} | last.plain.stats | {"noise": noises} | log.times,
        decisions=Decisions(decisions),
        _band_map=_map(found, [found.along(own) for own in root if np.nan_to_num(own).any()]),
        **parts,
    )


def _noise(found: Estimate, columns: list[Column], is_final: bool) -> tuple[np.ndarray, Causes]:
    """[error, position]: independent errors of one standard deviation, and why they are widened."""
    fit, (inverse, _, noise) = found.plan.fit, found.fitted.influence
    sizes, causes = fit.by_row(noise), NO_CAUSES
    effects, rows = (inverse * sizes).T, np.flatnonzero(sizes)
    error = max(found.figures[name] for name in found.plan.problem.columns)
    is_noisy = any(is_noise(own.misfit / spread_of(own.values), error) for own in columns)
    counts = [len(own.points) for own in columns]
    if is_final and is_noisy and fit.size and np.isfinite(noise).all() and len(rows) == sum(counts):
        places = np.split(np.arange(len(rows)), np.cumsum(counts)[:-1])
        series = [Series(own.term, at, own.points) for own, at in zip(columns, places, strict=True)]
        followed = found.fitted.slopes[rows] / sizes[rows, None]
        misfits, basis = (
            found.series.misfits[rows] / sizes[rows],
            span(followed / np.linalg.norm(followed, axis=0).clip(1e-300), 1e-3),
        )
        data, _, causes = widening(
            found.plan.problem.domain, series, misfits, basis, followed[:, :0], []
        )
        effects = np.vstack([effects, data @ effects[rows]])
    return np.linalg.qr(effects, "r") if effects.size else np.zeros((0, fit.size)), causes


def _verdict(
    last: Round, tol: float, stop: Stop, columns: list[Column], causes: Causes, free: list[str]
) -> Stop:
    """The status and the message."""
    (status, reason), found, plan = stop, last.estimate, last.estimate.plan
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
    opening = f"Refining stopped, since {reason}." if status == "stalled" else REASONS[status]
    advice = "Raise tol." if status == "stalled" and "fit" not in reason else BY_ENDING.get(status)
    return status, " ".join(filter(None, [opening, figure, misfit, advice, *causes]))
