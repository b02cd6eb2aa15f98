"""Cells that are too large to hold a mode that may be wanted.

Such a mode is missing from the richer space too, so no estimate shows it. But the equations tell
how short its waves would be in each cell, and the conditions how thin it would be on a wall.
"""

import numpy as np

from ..local.assembly import Assembler
from ..local.forms import Side, normal_parts
from ..local.limits import MOST_LEAVES, Exhausted
from ..local.mesh import RICHER, Mesh
from ..local.plan import Plan
from ..local.rules import Cells
from ..local.tree import Tree
from ..local.weak import Weak
from .eigenproblem import Eigenproblem


def resolving(stated: Eigenproblem, plan: Plan, mesh: Mesh, z: np.ndarray) -> Tree:
    """Split until every cell holds the waves up to these eigenvalues. The same tree if all do."""
    while (is_long := _is_long(stated, mesh, z) | _is_thick(plan, mesh)).any():
        cells, tree = mesh.cells, mesh.cells.tree
        chosen = np.flatnonzero(is_long.any(axis=1))
        nodes, first = np.unique(cells.leaves[chosen], return_index=True)
        cuts = np.where(is_long, cells.frames.mean(axis=1), np.nan)[chosen[first]]
        if len((tree := tree.divided(nodes, cuts)).leaves) > MOST_LEAVES:
            raise Exhausted(f"waves as short as these would need more than {MOST_LEAVES:,} boxes")
        mesh = Mesh(Cells.of(plan.form.materials, tree))
    return mesh.cells.tree


def _limits(mesh: Mesh) -> np.ndarray:
    """[cell, axis]: the largest wavenumber that the richer space holds well."""
    return np.asarray((mesh.degrees[:, None] + RICHER) / np.diff(mesh.cells.frames, axis=1)[:, 0])


def _is_long(stated: Eigenproblem, mesh: Mesh, z: np.ndarray) -> np.ndarray:
    """[cell, axis]: whether a branch passes the last eigenvalue only with shorter waves."""
    sites, limits = mesh.rule.inside, _limits(mesh)
    cells, points = sites.cells[:, 0], sites.points[:, 0]
    offsets = np.linalg.norm(
        (points - mesh.cells.frames.mean(axis=1)[cells]) * limits[cells], axis=1
    )
    order = np.lexsort((offsets, cells))
    middles = points[order[np.unique(cells[order], return_index=True)[1]]]

    @np.errstate(invalid="ignore")
    def heights(z: np.ndarray) -> np.ndarray:
        along = (z / stated.heading).real if stated.heading else np.abs(z)
        return np.where(np.isfinite(z), along, np.inf)

    def below(g: int, own: np.ndarray, waves: np.ndarray) -> np.ndarray:
        return np.asarray(
            (heights(stated.branches(g, middles[own], waves)) < heights(z).max()).sum(1)
        )

    found = np.zeros(limits.shape, bool)
    for g in np.unique(mesh.cells.kinds).tolist():
        own = np.flatnonzero(mesh.cells.kinds == g)
        for axis, along in enumerate(np.eye(limits.shape[1])):
            shortest = np.maximum(np.abs(stated.short_waves(1)), limits[own]) * along
            found[own, axis] = below(g, own, limits[own] * along) > below(g, own, shortest)
    return found


def _is_thick(plan: Plan, mesh: Mesh) -> np.ndarray:
    """[cell, axis]: whether a condition ∂u/∂n = βu binds a state exp(βn) that is thinner."""
    form, limits = plan.form, _limits(mesh)
    found = np.zeros(limits.shape, bool)
    if not isinstance(form, Weak) or form.half_order > 1:
        return found
    for batch in Assembler(plan, mesh, mesh.rule, lambda: None).batches:
        if isinstance(batch.held, int) or not (batch.is_on_wall and batch.held.any()):
            continue
        cells, points, _, normals = batch.sites.at(batch.rows)
        jets = np.zeros((len(cells), len(form.face_orders), len(plan.structure.problem.outputs)))
        side = Side(batch.materials[0], points[:, 0], normals, jets, 0 * normals, np.zeros(0))
        along = normal_parts(form.face_orders, normals, 2)
        by_value, by_slope = np.einsum(
            "prio,pko->kpri", form.face_slopes([side], batch.held)[0], along
        )
        rates = np.linalg.eigvals(-np.linalg.pinv(by_slope) @ by_value).real.max(axis=1)
        np.logical_or.at(found, cells[:, 0], rates[:, None] * np.abs(normals) > limits[cells[:, 0]])
    return found
