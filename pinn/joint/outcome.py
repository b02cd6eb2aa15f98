"""A joint fit as a `Result` for each experiment."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ..core import clock
from ..core.errors import warn
from ..estimate.noise_floor import BELOW
from ..estimate.widening import NO_CAUSES
from ..local import outcome
from ..local.limits import Unsuited
from ..local.loop import Progress
from ..local.minima import require_explained
from ..local.uncertainty import UNTESTED, Excess, Uncertainty, excess_of, uncertainty_of
from ..problem.fields import Unknown
from ..results.advice import BY_ENDING, UNBOUNDED, on_leak
from ..results.confidence import FREEDOM
from ..results.inference import WRONG_MODEL, by_unknown, error_bars, misfit_verdict
from ..results.log import Log
from ..results.result import Result
from ..results.verdict import REASONS, RUNNING, figure_of, met, on_norms, unseen
from ..results.walls import SIZES
from .agreement import disagreement
from .fitted import FELT, Fitted
from .loop import Search

FREE = "a change that no term notices"


def results(search: Search, fitted: Fitted, status: str, logs: Sequence[Log]) -> list[Result]:
    """While it is running, the error bars are those of white noise."""
    fit, every = fitted.judged, range(len(fitted.trials))
    excesses: list[Excess] = []
    if status != "running":
        with clock.Clock().until(clock.Clock.of(logs[0].started, search.budget[1]).closing):
            excesses = [excess_of(fit, i) for i in every]
        excesses.append(disagreement(fit, excesses))
    noises = [uncertainty_of(fit, i, excesses) for i in every]
    verdicts = [(status, RUNNING)] * len(every)
    if status != "running":
        verdicts = _verdicts(search, fitted, status, noises, excesses)

    shared, count = fitted.shared, len(fitted.positions)
    root = np.vstack([fit.errors, *(own.shares for own in excesses)])[:, :count]
    root = np.vstack([root, fitted.error[:count] * root.any()]) * shared.rates(fitted.positions)
    bars = error_bars(shared.places, root.T @ root, fitted.undetermined)
    freedom = by_unknown(shared.places, fit.freedom(np.eye(len(fit.basis))[:count]))
    values, found = shared.values(fitted.positions), []
    for i, (experiment, (plan, last, _)) in enumerate(
        zip(fitted.experiments, fit.parts, strict=True)
    ):
        progress = Progress(last.estimate.mesh.cells.tree, tuple(search.decisions), search.steps)
        own = outcome.result(plan, last, progress, logs[i], *verdicts[i], noises[i])
        names = experiment.problem.unknowns
        sizes = {name: Unknown(values[name], names[name].bounds) for name in experiment.sizes}
        found.append(
            dataclasses.replace(
                own,
                problem=experiment.problem.given(sizes) if sizes else experiment.problem,
                undetermined=own.undetermined | dict.fromkeys(_undetermined(fitted, i), FREE),
                standard_errors={name: bars["standard_errors"][name] for name in names},
                correlations=bars["correlations"],
                stats=own.stats
                | {FREEDOM: {name: freedom[name] for name in names}, SIZES: tuple(sizes)},
            )
        )
    return found


def _undetermined(fitted: Fitted, i: int) -> list[str]:
    """An experiment's unknowns and fields."""
    part = fitted.judged.parts[i]
    found, moved = part.last.estimate, np.zeros(len(part.plan.problem.outputs))
    for change in fitted.free.T:
        moved = np.maximum(moved, found.mesh.norms(part.along(change).weights) / found.units)
    fields = [name for name, own in part.plan.problem.columns.items() if moved[own].max() > FELT]
    return fields + [name for name in fitted.undetermined if name in part.plan.fit.units]


