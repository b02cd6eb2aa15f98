"""The state to start from: each output's time derivatives below its order."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..core.arrays import Array
from ..core.errors import ProblemError
from ..core.precision import cast
from ..notation.expression import Expression
from ..notation.interpreter import at_points
from ..problem.lowering import Group, Layout
from ..results.result import Result
from .evolution import Evolution, derivatives, rank

State = Callable[[np.ndarray], Array]  # from [point, input] to [point, level, output]


def starting_values(evolution: Evolution, x: np.ndarray, known: State | None) -> np.ndarray:
    """[point, level, output], per unit of progress. What is not stated comes from `known`."""
    points, scales = evolution.points(x), evolution.scales
    levels = np.arange(evolution.time_orders.max())[:, None]
    needed = levels < evolution.time_orders
    if known is None:
        values = np.tile((levels == 0) * scales.offset, (len(x), 1, 1))
        # Off the offset, which is often zero, where a nonlinear condition has no slope.
        values, _, _ = _met(evolution, evolution.guesses, points, values + 0.5 * scales.scale)
    else:
        values = np.asarray(known(points)) * evolution.span**levels
    values, slopes, met = _met(evolution, evolution.initial, points, values)
    names = " or ".join(name for group in evolution.initial for name in group.names)
    if not met.all():
        raise ProblemError(
            f"{names} cannot be met at {evolution.problem.domain.describe(points[~met][0])}. Give "
            "finite values that do not contradict each other."
        )
    stated = rank(slopes[:, :, needed]).max() if slopes.size else 0
    if known is None and stated < needed.sum():
        time, outputs = evolution.problem.inputs[evolution.time], evolution.problem.outputs
        wanted = [outputs[i] + f"_{time * k}" * bool(k) for k, i in np.argwhere(needed).tolist()]
        raise ProblemError(
            f"the conditions fix {stated} of the {len(wanted)} starting values that the equations "
            f"need ({', '.join(wanted)}). Add the rest with Initial, or pass parameters=solution "
            "to start from a solution's state."
        )
    return values


def state_of(solution: Result, evolution: Evolution) -> State | None:
    """A solution's state at the start, if it has the same fields and reaches there."""
    own, other = evolution.problem, solution.problem
    if (own.inputs, own.outputs) != (other.inputs, other.outputs):
        return None
    corners = np.array([own.domain.lower, own.domain.upper])
    corners[:, evolution.time] = evolution.start
    if other.domain.outside(corners).any():
        return None
    orders = tuple((evolution.time,) * level for level in range(evolution.time_orders.max()))
    model = cast(solution.network, "float64")
    return jax.jit(jax.vmap(lambda point: jnp.array(model.jet(point, orders))))


def _met(
    evolution: Evolution, groups: Sequence[Group], points: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nearest values that meet conditions, by Newton's method; its slopes; where it worked."""
    if not groups:
        return values, np.zeros((len(points), 0, *values.shape[1:])), np.ones(len(points), bool)
    problem, scale = evolution.problem, evolution.scales.scale
    conditions = tuple((group.expression, _levels(evolution, group)) for group in groups)
    tags = [group.region.spread(1, points.shape[1])[1][0] for group in groups]
    shared = Layout.of(problem), conditions, tags, problem.values, evolution.span
    for _ in range(100):
        slopes, rows = at_points(_linearised, shared, points, values)
        met = np.isfinite(rows).all(axis=1) & np.isfinite(slopes).all(axis=(1, 2, 3))
        if not met.all():
            break
        matrix = (slopes * scale).reshape(*rows.shape, -1)
        norms = np.linalg.norm(matrix, axis=2, keepdims=True) + 1e-300
        misfit = rows[..., None] / norms
        step = (np.linalg.pinv(matrix / norms) @ misfit).reshape(values.shape)
        values = values - step * scale
        met = np.abs(misfit).max(axis=(1, 2)) <= 1e-10 * (1 + np.abs(values / scale).max())
        if met.all():
            break
    return values, slopes, met


def _levels(evolution: Evolution, group: Group) -> np.ndarray:
    orders = derivatives(group.expression, evolution.time, evolution.space)
    if any(across or level >= evolution.time_orders.max() for level, across in orders):
        raise ProblemError(
            f"{' or '.join(group.names)} uses a derivative in space, or one in time that the "
            "equations already fix. Give only the fields and their lower time derivatives."
        )
    return np.array([level for level, _ in orders], int)


def _linearised(
    layout: Layout,
    conditions: Sequence[tuple[Expression, jax.Array]],
    tags: Sequence[Array],
    parameters: dict[str, Any],
    span: jax.Array,
    point: jax.Array,
    values: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    def residual(values: jax.Array) -> tuple[jax.Array, jax.Array]:
        rates = jnp.stack([own / span**level for level, own in enumerate(values)])
        parts = [
            layout.rows(expression, point, tag, parameters, [rates[levels]])
            for (expression, levels), tag in zip(conditions, tags, strict=True)
        ]
        return (rows := jnp.concatenate(parts)), rows

    return jax.jacfwd(residual, has_aux=True)(values)
