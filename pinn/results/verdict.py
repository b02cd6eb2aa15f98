"""What is said of a state: why the solve ended, how wrong it may be, and what to try."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.errors import ProblemError, warn
from ..estimate import TRUSTED_SHARE, Moves
from ..problem.problem import Problem
from ..spaces.windows import Windows
from ..system.checks import check_smoothness, nonlocal_error
from ..training.state import State
from ..training.stitching import Window, WindowMoves, stitched
from .advice import BELOW_NOISE, on_ending, on_freedom, on_unknowns
from .inference import error_bars, misfit_verdict, noise_by_term, warn_of_bounds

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


def describe(state: State, windows: Sequence[Window] = ()) -> dict[str, Any]:
    """The fields of a `Solution` that follow from the state, and the windows that make it up."""
    setup, estimate = state.setup, state.estimate
    free = setup.structure.free_parts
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
    if state.is_undetermined:
        return "undetermined", on_freedom(state)
    fault, misfit = None, misfit_verdict(state, tol)
    warn_of_bounds(state)
    if estimate.meets(tol) and not (fault := _hidden_fault(state, tol)):
        return ("misfit", misfit) if misfit else ("converged", figure)
    ending = "unconverged" if ending == "converged" else ending  # the estimate alone says that
    if misfit and ending == "stalled":
        return "misfit", misfit
    if ending == "stalled" and estimate.is_below_noise and not fault:
        return ending, f"{figure} {BELOW_NOISE}"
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
        parts.append(on_ending(state, tol, ending))
    parts.append(on_unknowns(state))
    return ending, " ".join(filter(None, parts))


def _hidden_fault(state: State, tol: float) -> str | None:
    """A jump or a kink that training opened in a user's network, or a quadrature too coarse."""
    try:
        if jump := check_smoothness(state.setup, state.model):
            return f"{jump}. Make it continuous"
    except ProblemError as error:
        return str(error)
    return nonlocal_error(state.setup, state.model, tol)


def _warn_of_collapse(state: State) -> None:
    setup, estimate = state.setup, state.estimate
    assert estimate is not None
    vanishes = np.hypot(estimate.means, estimate.deviations) < 1e-3 * setup.scales.scale
    if vanishes.all() and setup.structure.is_homogeneous:
        warn(
            "The solution is zero everywhere, which satisfies every term of this homogeneous "
            "problem. For another solution, add a condition that zero does not meet, such as "
            "Point({'x': 0.5}, lambda u: u - 1)."
        )
