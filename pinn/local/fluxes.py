"""The fluxes of an equation, read from the derivatives as the user wrote them.

A residual depends on its outermost derivatives ∂ₐOₖ with slopes Cₖ, so Σ Cₖ Oₖ is its flux along
a. In an equation of the fourth order that flux has one of its own, the moment, found in the same
way. Everything here is at one point, by automatic differentiation, and is run under `vmap`.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..core.errors import ProblemError
from ..notation.expression import LAPLACIAN, Expression, Order, Read, real_vector
from ..problem.lowering import Group, Layout


class Level(NamedTuple):
    """Each entry is a place among the expression's outputs."""

    roots: tuple[int, ...]  # the residuals, or the operands of the level before
    derivatives: tuple[int, ...]  # of each operand; several may share one
    operands: tuple[int, ...]
    axes: tuple[int, ...]
    are_radial: tuple[bool, ...]  # whether the derivative is ∂(r O)/∂r / r, as in a divergence


class Traces(NamedTuple):
    """On one side of a face, by level. Rows are those of the equations."""

    slopes: list[Any]  # [row, operand], along the normal
    operands: list[Any]  # [operand]
    by_jet: list[Any]  # [operand, output, order]
    duals: list[Any]  # [output, row, order]: the test that a jump of this normal derivative takes


class Summands(NamedTuple):
    """The rows are Σ slope × derivative, and what has no derivative."""

    rows: Any
    slopes: Any  # [row, summand]
    operands: Any
    derivatives: Any  # one that is a sum, as a divergence is, is shared out evenly


