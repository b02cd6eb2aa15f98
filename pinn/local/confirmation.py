"""The verdict on a trained network, once it has been through the checks of `audit`."""

import dataclasses
import math
import time
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..analysis.narrows import blind_spot, described
from ..analysis.structure import Structure
from ..core.precision import precision
from ..results.advice import ASTRAY, TRY_LOCAL, UNSTABLE, on_leak
from ..results.goals import Target
from ..results.result import Result
from ..results.verdict import figure_of, unseen
from ..system.setup import set_up
from ..system.state import State
from . import audit
from .estimate import UNRESOLVED

SETTLED = ("converged", "stalled", "undetermined", "max_steps")  # endings with time left
SLACK = 0.5  # of the local networks' error: how wrong their richer solution is taken to be
AGREEMENT = 2.0  # the factor within which two estimates agree
LEAST_HITS = 4  # points in a narrow feature


class Confirmed(NamedTuple):
    result: Result
    excess: float = 0.0  # how many times too large its error is, where training may yet lower it


def confirmed(
    result: Result,
    state: State,
    targets: Mapping[str, Target],
    tol: float | None,
    deadline: float,
    is_from_rest: bool,
) -> Confirmed:
    """`state` has the points that the estimate was taken on."""
    try:
        return _confirmed(result, state, targets, tol, deadline, is_from_rest)
    except KeyboardInterrupt:
        return Confirmed(
            _ended(result, "interrupted", "Interrupted before the answer was checked.")
        )


def _confirmed(
    result: Result,
    state: State,
    targets: Mapping[str, Target],
    tol: float | None,
    deadline: float,
    is_from_rest: bool,
) -> Confirmed:
    if tol is None or not math.isfinite(result.error_estimate):
        return Confirmed(_with_goals(result, targets))
    # A fit that has reached the noise need only be about as good as it says.
    is_at_noise = (was_converged := result.converged) and result.error_estimate > tol
    allowed = AGREEMENT * result.error_estimate if is_at_noise else tol
    with precision("float64"):
        structure, opinion, accounts = _in_float64(state), None, {}
        if result.status in (*SETTLED, "unconverged") and result.error_estimate < 1:
            aim = min(max(tol, result.error_estimate / 3), UNRESOLVED / 3)
            if opinion := audit.second_opinion(
                structure, result.network, aim, deadline, is_from_rest
            ):
                result = _corrected(result, opinion, structure, tol, allowed)
        if result.error_estimate < UNRESOLVED and result.status != "interrupted":
            accounts = audit.accounts(structure, result.network)
    result = _with_goals(result, targets)
    result = dataclasses.replace(result, balances={n: a.balance for n, a in accounts.items()})
    if not result.converged and not was_converged:
        return Confirmed(result)
    figure, leaks = figure_of(result.error_estimates, tol), {n: a.leak for n, a in accounts.items()}
    if fault := opinion.blind_spot if opinion else _missed_feature(structure, state):
        return Confirmed(_ended(result, "unconverged", figure, unseen(fault)))
    if opinion and opinion.is_astray:
        return Confirmed(_ended(result, "unconverged", figure, ASTRAY, TRY_LOCAL))
    for name in (name for name in targets if not math.isfinite(result.error_estimates[name])):
        return Confirmed(_ended(result, "unconverged", f"The goal {name} is not finite."))
    if result.error_estimate > allowed:
        cause = "Local networks find it" if not result.converged else "A goal's error is"
        message = (
            f"{cause} larger than the network's own estimate. {TRY_LOCAL * bool(opinion)}".strip()
        )
        return Confirmed(
            _ended(result, "unconverged", figure, message), result.error_estimate / tol
        )
    if (leak := max(leaks.values(), default=0)) > allowed:
        return Confirmed(_ended(result, "unconverged", figure, on_leak(leaks)), leak / tol)
    if opinion and max(opinion.doubts.values()) > allowed and time.perf_counter() > deadline:
        return Confirmed(
            _ended(result, "max_time", figure, "The time ran out before it was checked.")
        )
    if opinion and not opinion.is_stable:
        result = _ended(result, result.status, result.message, UNSTABLE)
    return Confirmed(result)


def _in_float64(state: State) -> Structure:
    """As local networks take it, which repeat by construction."""
    structure, problem = state.setup.structure, state.setup.problem
    repeats = {name for name, axes in problem.periodic.items() if axes}
    if state.setup.dtype == "float64" and repeats <= set(structure.periodic_by_design):
        return structure
    return set_up(problem, None, "float64").structure


def _corrected(
    result: Result, opinion: audit.Opinion, structure: Structure, tol: float, allowed: float
) -> Result:
    """The network's own estimate stands only as far as local networks leave room for it."""
    errors = {}
    for name, distance in opinion.distances.items():
        own = result.error_estimates[name] * result.stats["spreads"][name] / opinion.spreads[name]
        room = SLACK * opinion.doubts[name]
        errors[name] = float(np.clip(own, distance - room, distance + room))
    old, new = figure_of(result.error_estimates, tol), figure_of(errors, tol)
    worst, status = max(errors, key=errors.__getitem__), result.status
    # The boxes hold only the coarser part of the difference, so the network's map may be better.
    is_refuted = not 1 / AGREEMENT < errors[worst] / (result.error_estimate or 1e-300) < AGREEMENT
    message = result.message.replace(old, new)
    # Whether data are fitted well is not known from the distance.
    is_open = result.converged or status in SETTLED and not structure.has_fitted_terms
    if errors[worst] <= tol and max(opinion.doubts.values()) <= tol and is_open:
        status, message = "converged", message if result.converged else new
    elif status == "undetermined":
        status, message = "stalled", f"{new} The problem is very sensitive. {TRY_LOCAL}"
    elif result.converged and errors[worst] > allowed:
        status = "unconverged"
    return dataclasses.replace(
        _ended(result, status, message),
        error_estimates=errors,
        undetermined=structure.free_fields,
        stats=result.stats | {"spreads": opinion.spreads},
        _error_map=opinion.error_map if is_refuted else result._error_map,
    )


def _with_goals(result: Result, targets: Mapping[str, Target]) -> Result:
    values = {name: own.value(result) for name, own in targets.items()}
    spreads = {name: float(np.linalg.norm(value)) + 1e-300 for name, value in values.items()}
    estimated = targets.items() if result._error_map else ()
    errors = {name: own.error(result) / spreads[name] for name, own in estimated}
    return dataclasses.replace(
        result,
        goals=values,
        error_estimates=result.error_estimates | errors,
        stats=result.stats | {"spreads": result.stats["spreads"] | spreads},
    )


def _missed_feature(structure: Structure, state: State) -> str | None:
    if fault := blind_spot(structure.problem, structure.system.groups, structure.features):
        return fault
    lower, upper, _ = structure.features
    domain = structure.problem.domain
    slack = np.where(lower == upper, 1e-6 * (domain.upper - domain.lower), 0)  # for float32
    points = np.vstack([group.points for group in state.residuals])
    for i in range(len(lower)):
        is_in = (points >= lower[i] - slack[i]) & (points <= upper[i] + slack[i])
        if is_in.all(axis=1).sum() < LEAST_HITS:
            return (
                f"{described(structure.problem, structure.features, i)}, and hardly a point falls "
                "in it. Widen it, or pass sampler=Adaptive(interior=...) with more points"
            )
    return None


def _ended(result: Result, status: str, *sentences: str) -> Result:
    return dataclasses.replace(result, status=status, message=" ".join(sentences))
