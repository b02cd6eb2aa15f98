"""Radau IIA as a Diffrax solver, for implicit systems of any order in time.

Diffrax's own solvers need y' = f(t, y), which rules out mass matrices and boundary conditions as
equations, and its stiff ones have dense output of third order only.
"""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import lu_factor, lu_solve

from ..core.arrays import Array
from ..core.quick_compile import quick_jit
from . import collocation as rule
from .lines import Lines

CHUNK = 128  # attempted steps in one call, since Diffrax sets aside room for them all
SETTLED = 0.03  # of the tolerance: a correction this small ends Newton's iteration
ITERATIONS, FIRST_JACOBIANS = 20, 40
ROUNDING = 1e-14


class Step(NamedTuple):
    """What Diffrax carries from step to step, and saves."""

    y: Array  # [level, state], at the end
    knots: Array  # [knot, state]: the polynomial that the step found
    count: Any  # of steps so far


class Accuracy(NamedTuple):
    tolerance: Array
    spread: Array  # by output


class Residual(diffrax.AbstractTerm):
    """The term that Diffrax asks for. A step needs its Jacobian too, so takes it from `args`."""

    def vf(self, t: Any, y: Any, args: Any) -> jax.Array:
        return args()[0].residual(t, y.y, 0 * y.y)

    def contr(self, t0: Any, t1: Any, **_: Any) -> Any:
        return t1 - t0

    def prod(self, vf: Any, control: Any) -> Any:
        return vf * control


class Radau(diffrax.AbstractAdaptiveSolver):
    """The unknowns are the highest derivative at the nodes; the lower ones are its integrals.

    The start need not meet the algebraic rows, which only act at the nodes. So the first step
    finds its own starting values for them, by extrapolating back.
    """

    term_structure: ClassVar[Any] = diffrax.AbstractTerm
    interpolation_cls: ClassVar[Any] = diffrax.LocalLinearInterpolation  # unused: see Step.knots

    def order(self, terms: Any) -> int:
        return rule.STAGES + 1  # of the error between the nodes; at a step's end it is higher

    def init(self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any) -> None:
        return None

    def func(self, terms: Any, t0: Any, y0: Any, args: Any) -> jax.Array:
        return terms.vf(t0, y0, args)

    def step(
        self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any, solver_state: Any, made_jump: Any
    ) -> Any:
        lines, accuracy = args()
        h, y, first = terms.contr(t0, t1), y0.y, y0.count == 0

        def residuals(places: np.ndarray, changes: jax.Array) -> jax.Array:
            return jax.vmap(lines.residual, (0, None, 0))(t0 + h * places, y, changes)

        top, factors, units, converged = _newton(lines, accuracy, residuals, t0, h, y, first)
        changes = _integrate(y, top, h)
        below = jnp.einsum("cs,slj->clj", h * rule.CHECK_INTEGRALS, y[1:] + changes[:, 1:])
        between = jnp.concatenate([below, (rule.CHECK_VALUES @ top)[:, None]], axis=1)
        # Filtered by a Newton matrix, a defect becomes the error that it causes, stiff or not.
        lu, pivots, scale = (each[0] for each in factors)
        defects = lu_solve((lu, pivots), (residuals(rule.CHECKS, between) * scale).T).T
        errors = defects[:, None] * _powers(h * rule.EIGENVALUES[:1], lines.levels)[0, :, None]
        error = _size(lines, jnp.concatenate([errors.real, errors.imag]), units)

        jump = jnp.tensordot(rule.CHECK_VALUES[0], changes, 1)
        evolving = jump[:1] * (lines.state_orders > 0)
        error = jnp.where(first, _size(lines, evolving[None], units[:1]), error)
        error = jnp.where(converged & jnp.isfinite(error), error, jnp.inf)
        knots = y[0] + jnp.concatenate([first * jump[:1], changes[:, 0]])
        # Derivatives past an output's order only predict, which they do badly after a jump.
        kept = jnp.arange(lines.levels)[:, None] <= lines.state_orders - first
        end = jnp.where(kept.at[0].set(True), y + changes[-1], 0)
        y1 = Step(end, knots, y0.count + 1)
        y_error = jax.tree.map(lambda leaf: jnp.full_like(leaf, error), y1)
        return y1, y_error, {"y0": y0, "y1": y1}, None, diffrax.RESULTS.successful


def _integrate(y: jax.Array, top: jax.Array, h: jax.Array) -> jax.Array:
    """[node, level, state]: how each level changes from y, given how the highest does."""
    changes = [top]
    for level in range(len(y) - 1, 0, -1):
        changes.append(h * rule.INTEGRALS @ (y[level] + changes[-1]))
    return jnp.stack(changes[::-1], axis=1)


