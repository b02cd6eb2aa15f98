"""Which fields have no equation of their own."""

import numpy as np

from ..analysis.structure import Structure
from ..notation.expression import degree_of


def entries(structure: Structure, g: int) -> np.ndarray:
    """[row, order, output]: whether a row of the group depends on that derivative."""
    return (structure.responses[g].by_jet != 0).any(axis=(0, 2))


def has_unknown_fields(structure: Structure) -> bool:
    """Whether there are fewer equations than outputs, data for the rest, and no `Penalty`."""
    groups, system = structure.system.groups, structure.system
    kinds, rows = {group.kind for group in groups}, sum(len(g.rows) for g in system.equations)
    return "data" in kinds and "penalty" not in kinds and 0 < rows < len(system.problem.outputs)


def states_of(structure: Structure) -> np.ndarray:
    """For each row of the equations, the output that it determines. The others are unknown.

    The rows go to outputs that have all the coordinates, then to those of which they take the
    highest derivatives, and then to those that other terms speak of.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    problem, groups = structure.problem, structure.system.groups
    degrees = np.array([[1 + degree_of(order)] for order in groups[0].expression.orders])
    highest = (entries(structure, 0) * degrees).max(axis=1)
    axes = np.array([len(problem.axes[f.name]) for f in problem.fields for _ in range(f.size)])
    is_named = np.any([entries(structure, g).any(axis=(0, 1)) for g in range(1, len(groups))], 0)
    merits = (1000 * axes + 10 * highest + is_named) * (highest > 0)
    return linear_sum_assignment(merits, maximize=True)[1]
