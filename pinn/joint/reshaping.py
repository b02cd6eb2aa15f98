"""What is kept when the sizes of a shape change: its topology, and the tree that follows it."""

import dataclasses

import numpy as np

from ..geometry import Domain
from ..local.beginning import planes_to_follow
from ..local.materials import Materials
from ..local.tree import Tree
from ..problem.problem import Problem

SMALLEST = 1e-2  # of a shape's width: the least scale of a size
FAR = 0.25  # of a box: a move of its side beyond which a tree is not worth keeping


def topology(problem: Problem) -> list[set[tuple[int, int, bool]]]:
    """For each shape: the faces that survive, and whether others cut them."""
    return [
        {(f.leaf, f.index, f.measure < (1 - 1e-8) * f.cells[1].sum()) for f in own.body.faces}
        for own in _shapes(problem)
    ]


def scale_of_sizes(problem: Problem) -> float:
    """Half the width of the smallest face, which is a ball's radius."""
    space, widths = list(problem.domain.space), problem.domain.upper - problem.domain.lower
    faces = [(f.upper - f.lower)[space].max() for own in _shapes(problem) for f in own.body.faces]
    width = widths[space].min() if space else widths.min()
    return float(max(min([width, *filter(None, faces)]) / 2, SMALLEST * width))


def _shapes(problem: Problem) -> list[Domain]:
    """The domain and its subdomains, but for a plain box."""
    places = (own.where for own in problem.equations if own.where is not None)
    every = problem.domain, *problem.subdomains.values(), *map(problem.piece, places)
    return [own for own in every if not own.is_box]


def stretched(tree: Tree, old: Materials, new: Materials) -> tuple[Tree, bool]:
    """The same nodes for a shape that has changed, and whether they still follow it.

    A cut that follows a plane of the shape moves with it, and any other keeps its share of its box.
    """
    (axes, cuts, children), step, is_close = tree.branches(), old.step, True
    planes = [planes_to_follow(own) for own in (old, new)]
    ends = [np.reshape([own[:2] for own in each], (-1, 2, len(step))) for each in planes]
    across = [np.array([own.axis for own in each], int) for each in planes]
    lower, upper = tree.lower.copy(), tree.upper.copy()
    lower[0], upper[0] = new.domain.lower, new.domain.upper
    for node in np.flatnonzero(children[:, 0] != children[:, 1]):  # parents come first
        axis, (below, above), box = axes[node], children[node], (tree.lower[node], tree.upper[node])
        share = (cuts[node] - box[0][axis]) / (box[1] - box[0])[axis]
        is_on = (across[0] == axis) & (np.abs(ends[0][:, 0, axis] - cuts[node]) <= 2 * step[axis])
        is_on &= ((ends[0][:, 0] < box[1]) & (ends[0][:, 1] > box[0])).all(axis=1)
        start, end = lower[node, axis], upper[node, axis]
        cut = start + share * (end - start)
        if is_on.any() and len(others := ends[1][across[1] == axis]):
            gaps = np.abs((others - ends[0][is_on][0]) / step).sum(axis=(1, 2))
            cut = others[gaps.argmin(), 0, axis]
        if abs((cut - start) / (end - start) - share) > FAR * min(share, 1 - share):
            cut, is_close = start + share * (end - start), False
        lower[children[node]], upper[children[node]] = lower[node], upper[node]
        upper[below, axis] = lower[above, axis] = cut
    return dataclasses.replace(tree, lower=lower, upper=upper), is_close
