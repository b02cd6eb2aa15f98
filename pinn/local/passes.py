"""One pass of an adaptive solve: solve on a tree, estimate the error, and choose the next tree."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..results.evaluation import outputs_at
from ..spaces.model import Model
from .assembly import Assembled, Assembler
from .basis import tabulate
from .estimate import Estimate, estimate
from .mesh import RICHER, Mesh
from .newton import Jacobian, Newton
from .plan import Plan
from .rules import Cells
from .smoothness import Record
from .tree import Tree

AGREEMENT = 0.1  # between the largest responses of the two spaces


class Pass(NamedTuple):
    estimate: Estimate
    squares: dict[int, np.ndarray]  # by group, the mean square of each row
    steps: int
    points: int
    is_confirmed: bool  # the estimate is from the fine rule
    is_resonant: bool  # some change of the fields costs the richer space far less


def run_pass(
    plan: Plan,
    tree: Tree,
    start: Callable[[Mesh], np.ndarray],
    record: Record | None,
    tol: float,
    most_steps: float,
    watch: Callable[[], None],
) -> Pass:
    mesh = Mesh(Cells.of(plan.form.materials, tree))
    newton = Newton(Assembler(plan.form, mesh, mesh.rule, watch), plan.structure.scales.scale)
    weights, at, fronts, coarse, steps = newton.settle(start(mesh) * mesh.live(0), tol, most_steps)
    richer = Jacobian.of(newton.assemble, at.matrix, fronts, RICHER)
    found = estimate(plan, mesh, weights, at.residual, richer, record)
    points = sum(len(sites.weights) for sites in mesh.rule)
    if not found.worst <= tol:
        return Pass(found, at.squares, steps, points, False, False)
    fine = Assembler(plan.form, mesh, mesh.fine_rule(), watch)(weights, with_slopes=False)
    found = estimate(plan, mesh, weights, fine.residual, richer, record)
    return Pass(found, fine.squares, steps, points, True, _is_resonant(mesh, coarse, richer, at))


def first_weights(plan: Plan, earlier: Model | None, mesh: Mesh) -> np.ndarray:
    """An earlier solution, or else the fields' guesses and their usual levels."""
    structure, pointwise = plan.structure, plan.form.pointwise

    def values(cells: np.ndarray, points: np.ndarray, table: np.ndarray) -> np.ndarray:
        flat = points.reshape(-1, points.shape[2])
        found = np.tile(structure.scales.offset, (len(flat), 1))
        if earlier is not None:
            return outputs_at(earlier, flat)[:, plan.solved].reshape(*points.shape[:2], -1)
        for group in structure.system.guesses:
            rows, slopes = pointwise.rows(group.expression, ((),), flat, flat, 0 * found[:, None])
            found[:, slopes[0, :, :, 0].argmax(axis=1)] = -rows
        return found.reshape(*points.shape[:2], -1)

    if earlier is not None or structure.system.guesses:
        return np.nan_to_num(mesh.projected(values))
    weights = np.zeros(mesh.live(0).shape)
    weights[:, 0] = structure.scales.offset
    return weights


@dataclasses.dataclass(frozen=True)
class Carried:
    """The richer solution of the last pass, by its cells."""

    count: int  # of the nodes that the tree had
    leaves: np.ndarray
    labels: np.ndarray
    frames: np.ndarray
    degrees: np.ndarray
    weights: np.ndarray  # by the plain features

    @classmethod
    def of(cls, found: Estimate) -> "Carried":
        mesh, cells = found.mesh, found.mesh.cells
        return cls(
            len(cells.tree),
            cells.leaves,
            cells.labels,
            cells.frames,
            mesh.degrees,
            mesh.plain(found.richer),
        )

    def __call__(self, mesh: Mesh) -> np.ndarray:
        new = mesh.cells
        old = dataclasses.replace(new, leaves=self.leaves, labels=self.labels, frames=self.frames)
        parents = old.find(new.tree.ancestors(new.leaves, self.count), new.labels)

        def values(cells: np.ndarray, points: np.ndarray, _: np.ndarray) -> np.ndarray:
            own = parents[cells]
            table = tabulate(points, self.frames[own], self.degrees[own].max() + RICHER)[:, :, 0]
            found = table @ self.weights[own, : table.shape[2]]
            # A sliver that the last rule missed has no parent.
            return np.where(own[:, None, None] < 0, self.weights[:, 0].mean(axis=0), found)

        return mesh.projected(values)


def _is_resonant(mesh: Mesh, coarse: Jacobian, richer: Jacobian, at: Assembled) -> bool:
    """Whether the two spaces disagree on the response to an arbitrary load.

    They do near a singular Jacobian, whose null vector a symmetric problem need not excite.
    """
    load = np.zeros_like(at.residual)
    load[:, 0] = mesh.volumes[:, None] * np.random.default_rng(0).uniform(0, 1, load[:, 0].shape)
    with np.errstate(all="ignore"):
        low, high = (each.solve(load) for each in (coarse, richer))
        return not np.all(mesh.norms(high - low) <= AGREEMENT * mesh.norms(high))
