"""The states that meet the initial and the boundary conditions."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from ..analysis.structure import Structure
from ..core.arrays import Array
from ..notation.expression import Expression
from ..problem.lowering import Group, Layout
from ..problem.terms import Prescribed
from .algebra import eliminated
from .entrywise import Entrywise
from .waves import State, stored

RIDGE = 1e-14
ITERATIONS = {True: 2, False: 20}  # of Newton's method, by whether the values are given outright


@dataclasses.dataclass(frozen=True, eq=False)
class Conditions:
    """The terms of some groups. Those with derivatives are left out."""

    structure: Structure
    groups: Sequence[Group]

    @functools.cached_property
    def terms(self) -> list[tuple[int, str, Expression]]:
        """The number of each one's group, its name and its expression."""
        every = ((g, *own) for g, group in enumerate(self.groups) for own in group.terms.items())
        return [term for term in every if term[2].orders == ((),)]

    def met(
        self, point: State, normal: State, holds: State, w: State
    ) -> tuple[State, Array | float]:
        """The nearest state that meets the groups that hold, and how many values they fix."""
        if not self.terms:
            return w, 0.0

        def improved(_: int, state: State) -> State:
            return stored(self._newton(point, normal, holds, state[:-1]))

        terms = (self.structure.problem.terms[name] for _, name, _ in self.terms)
        count = ITERATIONS[all(isinstance(term, Prescribed) for term in terms)]
        first = improved(0, [*w, w[0]])
        *found, fixed = jax.lax.fori_loop(1, count, improved, first, unroll=count == 2)
        return found, fixed

    def misfit(self, point: jax.Array, w: jax.Array) -> jax.Array:
        """Of the worst row, as a change of the fields over their scales."""
        return jnp.abs(self._scaled(point, point, jnp.ones(len(self.groups)), w)[0]).max()

    @functools.cached_property
    def _newton(self) -> Entrywise:
        def step(point: jax.Array, normal: jax.Array, holds: jax.Array, w: jax.Array) -> jax.Array:
            rows, slopes = self._scaled(point, normal, holds, w)
            inverse = eliminated(slopes @ slopes.T + RIDGE * np.eye(len(rows)), slopes).T
            change = self.structure.scales.scale * (inverse @ rows)
            return jnp.append(w - change, (inverse * slopes.T).sum())

        problem = self.structure.problem
        return Entrywise(step, *[len(problem.inputs)] * 2, len(self.groups), len(problem.outputs))

    def _scaled(
        self, point: jax.Array, normal: jax.Array, holds: jax.Array, w: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The rows, and their slopes by the fields over their scales, which have length one."""
        problem = self.structure.problem

        def twice(w: jax.Array) -> tuple[jax.Array, jax.Array]:
            given = point, normal, problem.values, [[w]]
            each = (
                jnp.where(holds[g] > 0, Layout.of(problem).rows(term, *given), 0)
                for g, _, term in self.terms
            )
            return (rows := jnp.concatenate(list(each))), rows

        slopes, rows = jax.jacfwd(twice, has_aux=True)(w)
        slopes *= self.structure.scales.scale
        sizes = jnp.sqrt((slopes * slopes).sum(axis=1) + 1e-300)
        return rows / sizes, slopes / sizes[:, None]
