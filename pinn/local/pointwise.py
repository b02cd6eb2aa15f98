"""The compiled programs that give terms and their slopes at points, from the jets there."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from ..core.chunks import in_chunks
from ..core.quick_compile import quick_jit
from ..notation.expression import Expression, Order
from ..problem.lowering import Layout
from .fluxes import Fluxes, Summands, Traces, picked

CHUNK = {1: 256, 2: 1024, 3: 2048, 4: 2048}  # by the dimension


@dataclasses.dataclass(frozen=True)
class Pointwise:
    """A jet is [point, order, output], with all of the problem's outputs."""

    layout: Layout
    parameters: Mapping[str, Any]

    def rows(
        self,
        expression: Expression,
        orders: tuple[Order, ...],
        points: np.ndarray,
        tags: np.ndarray,
        jets: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The residuals [point, row], and their slopes [point, row, output, order]."""
        return self._run(_rows(self.layout, expression, orders), points, tags, jets)

    def traces(
        self,
        fluxes: Fluxes,
        orders: tuple[Order, ...],
        outputs: np.ndarray,
        points: np.ndarray,
        normals: np.ndarray,
        jets: np.ndarray,
    ) -> Traces:
        program = _traces(self.layout, fluxes, orders, tuple(outputs.tolist()))
        return self._run(program, points, normals, jets)

    def summands(
        self, fluxes: Fluxes, orders: tuple[Order, ...], points: np.ndarray, jets: np.ndarray
    ) -> Summands:
        return self._run(_summands(self.layout, fluxes, orders), points, points, jets)

    def _run(self, program: Callable[..., Any], *batches: np.ndarray) -> Any:
        size = CHUNK[batches[0].shape[1]]
        return in_chunks(functools.partial(program, self.parameters), *batches, size=size)


@functools.lru_cache(256)
def _rows(layout: Layout, expression: Expression, orders: tuple[Order, ...]) -> Callable[..., Any]:
    def at(parameters: Any, point: jax.Array, tag: jax.Array, jet: jax.Array) -> Any:
        def twice(jet: jax.Array) -> tuple[jax.Array, jax.Array]:
            rows = layout.rows(expression, point, tag, parameters, picked(jet, orders, expression))
            return rows, rows

        slopes, rows = jax.jacfwd(twice, has_aux=True)(jet)
        return rows, slopes.swapaxes(1, 2)

    return _compiled(at)


@functools.lru_cache(256)
def _traces(
    layout: Layout, fluxes: Fluxes, orders: tuple[Order, ...], outputs: tuple[int, ...]
) -> Callable[..., Any]:
    return _compiled(functools.partial(fluxes.traces, layout, orders, outputs))


@functools.lru_cache(256)
def _summands(layout: Layout, fluxes: Fluxes, orders: tuple[Order, ...]) -> Callable[..., Any]:
    return _compiled(functools.partial(fluxes.summands, layout, orders))


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return quick_jit(jax.vmap(function, (None, 0, 0, 0)))
