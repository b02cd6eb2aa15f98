"""The verdict on a trained network, once it has been through the checks of `audit`."""

import dataclasses
import math
import time
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..analysis.narrows import blind_spot, described
from ..analysis.structure import Structure
from ..core.clock import Clock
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
UNCHECKED = "The time ran out before it was checked."


class Confirmed(NamedTuple):
    result: Result
    excess: float = 0.0  # how many times too large its error is, where training may yet lower it
    is_unchecked: bool = False  # for lack of time


@dataclasses.dataclass(frozen=True)
class Confirmation:
    targets: Mapping[str, Target]
    tol: float | None
    clock: Clock = dataclasses.field(default_factory=Clock)
    is_from_rest: bool = False  # so that a state which is not reached from rest is wrong

    def __call__(self, result: Result, state: State) -> Confirmed:
        """`state` has the points that the estimate was taken on."""
        try:
            if self.tol is None or not math.isfinite(result.error_estimate):
                return Confirmed(with_goals(result, self.targets))
            return self._checked(result, state, self.tol)
        except KeyboardInterrupt:
            return Confirmed(_ended(result, "interrupted", "Interrupted before it was checked."))

    def _checked(self, own: Result, state: State, tol: float) -> Confirmed:
        # A fit that has reached the noise need only be about as good as it says.
        is_at_noise = own.converged and own.error_estimate > tol
        allowed = AGREEMENT * own.error_estimate if is_at_noise else tol
        result, opinion, accounts, is_late = own, None, {}, False
        try:
            with precision("float64"), self.clock.until(self.clock.closing):
                structure = _in_float64(state)
                if own.status in (*SETTLED, "unconverged") and own.error_estimate < 1:
                    aim = min(max(tol, own.error_estimate / 3), UNRESOLVED / 3)
                    given = aim, self.clock.closing, self.is_from_rest
                    if opinion := audit.second_opinion(structure, own.network, *given):
                        result = _corrected(own, opinion, structure, tol, allowed)
                        is_unsure = max(opinion.doubts.values()) > allowed
                        is_late = is_unsure and time.perf_counter() > self.clock.closing
                if result.error_estimate < UNRESOLVED and own.status != "interrupted":
                    accounts = audit.accounts(structure, own.network)
        except TimeoutError:
            is_late = True
        balances = {name: account.balance for name, account in accounts.items()}
        result = dataclasses.replace(with_goals(result, self.targets), balances=balances)
        if not (result.converged or own.converged):
            return Confirmed(result)

        figure = figure_of(result.error_estimates, tol)
        fault = opinion.blind_spot if opinion else _missed_feature(structure, state)
        leaks = {name: account.leak for name, account in accounts.items()}
        if objection := _objection(result, opinion, fault, leaks, allowed):
            cause, error = objection
            return Confirmed(_ended(result, "unconverged", figure, cause), error / tol)
        if is_late:
            return Confirmed(_ended(result, "max_time", figure, UNCHECKED), is_unchecked=True)
        if opinion and not opinion.is_stable:
            result = _ended(result, result.status, result.message, UNSTABLE)
        return Confirmed(result)


def _objection(
    result: Result,
    opinion: audit.Opinion | None,
    fault: str | None,
    leaks: dict[str, float],
    allowed: float,
) -> tuple[str, float] | None:
    """Why it has not converged after all, and the error that more training might lower, if any."""
    if fault:
        return unseen(fault), 0
    if opinion and opinion.is_astray:
        return f"{ASTRAY} {TRY_LOCAL}", 0
    for name in (name for name in result.goals if not math.isfinite(result.error_estimates[name])):
        return f"The goal {name} is not finite.", 0
    if not result.converged:
        cause = f"Local networks find it larger than the network's own estimate. {TRY_LOCAL}"
        return cause, result.error_estimate
    if result.error_estimate > allowed:
        return "The fields meet tol, but a goal does not.", result.error_estimate
    leak = max(leaks.values(), default=0)
    return (on_leak(leaks), leak) if leak > allowed else None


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


def with_goals(result: Result, targets: Mapping[str, Target]) -> Result:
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
