"""What is said of a state: why the solve ended, how wrong it may be, and what to try."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..checks import check_smoothness, nonlocal_error
from ..checks.freedom import free_parts, zero_is_a_solution
from ..errors import ProblemError, warn
from ..estimate import TRUSTED_SHARE, Moves
from ..models.windows import Windows
from ..statement.problem import Problem
from ..training.state import State
from ..training.stitching import Window, WindowMoves, stitched
from .inference import error_bars, misfit_verdict, noise_by_term, warn_of_bounds

FLOAT32_REACH = 1e-5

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
ADVICE = {
    "max_time": "Raise max_time, or go on with solve(problem, start=solution).",
    "max_steps": "Allow more steps, or go on with solve(problem, start=solution).",
    "diverged": "Lower the learning rate, or keep the field where the term is defined with "
    "Field(bounds=...).",
}


def describe(state: State, windows: Sequence[Window] = ()) -> dict[str, Any]:
    """The fields of a `Solution` that follow from the state, and the windows that make it up."""
    setup, estimate = state.setup, state.estimate
    free = free_parts(setup)
    undetermined = {
        field: free[output]
        for field, columns in setup.problem.columns.items()
        for output in columns.ravel().tolist()
        if output in free
    }
    errors_at: Any = None
    if estimate is not None:
        loose = estimate.loose if state.is_undetermined else []
        undetermined |= dict.fromkeys(loose, "a change that no term notices")
        errors_at = Moves.of(setup, state.model, estimate.step[None])
        if windows:
            errors_at = WindowMoves.of(setup, windows)
    return {
        "problem": setup.problem,
        "network": state.model,
        "error_estimates": {} if estimate is None else estimate.relative,
        "undetermined": undetermined,
        "_error_map": errors_at,
    } | error_bars(state)


def describe_draft(problem: Problem, state: State, backdrop: Sequence[Window]) -> dict[str, Any]:
    """The same in the middle of a solve, when the state may be of one time window alone."""
    if not backdrop or (axis := problem.domain.time) is None:
        return describe(state)
    part = state.setup.problem.domain
    windows = [Window(part.lower[axis], part.upper[axis], state.model), *backdrop]
    whole = {"problem": problem, "network": stitched(windows, axis)}
    return describe(dataclasses.replace(state, estimate=None)) | whole


def sizes(state: State) -> dict[str, Any]:
    """The entries of `Solution.stats` that follow from the state alone."""
    return {
        "weights": state.vector.size,
        "windows": len(state.model.edges) - 1 if isinstance(state.model, Windows) else 1,
        "points": sum(state.plan.totals),
        "engine": state.model.engine,
        "dtype": state.setup.dtype,
        "spreads": {} if state.estimate is None else state.estimate.spreads,
        "noise": noise_by_term(state),
    }


def judge(state: State, tol: float | None, ending: str, detail: str = "") -> tuple[str, str]:
    """The status and the message, for a solve that ended for the given reason."""
    estimate = state.estimate
    if estimate is None or tol is None:
        return ending, f"{REASONS[ending]} {detail}".strip()
    _warn_of_collapse(state)
    name = max(estimate.relative, key=estimate.relative.__getitem__)
    figure = f"The estimated error is {estimate.worst:.1e} (in {name}), for tol = {tol:g}."
    if state.is_undetermined and set(estimate.loose) <= set(state.setup.problem.unknowns):
        return "undetermined", (
            f"The data and conditions cannot tell {' and '.join(estimate.loose)} apart from other "
            "values: they can change together without any residual changing. Fix one as a plain "
            "parameter, infer only their combination, or add data that depend on them separately."
        )
    if state.is_undetermined:
        return "undetermined", (
            f"The problem does not fix {', '.join(estimate.loose)}: some change of it alters no "
            "residual measurably, so its error has no bound. Add a condition, data or a Penalty. "
            "If the solution is only very sensitive, as in growth or chaos, shorten the interval."
        )
    fault, misfit = None, misfit_verdict(state, tol)
    warn_of_bounds(state)
    if estimate.meets(tol) and not (fault := _hidden_fault(state, tol)):
        return ("misfit", misfit) if misfit else ("converged", figure)
    ending = "unconverged" if ending == "converged" else ending  # the estimate alone says that
    if misfit and ending == "stalled":
        return "misfit", misfit
    parts = [REASONS.get(ending, ""), detail, figure, misfit or ""]
    if fault:
        parts.append(f"But the estimate cannot see this: {fault.rstrip('.')}.")
        return "unconverged", " ".join(filter(None, parts))
    if estimate.explained < TRUSTED_SHARE:
        parts.append("It explains little of the residual, so it is only an order of magnitude.")
    term, share, point = state.worst_term()
    where = state.setup.problem.domain.describe(point)
    parts.append(f"The worst term is {term}, with {share:.0%} of the loss, most of all at {where}.")
    if ending not in ("interrupted", "stopped"):
        parts.append(ADVICE.get(ending) or _advice(state, tol))
    return ending, " ".join(filter(None, parts))


def _hidden_fault(state: State, tol: float) -> str | None:
    """A jump or a kink that training opened in a user's network, or a quadrature too coarse."""
    try:
        if jump := check_smoothness(state.setup, state.model):
            return f"{jump}. Make it continuous"
    except ProblemError as error:
        return str(error)
    return nonlocal_error(state.setup, state.model, tol)


def _advice(state: State, tol: float) -> str:
    if state.setup.dtype == "float32" and tol < 100 * FLOAT32_REACH:
        return "Use dtype='float64'."
    if state.estimate and state.estimate.is_below_noise:
        return "This error is already well below the standard errors from noise. Raise tol."
    if np.sqrt(state.firm_loss) < 1e5 * np.finfo(state.vector.dtype).eps:
        return "The residual is near rounding error. Raise tol."
    check = "Check that the terms agree with each other there, and that the solution is smooth."
    if all(state.setup.owns):
        return f"{check} Or give Field(guess=...), or approach a hard parameter with start=."
    return f"Try a larger network, or the default network and optimiser. {check}"


def _warn_of_collapse(state: State) -> None:
    setup, estimate = state.setup, state.estimate
    assert estimate is not None
    vanishes = np.hypot(estimate.means, estimate.deviations) < 1e-3 * setup.scales.scale
    if vanishes.all() and zero_is_a_solution(setup):
        warn(
            "The solution is zero everywhere, which satisfies every term of this homogeneous "
            "problem. For another solution, add a condition that zero does not meet, such as "
            "Point({'x': 0.5}, lambda u: u - 1)."
        )
