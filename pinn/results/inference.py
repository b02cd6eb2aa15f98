"""What a solution says of its data: error bars, noise, and whether the misfit looks like noise."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import warn
from ..estimate import Estimate
from ..estimate.correlation import smoothness
from ..estimate.noise_floor import spread_of
from ..estimate.widening import Causes
from ..geometry import Domain
from ..problem.problem import Problem
from ..problem.terms import Penalty
from ..system.state import State

GROSS_MISFIT = 0.1  # of the data's spread
NEIGHBOURS = 2000
WRONG_MODEL = (
    "Either the equations do not describe the data, or the fit is in a local minimum, so the "
    "standard errors may be too small: check the model, or try other guesses."
)

Shapes = Mapping[str, np.ndarray]  # by unknown, any array of its shape


class Column(NamedTuple):
    """The values that were observed of one quantity, and what the fit leaves of them."""

    term: str
    points: np.ndarray
    values: np.ndarray
    residuals: np.ndarray
    misfit: float  # the noise that the residuals suggest
    stated: float  # the noise, or NaN


def error_bars(
    problem: Problem, covariance: np.ndarray | None, undetermined: Collection[str]
) -> dict[str, Any]:
    """The fields of a `Solution` that come of the covariance of the unknowns' entries."""
    return bars_of({n: own.guess for n, own in problem.unknowns.items()}, covariance, undetermined)


def bars_of(
    unknowns: Shapes, covariance: np.ndarray | None, undetermined: Collection[str]
) -> dict[str, Any]:
    shapes = {name: own.shape for name, own in unknowns.items()}
    entries = [(name, index) for name, shape in shapes.items() for index in np.ndindex(shape)]
    covariance = np.zeros((len(entries),) * 2) if covariance is None else covariance
    deviations = np.sqrt(np.diag(covariance))
    errors = {name: np.zeros(shape) for name, shape in shapes.items()}
    for (name, index), deviation in zip(entries, deviations, strict=True):
        errors[name][index] = np.inf if name in undetermined else deviation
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
    }


def by_unknown(unknowns: Shapes, entries: np.ndarray) -> dict[str, Any]:
    """A vector of their entries, by name and in their shapes."""
    ends = np.cumsum([like.size for like in unknowns.values()], dtype=int)
    parts = zip(unknowns.items(), np.split(entries, ends), strict=False)
    return {n: own.reshape(like.shape) if like.ndim else own.item() for (n, like), own in parts}


def noise_by_term(state: State, estimate: Estimate | None) -> dict[str, np.ndarray]:
    """For each `Data` term, the noise of each observed column, as stated or estimated."""
    if estimate is None or (found := estimate.uncertainty) is None:
        return {}
    groups = state.setup.system.groups
    parts = np.split(found.noise, np.cumsum(state.plan.widths)[:-1])
    return {g.names[0]: part for g, part in zip(groups, parts, strict=True) if g.kind == "data"}


def observed_columns(state: State, estimate: Estimate) -> Iterator[Column]:
    if (found := estimate.uncertainty) is None:
        return
    fit, groups = state.setup.data_fit, state.setup.system.groups
    places = [(g, column) for g, width in enumerate(state.plan.widths) for column in range(width)]
    for row in np.flatnonzero(fit.observed):
        g, column = places[row]
        points, tags, weights = (
            a.reshape(-1, *a.shape[2:]) for a in state.validation.sample.batch[g]
        )
        live = (weights > 0) & (tags[:, state.plan.widths[g] + column] > 0)
        residuals = state.validation.residuals[g][..., column].ravel()[live]
        noise = found.misfit[row], fit.stated[row]
        yield Column(groups[g].names[0], points[live], tags[live, column], residuals, *noise)


def misfit_verdict(
    problem: Problem, columns: Iterable[Column], error: float, tol: float, causes: Causes
) -> str | None:
    """Warns of a misfit that is not noise. If it is also gross, returns the message instead."""
    is_regularised = any(isinstance(term, Penalty) for term in problem.conditions)
    condition, correlation = causes
    advice = condition if condition and not correlation else f"{WRONG_MODEL} {condition}".strip()
    for term, points, values, residuals, misfit, stated in columns:
        share, count = misfit / spread_of(values), len(values)
        if share < 10 * max(tol, min(error, 0.03)) or error > 1:
            continue
        # A penalty smooths on purpose, so with one only a gross misfit counts.
        if is_regularised and share < GROSS_MISFIT:
            continue
        if misfit > stated * (1.2 + 4 / np.sqrt(2 * count)):
            cause = f"is {misfit / stated:.1f} times the stated noise"
        elif is_systematic(problem.domain, points, residuals, share):
            cause = "is alike at neighbouring points, and too smooth or too large for noise"
        elif share > 0.8 and np.isnan(stated) and values.std():
            warn(
                f"{term}: the fit explains almost none of the data's variation. "
                "Check the model, or state noise= if the data are that noisy."
            )
            continue
        else:
            continue
        size = f"{misfit:.2g}, {share:.1%} of the data's spread"
        message = f"{term}: the misfit ({size}) {cause}. {advice}"
        if share > GROSS_MISFIT and not misfit < 2 * stated:
            return message
        warn(message)
    return None


def warn_of_bounds(
    problem: Problem, values: Mapping[str, Any], spreads: Mapping[str, float]
) -> None:
    for name, unknown in problem.unknowns.items():
        value, spread = np.asarray(values[name]), spreads[name]
        for bound in unknown.bounds or ():
            size = np.abs(value) if value.ndim else spread
            if bound is not None and np.any(np.abs(value - bound) <= 1e-3 * size):
                warn(
                    f"{name} has ended on its bound, {bound:g}, so its standard error means "
                    "little and the best fit may lie beyond. Widen the bounds, or check the model."
                )


def is_systematic(domain: Domain, points: np.ndarray, residuals: np.ndarray, share: float) -> bool:
    """Correlated noise is alike at neighbouring points too, but rough."""
    if likeness(domain, points, residuals) <= max(0.5, np.tanh(4 / np.sqrt(len(points)))):
        return False
    odds = 3 if share > GROSS_MISFIT else 10  # a wrong model that passes costs more when gross
    return share > 3 * GROSS_MISFIT or smoothness(domain, points, residuals) > float(np.log(odds))


def likeness(domain: Domain, points: np.ndarray, residuals: np.ndarray) -> float:
    """The correlation of each residual with that of its nearest neighbour."""
    from scipy.spatial import KDTree  # slow to import, and seldom needed

    if len(points) < 4:
        return 0.0
    unit = points / (domain.upper - domain.lower)
    some = np.arange(0, len(unit), -(-len(unit) // NEIGHBOURS))
    pairs = KDTree(unit).query(unit[some], k=2)[1]
    first, second = residuals[pairs].T
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1.0))
