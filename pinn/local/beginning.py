"""The first tree of a problem, on which nothing that its statement gives away can hide."""

import functools
import itertools

import numpy as np

from ..geometry.regions import SLACK, low_discrepancy
from ..problem.lowering import Group, Selection
from . import outline
from .materials import Materials
from .rules import Cells
from .switches import planes_of
from .tree import Tree

FIRST_DEGREE = {1: 6, 2: 4, 3: 3}  # by the dimension
FIRST_BOXES = {0: 1, 1: 4, 2: 2, 3: 1}  # along the longest side
SEARCH, MOST_SEARCHES = 2**18, 30  # points, and halvings
IN_FEATURE = 64  # points
LEAST_FILL, LONG = (
    0.1,
    1e-3,
)  # of its frame, for a cell that is longer than this share of the domain


def first_tree(materials: Materials, start: Tree | None = None) -> Tree:
    domain, system, step = materials.domain, materials.system, materials.step
    sizes, box = domain.upper - domain.lower, (domain.lower, domain.upper)
    domains = dict.fromkeys(group.domain for group in system.equations)
    parts = [part for own in domains for part in outline.parts(own)]
    for group in materials.groups:
        if group.selection:
            points, grading = group.region.spread(512, len(sizes))[0], outline.FLAT_GRADING
            if group.selection.predicate:
                grading = outline.PATCH_GRADING
            parts.append(outline.Mark(points.min(axis=0), points.max(axis=0), grading=grading))
    planes = planes_to_follow(materials)
    tree = outline.following(start or Tree.root(*box, FIRST_DEGREE[len(sizes)]), planes, step)
    lower, upper, _ = materials.uncut
    # A march follows a feature that does not last for as long as it does.
    is_passing = ((upper - lower < sizes) & ~materials.is_spanned).any(axis=1)
    parts += feature_marks(materials, ~is_passing)
    # A length of time does not compare with those of space.
    in_space = np.isin(np.arange(len(sizes)), domain.space)
    widest = np.where(in_space, (sizes * in_space).max(), sizes) / FIRST_BOXES[len(materials.axes)]
    parts = [_spanning(materials, part) for part in parts]
    tree = outline.graded(
        tree, parts, np.where(materials.is_spanned, widest, sizes), in_space, step
    )
    return _filled(materials, outline.parted(_searched(materials, tree), materials.cutter))


def planes_to_follow(materials: Materials) -> list[outline.Mark]:
    """Those of the shape, of the jumps in the terms, and of the edges of predicates."""
    box = materials.domain.lower, materials.domain.upper
    domains = dict.fromkeys(group.domain for group in materials.system.equations)
    planes = [plane for own in domains for plane in outline.planes(own)]
    planes += [outline.plane(*box, *each) for each in materials.switches.whole]
    planes += [edge for image in materials.switches.images for edge in image.edges(materials.axes)]
    for group in materials.groups:
        if group.selection and group.selection.predicate:
            planes += _edges(materials, group, planes)
    return [plane for plane in planes if plane.axis in materials.axes]


def feature_marks(materials: Materials, is_chosen: np.ndarray) -> list[outline.Mark]:
    lower, upper, is_resolved = materials.uncut
    pairs = zip(lower[is_resolved & is_chosen], upper[is_resolved & is_chosen], strict=True)
    marks = (outline.Mark(*each, grading=outline.PATCH_GRADING, has_tails=True) for each in pairs)
    return [_spanning(materials, mark) for mark in marks]


def _spanning(materials: Materials, mark: outline.Mark) -> outline.Mark:
    """Stretched over any axis along which boxes are not split."""
    return mark._replace(
        lower=np.where(materials.is_spanned, mark.lower, materials.domain.lower),
        upper=np.where(materials.is_spanned, mark.upper, materials.domain.upper),
    )


def _edges(materials: Materials, group: Group, planes: list[outline.Mark]) -> list[outline.Mark]:
    """The planes, not yet among these, at which a predicate's part of the boundary ends."""
    domain, axes, found = materials.domain, range(len(materials.step)), []
    points, normals = group.region.spread(64, len(axes))
    sides = np.unique(normals.round(), axis=0, return_inverse=True)[1]
    for side, axis in itertools.product(np.unique(sides), axes):
        lines, normal = points[sides == side][:4], normals[sides == side][0]
        if abs(normal[axis]) < 0.9 and group.selection:
            level = functools.partial(_chosen, group.selection, normal)
            found += planes_of(domain, materials.features, level, lines, axis, min(2, len(lines)))
    # A slack such as that of z > 1e-9 is there to tell a face from its neighbour.
    known = [(plane.axis, plane.lower[plane.axis]) for plane in planes]
    known += [*enumerate(domain.lower), *enumerate(domain.upper)]
    slack = 10 * SLACK * (domain.upper - domain.lower)
    return [
        outline.plane(domain.lower, domain.upper, axis, place)
        for axis, place in sorted(set(found))
        if not any(a == axis and abs(other - place) < slack[axis] for a, other in known)
    ]


def _chosen(selection: Selection, normal: np.ndarray, points: np.ndarray) -> np.ndarray:
    return selection.chooses(points, np.tile(normal, (len(points), 1)))


def _searched(materials: Materials, tree: Tree) -> Tree:
    """Split until each of many points is in a cell, so that no small inclusion is overlooked."""
    if materials.switches.curved is None:
        return tree
    points = materials.domain.box().spread(SEARCH, len(materials.step))[0]
    lower, upper, _ = materials.features
    shares = low_discrepancy(IN_FEATURE, len(materials.step))[:, None]
    points = np.vstack([points, *(lower + shares * (upper - lower))])
    labels = materials.labels(points)
    points, labels = points[labels >= 0], labels[labels >= 0]
    for _ in range(MOST_SEARCHES):
        leaves = tree.locate(points)
        if not len(nodes := np.unique(leaves[Cells.of(materials, tree).find(leaves, labels) < 0])):
            break
        middles = (tree.lower + tree.upper)[nodes] / 2
        tree = tree.divided(nodes, np.where(materials.is_spanned, middles, np.nan))
    return tree


def _filled(materials: Materials, tree: Tree) -> Tree:
    """Split around thin, slanted walls, across which a large box's features are all alike."""
    while materials.cutter.surfaces:
        cells = Cells.of(materials, tree)
        sites, sizes = (
            cells.inside(np.full(tree.lower.shape, 2)),
            np.diff(cells.frames, axis=1)[:, 0],
        )
        # A layer between two jumps is no wall: its neighbours in the material hold it.
        pieces = np.unique(np.c_[cells.leaves, cells.kinds], axis=0, return_inverse=True)[1]
        areas = sites.weights / materials.domain.circumference(sites.points[:, 0])
        volumes = np.bincount(pieces[sites.cells[:, 0]], areas, len(cells))
        fills = volumes[pieces] / sizes.prod(axis=1, where=materials.is_spanned)
        is_long = (sizes > LONG * tree.sizes[0]) & materials.is_spanned
        is_thin = (fills < LEAST_FILL) & is_long.any(axis=1)
        nodes, first = np.unique(cells.leaves[is_thin], return_index=True)
        if not len(nodes):
            break
        middles = cells.frames[is_thin][first].mean(axis=1)
        tree = outline.checked(tree.divided(nodes, np.where(materials.is_spanned, middles, np.nan)))
    return tree
