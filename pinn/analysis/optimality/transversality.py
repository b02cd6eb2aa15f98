"""The conditions on a wall that make the Lagrangian stationary.

Integration by parts leaves w · δjet there, and the wall's own conditions B hold with multipliers
μ, so w + μ ∂B must vanish. Its entries for the fields and their normal derivatives give first μ,
by elimination, and then the adjoint conditions. Which entries those are is found at made-up jets.
The other entries must then vanish by themselves, as they do for a given value or a given flux.
"""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from ...core.errors import ProblemError
from ...notation.expression import Expression, Order
from ...notation.interpreter import at_points
from ...problem.lowering import Layout, Scope
from ...problem.lowering.scope import TAG, Names
from ...problem.problem import Problem
from .lagrangian import Lagrangian
from .variation import partial, sum_of, values_of
from .walls import Wall

POINTS, STEPS = 48, 30  # at which jets are made up; of Newton's method, onto the conditions
ROUNDING = 1e-10


@dataclasses.dataclass(eq=False)
class Transversality:
    """Columns are the outputs' normal derivatives, highest first, and then the jet's entries."""

    lagrangian: Lagrangian
    wall: Wall
    pivots: list[int] = dataclasses.field(default_factory=list)  # of each of the conditions' rows
    chosen: list[int] = dataclasses.field(default_factory=list)  # the adjoint conditions
    columns: list[tuple[str, int | Order]] = dataclasses.field(default_factory=list)

    def rows(self, names: Names, normal: jax.Array) -> jax.Array:
        left = _eliminated(self._matrix(names, normal)[1], self.pivots)[0]
        return jnp.stack([left[column] for column in self.chosen])

    def slope(self, name: str, names: Names, normal: jax.Array) -> jax.Array:
        """The wall's part in the slope of the Lagrangian by something that lacks a coordinate."""
        left = _eliminated(self._matrix(names, normal)[1], self.pivots)[0]
        return jnp.stack([left[k] for k, own in enumerate(self.columns) if own == (name, ())])

    def _matrix(self, names: Names, normal: jax.Array) -> tuple[jax.Array, jax.Array]:
        """B, and [row, column] with the slopes ∂B and then w."""
        problem, wall = self.lagrangian.problem, self.wall
        axes = [problem.domain.time] if wall.end else problem.domain.space
        varied = self.lagrangian.varied(names)[1].items()
        fluxes = {each: [flux for flux in own if flux.axis in axes] for each, own in varied}
        targets = {each: [flux.operand for flux in own] for each, own in fluxes.items()}
        targets |= {each: [each.root] for each in wall.conditions + wall.costs}
        values = values_of(problem, names)
        keys = sorted(set(values).union(*(each.reads(own) for each, own in targets.items())))
        entries = {(name, order): partial(values[name, ()], order) for name, order in keys}
        flat, unravel = ravel_pytree(entries)

        def rows(flat: jax.Array) -> jax.Array:
            at = {each: each.at(own, names, unravel(flat), normal) for each, own in targets.items()}
            form = [jnp.zeros(1), *(at[each][0] for each in wall.costs)]
            for each, own in fluxes.items():
                pairs = zip(own, at[each], strict=True)
                form += [normal[flux.axis] * (flux.factor * o).real.sum() for flux, o in pairs]
            return jnp.concatenate([*(at[each][0] for each in wall.conditions), sum_of(form)])

        slopes = jax.jacfwd(rows)(flat)
        ends = np.cumsum([entries[key].size for key in keys])
        blocks = dict(zip(keys, jnp.split(slopes, ends[:-1], axis=1), strict=True))
        across: dict[tuple[str, int], list[jax.Array]] = {}
        for name, order in sorted(keys, key=lambda key: -len(key[1])):
            if name not in self.lagrangian.lacking:
                along = math.prod(normal[axis] for axis in order)
                across.setdefault((name, len(order)), []).append(blocks[name, order] * along)
        parts: dict[Any, jax.Array] = {key: sum_of(own) for key, own in across.items()} | blocks
        self.columns = [key for key, part in parts.items() for _ in range(part.shape[1])]
        return rows(flat)[:-1], jnp.hstack(list(parts.values()))


def transversality(lagrangian: Lagrangian, wall: Wall, augmented: Problem) -> Transversality:
    """`augmented` has the adjoints among its fields."""
    found = Transversality(lagrangian, wall)
    trial = _Trial(found, augmented)
    problem, columns = lagrangian.problem, found.columns
    place = problem.domain.describe(trial.points[0])
    across = [k for k, (_, order) in enumerate(columns) if isinstance(order, int)]
    outputs = {
        k: problem.columns[columns[k][0]].flat[k - columns.index(columns[k])] for k in across
    }
    across.sort(key=lambda k: outputs[k] in lagrangian.controls)

    matrix = trial.respond()[1][0]
    for row, name in enumerate(each.name for each in wall.conditions for _ in range(each.size)):
        left, size = _eliminated(matrix[: row + 1], found.pivots)
        if not (firm := [k for k in across if (np.abs(left[k]) > ROUNDING * size[k]).all()]):
            raise ProblemError(
                f"{name} repeats another condition near {place}, or does not hold the same field "
                "or normal derivative all along. Give each wall its own conditions, once."
            )
        found.pivots.append(firm[0])
    is_open = trial.settle()
    for k in across:
        if is_open[k].any() and k not in found.pivots:
            found.chosen.append(k)
            is_open = trial.settle()
    for k in found.pivots + found.chosen:
        if outputs[k] in lagrangian.algebraic:
            name = columns[k][0]
            raise ProblemError(
                f"a term near {place} depends on the control {name}, whose values there cost "
                f"nothing inside. Add a cost on a derivative of {name}. Or, for a control on the "
                f"wall alone, leave out the coordinate across it with Field({name!r}, of=...)."
            )
    for k, (name, order) in enumerate(columns):
        is_summed = trial.normals[:, list(lagrangian.lacking.get(name, ()))].any(axis=1)
        if not isinstance(order, int) and (is_open[k] & ~is_summed).any():
            raise ProblemError(
                f"near {place} a condition or cost involves {name} in a way that has no adjoint "
                "here, such as by a derivative along the wall. Give the value, or the flux as the "
                "equation has it."
            )
    return found


