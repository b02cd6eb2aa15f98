"""One Levenberg–Marquardt step, corrected to follow the curved valley of the loss.

The damping falls after a step that lowers the loss, and rises until one does (Marquardt, 1963). It
finds a local minimum only. The same code runs in Python on the host and compiled on a device, given
the kind of loop.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from ...core.arrays import Array
from ...system.linearisation import Linearisation

TRIALS = 24  # dampings tried on one Jacobian
CORRECTIONS = 5

Carry = TypeVar("Carry")


class Loop(Protocol):
    def __call__(
        self, goes_on: Callable[[Carry], Array], body: Callable[[Carry], Carry], carry: Carry, /
    ) -> Carry: ...


class Iterate(NamedTuple):
    vector: Array
    rows: Array  # the residuals there
    damping: Array  # to try first
    is_stuck: Array = np.asarray(False)  # no damping lowered the loss
    steps: Array = np.zeros((), "int32")


class Landscape(NamedTuple):
    residuals: Callable[[Array], Array]  # of a vector
    vanishing: Array  # for each residual of a block, whether it should vanish


def python_loop(
    goes_on: Callable[[Carry], Array], body: Callable[[Carry], Carry], carry: Carry
) -> Carry:
    while goes_on(carry):
        carry = body(carry)
    return carry


def damped_step(start: Iterate, linear: Linearisation, landscape: Landscape, loop: Loop) -> Iterate:
    xp, trace = start.rows.__array_namespace__(), linear.matrix.trace()
    loss = (start.rows**2).sum()
    # A Jacobian that is not finite must not pass for a minimum.
    rows = xp.where(xp.isfinite(trace), start.rows, xp.nan)
    floor = 1e-3 * float(np.finfo(trace.dtype).eps) * trace

    def goes_on(carry: tuple[Array, ...]) -> Array:
        trial, damping, _, _, reached = carry
        return ~start.is_stuck & ~(reached < loss) & (trial < TRIALS) & (damping <= 1e3 * trace)

    def attempt(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        trial, damping, *_ = carry
        vector, rows, reached = _corrected_step(start, linear.damped(damping), landscape, loop)
        factor = xp.where(reached < loss, 1 / 3, xp.where(trial < 4, 2.5, 10.0))
        return trial + 1, (damping * factor).astype(trace.dtype), vector, rows, reached

    first = xp.minimum(xp.maximum(start.damping, floor), trace)
    carry: tuple[Array, ...] = (xp.asarray(0), first, start.vector, start.rows, loss)
    _, damping, vector, after, reached = loop(goes_on, attempt, carry)
    moved = reached < loss
    return Iterate(
        xp.where(moved, vector, start.vector),
        xp.where(moved, after, rows),
        xp.where(moved, damping, start.damping),
        ~moved,
        start.steps + ~start.is_stuck,
    )


def _corrected_step(
    start: Iterate, linear: Linearisation, landscape: Landscape, loop: Loop
) -> tuple[Array, ...]:
    """Solve again, with the same factor, for what the linear model missed at the step's end.

    The first correction is geodesic acceleration (Transtrum and Sethna, 2012). Each one costs a
    residual, which is cheap beside a Jacobian.
    """
    xp, dtype = start.rows.__array_namespace__(), linear.matrix.dtype

    def correct(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        count, _, coefficients, vector, rows, loss = carry
        coefficients = linear.corrected(coefficients, rows)
        trial = start.vector + linear.expand(coefficients)
        after = landscape.residuals(trial)
        reached = (after**2).sum()
        pays = loss - reached > 0.1 * (after**2 * landscape.vanishing).sum()
        pairs = [(trial, vector), (after, rows), (reached, loss)]
        return count + 1, pays, coefficients, *(xp.where(reached < loss, *pair) for pair in pairs)

    zeros, endless = xp.zeros(len(linear.matrix), dtype), xp.asarray(xp.inf, dtype)
    carry: tuple[Array, ...] = (
        xp.asarray(0),
        linear.is_factored,
        zeros,
        start.vector,
        start.rows,
        endless,
    )
    return loop(lambda carry: carry[1] & (carry[0] <= CORRECTIONS), correct, carry)[3:]
