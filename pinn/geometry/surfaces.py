"""From loose segments or triangles to a closed surface that faces outwards."""

import dataclasses

import numpy as np

from ..core.errors import ProblemError
from .corners import SMOOTH
from .polytopes import Polytope

SEAM = 1e-6  # of the size: gaps this narrow are rounding
VOTES, DISSENT = 2**14, 1e-3  # points that tell the inside from the outside
MOST_FACES = 64


def numbered(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows, and each row's set. Faster than `np.unique`."""
    order = np.lexsort(rows.T)
    is_new = np.r_[True, (rows[order[1:]] != rows[order[:-1]]).any(axis=1)][: len(rows)]
    numbers = np.empty(len(rows), int)
    numbers[order] = np.cumsum(is_new) - 1
    return order[is_new], numbers


def matched(facets: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each facet the row of another with the same vertices, or -1."""
    firsts, numbers = numbered(np.sort(np.concatenate([others, facets]), axis=1))
    rows = firsts[numbers[len(others) :]]
    return np.where(rows < len(others), rows, -1)


def welded(points: np.ndarray, facets: np.ndarray) -> np.ndarray:
    """For each point the one that stands for it, once the ends of open edges are joined."""
    from scipy.spatial import KDTree  # slow to import, and boxes do without

    ridges, numbers, _ = _ridges(facets)
    loose = np.unique(ridges[np.bincount(numbers)[numbers] % 2 == 1])
    reach = SEAM * np.ptp(points, axis=0).max()
    pairs = KDTree(points[loose]).query_pairs(reach, output_type="ndarray")
    sets = _components(len(points), *loose[pairs].T)
    return np.unique(sets, return_index=True)[1][sets]


def enclosed(
    points: np.ndarray,
    facets: np.ndarray,
    names: list[tuple[str, ...]],
    corner_normals: np.ndarray | None,
) -> Polytope:
    """`names` has the parts of each facet. The windings in a file are not trusted."""
    ridges, numbers, signs = _ridges(facets)
    counts, size = np.bincount(numbers), facets.shape[1]
    for ridge in ridges[counts[numbers] % 2 == 1][:1]:
        raise ProblemError(
            f"the {'surface' if size == 3 else 'outline'} is open, so it has no inside: "
            f"{(counts % 2).sum():,} of its {'edges' if size == 3 else 'ends'} lack a neighbour, "
            f"as at {_shown(points[ridge].mean(axis=0))}. Close the gaps, or export a solid."
        )
    order = np.argsort(numbers, kind="stable")
    first, second = order[counts[numbers[order]] == 2].reshape(-1, 2).T
    a, b, count = first // size, second // size, len(facets)
    # Each facet is there twice, once for each winding, joined to the neighbours that agree.
    turn = count * (signs[first] == signs[second])
    sheets = _components(2 * count, np.r_[a, a + count], np.r_[b + turn, b + count - turn])
    sheets = sheets.reshape(2, count)
    shells = np.unique(sheets.min(axis=0), return_inverse=True)[1]
    used, facets = np.unique(facets, return_inverse=True)
    facets = _turned(facets.reshape(count, size), turned := sheets[0] > sheets[1])
    solid = Polytope(tuple(range(size)), points[used], facets, np.zeros(count, int), ((),))
    inwards = _faces_inwards(solid, shells)
    solid = dataclasses.replace(solid, facets=_turned(facets, inwards))
    if corner_normals is not None:
        own = np.where((turned ^ inwards)[:, None, None], corner_normals[:, ::-1], corner_normals)
        own[(own.sum(axis=1) * solid.normals).sum(axis=1) < 0] *= -1
        solid = dataclasses.replace(solid, corner_normals=own + 0.0)

    # A face gets its share of the points, so each smooth stretch is one, if they are few.
    parts = {part: i for i, part in enumerate(dict.fromkeys(names))}
    labels = np.array([parts[part] for part in names])
    smooth = (solid.normals[a] * solid.normals[b]).sum(axis=1) > SMOOTH
    for stretches in (_components(count, a[smooth], b[smooth]), shells, 0 * shells):
        firsts, faces = numbered(np.column_stack([stretches, labels]))
        if len(firsts) <= MOST_FACES:
            break
    return dataclasses.replace(solid, labels=faces, names=tuple(names[i] for i in firsts))


def _faces_inwards(solid: Polytope, shells: np.ndarray) -> np.ndarray:
    """By facet. Points all over a shell must agree on its outer side, or it crosses a surface."""
    total, random = np.cumsum(solid.measures), np.random.default_rng(0)
    order = np.lexsort((-solid.measures, shells))
    largest = order[np.diff(shells[order], prepend=-1) > 0]
    cells = np.r_[largest, np.searchsorted(total[:-1], random.random(VOTES) * total[-1])]
    unit = random.uniform(0.02, 0.98, (len(cells), solid.parameters))
    points, normals, _ = solid.surface(cells, unit)
    step = 1e-9 * np.ptp(solid.vertices, axis=0).max() + 1e-14 * np.abs(solid.vertices).max()
    votes = solid.inside(points - step * normals) * 1 - solid.inside(points + step * normals)
    verdicts = np.sign(np.bincount(shells[cells], votes))
    dissent = (votes != verdicts[shells[cells]]) | (votes == 0)
    if dissent.mean() > DISSENT:
        raise ProblemError(
            f"it crosses or lies against itself, as near {_shown(points[dissent.argmax()])}, so "
            "its inside is unclear. Fuse bodies that overlap or touch, or load each from a file "
            "of its own and join them with |."
        )
    return verdicts[shells] < 0


def _ridges(facets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The edges of triangles, or the ends of segments: their vertices, numbers and directions."""
    if facets.shape[1] == 2:
        ridges, signs = facets.reshape(-1, 1), np.tile([False, True], len(facets))
    else:
        ridges = facets[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)
        signs = ridges[:, 0] < ridges[:, 1]
    return ridges, numbered(np.sort(ridges, axis=1))[1], signs


def _turned(facets: np.ndarray, turn: np.ndarray) -> np.ndarray:
    return np.where(turn[:, None], facets[:, ::-1], facets)


def _components(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(a)), (a, b)), shape=(count, count))
    return csgraph.connected_components(links, directed=False)[1]


def _shown(point: np.ndarray) -> str:
    return f"({', '.join(f'{value:.6g}' for value in point)})"
