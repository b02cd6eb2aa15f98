"""From the steps of a march to the module that users get."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from ..core.radau import radau, units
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
from .stages import padded

THIN = 1e-3  # of the first step


def directions(step: Step) -> list[np.ndarray]:
    return [step.error, scrambled(step.error)]


def network_of(marcher: Marcher, steps: Sequence[Step]) -> tuple[Model, ErrorMap]:
    """From steps that fill the time, in order."""
    steps = _with_start(marcher, steps)
    plan, meshes = marcher.plan, [marcher.meshes[step.tree] for step in steps]
    edges = np.array([*(step.lower for step in steps), steps[-1].upper])
    whole, order = joined(plan, marcher.march.degree, meshes, edges)
    kind = functools.partial(Slabs, time=plan.time, stages=steps[0].error.shape[2])

    places = np.split(np.argsort(order), np.cumsum([len(own.cells) for own in meshes]))

    def model(series: Iterable[np.ndarray]) -> Model:
        _, features, stages, outputs = steps[0].error.shape
        weights = np.empty((len(order), features * stages, outputs))
        for rows, mesh, own in zip(places, meshes, series, strict=False):
            weights[rows] = mesh.plain(own.reshape(len(own), features, -1)).reshape(
                len(own), -1, outputs
            )
        return model_with(plan, whole, State(weights, np.zeros(0)), kind)

    # A map is the root mean square of its directions. They are large, so one is made at a time.
    changes = np.empty(0)
    for k in range(2):
        change = pack(model(2**0.5 * directions(step)[k] for step in steps))[0]
        changes = changes if k else np.empty((2, len(change)))
        changes[k] = change
        del change
    found = model(step.widened for step in steps)
    return found, ErrorMap(plan.problem.domain, plan.whole.free_parts, found, changes)


def _with_start(marcher: Marcher, steps: Sequence[Step]) -> Sequence[Step]:
    """With a thin step that holds the initial state, from which the first polynomial jumps.

    That jump counts little in the mean, so that beyond a line it is left large.
    """
    march, first, state = marcher.march, steps[0], marcher.march.fronts[0]
    cut = first.lower + THIN * (first.upper - first.lower)
    if march.dimension < 2 or not march.steps or not state.time == first.lower < cut:
        return steps
    nodes = radau(count := first.error.shape[2]).nodes

    def part(series: np.ndarray, lower: float, upper: float) -> np.ndarray:
        return np.asarray(
            radau(count).series @ units(lower + (upper - lower) * nodes, count) @ series
        )

    held = [part(own, 0, THIN) for own in (first.widened, first.widened + first.error)]
    for series, own in zip(held, state.states, strict=True):
        jump = padded(own[:, :, :1], series.shape[1]) - units(np.zeros(1), count) @ series
        series[:, :, :1] += jump * (marcher.plan.rates > 0)
    weights, error = (part(own, THIN, 1) for own in (first.widened, first.error))
    start = first._replace(upper=cut, weights=held[0], error=held[1] - held[0])
    return [start, first._replace(lower=cut, weights=weights, error=error), *steps[1:]]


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
