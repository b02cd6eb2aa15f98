"""Applying a lowered expression to a jet."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...core.arrays import Array
from ...notation.expression import Expression, Order
from ..problem import Problem


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Layout:
    """Where each field lies among the outputs. A jet is indexed [site][order][output]."""

    fields: tuple[tuple[str, int, tuple[int, ...]], ...]  # name, first output, shape

    @classmethod
    def of(cls, problem: Problem) -> "Layout":
        return cls(tuple((n, int(c.flat[0]), c.shape) for n, c in problem.columns.items()))

    def apply(
        self,
        expression: Expression,
        point: Array,
        tag: Array,
        parameters: Mapping[str, Any],
        jet: Any,
        given: Mapping[int, Array] | None = None,
    ) -> list[jax.Array]:
        places = {name: (first, shape) for name, first, shape in self.fields}

        def read(site: int | slice, field: str, order: Order) -> jax.Array:
            first, shape = places[field]
            if isinstance(site, slice):
                batch = jnp.asarray(jet)[site, expression.orders.index(order)]
                return batch[:, first : first + int(np.prod(shape))]
            outputs = jet[site][expression.orders.index(order)]
            return outputs[first : first + int(np.prod(shape))].reshape(shape)

        return expression(point, tag, parameters, read, given)

    def rows(
        self,
        expression: Expression,
        point: Array,
        tag: Array,
        parameters: Mapping[str, Any],
        jet: Any,
    ) -> jax.Array:
        return jnp.concatenate(self.apply(expression, point, tag, parameters, jet))