def _verdicts(
    search: Search,
    fitted: Fitted,
    status: str,
    noises: Sequence[Uncertainty],
    excesses: Sequence[Excess],
) -> list[tuple[str, str]]:
    """What is wrong with an experiment that has data is wrong with the unknowns, and so with all."""
    tol, parts, experiments = search.tol, fitted.judged.parts, fitted.experiments
    labels = [f"In {own.label}: " if own.label else "" for own in experiments]
    notes = [
        label + own
        for label, each in zip(labels, noises, strict=True)
        for own in each.causes
        if own
    ]
    if excesses[-1].causes != NO_CAUSES:
        notes.append(excesses[-1].causes[0])
        warn(notes[-1])
    notes += _on_unknowns(fitted, labels, noises)
    if is_late := any(own.causes == UNTESTED for own in noises):
        status = "max_time" if status in ("converged", "stalled") else status
    misfit = _misfit(fitted, tol, labels, noises)
    is_met = [not is_late and fitted.meets(i, tol, BELOW) for i in range(len(parts))]
    spots = [plan.form.materials.blind_spot for plan, *_ in parts]
    found = []
    for i, (_, last, _) in enumerate(parts):
        figure = f"{figure_of(last.estimate.relative, tol)} {on_norms(last.estimate.singular, UNBOUNDED)}".strip()
        counted = [k for k, own in enumerate(experiments) if k == i or not own.is_prediction]
        if unmet := [k for k in counted if not is_met[k]]:
            own = _unmet(search, fitted, status, figure, i if i in unmet else unmet[0], labels)
        elif blind := [labels[k] + unseen(spot) for k in counted if (spot := spots[k])]:
            own = "unconverged", f"{figure} {blind[0]}"
        elif (free := _undetermined(fitted, i)) and not misfit:
            own = (
                "undetermined",
                (
                    f"The data cannot tell {' and '.join(fitted.undetermined or free)} apart from other "
                    "values: they can change without any misfit changing. Fix one as a plain "
                    "parameter, infer only their combination, or add data that depend on them separately."
                ),
            )
        else:
            own = met(figure, last.meets(tol), misfit, NO_CAUSES)
        found.append((own[0], " ".join([own[1], *notes])))
    return found


def _unmet(
    search: Search, fitted: Fitted, status: str, figure: str, i: int, labels: Sequence[str]
) -> tuple[str, str]:
    plan, last, _ = fitted.judged.parts[i]
    found, reason = last.estimate, search.decisions[-1].reason
    frame = found.mesh.cells.frames[found.parts.sum(axis=1).argmax()]
    if fitted.effect(fitted.step) > max(search.tol, fitted.trials[i].last.error):
        cause = "The unknowns have not settled, so do not rely on them or on their standard errors."
    elif found.worst <= search.tol < last.error:
        cause = labels[i] + on_leak({name: own.leak for name, own in (last.accounts or {}).items()})
    elif found.worst <= search.tol:
        cause = "But that has not been confirmed on other points."
    else:
        cause = f"{labels[i]}The fields are worst near {plan.problem.domain.describe(frame.mean(axis=0))}."
    if status == "stalled":
        return (
            status,
            f"The fit stopped, since {reason}. {figure} {cause} Try other guesses, or raise tol.",
        )
    return status, " ".join(filter(None, [REASONS[status], figure, cause, BY_ENDING.get(status)]))


def _misfit(
    fitted: Fitted, tol: float, labels: Sequence[str], noises: Sequence[Uncertainty]
) -> str | None:
    """Warns of misfits that are not noise, and returns a message if one is also gross."""
    found, minima, count = [], [], 0
    for (plan, last, _), label, own in zip(fitted.judged.parts, labels, noises, strict=True):
        columns = [column._replace(term=label + column.term) for column in own.columns]
        found.append(misfit_verdict(plan.problem, columns, last.estimate.worst, tol, own.causes))
        try:
            plan.fit.check(last.misfits, max(tol, last.estimate.worst))
        except Unsuited:
            found.append(f"{label}Its exact data or Points do not hold. State their noise=.")
        try:
            count += bool(columns)
            if plan.problem.domain.time is not None:
                require_explained(plan, last, tol)
        except Unsuited as error:
            minima.append(f"{label}The fit is poor, as {error}. {WRONG_MODEL}")
    # One experiment may show little but noise, while others hold the unknowns.
    return next(filter(None, found + minima * (len(minima) == count)), None)


def _on_unknowns(fitted: Fitted, labels: Sequence[str], noises: Sequence[Uncertainty]) -> list[str]:
    found = [
        f"{name} has ended on its bound, so its standard error means little and the best fit may "
        "lie beyond. Widen the bounds, or check the model."
        for name in fitted.shared.names(fitted.is_on_bound)
    ]
    for message in found:
        warn(message)
    return found + [
        f"{label}The fit uses up the data, so their noise is not known. State it with noise=."
        for label, own in zip(labels, noises, strict=True)
        if np.isnan(own.noise).any()
    ]