@functools.partial(
    jax.tree_util.register_dataclass, data_fields=["expression"], meta_fields=["levels"]
)
@dataclasses.dataclass(frozen=True)
class Fluxes:
    expression: Expression
    levels: tuple[Level, ...]  # half as many as the order of the equations

    @classmethod
    def of(cls, group: Group, count: int) -> "Fluxes":
        nodes, levels, roots = list(group.outputs), [], group.outputs

        def places(chosen: Any) -> tuple[int, ...]:
            nodes.extend(i for i in dict.fromkeys(chosen) if i not in nodes)
            return tuple(map(nodes.index, chosen))

        for _ in range(count):
            found = group.graph.outermost(roots)
            listed = [(node, *each) for node, own in found.items() for each in own]
            if not listed:
                raise ProblemError("an equation has no derivative as written")
            derivatives, operands, axes = zip(*listed, strict=True)
            radial = tuple(node in group.graph.radial for node in derivatives)
            levels.append(Level(places(roots), places(derivatives), places(operands), axes, radial))
            roots = operands
        return cls(Expression.of(group.graph.nodes, nodes), tuple(levels))

    @property
    def operands(self) -> list[Expression]:
        """Those whose continuity the weak rows ask for."""
        nodes, outputs = self.expression.nodes, self.expression.outputs
        return [Expression.of(nodes, [outputs[i]]) for level in self.levels for i in level.operands]

    @property
    def axes(self) -> np.ndarray:
        """Of each summand."""
        return np.repeat(self.levels[0].axes, self._sizes(self.levels[0]))

    @property
    def are_radial(self) -> np.ndarray:
        return np.repeat(self.levels[0].are_radial, self._sizes(self.levels[0]))

    @property
    def fields(self) -> np.ndarray:
        """[summand, field]: whether it reads that one, among those that any does."""
        level = self.levels[0]
        reads = [
            {node.source.field for node in operand.nodes if isinstance(node.source, Read)}
            for operand in self.operands[: len(level.operands)]
        ]
        every = sorted(set().union(*reads))
        return np.repeat([np.isin(every, list(own)) for own in reads], self._sizes(level), axis=0)

    def summands(
        self,
        layout: Layout,
        orders: tuple[Order, ...],
        parameters: Mapping[str, Any],
        point: jax.Array,
        tag: jax.Array,
        jet: jax.Array,
    ) -> Summands:
        level, own = self.levels[0], picked(jet, orders, self.expression)
        values = functools.partial(layout.apply, self.expression, point, tag, parameters, own)
        every, sizes = values(), self._sizes(level)
        moved = functools.partial(self._roots, level, every, values)
        shares = np.repeat(list(map(level.derivatives.count, level.derivatives)), sizes)
        return Summands(
            _flat(every, level.roots),
            jax.jacfwd(moved)(jnp.zeros(sum(sizes))),
            _flat(every, level.operands),
            _flat(every, level.derivatives) / shares,
        )

    def _sizes(self, level: Level) -> list[int]:
        """Of its operands, in real numbers."""
        nodes = (self.expression.nodes[self.expression.outputs[i]] for i in level.operands)
        return [node.real_size for node in nodes]

    def traces(
        self,
        layout: Layout,
        orders: tuple[Order, ...],
        outputs: tuple[int, ...],
        parameters: Mapping[str, Any],
        point: jax.Array,
        normal: jax.Array,
        jet: jax.Array,
    ) -> Traces:
        expression, dimension = self.expression, len(point)

        def values(jet: jax.Array, given: Any = None) -> list[jax.Array]:
            own = picked(jet, orders, expression)
            return layout.apply(expression, point, normal, parameters, own, given)

        def operands(jet: jax.Array) -> list[jax.Array]:
            every = values(jet)
            return [_flat(every, level.operands) for level in self.levels]

        every, slopes = values(jet), []
        carried = jnp.eye(len(outputs))
        for level in self.levels:
            sizes = self._sizes(level)
            along = np.eye(dimension)[:, np.repeat(level.axes, sizes)]
            moved = functools.partial(self._roots, level, every, functools.partial(values, jet))
            own = carried @ jax.jacfwd(moved)(jnp.zeros(sum(sizes)))
            carried = own[..., None, :] * along  # [row, axis of each level, operand]
            slopes.append(_along(jnp.moveaxis(carried, -1, 1), normal, carried.ndim - 2))
        by_jet = [each[..., outputs].swapaxes(1, 2) for each in jax.jacfwd(operands)(jet)]

        count = len(self.levels)
        spread = (_tensors(orders, dimension, count).T / list(map(multiplicity, orders))).T
        top = jnp.tensordot(by_jet[-1], spread, 1)  # [operand, output, axis, ...]
        principal = jnp.moveaxis(jnp.tensordot(carried, top, 1), 1 + count, 0)
        plain = tuple(order if order != LAPLACIAN else () for order in orders)
        duals = [
            jnp.tensordot(
                _along(principal, normal, k + 1),
                np.moveaxis(_tensors(plain, dimension, 2 * count - 1 - k), 0, -1),
                2 * count - 1 - k,
            )
            for k in range(count)
        ]
        return Traces(slopes, operands(jet), by_jet, duals)

    def _roots(
        self,
        level: Level,
        every: list[jax.Array],
        values: Callable[..., list[jax.Array]],
        changes: jax.Array,
    ) -> jax.Array:
        """With the derivative of each operand changed by its share of `changes`."""
        given, start = dict[int, jax.Array](), 0
        for place in level.derivatives:
            node, value = self.expression.outputs[place], every[place]
            for unit in (1, 1j)[: 1 + jnp.iscomplexobj(value)]:
                change = unit * changes[start : (start := start + value.size)].reshape(value.shape)
                given[node] = given.get(node, value) + change
        return _flat(values(given), level.roots)


def picked(jet: jax.Array, orders: tuple[Order, ...], expression: Expression) -> list[list[Any]]:
    """The jet that an expression takes, from one [order, output]. What that lacks is zero."""
    return [[jet[orders.index(o)] if o in orders else 0 * jet[0] for o in expression.orders]]


def _flat(values: list[jax.Array], places: tuple[int, ...]) -> jax.Array:
    return real_vector(values[i] for i in places)


def _along(tensor: jax.Array, normal: jax.Array, count: int) -> jax.Array:
    """With its last `count` axes taken along the normal."""
    for _ in range(count):
        tensor = (tensor * normal).sum(axis=-1)
    return tensor


def _tensors(orders: tuple[Order, ...], dimension: int, degree: int) -> np.ndarray:
    """[order, axis, ...]: which of the derivatives of one degree each order is, or sums."""
    found = np.zeros((len(orders), *[dimension] * degree))
    for k, order in enumerate(orders):
        if order == LAPLACIAN:
            found[k] = np.eye(dimension) if degree == 2 else 0
        elif len(order) == degree:
            for axes in set(itertools.permutations(order)):
                found[k, *axes] = 1
    return found


def multiplicity(order: Order) -> int:
    """The ways in which its axes can be ordered."""
    return math.factorial(len(order)) // math.prod(
        math.factorial(order.count(a)) for a in set(order)
    )
