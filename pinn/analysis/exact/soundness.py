"""A lift must be smooth everywhere: at a pole or a kink it hides a source that no residual sees."""

import functools
from collections.abc import Collection

import jax
import jax.numpy as jnp
import numpy as np

from ...core.errors import ProblemError
from ...core.quick_compile import UNOPTIMISED
from ...geometry import Domain
from ...notation.formula import MARGINS, Formula
from ...notation.jets import general_jet

CHUNK = 8192  # points, so that one compiled program serves every set of them
STARTS, ROUNDS = 8, 40  # of the search for a zero of each margin
FALL = 1e-2  # from the least margin among the points, past which the points cannot resolve it
STRIDE, UNEXPLAINED = 1 / 300, 0.05  # of the domain; of the lift's range


def lift_at(formula: Formula, points: np.ndarray) -> np.ndarray:
    padded = np.resize(points, (-(-len(points) // CHUNK) * CHUNK, points.shape[1]))
    return np.asarray(_along(formula, padded, 0 * padded)[0])[: len(points)]


def require_smooth(formula: Formula, domain: Domain, points: np.ndarray) -> None:
    """`points` cover the domain and its boundary."""
    fault = _steep(formula, domain, points)
    if fault is None and any(step[0] in MARGINS for step in formula.steps):
        fault = _singular(formula, domain, points)
    if fault is not None:
        raise ProblemError(
            f"the value has to be carried into the domain, and near {domain.describe(fault)} it "
            "is singular, has a kink or is too steep."
        )


def require_periodic(
    formula: Formula, domain: Domain, points: np.ndarray, axes: Collection[int]
) -> None:
    for axis in axes:
        along = np.arange(len(domain.axes)) == axis
        ends = [np.where(along, end, points[:64]) for end in (domain.lower, domain.upper)]
        inside, first, last = np.split(
            np.asarray(_across(formula, np.concatenate([points[:64], *ends]), axis)), 3
        )
        rates = (domain.upper - domain.lower)[axis] ** -np.arange(inside.shape[1])[:, None]
        size = np.abs(inside).max(axis=0) + np.abs(inside[:, 0]).max(axis=0) * rates
        if not (np.abs(last - first) <= 1e-9 * size).all():
            raise ProblemError(
                f"the field is periodic in {domain.labels[axis]}, and the value, or the distance "
                "to that part, is not."
            )


def _steep(formula: Formula, domain: Domain, points: np.ndarray) -> np.ndarray | None:
    """Where the lift is not finite, or its slope does not explain its change over a short step."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], points.shape)
    steps = STRIDE * signs * (domain.upper - domain.lower) / np.sqrt(points.shape[1])
    steps[:, domain.logarithmic] = STRIDE * points[:, domain.logarithmic]
    steps *= domain.contains(points + steps)[:, None]
    (here, slope), (there, later) = (_along(formula, p, steps) for p in (points, points + steps))
    here, gaps = np.asarray(here), np.abs(np.asarray(there - here - (slope + later) / 2))
    if np.isfinite(gaps).all():
        bad = gaps > UNEXPLAINED * np.ptp(here, axis=0) + 1e-12 * np.abs(here).max()
    else:
        bad = ~np.isfinite(gaps)
    return points[bad.any(axis=1).argmax()] if bad.any() else None


def _singular(formula: Formula, domain: Domain, points: np.ndarray) -> np.ndarray | None:
    """Newton's method on each margin, from the points at which it is least."""
    margins = np.asarray(_margins(formula, points))
    which = np.tile(np.arange(margins.shape[1]), STARTS)
    at = points[np.argsort(margins, axis=0)[:STARTS].ravel()]
    floor, lengths = FALL * margins.min(axis=0)[which], domain.upper - domain.lower
    stride = np.ones(len(at))
    for _ in range(ROUNDS):
        value, slope = map(np.asarray, _margin(formula, at, which))
        if (fallen := ~(value > floor)).any():
            return at[fallen.argmax()]
        slope = slope * lengths
        step = (stride * value / (slope**2).sum(axis=1))[:, None] * slope * lengths
        trial = np.clip(at - np.nan_to_num(step), domain.lower, domain.upper)
        better = domain.contains(trial) & ~(np.asarray(_margin(formula, trial, which)[0]) >= value)
        at, stride = np.where(better[:, None], trial, at), np.where(better, 1, stride / 2)
    return None


@functools.partial(jax.jit, compiler_options=UNOPTIMISED)
@functools.partial(jax.vmap, in_axes=(None, 0, 0))
def _along(formula: Formula, point: jax.Array, step: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jax.jvp(lambda x: formula(x)[0], (point,), (step,))


@functools.partial(jax.jit, compiler_options=UNOPTIMISED)
@functools.partial(jax.vmap, in_axes=(None, 0))
def _margins(formula: Formula, point: jax.Array) -> jax.Array:
    return formula.margins(point)


@functools.partial(jax.jit, compiler_options=UNOPTIMISED)
@functools.partial(jax.vmap, in_axes=(None, 0, 0))
def _margin(formula: Formula, point: jax.Array, which: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jax.value_and_grad(lambda x: formula.margins(x)[which])(point)


@functools.partial(jax.jit, static_argnums=2, compiler_options=UNOPTIMISED)
@functools.partial(jax.vmap, in_axes=(None, 0, None))
def _across(formula: Formula, point: jax.Array, axis: int) -> jax.Array:
    orders = [(axis,) * count for count in range(4)]
    return jnp.stack(general_jet(lambda x: jnp.hstack(formula(x)), point, orders, ()))
