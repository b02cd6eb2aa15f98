"""What to tell the user to try, when a solve has not converged."""

import numpy as np

from ..analysis.structure import Structure
from ..estimate import TRUSTED_SHARE, Estimate
from ..estimate.noise_floor import SETTLED
from ..system.state import State

FLOAT32_REACH = 1e-5
UNIFORM = 0.8  # a residual's mean over its root mean square, from which it counts as even
AT_NOISE = (
    "That is well below the standard errors, so the fit has reached the noise in the data, and a "
    "smaller error would not improve it."
)
UNSTABLE = (
    "This steady state is unstable: a small disturbance of it would grow. For another, give "
    "Field(guess=...), or a small load to one side."
)
ASTRAY = (
    "This state is unstable, and another is reached from rest. Give Field(guess=...) for either."
)
UNBOUNDED = "the velocity jumps on a wall, where the pressure has no bound"
TRY_LOCAL = "Local networks suit this problem: leave out network=, optimizer= and sampler=."
LEVEL = "The residual has long been level, so a larger budget is unlikely to help."
BY_ENDING = {
    "max_time": "Raise max_time, or go on with solve(problem, start=solution).",
    "max_steps": "Allow more steps, or go on with solve(problem, start=solution).",
    "diverged": "Lower the learning rate, or keep the field where the term is defined with "
    "Field(bounds=...).",
}


def on_ending(state: State, estimate: Estimate, tol: float, ending: str, is_level: bool) -> str:
    is_least = is_level or ending == "stalled" or estimate.explained < TRUSTED_SHARE
    if is_least and (term := unbalanced_term(state)):
        return _on_imbalance(state, term)
    if is_level and ending in ("max_time", "max_steps"):
        return f"{LEVEL} {_on_stall(state, tol)}"
    return BY_ENDING.get(ending) or _on_stall(state, tol)


def on_leak(leaks: dict[str, float]) -> str:
    name = max(leaks, key=leaks.__getitem__)
    return f"But the balance of {name} fails by {leaks[name]:.1e} of its flow."


def unbalanced_term(state: State) -> str | None:
    """In a problem with a free level, an equation whose residual is large and of one sign.

    The terms of such a problem obey a balance, and least squares spreads what that lacks evenly
    over them. A residual that comes from a lack of weights changes sign. This means something only
    once training can lower the residual no further.
    """
    structure = state.setup.structure
    if not structure.free_parts or structure.has_fitted_terms:
        return None
    for group, (_, weights, rows) in zip(structure.system.equations, state.residuals, strict=False):
        squares, means = (rows**2).sum(axis=0), weights @ rows / np.linalg.norm(weights)
        for name, square, mean in zip(group.rows, squares, means, strict=True):
            if mean**2 > UNIFORM**2 * square and square > 0.1 * state.residual**2:
                return name
    return None


def _on_imbalance(state: State, term: str) -> str:
    return (
        "The fluxes and sources do not add up: no condition fixes the level of "
        f"{', '.join(state.setup.structure.free_fields)}, so what crosses the boundary must "
        f"balance the sources, but the residual of {term} keeps one sign everywhere. Such a "
        "problem has no solution. Balance them, or let the excess leave through some part."
    )


def _on_stall(state: State, tol: float) -> str:
    if state.setup.dtype == "float32" and tol < 100 * FLOAT32_REACH:
        return "Use dtype='float64'."
    if state.residual < 1e5 * np.finfo(state.vector.dtype).eps:
        return "The residual is near rounding error. Raise tol."
    check = "Check that the terms agree with each other there, and that the solution is smooth."
    if all(space.most_weights for space in state.setup.spaces):
        return f"{check} Or give Field(guess=...), or approach a hard parameter with start=."
    return f"Try a larger network, or the default network and optimiser. {check}"


def on_unknowns(state: State, estimate: Estimate) -> str:
    """Empty unless the fit is far from settled."""
    if not (unknowns := state.setup.problem.unknowns) or estimate.worst < SETTLED:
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
    structure, names = state.setup.structure, ", ".join(free)
    unbounded = "some change of it alters no residual measurably, so its error has no bound."
    shorten = "as in growth or chaos, shorten the interval."
    if _is_complete(structure):
        start = f"No condition seems to be missing, but {names} is very sensitive: {unbounded}"
        if problem.domain.time is not None:
            return f"{start} If that comes with time, {shorten}"
        return (
            f"{start} A deep network cannot resolve a slender body or a large contrast. Local "
            "networks can: leave out network=, optimizer= and sampler=, and see the first of "
            "solution.decisions if they are passed over. Or the problem is at a resonance."
        )
    parts = [f"The problem does not fix {names}: {unbounded}"]
    if bare := structure.bare_parts:
        parts.append(f"No condition holds on {', '.join(bare[:8])}.")
    parts.append("Add a condition, data or a Penalty.")
    if problem.domain.time is not None:
        parts.append(f"If it is only very sensitive, {shorten}")
    return " ".join(parts)


def _is_complete(structure: Structure) -> bool:
    """Whether each field has an equation, each wall a condition, and a time its start."""
    problem, rows = structure.problem, sum(len(group.rows) for group in structure.system.equations)
    is_loose = structure.bare_order or structure.free_slopes or structure.has_free_corner
    has_start = problem.domain.time is None or structure.initial_time is not None
    is_inverse = problem.unknowns or problem.laws or rows < len(problem.outputs)
    return has_start and not (is_loose or is_inverse)
