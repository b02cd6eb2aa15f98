"""Ways to split boxes for a shape: along its planes, towards its small parts, and at its slits."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..geometry import Domain
from ..geometry.polytopes import Polytope
from ..geometry.solids import Bounds, Slab, Sphere
from .cutting import Boxes, Crossings, Cutter
from .limits import MOST_LEAVES, Exhausted
from .tree import Tree

# How many times wider than a part a box that touches it may be. Boxes follow a flat face anyway,
# and only points find a patch that a predicate marks out.
GRADING, FLAT_GRADING, PATCH_GRADING = 8, 32, 2
SAME = 100  # steps between a corner and a face that it lies on, at most
FACING = -0.5  # the cosine between the normals on the two sides of a gap, at most
NEGLIGIBLE = 1e-5  # of the domain: a box that may hold both sides of a gap


class Mark(NamedTuple):
    """A box around a part of the shape; for a plane, one that is flat along its axis."""

    lower: np.ndarray
    upper: np.ndarray
    axis: int = -1
    grading: float = GRADING
    has_tails: bool = False  # so that boxes may only grow with their distance from it


def planes(domain: Domain) -> Iterator[Mark]:
    """Flat faces, and planes through the centres of balls and through re-entrant corners."""
    yield from (exact := list(_face_planes(domain)))
    if not domain.is_box and len(domain.space) == 2:
        step, in_space = domain.body.faces[-1].step, np.isin(range(len(domain.axes)), domain.space)
        for corner in domain.body.corners:
            # It is found to a few steps. A plane so near to a face would leave a box of no width,
            # whose stiffness swamps the digits of all the others.
            corner = corner.copy()
            for axis in domain.space:
                places = np.array([np.inf, *(own.lower[axis] for own in exact if own.axis == axis)])
                nearest = places[np.abs(places - corner[axis]).argmin()]
                if abs(nearest - corner[axis]) < SAME * step[axis]:
                    corner[axis] = nearest
            lower = np.where(in_space, corner - 4 * step, domain.lower)
            upper = np.where(in_space, corner + 4 * step, domain.upper)
            yield from (plane(lower, upper, axis, corner[axis]) for axis in domain.space)


def _face_planes(domain: Domain) -> Iterator[Mark]:
    for face in () if domain.is_box else domain.body.faces:
        shape, box = face.primitive, (face.lower, face.upper)
        if isinstance(shape, Slab):
            yield plane(*box, shape.axes[0], (shape.lower, shape.upper)[face.index])
        elif isinstance(shape, Sphere):
            yield from (plane(*box, *each) for each in zip(shape.axes, shape.centre, strict=True))
        else:
            assert isinstance(shape, Polytope)
            corners = shape.corners[face.cells[0]]
            is_flat = np.ptp(corners, axis=1) <= face.step[list(shape.axes)] / 2
            for facet, k in np.argwhere(is_flat):
                yield plane(
                    *_around(box, shape, corners[facet]), shape.axes[k], corners[facet, 0, k]
                )


def plane(lower: np.ndarray, upper: np.ndarray, axis: int, place: float) -> Mark:
    is_across = np.arange(len(lower)) == axis
    return Mark(
        np.where(is_across, place, lower), np.where(is_across, place, upper), axis, FLAT_GRADING
    )


def parts(domain: Domain) -> Iterator[Mark]:
    """Each face, and each separate piece of a polygon or a mesh."""
    for face in () if domain.is_box else domain.body.faces:
        shape, box = face.primitive, (face.lower, face.upper)
        if isinstance(shape, Slab):
            yield plane(*box, shape.axes[0], (shape.lower, shape.upper)[face.index])
        elif isinstance(shape, Polytope):
            from scipy.sparse import coo_array, csgraph  # slow to import

            facets = shape.facets[face.cells[0]]
            links = facets[:, :1].repeat(facets.shape[1], axis=1).ravel(), facets.ravel()
            graph = coo_array((np.ones(facets.size), links), (len(shape.vertices),) * 2)
            pieces = csgraph.connected_components(graph, directed=False)[1][facets[:, 0]]
            for piece in np.unique(pieces):
                yield Mark(*_around(box, shape, shape.vertices[facets[pieces == piece].ravel()]))
        else:
            yield Mark(*box)


def _around(box: Bounds, shape: Polytope, points: np.ndarray) -> Bounds:
    lower, upper, axes = box[0].copy(), box[1].copy(), list(shape.axes)
    lower[axes], upper[axes] = points.min(axis=0), points.max(axis=0)
    return np.maximum(lower, box[0]), np.minimum(upper, box[1])


def following(tree: Tree, planes: Sequence[Mark], step: np.ndarray) -> Tree:
    """Split until no leaf has one of these inside it, each time at the most central."""
    if not planes:
        return tree
    lower, upper, axes, *_ = map(np.array, zip(*planes, strict=True))
    places = lower[np.arange(len(axes)), axes]
    nodes, marks = np.zeros(len(axes), int), np.arange(len(axes))
    while True:
        inside = (lower[marks] < tree.upper[nodes] - 2 * step) & (
            upper[marks] > tree.lower[nodes] + 2 * step
        )
        nodes, marks = nodes[inside.all(axis=1)], marks[inside.all(axis=1)]
        if not len(nodes):
            return tree
        sizes, own = tree.sizes[nodes, axes[marks]], tree.lower[nodes, axes[marks]]
        room = np.minimum(places[marks] - own, own + sizes - places[marks])
        order = np.lexsort((-room, nodes))
        order = order[~np.isin(nodes[order], tree.parents)]  # the others only pass their marks on
        split, first = np.unique(nodes[order], return_index=True)
        chosen = marks[order][first]
        tree = checked(tree.split(split, axes[chosen], places[chosen]))
        nodes, marks = tree.branches()[2][nodes].T.ravel(), np.tile(marks, 2)


def graded(
    tree: Tree, marks: Sequence[Mark], widest: np.ndarray, in_space: np.ndarray, step: np.ndarray
) -> Tree:
    """Halved until no leaf `is_wide`."""
    nodes = tree.leaves
    while len(nodes):
        count, middles = len(tree), (tree.lower + tree.upper)[nodes] / 2
        axes = is_wide(tree, nodes, marks, widest, in_space, step)
        tree = checked(tree.divided(nodes, np.where(axes, middles, np.nan)))
        nodes = tree.leaves[tree.leaves >= count]
    return tree


def is_wide(
    tree: Tree,
    nodes: np.ndarray,
    marks: Sequence[Mark],
    widest: np.ndarray,
    in_space: np.ndarray,
    step: np.ndarray,
) -> np.ndarray:
    """[node, axis]: whether it is wider than `widest`, or far wider than a part that it touches."""
    allowed, low, high = np.tile(widest, (len(nodes), 1)), tree.lower[nodes], tree.upper[nodes]
    for lower, upper, _, grading, has_tails in marks:
        extents = upper - lower
        is_solid = extents > 2 * step
        # Across a flat part in space, boxes are as wide as along it.
        least = np.where(in_space, extents[is_solid & in_space].min(initial=np.inf), np.inf)
        extents = np.where(is_solid, extents, least)
        gaps = (np.maximum(lower - high, low - upper) - step).clip(0)
        is_near = ((gaps == 0) | has_tails & (extents < np.inf)).all(axis=1)
        most = extents * (grading + GRADING * (gaps[is_near] / extents).max(1, keepdims=True))
        allowed[is_near] = np.minimum(allowed[is_near], most)
    return np.asarray(high - low > 1.001 * np.maximum(allowed, 100 * step))


def parted(tree: Tree, cutter: Cutter) -> Tree:
    """Split until no leaf holds both sides of a slit, which one network would join."""
    nodes, dimension = tree.leaves, tree.lower.shape[1]
    while len(nodes):
        near = cutter.near(tree.lower[nodes], tree.upper[nodes])
        is_large = (tree.sizes[nodes] > NEGLIGIBLE * tree.sizes[0])[:, list(cutter.axes)]
        chosen = near.any(axis=1) & is_large.any(axis=1)
        nodes, near = nodes[chosen], near[chosen]
        boxes = Boxes(
            tree.lower[nodes], tree.upper[nodes], np.full((len(nodes), dimension), 3), near
        )
        cuts, rooms = np.full((len(nodes), dimension), np.nan), np.zeros((len(nodes), dimension))
        for axis, crossings in cutter.crossings(boxes):
            own, places = _gaps(crossings, axis)
            for box in np.unique(own):
                cuts[box, axis] = np.median(places[own == box])
                rooms[box, axis] = (own == box).sum() * tree.sizes[nodes[box], axis]
        cuts[np.arange(dimension) != rooms.argmax(axis=1)[:, None]] = np.nan
        count, tree = len(tree), checked(tree.divided(nodes, cuts))
        nodes = np.arange(count, len(tree))
    return tree


def _gaps(crossings: Crossings, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The boxes and the middles of the stretches between two facing walls of one material."""
    lines, rows, points, normals, before, after = crossings
    is_gap = (np.diff(rows) == 0) & (before[:-1] == after[1:]) & (before[:-1] >= 0)
    is_gap &= -(normals[:-1] * normals[1:]).sum(axis=1) < FACING
    middles = (points[:-1, axis] + points[1:, axis]) / 2
    return lines.boxes[:-1][is_gap], middles[is_gap]


def checked(tree: Tree) -> Tree:
    if len(tree) > 2 * MOST_LEAVES:
        raise Exhausted(f"its shape and materials alone need more than {MOST_LEAVES:,} boxes")
    return tree
