"""The jets of a mesh's networks at fixed points, for one set of weights after another."""

from collections.abc import Iterator

import numpy as np

from ..core import clock
from ..notation.expression import Order
from .basis import jets_of
from .mesh import Mesh, Tiles
from .rules import Sites


class Gauges:
    """The points are located once. Their tables are kept too, up to `room` numbers."""

    def __init__(self, mesh: Mesh, points: np.ndarray, orders: tuple[Order, ...], room: float):
        self.mesh, self.count, self.orders = mesh, len(points), orders
        self._parts: list[tuple[Sites, Tiles, np.ndarray | None]] = []
        for sites, tiles in clock.checked(self._tiled(points)):
            table = mesh.table(sites, tiles, 0, orders) if room > 0 else None
            room -= 0 if table is None else table.size
            self._parts.append((sites, tiles, table))

    def jets(self, weights: np.ndarray) -> np.ndarray:
        """[point, order, output]. An output is zero where it does not exist."""
        plain = self.mesh.plain(weights)
        found = np.zeros((self.count, len(self.orders), weights.shape[2]))
        for sites, tiles, kept in clock.checked(self._parts):
            table = self.mesh.table(sites, tiles, 0, self.orders) if kept is None else kept
            # Padding repeats a row, which this adds only once.
            found[tiles.rows.ravel()] += jets_of(table, plain[tiles.cells[:, 0]])
        return found

    def _tiled(self, points: np.ndarray) -> Iterator[tuple[Sites, Tiles]]:
        mesh, cells = self.mesh, self.mesh.cells
        for outputs in dict.fromkeys(map(tuple, cells.materials.outputs)):
            owners = cells.locate(points, mesh.live(0)[:, 0, outputs[0]])
            sites = Sites(owners[:, None], points[:, None], np.ones(len(points)), points)
            if len(rows := np.flatnonzero(owners >= 0)):
                yield from ((sites, own) for own in mesh.tiles(sites, rows, len(self.orders) or 1))
