"""The values of local networks, in NumPy.

A `Mosaic` has the shapes of its own tree, so each would compile a program of its own.
"""

import dataclasses
import functools
import math

import jax
import numpy as np
from numpy.polynomial import legendre

from ..core.chunks import in_chunks
from ..core.precision import precision
from ..notation.expression import Order
from ..notation.switches import levels_of
from .local import REACH, Mosaic, mosaics, nudges
from .model import Model

CHUNK = 512  # points, whose features fit in a CPU's cache
WIDE = 16  # outputs, past which a product for each cell is quicker


@precision("float64")
def mosaic_outputs(model: Model, points: np.ndarray, order: Order = ()) -> np.ndarray:
    """From [n, input] to [n, output], as the model itself gives them; or a derivative of those."""
    pairs = list(zip(model.branches, jax.device_get(mosaics(model)), strict=True))

    def joined(order: Order) -> np.ndarray:
        return np.hstack(
            [_values(m, points[:, b.plain_axes].astype(float), order) for b, m in pairs]
        )

    values = joined(())
    kept = values.clip(*np.hstack([branch.limits for branch in model.branches]))
    return (joined(order) * (kept == values) if order else kept)[:, model.columns]


def frames_at(mosaic: Mosaic, points: np.ndarray) -> np.ndarray:
    """[point, end, axis]: that of a cell which holds each point, or else is near it."""
    mosaic, steps = jax.device_get(mosaic), nudges(points.shape[1])
    sides = np.zeros((len(points), mosaic.sides.shape[1]), bool)
    cells, _ = in_chunks(lambda p, s: _located(mosaic, p, s, steps), points, sides, size=CHUNK)
    return np.asarray(mosaic.frames[cells])


@precision("float64")
def combinations(model: Model, vectors: np.ndarray, points: np.ndarray) -> np.ndarray:
    """[vector, n, output], for the model with each of these flat vectors as its weights."""
    parts, start = [], 0
    for branch, own in zip(model.branches, jax.device_get(mosaics(model)), strict=True):
        weights = vectors[:, start : (start := start + own.weights.size)]
        weights = np.moveaxis(weights.reshape(-1, *own.weights.shape), 0, 2)
        wide = dataclasses.replace(own, weights=weights.reshape(*weights.shape[:2], -1))
        found = _values(wide, points[:, branch.plain_axes].astype(float), ())
        parts.append(found.reshape(len(points), *weights.shape[2:]))
    return np.concatenate(parts, axis=2)[..., model.columns].swapaxes(0, 1)


@np.errstate(invalid="ignore")
def _values(mosaic: Mosaic, points: np.ndarray, order: Order) -> np.ndarray:
    (start, end), periodic = np.asarray(mosaic.bounds), list(mosaic.periodic)
    points[:, periodic] -= (np.floor((points - start) / (end - start)) * (end - start))[:, periodic]
    sides = levels_of(mosaic.switches, {})[0](points) > 0 if mosaic.switches else points[:, :0]
    return in_chunks(functools.partial(_chunk, mosaic, order), points, sides, size=CHUNK)


def _chunk(mosaic: Mosaic, order: Order, points: np.ndarray, sides: np.ndarray) -> np.ndarray:
    steps, degree = nudges(points.shape[1]), mosaic.powers.max()
    cells, is_outside = _located(mosaic, points, sides, steps[:1])
    if is_outside.any():
        cells[is_outside] = _located(mosaic, points[is_outside], sides[is_outside], steps)[0]
    lower, upper = mosaic.frames[cells].swapaxes(0, 1)
    z = ((2 * points - lower - upper) / (upper - lower)).clip(-REACH, REACH)
    tables = legendre.legvander(z.T, degree) * (norms := np.sqrt(2 * np.arange(degree + 1) + 1))
    for axis in order:
        slopes = legendre.legder(np.eye(degree + 2, degree + 1)) * norms / norms[:, None]
        tables[axis] = tables[axis] @ slopes * (2 / (upper - lower))[:, [axis]]
    factors = (tables[axis][:, own] for axis, own in enumerate(mosaic.powers.T))
    if mosaic.weights.shape[2] <= WIDE:
        return np.einsum("pf,pfo->po", math.prod(factors), mosaic.weights[cells])
    table, found = np.asarray(math.prod(factors)), np.empty((len(cells), mosaic.weights.shape[2]))
    for cell in np.unique(cells):
        found[cells == cell] = table[cells == cell] @ mosaic.weights[cell]
    return found


def _located(
    mosaic: Mosaic, points: np.ndarray, sides: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The cells, as by `Mosaic.locate` with these nudges, and whether each misses its point."""
    size, rows = mosaic.bounds[1] - mosaic.bounds[0], np.arange(len(points))
    nearby = points[:, None] + steps * size
    axes, cuts, children = map(np.asarray, (mosaic.axes, mosaic.cuts, mosaic.children))
    nodes = np.zeros(nearby.shape[:2], int)
    for _ in range(mosaic.depth):
        places = np.take_along_axis(nearby, axes[nodes, None], 2)[..., 0]
        nodes = children[nodes, (places >= cuts[nodes]).astype(int)]
    cells = mosaic.cells[nodes].reshape(len(points), -1)
    lower, upper = mosaic.frames[cells].transpose(2, 0, 1, 3)
    gaps = np.maximum(lower - points[:, None], points[:, None] - upper).clip(0) / size
    misses = gaps.sum(axis=2) + (mosaic.sides[cells] != sides[:, None]).sum(axis=2)
    return np.asarray(cells[rows, misses.argmin(axis=1)]), misses.min(axis=1) > 0
