"""The kinds of cell in a mesh, with their nodes in Gmsh's order.

That is the corners, then the nodes inside each edge, inside each face, and inside the volume.
"""

import functools
from typing import NamedTuple

import numpy as np


class Kind(NamedTuple):
    dimension: int
    corners: int
    edges: str = ""  # a word for each, of the digits of its corners
    faces: str = ""


KINDS = {
    "vertex": Kind(0, 1),
    "line": Kind(1, 2, "01"),
    "triangle": Kind(2, 3, "01 12 20", "012"),
    "quad": Kind(2, 4, "01 12 23 30", "0123"),
    "tetra": Kind(3, 4, "01 12 20 30 32 31", "021 013 032 312"),
    "pyramid": Kind(3, 5, "01 03 04 12 14 23 24 34", "014 304 124 234 0321"),
    "wedge": Kind(3, 6, "01 02 03 12 14 25 34 35 45", "021 345 0143 0352 1254"),
    "hexahedron": Kind(
        3, 8, "01 03 04 12 15 23 26 37 45 47 56 67", "0321 0154 0473 1265 2376 4567"
    ),
}
SIDES = {2: "line", 3: "triangle", 4: "quad"}  # by their corners
CORNERS = {
    "line": np.array([[0], [1]]),
    "triangle": np.array([[0, 0], [1, 0], [0, 1]]),
    "quad": np.array([[0, 0], [1, 0], [1, 1], [0, 1]]),
}


class Block(NamedTuple):
    """Cells of one kind and order."""

    kind: str
    order: int
    cells: np.ndarray  # [cell, node]
    groups: dict[str, np.ndarray]  # the rows that each name covers

    @property
    def dimension(self) -> int:
        return KINDS[self.kind].dimension

    @property
    def corners(self) -> np.ndarray:
        return self.cells[:, : KINDS[self.kind].corners]

    @property
    def is_complete(self) -> bool:
        """An incomplete cell, such as a quadrilateral of 8 nodes, has them on its edges alone."""
        return self.cells.shape[1] > node_count(self.kind, self.order, False)

    def sides(self) -> list["Block"]:
        """The edges of plane cells, or the faces of solid ones."""
        return [
            Block(kind, self.order, self.cells[:, nodes], {})
            for kind, nodes in _sides(self.kind, self.order, self.is_complete)
        ]


def node_count(kind: str, order: int, is_complete: bool) -> int:
    if not is_complete:
        return KINDS[kind].corners + len(KINDS[kind].edges.split()) * (order - 1)
    n = order + 1
    return {
        "triangle": n * (n + 1) // 2,
        "tetra": n * (n + 1) * (n + 2) // 6,
        "pyramid": n * (n + 1) * (2 * n + 1) // 6,
        "wedge": n * n * (n + 1) // 2,
    }.get(kind, n ** KINDS[kind].dimension)


def lattice(kind: str, order: int) -> np.ndarray:
    """The nodes of a complete line, triangle or quadrilateral, in steps from its first corner."""
    corners = CORNERS[kind]
    if order <= 0:
        return corners[: int(order == 0)]
    steps = np.arange(1, order)[:, None]
    edges = [
        (order - steps) * corners[a] + steps * corners[b]
        for a, b in (map(int, edge) for edge in KINDS[kind].edges.split())
    ]
    inner = [] if kind == "line" else [1 + lattice(kind, order - (2 if kind == "quad" else 3))]
    return np.concatenate([order * corners, *edges, *inner])


@functools.cache
def _sides(name: str, order: int, is_complete: bool) -> list[tuple[str, list[int]]]:
    """The kind of each side, and its nodes among those of the cell."""
    kind, along = KINDS[name], {}
    first = kind.corners
    for edge in kind.edges.split():
        along[edge] = list(range(first, first := first + order - 1))
        along[edge[::-1]] = along[edge][::-1]
    if kind.dimension == 2:
        return [("line", [*map(int, edge), *along[edge]]) for edge in kind.edges.split()]
    sides = []
    for face in kind.faces.split():
        side, nodes = SIDES[len(face)], list(map(int, face))
        for a, b in zip(face, face[1:] + face[0], strict=True):
            nodes += along[a + b]
        nodes += range(first, first := first + node_count(side, order, is_complete) - len(nodes))
        sides.append((side, nodes))
    return sides
