"""What is said of a state: why the solve ended, how wrong it may be, and what to try."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..analysis.structure import Structure
from ..core.errors import ProblemError, warn
from ..estimate import TRUSTED_SHARE, ErrorMap, Estimate, WindowedMap
from ..estimate.widening import NO_CAUSES, Causes
from ..spaces.deep import Deep
from ..spaces.windows import Windows
from ..system.checks import check_smoothness, nonlocal_error
from ..system.state import State
from ..system.unknown_fields import has_unknown_fields
from .advice import AT_NOISE, BY_ENDING, on_ending, on_freedom, on_unknowns
from .confidence import FREEDOM
from .inference import (
    by_unknown,
    error_bars,
    misfit_verdict,
    noise_by_term,
    observed_columns,
    warn_of_bounds,
)
from .log import Log

REASONS = {
    "stalled": "Training stopped making progress.",
    "diverged": "Training ran into NaN, also with shorter steps; this is the best state before it.",
    "max_time": "The time ran out.",
    "max_steps": "The steps ran out.",
    "interrupted": "Interrupted; this is the best state so far.",
    "stopped": "A callback stopped the solve.",
    "finished": "The budget was used. With tol=None the error is not estimated.",
    "unconverged": "",
}
UNESTIMATED = "No time was left to estimate the error of the whole answer."
NO_PRIOR = (
    "a deep network has no prior for a field without an equation, so that field follows the noise "
    "and may be much further off. Add a Penalty, or leave out network=, optimizer= and sampler=, "
    "and see the first of solution.decisions"
)
RUNNING = "The solve had not ended at this step."
MEAN_ABSOLUTE = "mean absolute"  # in stats["norms"]


class Answer(NamedTuple):
    """A model of the whole domain, and what is known of its error."""

    state: State
    estimate: Estimate | None = None
    error_map: WindowedMap | None = None  # where the model is made of time windows


def describe(answer: Answer, log: Log, steps: int) -> dict[str, Any]:
    """The fields of a `Solution`, but for its status, its message and its decisions."""
    (state, estimate, error_map), setup = answer, answer.state.setup
    undetermined = setup.structure.free_fields
    fields: dict[str, Any] = {
        "problem": setup.problem,
        "network": state.model,
        "error_estimates": {} if estimate is None else estimate.relative,
        "undetermined": undetermined,
        "history": log.history,
        "stats": {"steps": steps} | _sizes(state, estimate) | log.times,
    }
    if estimate is None:
        return fields
    if estimate.is_undetermined:
        undetermined |= dict.fromkeys(estimate.undetermined, "a change that no term notices")
    fields["_error_map"] = error_map or ErrorMap.of(setup, state.model, estimate.step[None])
    if found := estimate.uncertainty:
        fields["_band_map"] = ErrorMap.of(setup, state.model, found.replicas)
        fields["stats"][FREEDOM] = by_unknown(setup.scales.unknowns, found.freedom)
    return fields | error_bars(
        setup.problem, found.covariance if found else None, estimate.undetermined
    )


def _sizes(state: State, estimate: Estimate | None) -> dict[str, Any]:
    return {
        "space": "deep" if all(isinstance(s, Deep) for s in state.setup.spaces) else "given",
        "weights": state.vector.size,
        "windows": len(state.model.edges) - 1 if isinstance(state.model, Windows) else 1,
        "points": sum(state.plan.totals),
        "engine": state.model.engine,
        "dtype": state.setup.dtype,
        "spreads": {} if estimate is None else estimate.spreads,
        "noise": noise_by_term(state, estimate),
    }


def judge(
    answer: Answer, tol: float | None, ending: str, detail: str = "", is_level: bool = False
) -> tuple[str, str]:
    """The status and the message, for a solve that ended for the given reason.

    `is_level` says that its residual had long stopped falling.
    """
    state, estimate, _ = answer
    if estimate is None or tol is None:
        advice = f"{UNESTIMATED} {BY_ENDING[ending]}" if ending == "max_time" else ""
        return ending, " ".join(filter(None, [REASONS[ending], detail, advice]))
    warn_of_collapse(
        state.setup.structure,
        np.hypot(estimate.means, estimate.deviations) < 1e-3 * state.setup.scales.scale,
    )
    figure = figure_of(estimate.relative, tol)
    if estimate.is_undetermined:
        return "undetermined", on_freedom(state, estimate)
    problem, fault = state.setup.problem, None
    noise = estimate.uncertainty
    causes = noise.causes if noise and estimate.has_noise else NO_CAUSES
    misfit = misfit_verdict(problem, observed_columns(state, estimate), estimate.worst, tol, causes)
    warn_of_bounds(problem, state.model.parameters, estimate.spreads)
    is_noisy = estimate.has_noise or (state.setup.data_fit.stated > 0).any()
    if is_noisy and has_unknown_fields(state.setup.structure):
        fault = NO_PRIOR
    elif estimate.meets(tol) and not (fault := _hidden_fault(state, tol)):
        return met(figure, estimate.bound <= tol, misfit, causes)
    ending = "unconverged" if ending == "converged" else ending  # the estimate alone says that
    if misfit and ending == "stalled":
        return "misfit", misfit
    parts = [REASONS.get(ending, ""), detail, figure, misfit or ""]
    if fault:
        parts.append(unseen(fault))
        return "unconverged" if estimate.meets(tol) else ending, " ".join(filter(None, parts))
    if estimate.explained < TRUSTED_SHARE:
        parts.append("It explains little of the residual, so it is only an order of magnitude.")
    term, share, point = state.worst_term()
    where = problem.domain.describe(point)
    parts.append(f"The worst term is {term}, with {share:.0%} of the loss, most of all at {where}.")
    if ending not in ("interrupted", "stopped"):
        parts.append(on_ending(state, estimate, tol, ending, is_level))
    parts.append(unsettled := on_unknowns(state, estimate))
    parts += [] if unsettled or misfit else causes
    return ending, " ".join(filter(None, parts))


def met(figure: str, meets_tol: bool, misfit: str | None, causes: Causes) -> tuple[str, str]:
    """The status and the message once the error meets `tol`, or else is below the noise."""
    if misfit:
        return "misfit", misfit
    return "converged", " ".join(filter(None, [figure, AT_NOISE * (not meets_tol), *causes]))


def unseen(fault: str) -> str:
    return f"But the estimate cannot see this: {fault.rstrip('.')}."


def figure_of(errors: dict[str, float], tol: float) -> str:
    name = max(errors, key=errors.__getitem__)
    return f"The estimated error is {errors[name]:.1e} (in {name}), for tol = {tol:g}."


def on_norms(names: Sequence[str], reason: str) -> str:
    """That these fields' errors are not RMS ones. `reason` follows "Since", as "it jumps" does."""
    if not names:
        return ""
    *others, last = names
    if not others:
        return f"Since {reason}, the error of {last} is a mean absolute one."
    return f"Since {reason}, the errors of {', '.join(others)} and {last} are mean absolute ones."


def _hidden_fault(state: State, tol: float) -> str | None:
    """A jump or a kink that training opened in a user's network, or a quadrature too coarse."""
    try:
        if jump := check_smoothness(state.setup, state.model):
            return f"{jump}. Make it continuous"
    except ProblemError as error:
        return str(error)
    return nonlocal_error(state.setup, state.model, tol)


def warn_of_collapse(structure: Structure, vanishes: np.ndarray) -> None:
    """`vanishes` is by output."""
    if vanishes.all() and structure.is_homogeneous:
        warn(
            "The solution is zero everywhere, which satisfies every term of this homogeneous "
            "problem. For another solution, add a condition that zero does not meet, such as "
            "Point({'x': 0.5}, lambda u: u - 1)."
        )
