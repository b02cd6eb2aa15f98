"""From the steps of a march to the module that users get."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from ..core.trainable import pack
from ..estimate import ErrorMap
from ..local.goals import scrambled
from ..local.linearisation import State
from ..local.mesh import Mesh
from ..local.network import model_with
from ..local.rules import Cells
from ..local.tree import Tree
from ..spaces.local import Slabs
from ..spaces.model import Model
from .march import Marcher
from .plan import Evolution
from .records import Step


def directions(step: Step) -> list[np.ndarray]:
    return [step.error, scrambled(step.error)]


def network_of(marcher: Marcher, steps: Sequence[Step]) -> tuple[Model, ErrorMap]:
    """From steps that fill the time, in order."""
    plan, meshes = marcher.plan, [marcher.meshes[step.tree] for step in steps]
    edges = np.array([*(step.lower for step in steps), steps[-1].upper])
    whole, order = joined(plan, marcher.march.degree, meshes, edges)
    kind = functools.partial(Slabs, time=plan.time, stages=steps[0].error.shape[2])

    def plain(step: Step, weights: np.ndarray) -> np.ndarray:
        found = marcher.meshes[step.tree].plain(weights.reshape(*weights.shape[:2], -1))
        return found.reshape(len(weights), -1, weights.shape[3])

    def model(series: Iterable[np.ndarray], factor: float) -> Model:
        weights = factor * np.concatenate(list(map(plain, steps, series)))[order]
        return model_with(plan, whole, State(weights, np.zeros(0)), kind)

    # A map is the root mean square of its directions.
    changes = [pack(model(own, 2**0.5))[0] for own in zip(*map(directions, steps), strict=True)]
    found = model((step.widened for step in steps), 1)
    return found, ErrorMap(plan.problem.domain, plan.whole.free_parts, found, np.stack(changes))


def joined(
    plan: Evolution, degree: int, meshes: Sequence[Mesh], edges: np.ndarray
) -> tuple[Mesh, np.ndarray]:
    """One tree, which is split in time first; and the order of its cells among the steps'."""
    domain, axis = plan.problem.domain, plan.time
    tree = Tree.root(domain.lower, domain.upper, degree)
    nodes, spans = np.zeros(1, int), np.array([[0, len(meshes)]])
    while len(nodes := nodes[np.diff(spans[nodes])[:, 0] > 1]):
        (first, last), count = spans[nodes].T, len(tree)
        middle = (first + last) // 2
        tree = tree.split(nodes, np.full(len(nodes), axis), edges[middle])
        spans = np.vstack([spans, np.c_[first, middle, middle, last].reshape(-1, 2)])
        nodes = np.arange(count, len(tree))
    roots, count = tree.leaves[np.argsort(spans[tree.leaves, 0])], len(tree)
    trees, cells = [(tree.lower, tree.upper, tree.parents)], []
    for k, (root, mesh) in enumerate(zip(roots, meshes, strict=True)):
        own = mesh.cells
        numbers = np.r_[root, count : (count := count + len(own.tree) - 1)]
        boxes, frames = np.stack([own.tree.lower, own.tree.upper], axis=1), own.frames.copy()
        boxes[..., axis] = frames[..., axis] = edges[k : k + 2]
        trees.append((boxes[1:, 0], boxes[1:, 1], numbers[own.tree.parents[1:]]))
        cells.append((numbers[own.leaves], own.labels, frames))
    lower, upper, parents = map(np.concatenate, zip(*trees, strict=True))
    leaves, labels, frames = map(np.concatenate, zip(*cells, strict=True))
    tree = Tree(lower, upper, parents, np.full(count, degree))
    order, uncut = np.argsort(leaves, kind="stable"), np.zeros((count, 0), bool)
    given = leaves[order], labels[order], frames[order]
    return Mesh(Cells(plan.materials, tree, uncut, *given)), order
