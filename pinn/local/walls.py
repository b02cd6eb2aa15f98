"""What the defects on walls tell of each cell: a jump in the given values, or a thin layer."""

import dataclasses
from typing import NamedTuple

import numpy as np

from .assembly import Assembler
from .flow import Flow
from .linearisation import State
from .weak import Weak

JUMP = 0.2  # of a field's spread, in a cell as large as the domain
SHRINKING = 1 / 3  # the power of a cell's size as which the defects at any corner fall, at least


class Walls(NamedTuple):
    """By cell, at the site of its largest defect."""

    defects: np.ndarray  # over the spread of the field; zero if it was not looked at
    points: np.ndarray
    normals: np.ndarray
    widths: np.ndarray  # of the layer there
    has_jump: np.ndarray  # in a velocity, beside which the pressure goes as 1/r


@np.errstate(all="ignore")
def walls_of(assemble: Assembler, state: State, units: np.ndarray) -> Walls:
    form, mesh = assemble.plan.form_at(state.positions), assemble.mesh
    count, lower = len(mesh.cells), mesh.cells.frames[:, 0]
    found = Walls(np.zeros(count), 0 * lower, 0 * lower, np.full(count, np.inf), np.zeros(count, bool))
    is_flow = isinstance(form, Flow)
    if not (isinstance(form, Weak) and (is_flow or mesh.has_layers(form.thinnest))):
        return found
    form, plain = dataclasses.replace(form, counts_losses=True), mesh.plain(state.weights)
    sizes = np.diff(mesh.cells.frames, axis=1)[:, 0] / mesh.cells.tree.sizes[0]
    for batch in assemble.batches:
        if batch.sites is not assemble.rule.faces or len(batch.materials) > 1 or not batch.has_rows:
            continue
        outputs = form.materials.outputs[batch.materials[0]]
        velocities = assemble.plan.structure.saddles[batch.materials[0]].velocities[outputs]
        for tiles, _, rows in assemble.rows(form, batch, plain):
            if rows.widths is None:
                break
            (wall,), sites = rows.defects, tiles.rows.ravel()
            each = np.abs(np.einsum("pe,pei->pi", wall.values, wall.lifts[..., 0])) / units[outputs]
            cells, worst = batch.sites.cells[sites, 0], each.max(axis=1)
            np.maximum.at(found.defects, cells, worst)
            at = np.flatnonzero(worst == found.defects[cells])
            _, points, _, normals = batch.sites.at(sites[at])
            found.points[cells[at]] = form.materials.inset(points[:, 0], normals)
            found.normals[cells[at]] = normals
            found.widths[cells[at]] = rows.widths[at, each[at].argmax(axis=1)]
            slips = (each * velocities).max(axis=1)
            found.has_jump[cells[slips > JUMP * sizes[cells].max(axis=1) ** SHRINKING]] = True
    return found
