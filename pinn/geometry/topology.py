"""Which walls a shape has and which of them meet: what stays the same while it only stretches."""

from collections.abc import Hashable, Iterator

import numpy as np

from .bodies import Body
from .corners import on_edges
from .domains import Domain
from .faces import Face
from .polytopes import Polytope
from .regions import SLACK
from .solids import Slab, Sphere


def topology(domain: Domain) -> Hashable:
    """It differs between two sizes of a shape if a wall comes, goes, or meets another."""
    if domain.is_box:
        return None
    body = domain.body
    faces = frozenset((face.leaf, face.index) for face in body.faces)
    # A polygon that turns inside out has its edges listed the other way.
    windings = tuple(own.facets[0, 0] for own in body.primitives if isinstance(own, Polytope))
    if len(domain.space) == 2:
        return faces, windings, tuple(map(_stretches, body.faces))
    return faces, windings, frozenset(_edges(body) if len(domain.space) == 3 else ())


def _stretches(face: Face) -> Hashable:
    """In the plane: how many survive of each edge or circle. A whole circle has none."""
    cells, starts, ends, _ = face.pieces
    if isinstance(face.primitive, Sphere):
        return len(cells) - int(starts.min() < 1e-7 and ends.max() > 1 - 1e-7)
    return tuple(cells)


def _edges(body: Body) -> Iterator[frozenset[tuple[int, int]]]:
    """In three dimensions: the pairs of faces that meet, where one is no side of a box.

    The rim is sought on that one, since a thin drill slips between the points on a large side.
    """
    slack = SLACK * (body.upper - body.lower)[list(body.space)].max()
    for face in body.faces:
        if not isinstance(face.primitive, Slab) and len(rim := on_edges((face,))):
            for leaf, other in enumerate(body.primitives):
                # A surface that only crosses the rim touches a point or two of it, by chance.
                counts = np.bincount(other.touches(rim, slack)[1]) * (leaf != face.leaf)
                for index in np.flatnonzero(counts > 2).tolist():
                    yield frozenset([(face.leaf, face.index), (leaf, index)])
