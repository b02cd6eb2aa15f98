"""The natural conditions of an energy, on one wall.

Integration by parts leaves A · δu + B · δ∇u there. Along the wall B is integrated by parts once
more, which gives Kirchhoff's shear force. That leaves a *force* for the value of each output, and
one for its normal slope if the energy has second derivatives. Each condition that is given takes
the place of one force, and the others must vanish.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from ...core.errors import ProblemError
from ...notation.expression import LAPLACIAN, Expression, degree_of
from ...notation.interpreter import at_points
from ...problem.lowering import Layout
from ...problem.lowering.scope import Names
from ...problem.problem import Problem
from .variation import Flux, Integrand, Jet, normal_of, partial, sum_of, values_of
from .walls import Wall

POINTS, ROUNDING = 32, 1e-10
SLIGHT = 1e-6  # the size of the made-up jets, at which a material law is still defined

Fluxes = Callable[[Names], tuple[Integrand, list[Flux]]]
Slot = tuple[int, int]  # an output, and the normal derivative that a force works on


@dataclasses.dataclass(frozen=True, eq=False)
class Natural:
    problem: Problem
    wall: Wall
    fluxes: Fluxes
    orders: np.ndarray  # by output: of the energy, in space
    free: list[Slot]  # that no condition touches
    tied: list[int]  # outputs whose values the `ties` hold only in part, as on a slanted roller
    ties: list[tuple[Integrand, int]]  # conditions, and their rows

    @classmethod
    def of(
        cls, problem: Problem, wall: Wall, by_field: Mapping[str, int], fluxes: Fluxes
    ) -> "Natural":
        orders = np.array([by_field.get(f.name, 0) for f in problem.fields for _ in range(f.size)])
        for each in wall.costs:
            for name, order in each.reads([each.root]):
                if name in by_field and order and len(order) >= by_field[name]:
                    raise ProblemError(
                        f"{each.name} has as high a derivative of {name} as the energy inside has, "
                        "or a higher. State that wall's condition with Boundary(where, fn)."
                    )
        touched = {
            (each, row): own
            for each in wall.conditions
            for row, own in enumerate(_touched(each, wall, orders))
            if own
        }
        slots = {
            key: {(i, min(k, 2 * orders[i] - 1 - k)) for i, k in own}
            for key, own in touched.items()
        }
        taken = set[Slot]().union(*slots.values())
        free = [
            (i, k) for i, order in enumerate(orders) for k in range(order) if (i, k) not in taken
        ]
        if len(taken) <= len(slots):
            return cls(problem, wall, fluxes, orders, free, [], [])
        ties = [key for key, own in touched.items() if not any(k for _, k in own)]
        tied = set[Slot]().union(*(slots[key] for key in ties))
        if len(taken - tied) != len(slots) - len(ties) or any(
            slots[key] & tied for key in slots if key not in ties
        ):
            name = next(each.name for each, row in slots if (each, row) not in ties)
            raise ProblemError(
                f"{name} mixes the derivatives of several fields, and does not give them all, so "
                "what it leaves free is not known. Give a load as its work, with Energy(fn, where)."
            )
        return cls(problem, wall, fluxes, orders, free, sorted(i for i, _ in tied), ties)

    @staticmethod
    def require_straight(sides: Sequence["Natural"]) -> None:
        """A free edge of a plate has a force from its curvature, and one at each corner."""
        is_plate = [[i for i, k in own.free if not k and own.orders[i] > 1] for own in sides]
        loose = [own for own, outputs in zip(sides, is_plate, strict=True) if outputs]
        for domain in (own.problem.domain for own in loose):
            if domain.radius is not None and len(domain.space) > 1:
                raise ProblemError(
                    "with second derivatives in a body of revolution, every wall needs the field's "
                    "value. For a round plate, take the radius as the only coordinate."
                )
        free = [own.wall.normals for own in loose if any(k for _, k in own.free)]
        guided = [own.wall.normals for own in loose if (np.abs(own.wall.normals) % 1).any()]
        for normals in guided + ([np.vstack(free)] if free else []):
            if (np.abs(normals @ normals[0]) < 1 - ROUNDING).any():
                raise ProblemError(
                    "with second derivatives, the edges that have no condition must be straight "
                    "and parallel. Support the others, or write their conditions with Boundary."
                )

    @property
    def count(self) -> int:
        return len(self.free) + len(self.tied) - len(self.ties)

    def rows(self, /, **names: jax.Array) -> list[jax.Array]:
        domain, values = self.problem.domain, values_of(self.problem, names)
        normal = normal_of(self.problem, names)
        inside, fluxes = self.fluxes(names)
        fluxes = [flux for flux in fluxes if flux.axis in domain.space]
        operands = [flux.operand for flux in fluxes]
        keys = set(values) | inside.reads(operands)
        keys = keys.union(*(each.reads([each.root]) for each in self.wall.costs))
        jet = {(name, order): partial(values[name, ()], order) for name, order in sorted(keys)}

        def work(jet: Jet) -> jax.Array:
            pairs = zip(fluxes, inside.at(operands, names, jet), strict=True)
            parts = [normal[flux.axis] * (flux.factor * own).real.sum() for flux, own in pairs]
            parts += [each.at([each.root], names, jet, normal)[0][0] for each in self.wall.costs]
            return sum_of(parts)

        slopes = jax.grad(work)(jet)

        def force(output: int, k: int) -> jax.Array:
            name, entry = self._entry(output)
            moments = {
                axis: jnp.ravel(slopes[name, (axis,)])[entry]
                for axis in domain.space
                if (name, (axis,)) in slopes
            }
            if k:
                return sum_of([normal[axis] * moment for axis, moment in moments.items()])
            twists = [
                (normal[a] * normal[b] - (a == b)) * partial(moment, (b,))
                for a, moment in moments.items()
                for b in domain.space * (len(domain.space) > 1)
            ]
            return sum_of([jnp.ravel(slopes[name, ()])[entry], *twists])

        found = [force(*slot) for slot in self.free]
        if self.tied:
            forces = jnp.stack([force(output, 0) for output in self.tied])
            found.append(_across(self._directions(names, normal), forces))
        return found

    def _directions(self, names: Names, normal: jax.Array) -> list[jax.Array]:
        """Of each tie, its slopes by the tied values."""
        values, found = values_of(self.problem, names), []
        for each, row in self.ties:
            jet = {(n, o): partial(values[n, ()], o) for n, o in each.reads([each.root])} | values
            slopes = jax.jacfwd(functools.partial(each.at, [each.root], names, normal=normal))(jet)[
                0
            ]
            entries = map(self._entry, self.tied)
            found.append(jnp.stack([jnp.ravel(slopes[name, ()][row])[i] for name, i in entries]))
        return found

    def _entry(self, output: int) -> tuple[str, int]:
        columns = self.problem.columns.items()
        return next((name, output - int(own.min())) for name, own in columns if output in own)


def _across(directions: list[jax.Array], vector: jax.Array) -> jax.Array:
    """Its components across some directions, by Householder's reflections."""
    while directions:
        first, *rest = directions
        length = jnp.where(first[0] < 0, -1, 1) * jnp.sqrt(first @ first)
        mirror = first + length * np.eye(len(first))[0]
        *directions, vector = (
            (own - 2 * mirror * (mirror @ own) / (mirror @ mirror))[1:] for own in (*rest, vector)
        )
    return vector


