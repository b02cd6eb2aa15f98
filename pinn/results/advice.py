"""What to tell the user to try, when a solve has not converged."""

import numpy as np

from ..estimate import Estimate
from ..system.state import State

FLOAT32_REACH = 1e-5
UNSETTLED = 0.03  # an error at which the linearised error bars mean little
BELOW_NOISE = (
    "This error is already well below the standard errors from noise, so the fit is as good as "
    "the data allow. With a larger tol it would be called converged."
)
BY_ENDING = {
    "max_time": "Raise max_time, or go on with solve(problem, start=solution).",
    "max_steps": "Allow more steps, or go on with solve(problem, start=solution).",
    "diverged": "Lower the learning rate, or keep the field where the term is defined with "
    "Field(bounds=...).",
}


def on_ending(state: State, estimate: Estimate, tol: float, ending: str) -> str:
    if ending in BY_ENDING:
        return BY_ENDING[ending]
    if state.setup.dtype == "float32" and tol < 100 * FLOAT32_REACH:
        return "Use dtype='float64'."
    if estimate.is_below_noise:
        return BELOW_NOISE
    if state.residual < 1e5 * np.finfo(state.vector.dtype).eps:
        return "The residual is near rounding error. Raise tol."
    check = "Check that the terms agree with each other there, and that the solution is smooth."
    if all(space.most_weights for space in state.setup.spaces):
        return f"{check} Or give Field(guess=...), or approach a hard parameter with start=."
    return f"Try a larger network, or the default network and optimiser. {check}"


def on_unknowns(state: State, estimate: Estimate) -> str:
    """Empty unless the fit is far from settled."""
    if not (unknowns := state.setup.problem.unknowns) or estimate.worst < UNSETTLED:
        return ""
    return (
        f"Do not rely yet on {', '.join(unknowns)} or on their standard errors. Check that each "
        "guess has about the right size, and that the data are in the problem's units."
    )


def on_freedom(state: State, estimate: Estimate) -> str:
    problem, free = state.setup.problem, estimate.undetermined
    if set(free) <= set(problem.unknowns):
        return (
            f"The data and conditions cannot tell {' and '.join(free)} apart from other values: "
            "they can change together without any residual changing. Fix one as a plain "
            "parameter, infer only their combination, or add data that depend on them separately."
        )
    parts = [
        f"The problem does not fix {', '.join(free)}: some change of it alters no residual "
        "measurably, so its error has no bound."
    ]
    if bare := state.setup.structure.bare_parts:
        parts.append(f"No condition holds on {', '.join(bare[:8])}.")
    parts.append("Add a condition, data or a Penalty.")
    if problem.domain.time is not None:
        parts.append("If it is only very sensitive, as in growth or chaos, shorten the interval.")
    elif not bare:
        parts.append("If it is only very sensitive, as a slender beam is, it may yet be right.")
    return " ".join(parts)
