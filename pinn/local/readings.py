"""The fields of local networks at the nodes of their rule, with the defects on walls put in.

Those are the values and fluxes that the rows are made of. They balance, and their integrals are far
more accurate than those of the networks' own slopes.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..notation.expression import Order
from .assembly import Assembler, Batch
from .basis import jets_of
from .conservation import Account, Reading, accounts
from .forms import Defects, Rows
from .linearisation import State
from .mesh import Tiles
from .rules import Cells, Sites

POWERS, BESIDE = np.arange(-2, 5), 0.05  # of r in that series; and how far into a cell it is fitted


class Nodes(NamedTuple):
    """A reading, and what takes slopes by its jets to those by the plain weights."""

    reading: Reading
    tiles: Tiles
    table: np.ndarray
    plain: np.ndarray  # the jets without the defects
    defects: Defects | None
    outputs: np.ndarray

    def pulled(self, slopes: np.ndarray) -> np.ndarray:
        """From [point, row, output, order] to [tile, row, feature, output], integrated."""
        if self.defects and (by_jet := self.defects.slopes) is not None:
            slopes, count = slopes.copy(), by_jet.shape[3]
            own = slopes[:, :, self.outputs, :count]
            by_defect = np.einsum("prio,peio->pre", own, self.defects.lifts)
            slopes[:, :, self.outputs, :count] += np.einsum("pre,peio->prio", by_defect, by_jet)
        weighed = slopes * self.reading.weights[:, None, None, None]
        weighed = weighed.reshape(*self.table.shape[:2], *slopes.shape[1:])
        return np.asarray(np.einsum("tsrio,tsof->trfi", weighed, self.table, optimize=True))


def nodes_of(
    assemble: Assembler, state: State, batches: Iterable[Batch], orders: tuple[Order, ...]
) -> Iterator[Nodes]:
    """Jets have the given orders, and on a face those of the form's own before them."""
    mesh, form = assemble.mesh, assemble.plan.form_at(state.positions)
    plain = mesh.plain(state.weights)
    for batch in batches:
        is_inside = isinstance(batch.held, int)
        own = orders if is_inside else on_faces(assemble, orders)
        found: Iterator[tuple[Tiles, Rows | None]]
        if is_inside or not batch.has_rows:
            found = ((tiles, None) for tiles in mesh.tiles(batch.sites, batch.rows, len(own)))
        else:
            found = ((tiles, rows) for tiles, _, rows in assemble.rows(form, batch, plain))
        for tiles, rows in found:
            for k, material in enumerate(batch.materials):
                table, at = mesh.table(batch.sites, tiles, k, own), tiles.rows.ravel()
                jets, outputs = (
                    jets_of(table, plain[tiles.cells[:, k]]),
                    form.materials.outputs[material],
                )
                uncorrected = jets.copy()
                if defects := rows.defects[k] if rows and rows.defects else None:
                    change = np.einsum("pe,peio->poi", defects.values, defects.lifts)
                    jets[:, : change.shape[1], outputs] += change
                normals = (1 - 2 * k) * batch.sites.normals[at]
                points = form.materials.inset(batch.sites.points[at, k], normals)
                reading = Reading(material, points, normals, tiles.weights.ravel(), jets)
                yield Nodes(reading, tiles, table, uncorrected, defects, outputs)


def beside_axis(cells: Cells, sites: Sites) -> Sites:
    """Sites on the axis as several beside it, whose sum is the value there of a Laurent series less
    its poles. Those come from errors of the fields over r, such as that of u in u/r.
    """
    radius = cells.materials.domain.radius
    if radius is None or (sites.points[..., radius] > 0).any():
        return sites
    places = (np.arange(len(POWERS)) + 1) / len(POWERS)
    weights = np.linalg.solve(places ** POWERS[:, None], 1.0 * (POWERS == 0))
    found = sites.at(np.arange(count := len(sites.weights)).repeat(len(places)))
    reach = BESIDE * cells.frames[found.cells[:, 0], 1, radius]
    found.points[..., radius] = (np.tile(places, count) * reach)[:, None]
    return found._replace(weights=found.weights * np.tile(weights, count))


def on_faces(assemble: Assembler, orders: tuple[Order, ...]) -> tuple[Order, ...]:
    return tuple(dict.fromkeys([*assemble.plan.form.face_orders, *orders]))


def accounts_of(assemble: Assembler, state: State) -> dict[str, Account]:
    if (plan := assemble.plan).obstacles:  # whose forces are in no term
        return {}
    pointwise = plan.form_at(state.positions).pointwise
    return accounts(plan.structure, pointwise, functools.partial(_read, assemble, state))


def _read(
    assemble: Assembler, state: State, material: int, orders: tuple[Order, ...], on_walls: bool
) -> Iterator[Reading]:
    batches = [
        batch
        for batch in assemble.batches
        if batch.materials.count(material) == 1
        and batch.sites is (assemble.rule.faces if on_walls else assemble.rule.inside)
    ]
    places = list(map(on_faces(assemble, orders).index, orders)) if on_walls else slice(None)
    for own, *_ in nodes_of(assemble, state, batches, orders):
        if own.material == material:
            yield own._replace(jets=own.jets[:, places])