def _powers(steps: jax.Array, levels: int) -> jax.Array:
    return jnp.stack([steps**power for power in range(levels - 1, -1, -1)], axis=1)


def _largest(lines: Lines, y: jax.Array) -> jax.Array:
    """From [any, level, state] to [level, output]."""
    return jnp.abs(jnp.einsum("poj,slj->splo", lines.values, y)).max(axis=(0, 1))


def _units(lines: Lines, accuracy: Accuracy, y: jax.Array) -> jax.Array:
    """[level, output]: the error allowed. It is relative in a small value, which may yet grow."""
    size, spread = _largest(lines, y), accuracy.spread
    level = jnp.arange(lines.levels)[:, None]
    typical = jnp.where(level == 0, jnp.clip(size, 1e-3 * spread, spread), size + spread)
    units = accuracy.tolerance * typical + ROUNDING * size
    return jnp.where(level < jnp.maximum(lines.orders, 1), units, jnp.inf)


def _size(lines: Lines, errors: jax.Array, units: jax.Array) -> jax.Array:
    return jnp.where(jnp.isfinite(errors).all(), (_largest(lines, errors) / units).max(), jnp.inf)


def _newton(
    lines: Lines,
    accuracy: Accuracy,
    residuals: Callable,
    t0: Array,
    h: jax.Array,
    y: jax.Array,
    first: Array,
) -> tuple[jax.Array, Any, jax.Array, jax.Array]:
    """With one Jacobian for as long as it serves; the first step may take many."""
    middle, count = rule.STAGES // 2, y.shape[1]

    def attempt(carry: Any) -> Any:
        top, attempts = carry[0], carry[-1]
        stages = y + _integrate(y, top, h)
        slopes = lines.jacobian(t0 + h * rule.NODES[middle], stages[middle])
        powers = _powers(h * rule.EIGENVALUES, lines.levels)
        matrices = sum(powers[:, k, None, None] * slopes[k] for k in range(lines.levels))
        # Rows differ by powers of h and by their units, which would mislead the pivoting.
        scale = 1 / (jnp.abs(powers) @ jnp.abs(slopes).max(axis=2))
        lu, pivots = lu_factor(matrices * scale[..., None])

        units = _units(lines, accuracy, stages)

        def iterate(state: Any) -> Any:
            top, last, _, iterations = state
            modes = rule.TO_MODES @ residuals(rule.NODES, _integrate(y, top, h)) * scale
            step = (rule.FROM_MODES @ jax.vmap(lu_solve)((lu, pivots), modes)).real
            size = _size(lines, _integrate(0 * y, step, h), units)
            better = size < 0.8 * last
            going = better & (size > SETTLED) & (iterations < ITERATIONS)
            return jnp.where(better, top - step, top), size, going, iterations + 1

        top, size, *_ = jax.lax.while_loop(lambda s: s[2], iterate, (top, jnp.inf, True, 1))
        # Rounding may stall the iteration short of SETTLED, but within the tolerance.
        return top, (lu, pivots, scale), units, size < 1, attempts + 1

    def again(carry: Any) -> jax.Array:
        return ~carry[3] & (carry[4] < jnp.where(first, FIRST_JACOBIANS, 1))

    shape = (len(rule.EIGENVALUES), count)
    factors = jnp.zeros((*shape, count), complex), jnp.zeros(shape, "int32"), jnp.zeros(shape)
    units = jnp.zeros((lines.levels, len(lines.orders)))
    start: Any = jnp.zeros((rule.STAGES, count)), factors, units, False, 0
    return jax.lax.while_loop(again, attempt, start)[:4]


@quick_jit  # every grid compiles anew, while the running time is LAPACK's
def advance(
    lines: Lines, accuracy: Accuracy, step: Step, t: Array, h: Array, longest: Array
) -> tuple[jax.Array, Step]:
    """The ends and the results of the next steps towards t = 1, padded with infinities."""
    solution = diffrax.diffeqsolve(
        Residual(),
        Radau(),
        t,
        1.0,
        h,
        step,
        lambda: (lines, accuracy),  # Diffrax would warn of a complex parameter, though y is real
        saveat=diffrax.SaveAt(steps=True),
        # The solver reports its error in units of the tolerance.
        stepsize_controller=diffrax.PIDController(
            rtol=0, atol=1, norm=lambda error: error.count, safety=0.8, dtmax=longest
        ),
        adjoint=diffrax.ForwardMode(),  # the plainest loop, which compiles fastest
        max_steps=CHUNK,
        throw=False,
    )
    return solution.ts, solution.ys  # type: ignore[return-value]
