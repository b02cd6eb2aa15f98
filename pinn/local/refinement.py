"""The next tree: the cells that cause most of the error gain features, or are split."""

import dataclasses

import numpy as np

from ..spaces.local import feature_count, powers
from .basis import tabulate
from .estimate import UNRESOLVED, Estimate
from .mesh import RICHER
from .tree import Tree

MOST_DEGREE = {1: 18, 2: 14, 3: 6}  # by the dimension
WAVY_DEGREE = {1: 12, 2: 10, 3: 6}  # to which a cell grows while its waves are not resolved
MOST_CUT_DEGREE = 10  # past which the features of a cut cell are too nearly alike
LEFT = 0.02, 0.3  # the least and the most of the error that is left to unmarked cells
LEADING = 0.4  # of the error along a cell's worst axis: that along another, for it to be split too
MOST_HALVINGS = 4  # towards a singularity, in one pass
LAYER = 4.0  # times its width: a cell that can hold a boundary layer
SMALLEST = 100  # times the step within which surfaces coincide


def refined(found: Estimate, goal: float, is_even: bool) -> Tree:
    """For an estimate of `goal`. The same tree if nothing can be refined."""
    mesh, smoothness = found.mesh, found.smoothness
    cells, tree, parts = mesh.cells, mesh.cells.tree, found.parts.sum(axis=1)
    need = 1.5 * found.worst / goal
    is_marked = _marks(found, need)
    # How many times each marked cell's part must fall, for them to share what is allowed.
    gains = 2 * need * parts / parts.sum() * np.sqrt(is_marked.sum())
    # A residual of the cell's own features means that its rule has missed something.
    is_missed = (found.parts * mesh.live(0).any(axis=2)).sum(axis=1) > parts / 2
    is_smooth = smoothness.is_smooth & ~is_missed
    is_wavy = smoothness.is_wavy & (mesh.degrees < WAVY_DEGREE[cells.dimension])

    most = np.minimum(MOST_DEGREE[cells.dimension], np.where(cells.is_cut, MOST_CUT_DEGREE, np.inf))
    grows = is_smooth & (mesh.degrees < most)
    is_far = (gains * np.sqrt(smoothness.decays) > 1) & (cells.dimension < 3)
    more = (1 + is_far) * grows - mesh.degrees // 6 * (is_smooth & ~grows)
    more = np.where(is_wavy, (WAVY_DEGREE[cells.dimension] - mesh.degrees).clip(0, 2), more)
    grows |= is_wavy & ~smoothness.is_unresolved & ~is_missed
    degrees = tree.degrees.copy()
    degrees[cells.leaves[is_marked]] = np.minimum(mesh.degrees + more, most)[is_marked]

    with np.errstate(all="ignore"):
        halvings = np.ceil(np.log2(gains) / (2 * smoothness.exponents.clip(0.1)))
    # Until the fields have their shape, a wave may pass for a singularity.
    is_singular = smoothness.is_singular & (found.worst < UNRESOLVED)
    halvings = np.where(is_singular, halvings.clip(2, MOST_HALVINGS), 1)
    split = np.flatnonzero(is_marked & ~grows)
    each = powers(cells.dimension, mesh.degrees.max() + RICHER)
    along = found.parts[split] @ (each / each.sum(axis=1, keepdims=True).clip(1)) ** 2
    axes = (along >= LEADING * along.max(axis=1, keepdims=True)) | is_missed[split, None]
    axes |= is_even  # or waves would cross many cells in one, which is unstable
    across, steps = _to_layers(found, split, goal)
    is_layer = (axes & across).any(axis=1) & (steps > 1)
    axes, targets = np.where(is_layer[:, None], across, axes), found.walls.points[split]
    halvings = np.where(is_layer, steps, halvings[split])
    for i in np.flatnonzero((halvings > 1) & ~is_layer):
        targets[i] = _worst_point(found, split[i])
    new = _halved(found, dataclasses.replace(tree, degrees=degrees), split, axes, halvings, targets)
    return tree if len(new) == len(tree) and np.array_equal(degrees, tree.degrees) else new


