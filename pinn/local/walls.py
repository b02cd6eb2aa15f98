"""What the defects on walls tell of each cell: a jump in the given values, or a thin layer."""

import dataclasses
from typing import NamedTuple

import numpy as np

from .assembly import Assembler
from .forms import Defects
from .linearisation import State
from .plan import Plan
from .weak import Weak

JUMP = 0.2  # of the velocity's spread, in a cell as large as the domain
SMALL = 0.02  # of the domain: in a larger cell, a boundary layer may pass for a jump
SHRINKING = 1 / 3  # the power of a cell's size as which the defects at any corner fall, at least


class Walls(NamedTuple):
    """By cell, at the site of its largest defect."""

    defects: np.ndarray  # over the spread of the field; zero if it was not looked at
    points: np.ndarray
    normals: np.ndarray
    widths: np.ndarray  # of the layer there, or negative
    slips: np.ndarray  # whether a velocity misses its wall by as much as a jump would make it
    has_jump: np.ndarray  # in a velocity, beside which the pressure goes as 1/r


@np.errstate(all="ignore")
def walls_of(assemble: Assembler, state: State, units: np.ndarray) -> Walls:
    form, mesh = assemble.plan.form_at(state.positions), assemble.mesh
    count, lower = len(mesh.cells), mesh.cells.frames[:, 0]
    found = Walls(
        np.zeros(count), 0 * lower, 0 * lower, np.full(count, np.inf), *np.zeros((2, count), bool)
    )
    if not (isinstance(form, Weak) and (assemble.plan.is_flow or mesh.has_layers(form.thinnest))):
        return found
    form, plain = dataclasses.replace(form, counts_losses=True), mesh.plain(state.weights)
    for batch in (own for own in assemble.batches if own.is_on_wall and own.has_rows):
        material = batch.materials[0]
        for tiles, _, rows in assemble.rows(form, batch, plain):
            if rows.widths is None:
                break
            cells, points, _, normals = batch.sites.at(tiles.rows.ravel())
            each = _sizes(rows.defects[0]) / units[form.materials.outputs[material]]
            cells, worst = cells[:, 0], each.max(axis=1)
            np.maximum.at(found.defects, cells, worst)
            at = np.flatnonzero(worst == found.defects[cells])
            found.points[cells[at]] = form.materials.inset(points[at, 0], normals[at])
            found.normals[cells[at]] = normals[at]
            found.widths[cells[at]] = rows.widths[at, each[at].argmax(axis=1)]
            sizes = np.diff(mesh.cells.frames[cells], axis=1)[:, 0]
            slips, is_small = slips_of(assemble.plan, material, sizes, rows.defects[0], units)
            found.slips[cells[slips]] = found.has_jump[cells[slips & is_small]] = True
    return found


def slips_of(
    plan: Plan, material: int, sizes: np.ndarray, defects: Defects, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By point on a wall: whether a velocity's defect is too large for a cell of these sizes, and
    whether that is too small for a boundary layer to be the cause.
    """
    domain, outputs = plan.problem.domain, plan.form.materials.outputs[material]
    velocities, space = plan.structure.saddles[material].velocities, list(domain.space)
    slips = np.linalg.norm(_sizes(defects) * velocities[outputs], axis=1)
    shares = sizes[:, space].max(axis=1) / (domain.upper - domain.lower)[space].min()
    return slips > JUMP * np.linalg.norm(units[velocities]) * shares**SHRINKING, shares < SMALL


def _sizes(defects: Defects) -> np.ndarray:
    """[point, output]: of the values."""
    return np.abs(np.einsum("pe,pei->pi", defects.values, defects.lifts[..., 0]))
