"""Equations as a conservation law, ∂ₜU + Σ ∂ₐFₐ = S, read from the derivatives as written.

A residual is Σ Cₖ ∂ₐOₖ − s. If no slope Cₖ depends on the fields, the flux along a is Σ Cₖ Oₖ, and
U is the flux along time. A slope that varies along its own axis adds to the source, by the product
rule. The functions here take one point, and the fields w there.
"""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from ..analysis.structure import Structure
from ..local.fluxes import Fluxes
from ..notation.expression import degree_of, real_vector
from ..problem.lowering import Group, Layout

Pointwise = Callable[[jax.Array, jax.Array], jax.Array]


def is_first_order(structure: Structure) -> bool:
    """Whether it is a history in space, whose equations have first derivatives and no others."""
    domain, system = structure.problem.domain, structure.system
    if not domain.space or domain.time is None or system.is_divided:
        return False
    orders = system.groups[0].expression.orders
    is_plain = max(map(degree_of, orders), default=0) == 1 and (domain.time,) in orders
    return is_plain and any((axis,) in orders for axis in domain.space)


@dataclasses.dataclass(frozen=True, eq=False)
class Law:
    structure: Structure

    @property
    def group(self) -> Group:
        return self.structure.system.groups[0]

    @property
    def time(self) -> int:
        """The axis."""
        return self.structure.problem.domain.time or 0

    @functools.cached_property
    def written(self) -> Fluxes:
        return Fluxes.of(self.group, 1)

    @functools.cached_property
    def fluxes(self) -> list[Pointwise]:
        """By axis, time included."""
        axes = range(len(self.structure.problem.inputs))
        return [jax.jit(functools.partial(self._flux, axis)) for axis in axes]

    @functools.cached_property
    def jacobians(self) -> list[Pointwise]:
        """Of those, by the fields."""
        return [jax.jit(jax.jacfwd(flux, 1)) for flux in self.fluxes]

    def source(self, point: jax.Array, w: jax.Array) -> jax.Array:
        found = -self._rows(point, w, [0 * own for own in self._operands(point, w)])
        for axis, unit in enumerate(np.eye(len(point))):
            moved = functools.partial(self._flux, axis, point, w)
            found += jax.jvp(moved, (point,), (unit,))[1]
        return found

    def slopes(self, point: jax.Array, w: jax.Array, jump: jax.Array) -> jax.Array:
        """[row, summand]: the Cₖ, where every derivative has the value `jump`."""
        rates = [jump + 0 * own for own in self._operands(point, w)]
        each = jax.jacfwd(functools.partial(self._rows, point, w))(rates)
        return jnp.hstack([own.reshape(len(own), -1) for own in each])

    def _flux(
        self, axis: int, point: jax.Array, w: jax.Array, place: jax.Array | None = None
    ) -> jax.Array:
        """With the slopes taken at `place`, if that is given."""
        operands, axes = self._operands(point, w), self.written.levels[0].axes
        along = [own * float(a == axis) for own, a in zip(operands, axes, strict=True)]
        rows = functools.partial(self._rows, point if place is None else place, w)
        return jax.jvp(rows, ([jnp.zeros_like(own) for own in operands],), (along,))[1]

    def _operands(self, point: jax.Array, w: jax.Array) -> list[jax.Array]:
        every = self._values(point, w, None)
        return [every[place] for place in self.written.levels[0].operands]

    def _rows(self, point: jax.Array, w: jax.Array, rates: list[jax.Array]) -> jax.Array:
        """With these values for the derivatives of the operands."""
        level = self.written.levels[0]
        every = self._values(point, w, rates)
        return real_vector(every[place] for place in level.roots)

    @functools.cached_property
    def _values(self) -> Callable[..., list[jax.Array]]:
        problem, expression = self.structure.problem, self.written.expression
        nodes = [expression.outputs[place] for place in self.written.levels[0].derivatives]

        def values(
            point: jax.Array, w: jax.Array, rates: list[jax.Array] | None
        ) -> list[jax.Array]:
            given = dict[int, jax.Array]()
            zeros = [jnp.zeros(expression.nodes[node].shape) for node in nodes]
            for node, zero, rate in zip(nodes, zeros, rates or zeros, strict=True):
                given[node] = given.get(node, zero) + rate
            jet = [[jnp.zeros_like(w) if order else w for order in expression.orders]]
            return Layout.of(problem).apply(expression, point, point, problem.values, jet, given)

        return jax.jit(values)