def _marks(found: Estimate, need: float) -> np.ndarray:
    """The fewest cells that hold most of the error (Dörfler, 1996), and at most one of a leaf."""
    smoothness, parts = found.smoothness, found.parts.sum(axis=1)
    order, left = np.argsort(-parts, kind="stable"), parts.sum() * np.clip(0.5 / need, *LEFT)
    is_marked = np.arange(len(parts)) <= (parts.sum() - np.cumsum(parts[order]) > left).sum()
    if found.worst > UNRESOLVED:  # the adjoint is then as wrong as the fields
        is_large = smoothness.tails > smoothness.tails.max() / 100
        is_marked |= (is_large & ~smoothness.is_smooth)[order]
    marked = order[is_marked]
    first = np.unique(found.mesh.cells.leaves[marked], return_index=True)[1]
    return np.isin(np.arange(len(parts)), marked[first])


@np.errstate(all="ignore")
def _to_layers(found: Estimate, chosen: np.ndarray, goal: float) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the axis across a boundary layer that its features do not show, if any, and
    the halvings to its width. They are made at once, since each size on the way has wiggles.
    """
    cells, (defects, _, normals, widths, *_) = found.mesh.cells, found.walls
    across = np.abs(normals) == 1
    lengths = (np.diff(cells.frames, axis=1)[:, 0] * across).sum(axis=1)
    # On an axis of symmetry a coefficient is infinite, which seems a layer of no width.
    is_real = widths > SMALLEST * across @ cells.materials.step
    across &= (is_real & (defects > np.maximum(goal, found.smoothness.tails)))[:, None]
    return across[chosen], np.ceil(np.log2(lengths / widths / LAYER))[chosen]


def _halved(
    found: Estimate,
    tree: Tree,
    chosen: np.ndarray,
    axes: np.ndarray,
    halvings: np.ndarray,
    targets: np.ndarray,
) -> Tree:
    """Each chosen cell along its `axes`. Two halvings towards its target are one cut."""
    cells = found.mesh.cells
    nodes, frames = cells.leaves[chosen], cells.frames[chosen]
    while len(nodes):
        start, end = tree.lower[nodes], tree.upper[nodes]
        lower, upper = np.maximum(frames[:, 0], start), np.minimum(frames[:, 1], end)
        middles = _middles(start, end, lower, upper)
        near = np.where(targets < middles, lower, upper)
        is_at_end = np.abs(targets - near) < np.abs(targets - middles) / 2
        cuts = np.where(is_at_end & (halvings[:, None] > 1), (middles + near) / 2, middles)
        is_wide = upper - lower > SMALLEST * cells.materials.step
        tree = tree.divided(nodes, np.where(axes & is_wide, cuts, np.nan))
        again = (halvings := halvings - 2) > 0
        halvings, targets, axes, frames = (own[again] for own in (halvings, targets, axes, frames))
        nodes = tree.locate(targets)
    return tree


def _worst_point(found: Estimate, cell: int) -> np.ndarray:
    """Where the finest features are largest."""
    mesh, sites = found.mesh, found.mesh.rule.inside
    points = sites.points[slice(*sites.cells[:, 0].searchsorted([cell, cell + 1])), 0]
    table = tabulate(points[None], mesh.cells.frames[[cell]], mesh.degrees[cell] + RICHER)
    table, first = (
        mesh.mix(table, np.array([cell]))[0, :, 0],
        feature_count(points.shape[1], mesh.degrees[cell]),
    )
    finest = found.error.weights[cell, first : table.shape[1]] / found.units
    return points[np.linalg.norm(table[:, first:] @ finest, axis=1).argmax()]


def _middles(
    start: np.ndarray, end: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """The first place, as a leaf is halved again and again, near the middle of the frame in it."""
    low, high = lower + (upper - lower) / 4, upper - (upper - lower) / 4
    for _ in range(64):
        middle = (start + end) / 2
        start, end = np.where(middle < low, middle, start), np.where(middle > high, middle, end)
    return middle
