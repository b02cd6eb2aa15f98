"""How fast a small change of the fields would grow.

A Radau step that is far longer than that damps it instead. So does the richer step, and the two
would agree on a wrong answer, as when a population recovers from near extinction.
"""

import numpy as np

from ..local.rules import Cells
from ..notation.expression import LAPLACIAN, Order


@np.errstate(all="ignore")
def growth_rates(
    slopes: np.ndarray, rates: np.ndarray, way: float, velocities: np.ndarray | None = None
) -> np.ndarray:
    """From slopes [..., row, output, level] to [...]. It is zero under a hidden constraint.

    The pressure turns a change of the `velocities` of a flow, which can thus feed on any shear. So
    theirs is the rate at which its energy can grow (Reynolds, 1895; Orr, 1907).
    """
    slopes, count = np.nan_to_num(slopes, posinf=0, neginf=0), len(rates)
    outputs, levels = np.nonzero(np.arange(slopes.shape[-1]) < rates[:, None])
    leading, scales = slopes[..., np.arange(count), rates], np.abs(slopes).max(axis=(-2, -1))
    leading = leading / scales[..., None].clip(1e-300)
    is_regular = (np.linalg.slogdet(leading).sign != 0)[..., None, None]
    lower = slopes[..., outputs, levels] / scales[..., None].clip(1e-300)
    highest = -np.linalg.solve(np.where(is_regular, leading, np.eye(count)), lower * is_regular)
    # The system of the first order, in each output's value and lower derivatives.
    is_last = (levels == rates[outputs] - 1)[:, None]
    matrices = way * np.nan_to_num(
        np.where(is_last, highest[..., outputs, :], np.eye(len(levels), k=1))
    )
    if velocities is not None:
        is_turned = np.outer(velocities[outputs], velocities[outputs])
        matrices = np.where(is_turned, (matrices + matrices.mT) / 2, matrices)
    values = matrices[..., 0] if len(levels) == 1 else np.linalg.eigvals(matrices)
    return np.asarray(values.real.max(axis=-1))


def symbol(order: Order, waves: np.ndarray, in_space: np.ndarray) -> np.ndarray:
    """The real factor that its part in space gives a wave with these numbers [..., axis]."""
    if order == LAPLACIAN:
        return np.asarray(-(waves**2) @ in_space)
    counts = np.bincount(order, minlength=len(in_space)) * in_space
    return np.asarray(((-(waves**2)) ** (counts // 2)).prod(axis=-1) * (not (counts % 2).any()))


def fastest_hump(cells: Cells, even: np.ndarray, narrow: np.ndarray) -> float:
    """Of those that fill a box of the tree. Diffusion holds back a narrow one, as in a thin front.

    The rates [cell, time] are of an even change, and of a hump as wide as the cell.
    """
    if (found := float(narrow.max())) >= even.max() or even.max() <= 0:
        return found
    tree, nodes = cells.tree, cells.leaves
    bends = (1 / tree.sizes**2) @ cells.materials.is_spanned
    bends[0] = 0  # the walls may let an even change be
    least, rows = np.full((len(tree), even.shape[1]), np.inf), np.arange(len(cells))
    while len(rows := rows[(nodes := tree.parents[nodes]) >= 0]):
        nodes = nodes[nodes >= 0]
        shares = (bends[nodes] / bends[cells.leaves[rows]])[:, None]
        np.minimum.at(least, nodes, even[rows] + shares * (narrow - even)[rows])
    return max(found, least.max(initial=-np.inf, where=least < np.inf))
