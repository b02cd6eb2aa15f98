"""The next tree: the cells that cause most of the error gain features, or are split."""

import dataclasses

import numpy as np

from ..spaces.local import feature_count, powers
from .basis import tabulate
from .estimate import Estimate
from .mesh import RICHER
from .tree import Tree

MOST_DEGREE = {1: 18, 2: 14, 3: 6}  # by the dimension
MOST_CUT_DEGREE = 10  # past which the features of a cut cell are too nearly alike
LEFT = 0.02, 0.3  # the least and the most of the error that is left to unmarked cells
LEADING = 0.4  # of the error along a cell's worst axis: that along another, for it to be split too
MOST_HALVINGS = 4  # towards a singularity, in one pass
SMALLEST = 100  # times the step within which surfaces coincide


def refined(found: Estimate, goal: float) -> Tree:
    """For an estimate of `goal`. The same tree if nothing can be refined."""
    mesh, rough = found.mesh, found.smoothness
    cells, tree, parts = mesh.cells, mesh.cells.tree, found.parts.sum(axis=1)
    need, order = max(found.worst / goal, 1.5), np.argsort(-parts, kind="stable")
    left = parts.sum() * np.clip(0.5 / need, *LEFT)
    marked = order[: 1 + np.count_nonzero(parts.sum() - np.cumsum(parts[order]) > left)]
    marked = marked[np.sort(np.unique(cells.leaves[marked], return_index=True)[1])]
    # How much each part must fall for the marked cells to share what is allowed them.
    gains = parts[marked] / parts.sum() * need * np.sqrt(len(marked)) * 2

    most = np.where(cells.is_cut, min(MOST_CUT_DEGREE, MOST_DEGREE[cells.dimension]), MOST_DEGREE[cells.dimension])
    coarse = mesh.live(0).any(axis=2)
    # A residual of the cell's own features means that its rule has missed something.
    is_missed = (found.parts * coarse).sum(axis=1) > parts / 2
    is_smooth = (rough.is_smooth & ~is_missed)[marked]
    grows = is_smooth & (mesh.degrees < most)[marked]
    degrees = tree.degrees.copy()
    more = np.where(gains * np.sqrt(rough.decays[marked]) > 1, 2, 1)
    degrees[cells.leaves[marked[grows]]] = np.minimum(mesh.degrees[marked] + more, most[marked])[grows]
    degrees[cells.leaves[marked[is_smooth & ~grows]]] -= 2
    tree = dataclasses.replace(tree, degrees=degrees)

    split, gains = marked[~grows], gains[~grows]
    each = powers(cells.dimension, mesh.degrees.max() + RICHER)
    along = found.parts[split] @ (each / each.sum(axis=1, keepdims=True).clip(1)) ** 2
    axes = (along >= LEADING * along.max(axis=1, keepdims=True)) | is_missed[split, None]
    with np.errstate(all="ignore"):
        halvings = np.nan_to_num(np.log2(gains) / (2 * rough.exponents[split].clip(0.1)), nan=1)
    is_singular = (rough.exponents[split] < 1.5) & ~is_smooth[~grows] & _stands_out(found, split)
    halvings = np.where(is_singular, np.ceil(halvings).clip(1, MOST_HALVINGS), 1)
    targets = np.array([_worst_point(found, c) if n > 1 else cells.frames[c, 0] for c, n in zip(split, halvings, strict=True)])
    nodes, frames = cells.leaves[split], cells.frames[split]
    while len(nodes):
        lower, upper = np.maximum(frames[:, 0], tree.lower[nodes]), np.minimum(frames[:, 1], tree.upper[nodes])
        cuts = _middles(tree.lower[nodes], tree.upper[nodes], lower, upper)
        is_wide = upper - lower > SMALLEST * cells.materials.step
        tree = tree.divided(nodes, np.where(axes & is_wide, cuts, np.nan))
        again = (halvings := halvings - 1) > 0
        halvings, targets, axes, frames = (each[again] for each in (halvings, targets, axes, frames))
        nodes = tree.locate(targets)
    is_same = len(tree) == len(cells.tree) and np.array_equal(tree.degrees, cells.tree.degrees)
    return cells.tree if is_same else tree


def _stands_out(found: Estimate, cells: np.ndarray) -> np.ndarray:
    """Whether the fields have their shape, so that a rough cell is no unresolved wave."""
    return found.smoothness.decays[cells] < 0.7


def _worst_point(found: Estimate, cell: int) -> np.ndarray:
    """Where the finest features are largest."""
    mesh, sites = found.mesh, found.mesh.rule.inside
    points = sites.points[slice(*sites.cells[:, 0].searchsorted([cell, cell + 1])), 0]
    table = tabulate(points[None], mesh.cells.frames[[cell]], mesh.degrees[cell] + RICHER)[0, :, 0]
    table = table @ mesh.mixes[cell] if cell in mesh.mixes else table
    finest = found.error[cell, : table.shape[1]] * (np.arange(table.shape[1]) >= feature_count(points.shape[1], mesh.degrees[cell]))[:, None]
    return points[np.linalg.norm(table @ (finest / found.units), axis=1).argmax()]


def _middles(start: np.ndarray, end: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The first place, as a leaf is halved again and again, near the middle of the frame in it."""
    low, high = lower + (upper - lower) / 4, upper - (upper - lower) / 4
    for _ in range(64):
        middle = (start + end) / 2
        start, end = np.where(middle < low, middle, start), np.where(middle > high, middle, end)
    return middle
