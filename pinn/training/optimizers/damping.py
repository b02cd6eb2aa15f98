"""One Levenberg–Marquardt step, bent to follow the curved valley of the loss.

The same code runs in Python on the host and compiled on a device, given the kind of loop.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...core import least_squares
from .tangent import Tangent

TRIALS = 24  # dampings tried on one Jacobian
CORRECTIONS = 5

Loop = Callable[[Callable[[Any], Any], Callable[[Any], Any], Any], Any]


class Progress(NamedTuple):
    vector: Any
    rows: Any  # the residuals there
    damping: Any  # to try first
    is_stuck: Any  # no damping lowered the loss
    steps: Any


class Landscape(NamedTuple):
    residuals: Callable[[Any], Any]  # of a vector
    pull: Callable[[Any], Any]  # applies Jᵀ, as it is at the start of the step
    firm: Any  # for each residual of a block, whether it should vanish


def python_loop(goes_on: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    while goes_on(state):
        state = body(state)
    return state


def damped_step(start: Progress, tangent: Tangent, landscape: Landscape, loop: Loop) -> Progress:
    xp, trace = start.rows.__array_namespace__(), tangent.matrix.trace()
    loss = (start.rows**2).sum()
    # A Jacobian that is not finite must not pass for a minimum.
    rows = xp.where(xp.isfinite(trace), start.rows, xp.nan)
    floor = 1e-3 * float(np.finfo(trace.dtype).eps) * trace

    def goes_on(state: Any) -> Any:
        trial, damping, _, _, reached = state
        return ~start.is_stuck & ~(reached < loss) & (trial < TRIALS) & (damping <= 1e3 * trace)

    def attempt(state: Any) -> Any:
        trial, damping, *_ = state
        vector, rows, reached = _bent(start, tangent, landscape, loop, damping)
        factor = xp.where(reached < loss, 1 / 3, xp.where(trial < 4, 2.5, 10.0))
        return trial + 1, (damping * factor).astype(trace.dtype), vector, rows, reached

    first = xp.minimum(xp.maximum(start.damping, floor), trace)
    _, damping, vector, after, reached = loop(goes_on, attempt, (0, first, *start[:2], loss))
    moved = reached < loss
    return Progress(
        xp.where(moved, vector, start.vector),
        xp.where(moved, after, rows),
        xp.where(moved, damping, start.damping),
        ~moved,
        start.steps + ~start.is_stuck,
    )


def _bent(
    start: Progress, tangent: Tangent, landscape: Landscape, loop: Loop, damping: Any
) -> tuple[Any, Any, Any]:
    """Solve again, with the same factors, for what the linear model missed at the step's end.

    The first correction is geodesic acceleration (Transtrum and Sethna, 2012). Each one costs a
    residual, which is cheap beside a Jacobian.
    """
    xp, factor = start.rows.__array_namespace__(), least_squares.cholesky(tangent.matrix, damping)

    def correct(state: Any) -> Any:
        count, _, coefficients, vector, rows, loss = state
        slope = tangent.reduce(rows, landscape.pull) + damping * coefficients
        coefficients = coefficients - least_squares.inverse_times(factor, slope)
        trial = start.vector + tangent.expand(coefficients, landscape.pull)
        after = landscape.residuals(trial)
        reached = (after**2).sum()
        pays = loss - reached > 0.1 * (after**2 * landscape.firm).sum()
        pairs = [(trial, vector), (after, rows), (reached, loss)]
        return count + 1, pays, coefficients, *(xp.where(reached < loss, *pair) for pair in pairs)

    zeros, endless = xp.zeros(len(factor), factor.dtype), xp.asarray(xp.inf, factor.dtype)
    state = (0, xp.isfinite(factor[-1, -1]), zeros, start.vector, start.rows, endless)
    return loop(lambda state: state[1] & (state[0] <= CORRECTIONS), correct, state)[3:]
