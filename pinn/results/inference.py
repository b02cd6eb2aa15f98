"""What a solution says of its data: error bars, noise, and whether the misfit looks like noise."""

from typing import Any

import numpy as np

from ..core.errors import warn
from ..estimate import ErrorMap, Estimate
from ..system.state import State

GROSS_MISFIT = 0.1  # of the data's spread
NEIGHBOURS = 2000


def error_bars(state: State, estimate: Estimate) -> dict[str, Any]:
    """The fields of a `Solution` that come of noise."""
    shapes = {name: unknown.guess.shape for name, unknown in state.setup.problem.unknowns.items()}
    entries = [(name, index) for name, shape in shapes.items() for index in np.ndindex(shape)]
    found = estimate.uncertainty
    covariance = found.covariance if found else np.zeros((len(entries),) * 2)
    deviations = np.sqrt(np.diag(covariance))
    errors = {name: np.zeros(shape) for name, shape in shapes.items()}
    for (name, index), deviation in zip(entries, deviations, strict=True):
        errors[name][index] = np.inf if name in estimate.undetermined else deviation
    labels = [
        name + (f"[{', '.join(map(str, index))}]" if index else "") for name, index in entries
    ]
    pairs = np.argwhere(np.outer(deviations, deviations) > 0)
    return {
        "standard_errors": {name: e if e.ndim else float(e) for name, e in errors.items()},
        "correlations": {
            (labels[i], labels[j]): float(covariance[i, j] / deviations[i] / deviations[j])
            for i, j in pairs
        },
        "_band_map": found and ErrorMap.of(state.setup, state.model, found.replicas),
    }


def noise_by_term(state: State, estimate: Estimate | None) -> dict[str, np.ndarray]:
    """For each `Data` term, the noise of each observed column, as stated or estimated."""
    if estimate is None or (found := estimate.uncertainty) is None:
        return {}
    groups = state.setup.system.groups
    parts = np.split(found.noise, np.cumsum(state.plan.widths)[:-1])
    return {g.names[0]: part for g, part in zip(groups, parts, strict=True) if g.kind == "data"}


def misfit_verdict(state: State, estimate: Estimate, tol: float) -> str | None:
    """Warns of a misfit that is not noise. If it is also gross, returns the message instead."""
    setup = state.setup
    if (found := estimate.uncertainty) is None:
        return None
    fit, groups = setup.data_fit, setup.system.groups
    is_regularised = any(group.kind == "penalty" for group in groups)
    places = [(g, column) for g, width in enumerate(state.plan.widths) for column in range(width)]
    for row in np.flatnonzero(fit.observed):
        (g, column), misfit, count = places[row], found.misfit[row], fit.observed[row]
        points, tags, weights = (
            a.reshape(-1, *a.shape[2:]) for a in state.validation.sample.batch[g]
        )
        width = state.plan.widths[g]
        live = (weights > 0) & (tags[:, width + column] > 0)
        values = tags[live, column]
        share = misfit / (values.std() or np.abs(values).max() or np.inf)
        residuals = state.validation.residuals[g][..., column].ravel()[live]
        if share < 10 * max(tol, min(estimate.worst, 0.03)) or estimate.worst > 1:
            continue
        # A penalty smooths on purpose, so with one only a gross misfit counts.
        if is_regularised and share < GROSS_MISFIT:
            continue
        if misfit > fit.stated[row] * (1.2 + 4 / np.sqrt(2 * count)):
            cause = f"is {misfit / fit.stated[row]:.1f} times the stated noise"
        elif _likeness(state, points[live], residuals) > max(0.5, np.tanh(4 / np.sqrt(count))):
            cause = "is alike at neighbouring points, which independent noise is not"
        elif share > 0.8 and np.isnan(fit.stated[row]) and values.std():
            warn(
                f"{groups[g].names[0]}: the fit explains almost none of the data's variation. "
                "Check the model, or state noise= if the data are that noisy."
            )
            continue
        else:
            continue
        message = (
            f"{groups[g].names[0]}: the misfit ({misfit:.2g}, {share:.1%} of the data's spread) "
            f"{cause}, so the standard errors are too small. Either the equations do not describe "
            "the data, or the fit is in a local minimum: check the model, or try other guesses."
        )
        if share > GROSS_MISFIT and not misfit < 2 * fit.stated[row]:
            return message
        warn(message)
    return None


def warn_of_bounds(state: State, estimate: Estimate) -> None:
    for name, unknown in state.setup.problem.unknowns.items():
        value, spread = np.asarray(state.model.parameters[name]), estimate.spreads[name]
        for bound in unknown.bounds or ():
            size = np.abs(value) if value.ndim else spread
            if bound is not None and np.any(np.abs(value - bound) <= 1e-3 * size):
                warn(
                    f"{name} has ended on its bound, {bound:g}, so its standard error means "
                    "little and the best fit may lie beyond. Widen the bounds, or check the model."
                )


def _likeness(state: State, points: np.ndarray, residuals: np.ndarray) -> float:
    """The correlation of each residual with that of its nearest neighbour."""
    from scipy.spatial import KDTree  # slow to import, and seldom needed

    if len(points) < 4:
        return 0.0
    domain = state.setup.problem.domain
    unit = points / (domain.upper - domain.lower)
    some = np.arange(0, len(unit), -(-len(unit) // NEIGHBOURS))
    pairs = KDTree(unit).query(unit[some], k=2)[1]
    first, second = residuals[pairs].T
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1.0))
