"""The boxes of a march, which are split where the fields have detail, and merged when it goes."""

import dataclasses
import functools

import numpy as np

from ..local import outline
from ..local.beginning import feature_marks, first_tree
from ..local.limits import MOST_BESIDE, Exhausted
from ..local.mesh import RICHER, Mesh
from ..local.newton import require_room
from ..local.refinement import LEADING, SMALLEST
from ..local.rules import Cells
from ..local.tree import Tree
from ..spaces.local import powers
from .indicators import Trial
from .plan import Evolution
from .transfer import Transfer

FIRST_BOXES = {0: 1, 1: 4, 2: 4, 3: 2}  # along the longest side, by the dimension of space
MOST_BOXES = {0: 1, 1: 4000, 2: 40_000, 3: 600}
HELD = 16  # numbers in a plane, over the square of a cell's weights: its matrices and factors
# Of the squared error allowed in space: at which boxes are split ahead of need, what splitting
# leaves, and what all the boxes may have once they are merged.
AHEAD, LEFT, MERGED = 0.5, 0.05, 0.1
FEW = 0.1  # of the boxes: too few to merge for their own sake
MOST_GAIN = 2.0**8  # by which a merge is expected to enlarge a weight; the rest may be noise


@dataclasses.dataclass(frozen=True, eq=False)
class Mesher:
    plan: Evolution
    degree: int

    @functools.cached_property
    def first(self) -> Tree:
        """Its nodes are never merged."""
        domain, materials = self.plan.problem.domain, self.plan.materials
        tree = first_tree(materials, Tree.root(domain.lower, domain.upper, self.degree))
        return outline.graded(tree, [], *self._limits)

    def mesh(self, tree: Tree) -> Mesh:
        if len(tree.leaves) > (most := MOST_BOXES[len(self.plan.materials.axes)]):
            raise Exhausted(f"it would need more than {most:,} boxes at one time")
        mesh = Mesh(Cells.of(self.plan.materials, tree))
        if mesh.cells.dimension == 2:
            require_room(mesh, HELD * mesh.sizes @ mesh.sizes, MOST_BESIDE)
        return mesh

    def graded(self, tree: Tree, times: tuple[float, float]) -> Tree:
        """Towards the narrow features that the terms have between these times."""
        marks = self._marks(times)
        graded = outline.graded(tree, marks, *self._limits) if marks else tree
        return graded if len(graded) > len(tree) else tree

    def refined(self, mesh: Mesh, parts: np.ndarray) -> Tree:
        """With the fewest cells halved that leave little of the `parts` [cell, feature]."""
        cells, tree, totals = mesh.cells, mesh.cells.tree, parts.sum(axis=1)
        order = np.argsort(totals, kind="stable")
        marked = order[np.cumsum(totals[order]) > max(LEFT, 0.01 * totals.sum())]
        each = self._powers
        along = parts[marked] @ (each / each.sum(axis=1, keepdims=True).clip(1)) ** 2
        nodes, which = np.unique(cells.leaves[marked], return_inverse=True)
        np.add.at(by_node := np.zeros((len(nodes), each.shape[1])), which, along)
        is_wide = cells.materials.is_spanned & (tree.sizes[nodes] > SMALLEST * cells.materials.step)
        axes = is_wide & (by_node >= LEADING * by_node.max(axis=1, keepdims=True))
        middles = np.where(axes, (tree.lower + tree.upper)[nodes] / 2, np.nan)
        return tree.divided(nodes, middles) if axes.any() else tree

    def adapted(self, trial: Trial, allowed: np.ndarray, times: tuple[float, float]) -> Tree:
        """After a step: boxes that will soon be too large are split, and idle ones merged."""
        mesh, old, most = trial.mesh, trial.mesh.cells.tree, MERGED / len(trial.mesh.cells)
        if not mesh.cells.dimension:
            return old
        parts = (trial.in_space / allowed).sum(axis=2)
        tree = self.refined(mesh, parts) if parts.sum() > AHEAD else old
        nodes = self._mergers(mesh, (trial.squares / allowed).sum(axis=2), most, times)
        nodes = np.setdiff1d(nodes, tree.parents[tree.parents[len(old) :]])
        if len(nodes) <= FEW * len(mesh.cells) * (tree is old):
            return tree
        # A kink on the face between two boxes shows only once they are merged.
        costs = Transfer(mesh, self.mesh(old.merged(nodes))).cost(trial.series[1], self.is_fine)
        costs = np.bincount(old.parents[mesh.cells.leaves], costs @ (1 / allowed), len(old))
        return tree.merged(nodes) if len(nodes := nodes[costs[nodes] <= most]) else tree

    def _mergers(
        self, mesh: Mesh, squares: np.ndarray, most: float, times: tuple[float, float]
    ) -> np.ndarray:
        """The nodes whose two leaves, as one, would seem to have at `most` in the finest features.

        `squares` [cell, feature] are of the weights.
        """
        tree = mesh.cells.tree
        pairs = np.arange(len(self.first), len(tree)).reshape(-1, 2)
        pairs = pairs[np.isin(pairs, tree.leaves).all(axis=1)]
        nodes = tree.parents[pairs[:, 0]]
        gains = np.minimum(2.0**self._powers, MOST_GAIN) ** 2 * self.is_fine[:, None]
        np.add.at(by_leaf := np.zeros(tree.lower.shape), mesh.cells.leaves, squares @ gains)
        expected = by_leaf[pairs, tree.branches()[0][nodes, None]].sum(axis=1)
        nodes = nodes[expected <= most]
        return nodes[~outline.is_wide(tree, nodes, self._marks(times), *self._limits).any(axis=1)]

    @functools.cached_property
    def is_fine(self) -> np.ndarray:
        """By feature: whether only the richer space has it."""
        return np.asarray(self._powers.sum(axis=1) > self.degree)

    @functools.cached_property
    def _powers(self) -> np.ndarray:
        """[feature, axis], time included."""
        axes = list(self.plan.materials.axes)
        return powers(len(axes), self.degree + RICHER) @ np.eye(len(axes) + 1, dtype=int)[axes]

    @functools.cached_property
    def _limits(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        domain, materials = self.plan.problem.domain, self.plan.materials
        sizes, in_space = domain.upper - domain.lower, materials.is_spanned
        widest = (sizes * in_space).max() / FIRST_BOXES[len(materials.axes)]
        return np.where(in_space, widest, sizes), in_space, materials.step

    def _marks(self, times: tuple[float, float]) -> list[outline.Mark]:
        lower, upper, _ = self.plan.materials.uncut
        first, last = lower[:, self.plan.time], upper[:, self.plan.time]
        is_near = (2 * first - last <= max(times)) & (min(times) <= 2 * last - first)
        return feature_marks(self.plan.materials, is_near & (last - first < self.plan.span))
