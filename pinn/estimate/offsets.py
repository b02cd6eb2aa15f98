"""The ways in which a condition may be off, for the data to be tested against."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..analysis.structure import Structure
from ..geometry import Domain
from ..problem.lowering import Group

MOST_PARTS = 12  # of a boundary, for each to be tried alone


class Offset(NamedTuple):
    """A change of one row of a condition, of the size that the row usually has."""

    name: str
    group: int
    row: int
    shape: Callable[[np.ndarray], np.ndarray]  # from points


@functools.lru_cache(1)
def offsets_of(structure: Structure) -> list[Offset]:
    """For each row: a constant, a share of the given value, and a constant on each named part."""
    probe, nothing, found = structure.probe, 0 * structure.scales.scale, []
    with np.errstate(all="ignore"):
        at_zero = probe(probe.jets(nothing, nothing), structure.varied_parameters(0.3))
    for g, group in enumerate(structure.system.groups):
        if group.kind not in ("boundary", "section"):
            continue
        points, sizes = probe.samples[g][0], structure.usual_sizes(g)
        nearest, parts = _nearest(group.domain, points), list(_parts(group, points))
        for row, term in enumerate(group.rows):
            number = f" (its row {row - group.rows.index(term) + 1})"
            name = term + number * (group.rows.count(term) > 1)
            shapes, given = [(name, np.ones(len(points)))], at_zero[g].residual[:, row]
            if np.isfinite(given).all() and np.ptp(given) > 1e-6 * np.abs(given).max():
                shapes.append((name, given / np.abs(given).max()))
            shapes += [(f"{name} on {part}", is_on) for part, is_on in parts]
            for label, values in shapes:
                shape = functools.partial(_looked_up, nearest, sizes[row] * values)
                found.append(Offset(label, g, row, shape))
    return found


def _parts(group: Group, points: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The named parts that hold some of these points, but not all."""
    domain, names = group.domain, list(group.domain.parts)
    if group.kind != "boundary" or not 1 < len(names) <= MOST_PARTS:
        return
    samples = [domain.boundary([name]).spread(512, points.shape[1])[0] for name in names]
    owners = np.repeat(names, list(map(len, samples)))
    in_space = np.isin(np.arange(points.shape[1]), domain.space)
    owners = owners[_nearest(domain, np.vstack(samples) * in_space)(points * in_space)]
    for name in names:
        if 0.02 < np.mean(owners == name) < 0.98:  # a few points at a corner go to the neighbour
            yield name, owners == name


def _nearest(domain: Domain, known: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    from scipy.spatial import KDTree  # slow to import, and seldom needed

    widths = domain.upper - domain.lower
    tree = KDTree(known / widths)
    return lambda points: tree.query(points / widths)[1]


def _looked_up(
    nearest: Callable[[np.ndarray], np.ndarray], values: np.ndarray, points: np.ndarray
) -> np.ndarray:
    return values[nearest(points)]
