"""The programs that give terms and their slopes at points, from the jets there."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import jax
import numpy as np

from ..core.chunks import in_chunks
from ..notation.expression import Expression, Order
from ..notation.interpreter import at_points
from ..problem.lowering import Layout
from .fluxes import Fluxes, Summands, Traces, picked

CHUNK = {1: 256, 2: 1024, 3: 2048, 4: 2048}  # by the dimension
LONG = 2**15  # points, as of a long table, that are worth a program for larger chunks


@dataclasses.dataclass(frozen=True)
class Pointwise:
    """A jet is [point, order, output], with all of the problem's outputs."""

    layout: Layout
    parameters: Mapping[str, Any]
    is_busy: bool = False  # so that compiling them pays

    def rows(
        self,
        expression: Expression,
        orders: tuple[Order, ...],
        points: np.ndarray,
        tags: np.ndarray,
        jets: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The residuals [point, row], and their slopes [point, row, output, order]."""
        return self._run(
            _program(_rows, self.is_busy, self.layout, orders), expression, points, tags, jets
        )

    def traces(
        self,
        fluxes: Fluxes,
        orders: tuple[Order, ...],
        outputs: np.ndarray,
        points: np.ndarray,
        normals: np.ndarray,
        jets: np.ndarray,
    ) -> Traces:
        program = _program(
            Fluxes.traces, self.is_busy, self.layout, orders, tuple(outputs.tolist())
        )
        return self._run(program, fluxes, points, normals, jets)

    def summands(
        self, fluxes: Fluxes, orders: tuple[Order, ...], points: np.ndarray, jets: np.ndarray
    ) -> Summands:
        program = _program(Fluxes.summands, self.is_busy, self.layout, orders)
        return self._run(program, fluxes, points, points, jets)

    def _run(self, program: Callable[..., Any], terms: object, *batches: np.ndarray) -> Any:
        count, dimension = batches[0].shape
        size = CHUNK[dimension] if count < LONG else LONG // 4
        if not self.is_busy:
            return at_points(program, (terms, self.parameters), *batches, size=size)
        return in_chunks(functools.partial(program, terms, self.parameters), *batches, size=size)


def _rows(
    expression: Expression,
    layout: Layout,
    orders: tuple[Order, ...],
    parameters: Mapping[str, Any],
    point: jax.Array,
    tag: jax.Array,
    jet: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    def twice(jet: jax.Array) -> tuple[jax.Array, jax.Array]:
        rows = layout.rows(expression, point, tag, parameters, picked(jet, orders, expression))
        return rows, rows

    slopes, rows = jax.jacfwd(twice, has_aux=True)(jet)
    return rows, slopes.swapaxes(1, 2)


@functools.lru_cache(256)
def _program(
    function: Callable[..., Any], is_busy: bool, *settings: Hashable
) -> Callable[..., Any]:
    """The terms are an argument, so that their numbers are no part of the program."""

    def at(terms: Expression | Fluxes, *given: object) -> Any:
        return function(terms, *settings, *given)

    return jax.jit(jax.vmap(at, (None, None, 0, 0, 0))) if is_busy else at
