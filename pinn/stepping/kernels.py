"""The forces of weak rows without their slopes, as short programs, for marches on many boxes.

Nearly all of their points are inside a cell, or on a face between two cells of one material.
`Weak` gives the same forces there, by way of large arrays that only a Jacobian needs.
"""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..local.assembly import Batch
from ..local.fluxes import Fluxes, Summands, picked
from ..local.forms import Form, Rows, Side
from ..local.weak import PENALTY, Weak
from ..notation.expression import Expression, Order
from ..notation.interpreter import at_points
from ..problem.lowering import Layout

MOST_DEFECTS = 3  # at a point, whose system is solved by cofactors


def has_kernel(form: Form, batch: Batch) -> bool:
    if not isinstance(form, Weak) or not form.fluxes:
        return False
    material, *others = batch.materials
    if isinstance(batch.held, int):
        return batch.held == material  # and not the group of a `Point`
    count = (~form.materials.structure.multipliers[form.materials.outputs[material]]).sum()
    return others == [material] and form.half_order == 1 and count <= MOST_DEFECTS


def forces(form: Form, batch: Batch, sides: Sequence[Side]) -> Rows:
    """Of a batch that has a kernel."""
    assert isinstance(form, Weak)
    orders, materials, side = batch.orders(form), form.materials, sides[0]
    parameters, given = form.pointwise.parameters, (form.pointwise.layout, orders)
    if isinstance(batch.held, int):
        terms = materials.system.groups[batch.held].expression
        rows = at_points(_program(_inside, *given), (terms, parameters), side.points, side.jets)
        return Rows([rows[:, :, None]], [], [], {batch.held: rows})
    outputs = materials.outputs[side.material]
    every = np.arange(len(outputs))
    chosen = outputs, every[form.corrected(side)], every[form.conserved(side)], materials.axes
    settings = (tuple(map(int, own)) for own in chosen)
    is_inset = bool(materials.switches.planes or materials.switches.curved)
    batches = [
        (materials.inset(points, normals) if is_inset else points, normals, jets, penalties)
        for _, points, normals, jets, _, penalties in sides
    ]
    program, fluxes = _program(_between, *given, *settings), form.fluxes[side.material]
    found = at_points(program, (fluxes, parameters), *batches[0], *batches[1])
    return Rows([found[:, 0], found[:, 1]], [], [], {})


def _inside(
    expression: Expression,
    parameters: Mapping[str, Any],
    layout: Layout,
    orders: tuple[Order, ...],
    point: jax.Array,
    jet: jax.Array,
) -> jax.Array:
    return layout.rows(expression, point, 0 * point, parameters, picked(jet, orders, expression))


def _between(
    fluxes: Fluxes,
    parameters: Mapping[str, Any],
    layout: Layout,
    orders: tuple[Order, ...],
    outputs: tuple[int, ...],
    corrected: tuple[int, ...],
    conserved: tuple[int, ...],
    axes: tuple[int, ...],
    *sides: jax.Array,
) -> jax.Array:
    """[side, output, order], for the value and the first derivatives, which are the first orders.

    The defects of the two sides differ by the jump of the values, and remove that of the fluxes.
    """
    moved = [outputs[i] for i in corrected]
    directions = np.zeros((len(moved), 1 + len(axes), *sides[2].shape))
    for i, k in np.ndindex(directions.shape[:2]):
        directions[i, k, k, moved[i]] = 1
    across = (fluxes.axes == np.array(axes)[:, None]).astype(float)  # [axis, summand]

    def of_side(point: jax.Array, normal: jax.Array, jet: jax.Array) -> tuple[jax.Array, ...]:
        """The factors of the fluxes' summands, their operands, and [axis, summand, output, order]
        the slopes of those.
        """

        def operands(jet: jax.Array) -> tuple[jax.Array, Summands]:
            found = fluxes.summands(layout, orders, parameters, point, normal, jet)
            return found.operands, found

        def slope(direction: jax.Array) -> Any:
            return jax.jvp(operands, (jet,), (direction,), has_aux=True)[1:]

        slopes, found = jax.vmap(slope, 0, (1, None))(jnp.reshape(directions, (-1, *jet.shape)))
        slopes = slopes.reshape(-1, *directions.shape[:2]) * across[:, :, None, None]
        return found.slopes, found.operands, slopes

    def along(by_axis: jax.Array, normal: jax.Array) -> jax.Array:
        return functools.reduce(jnp.add, (by_axis[k] * normal[a] for k, a in enumerate(axes)))

    def responses(factors: jax.Array, slopes: jax.Array, normal: jax.Array) -> list[jax.Array]:
        """[axis, row, output]: of the flux to the value, and to the slope along the normal."""
        both = jnp.einsum("rs,asok->karo", factors, slopes)
        return [both[0], along(both[1:], normal)]

    normals, jets, least = (sides[k::4] for k in (1, 2, 3))
    factors, operands, slopes = zip(of_side(*sides[:3]), of_side(*sides[4:7]), strict=True)
    tests, moves = [], []
    for k, normal in enumerate(normals):
        by_value, by_slope = responses(factors[k], slopes[k], normal)
        speeds, diffusions = along(by_value, normal), along(by_slope, normal)
        most = jnp.abs(diffusions).max(axis=0)
        upwind = (jnp.abs(speeds) * (jnp.abs(diffusions) == most) / most).max()
        penalty = PENALTY * least[k] + upwind
        tests.append(jnp.concatenate([(speeds + penalty * diffusions)[None], -by_slope]).T)
        by_value, by_slope = responses(factors[0], slopes[k], normal)
        moves.append(along(by_value + penalty * by_slope, normals[0]))
    jump = jnp.stack([jets[0][0, i] - jets[1][0, i] for i in moved])
    rest = moves[0] @ jump - along(across * (operands[0] - operands[1]) @ factors[0].T, normals[0])
    beyond = _solved(
        *(jnp.stack([own[r] for r in conserved]) for own in (moves[0] - moves[1], rest))
    )
    pairs = zip((beyond - jump, beyond), tests, strict=True)
    return jnp.stack([sum(map(jnp.multiply, defects, own)) for defects, own in pairs])


def _solved(matrix: jax.Array, b: jax.Array) -> jax.Array:
    """By Cramer's rule."""

    def determinant(columns: list[jax.Array], row: int = 0) -> jax.Array | int:
        minors = (determinant(columns[:k] + columns[k + 1 :], row + 1) for k in range(len(columns)))
        terms = [(-1) ** k * columns[k][row] * minor for k, minor in enumerate(minors)]
        return sum(terms) if terms else 1

    columns = list(matrix.T)
    each = [determinant([*columns[:k], b, *columns[k + 1 :]]) for k in range(len(b))]
    return jnp.stack(each) / determinant(columns)


@functools.lru_cache(64)
def _program(function: Callable[..., jax.Array], *settings: Hashable) -> Callable[..., jax.Array]:
    """The same one each time, so that it is traced once."""
    return lambda terms, parameters, *point: function(terms, parameters, *settings, *point)
