"""The cells of a domain, or of a slice of it, on a grid that is fitted to its boundary."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ..domains import Domain
from ..faces import on_faces
from .cutting import Cells, Inside, blocks, simplices

SAMPLES = 2**15  # of each boundary, to learn where it is flat and where it bends
NEAR = 0.02  # of an axis: how far from a slice a sample still speaks for it
BENT = 0.004  # how much shorter than one the mean normal of a cell is, at a turn of 18 degrees
LEVELS = 4  # how often a cell can be halved


def section(
    domain: Domain,
    point: np.ndarray,
    lines: Mapping[int, np.ndarray],
    parts: Sequence[Domain] = (),
    fixed: Collection[int] = (),
) -> Cells:
    """Where the axes of `lines` vary and the others are as in `point`. Points have every axis.

    parts: subdomains, whose edges no cell crosses.
    fixed: the axes whose lines must stay as they are.
    """
    free = list(lines)

    def whole(points: np.ndarray) -> np.ndarray:
        full = np.tile(point, (len(points), 1))
        full[:, free] = points
        return full

    def test(shape: Domain) -> Inside:
        return lambda points: shape.contains(whole(points))

    if domain.is_box and not parts:
        cells = blocks(list(lines.values()))
    else:
        samples = [_samples(shape, point, free) for shape in (domain, *parts)]
        places, normals = map(np.concatenate, zip(*samples, strict=True))
        grid = _fitted(list(lines.values()), places, normals, [axis in fixed for axis in free])
        cells = simplices(grid, test(domain), [test(part) for part in parts])
    return Cells(whole(cells.points), cells.corners)


def _samples(domain: Domain, point: np.ndarray, free: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Points of the boundary near a slice, and their normals within it."""
    points, normals = on_faces(domain.body.faces, SAMPLES * (4 if len(domain.space) == 3 else 1))
    held = [axis for axis in domain.space if axis not in free]
    near = (np.abs(points - point) <= NEAR * (domain.upper - domain.lower))[:, held].all(axis=1)
    length = np.linalg.norm(normals[:, free], axis=1)
    keep = near & (length > 0.3)
    return points[keep][:, free], normals[keep][:, free] / length[keep, None]


def _fitted(
    lines: list[np.ndarray], places: np.ndarray, normals: np.ndarray, fixed: list[bool]
) -> list[np.ndarray]:
    """With a line in each face that is square to an axis, and more where the boundary bends.

    So steps and layers are exact, and small holes, thin walls and corners get smaller cells.
    """
    square = np.abs(normals) > 1 - 1e-9
    spare = [0 if stays else len(line) // 2 for line, stays in zip(lines, fixed, strict=True)]
    lines = [_through(line, places[square[:, i], i], spare[i]) for i, line in enumerate(lines)]
    curved = ~square.any(axis=1)
    if len(lines) == 3:  # a rim on a flat face is a curve, which would crowd every line
        places, normals, curved = places[curved], normals[curved], curved[curved]
    for _ in range(LEVELS if curved.any() else 0):
        index = [
            np.clip(np.searchsorted(line, places[:, i]) - 1, 0, len(line) - 2)
            for i, line in enumerate(lines)
        ]
        numbers = np.ravel_multi_index(index, [len(line) for line in lines])
        cell = np.unique(numbers, return_inverse=True)[1]
        mean = np.array([np.bincount(cell, normal) for normal in normals.T]) / np.bincount(cell)
        bend = (1 - np.linalg.norm(mean, axis=0))[cell] * curved
        for i, line in enumerate(lines):
            need = np.zeros(len(line) - 1)
            np.maximum.at(need, index[i], bend * (np.abs(normals[:, i]) > 0.1))
            worst = np.argsort(-need, kind="stable")[: min(spare[i], (need > BENT).sum())]
            lines[i] = np.union1d(line, (line[worst] + line[worst + 1]) / 2)
            spare[i] -= len(worst)
    return lines


def _through(line: np.ndarray, places: np.ndarray, most: int) -> np.ndarray:
    """With the places that recur most, in the stead of the values beside them."""
    size = line[-1] - line[0]
    rounded = np.round((places - line[0]) / size, 6)
    shares, first, counts = np.unique(rounded, return_index=True, return_counts=True)
    counts[(shares <= 0) | (shares >= 1)] = 0
    levels = places[first[np.argsort(-counts, kind="stable")[: min(most, (counts > 0).sum())]]]
    crowded = (np.abs(line[:, None] - levels) < 0.3 * size / (len(line) - 1)).any(axis=1)
    crowded[[0, -1]] = False
    return np.union1d(line[~crowded], levels)
