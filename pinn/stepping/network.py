"""From the steps of a march to the module that users get."""

import functools
from collections.abc import Sequence

import numpy as np

from ..local.linearisation import State
from ..local.mesh import Mesh
from ..local.network import model_with
from ..local.rules import Cells
from ..local.tree import Tree
from ..spaces.local import Slabs
from ..spaces.model import Model
from .march import Marcher
from .records import Step


def models_of(
    marcher: Marcher, steps: Sequence[Step], series: Sequence[Sequence[np.ndarray]]
) -> list[Model]:
    """`steps` are in the order of time, and each of `series` has richer weights for all of them."""
    plan, meshes = marcher.plan, [marcher.meshes[step.tree] for step in steps]
    whole, order = _joined(marcher, steps)
    kind = functools.partial(Slabs, time=plan.time, stages=steps[0].error.shape[2])

    def plain(mesh: Mesh, weights: np.ndarray) -> np.ndarray:
        found = mesh.plain(weights.reshape(*weights.shape[:2], -1))
        return found.reshape(len(weights), -1, weights.shape[3])

    every = (np.concatenate(list(map(plain, meshes, own)))[order] for own in series)
    return [model_with(plan, whole, State(own, np.zeros(0)), kind) for own in every]


def _joined(marcher: Marcher, steps: Sequence[Step]) -> tuple[Mesh, np.ndarray]:
    """One tree, which is split in time first; and the order of its cells among the steps'."""
    domain, axis = marcher.plan.problem.domain, marcher.plan.time
    tree = Tree.root(domain.lower, domain.upper, marcher.march.degree)
    edges, spans = np.array([step.lower for step in steps]), np.array([[0, len(steps)]])
    nodes = np.zeros(1, int)
    while len(nodes := nodes[np.diff(spans[nodes])[:, 0] > 1]):
        (first, last), count = spans[nodes].T, len(tree)
        middle = (first + last) // 2
        tree = tree.split(nodes, np.full(len(nodes), axis), edges[middle])
        spans = np.vstack([spans, np.c_[first, middle, middle, last].reshape(-1, 2)])
        nodes = np.arange(count, len(tree))
    roots, count = tree.leaves[np.argsort(spans[tree.leaves, 0])], len(tree)
    trees, cells = [(tree.lower, tree.upper, tree.parents)], []
    for root, step in zip(roots, steps, strict=True):
        own = marcher.meshes[step.tree].cells
        numbers = np.r_[root, count : (count := count + len(own.tree) - 1)]
        boxes, frames = np.stack([own.tree.lower, own.tree.upper], axis=1), own.frames.copy()
        boxes[..., axis] = frames[..., axis] = step.lower, step.upper
        trees.append((boxes[1:, 0], boxes[1:, 1], numbers[own.tree.parents[1:]]))
        cells.append((numbers[own.leaves], own.labels, frames))
    lower, upper, parents = map(np.concatenate, zip(*trees, strict=True))
    leaves, labels, frames = map(np.concatenate, zip(*cells, strict=True))
    tree = Tree(lower, upper, parents, np.full(count, marcher.march.degree))
    order, uncut = np.argsort(leaves, kind="stable"), np.zeros((count, 0), bool)
    given = leaves[order], labels[order], frames[order]
    return Mesh(Cells(marcher.plan.materials, tree, uncut, *given)), order