def _eliminated(matrix: Any, pivots: list[int]) -> tuple[Any, Any]:
    """The last row, less the multiples of the others that clear the pivots; and its parts' size."""
    rows = list(matrix)
    sizes = [abs(row) for row in rows]
    for i, pivot in enumerate(pivots):
        for j in range(i + 1, len(rows)):
            factor = rows[j][pivot] / rows[i][pivot]
            rows[j], sizes[j] = rows[j] - factor * rows[i], sizes[j] + abs(factor) * sizes[i]
    return rows[-1], sizes[-1]


class _Trial:
    """Made-up jets at points of a wall. Arrays have the points on their last axis."""

    def __init__(self, found: Transversality, problem: Problem) -> None:
        self.found, wall, scope = found, found.wall, Scope(problem)
        outputs = [
            scope.add(lambda names, k=k: found._matrix(names, names[TAG])[k])  # type: ignore[misc]
            for k in (0, 1)
        ]
        expression, layout = scope.expression(*outputs), Layout.of(problem)
        chosen = np.linspace(0, len(wall.points) - 1, POINTS).astype(int)
        self.points, self.normals = wall.points[chosen], wall.normals[chosen]
        shape = (1, len(expression.orders), len(problem.outputs))
        self.jets = np.random.default_rng(0).uniform(0.3, 0.9, (POINTS, math.prod(shape)))
        # Conditions are linear in the adjoints, and mostly in derivatives, so those move first.
        is_adjoint = np.arange(shape[2]) >= len(found.lagrangian.problem.outputs)
        primal = [[1e-7 if order else 1e-14] for order in expression.orders]
        self._ease = np.where(is_adjoint, 1, primal).ravel()
        moved = {name: unknown.guess * 1.1 + 0.1 for name, unknown in problem.unknowns.items()}
        self._shared = layout, expression, problem.values | moved

    def respond(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """B and the matrix, each with its slopes by relative changes of the jet and the normal."""
        found = at_points(_respond, self._shared, self.points, self.normals, self.jets, size=POINTS)
        found = jax.tree.map(lambda own: np.moveaxis(own, 0, -1), found)
        if not all(np.isfinite(each).all() for each in found[0]):
            place = self.found.lagrangian.problem.domain.describe(self.points[0])
            raise ProblemError(
                f"its terms are not finite near {place} for trial values of the fields. Keep "
                "logarithms and roots defined, as with jnp.maximum."
            )
        return list(zip(*found, strict=True))

    @np.errstate(all="ignore")
    def settle(self) -> np.ndarray:
        """Move the jets onto the conditions so far. [column, point]: whether w + μ ∂B is left."""
        eliminated = functools.partial(_eliminated, pivots=self.found.pivots)
        for _ in range(STEPS):
            (given, by_given), (matrix, by_matrix) = self.respond()
            left, size = eliminated(matrix)
            by_left = eliminated(matrix[:, :, None] + 1e-30j * by_matrix)[0].imag * 1e30
            rows = np.vstack([given, left[self.found.chosen]]).T
            slopes = np.vstack([by_given, by_left[self.found.chosen]]).transpose(2, 0, 1)
            slopes = np.nan_to_num(slopes[..., : self.jets.shape[1]]) * self._ease
            norms = np.linalg.norm(slopes, axis=2, keepdims=True)
            norms[norms == 0] = np.inf
            steps = (np.linalg.pinv(slopes / norms) @ (rows[..., None] / norms))[
                ..., 0
            ] * self._ease
            if np.abs(steps).max(initial=0) < 1e-13:
                break
            self.jets = self.jets * np.where(np.abs(1 - steps) < 1e-12, 0, 1 - steps)
        return ~(np.abs(left) <= ROUNDING * (size + np.nansum(np.abs(by_left), axis=1)))


def _respond(
    layout: Layout,
    expression: Expression,
    parameters: dict[str, Any],
    point: jax.Array,
    normal: jax.Array,
    jet: jax.Array,
) -> tuple[list[jax.Array], list[jax.Array]]:
    def scaled(factors: jax.Array) -> list[jax.Array]:
        given = (jet * factors[: jet.size]).reshape(1, len(expression.orders), -1)
        return layout.apply(expression, point, normal * factors[jet.size :], parameters, given)

    ones = jnp.ones(jet.size + normal.size)
    return scaled(ones), jax.jacfwd(scaled)(ones)
