"""Finding where a function jumps, by closing in on the place along lines."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from ...geometry import Domain
from ...geometry.regions import low_discrepancy
from ...notation.elementary import REWRITINGS
from ...notation.expression import Expression
from ...notation.formula import OPERATIONS
from ...notation.graph import LINEAR
from ...notation.jaxprs import Operation, Program

# Comparisons and all else that makes whole numbers of real ones are known by their types.
STEPS = {"sign", "floor", "ceil", "round", "rem", "atan2"}
KINKS = STEPS | {
    *("abs", "max", "min", "clamp", "reduce_max", "reduce_min", "cummax", "cummin", "sort"),
}
# Any other operation is suspected, since a later JAX may add one that jumps.
_SMOOTH = (
    "select_n pad tile dynamic_update_slice scatter scatter-add scatter_add cumsum cumprod "
    "cumlogsumexp conv_general_dilated fft lu cholesky triangular_solve tridiagonal_solve "
    "stop_gradient optimization_barrier device_put erf_inv lgamma digamma polygamma zeta igamma "
    "igammac bessel_i0e bessel_i1e"
)
KNOWN = {*KINKS, *LINEAR, *OPERATIONS, *REWRITINGS, *_SMOOTH.split()}
SAMPLES = 128  # along a line at first
PARTS = 16  # then across each suspect cell, so that the function always sees as many points
MARGIN = 1e-4  # of a line, left out at each end: a jump on the boundary is not crossed

Measure = Callable[[np.ndarray, np.ndarray], np.ndarray]  # points, their lines → [point, column]
Dtypes = Sequence[np.dtype | None]


class Jump(NamedTuple):
    point: np.ndarray
    column: int  # the one that jumps most
    change: np.ndarray  # of every column


def can_jump(program: Program, names: Collection[str]) -> bool:
    return any(
        _breaks(operation, [v.dtype for v in inputs], [v.dtype for v in outputs], names)
        for operation, inputs, outputs in program.steps
    )


def nodes_can_jump(expression: Expression, names: Collection[str]) -> bool:
    nodes = expression.nodes
    return any(
        _breaks(node.source, [nodes[i].dtype for i in node.inputs], [node.dtype], names)
        for node in nodes
        if isinstance(node.source, Operation)
    )


def _breaks(operation: Operation, inputs: Dtypes, outputs: Dtypes, names: Collection[str]) -> bool:
    def real(dtype: np.dtype | None) -> bool:
        return dtype is not None and jnp.issubdtype(dtype, jnp.inexact)

    return any(map(real, inputs)) and (
        operation.name in names
        or not (operation.name in KNOWN or operation.bodies)
        or not all(map(real, outputs))
        or any(can_jump(body, names) for body in operation.bodies)
    )


def lines(domain: Domain, axes: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The starts and ends of lines across the domain, one along each of the axes listed."""
    unit = low_discrepancy(len(axes), len(domain.axes))
    along = np.eye(len(domain.axes), dtype=bool)[list(axes)]
    inset = MARGIN * (1 + unit)  # uneven, so that no sample falls on a round number
    starts, ends = np.where(along, inset, unit), np.where(along, 1 - MARGIN, unit)
    length = domain.upper - domain.lower
    return domain.lower + starts * length, domain.lower + ends * length


def magnitudes(function: Measure, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """[point, column], at even steps along the lines; zero where not finite."""
    points = np.linspace(starts, ends, SAMPLES, axis=1).reshape(-1, starts.shape[1])
    values = function(points, np.repeat(np.arange(len(starts)), SAMPLES))
    return np.where(np.isfinite(values), np.abs(values), 0)


def find_jumps(
    function: Measure,
    starts: np.ndarray,
    ends: np.ndarray,
    threshold: float | np.ndarray,
    dtype: str = "float64",
) -> list[Jump]:
    """Jumps of more than `threshold`, by column, the largest first.

    A steep slope is no jump: its change spreads over the parts of a cell that is small enough.
    """

    def changes(line: np.ndarray, places: np.ndarray) -> np.ndarray:
        points = starts[line, None] + places[..., None] * (ends - starts)[line, None]
        values = function(points.reshape(places.size, -1), np.repeat(line, places.shape[1]))
        values = np.where(np.isfinite(values), values, np.nan).reshape(*places.shape, -1)
        return np.nan_to_num(np.diff(values, axis=1))

    places = np.tile(np.linspace(0, 1, SAMPLES), (len(starts), 1))
    change = changes(np.arange(len(starts)), places)
    beside = np.pad(change, ((0, 0), (1, 1), (0, 0)), mode="reflect")
    score = (np.abs(change - (beside[:, 2:] + beside[:, :-2]) / 2) / threshold).max(axis=2)
    cell = np.argsort(-score, axis=1)[:, : SAMPLES // PARTS].ravel()
    line = np.repeat(np.arange(len(starts)), SAMPLES // PARTS)
    low, width, each = places[line, cell], 1 / (SAMPLES - 1), np.arange(len(line))

    moving = starts != ends
    reach = np.maximum(np.abs(starts), np.abs(ends))[moving] / np.abs(ends - starts)[moving]
    finest = 8 * np.finfo(dtype).eps * reach.max()
    history = []  # the change over the chosen part, in each round
    while True:
        width /= PARTS - 1
        change = changes(line, low[:, None] + width * np.arange(PARTS))
        if not (np.abs(change) > threshold).any():
            return []
        score = (np.abs(change - np.median(change, axis=1, keepdims=True)) / threshold).max(axis=2)
        part = score.argmax(axis=1)
        history.append(np.abs(change[each, part]))
        low = low + width * part
        if width / (PARTS - 1) < finest:
            break

    # A jump stands alone, unlike a pole, and does not shrink with its cell, unlike rounding.
    earlier = (history[-3:][0] / threshold).max(axis=1)
    second, first = np.sort(score, axis=1)[:, -2:].T
    points = starts[line] + low[:, None] * (ends - starts)[line]
    change = history[-1]
    return [
        Jump(points[i], int((change[i] / threshold).argmax()), change[i])
        for i in np.argsort(-first)
        if first[i] > max(1, 10 * second[i], earlier[i] / 2)
    ]