def _touched(condition: Integrand, wall: Wall, orders: np.ndarray) -> list[set[Slot]]:
    """For each row, its highest normal derivatives of the outputs that have forces."""
    problem, expression = condition.problem, condition.expression
    if not expression.is_local:
        raise ProblemError(
            f"{condition.name} reads the fields at other points, which has no force."
        )
    chosen = np.linspace(0, len(wall.points) - 1, POINTS).astype(int)
    points, normals = wall.points[chosen], wall.normals[chosen]
    shape = POINTS, 1, len(expression.orders), len(problem.outputs)
    jets = SLIGHT * np.random.default_rng(0).uniform(0.3, 0.9, shape)
    shared = Layout.of(problem), expression, problem.values
    slopes = at_points(_slopes, shared, points, normals, jets, size=POINTS)
    slopes = np.nan_to_num(slopes[:, :, 0])  # [point, row, order, output]
    across = np.zeros((POINTS, len(expression.orders), 5))
    for j, order in enumerate(expression.orders):
        along = 1 if order == LAPLACIAN else math.prod(normals[:, axis] for axis in order)
        across[:, j, min(degree_of(order), 4)] = along
    sums, sizes = (np.einsum("prjo,pjk->prko", f(slopes), f(across)) for f in (np.array, np.abs))
    found = []
    for row, enters in enumerate((np.abs(sums) > ROUNDING * sizes).any(axis=0)):
        top = int(np.flatnonzero(enters.any(axis=1)).max(initial=-1))
        outputs = np.flatnonzero(enters[top] & (orders > 0)).tolist()
        if top < 0 and slopes[:, row].any() or any(top >= 2 * orders[i] for i in outputs):
            raise ProblemError(
                f"{condition.name} has too high a derivative, or only one along the wall. Give "
                "the value or the normal slope, or a load as its work with Energy(fn, where)."
            )
        found.append({(output, top) for output in outputs})
    return found


@functools.partial(jax.jacfwd, argnums=5)
def _slopes(
    layout: Layout,
    expression: Expression,
    parameters: Mapping[str, jax.Array],
    point: jax.Array,
    normal: jax.Array,
    jet: jax.Array,
) -> jax.Array:
    return layout.rows(expression, point, normal, parameters, jet)
