"""How smooth the fields are in each cell, from how fast their weights fall with the degree.

That decides whether a cell gains features or is split (Mavriplis, 1994), and how much of the
error two more degrees can show. At a singularity r^λ the error falls only as (h/p²)^(2λ), and λ is
measured by how the finest weights shrank when the cell was last split.
"""

from typing import NamedTuple

import numpy as np

from ..spaces.local import powers
from .mesh import RICHER, Mesh

STEEP = 6.0  # weights that fall faster than this power of the degree are those of a smooth field
USUAL_EXPONENT = 0.5  # of a singularity that is not measured yet: a crack's
MOST_HIDDEN = 0.97  # the largest share of the error that is taken to be beyond the richer space


class Record(NamedTuple):
    """By node of the tree, as it was when last solved."""

    tails: np.ndarray  # the size of the finest weights
    exponents: np.ndarray  # NaN until it is measured


class Smoothness(NamedTuple):
    """By cell."""

    is_smooth: np.ndarray
    decays: np.ndarray  # of the weights, over two degrees
    exponents: np.ndarray
    hidden: np.ndarray  # the share of its error that the richer space does not show
    record: Record


def smoothness(mesh: Mesh, richer: np.ndarray, before: Record | None, half_order: int) -> Smoothness:
    """`richer` are the weights in the richer space, over the spreads of their fields."""
    cells, degrees = mesh.cells, mesh.degrees
    tree, squares = cells.tree, (richer**2).sum(axis=2)
    above = powers(cells.dimension, degrees.max() + RICHER).sum(axis=1) - degrees[:, None]
    tails, last = (
        np.sqrt((squares * own).sum(axis=1)) + 1e-300 for own in (above > 0, (above <= 0) & (above > -RICHER))
    )
    decays = tails / last
    is_smooth = decays < (degrees / (degrees + RICHER)) ** (STEEP + 2 * (half_order - 1))

    record = Record(np.zeros(len(tree)), np.full(len(tree), np.nan))
    np.maximum.at(record.tails, cells.leaves, tails)
    if before is not None:
        leaves = np.unique(cells.leaves)
        old = tree.ancestors(leaves, len(before.tails))
        shrunk = (tree.sizes[old] / tree.sizes[leaves]).max(axis=1)
        with np.errstate(all="ignore"):
            measured = np.log(before.tails[old] / record.tails[leaves]) / np.log(shrunk)
        record.exponents[leaves] = np.where(old == leaves, before.exponents[old], measured)
    exponents = record.exponents[cells.leaves] - (half_order - 1)
    assumed = np.nan_to_num(exponents, nan=USUAL_EXPONENT).clip(0, 10)
    slow = ((degrees + 1) / (degrees + 1 + RICHER)) ** (4 * assumed)
    hidden = np.where(is_smooth, 0, np.minimum(slow, MOST_HIDDEN))
    return Smoothness(is_smooth, decays, exponents, hidden, record)
