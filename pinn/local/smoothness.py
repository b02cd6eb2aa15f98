"""How smooth the fields are in each cell, from how fast their weights fall with the degree.

That decides whether a cell gains features or is split (Mavriplis, 1994), and how much of the
error two more degrees can show. At a singularity r^λ the error falls only as (h/p²)^(2λ), and λ is
measured by how the finest weights shrink as the cell is split. A cell that is rough like all its
siblings holds no singularity, but waves.
"""

from typing import NamedTuple

import numpy as np

from ..spaces.local import powers
from .mesh import RICHER, Mesh

STEEP = 6.0  # weights that fall faster than this power of the degree are those of a smooth field
SLOW = 1.5  # no singularity makes them fall more slowly, not even a jump in a condition
USUAL_EXPONENT = 0.5  # until it is measured: a crack's
MEMORY = 2  # halvings, that an exponent counts for beside its next measurement
ALIKE = 4.0  # the ratio within which the finest weights of siblings are
MOST_HIDDEN = 0.97  # the largest share of the error that is taken to be beyond the richer space


class Record(NamedTuple):
    """By node of the tree, as it was when last solved."""

    tails: np.ndarray  # the size of the finest weights
    exponents: np.ndarray  # λ, less the order of the energy's derivatives above the first
    contrasts: np.ndarray  # its tail over the least of its siblings'; NaN if it never had any


class Smoothness(NamedTuple):
    """By cell."""

    tails: np.ndarray
    decays: np.ndarray  # of the weights, over two degrees
    exponents: np.ndarray
    is_smooth: np.ndarray
    is_unresolved: np.ndarray  # its weights have not begun to fall
    is_wavy: np.ndarray
    is_singular: np.ndarray
    hidden: np.ndarray  # the share of its error that the richer space does not show
    record: Record


def smoothness(
    mesh: Mesh, richer: np.ndarray, before: Record | None, half_order: int
) -> Smoothness:
    """`richer` are the weights in the richer space, over the spreads of their fields."""
    cells, degrees, squares = mesh.cells, mesh.degrees, (richer**2).sum(axis=2)
    above = powers(cells.dimension, degrees.max() + RICHER).sum(axis=1) - degrees[:, None]
    tails = np.sqrt((squares * (above > 0)).sum(axis=1)) + 1e-300
    decays = tails / (np.sqrt((squares * (above <= 0) * (above > -RICHER)).sum(axis=1)) + 1e-300)
    ratios = degrees / (degrees + RICHER)
    is_smooth, is_unresolved = (
        decays < ratios ** (STEEP + 2 * (half_order - 1)),
        decays > ratios**SLOW,
    )

    record = _recorded(mesh, tails, before, half_order)
    exponents, contrasts = record.exponents[cells.leaves], record.contrasts[cells.leaves]
    is_wavy, is_singular = (
        ~is_smooth & (contrasts < ALIKE),
        ~is_smooth & (contrasts > ALIKE) & (exponents < 1),
    )
    slow = ((degrees + 1) / (degrees + 1 + RICHER)) ** (4 * exponents)
    # Only corners in space are likely enough for a singularity to be assumed before it shows.
    may_hide = ~is_smooth if len(cells.materials.domain.space) > 1 else is_singular
    hidden = np.where(may_hide, np.minimum(slow, MOST_HIDDEN), 0)
    kinds = is_smooth, is_unresolved, is_wavy, is_singular
    return Smoothness(tails, decays, exponents, *kinds, hidden, record)


def _recorded(mesh: Mesh, tails: np.ndarray, before: Record | None, half_order: int) -> Record:
    tree = mesh.cells.tree
    record = Record(np.zeros(len(tree)), *np.outer([USUAL_EXPONENT, np.nan], np.ones(len(tree))))
    np.maximum.at(record.tails, mesh.cells.leaves, tails)
    if before is None:
        return record
    leaves = np.unique(mesh.cells.leaves)
    old, tails = tree.ancestors(leaves, len(before.tails)), record.tails[leaves]
    halvings = np.log2(tree.sizes[old] / tree.sizes[leaves]).max(axis=1)
    fall = (np.log2(before.tails[old] / tails) - (half_order - 1) * halvings).clip(0, 2 * halvings)
    record.exponents[leaves] = (MEMORY * before.exponents[old] + np.nan_to_num(fall)) / (
        MEMORY + halvings
    )
    least = np.full(len(tree), np.inf)
    np.minimum.at(least, old, tails)
    record.contrasts[leaves] = np.where(old == leaves, before.contrasts[old], tails / least[old])
    # Beside a singularity, the least of the siblings is not alike either.
    most = np.zeros(len(tree))
    np.maximum.at(most, old, tails)
    is_lesser = (
        (old != leaves) & (most[old] > ALIKE * least[old]) & (record.contrasts[leaves] < ALIKE)
    )
    record.contrasts[leaves[is_lesser]] = np.nan
    return record
